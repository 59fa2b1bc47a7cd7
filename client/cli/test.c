/* ophost test: puts every op through its battery, in a private daemon whose workers check calls. */
#include "battery.h"
#include "builder_job.h"
#include "command.h"
#include "protocol/testing.h"
#include "protocol/utf8.h"

struct test {
    const struct oph_arguments *arguments;
    oph_connection *connection;
    json_t *devices; /* asked for when an op first needs one */
    struct oph_message manifest;
};

static void test_fini(struct test *test)
{
    json_decref(test->devices);
    oph_message_fini(&test->manifest);
    oph_disconnect(test->connection);
}

static bool is_wanted(const struct test *test, int kind)
{
    oph_device device = {0};
    return !test->arguments->device || kind == OPH_DEVICE_CPU ||
           (oph_device_parse(test->arguments->device, &device) && device.device_type == kind);
}

/* OPH_UNAVAILABLE where the machine lacks the device, or the compiler for it. */
static oph_status try_device(struct test *test, const char *name, int kind, const char *device,
                             oph_error *err)
{
    if (kind == OPH_DEVICE_CPU)
        return OPH_OK;
    if (!test->devices)
        OPH_TRY(oph_ask_devices(test->connection, &test->devices, err));
    const char *cause =
        oph_json_text(json_object_get(test->devices, "absent"), oph_device_kind_name(kind));
    if (*cause)
        return oph_error_set(err, OPH_UNAVAILABLE, "%s", cause);
    OPH_AUTO(oph_op_freep) oph_op *op = NULL;
    return oph_bind(test->connection, name, NULL, 0, &op, err) ?: oph_op_warm_on(op, device, err);
}

static oph_status choose_devices(struct test *test, struct oph_battery *battery, json_t *report,
                                 oph_error *err)
{
    OPH_EACH_DEVICE_KIND (kind) {
        if (!(battery->schema->devices & kind) || !is_wanted(test, kind))
            continue;
        const char *named = kind == OPH_DEVICE_CPU ? NULL : test->arguments->device;
        const char *device = named ?: oph_device_kind_name(kind);
        oph_status status = try_device(test, battery->schema->name, kind, device, err);
        if (status == OPH_UNAVAILABLE && !named) {
            json_object_set_new(json_object_get(report, "untested"), device,
                                oph_json_of_message(err->message));
            continue;
        }
        OPH_TRY(status);
        battery->devices[battery->n_devices++] = device;
        json_array_append_new(json_object_get(report, "devices"), json_string(device));
    }
    return OPH_OK;
}

static json_t *test_op(struct test *test, const msgpack_object *op)
{
    json_t *report =
        json_pack("{s:s, s:[], s:{}}", "name", oph_get_str(op, "name"), "devices", "untested");
    oph_error err;
    OPH_AUTO(oph_schema_freep) struct oph_schema *schema = NULL;
    oph_status status = oph_schema_unpack(oph_get(op, "schema"), &schema, &err);
    struct oph_battery battery = {test->connection, schema,
                                  .examples = oph_get_array(&test->manifest.root, "examples")};
    status = status ?: choose_devices(test, &battery, report, &err);
    if (status == OPH_OK && battery.n_devices)
        status = oph_battery_run(&battery, &err);
    bool shows_refusal =
        battery.refusal.status == OPH_OP_FAILED || (battery.n_refused && !battery.n_cases);
    json_object_update_new(
        report,
        json_pack("{s:I, s:I, s:I, s:o, s:o}", "examples", (json_int_t)battery.n_examples, "cases",
                  (json_int_t)battery.n_cases, "refused", (json_int_t)battery.n_refused, "refusal",
                  shows_refusal ? oph_json_of_message(battery.refusal.message) : json_null(),
                  "error", status ? oph_json_of_message(err.message) : json_null()));
    return report;
}

static long long count_of(const json_t *report, const char *key)
{
    return json_integer_value(json_object_get(report, key));
}

