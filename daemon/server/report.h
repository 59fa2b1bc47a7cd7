/* What the daemon tells users of itself, as JSON. */
#ifndef OPH_REPORT_H
#define OPH_REPORT_H

#include "connection.h"

#include <jansson.h>

oph_status oph_handle_status(struct oph_request *request, oph_error *err);
oph_status oph_handle_stats(struct oph_request *request, oph_error *err);
oph_status oph_handle_list(struct oph_request *request, oph_error *err);
oph_status oph_handle_describe(struct oph_request *request, oph_error *err);
oph_status oph_handle_find(struct oph_request *request, oph_error *err);
oph_status oph_handle_schema(struct oph_request *request, oph_error *err);

/* Each gives a new reference. NULL becomes null. */
json_t *oph_json_text(const char *text);
json_t *oph_json_of(const msgpack_object *object);
json_t *oph_plugin_json(const struct oph_plugin *plugin);

/* Writes the JSON as text, and consumes it. */
void oph_put_json(struct oph_writer *writer, const char *key, json_t *json);

#endif
