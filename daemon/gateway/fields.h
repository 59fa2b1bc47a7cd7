/* Reads the fields of a peer's maps. A nil value is the same as a missing one. */
#ifndef OPH_GATEWAY_FIELDS_H
#define OPH_GATEWAY_FIELDS_H

#include "protocol/scanner.h"
#include "request.h"

#define OPH_KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline const msgpack_object *oph_field(const msgpack_object *map, const char *key)
{
    const msgpack_object *value = oph_get(map, key);
    return value && value->type != MSGPACK_OBJECT_NIL ? value : NULL;
}

/* Whether it is an integer from 0 to 2^63 - 1. */
static inline bool oph_is_size(const msgpack_object *value)
{
    return value->type == MSGPACK_OBJECT_POSITIVE_INTEGER && value->via.i64 >= 0;
}

#define OPH_A_SIZE "an integer from 0 to 2^63 - 1"

const char *oph_type_of(const msgpack_object *value);
#define oph_wrong_type(what, value, expected, err)                                                 \
    oph_refuse(err, "%.100s is %s, expected %s", what, oph_type_of(value), expected)

/* A misspelt key would otherwise be a silently different call. */
OPH_MUST_CHECK oph_status oph_check_keys(const msgpack_object *map, const char *const *known,
                                         oph_error *err);

/* These leave the result as it is when the field is missing. */
OPH_MUST_CHECK oph_status oph_read_text(const msgpack_object *map, const char *key,
                                        const char **out_text, oph_error *err);
OPH_MUST_CHECK oph_status oph_read_size(const msgpack_object *map, const char *key,
                                        size_t *out_size, oph_error *err);
OPH_MUST_CHECK oph_status oph_read_flag(const msgpack_object *map, const char *key, bool *out_flag,
                                        oph_error *err);
OPH_MUST_CHECK oph_status oph_read_seconds(const msgpack_object *map, const char *key,
                                           double *out_seconds, oph_error *err);

/* Uncleared memory that goes with the request, or NULL. Not NULL for a size of 0. */
static inline void *oph_request_alloc(struct oph_peer_request *request, size_t size_bytes)
{
    return msgpack_zone_malloc(request->message.zone, OPH_MAX(size_bytes, 1));
}

/* The larger parts of a request. */
OPH_MUST_CHECK oph_status oph_read_tensors(struct oph_peer_request *request, oph_error *err);
OPH_MUST_CHECK oph_status oph_read_attrs(struct oph_peer_request *request, oph_error *err);

#endif
