/* Reads one op of a manifest: its functions, and how they are called. */
#include "manifest.h"

#include "import/c_names.h"
#include "manifest_examples.h"

#define KEYS                                                                                       \
    "doc types signatures inputs outputs attrs requires scratch function abi args returns status " \
    "infer check create destroy stateful reentrant specialize sources devices sync grid block "    \
    "shared_bytes gradient examples " OPH_OP_COMPILER_KEYS

static oph_status check_symbol(const struct oph_yaml *node, const char *key, oph_error *err)
{
    const char *name;
    OPH_TRY(oph_yaml_text(node, key, &name, err));
    if (node->plain && oph_text_is_among(name, "true false"))
        return oph_yaml_fail(node, err, "\"%s\" takes the name of a function, and got %s", key,
                             name);
    if (!oph_text_is_identifier(name))
        return oph_yaml_fail(node, err, "the function \"%.200s\" is not a name in C", name);
    return OPH_OK;
}

static oph_status read_hooks(struct oph_manifest_op *op, oph_error *err)
{
    for (size_t i = 0; i < OPH_HOOK_COUNT; i++) {
        op->hooks[i] = oph_yaml_get(op->body, oph_hook_key(i));
        if (op->hooks[i])
            OPH_TRY(check_symbol(op->hooks[i], oph_hook_key(i), err));
    }
    if (op->hooks[OPH_HOOK_DESTROY] && !op->hooks[OPH_HOOK_CREATE])
        return oph_yaml_fail(op->hooks[OPH_HOOK_DESTROY], err,
                             "\"destroy\" needs \"create\", which makes the state");
    return OPH_OK;
}

/* What picks from a map of functions: the op's only variable, or else its first input. */
static const char *deciding_name(const struct oph_manifest_op *op)
{
    const struct oph_yaml *types = oph_yaml_get(op->body, "types");
    if (types && types->count == 1)
        return types->entries[0].key->text;
    bool has_choice = op->schema->n_signatures || (types && types->count);
    if (!has_choice || !op->schema->n_inputs ||
        oph_dtype_is_zero(oph_schema_dtype(op->schema, 0, 0)))
        return NULL;
    return op->schema->tensors[0].name;
}

static const char *deciding_dtype(const struct oph_manifest_op *op, uint32_t combination)
{
    const struct oph_yaml *types = oph_yaml_get(op->body, "types");
    if (!types || types->count != 1)
        return oph_dtype_name(oph_schema_dtype(op->schema, combination, 0));
    const char *name = oph_manifest_combination(op, combination); /* "T=DTYPE" */
    return strchrnul(name, '=') + (name[0] != '\0');
}

static oph_status check_function_map(const struct oph_manifest_op *op, oph_error *err)
{
    const struct oph_yaml *map = op->function;
    const char *decider = deciding_name(op);
    if (!decider)
        return oph_yaml_fail(
            map, err,
            "\"function\" can map dtypes to names only in an op with exactly one "
            "variable under \"types\", or whose first input has a choice of dtypes");
    struct oph_words dtypes = {0};
    for (uint32_t i = 0; i < oph_schema_variant_count(op->schema); i++)
        oph_words_add_new(&dtypes, deciding_dtype(op, i));
    for (size_t i = 0; i < map->count; i++) {
        const struct oph_yaml *key = map->entries[i].key;
        if (!oph_words_has(&dtypes, key->text))
            return oph_yaml_fail(key, err, "\"%.200s\" is not a dtype of %s", key->text, decider);
        OPH_TRY(check_symbol(map->entries[i].value, "function", err));
    }
    for (size_t i = 0; i < dtypes.count; i++)
        if (!oph_yaml_get(map, dtypes.items[i]))
            return oph_yaml_fail(map, err, "\"function\" has no name for %s = %s", decider,
                                 dtypes.items[i]);
    return OPH_OK;
}

const char *oph_manifest_combination(const struct oph_manifest_op *op, uint32_t combination)
{
    char name[OPH_VARIANT_NAME_SIZE];
    oph_variant_name(op->schema, &(struct oph_variant){.combination = combination}, name);
    return oph_pool_copy(name, strcspn(name, ";"));
}

bool oph_manifest_is_native(const struct oph_manifest_op *op)
{
    return !op->convention.args && oph_streq(op->convention.abi ?: "native", "native");
}

const char *oph_manifest_function(const struct oph_manifest_op *op, uint32_t combination)
{
    const struct oph_yaml *name = op->function ?: op->place;
    if (name->kind == OPH_YAML_MAP)
        name = oph_yaml_get(name, deciding_dtype(op, combination));
    return oph_streq(op->convention.abi, "tvm-ffi") ? oph_pool_format("__tvm_ffi_%s", name->text)
                                                    : name->text;
}

