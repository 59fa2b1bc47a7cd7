/* A graph is a definition, which the connection finds by its text and drops when it is long unused.
 */
#ifndef OPH_CLIENT_GRAPH_H
#define OPH_CLIENT_GRAPH_H

#include "connection.h"
#include "protocol/schema.h"

/* Defines it if need be, gives its op's name, and counts one more user. */
OPH_MUST_CHECK oph_status oph_graph_hold(oph_connection *connection, const char *text,
                                         char out_name[OPH_MAX_NAME], oph_error *err);
/* Needs the lock. */
void oph_graph_release(oph_connection *connection, const char *name);

#endif
