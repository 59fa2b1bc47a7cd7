/* A change of an op that a graph calls is an edit of that graph. */
#include "uses.h"

#include "bind.h"
#include "reload.h"

bool oph_uses_take_needs(struct oph_plugin *plugin, const msgpack_object *reply)
{
    msgpack_object_array needs = oph_get_array(reply, "needs");
    if (!needs.size || plugin->uses.count)
        return false;
    plugin->uses =
        (struct oph_uses){oph_need(calloc(needs.size, sizeof(struct oph_use))), needs.size};
    for (size_t i = 0; i < needs.size; i++)
        oph_replace(&plugin->uses.items[i].op, oph_as_str(&needs.ptr[i]) ?: "");
    return plugin->is_dirty = plugin->awaits_uses = true;
}

void oph_uses_put(struct oph_writer *request, const struct oph_uses *uses)
{
    if (!uses->count)
        return;
    oph_put_array(request, "uses");
    for (const struct oph_use *use = uses->items; use < uses->items + uses->count; use++) {
        const msgpack_object *op = oph_version_op(use->version, use->op);
        msgpack_object_array modules = oph_get_array(&use->version->read.root, "modules");
        int64_t module = oph_get_int(op, "module", -1);
        oph_put_map(request, NULL);
        oph_put_str(request, "version", use->version->name);
        oph_put_object(request, "op", op);
        oph_put_object(request, "module",
                       module >= 0 && module < modules.size ? &modules.ptr[module] : NULL);
        oph_put_end(request);
    }
    oph_put_end(request);
}

/* As oph_catalogue_is_read, which would wait for the graphs themselves. */
static bool are_ops_known(struct oph_plugin *definitions)
{
    OPH_EACH_PLUGIN (plugin, definitions)
        if (!plugin->is_read && !plugin->is_tentative && !plugin->uses.count)
            return false;
    return oph_catalogue.is_scanned;
}

/* Leaves the version NULL while the answer may still change. */
static oph_status find_first(struct oph_connection *connection, struct oph_use *use, oph_error *err)
{
    struct oph_plugin *winner = oph_catalogue_winner(connection->definitions, use->op);
    struct oph_version *version = oph_connection_held(connection, use->op)
                                      ?: winner && oph_version_op(winner->serving, use->op)
                                         ? winner->serving
                                         : NULL;
    oph_version_assign(&use->version, version);
    if (version || (winner && !winner->uses.count && oph_plugin_is_busy(winner)))
        return OPH_OK;
    if (!winner)
        return oph_catalogue_not_found(connection->definitions, use->op, err);
    return oph_error_set(err, OPH_BUILD_ERROR, "op \"%s\" cannot be loaded: %s", use->op,
                         winner->error ?: "its plugin has no good version");
}

static void find_all(struct oph_connection *connection, struct oph_plugin *plugin)
{
    if (!are_ops_known(connection->definitions))
        return;
    oph_error err;
    for (struct oph_use *use = plugin->uses.items; use < plugin->uses.items + plugin->uses.count;
         use++) {
        if (!use->version && find_first(connection, use, &err) != OPH_OK) {
            plugin->is_dirty = false;
            oph_plugin_fail(plugin, err.message);
        }
        if (!use->version)
            return;
    }
    plugin->awaits_uses = false;
    plugin->is_dirty = true;
    oph_advance();
}

void oph_uses_follow(struct oph_connection *connection, struct oph_plugin *plugin)
{
    if (!plugin->uses.count || plugin->is_doomed)
        return;
    /* It would go on with an op's old version, and nobody would know. */
    if (plugin->error && plugin->serving && !oph_plugin_is_busy(plugin)) {
        oph_connection_drop(connection, plugin);
        oph_version_unref(oph_steal(&plugin->serving));
    }
    bool has_changed = plugin->followed_serial != oph_catalogue.serial;
    plugin->followed_serial = oph_catalogue.serial;
    if (plugin->awaits_uses && (has_changed || plugin->is_dirty))
        find_all(connection, plugin);
    for (size_t i = 0; !plugin->awaits_uses && i < plugin->uses.count; i++) {
        struct oph_use *use = &plugin->uses.items[i];
        struct oph_version *target =
            has_changed ? oph_connection_target(connection, use->op,
                                                use->version->origin != OPH_ORIGIN_BUNDLED)
                        : NULL;
        if (!target || target == use->version)
            continue;
        oph_version_assign(&use->version, target);
        oph_job_cancel(oph_steal(&plugin->reader));
        plugin->is_dirty = true;
        oph_advance();
    }
}
