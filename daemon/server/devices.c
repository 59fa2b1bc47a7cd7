/* Asks once, when somebody first wants to know. */
#include "devices.h"

#include "job.h"

static struct oph_job *job;
static char *json;
static oph_error *failure; /* of the last try, until a request has been told */

static void on_listed(__attribute__((unused)) void *owner, struct oph_message *reply)
{
    job = NULL;
    oph_replace(&json, oph_get_str(&reply->root, "json"));
    if (!json) {
        failure = OPH_NEW(oph_error);
        if (oph_get_error(&reply->root, failure) == OPH_OK)
            oph_error_write(failure, OPH_UNAVAILABLE, "the builder listed no devices");
    }
    oph_advance();
}

oph_status oph_handle_devices(struct oph_request *request, oph_error *err)
{
    OPH_WRITER(message);
    if (json) {
        oph_put_str(&message, "json", json);
        oph_request_reply(request, &message, NULL, 0);
    } else if (failure) {
        OPH_AUTO_FREE oph_error *told = oph_steal(&failure);
        return oph_error_set(err, told->status, "cannot list the devices: %s", told->message);
    } else if (oph_server_is_draining()) {
        return oph_error_set(err, OPH_UNAVAILABLE, "the daemon is shutting down");
    } else if (!job) {
        job = oph_job_start("devices", &message, -1, on_listed, NULL);
    }
    return OPH_OK;
}

void oph_devices_drain(void)
{
    oph_job_cancel(oph_steal(&job));
}
