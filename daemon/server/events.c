/* Events. A subscriber that falls behind is dropped by its channel. */
#include "events.h"

#include "log.h"
#include "report.h"

static void send_event(struct oph_request *subscriber, json_t *event)
{
    OPH_WRITER(message);
    oph_put_json(&message, "json", json_incref(event));
    oph_channel_send(subscriber->channel, &message, NULL, 0);
}

json_t *oph_event_json(const char *event, const char *plugin, const char *version,
                       const char *message)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return json_pack("{s:s, s:f, s:o, s:o, s:o}", "event", event, "time",
                     (double)now.tv_sec + (double)now.tv_nsec / 1e9, "plugin",
                     oph_json_text(plugin), "version", oph_json_text(version), "message",
                     oph_json_text(message));
}

void oph_event(const char *event, const char *plugin, const char *version, const char *message)
{
    if (!oph_settings.is_private)
        oph_log_event(event, plugin, version, message);
    json_auto_t *json = oph_event_json(event, plugin, version, message);
    OPH_EACH (connection, oph_connections)
        OPH_EACH (request, connection->requests)
            if (request->state == OPH_REQUEST_SUBSCRIBED)
                send_event(request, json);
}

oph_status oph_handle_events(struct oph_request *request, __attribute__((unused)) oph_error *err)
{
    oph_request_acknowledge(request);
    request->state = OPH_REQUEST_SUBSCRIBED;
    return OPH_OK;
}