static void print_op(const json_t *report)
{
    const char *error = oph_json_text(report, "error"), *device;
    long long n_examples = count_of(report, "examples"), n_cases = count_of(report, "cases");
    oph_print(stdout, "%-8s %s",
              *error                 ? "failed"
              : n_examples + n_cases ? "ok"
                                     : "untested",
              oph_json_text(report, "name"));
    if (!*error && n_examples + n_cases) {
        printf(": %lld example%s and %lld case%s on ", n_examples, n_examples == 1 ? "" : "s",
               n_cases, n_cases == 1 ? "" : "s");
        oph_print_values(json_object_get(report, "devices"));
    }
    if (!*error && count_of(report, "refused"))
        printf("; it refused %lld", count_of(report, "refused"));
    putchar('\n');
    oph_print_indented(stdout, 4, *error ? error : oph_json_text(report, "refusal"));
    json_t *cause;
    json_object_foreach (json_object_get(report, "untested"), device, cause)
        oph_print(stdout, "    not tested on %s: %s\n", device, json_string_value(cause));
    fflush(stdout);
}

/* The daemon's children find what they are to do in the environment. */
static oph_status start_daemon(struct test *test, const char *path, oph_error *err)
{
    OPH_WRITER(request);
    oph_put_str(&request, "job", "examples");
    oph_put_str(&request, "path", path);
    OPH_TRY(oph_builder_ask(&request, -1, &test->manifest, err));
    const char *library = oph_get_str(&test->manifest.root, "sanitizer");
    if (!library && !getenv(OPH_TESTING_VARIABLE))
        fputs("ophost: the C compiler has no libasan and libubsan, so only guard pages check "
              "memory, and no leak is found\n",
              stderr);
    setenv(OPH_TESTING_VARIABLE, library ?: "", 1);
    OPH_TRY(
        oph_connect(OPH_CONNECT_OPTIONS(.plugins = &path, .n_plugins = 1), &test->connection, err));
    char *text;
    json_auto_t *catalogue = NULL;
    OPH_TRY(oph_list(test->connection, &text, err));
    OPH_TRY(oph_reply_parse(text, &catalogue, err));
    const char *error =
        oph_json_text(json_array_get(json_object_get(catalogue, "plugins"), 0), "error");
    return *error ? oph_error_set(err, OPH_BUILD_ERROR, "%s", error) : OPH_OK;
}

/* Adds its report to the array, and says whether all is well. */
static bool test_plugin(const struct oph_arguments *arguments, const char *path, json_t *reports)
{
    bool prints = !(arguments->given & OPH_OPTION_JSON);
    OPH_AUTO(test_fini) struct test test = {.arguments = arguments};
    oph_error err;
    bool is_good = start_daemon(&test, path, &err) == OPH_OK;
    char name[NAME_MAX + 1];
    oph_plugin_name(name, path, oph_plugin_is_file(path));
    json_t *report = json_pack("{s:o, s:o, s:[]}", "name", oph_json_of_message(name), "error",
                               is_good ? json_null() : oph_json_of_message(err.message), "ops");
    if (prints && !is_good)
        oph_print_plugin("failed", report, NULL);
    msgpack_object_array ops = oph_get_array(is_good ? &test.manifest.root : NULL, "ops");
    for (uint32_t i = 0; i < ops.size; i++) {
        json_t *op = test_op(&test, &ops.ptr[i]);
        is_good &= op && !*oph_json_text(op, "error");
        if (prints)
            print_op(op);
        json_array_append_new(json_object_get(report, "ops"), op);
    }
    return json_array_append_new(reports, report) == 0 && is_good;
}

oph_status oph_command_test(const struct oph_arguments *arguments, oph_error *err)
{
    OPH_STRINGS(plugins);
    for (size_t i = 0; i < arguments->words.count; i++)
        OPH_TRY(oph_need_plugins(arguments->words.items[i], &plugins, err));
    json_auto_t *report = json_pack("{s:[]}", "plugins");
    size_t n_failed = 0;
    for (size_t i = 0; i < plugins.count; i++)
        n_failed += !test_plugin(arguments, plugins.items[i], json_object_get(report, "plugins"));
    if (arguments->given & OPH_OPTION_JSON)
        oph_print_json(report);
    if (n_failed)
        return oph_error_set(err, OPH_OP_FAILED, "%zu of %zu plugin%s failed", n_failed,
                             plugins.count, plugins.count == 1 ? "" : "s");
    return OPH_OK;
}
