/* Decides which version serves a connection's op, and moves its workers when that changes. */
#ifndef OPH_BIND_H
#define OPH_BIND_H

#include "connection.h"

/* The version that serves an op which the connection has bound, or NULL. */
struct oph_version *oph_connection_bound(const struct oph_connection *connection, const char *op);

/* What should serve one that is in use, whether or not it is bound. */
struct oph_version *oph_connection_target(const struct oph_connection *connection, const char *op,
                                          bool from_user);
/* What a bound op's calls go to, if it is a user's; else NULL. */
struct oph_version *oph_connection_held(const struct oph_connection *connection, const char *op);
/* Ends the plugin's workers, and lets go of its ops. */
void oph_connection_drop(struct oph_connection *connection, const struct oph_plugin *plugin);

oph_status oph_handle_bind(struct oph_request *request, oph_error *err);
/* As soon as the request comes. By the next pass its client may have killed the worker itself and
 * left, and that would pass for a crash. */
void oph_begin_stop(const struct oph_request *request);
oph_status oph_handle_stop(struct oph_request *request, oph_error *err);

/* Warms the successor of each outdated worker, and then retires it. */
void oph_connection_follow(struct oph_connection *connection);
/* False until none of the connection's calls can start on what that version replaces. */
bool oph_connection_switch(const struct oph_connection *connection,
                           const struct oph_version *version);
void oph_holds_free(struct oph_connection *connection);

#endif
