/* Any text as a manifest, and as a built plugin's index. Each op that it gives must cross a message
 * and take any shapes, and its text must stay text in what is written from it. */
#include "daemon/builder/built.h"
#include "daemon/builder/c_header.h"
#include "daemon/builder/macros.h"
#include "daemon/builder/snapshot.h"
#include "daemon/builder/yaml_write.h"
#include "daemon/pool/pool.h"
#include "fuzz.h"
#include "protocol/type_list.h"

#include <ctype.h>

#define N_ITEMS 2

static oph_status infer_output(struct oph_match *match, const struct oph_schema *schema,
                               size_t index, bool allow_unknown, oph_error *err)
{
    int64_t count;
    OPH_TRY(oph_match_output_count(match, index, &count, err));
    if (!count)
        return oph_match_skip_output(match, index, err);
    for (int64_t i = 0; i < OPH_MAX(count, 1); i++) {
        oph_spec spec;
        OPH_TRY(oph_match_output_item(match, index, count < 0 ? count : i, NULL, &spec, err));
        for (int32_t k = 0; k < spec.ndim; k++)
            MUST_HOLD(k < OPH_MAX_RANK && spec.shape[k] >= (allow_unknown ? OPH_UNKNOWN : 0));
        oph_tensor output = {.ndim = spec.ndim, .dtype = spec.dtype, .shape = spec.shape};
        if (!allow_unknown)
            OPH_TRY(oph_match_room(match, schema->n_inputs + index, &output, &(size_t){0}, err));
    }
    return OPH_OK;
}

static oph_status infer(const struct oph_schema *schema, const struct oph_type_list *list,
                        uint64_t seed, oph_error *err)
{
    bool allow_unknown = seed >> 28 & 1;
    const int64_t extents[] = {
        0, 1, 2, 3, 3, allow_unknown ? OPH_UNKNOWN : 3, INT64_C(1) << 31, INT64_MAX};
    int64_t shape[4];
    for (size_t i = 0; i < OPH_COUNT(shape); i++)
        shape[i] = extents[seed >> 3 * i & 7];
    oph_tensor items[OPH_MAX_TENSORS][N_ITEMS], lists[OPH_MAX_TENSORS];
    const oph_tensor *inputs[OPH_MAX_TENSORS];
    for (size_t i = 0; i < schema->n_inputs; i++) {
        oph_dtype dtype = oph_schema_dtype(schema, seed % oph_schema_variant_count(schema), i);
        for (size_t k = 0; k < N_ITEMS; k++)
            items[i][k] = (oph_tensor){.ndim = (int32_t)(seed >> (12 + 2 * (i % 8)) & 3),
                                       .dtype = oph_dtype_is_zero(dtype) ? OPH_INT8 : dtype,
                                       .shape = shape + (k & seed >> 29)};
        lists[i] = oph_tensor_list_wrap(items[i], N_ITEMS);
        inputs[i] = schema->tensors[i].list ? &lists[i] : items[i];
        if (schema->tensors[i].optional && (seed >> 30 & 1))
            inputs[i] = NULL;
    }
    struct oph_attr_values values;
    struct oph_match match;
    oph_attr_values_init(&values, schema);
    OPH_TRY(oph_attr_values_check(&values, schema, err));
    OPH_TRY(oph_match_inputs(&match, schema, inputs, schema->n_inputs, values.values, allow_unknown,
                             err));
    for (size_t i = 0; i < schema->n_outputs; i++)
        OPH_TRY(infer_output(&match, schema, i, allow_unknown, err));
    if (allow_unknown)
        return OPH_OK;
    for (size_t i = 0; i < list->n_args; i++)
        if (list->args[i].kind == OPH_ARG_SCALAR)
            OPH_TRY(oph_type_list_evaluate(list, i, &match, &(uint64_t){0}, err));
    return oph_match_scratch(&match, &(size_t){0}, err);
}

