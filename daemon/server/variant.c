/* Checks variants' names. Schemas come from a user's file, so the daemon leaves parsing them to
 * others, and goes by the names that the builder has listed. */
#include "variant.h"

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

const char *oph_variant_shape(const char *name)
{
    return after_mode(after_mode(after_combination(name), ";precise"), ";deterministic");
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

static char *combination_of(const char *name)
{
    return oph_need(strndup(name, (size_t)(after_combination(name) - name)));
}

char *oph_variant_nearest(const msgpack_object *op, const char *asked)
{
    const char *first = oph_get_str(op, "first_variant");
    OPH_AUTO_FREE char *first_combination = combination_of(first);
    OPH_AUTO_FREE char *combination = combination_of(asked);
    msgpack_object_array rows = oph_get_array(op, "signature_names");
    bool has_combination = rows.size ? has_text(rows, combination)
                                     : fits(op, combination, first_combination, is_choice);
    const char *modes = after_combination(asked), *shape = oph_variant_shape(asked);
    bool has_shape = has_combination && fits(op, shape, oph_variant_shape(first), is_extent);
    return oph_format("%s%.*s%s", has_combination ? combination : first_combination,
                      (int)(shape - modes), modes, has_shape ? shape : oph_variant_shape(first));
}
