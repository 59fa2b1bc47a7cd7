/* The replies to status, list, describe and find. */
#include "report.h"

#include "gateway.h"
#include "protocol/hash.h"
#include "protocol/utf8.h"
#include "stats.h"
#include "trust.h"
#include "worker.h"

#include <math.h>

json_t *oph_json_text(const char *text)
{
    json_t *json = text ? json_string(text) : json_null();
    if (json)
        return json;
    OPH_AUTO_FREE char *copy = oph_format("%s", text);
    return oph_json_of_message(copy);
}

json_t *oph_json_of(const msgpack_object *object)
{
    json_t *json;
    switch (object ? object->type : MSGPACK_OBJECT_NIL) {
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(object->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        return json_integer(object->via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        if (isfinite(object->via.f64))
            return json_real(object->via.f64);
        return json_string(isnan(object->via.f64) ? "nan" : object->via.f64 > 0 ? "inf" : "-inf");
    case MSGPACK_OBJECT_STR:
        return oph_json_text(object->via.str.ptr);
    case MSGPACK_OBJECT_ARRAY:
        json = json_array();
        for (uint32_t i = 0; i < object->via.array.size; i++)
            json_array_append_new(json, oph_json_of(&object->via.array.ptr[i]));
        return json;
    case MSGPACK_OBJECT_MAP:
        json = json_object();
        for (uint32_t i = 0; i < object->via.map.size; i++)
            json_object_set_new(json, oph_as_str(&object->via.map.ptr[i].key),
                                oph_json_of(&object->via.map.ptr[i].val));
        return json;
    default:
        return json_null();
    }
}

void oph_put_json(struct oph_writer *writer, const char *key, json_t *json)
{
    OPH_AUTO_FREE char *text = oph_need(json_dumps(json, JSON_ENCODE_ANY));
    json_decref(json);
    oph_put_str(writer, key, text);
}

static oph_status reply_json(struct oph_request *request, json_t *json, oph_error *err)
{
    OPH_WRITER(reply);
    oph_put_json(&reply, "json", json);
    if (reply.buffer.size > OPH_MAX_MESSAGE_BYTES)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "the reply would be over %zu bytes",
                             OPH_MAX_MESSAGE_BYTES);
    oph_request_reply(request, &reply, NULL, 0);
    return OPH_OK;
}

static json_t *version_json(const struct oph_plugin *plugin)
{
    return oph_json_text(plugin->serving ? plugin->serving->name : NULL);
}

static json_t *trouble_json(const struct oph_plugin *plugin)
{
    OPH_AUTO_FREE char *trouble = oph_plugin_trouble(plugin);
    return oph_json_text(trouble);
}

/* Those that serve, and then those that only its newest edit has. */
static void list_ops(const struct oph_plugin *plugin, struct oph_strings *out_names)
{
    for (uint32_t i = 0; plugin->serving && i < plugin->serving->ops.size; i++)
        oph_append(out_names, oph_get_str(&plugin->serving->ops.ptr[i], "name"));
    for (size_t i = 0; i < plugin->op_names.count; i++)
        if (!oph_version_op(plugin->serving, plugin->op_names.items[i]))
            oph_append(out_names, plugin->op_names.items[i]);
}

json_t *oph_plugin_json(const struct oph_plugin *plugin)
{
    static const char *const origins[] = {[OPH_ORIGIN_DEFINED] = "defined",
                                          [OPH_ORIGIN_WATCHED] = "watched",
                                          [OPH_ORIGIN_LOADED] = "loaded",
                                          [OPH_ORIGIN_BUNDLED] = "bundled"};
    OPH_STRINGS(names);
    list_ops(plugin, &names);
    json_t *ops = json_array();
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(ops, oph_json_text(names.items[i]));
    const char *state = plugin->candidate || !plugin->is_settled ? "building"
                        : plugin->serving                        ? "serving"
                                                                 : "failed";
    return json_pack("{s:o, s:s, s:o, s:o, s:s, s:o, s:o, s:o*}", "name",
                     oph_json_text(plugin->name), "origin", origins[plugin->origin], "path",
                     oph_json_text(plugin->path), "version", version_json(plugin), "state", state,
                     "error", trouble_json(plugin), "ops", ops, "rolled_back",
                     plugin->held_hash ? json_true() : NULL);
}

static json_t *op_json(const struct oph_plugin *plugin, const char *name)
{
    return json_pack("{s:o, s:I, s:o, s:o, s:o, s:o}", "name", oph_json_text(name), "id",
                     (json_int_t)oph_id_of_op(name), "plugin", oph_json_text(plugin->name),
                     "version", version_json(plugin), "schema",
                     oph_json_of(oph_get(oph_version_op(plugin->serving, name), "schema")), "error",
                     oph_json_text(plugin->error));
}

static json_t *plugins_json(const struct oph_connection *connection)
{
    json_t *plugins = json_array();
    OPH_EACH_PLUGIN (plugin, connection->definitions)
        if (!plugin->is_doomed && !plugin->is_dormant)
            json_array_append_new(plugins, oph_plugin_json(plugin));
    return plugins;
}

static json_t *member_json(const struct oph_version *version)
{
    return json_pack("{s:o, s:o}", "plugin", oph_json_text(version->plugin), "version",
                     oph_json_text(version->name));
}

static json_t *worker_json(const struct oph_worker *worker)
{
    const struct oph_members *members = &worker->members;
    json_t *json = json_pack("{s:i}", "pid", worker->child->process.pid);
    json_object_update_new(json, member_json(members->versions[0]));
    if (!members->group)
        return json;
    json_t *all = json_array();
    for (size_t i = 0; i < members->count; i++)
        json_array_append_new(all, member_json(members->versions[i]));
    json_object_set_new(json, "group", oph_json_text(members->group));
    json_object_set_new(json, "members", all);
    return json;
}

/* The plugins with a new version or a new variant under way. */
static json_t *building_json(const struct oph_connection *connection)
{
    json_t *names = json_array();
    OPH_EACH_PLUGIN (plugin, connection->definitions)
        if (plugin->candidate || (plugin->serving && plugin->serving->job))
            json_array_append_new(names, oph_json_text(plugin->name));
    return names;
}

oph_status oph_handle_status(struct oph_request *request, oph_error *err)
{
    json_t *workers = json_array();
    OPH_EACH (worker, oph_workers)
        if (worker->child)
            json_array_append_new(workers, worker_json(worker));
    const struct oph_settings *settings = &oph_settings;
    return reply_json(
        request,
        json_pack("{s:b, s:s, s:i, s:o, s:b, s:o, s:o, s:i, s:i, s:o, s:o, s:o, s:o, s:o}", "ready",
                  oph_server_is_ready(), "release", OPH_RELEASE, "pid", getpid(), "address",
                  oph_json_text(settings->address), "private", settings->is_private, "state",
                  oph_json_text(settings->state[0] ? settings->state : NULL), "cache",
                  oph_json_text(settings->cache), "threads", settings->threads, "connections",
                  oph_connections_count(), "plugins", plugins_json(request->connection), "workers",
                  workers, "sandbox", oph_trust_sandbox_json(), "gateway", oph_gateway_json(),
                  "building", building_json(request->connection)),
        err);
}

oph_status oph_handle_stats(struct oph_request *request, oph_error *err)
{
    return reply_json(request, oph_stats_json(), err);
}

oph_status oph_handle_list(struct oph_request *request, oph_error *err)
{
    struct oph_plugin *definitions = request->connection->definitions;
    if (!oph_request_has_looked(request) || !oph_catalogue_is_settled(definitions))
        return OPH_OK;
    json_t *ops = json_array();
    OPH_EACH_PLUGIN (plugin, definitions) {
        OPH_STRINGS(names);
        list_ops(plugin, &names);
        for (size_t i = 0; i < names.count; i++)
            if (oph_catalogue_winner(definitions, names.items[i]) == plugin)
                json_array_append_new(ops, op_json(plugin, names.items[i]));
    }
    return reply_json(
        request, json_pack("{s:o, s:o}", "ops", ops, "plugins", plugins_json(request->connection)),
        err);
}

oph_status oph_handle_describe(struct oph_request *request, oph_error *err)
{
    struct oph_plugin *definitions = request->connection->definitions;
    const char *name = oph_get_str(&request->message.root, "op") ?: "";
    if (!oph_request_has_looked(request) || !oph_catalogue_is_read(definitions))
        return OPH_OK;
    const struct oph_plugin *winner = oph_catalogue_winner(definitions, name);
    if (winner ? !winner->is_settled : !oph_catalogue_is_settled(definitions))
        return OPH_OK;
    return winner ? reply_json(request, op_json(winner, name), err)
                  : oph_catalogue_not_found(definitions, name, err);
}

oph_status oph_handle_find(struct oph_request *request, oph_error *err)
{
    int64_t id = oph_get_int(&request->message.root, "id", -1);
    OPH_STRINGS(found);
    /* Any plugin that has not been read yet may have an op with this id. */
    bool is_known = oph_request_has_looked(request) && oph_catalogue.is_scanned;
    OPH_EACH_PLUGIN (plugin, request->connection->definitions) {
        is_known &= plugin->is_read || plugin->is_tentative;
        OPH_STRINGS(names);
        list_ops(plugin, &names);
        for (size_t i = 0; i < names.count; i++) {
            const char *name = names.items[i];
            if (oph_id_of_op(name) == (uint64_t)id && oph_plugin_claims(plugin, name) &&
                !oph_strings_has(&found, name))
                oph_append(&found, name);
        }
    }
    if (!is_known)
        return OPH_OK;
    if (!found.count)
        return oph_error_set(err, OPH_NOT_FOUND, "there is no op with id %llu",
                             (unsigned long long)id);
    if (found.count > 1)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "ops \"%s\" and \"%s\" both have id %llu; ask for one by its name",
                             found.items[0], found.items[1], (unsigned long long)id);
    OPH_WRITER(reply);
    oph_put_str(&reply, "op", found.items[0]);
    oph_request_reply(request, &reply, NULL, 0);
    return OPH_OK;
}

/* libophost links no JSON library, so it has its schemas put into words here. */
oph_status oph_handle_schema(struct oph_request *request, oph_error *err)
{
    return reply_json(request, oph_json_of(oph_get(&request->message.root, "schema")), err);
}