static void use_variant(const struct oph_manifest_op *op, uint64_t seed)
{
    struct oph_variant variant = oph_variant_first(op->schema), parsed;
    variant.combination = seed % oph_schema_variant_count(op->schema);
    char name[OPH_VARIANT_NAME_SIZE];
    oph_variant_name(op->schema, &variant, name);
    MUST_HOLD(oph_variant_parse(op->schema, name, &parsed));
    MUST_HOLD(parsed.combination == variant.combination);
    oph_macros(op->schema, &variant, OPH_LANGUAGE_CXX);
    oph_built_form(op, variant.combination);
}

static void use_op(const struct oph_manifest_op *op, uint64_t seed)
{
    OPH_WRITER(writer);
    OPH_MESSAGE(message);
    OPH_AUTO(oph_schema_freep) struct oph_schema *schema = NULL;
    OPH_AUTO(oph_type_list_freep) struct oph_type_list *list = NULL;
    oph_put_schema(&writer, "schema", op->schema);
    MUST_HOLD(!oph_message_from_writer(&message, &writer, NULL));
    MUST_HOLD(!oph_schema_unpack(oph_get(&message.root, "schema"), &schema, NULL));
    MUST_HOLD(!oph_type_list_new(schema, &op->convention, &list, NULL));
    use_variant(op, seed);
    for (int round = 0; round < 16; round++) {
        oph_error err;
        seed = seed * UINT64_C(6364136223846793005) + 1;
        MUST_HOLD(infer(schema, list, seed >> 32, &err) == OPH_OK || *err.message);
    }
}

static bool is_same_tree(const struct oph_yaml *a, const struct oph_yaml *b)
{
    if (!a || !b)
        return a == b;
    bool is_same = a->kind == b->kind && a->count == b->count &&
                   (a->kind != OPH_YAML_TEXT || oph_streq(a->text, b->text));
    for (size_t i = 0; is_same && i < a->count; i++)
        is_same = is_same_tree(a->entries[i].key, b->entries[i].key) &&
                  is_same_tree(a->entries[i].value, b->entries[i].value);
    return is_same;
}

static void write_again(const struct oph_manifest *manifest)
{
    const char *text;
    const struct oph_yaml *root;
    MUST_HOLD(!oph_yaml_write(manifest->root, &text, NULL));
    MUST_HOLD(!oph_yaml_parse("", (struct oph_bytes){text, strlen(text)}, &root, NULL));
    MUST_HOLD(is_same_tree(manifest->root, root));
}

/* Between its fixed start and end, a header has only prototypes and comments. */
static void write_header(const struct oph_manifest *manifest)
{
    const char *text;
    if (oph_c_header(manifest, "plugin", &text, NULL) != OPH_OK)
        return;
    const char *at = strstr(text, "/*");
    while (isalnum((unsigned char)*at) || (*at && strchr("_*(),; \n/", *at))) {
        const char *end = oph_text_after(at, "/*") ? strstr(at + 2, "*/") : NULL;
        at = end ? end + 2 : at + 1;
    }
    MUST_HOLD(oph_text_after(at, "#pragma GCC visibility pop") && !strstr(at, "*/"));
}

static void use_index(struct oph_bytes text)
{
    json_t *index;
    const json_t *target;
    oph_error err;
    if (oph_built_parse("index", text, &index, &err) != OPH_OK)
        return;
    struct oph_words libraries = oph_built_libraries(index);
    for (size_t i = 0; i < libraries.count; i++)
        MUST_HOLD(!strstr(libraries.items[i], "/../"));
    MUST_HOLD(oph_built_choose(index, &target, &err) != OPH_OK || target);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct oph_snapshot snapshot = {0};
    oph_error err;
    const char *text = oph_pool_copy((const char *)bytes, size);
    if (oph_snapshot_of_text("plugin", text, (struct oph_bytes){"", 0}, &snapshot, &err) ==
        OPH_OK) {
        for (size_t i = 0; i < snapshot.manifest.n_ops; i++)
            use_op(&snapshot.manifest.ops[i], size);
        write_again(&snapshot.manifest);
        write_header(&snapshot.manifest);
    } else {
        oph_manifest_guess_op_names(snapshot.text);
        use_index((struct oph_bytes){text, size});
    }
    oph_pool_release(NULL);
    return 0;
}
