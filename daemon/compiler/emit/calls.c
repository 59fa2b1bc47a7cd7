/* Writes what a graph asks of its worker: calls of other ops, and the time. */
#include "emitter.h"

#include "protocol/value.h"

static const char *attr_text(oph_attr_type type, const oph_value *value)
{
    size_t size = oph_value_flat_size(type, value);
    unsigned char *flat = oph_pool_alloc(size);
    oph_value_flatten(type, value, (char *)flat);
    char *text = oph_pool_alloc(4 * size + 1);
    for (size_t i = 0; i < size; i++)
        sprintf(text + 4 * i, "\\%03o", flat[i]);
    return oph_pool_format("{\"%s\", %zu}", text, size);
}

static bool is_inferred(const struct oph_stmt *stmt, size_t item, int axis)
{
    return stmt->kind == OPH_S_INFER && item >= stmt->call->n_inputs &&
           !oph_is_constant(stmt->call->items[item].extents[axis]);
}

static void emit_tensors(struct oph_emitter *emitter, const struct oph_stmt *stmt, const char *name)
{
    oph_code_open(emitter->code, "struct oph_graph_tensor %s[] =", name);
    for (size_t i = 0; i < stmt->call->n_items; i++) {
        const struct oph_call_item *item = &stmt->call->items[i];
        struct oph_code extents = {0};
        for (int axis = 0; axis < item->rank; axis++)
            oph_code_line(&extents, "%s",
                          is_inferred(stmt, i, axis) ? "-1"
                                                     : oph_scalar(emitter, item->extents[axis]));
        oph_dtype dtype = oph_type_dtype(item->type);
        oph_code_line(emitter->code, "{%zu, {%d, %d, 1}, %d, (i64[]){%s}, (void *)%s},", item->slot,
                      dtype.code, dtype.bits, item->rank,
                      item->rank ? oph_code_join(&extents, ", ") : "0",
                      stmt->kind == OPH_S_CALL ? oph_array_name(emitter, item->array) : "0");
    }
    oph_code_close(emitter->code, "};");
}

void oph_emit_call(struct oph_emitter *emitter, const struct oph_stmt *stmt)
{
    struct oph_code *code = emitter->code, attrs = {0};
    emitter->has_services = true;
    if (stmt->kind == OPH_S_CLOCK) {
        oph_code_line(code, "f64 %s;", oph_var_name(emitter, stmt->var));
        oph_code_line(code, "if (oph_graph_services.read_clock(ctx, &%s))", stmt->var->c_name);
        oph_code_line(code, "    return 1;");
        return;
    }
    const struct oph_call *call = stmt->call;
    const char *tensors = oph_unique_name(emitter, "tensors");
    emit_tensors(emitter, stmt, tensors);
    for (size_t i = 0; i < call->schema->n_attrs; i++)
        oph_code_line(&attrs, "%s", attr_text(call->schema->attrs[i].type, &call->attrs[i]));
    oph_code_line(code, "if (oph_graph_services.%s(ctx, &(struct oph_graph_call){%s, %zu,",
                  stmt->kind == OPH_S_CALL ? "run" : "infer", oph_quoted(call->label),
                  call->callee);
    oph_code_line(code, "        (struct oph_graph_attr[]){%s}, %zu, %s}))",
                  attrs.count ? oph_code_join(&attrs, ", ") : "{0}", call->n_items, tensors);
    oph_code_line(code, "    return 1;");
    for (size_t i = 0; i < call->n_items; i++)
        for (int axis = 0; axis < call->items[i].rank; axis++)
            if (is_inferred(stmt, i, axis))
                oph_code_line(code, "const i64 %s = %s[%zu].shape[%d];",
                              oph_var_name(emitter, call->items[i].extents[axis]->var), tensors, i,
                              axis);
    for (size_t i = call->n_inputs; stmt->kind == OPH_S_CALL && i < call->n_items; i++)
        if (call->items[i].array->role == OPH_OUTPUT &&
            oph_schema_is_bounded(call->schema, call->items[i].slot))
            oph_code_line(code, "memcpy(%stensor->shape, %s[%zu].shape, %d * sizeof(i64));",
                          oph_array_name(emitter, call->items[i].array), tensors, i,
                          call->items[i].rank);
}
