/* Publishes the daemon's events. */
#include "endpoint.h"
#include "gateway.h"
#include "reply.h"

#include <jansson.h>
#include <math.h>
#include <uv.h>

#define RESUBSCRIBE_MS 100

static void publish(const char *json)
{
    OPH_WRITER(event);
    if (oph_reply_put_json(&event, json, NULL) != OPH_OK)
        return;
    struct oph_bytes bytes = oph_reply_finish(&event, NULL, OPH_MAX_MESSAGE_BYTES);
    oph_endpoint_publish(bytes.data, bytes.size_bytes);
}

/* One peer's crashes and deadlines are no reason for the others to bind again. */
static bool is_about_a_worker(const char *json)
{
    json_auto_t *event = json_loads(json, 0, NULL);
    const char *name = json_string_value(json_object_get(event, "event"));
    return oph_streq(name, "crashed") || oph_streq(name, "stopped");
}

static void follow(void *subscription)
{
    for (oph_events *events = subscription;;) {
        OPH_AUTO_FREE char *json = NULL;
        if (oph_events_next(events, INFINITY, &json, NULL) != OPH_OK) {
            oph_events_close(events);
            while (oph_events_open(oph_gateway.connection, &events, NULL) != OPH_OK)
                uv_sleep(RESUBSCRIBE_MS);
        }
        /* First, so that a peer which acts on the event finds the change. */
        if (!json || !is_about_a_worker(json))
            atomic_fetch_add(&oph_gateway.catalogue_serial, 1);
        if (json)
            publish(json);
    }
}

oph_status oph_gateway_publish_events(oph_error *err)
{
    oph_events *events;
    OPH_TRY(oph_events_open(oph_gateway.connection, &events, err));
    uv_thread_t thread;
    if (uv_thread_create(&thread, follow, events) != 0)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "cannot start a thread");
    return OPH_OK;
}
