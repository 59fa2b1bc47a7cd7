/* Turns a client's pack or manifest into a plugin's edit, and reports how that edit ends. */
#include "load.h"

#include "bind.h"
#include "protocol/requests.h"
#include "reload.h"
#include "report.h"
#include "state.h"

#define MAX_NAME_BYTES 200

static void wait_for_plugin(struct oph_request *request, struct oph_plugin *plugin)
{
    request->plugin = plugin;
    plugin->has_sender = true;
    oph_advance();
}

void oph_request_leave_plugin(struct oph_request *request)
{
    struct oph_plugin *plugin = oph_steal(&request->plugin);
    if (!plugin)
        return;
    plugin->has_sender = false;
    /* A client that did not hear of a definition would not replay it. */
    if (plugin->origin == OPH_ORIGIN_DEFINED && request->state == OPH_REQUEST_OPEN)
        plugin->is_doomed = true;
    oph_advance();
}

static void reply_when_done(struct oph_request *request)
{
    const struct oph_plugin *plugin = request->plugin;
    if (oph_plugin_is_busy(plugin))
        return;
    /* Whoever sent the edit must not be served by the code before it once this returns. */
    if (!plugin->error && !oph_connection_switch(request->connection, plugin->serving))
        return;
    OPH_WRITER(reply);
    oph_put_json(&reply, "plugin", oph_plugin_json(plugin));
    const msgpack_object *files = oph_get(oph_get(&request->message.root, "packed"), "files");
    oph_put_json(&reply, "files",
                 files && files->type == MSGPACK_OBJECT_ARRAY ? oph_json_of(files) : json_array());
    oph_put_int(&reply, "id", (int64_t)plugin->id);
    oph_put_array(&reply, "ops");
    for (size_t i = 0; i < plugin->op_names.count; i++)
        oph_put_str(&reply, NULL, plugin->op_names.items[i]);
    oph_put_end(&reply);
    if (plugin->error) {
        oph_error err;
        oph_error_write(&err, OPH_BUILD_ERROR, "%s", plugin->error);
        oph_put_error(&reply, &err);
    }
    oph_request_reply(request, &reply, NULL, 0);
}

/* The name becomes a file's in the state folder. */
static oph_status check_name(const char *name, oph_error *err)
{
    if (!*name || *name == '.' || strchr(name, '/') || strlen(name) > MAX_NAME_BYTES)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "\"%.300s\" cannot name a plugin: a name has 1 to %d bytes, no slash "
                             "and no dot at its start",
                             name, MAX_NAME_BYTES);
    const struct oph_plugin *watched = oph_catalogue_find(OPH_ORIGIN_WATCHED, name);
    if (watched)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "plugin \"%s\" is served from the watched %s %s; change it there",
                             name, oph_streq(basename(watched->path), name) ? "folder" : "file",
                             watched->path);
    return OPH_OK;
}

static oph_status add_loaded(const char *name, struct oph_plugin **out_plugin, oph_error *err)
{
    size_t count = 0;
    OPH_EACH (plugin, oph_catalogue.first)
        count += plugin->origin == OPH_ORIGIN_LOADED;
    if (count >= OPH_MAX_PLUGINS)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "the daemon has its limit of %d plugins",
                             OPH_MAX_PLUGINS);
    *out_plugin = oph_plugin_new(OPH_ORIGIN_LOADED, name, NULL);
    (*out_plugin)->is_tentative = true;
    oph_catalogue_add(*out_plugin);
    return OPH_OK;
}

static bool is_free(const struct oph_plugin *plugin)
{
    return !plugin || (!plugin->has_sender && !oph_plugin_is_busy(plugin));
}

oph_status oph_handle_load(struct oph_request *request, oph_error *err)
{
    if (request->plugin) {
        reply_when_done(request);
        return OPH_OK;
    }
    const msgpack_object *root = &request->message.root;
    const char *name = oph_get_str(root, "name") ?: "";
    OPH_TRY(check_name(name, err));
    if (!request->message.n_fds)
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the request carries no pack");
    struct oph_plugin *plugin = oph_catalogue_find(OPH_ORIGIN_LOADED, name);
    if (!oph_catalogue_is_read(NULL) || !is_free(plugin))
        return OPH_OK;
    if (!plugin)
        OPH_TRY(add_loaded(name, &plugin, err));
    oph_replace(&plugin->path, oph_get_str(root, "path"));
    wait_for_plugin(request, plugin);

    /* An edit that could not even be packed is shown in the status like any other. */
    plugin->is_dirty = oph_get_error(oph_get(root, "packed"), err) == OPH_OK;
    if (plugin->is_dirty)
        plugin->pack = oph_message_take_fd(&request->message, 0);
    else
        oph_plugin_fail(plugin, err->message);
    return OPH_OK;
}

