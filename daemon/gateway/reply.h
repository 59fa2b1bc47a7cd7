/* Writes what goes to peers. */
#ifndef OPH_GATEWAY_REPLY_H
#define OPH_GATEWAY_REPLY_H

#include "protocol/message.h"

/* Adds the members of a JSON object to the map that is open. */
OPH_MUST_CHECK oph_status oph_reply_put_json(struct oph_writer *reply, const char *json,
                                             oph_error *err);
/* "dtype" and "shape", with nil for what is unknown. */
void oph_reply_put_spec(struct oph_writer *reply, oph_dtype dtype, int32_t ndim,
                        const int64_t *shape);
/* Drops all that was written, for the error. */
void oph_reply_fail(struct oph_writer *reply, const oph_error *error);
void oph_reply_put_error(struct oph_writer *reply, const oph_error *error);

struct oph_bytes {
    const char *data;
    size_t size_bytes;
};

/* Adds the epoch unless it is NULL, and ends the reply. One that is over the limit becomes an error
 * that says so. The bytes are the writer's. */
struct oph_bytes oph_reply_finish(struct oph_writer *reply, const char *epoch, size_t limit_bytes);

#endif
