/* ophost check: builds and loads every variant of every op in a private daemon. */
#include "command.h"

static oph_status warm_ops(oph_connection *connection, const json_t *plugin, oph_error *err)
{
    OPH_JSON_EACH (name, plugin, "ops") {
        OPH_AUTO(oph_op_freep) oph_op *op = NULL;
        OPH_TRY(oph_bind(connection, json_string_value(name), NULL, 0, &op, err));
        OPH_TRY(oph_op_warm(op, err));
    }
    return OPH_OK;
}

/* A compiler's message need not be UTF-8, as JSON must be. */
static json_t *json_of_message(char *message)
{
    json_t *json = json_string(message);
    if (json)
        return json;
    for (char *at = message; *at; at++)
        if (*at & 0x80)
            *at = '?';
    return json_string(message);
}

/* Leaves what goes wrong under the plugin's "error", and says whether all is well. */
static bool check_plugin(oph_connection *connection, json_t *plugin)
{
    if (*oph_json_text(plugin, "error"))
        return false;
    oph_error failure;
    if (warm_ops(connection, plugin, &failure) == OPH_OK)
        return true;
    json_object_set_new(plugin, "error", json_of_message(failure.message));
    return false;
}

static oph_status check_plugins(oph_connection *connection, const json_t *catalogue, bool as_json,
                                oph_error *err)
{
    json_auto_t *report = json_pack("{s:[]}", "plugins");
    size_t n_checked = 0, n_failed = 0;
    OPH_JSON_EACH (plugin, catalogue, "plugins") {
        if (oph_streq(oph_json_text(plugin, "origin"), "bundled"))
            continue;
        bool good = check_plugin(connection, plugin);
        n_checked++;
        n_failed += !good;
        json_object_del(plugin, "origin");
        json_object_del(plugin, "state");
        if (json_array_append(json_object_get(report, "plugins"), plugin) != 0)
            return oph_error_no_memory(err);
        if (!as_json) {
            oph_print_plugin(good ? "ok" : "failed", plugin, NULL);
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
    OPH_CONNECTION(connection);
    OPH_TRY(oph_connect(OPH_CONNECT_OPTIONS(.plugins = (const char *const *)paths->items,
                                            .n_plugins = paths->count),
                        &connection, err));
    char *text;
    OPH_TRY(oph_list(connection, &text, err));
    json_auto_t *catalogue = NULL;
    OPH_TRY(oph_reply_parse(text, &catalogue, err));
    return check_plugins(connection, catalogue, arguments->given & OPH_OPTION_JSON, err);
}
