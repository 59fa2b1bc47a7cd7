/* Greets connections, takes their requests, and dispatches those from one table. */
#include "connection.h"

#include "backtrace.h"
#include "bind.h"
#include "devices.h"
#include "events.h"
#include "examples.h"
#include "gateway.h"
#include "load.h"
#include "protocol/requests.h"
#include "reload.h"
#include "report.h"
#include "rollback.h"
#include "source.h"
#include "stats.h"
#include "uses.h"
#include "watch.h"
#include "worker.h"

#define MAX_UNGREETED 1024
#define MAX_REQUESTS 2048 /* of one connection at a time */
/* For the running calls of a client that has gone. */
#define ORPHAN_NS OPH_SECOND
#define LOOK_NS (2 * OPH_SECOND)

struct oph_connection *oph_connections;
static size_t n_connections;

static oph_status handle_ping(struct oph_request *request, __attribute__((unused)) oph_error *err)
{
    oph_request_acknowledge(request);
    return OPH_OK;
}

static const struct {
    const char *name;
    oph_handler handler;
    bool changes;
} calls[] = {
    {"bind", oph_handle_bind, false},
    {"stop", oph_handle_stop, false},
    {"status", oph_handle_status, false},
    {"list", oph_handle_list, false},
    {"describe", oph_handle_describe, false},
    {"find", oph_handle_find, false},
    {"schema", oph_handle_schema, false},
    {"events", oph_handle_events, false},
    {"load", oph_handle_load, true},
    {"unload", oph_handle_unload, true},
    {"define", oph_handle_define, true},
    {"ping", handle_ping, false},
    {"stats", oph_handle_stats, false},
    {"devices", oph_handle_devices, false},
    {"source", oph_handle_source, false},
    {"forget", oph_handle_forget, false},
    {"backtrace", oph_handle_backtrace, false},
    {"rollback", oph_handle_rollback, true},
};

static oph_status dispatch(struct oph_request *request, oph_error *err)
{
    const char *name = oph_get_str(&request->message.root, "call") ?: "";
    for (size_t i = 0; i < OPH_COUNT(calls); i++) {
        if (!oph_streq(calls[i].name, name))
            continue;
        if (calls[i].changes && oph_settings.read_only)
            return oph_error_set(err, OPH_INVALID_ARGUMENT,
                                 "the daemon is read-only, and refuses %s", name);
        return calls[i].handler(request, err);
    }
    return oph_error_set(err, OPH_NOT_FOUND, "ophostd %s has no call \"%.100s\"", OPH_RELEASE,
                         name);
}

void oph_request_reply(struct oph_request *request, struct oph_writer *reply, const int *fds,
                       size_t n_fds)
{
    oph_channel_send(request->channel, reply, fds, n_fds);
    request->state = OPH_REQUEST_ANSWERED;
}

void oph_request_acknowledge(struct oph_request *request)
{
    OPH_WRITER(reply);
    oph_request_reply(request, &reply, NULL, 0);
}

bool oph_request_has_looked(struct oph_request *request)
{
    if (!request->look_ticket) {
        request->look_ticket = oph_watch_look();
        request->look_until_ns = oph_now_ns() + LOOK_NS;
    }
    bool reading = !oph_watch_has_looked(request->look_ticket);
    OPH_EACH (plugin, oph_catalogue.first)
        reading |= plugin->is_dirty || plugin->reader;
    return !reading || oph_time_is_up(request->look_until_ns);
}

static void on_request(void *owner, struct oph_message *message)
{
    struct oph_request *request = owner;
    if (!message || request->state != OPH_REQUEST_COMING) {
        request->has_ended = true;
        return;
    }
    request->message = *message;
    *message = (struct oph_message){0};
    request->state = OPH_REQUEST_OPEN;
    if (oph_streq(oph_get_str(&request->message.root, "call"), "stop"))
        oph_begin_stop(request);
}

static void open_request(struct oph_connection *connection, int fd)
{
    struct oph_request *request = OPH_NEW(struct oph_request);
    request->connection = connection;
    request->channel = oph_channel_new(fd, on_request, request);
    if (!request->channel || connection->n_requests == MAX_REQUESTS) {
        oph_channel_close(request->channel);
        free(request);
        connection->has_ended = true;
        return;
    }
    struct oph_request **last = &connection->requests;
    while (*last)
        last = &(*last)->next;
    *last = request;
    connection->n_requests++;
    oph_channel_read(request->channel);
}

static void put_refusal(struct oph_writer *reply, const oph_error *err)
{
    oph_counts.refusals += err->status == OPH_LIMIT_EXCEEDED;
    oph_put_error(reply, err);
}

