/* Replies, and the daemon's JSON as msgpack. */
#include "reply.h"

#include "protocol/utf8.h"

#include <jansson.h>

#define FRAME_HEADER_BYTES 4 /* the writer's, which nanomsg does not need */

static void put_value(struct oph_writer *reply, const char *key, json_t *value);

static void put_members(struct oph_writer *reply, json_t *container)
{
    const char *key;
    json_t *value;
    json_object_foreach (container, key, value)
        put_value(reply, key, value);
    for (size_t i = 0; i < json_array_size(container); i++)
        put_value(reply, NULL, json_array_get(container, i));
}

static void put_value(struct oph_writer *reply, const char *key, json_t *value)
{
    if (json_is_integer(value)) {
        oph_put_int(reply, key, json_integer_value(value));
    } else if (json_is_real(value)) {
        oph_put_float(reply, key, json_real_value(value));
    } else if (json_is_boolean(value)) {
        oph_put_bool(reply, key, json_is_true(value));
    } else if (json_is_string(value) || json_is_null(value)) {
        oph_put_str(reply, key, json_string_value(value));
    } else if (reply->depth == (int)OPH_COUNT(reply->open)) {
        reply->failed = true;
    } else {
        (json_is_array(value) ? oph_put_array : oph_put_map)(reply, key);
        put_members(reply, value);
        oph_put_end(reply);
    }
}

oph_status oph_reply_put_json(struct oph_writer *reply, const char *json, oph_error *err)
{
    json_error_t failure = {.text = "it is no object"};
    json_auto_t *object = json_loads(json, 0, &failure);
    if (!json_is_object(object))
        return oph_error_set(err, OPH_UNAVAILABLE, "cannot read the daemon's reply: %s",
                             failure.text);
    put_members(reply, object);
    return OPH_OK;
}

void oph_reply_put_spec(struct oph_writer *reply, oph_dtype dtype, int32_t ndim,
                        const int64_t *shape)
{
    oph_put_str(reply, "dtype", oph_dtype_name(dtype));
    if (ndim == OPH_UNKNOWN) {
        oph_put_object(reply, "shape", NULL);
        return;
    }
    oph_put_array(reply, "shape");
    for (int32_t i = 0; i < ndim; i++) {
        if (shape[i] == OPH_UNKNOWN)
            oph_put_object(reply, NULL, NULL);
        else
            oph_put_int(reply, NULL, shape[i]);
    }
    oph_put_end(reply);
}

/* A message may quote any bytes, and a peer's decoder may throw on a string that is not UTF-8. */
void oph_reply_put_error(struct oph_writer *reply, const oph_error *error)
{
    oph_error plain = *error;
    oph_make_utf8(plain.message);
    oph_put_error(reply, &plain);
}

void oph_reply_fail(struct oph_writer *reply, const oph_error *error)
{
    oph_writer_fini(reply);
    oph_writer_init(reply);
    oph_reply_put_error(reply, error);
}

static oph_status finish(struct oph_writer *reply, const char *epoch, size_t limit_bytes,
                         oph_error *err)
{
    if (epoch)
        oph_put_str(reply, "epoch", epoch);
    if (!reply->failed && reply->buffer.size - FRAME_HEADER_BYTES > limit_bytes)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "the call was made, but its reply of %zu bytes is over the limit of "
                             "%zu that max_reply sets",
                             reply->buffer.size - FRAME_HEADER_BYTES, limit_bytes);
    return oph_writer_finish(reply, err);
}

struct oph_bytes oph_reply_finish(struct oph_writer *reply, const char *epoch, size_t limit_bytes)
{
    /* {error: {code, message}}, for when there is no memory to write it. */
    static const char no_memory[] = "\201\245error\202\244code\256limit_exceeded"
                                    "\247message\255out of memory";
    oph_error err;
    if (finish(reply, epoch, limit_bytes, &err) != OPH_OK) {
        oph_reply_fail(reply, &err);
        if (finish(reply, epoch, SIZE_MAX, NULL) != OPH_OK)
            return (struct oph_bytes){no_memory, sizeof no_memory - 1};
    }
    return (struct oph_bytes){reply->buffer.data + FRAME_HEADER_BYTES,
                              reply->buffer.size - FRAME_HEADER_BYTES};
}
