/* Looks at the daemon's catalogue, and follows its events. */
#include "op.h"

static oph_status give_json(const struct oph_message *reply, char **out_json, oph_error *err)
{
    if (out_json && !(*out_json = strdup(oph_get_str(&reply->root, "json") ?: "null")))
        return oph_error_no_memory(err);
    return OPH_OK;
}

static oph_status ask_for_json(oph_connection *connection, const char *call,
                               struct oph_writer *request, char **out_json, oph_error *err)
{
    if (!connection)
        return oph_error_null(err, "the connection");
    oph_put_str(request, "call", call);
    OPH_ANSWER(answer);
    OPH_TRY(oph_ask(connection, request, -1, NULL, &answer, err));
    return give_json(&answer.reply, out_json, err);
}

oph_status oph_daemon_status(oph_connection *connection, char **out_json, oph_error *err)
{
    OPH_WRITER(request);
    return ask_for_json(connection, "status", &request, out_json, err);
}

oph_status oph_stats(oph_connection *connection, char **out_json, oph_error *err)
{
    OPH_WRITER(request);
    return ask_for_json(connection, "stats", &request, out_json, err);
}

oph_status oph_devices(oph_connection *connection, char **out_json, oph_error *err)
{
    OPH_WRITER(request);
    return ask_for_json(connection, "devices", &request, out_json, err);
}

oph_status oph_list(oph_connection *connection, char **out_json, oph_error *err)
{
    OPH_WRITER(request);
    return ask_for_json(connection, "list", &request, out_json, err);
}

oph_status oph_describe(oph_connection *connection, const char *name, char **out_json,
                        oph_error *err)
{
    OPH_WRITER(request);
    oph_put_str(&request, "op", name);
    return ask_for_json(connection, "describe", &request, out_json, err);
}

oph_status oph_unload(oph_connection *connection, const char *plugin, oph_error *err)
{
    OPH_WRITER(request);
    oph_put_str(&request, "plugin", plugin);
    return ask_for_json(connection, "unload", &request, NULL, err);
}

oph_status oph_rollback(oph_connection *connection, const char *plugin, char **out_json,
                        oph_error *err)
{
    OPH_WRITER(request);
    oph_put_str(&request, "plugin", plugin);
    OPH_TRY(ask_for_json(connection, "rollback", &request, out_json, err));
    OPH_HOLD(&connection->lock);
    connection->n_edits++;
    return OPH_OK;
}

oph_status oph_op_schema(oph_op *op, char **out_json, oph_error *err)
{
    if (!op)
        return oph_error_null(err, "the op");
    OPH_TRY(oph_op_refresh(op, NULL, err));
    OPH_BINDING(binding, op);
    OPH_WRITER(request);
    oph_put_schema(&request, "schema", binding->schema);
    return ask_for_json(op->connection, "schema", &request, out_json, err);
}

struct oph_events {
    oph_connection *connection;
    struct oph_answer answer; /* its reply is the event that is coming in */
    pid_t process;
};

oph_status oph_events_open(oph_connection *connection, oph_events **out_events, oph_error *err)
{
    if (!connection || !out_events)
        return oph_error_null(err, "the connection or out_events");
    OPH_WRITER(request);
    oph_put_str(&request, "call", "events");
    OPH_ANSWER(answer);
    OPH_TRY(oph_ask(connection, &request, -1, NULL, &answer, err));
    oph_events *events = malloc(sizeof *events);
    if (!events)
        return oph_error_no_memory(err);
    *events = (oph_events){connection, {.socket = oph_steal_fd(&answer.socket)}, getpid()};
    OPH_HOLD(&connection->lock);
    connection->refs++;
    *out_events = events;
    return OPH_OK;
}

oph_status oph_events_next(oph_events *events, double timeout_s, char **out_json, oph_error *err)
{
    if (!events)
        return oph_error_null(err, "events");
    if (events->process != getpid())
        return oph_error_set(err, OPH_UNAVAILABLE, "the parent subscribed, before the fork");
    struct oph_answer *answer = &events->answer;
    struct oph_patience patience =
        oph_connection_patience(events->connection, timeout_s > 0 ? oph_deadline_in(timeout_s) : 0);
    oph_status status = answer->socket < 0 ? OPH_UNAVAILABLE
                                           : oph_message_receive(answer->socket, -1, &answer->reply,
                                                                 &patience, err);
    if (status == OPH_TIMEOUT || status == OPH_CANCELLED)
        return status;
    if (status == OPH_UNAVAILABLE)
        oph_error_write(err, status, "the daemon has gone, or this subscriber fell behind");
    status = status ?: give_json(&answer->reply, out_json, err);
    oph_message_fini(&answer->reply);
    if (status != OPH_OK) /* an event is lost, so no more may follow as if none were */
        oph_closep(&answer->socket);
    return status;
}

void oph_events_close(oph_events *events)
{
    if (!events)
        return;
    oph_answer_fini(&events->answer);
    pthread_mutex_lock(&events->connection->lock);
    oph_connection_unref_and_unlock(events->connection);
    free(events);
}
