/* The ops that a graph calls. Each version of the graph is read against one version of each. */
#ifndef OPH_USES_H
#define OPH_USES_H

#include "connection.h"

/* From the builder's first reply. False if it needs none. */
bool oph_uses_take_needs(struct oph_plugin *plugin, const msgpack_object *reply);
void oph_uses_put(struct oph_writer *request, const struct oph_uses *uses);

/* Finds what serves those ops now, and has the graph read again if that has changed. */
void oph_uses_follow(struct oph_connection *connection, struct oph_plugin *plugin);

#endif
