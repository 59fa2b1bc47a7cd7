/* The checks that every map of a request shares. */
#include "fields.h"

const char *oph_type_of(const msgpack_object *value)
{
    static const char *const types[] = {[MSGPACK_OBJECT_NIL] = "nil",
                                        [MSGPACK_OBJECT_BOOLEAN] = "a bool",
                                        [MSGPACK_OBJECT_POSITIVE_INTEGER] = "an integer",
                                        [MSGPACK_OBJECT_NEGATIVE_INTEGER] = "a negative integer",
                                        [MSGPACK_OBJECT_FLOAT32] = "a float",
                                        [MSGPACK_OBJECT_FLOAT64] = "a float",
                                        [MSGPACK_OBJECT_STR] = "a string",
                                        [MSGPACK_OBJECT_ARRAY] = "an array",
                                        [MSGPACK_OBJECT_MAP] = "a map",
                                        [MSGPACK_OBJECT_BIN] = "bin",
                                        [MSGPACK_OBJECT_EXT] = "ext"};
    return value ? types[value->type] : "missing";
}

oph_status oph_check_keys(const msgpack_object *map, const char *const *known, oph_error *err)
{
    unsigned seen = 0;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        const char *key = oph_as_str(&map->via.map.ptr[i].key);
        if (!key)
            return oph_wrong_type("a key", &map->via.map.ptr[i].key, "a string", err);
        unsigned at = 0;
        while (known[at] && strcmp(known[at], key) != 0)
            at++;
        if (!known[at])
            return oph_refuse(err, "the key \"%.100s\" is unknown here", key);
        if (seen & 1U << at)
            return oph_refuse(err, "the key \"%s\" is given twice", key);
        seen |= 1U << at;
    }
    return OPH_OK;
}

oph_status oph_read_text(const msgpack_object *map, const char *key, const char **out_text,
                         oph_error *err)
{
    const msgpack_object *value = oph_field(map, key);
    if (value && !(*out_text = oph_as_str(value)))
        return oph_wrong_type(key, value, "a string", err);
    return OPH_OK;
}

oph_status oph_read_size(const msgpack_object *map, const char *key, size_t *out_size,
                         oph_error *err)
{
    const msgpack_object *value = oph_field(map, key);
    if (value && !oph_is_size(value))
        return oph_wrong_type(key, value, OPH_A_SIZE, err);
    if (value)
        *out_size = value->via.u64;
    return OPH_OK;
}

oph_status oph_read_flag(const msgpack_object *map, const char *key, bool *out_flag, oph_error *err)
{
    const msgpack_object *value = oph_field(map, key);
    if (value && value->type != MSGPACK_OBJECT_BOOLEAN)
        return oph_wrong_type(key, value, "a bool", err);
    if (value)
        *out_flag = value->via.boolean;
    return OPH_OK;
}

oph_status oph_read_seconds(const msgpack_object *map, const char *key, double *out_seconds,
                            oph_error *err)
{
    const msgpack_object *value = oph_field(map, key);
    if (!value)
        return OPH_OK;
    if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        *out_seconds = (double)value->via.u64;
    else if (value->type == MSGPACK_OBJECT_FLOAT32 || value->type == MSGPACK_OBJECT_FLOAT64)
        *out_seconds = value->via.f64;
    else
        return oph_wrong_type(key, value, "seconds above 0", err);
    return *out_seconds > 0
               ? OPH_OK
               : oph_refuse(err, "%s is %g, expected seconds above 0", key, *out_seconds);
}
