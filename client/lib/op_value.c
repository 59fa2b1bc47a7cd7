/* A bound op as a value. Its printed form says all that counts, so that is what is compared. */
#include "op.h"

#include "protocol/hash.h"

static void print_choices(FILE *file, const oph_op *op, const struct oph_binding *binding)
{
    const char *const modes[] = {op->precise ? "precise" : NULL,
                                 op->deterministic ? "deterministic" : NULL};
    size_t count = 0;
    for (size_t i = 0; i < OPH_COUNT(modes); i++)
        if (modes[i])
            fprintf(file, "%s%s", count++ ? ", " : "[", modes[i]);
    for (size_t i = 0; i < oph_schema_tensor_count(binding->schema); i++)
        if (binding->formats[i])
            fprintf(file, "%s%s=%s", count++ ? ", " : "[", binding->schema->tensors[i].name,
                    binding->formats[i]);
    fputs(count ? "]" : "", file);
}

oph_status oph_op_write_text(oph_op *op, oph_error *err)
{
    const struct oph_binding *binding = op->binding;
    const struct oph_schema *schema = binding->schema;
    size_t size, count = 0;
    FILE *file = open_memstream(&op->text, &size);
    if (!file)
        return oph_error_no_memory(err);
    fprintf(file, "%s(", op->name);
    for (size_t i = 0; i < schema->n_attrs; i++) {
        if (binding->values.missing >> i & 1)
            continue;
        fprintf(file, "%s%s=", count++ ? ", " : "", schema->attrs[i].name);
        oph_value_print(file, schema->attrs[i].type, &binding->values.values[i]);
    }
    fputc(')', file);
    print_choices(file, op, binding);
    bool has_failed = ferror(file);
    return fclose(file) != 0 || has_failed || !op->text ? oph_error_no_memory(err) : OPH_OK;
}

const char *oph_op_name(const oph_op *op)
{
    return op->name;
}

uint64_t oph_op_id(const oph_op *op)
{
    return oph_id_of_op(op->name);
}

const char *oph_op_text(const oph_op *op)
{
    return op->text;
}

/* Another connection may mean another op by the same name. */
bool oph_op_equal(const oph_op *a, const oph_op *b)
{
    return a == b || (a && b && a->connection == b->connection && oph_streq(a->text, b->text));
}

uint64_t oph_op_hash(const oph_op *op)
{
    return oph_text_hash(op->text);
}
