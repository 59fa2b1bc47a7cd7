/* ophost load, with --watch, ophost unload and ophost rollback. */
#include "command.h"
#include "progress.h"

#define WATCH_POLL_S 0.05
#define RETRY_US 500000

/* There may be a reply even when the load fails. */
static oph_status load(oph_connection *connection, const char *path, json_t **out_reply,
                       oph_error *err)
{
    OPH_PROGRESS(connection);
    char *text = NULL;
    oph_status status = oph_load(connection, path, &text, err);
    *out_reply = NULL;
    if (text)
        OPH_TRY(oph_reply_parse(text, out_reply, err));
    return status;
}

static void print_reply(const struct oph_arguments *arguments, const json_t *reply)
{
    const json_t *plugins = json_object_get(reply, "plugins");
    if (arguments->given & OPH_OPTION_JSON) {
        json_auto_t *shown = json_pack("{s:O}", "plugins", plugins);
        oph_print_json(shown);
        return;
    }
    OPH_JSON_EACH (plugin, reply, "plugins") {
        bool failed = *oph_json_text(plugin, "error");
        oph_print_plugin(failed ? "failed" : "loaded", plugin,
                         failed && *oph_json_text(plugin, "version") ? "still serving" : NULL);
    }
}

static size_t count_failures(const json_t *reply)
{
    size_t count = 0;
    OPH_JSON_EACH (plugin, reply, "plugins")
        count += *oph_json_text(plugin, "error") != '\0';
    return count;
}

static oph_status load_once(const struct oph_arguments *arguments, oph_connection *connection,
                            oph_error *err)
{
    json_auto_t *reply = NULL;
    oph_status status = load(connection, arguments->words.items[0], &reply, err);
    size_t n_failed = count_failures(reply);
    if (status == OPH_OK || n_failed)
        print_reply(arguments, reply);
    if (n_failed)
        return oph_error_set(err, OPH_BUILD_ERROR, "%zu plugin%s not loaded", n_failed,
                             n_failed == 1 ? " was" : "s were");
    return status;
}

/* A file that is being written counts once it has settled, a poll later. */
static bool has_changed(const json_t *reply)
{
    OPH_JSON_EACH (file, reply, "files") {
        int64_t stamp = oph_file_stamp(oph_json_text(file, "path"));
        if (stamp != OPH_STAMP_UNSETTLED &&
            stamp != json_integer_value(json_object_get(file, "stamp")))
            return true;
    }
    return false;
}

/* Like a reply with no plugin, so that the file is looked at again when it changes. */
static json_t *note_of_file(const char *path, int64_t stamp)
{
    return json_pack("{s:[{s:o, s:I}]}", "files", "path", json_string_nocheck(path), "stamp",
                     (json_int_t)stamp);
}

/* `replies` maps a plugin's path to the reply to its last snapshot. */
static oph_status refresh(const struct oph_arguments *arguments, oph_connection *connection,
                          const char *path, json_t *replies, oph_error *err)
{
    const json_t *last = json_object_get(replies, path);
    if (last && !has_changed(last))
        return OPH_OK;
    int64_t stamp = oph_file_stamp(path);
    bool is_plugin = json_object_get(last, "plugins");
    if (!is_plugin)
        OPH_TRY(oph_is_plugin(arguments->words.items[0], path, &is_plugin, err));
    json_auto_t *reply = is_plugin ? NULL : note_of_file(path, stamp);
    oph_status status = is_plugin ? load(connection, path, &reply, err) : OPH_OK;
    if (status != OPH_OK && (status != OPH_BUILD_ERROR || !count_failures(reply)))
        return status;
    if (is_plugin &&
        !json_equal(json_object_get(reply, "plugins"), json_object_get(last, "plugins")))
        print_reply(arguments, reply);
    return json_object_set_nocheck(replies, path, reply) == 0 ? OPH_OK : oph_error_no_memory(err);
}

static oph_status refresh_all(const struct oph_arguments *arguments, oph_connection *connection,
                              json_t *replies, oph_error *err)
{
    OPH_STRINGS(paths);
    OPH_TRY(oph_find_plugins(arguments->words.items[0], &paths, NULL, err));
    for (size_t i = 0; i < paths.count; i++)
        OPH_TRY(refresh(arguments, connection, paths.items[i], replies, err));
    return OPH_OK;
}

static void close_events(oph_events **events)
{
    oph_events_close(oph_steal(events));
}

static bool is_rolled_back(const json_t *catalogue, const json_t *reply)
{
    OPH_JSON_EACH (sent, reply, "plugins")
        OPH_JSON_EACH (plugin, catalogue, "plugins")
            if (json_object_get(plugin, "rolled_back") &&
                oph_streq(oph_json_text(plugin, "name"), oph_json_text(sent, "name")))
                return true;
    return false;
}

