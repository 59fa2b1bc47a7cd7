/* Reads the daemon's reply to `bind`, and finds a call's entry in it. */
#include "op.h"

#include "protocol/scanner.h"

void oph_binding_free_unbound(struct oph_binding **binding)
{
    if (!*binding)
        return;
    oph_schema_free((*binding)->schema);
    free((*binding)->entries);
    free((*binding)->listed);
    free((*binding)->format_text);
    free((*binding)->path);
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
    bool is_typed = schema->traits & OPH_IS_TYPED;
    bool lists_all = is_typed || oph_schema_specialized(schema, 0);
    if (!binding->entries ||
        ((lists_all || schema->devices != OPH_DEVICE_CPU) &&
         !(binding->listed = calloc(entries.size + 1, sizeof *binding->listed))))
        return oph_error_no_memory(err);
    for (uint32_t i = 0; i < n_combinations; i++)
        binding->entries[i] = OPH_NO_ENTRY;
    binding->loaded = oph_variant_first(schema);
    binding->loaded.device = binding->device;
    /* The next version may refuse any types of this one's, but never its first variant. */
    binding->loaded.n_types = 0;
    for (uint32_t i = 0; i < entries.size; i++) {
        struct oph_variant variant;
        if (!oph_variant_parse(schema, oph_get_str(&entries.ptr[i], "variant"), &variant) ||
            variant.precise != binding->op->precise ||
            variant.deterministic != binding->op->deterministic)
            continue;
        int32_t entry = (uint16_t)oph_get_int(&entries.ptr[i], "entry", 0);
        /* So that calls on the CPU recover even when another device does not. */
        if (!is_typed && oph_device_equal(variant.device, binding->device))
            binding->loaded = variant;
        if (binding->listed && (lists_all || !oph_device_is_cpu(variant.device)))
            binding->listed[binding->n_listed++] = (struct oph_listed_entry){variant, entry};
        else
            binding->entries[variant.combination] = entry;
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
    const char *path = binding->is_bundled ? NULL : oph_get_str(reply, "path");
    if (path && op->connection->save_folder && !(binding->path = strdup(path)))
        return oph_error_no_memory(err);
    OPH_TRY(oph_schema_unpack(oph_get(reply, "schema"), &binding->schema, err));
    oph_device_parse(oph_get_str(reply, "device"), &binding->device);
    oph_attr_values_init(&binding->values, binding->schema);
    OPH_TRY(oph_attr_values_apply(&binding->values, binding->schema, op->attrs, op->n_attrs, err));
    oph_status status = op->formats ? read_formats(binding, op->formats, err) : OPH_OK;
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "formats: ");
    return read_entries(binding, oph_get_array(reply, "entries"), err);
}

int32_t oph_binding_listed_entry(const struct oph_binding *binding, const struct oph_match *match,
                                 oph_device device, struct oph_variant *out_variant)
{
    oph_match_variant(match, out_variant);
    out_variant->device = device;
    for (size_t i = 0; i < binding->n_listed; i++) {
        const struct oph_variant *known = &binding->listed[i].variant;
        if (known->combination == out_variant->combination &&
            oph_device_equal(known->device, device) &&
            (known->n_types
                 ? memcmp(known->types, out_variant->types, known->n_types * sizeof *known->types)
                 : memcmp(known->extents, out_variant->extents, sizeof known->extents)) == 0)
            return binding->listed[i].entry;
    }
    return OPH_NO_ENTRY;
}

bool oph_binding_has(const struct oph_binding *binding, uint32_t combination, oph_device device)
{
    if (oph_device_is_cpu(device) && binding->entries[combination] != OPH_NO_ENTRY)
        return true;
    for (size_t i = 0; i < binding->n_listed; i++)
        if (binding->listed[i].variant.combination == combination &&
            oph_device_equal(binding->listed[i].variant.device, device))
            return true;
    return false;
}
