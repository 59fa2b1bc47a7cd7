/* ophost status and ophost events. */
#include "command.h"
#include "protocol/utf8.h"

#include <math.h>

/* How long a daemon may take to answer before a probe calls it stuck. */
#define ANSWER_S 2
/* The first request starts the drivers, which may take long. A probe often has only a second. */
#define DEVICES_S 0.5
#define READY_POLL_US 20000

static long long integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static bool is_ready(const json_t *reply)
{
    return json_is_true(json_object_get(reply, "ready"));
}

static void print_features(const json_t *sandbox, const char *key, const char *title)
{
    const char *before = title;
    OPH_JSON_EACH (feature, sandbox, key) {
        oph_print(stdout, "%s%s", before, json_string_value(feature) ?: "");
        before = ", ";
    }
}

static void print_sandbox(const json_t *sandbox)
{
    oph_print(stdout, "  %-13s%s", "sandbox", oph_json_text(sandbox, "mode"));
    print_features(sandbox, "in_force", ": ");
    print_features(sandbox, "lacking", "; the kernel lacks ");
    putchar('\n');
}

static void print_devices(const json_t *reply)
{
    puts("\nDevices:");
    OPH_JSON_EACH (device, reply, "devices")
        oph_print(stdout, "%-8s %s, %lld MiB\n", oph_json_text(device, "device"),
                  oph_json_text(device, "model"),
                  integer(device, "memory_bytes") / (long long)OPH_MIB);
    const char *kind;
    json_t *cause, *absent = json_object_get(reply, "absent_devices");
    json_object_foreach (absent, kind, cause) {
        oph_print(stdout, "%-8s none: ", kind);
        oph_print_hanging(9, json_string_value(cause) ?: "");
    }
    oph_print_indented(stdout, 0, oph_json_text(reply, "devices_error"));
}

static void print_status(const json_t *reply)
{
    oph_print(stdout, "ophostd %s is %s\n", oph_json_text(reply, "release"),
              is_ready(reply) ? "ready" : "not ready");
    static const char *const keys[] = {"address", "state",   "cache",
                                       "pid",     "threads", "connections"};
    for (size_t i = 0; i < OPH_COUNT(keys); i++) {
        const json_t *value = json_object_get(reply, keys[i]);
        if (value && !json_is_null(value)) {
            printf("  %-13s", keys[i]);
            oph_print_value(value, 0);
            putchar('\n');
        }
    }
    print_sandbox(json_object_get(reply, "sandbox"));
    print_devices(reply);
    puts("\nPlugins:");
    OPH_JSON_EACH (plugin, reply, "plugins")
        oph_print_plugin(oph_json_text(plugin, "state"), plugin,
                         json_object_get(plugin, "rolled_back") ? "rolled back"
                                                                : oph_json_text(plugin, "origin"));
    if (json_array_size(json_object_get(reply, "workers")))
        puts("\nWorkers:");
    OPH_JSON_EACH (worker, reply, "workers")
        oph_print(stdout, "%-8lld %s %s\n", integer(worker, "pid"), oph_json_text(worker, "plugin"),
                  oph_json_text(worker, "version"));
}

/* Gives the first reply that says ready, or the last one in the time that --wait allows. */
static oph_status ask_until_ready(oph_connection *connection, uint64_t ready_by_ns, json_t **reply,
                                  oph_error *err)
{
    for (;; usleep(READY_POLL_US)) {
        char *text;
        OPH_TRY(oph_daemon_status(connection, &text, err));
        json_decref(*reply);
        OPH_TRY(oph_reply_parse(text, reply, err));
        if (is_ready(*reply) || oph_now_ns() >= ready_by_ns)
            return OPH_OK;
    }
}

/* No driver has a say in readiness, so a failure here is only shown. */
static void add_devices(oph_connection *connection, json_t *reply)
{
    json_auto_t *found = NULL;
    oph_error err;
    oph_status status = oph_ask_devices(connection, &found, &err);
    if (status == OPH_CANCELLED)
        oph_error_write(&err, status, "the drivers have not answered yet");
    json_object_set(reply, "devices", json_object_get(found, "devices") ?: json_null());
    json_object_set(reply, "absent_devices", json_object_get(found, "absent") ?: json_null());
    json_object_set_new(reply, "devices_error",
                        status == OPH_OK ? json_null() : oph_json_of_message(err.message));
}

oph_status oph_command_status(const struct oph_arguments *arguments, oph_error *err)
{
    uint64_t ready_by_ns = oph_deadline_in(arguments->wait_s);
    uint64_t answer_by_ns = oph_deadline_in(arguments->wait_s + ANSWER_S);
    OPH_CONNECTION(connection);
    json_auto_t *reply = NULL;
    oph_status status = oph_connect_running(arguments, &answer_by_ns, &connection, err)
                            ?: ask_until_ready(connection, ready_by_ns, &reply, err);
    if (status == OPH_CANCELLED)
        return oph_error_set(err, OPH_TIMEOUT, "the daemon does not answer");
    OPH_TRY(status);
    answer_by_ns = oph_deadline_in(DEVICES_S); /* the connection reads it in each wait */
    add_devices(connection, reply);
    (arguments->given & OPH_OPTION_JSON ? oph_print_json : print_status)(reply);
    return is_ready(reply) ? OPH_OK
                           : oph_error_set(err, OPH_UNAVAILABLE, "the daemon is not ready");
}

static void print_event(const json_t *event)
{
    double time_s = json_number_value(json_object_get(event, "time"));
    char clock[32] = "";
    struct tm local;
    if (localtime_r(&(time_t){(time_t)time_s}, &local))
        strftime(clock, sizeof clock, "%F %T", &local);
    printf("%s.%03d", clock, (int)(fmod(time_s, 1) * 1000));
    static const char *const keys[] = {"event", "plugin", "version"};
    for (size_t i = 0; i < OPH_COUNT(keys); i++)
        if (*oph_json_text(event, keys[i]))
            oph_print(stdout, " %s", oph_json_text(event, keys[i]));
    putchar('\n');
    oph_print_indented(stdout, 2, oph_json_text(event, "message"));
}

static oph_status follow(const struct oph_arguments *arguments, oph_events *events, oph_error *err)
{
    for (;;) {
        char *text;
        OPH_TRY(oph_events_next(events, INFINITY, &text, err));
        json_auto_t *event = NULL;
        OPH_TRY(oph_reply_parse(text, &event, err));
        (arguments->given & OPH_OPTION_JSON ? oph_print_json : print_event)(event);
        OPH_TRY(oph_print_flush(err));
    }
}

oph_status oph_command_events(const struct oph_arguments *arguments, oph_error *err)
{
    OPH_CONNECTION(connection);
    OPH_TRY(oph_connect_running(arguments, NULL, &connection, err));
    oph_events *events;
    OPH_TRY(oph_events_open(connection, &events, err));
    char address[PATH_MAX];
    oph_connection_address(connection, address, sizeof address);
    oph_print(stderr, "ophost: following the events of %s\n", address);
    oph_status status = follow(arguments, events, err);
    oph_events_close(events);
    return status;
}