/* Has all sent again, but for what would undo a rollback. */
static oph_status forget_replies(oph_connection *connection, json_t *replies, oph_error *err)
{
    if (!json_object_size(replies))
        return OPH_OK;
    char *text;
    json_auto_t *catalogue = NULL;
    OPH_TRY(oph_list(connection, &text, err));
    OPH_TRY(oph_reply_parse(text, &catalogue, err));
    for (void *at = json_object_iter(replies), *next; at; at = next) {
        next = json_object_iter_next(replies, at);
        if (!is_rolled_back(catalogue, json_object_iter_value(at)))
            json_object_del(replies, json_object_iter_key(at));
    }
    return OPH_OK;
}

/* The subscription only tells when the daemon goes. The next one may have none of what was sent. */
static oph_status poll_once(const struct oph_arguments *arguments, oph_connection *connection,
                            oph_events **events, json_t *replies, oph_error *err)
{
    if (!*events) {
        OPH_TRY(oph_events_open(connection, events, err));
        oph_status status = forget_replies(connection, replies, err);
        if (status != OPH_OK)
            close_events(events);
        OPH_TRY(status);
    } else if (oph_events_next(*events, WATCH_POLL_S, NULL, err) == OPH_UNAVAILABLE) {
        close_events(events);
        return oph_error_set(err, OPH_UNAVAILABLE, "lost the daemon");
    }
    return refresh_all(arguments, connection, replies, err);
}

/* A fault that no edit can mend, such as a read-only daemon, ends the watch at its start. Later
 * ones, such as a daemon that is away, are reported once and tried again. */
static oph_status watch(const struct oph_arguments *arguments, oph_connection *connection,
                        oph_error *err)
{
    json_auto_t *replies = json_object();
    OPH_AUTO(close_events) oph_events *events = NULL;
    OPH_TRY(poll_once(arguments, connection, &events, replies, err));
    OPH_TRY(oph_print_flush(err));
    oph_print(stderr, "ophost: watching %s\n", arguments->words.items[0]);
    for (oph_status last = OPH_OK;;) {
        if (last != OPH_OK)
            usleep(RETRY_US);
        oph_status status = poll_once(arguments, connection, &events, replies, err);
        if (status != OPH_OK && status != last)
            oph_print(stderr, "ophost: %s; trying again\n", err->message);
        last = status;
        OPH_TRY(oph_print_flush(err));
    }
}

oph_status oph_command_load(const struct oph_arguments *arguments, oph_error *err)
{
    OPH_STRINGS(paths);
    OPH_TRY(oph_need_plugins(arguments->words.items[0], &paths, err));
    OPH_CONNECTION(connection);
    OPH_TRY(oph_connect_running(arguments, NULL, &connection, err));
    return (arguments->given & OPH_OPTION_WATCH ? watch : load_once)(arguments, connection, err);
}

typedef oph_status change_function(oph_connection *connection, const char *plugin, char **out_json,
                                   oph_error *err);

/* A plugin is named after its folder or file, so the path that load was given will do too. */
static oph_status change_plugin(const struct oph_arguments *arguments, change_function *change,
                                char **out_json, oph_error *err)
{
    char path[PATH_MAX];
    OPH_TRY(oph_path_absolute(path, arguments->words.items[0], err));
    const char *word = arguments->words.items[0];
    const char *name = strchr(word, '/') || word[0] == '.' ? basename(path) : word;
    OPH_CONNECTION(connection);
    OPH_TRY(oph_connect_running(arguments, NULL, &connection, err));
    oph_status status = change(connection, name, out_json, err);
    if (status != OPH_NOT_FOUND || !oph_kernel_stem_length(name))
        return status;
    char stem[NAME_MAX + 1];
    oph_plugin_name(stem, name, true);
    return change(connection, stem, out_json, err);
}

static oph_status unload(oph_connection *connection, const char *plugin,
                         __attribute__((unused)) char **out_json, oph_error *err)
{
    return oph_unload(connection, plugin, err);
}

oph_status oph_command_unload(const struct oph_arguments *arguments, oph_error *err)
{
    return change_plugin(arguments, unload, NULL, err);
}

oph_status oph_command_rollback(const struct oph_arguments *arguments, oph_error *err)
{
    char *text;
    json_auto_t *plugin = NULL;
    OPH_TRY(change_plugin(arguments, oph_rollback, &text, err));
    OPH_TRY(oph_reply_parse(text, &plugin, err));
    if (arguments->given & OPH_OPTION_JSON)
        oph_print_json(plugin);
    else
        oph_print_plugin("serving", plugin, "rolled back");
    return OPH_OK;
}
