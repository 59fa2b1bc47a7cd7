/* ophost check: builds and loads every variant of every op in a private daemon. */
#include "command.h"
#include "progress.h"
#include "protocol/utf8.h"

struct check {
    oph_connection *connection;
    json_t *catalogue;
    json_t *devices; /* NULL until an op needs more than the CPU */
};

static void check_fini(struct check *check)
{
    json_decref(check->devices);
    json_decref(check->catalogue);
    oph_disconnect(check->connection);
}

static const json_t *schema_of(const struct check *check, const char *name)
{
    OPH_JSON_EACH (op, check->catalogue, "ops")
        if (oph_streq(oph_json_text(op, "name"), name))
            return json_object_get(op, "schema");
    return NULL;
}

/* Leaves NULL when the machine has a device of that kind. */
static oph_status find_absence(struct check *check, const char *kind, json_t **out_cause,
                               oph_error *err)
{
    if (!check->devices && !oph_streq(kind, "cpu"))
        OPH_TRY(oph_ask_devices(check->connection, &check->devices, err));
    *out_cause = json_object_get(json_object_get(check->devices, "absent"), kind);
    return OPH_OK;
}

static oph_status note_unchecked(json_t *plugin, json_t *kind, json_t *cause, json_t *name,
                                 oph_error *err)
{
    OPH_JSON_EACH (note, plugin, "unchecked")
        if (json_equal(json_object_get(note, "device"), kind))
            return json_array_append(json_object_get(note, "ops"), name) ? oph_error_no_memory(err)
                                                                         : OPH_OK;
    json_t *note = json_pack("{s:O, s:[O], s:O}", "device", kind, "ops", name, "reason", cause);
    return json_array_append_new(json_object_get(plugin, "unchecked"), note)
               ? oph_error_no_memory(err)
               : OPH_OK;
}

/* It is bound late, since that fails for an op with none of its devices here. */
static oph_status warm_op(struct check *check, json_t *plugin, json_t *name, oph_error *err)
{
    const json_t *schema = schema_of(check, json_string_value(name));
    json_auto_t *kinds = oph_schema_kinds(schema);
    if (!kinds)
        return oph_error_no_memory(err);
    OPH_PROGRESS(check->connection);
    OPH_AUTO(oph_op_freep) oph_op *op = NULL;
    for (size_t i = 0; i < json_array_size(kinds); i++) {
        json_t *kind = json_array_get(kinds, i), *cause;
        OPH_TRY(find_absence(check, json_string_value(kind), &cause, err));
        if (cause) {
            OPH_TRY(note_unchecked(plugin, kind, cause, name, err));
            continue;
        }
        if (!op)
            OPH_TRY(oph_bind(check->connection, json_string_value(name), NULL, 0, &op, err));
        oph_status status = oph_op_warm_on(op, json_string_value(kind), err);
        /* A kernel has a form for every device, whether or not its author has nvcc. */
        if (status == OPH_UNAVAILABLE && i > 0 && json_is_true(json_object_get(schema, "kernel"))) {
            json_auto_t *reason = oph_json_of_message(err->message);
            status = note_unchecked(plugin, kind, reason, name, err);
        }
        OPH_TRY(status);
    }
    return OPH_OK;
}

/* Leaves what goes wrong under the plugin's "error", and says whether all is well. */
static bool check_plugin(struct check *check, json_t *plugin)
{
    json_object_set_new(plugin, "unchecked", json_array());
    if (*oph_json_text(plugin, "error"))
        return false;
    OPH_JSON_EACH (name, plugin, "ops") {
        oph_error failure;
        if (warm_op(check, plugin, name, &failure) != OPH_OK) {
            json_object_set_new(plugin, "error", oph_json_of_message(failure.message));
            return false;
        }
    }
    return true;
}

static void print_unchecked(const json_t *plugin)
{
    OPH_JSON_EACH (note, plugin, "unchecked") {
        oph_print(stdout, "    not checked on %s: ", oph_json_text(note, "device"));
        oph_print_values(json_object_get(note, "ops"));
        putchar('\n');
        oph_print_indented(stdout, 6, oph_json_text(note, "reason"));
    }
}

static oph_status check_plugins(struct check *check, bool as_json, oph_error *err)
{
    json_auto_t *report = json_pack("{s:[]}", "plugins");
    size_t n_checked = 0, n_failed = 0;
    OPH_JSON_EACH (plugin, check->catalogue, "plugins") {
        if (oph_streq(oph_json_text(plugin, "origin"), "bundled"))
            continue;
        bool good = check_plugin(check, plugin);
        n_checked++;
        n_failed += !good;
        json_object_del(plugin, "origin");
        json_object_del(plugin, "state");
        if (json_array_append(json_object_get(report, "plugins"), plugin) != 0)
            return oph_error_no_memory(err);
        if (!as_json) {
            oph_print_plugin(good ? "ok" : "failed", plugin, NULL);
            print_unchecked(plugin);
            fflush(stdout);
        }
    }
    if (as_json)
        oph_print_json(report);
    if (n_failed)
        return oph_error_set(err, OPH_BUILD_ERROR, "%zu of %zu plugin%s failed", n_failed,
                             n_checked, n_checked == 1 ? "" : "s");
    return OPH_OK;
}

oph_status oph_command_check(const struct oph_arguments *arguments, oph_error *err)
{
    const struct oph_strings *paths = &arguments->words;
    OPH_STRINGS(plugins);
    for (size_t i = 0; i < paths->count; i++)
        OPH_TRY(oph_need_plugins(paths->items[i], &plugins, err));
    OPH_AUTO(check_fini) struct check check = {0};
    OPH_TRY(oph_connect(OPH_CONNECT_OPTIONS(.plugins = (const char *const *)paths->items,
                                            .n_plugins = paths->count),
                        &check.connection, err));
    char *text;
    {
        OPH_PROGRESS(check.connection);
        OPH_TRY(oph_list(check.connection, &text, err));
    }
    OPH_TRY(oph_reply_parse(text, &check.catalogue, err));
    return check_plugins(&check, arguments->given & OPH_OPTION_JSON, err);
}
