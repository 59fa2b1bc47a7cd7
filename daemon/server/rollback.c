/* Finds the version before, has reload.c bring it to serve, and reports how that ends. */
#include "rollback.h"

#include "bind.h"
#include "reload.h"
#include "report.h"
#include "state.h"

static oph_status begin(struct oph_request *request, oph_error *err)
{
    const char *name = oph_get_str(&request->message.root, "plugin") ?: "";
    if (!oph_request_has_looked(request) || !oph_catalogue.is_scanned)
        return OPH_OK;
    struct oph_plugin *plugin =
        oph_catalogue_find(OPH_ORIGIN_WATCHED, name) ?: oph_catalogue_find(OPH_ORIGIN_LOADED, name);
    if (!plugin)
        return oph_error_set(err, OPH_NOT_FOUND, "there is no watched or loaded plugin \"%.300s\"",
                             name);
    if (plugin->has_sender || oph_plugin_is_busy(plugin))
        return OPH_OK;
    OPH_AUTO_CLOSE int stored = plugin->previous ? -1 : oph_state_open_before(plugin);
    int pack = plugin->previous ? plugin->previous->read.fds[0] : stored;
    if (pack < 0)
        return oph_error_set(err, OPH_NOT_FOUND, "plugin \"%s\" has no earlier version%s", name,
                             plugin->held_hash ? ", since it is rolled back already" : "");
    request->plugin = plugin;
    plugin->has_sender = true;
    oph_plugin_roll_back(plugin, pack);
    return OPH_OK;
}

oph_status oph_handle_rollback(struct oph_request *request, oph_error *err)
{
    const struct oph_plugin *plugin = request->plugin;
    if (!plugin)
        return begin(request, err);
    if (plugin->is_doomed)
        return oph_error_set(err, OPH_NOT_FOUND, "plugin \"%s\" has been removed", plugin->name);
    if (plugin->is_rolling_back)
        return OPH_OK;
    if (plugin->rollback_error)
        return oph_error_set(err, OPH_BUILD_ERROR, "plugin \"%s\" cannot go back: %s", plugin->name,
                             plugin->rollback_error);
    if (!oph_connection_switch(request->connection, plugin->serving))
        return OPH_OK;
    OPH_WRITER(reply);
    oph_put_json(&reply, "json", oph_plugin_json(plugin));
    oph_request_reply(request, &reply, NULL, 0);
    return OPH_OK;
}