oph_status oph_handle_unload(struct oph_request *request, oph_error *err)
{
    if (!request->has_begun) {
        const char *name = oph_get_str(&request->message.root, "plugin") ?: "";
        struct oph_plugin *plugin = oph_catalogue_find(OPH_ORIGIN_LOADED, name);
        if (!oph_catalogue.is_scanned || !is_free(plugin))
            return OPH_OK;
        if (!plugin) {
            OPH_TRY(check_name(name, err));
            return oph_error_set(err, OPH_NOT_FOUND, "no plugin \"%s\" has been loaded", name);
        }
        oph_plugin_remove(plugin);
        request->has_begun = true;
    }
    if (oph_state_is_synced())
        oph_request_acknowledge(request);
    return OPH_OK;
}

static oph_status add_definition(struct oph_connection *connection, const char *manifest,
                                 oph_error *err)
{
    size_t count = 1, size_bytes = strlen(manifest);
    OPH_EACH (plugin, connection->definitions) {
        count++;
        size_bytes += strlen(plugin->manifest);
    }
    if (count > OPH_MAX_DEFINITIONS || size_bytes > OPH_MAX_DEFINITION_BYTES)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "a connection holds at most %d definitions, of %zu MiB together",
                             OPH_MAX_DEFINITIONS, OPH_MAX_DEFINITION_BYTES / OPH_MIB);
    struct oph_plugin *plugin = oph_plugin_new(OPH_ORIGIN_DEFINED, "definition", NULL);
    oph_replace(&plugin->manifest, manifest);
    plugin->next = connection->definitions;
    connection->definitions = plugin;
    return OPH_OK;
}

oph_status oph_handle_define(struct oph_request *request, oph_error *err)
{
    struct oph_connection *connection = request->connection;
    if (request->plugin) {
        reply_when_done(request);
        return OPH_OK;
    }
    /* One at a time, so that the newest is also the last to come to serve. */
    if (!is_free(connection->definitions))
        return OPH_OK;
    OPH_TRY(add_definition(connection, oph_get_str(&request->message.root, "manifest") ?: "", err));
    connection->definitions->is_tentative = true;
    wait_for_plugin(request, connection->definitions);
    return OPH_OK;
}

/* One that was replayed has a new id, and no sender ever heard of it. */
oph_status oph_handle_forget(struct oph_request *request, __attribute__((unused)) oph_error *err)
{
    const msgpack_object *root = &request->message.root;
    OPH_EACH (plugin, request->connection->definitions) {
        if (oph_strings_has(&plugin->op_names, oph_get_str(root, "op") ?: "") &&
            (plugin->is_replayed || plugin->id == (uint64_t)oph_get_int(root, "id", 0))) {
            oph_connection_drop(request->connection, plugin);
            plugin->is_doomed = true;
        }
    }
    oph_request_acknowledge(request);
    return OPH_OK;
}

oph_status oph_definitions_replay(struct oph_connection *connection, msgpack_object_array manifests,
                                  oph_error *err)
{
    if (manifests.size && oph_settings.read_only)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the daemon is read-only, and refuses this connection's definitions");
    for (uint32_t i = 0; i < manifests.size; i++) {
        OPH_TRY(add_definition(connection, oph_as_str(&manifests.ptr[i]) ?: "", err));
        connection->definitions->is_replayed = true;
    }
    return OPH_OK;
}

static bool is_hidden(struct oph_plugin *definitions, const struct oph_plugin *plugin)
{
    for (size_t i = 0; i < plugin->op_names.count; i++)
        if (oph_catalogue_winner(definitions, plugin->op_names.items[i]) == plugin)
            return false;
    return true;
}

void oph_definitions_sweep(struct oph_connection *connection)
{
    if (connection->swept_serial != oph_catalogue.serial) {
        connection->swept_serial = oph_catalogue.serial;
        OPH_EACH (plugin, connection->definitions)
            if (plugin->is_settled && is_hidden(connection->definitions, plugin))
                plugin->is_doomed = true;
    }
    oph_plugins_sweep(&connection->definitions);
}
