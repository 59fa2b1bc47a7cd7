/* Reads the daemon's reply to `bind`, and finds a call's entry in it. */
#include "op.h"

#include "protocol/scanner.h"

void oph_binding_free_unbound(struct oph_binding **binding)
{
    if (!*binding)
        return;
    oph_schema_free((*binding)->schema);
    free((*binding)->entries);
    free((*binding)->shapes);
    free((*binding)->format_text);
    free(*binding);
}

void oph_binding_free(struct oph_binding *binding)
{
    oph_session_unref(binding->session);
    oph_binding_free_unbound(&binding);
}

/* formats = [TENSOR "=" FORMAT {"," TENSOR "=" FORMAT}] */
static oph_status read_formats(struct oph_binding *binding, const char *text, oph_error *err)
{
    char *copy = binding->format_text = malloc(strlen(text) + 1), name[OPH_MAX_NAME],
         format[OPH_MAX_NAME];
    if (!copy)
        return oph_error_no_memory(err);
    for (struct oph_scanner scanner = {text, err}; oph_scan_peek(&scanner);) {
        OPH_TRY(oph_scan_name(&scanner, "a tensor's name, as in x=NHWC,", name) ?: oph_scan_expect(&scanner, "=")
                    ?: oph_scan_name(&scanner, "a format", format));
        int index = oph_schema_find_tensor(binding->schema, name);
        if (index < 0 || binding->formats[index])
            return oph_refuse(err, index < 0 ? "the op has no tensor \"%s\"" : "\"%s\" comes twice",
                              name);
        if (strlen(format) >= OPH_FORMAT_SIZE)
            return oph_refuse(err, "a format has at most %d characters", OPH_FORMAT_SIZE - 1);
        binding->formats[index] = copy;
        binding->match_options.formats = binding->formats;
        copy = stpcpy(copy, format) + 1;
        if (oph_scan_peek(&scanner))
            OPH_TRY(oph_scan_expect(&scanner, ","));
    }
    return OPH_OK;
}

static oph_status read_entries(struct oph_binding *binding, msgpack_object_array entries,
                               oph_error *err)
{
    const struct oph_schema *schema = binding->schema;
    uint32_t n_combinations = oph_schema_variant_count(schema);
    binding->entries = malloc(n_combinations * sizeof *binding->entries);
    bool has_shapes = oph_schema_specialized(schema, 0);
    if (!binding->entries ||
        (has_shapes && !(binding->shapes = calloc(entries.size + 1, sizeof *binding->shapes))))
        return oph_error_no_memory(err);
    for (uint32_t i = 0; i < n_combinations; i++)
        binding->entries[i] = OPH_NO_ENTRY;
    binding->loaded = oph_variant_first(schema);
    for (uint32_t i = 0; i < entries.size; i++) {
        struct oph_variant variant;
        if (!oph_variant_parse(schema, oph_get_str(&entries.ptr[i], "variant"), &variant) ||
            variant.precise != binding->op->precise ||
            variant.deterministic != binding->op->deterministic)
            continue;
        int32_t entry = (uint16_t)oph_get_int(&entries.ptr[i], "entry", 0);
        binding->entries[variant.combination] = entry;
        binding->loaded = variant;
        if (has_shapes)
            binding->shapes[binding->n_shapes++] = (struct oph_shape_entry){variant, entry};
    }
    return OPH_OK;
}

oph_status oph_binding_read(oph_op *op, const msgpack_object *reply,
                            struct oph_binding **out_binding, oph_error *err)
{
    struct oph_binding *binding = *out_binding = calloc(1, sizeof *binding);
    if (!binding)
        return oph_error_no_memory(err);
    binding->op = op;
    binding->is_bundled = oph_get_bool(reply, "bundled");
    snprintf(binding->plugin, sizeof binding->plugin, "%s", oph_get_str(reply, "plugin") ?: "");
    snprintf(binding->version, sizeof binding->version, "%s", oph_get_str(reply, "version") ?: "");
    OPH_TRY(oph_schema_unpack(oph_get(reply, "schema"), &binding->schema, err));
    oph_attr_values_init(&binding->values, binding->schema);
    OPH_TRY(oph_attr_values_apply(&binding->values, binding->schema, op->attrs, op->n_attrs, err));
    oph_status status = op->formats ? read_formats(binding, op->formats, err) : OPH_OK;
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "formats: ");
    return read_entries(binding, oph_get_array(reply, "entries"), err);
}

int32_t oph_binding_shape_entry(const struct oph_binding *binding, const struct oph_match *match,
                                struct oph_variant *out_variant)
{
    oph_match_variant(match, out_variant);
    for (size_t i = 0; i < binding->n_shapes; i++) {
        const struct oph_variant *known = &binding->shapes[i].variant;
        if (known->combination == out_variant->combination &&
            memcmp(known->extents, out_variant->extents, sizeof known->extents) == 0)
            return binding->shapes[i].entry;
    }
    return OPH_NO_ENTRY;
}