static oph_status greet(struct oph_connection *connection, const msgpack_object *hello,
                        oph_error *err)
{
    int64_t protocol = oph_get_int(hello, "protocol", 0);
    if (protocol != OPH_PROTOCOL_VERSION)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the client speaks protocol %lld, and ophostd %s speaks %d",
                             (long long)protocol, OPH_RELEASE, OPH_PROTOCOL_VERSION);
    if (oph_connections_count() > oph_settings.max_connections)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "the daemon has its --max-connections of %d",
                             oph_settings.max_connections);
    return oph_definitions_replay(connection, oph_get_array(hello, "definitions"), err);
}

static void on_message(void *owner, struct oph_message *message)
{
    struct oph_connection *connection = owner;
    if (!message || connection->has_ended) {
        connection->has_ended = true;
    } else if (connection->has_greeted) {
        open_request(connection, oph_message_take_fd(message, 0));
    } else {
        oph_error err;
        OPH_WRITER(reply);
        connection->has_greeted = true;
        connection->has_ended = greet(connection, &message->root, &err) != OPH_OK;
        if (connection->has_ended)
            put_refusal(&reply, &err);
        oph_put_float(&reply, "timeout",
                      connection->tested ? oph_settings.load_s : oph_settings.timeout_s);
        oph_put_int(&reply, "lanes", oph_settings.max_lanes);
        oph_put_int(&reply, "shared_bytes", (int64_t)oph_settings.max_shared_bytes);
        oph_channel_send(connection->channel, &reply, NULL, 0);
    }
}

void oph_connection_accept(int fd)
{
    /* Past the quota a client is still greeted, to be told why; but not without end. */
    if (n_connections >= (size_t)oph_settings.max_connections + MAX_UNGREETED) {
        close(fd);
        return;
    }
    struct oph_connection *connection = OPH_NEW(struct oph_connection);
    oph_version_assign(&connection->tested, oph_examples_tested_on(fd));
    connection->is_uncounted = connection->tested || oph_gateway_is_starting_on(fd);
    connection->channel = oph_need(oph_channel_new(fd, on_message, connection));
    connection->next = oph_connections;
    oph_connections = connection;
    n_connections++;
}

static void advance_requests(struct oph_connection *connection)
{
    for (struct oph_request **link = &connection->requests, *request; (request = *link);) {
        oph_error err;
        request->has_ended |= connection->has_ended;
        if (request->state == OPH_REQUEST_OPEN && !request->has_ended &&
            dispatch(request, &err) != OPH_OK) {
            OPH_WRITER(reply);
            put_refusal(&reply, &err);
            oph_request_reply(request, &reply, NULL, 0);
        }
        if (!request->has_ended &&
            (request->state != OPH_REQUEST_ANSWERED || !oph_channel_is_flushed(request->channel))) {
            link = &request->next;
            continue;
        }
        *link = request->next;
        connection->n_requests--;
        oph_request_leave_plugin(request);
        oph_job_cancel(request->job);
        oph_channel_close(request->channel);
        oph_message_fini(&request->message);
        free(request);
    }
}

static void free_connection(struct oph_connection *connection)
{
    OPH_EACH (plugin, connection->definitions)
        plugin->is_doomed = true;
    oph_plugins_sweep(&connection->definitions);
    oph_holds_free(connection);
    oph_workers_release(connection,
                        oph_server_is_draining() ? OPH_NEVER : oph_now_ns() + ORPHAN_NS);
    oph_version_unref(connection->tested);
    oph_channel_close(connection->channel);
    free(connection);
    n_connections--;
}

void oph_connections_advance(void)
{
    for (struct oph_connection **link = &oph_connections, *connection; (connection = *link);) {
        if (!connection->has_ended) {
            OPH_EACH (plugin, connection->definitions)
                oph_plugin_advance(plugin);
            OPH_EACH (plugin, connection->definitions)
                oph_uses_follow(connection, plugin);
            oph_connection_follow(connection);
        }
        advance_requests(connection);
        if (connection->has_ended) {
            *link = connection->next;
            free_connection(connection);
        } else {
            oph_definitions_sweep(connection);
            link = &connection->next;
        }
    }
}

int oph_connections_count(void)
{
    int count = 0;
    OPH_EACH (connection, oph_connections)
        count += connection->has_greeted && !connection->has_ended && !connection->is_uncounted;
    return count;
}

bool oph_connections_are_only_testers(void)
{
    OPH_EACH (connection, oph_connections)
        if (!connection->tested)
            return false;
    return true;
}

void oph_connections_close(void)
{
    OPH_EACH (connection, oph_connections)
        connection->has_ended = true;
    oph_connections_advance();
}
