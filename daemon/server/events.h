/* Tells the log and every subscriber what has happened. */
#ifndef OPH_EVENTS_H
#define OPH_EVENTS_H

#include "connection.h"

#include <jansson.h>

/* All but the event's name may be NULL. */
void oph_event(const char *event, const char *plugin, const char *version, const char *message);

/* A new reference. */
json_t *oph_event_json(const char *event, const char *plugin, const char *version,
                       const char *message);

oph_status oph_handle_events(struct oph_request *request, oph_error *err);

#endif
