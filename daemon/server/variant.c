/* Checks variants' names. Schemas come from a user's file, so the daemon leaves parsing them to
 * others, and goes by the names that the builder has listed. */
#include "variant.h"

#include "protocol/schema.h"
#include "server.h"

static const char *after_combination(const char *name)
{
    return name + strcspn(name, ";");
}

/* A dimension may be called as a mode is, so the part must end there too. */
static const char *after_mode(const char *at, const char *mode)
{
    size_t length = strlen(mode);
    return strncmp(at, mode, length) == 0 && (!at[length] || at[length] == ';') ? at + length : at;
}

static const char *after_modes(const char *name)
{
    return after_mode(after_mode(after_combination(name), ";precise"), ";deterministic");
}

const char *oph_variant_shape(const char *name)
{
    const char *at = after_modes(name);
    return strncmp(at, ";@", 2) == 0 ? after_combination(at + 1) : at;
}

oph_device oph_variant_device(const char *name)
{
    const char *start = after_modes(name), *end = oph_variant_shape(name);
    OPH_AUTO_FREE char *text =
        start < end ? oph_need(strndup(start + 2, (size_t)(end - start) - 2)) : NULL;
    oph_device device = {OPH_DEVICE_CPU, 0};
    oph_device_parse(text, &device);
    return device;
}

static oph_device nearest_device(const msgpack_object *op, const char *asked, int absent)
{
    int kinds = oph_schema_devices_in(oph_get(op, "schema"));
    oph_device device = oph_variant_device(asked);
    if (kinds & device.device_type)
        return device;
    kinds = kinds & ~absent ?: kinds;
    return (oph_device){kinds & -kinds, 0};
}

static bool has_text(msgpack_object_array texts, const char *text)
{
    for (uint32_t i = 0; i < texts.size; i++)
        if (oph_streq(oph_as_str(&texts.ptr[i]), text))
            return true;
    return false;
}

typedef bool (*value_check)(const msgpack_object *op, const char *key, const char *value);

static bool is_choice(const msgpack_object *op, const char *variable, const char *dtype)
{
    return has_text(oph_get_array(oph_get(oph_get(op, "schema"), "types"), variable), dtype);
}

/* In its one spelling, or a shape could be built many times. */
static bool is_extent(__attribute__((unused)) const msgpack_object *op,
                      __attribute__((unused)) const char *dimension, const char *text)
{
    long long extent = strtoll(text, NULL, 10);
    OPH_AUTO_FREE char *spelt = oph_format("%lld", extent);
    return extent >= 0 && oph_streq(spelt, text);
}

/* Whether a list "KEY=VALUE,..." has the keys of `model`, in order, and values that pass. */
static bool fits(const msgpack_object *op, const char *list, const char *model, value_check passes)
{
    OPH_AUTO_FREE char *copy = oph_format("%s", list);
    char *rest = *copy ? copy : NULL;
    for (char *value; (value = strsep(&rest, ","));) {
        const char *key = strsep(&value, "=");
        size_t length = strlen(key);
        if (!value || strncmp(model, key, length) != 0 || model[length] != '=' ||
            !passes(op, key, value))
            return false;
        model = strchr(model, ',') ? strchr(model, ',') + 1 : "";
    }
    return !*model;
}

bool oph_variant_is_typed(const msgpack_object *op)
{
    return oph_get_str(oph_get(op, "schema"), "sample");
}

/* Only by their form. The builder says whether the op can take them. */
static bool types_fit(const char *types, const msgpack_object *op)
{
    const char *model = oph_get_str(oph_get(op, "schema"), "sample");
    struct oph_input_type asked[OPH_MAX_TENSORS], sample[OPH_MAX_TENSORS];
    int count = *types && *model ? oph_input_types_parse(types + 1, asked) : -1;
    if (count < 0 || count != oph_input_types_parse(model, sample))
        return false;
    for (int i = 0; i < count; i++)
        if (asked[i].rank != OPH_NO_RANK && !asked[i].dtype != !sample[i].dtype)
            return false;
    return true;
}

static char *combination_of(const char *name)
{
    return oph_need(strndup(name, (size_t)(after_combination(name) - name)));
}

char *oph_variant_nearest(const msgpack_object *op, const char *asked, int absent)
{
    const char *first = oph_get_str(op, "first_variant");
    OPH_AUTO_FREE char *first_combination = combination_of(first);
    OPH_AUTO_FREE char *combination = combination_of(asked);
    msgpack_object_array rows = oph_get_array(op, "signature_names");
    bool has_combination = rows.size ? has_text(rows, combination)
                                     : fits(op, combination, first_combination, is_choice);
    const char *modes = after_combination(asked), *shape = oph_variant_shape(asked);
    bool has_shape =
        has_combination &&
        (oph_variant_is_typed(op) ? types_fit(shape, op)
                                  : fits(op, shape, oph_variant_shape(first), is_extent));
    oph_device device = nearest_device(op, asked, absent);
    bool is_cpu = oph_device_is_cpu(device);
    return oph_format("%s%.*s%s%s%s", has_combination ? combination : first_combination,
                      (int)(after_modes(asked) - modes), modes, is_cpu ? "" : ";@",
                      is_cpu ? "" : OPH_DEVICE_TEXT(device),
                      has_shape ? shape : oph_variant_shape(first));
}
