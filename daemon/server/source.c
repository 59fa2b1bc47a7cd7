/* Asks a builder each time, since nothing is compiled for it. */
#include "source.h"

#include "bind.h"
#include "variant.h"

static void on_generated(void *owner, struct oph_message *answer)
{
    struct oph_request *request = owner;
    request->job = NULL;
    oph_error err;
    OPH_WRITER(reply);
    if (oph_get_error(&answer->root, &err) != OPH_OK) {
        oph_put_error(&reply, &err);
    } else {
        oph_put_str(&reply, "plan", oph_get_str(&answer->root, "plan"));
        oph_put_str(&reply, "host", oph_get_str(&answer->root, "host"));
        oph_put_str(&reply, "device", oph_get_str(&answer->root, "device"));
    }
    oph_request_reply(request, &reply, NULL, 0);
    oph_advance();
}

oph_status oph_handle_source(struct oph_request *request, oph_error *err)
{
    if (request->job)
        return OPH_OK;
    const msgpack_object *root = &request->message.root;
    const char *name = oph_get_str(root, "op");
    const struct oph_version *version = oph_connection_bound(request->connection, name);
    const msgpack_object *op = oph_version_op(version, name);
    if (!op)
        return oph_error_set(err, OPH_NOT_FOUND, "this connection has not bound the op");
    OPH_AUTO_FREE char *variant = oph_variant_nearest(op, oph_get_str(root, "variant") ?: "", 0);
    OPH_WRITER(message);
    oph_put_str(&message, "name", version->plugin);
    oph_put_str(&message, "origin", version->path);
    oph_put_str(&message, "op", name);
    oph_put_str(&message, "variant", variant);
    oph_put_bool(&message, "plan", oph_get_bool(root, "plan"));
    request->job = oph_job_start("source", &message, version->read.fds[0], on_generated, request);
    return OPH_OK;
}