struct oph_words oph_manifest_functions(const struct oph_manifest_op *op)
{
    bool is_map = op->function && op->function->kind == OPH_YAML_MAP;
    struct oph_words names = {0};
    for (uint32_t i = 0; i < (is_map ? oph_schema_variant_count(op->schema) : 1); i++)
        oph_words_add_new(&names, oph_manifest_function(op, i));
    return names;
}

oph_status oph_manifest_check_c_names(const struct oph_manifest_op *op, oph_error *err)
{
    struct oph_words names = oph_manifest_functions(op);
    for (size_t i = 0; i < names.count; i++)
        if (oph_c_is_keyword(names.items[i]))
            return oph_yaml_fail(op->function ?: op->place, err,
                                 "\"%s\" is a keyword of C, so \"function\" must give another name",
                                 names.items[i]);
    for (size_t i = 0; i < OPH_HOOK_COUNT; i++)
        if (op->hooks[i] && oph_c_is_keyword(op->hooks[i]->text))
            return oph_yaml_fail(op->hooks[i], err,
                                 "\"%s\" is a keyword of C, so \"%s\" must give another name",
                                 op->hooks[i]->text, oph_hook_key(i));
    return OPH_OK;
}

static oph_status read_function(struct oph_manifest_op *op, oph_error *err)
{
    op->function = oph_yaml_get(op->call, "function");
    if (op->function)
        OPH_TRY(op->function->kind == OPH_YAML_MAP ? check_function_map(op, err)
                                                   : check_symbol(op->function, "function", err));
    struct oph_words taken = oph_manifest_functions(op);
    for (size_t i = 0; i < OPH_HOOK_COUNT; i++) {
        if (!op->hooks[i])
            continue;
        if (oph_words_has(&taken, op->hooks[i]->text))
            return oph_yaml_fail(op->hooks[i], err,
                                 "\"%s\" needs a function of its own, and \"%s\" has another use "
                                 "in this op",
                                 oph_hook_key(i), op->hooks[i]->text);
        oph_words_add(&taken, op->hooks[i]->text);
    }
    return OPH_OK;
}

static bool is_callable(const struct oph_schema *schema, const struct oph_convention *convention,
                        oph_error *err)
{
    OPH_AUTO(oph_type_list_freep) struct oph_type_list *list = NULL;
    return oph_type_list_new(schema, convention, &list, err) == OPH_OK;
}

/* In the order in which they build on each other. */
static const char *const convention_keys[] = {"abi", "args", "returns", "status"};
#define CONVENTION_FIELDS(convention)                                                              \
    {                                                                                              \
        &(convention).abi, &(convention).args, &(convention).returns, &(convention).status         \
    }

static oph_status read_convention(struct oph_manifest_op *op, oph_error *err)
{
    const char **fields[] = CONVENTION_FIELDS(op->convention);
    for (size_t i = 0; i < OPH_COUNT(fields); i++)
        OPH_TRY(oph_yaml_text(oph_yaml_get(op->call, convention_keys[i]), convention_keys[i],
                              fields[i], err));
    return OPH_OK;
}

/* The fault lies with the last key that must go for the rest to pass. */
static oph_status check_convention(const struct oph_manifest_op *op, oph_error *err)
{
    if (is_callable(op->schema, &op->convention, err))
        return OPH_OK;
    struct oph_convention rest = op->convention;
    const char **fields[] = CONVENTION_FIELDS(rest);
    const struct oph_yaml *place = op->place;
    for (size_t i = OPH_COUNT(fields); i-- > 0 && !is_callable(op->schema, &rest, NULL);) {
        place = oph_yaml_get(op->call, convention_keys[i]) ?: place;
        *fields[i] = NULL;
    }
    return oph_yaml_place(place, err);
}

oph_status oph_manifest_read_call(struct oph_manifest_op *form, oph_error *err)
{
    return read_convention(form, err) ?: check_convention(form, err) ?: read_function(form, err);
}

oph_status oph_manifest_check_op_keys(const struct oph_yaml *body, oph_error *err)
{
    return oph_yaml_check_keys(body, KEYS, err);
}

oph_status oph_manifest_read_op(struct oph_yaml_entry entry, struct oph_manifest_op *out_op,
                                oph_error *err)
{
    out_op->place = entry.key;
    OPH_TRY(oph_yaml_map(entry.value, entry.key->text, &out_op->body, err));
    const struct oph_yaml *body = out_op->body;
    OPH_TRY(oph_manifest_check_op_keys(body, err));
    OPH_TRY(read_hooks(out_op, err));
    OPH_TRY(oph_manifest_read_schema(out_op, err));
    OPH_TRY(oph_yaml_bool(oph_yaml_get(body, "reentrant"), "reentrant", &out_op->reentrant, err));
    OPH_TRY(oph_manifest_read_scope(body, &out_op->scope, err));
    OPH_TRY(oph_manifest_read_sources(body, false, &out_op->sources, err));
    OPH_TRY(oph_manifest_read_examples(out_op, err));
    return oph_manifest_read_devices(out_op, err);
}
