/* Binding. It is also how a client recovers: from a reload, a crash, a restart and a fork alike. */
#include "bind.h"

#include "protocol/schema.h"
#include "variant.h"
#include "worker.h"

/* An op that a connection has bound. */
struct oph_hold {
    struct oph_hold *next;
    char *op;
    struct oph_version *version; /* the newest of a user's, which outlasts its plugin; or NULL */
};

static struct oph_hold *find_hold(const struct oph_connection *connection, const char *op)
{
    OPH_EACH (hold, connection->holds)
        if (oph_streq(hold->op, op))
            return hold;
    return NULL;
}

static void free_hold(struct oph_connection *connection, struct oph_hold *hold)
{
    OPH_UNLINK(connection->holds, hold);
    oph_version_unref(hold->version);
    free(hold->op);
    free(hold);
}

void oph_holds_free(struct oph_connection *connection)
{
    while (connection->holds)
        free_hold(connection, connection->holds);
}

struct oph_version *oph_connection_held(const struct oph_connection *connection, const char *op)
{
    const struct oph_hold *hold = find_hold(connection, op);
    return hold && hold->version ? oph_connection_target(connection, op, true) : NULL;
}

void oph_connection_drop(struct oph_connection *connection, const struct oph_plugin *plugin)
{
    OPH_EACH (worker, oph_workers)
        if (oph_worker_is_current(worker, connection) &&
            oph_members_have_plugin(&worker->members, plugin->id))
            oph_worker_retire(worker);
    for (size_t i = 0; i < plugin->op_names.count; i++) {
        struct oph_hold *hold = find_hold(connection, plugin->op_names.items[i]);
        if (hold)
            free_hold(connection, hold);
    }
}

/* What should serve an op that is bound already. One that a user wrote never turns into the bundled
 * op of its name, which may compute something else. */
struct oph_version *oph_connection_target(const struct oph_connection *connection, const char *op,
                                          bool from_user)
{
    if (oph_version_op(connection->tested, op))
        return connection->tested;
    OPH_EACH_PLUGIN (plugin, connection->definitions)
        if (!plugin->is_doomed && !(from_user && plugin->origin == OPH_ORIGIN_BUNDLED) &&
            oph_version_op(plugin->serving, op))
            return plugin->serving;
    const struct oph_hold *hold = find_hold(connection, op);
    return hold ? hold->version : NULL;
}

struct oph_version *oph_connection_bound(const struct oph_connection *connection, const char *op)
{
    return find_hold(connection, op) ? oph_connection_target(connection, op, false) : NULL;
}

static void hold_op(struct oph_connection *connection, const char *op)
{
    struct oph_hold *hold = find_hold(connection, op);
    if (!hold) {
        hold = OPH_NEW(struct oph_hold);
        hold->op = oph_format("%s", op);
        hold->next = connection->holds;
        connection->holds = hold;
    }
    oph_version_assign(&hold->version, oph_connection_target(connection, op, true));
}

/* The version that should take over an entry, or NULL while the entry's own is right. */
static struct oph_version *successor_of(const struct oph_worker *worker, size_t index)
{
    const struct oph_build *build = worker->entries[index].build;
    if (!oph_members_have(&worker->members, build->version)) /* it moves with its graph */
        return NULL;
    struct oph_version *target = oph_connection_target(
        worker->owner, oph_build_op(build), build->version->origin != OPH_ORIGIN_BUNDLED);
    return target == build->version ? NULL : target;
}

static bool is_overtaken_by(const struct oph_worker *worker, const struct oph_worker *other)
{
    return other && other->id > worker->id &&
           oph_members_are_of(&other->members, worker->members.group);
}

static bool is_outdated(const struct oph_worker *worker)
{
    for (size_t i = 0; i < worker->n_entries; i++)
        if (successor_of(worker, i))
            return true;
    for (const struct oph_worker *newer = oph_workers; newer != worker; newer = newer->next)
        if (oph_worker_is_current(newer, worker->owner) && is_overtaken_by(worker, newer))
            return true;
    return false;
}

static bool warm(struct oph_connection *connection, struct oph_build *build)
{
    oph_error err;
    enum oph_progress progress = oph_worker_prepare(connection, build, NULL, &err);
    connection->is_warming |= progress == OPH_PENDING;
    return progress == OPH_READY;
}

static bool warm_successors(struct oph_connection *connection, const struct oph_worker *worker)
{
    bool is_warm = true;
    for (size_t i = 0; i < worker->n_entries; i++) {
        struct oph_version *successor = successor_of(worker, i);
        if (!successor)
            continue;
        const struct oph_build *old = worker->entries[i].build;
        const char *variant = worker->entries[i].state == OPH_ENTRY_LOADED ? old->variant : NULL;
        struct oph_build *build = oph_version_variant(successor, oph_build_op(old), variant);
        if (!build || build->is_unsuited)
            build = oph_version_variant(successor, oph_build_op(old), NULL);
        is_warm &= warm(connection, build);
    }
    return is_warm;
}

/* The members of a group that have not changed move too. */
static bool warm_the_rest(struct oph_connection *connection, const struct oph_worker *worker)
{
    bool is_warm = true;
    for (size_t i = 0; worker->is_leaving && i < worker->n_entries; i++)
        if (worker->entries[i].state == OPH_ENTRY_LOADED && !successor_of(worker, i))
            is_warm &= warm(connection, worker->entries[i].build);
    return is_warm;
}

/* False while a successor is not warm. One that fails leaves the old worker serving. */
static bool hand_over(struct oph_connection *connection, struct oph_worker *worker)
{
    if (!is_outdated(worker))
        return true;
    bool is_warm = warm_successors(connection, worker) && warm_the_rest(connection, worker);
    if (is_warm)
        oph_worker_retire(worker);
    return is_warm;
}

void oph_connection_follow(struct oph_connection *connection)
{
    if (connection->followed_serial == oph_catalogue.serial)
        return;
    OPH_EACH (hold, connection->holds)
        hold_op(connection, hold->op);
    bool done = true;
    connection->is_warming = false;
    OPH_EACH (worker, oph_workers)
        if (oph_worker_is_current(worker, connection) && worker->members.group)
            worker->is_leaving = is_outdated(worker);
    OPH_EACH (worker, oph_workers)
        if (oph_worker_is_current(worker, connection))
            done &= hand_over(connection, worker);
    if (done)
        connection->followed_serial = oph_catalogue.serial;
}

static bool is_replaced_by(const struct oph_worker *worker, const struct oph_version *version)
{
    for (size_t i = 0; i < worker->n_entries; i++) {
        const struct oph_version *successor = successor_of(worker, i);
        if (successor && (successor == version ||
                          worker->entries[i].build->version->plugin_id == version->plugin_id))
            return true;
    }
    return false;
}

/* No thread may be given a version while another could still start a call on the one before, nor
 * a group's worker, if `given` is one, while the group has an older one. */
static bool fence_predecessors(const struct oph_connection *connection,
                               const struct oph_version *version, const struct oph_worker *given)
{
    bool fenced = true;
    OPH_EACH (worker, oph_workers) {
        if (worker->owner != connection || worker->fenced)
            continue;
        if (is_replaced_by(worker, version) || is_overtaken_by(worker, given)) {
            oph_worker_retire(worker);
            fenced = false;
        }
    }
    return fenced;
}

/* Its workers are all of its new version; or all fenced, if it has none. */
static bool has_followed(const struct oph_connection *connection, const struct oph_plugin *graph)
{
    if (oph_plugin_is_busy(graph))
        return false;
    if (graph->serving)
        return !graph->error && fence_predecessors(connection, graph->serving, NULL);
    OPH_EACH (worker, oph_workers)
        if (worker->owner == connection && !worker->fenced &&
            oph_members_have_plugin(&worker->members, graph->id))
            return false;
    return true;
}

bool oph_connection_switch(const struct oph_connection *connection,
                           const struct oph_version *version)
{
    bool has_switched = !connection->is_warming && fence_predecessors(connection, version, NULL);
    OPH_EACH (graph, connection->definitions)
        if (has_switched && graph->uses.count && !graph->is_doomed && !graph->is_tentative)
            has_switched = has_followed(connection, graph);
    return has_switched;
}

/* Leaves *out_version NULL while the answer may still change. */
static oph_status look_up(struct oph_request *request, const char *op, bool from_user,
                          struct oph_version **out_version, oph_error *err)
{
    struct oph_plugin *definitions = request->connection->definitions;
    if (!oph_catalogue_is_read(definitions))
        return OPH_OK;
    struct oph_plugin *winner = oph_catalogue_winner(definitions, op);
    if (winner && from_user && winner->origin == OPH_ORIGIN_BUNDLED)
        winner = NULL;
    if (winner && oph_version_op(winner->serving, op)) {
        *out_version = winner->serving;
        return OPH_OK;
    }
    /* Before failing, see whether it has just been written or mended. */
    const struct oph_plugin *awaited = winner ?: oph_catalogue_find(OPH_ORIGIN_BUNDLED, "bundled");
    if (oph_plugin_is_busy(awaited) || !oph_request_has_looked(request))
        return OPH_OK;
    if (!winner)
        return oph_catalogue_not_found(definitions, op, err);
    return oph_error_set(err, OPH_BUILD_ERROR, "op \"%s\" cannot be loaded: %s", op,
                         winner->error ?: "its plugin has no good version");
}

static void reply_bound(struct oph_request *request, const struct oph_worker *worker,
                        const struct oph_build *build)
{
    const msgpack_object *op = build->op;
    OPH_WRITER(reply);
    oph_put_str(&reply, "plugin", build->version->plugin);
    oph_put_str(&reply, "version", build->version->name);
    oph_put_str(&reply, "path", build->version->path);
    oph_put_bool(&reply, "bundled", build->version->origin == OPH_ORIGIN_BUNDLED);
    oph_put_object(&reply, "schema", oph_get(op, "schema"));
    oph_put_int(&reply, "worker", worker->id);
    oph_put_str(&reply, "device", OPH_DEVICE_TEXT(oph_version_default_device(build->version, op)));
    oph_put_array(&reply, "entries");
    for (size_t i = 0; i < worker->n_entries; i++) {
        const struct oph_worker_entry *entry = &worker->entries[i];
        if (entry->build->op != op || entry->state != OPH_ENTRY_LOADED)
            continue;
        oph_put_map(&reply, NULL);
        oph_put_str(&reply, "variant", entry->build->variant);
        oph_put_int(&reply, "entry", (int64_t)i);
        oph_put_end(&reply);
    }
    oph_put_end(&reply);
    oph_request_reply(request, &reply, (int[]){worker->door, worker->pidfd}, 2);
}

oph_status oph_handle_bind(struct oph_request *request, oph_error *err)
{
    struct oph_connection *connection = request->connection;
    const msgpack_object *root = &request->message.root;
    const char *op = oph_get_str(root, "op") ?: "";
    if (strlen(op) >= OPH_MAX_NAME)
        return oph_error_set(err, OPH_NOT_FOUND, "an op's name has at most %d bytes",
                             OPH_MAX_NAME - 1);
    bool from_user = oph_get_bool(root, "from_user");
    bool is_held = connection->tested || (oph_get_bool(root, "again") && find_hold(connection, op));
    struct oph_version *version = is_held ? oph_connection_target(connection, op, from_user) : NULL;
    if (!version)
        OPH_TRY(look_up(request, op, from_user, &version, err));
    if (!version)
        return OPH_OK;

    /* A member that came to serve a moment later would cost the others their worker. */
    if (!is_held && oph_group_is_forming(connection->definitions, version->group) &&
        !oph_worker_serving(connection, version))
        return OPH_OK;

    hold_op(connection, op);
    struct oph_build *build = oph_version_variant(version, op, oph_get_str(root, "variant"));
    if (!build && oph_variant_is_typed(oph_version_op(version, op)))
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "op \"%s\" (version %s) is built for each set of dtypes and ranks, "
                             "and has its limit of "
                             "%d sets",
                             op, version->name, OPH_MAX_TYPE_SETS);
    if (!build)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "op \"%s\" (version %s) is built for each shape, and has its limit of "
                             "%d shapes",
                             op, version->name, OPH_MAX_SHAPES);
    struct oph_worker *worker;
    enum oph_progress progress = oph_worker_prepare(connection, build, &worker, err);
    /* The builder's own errors name the op and the variant. */
    if (progress == OPH_FAILED && strncmp(err->message, "op \"", 4) == 0)
        return oph_error_prefix(err, err->status, "version %s: ", version->name);
    if (progress == OPH_FAILED)
        return oph_error_prefix(err, err->status, "op \"%s\" (version %s%s%s): ", op, version->name,
                                *build->variant ? ", " : "",
                                build->variant + (*build->variant == ';'));
    if (progress == OPH_READY && fence_predecessors(connection, version, worker) &&
        !worker->retired)
        reply_bound(request, worker, build);
    return OPH_OK;
}

static struct oph_worker *worker_to_stop(const struct oph_request *request)
{
    return oph_worker_find(request->connection, oph_get_int(&request->message.root, "worker", 0));
}

static oph_status reason_of(const struct oph_request *request)
{
    const char *reason = oph_get_str(&request->message.root, "reason");
    return !reason ? OPH_OK : oph_status_parse(reason) == OPH_TIMEOUT ? OPH_TIMEOUT : OPH_CANCELLED;
}

void oph_begin_stop(const struct oph_request *request)
{
    struct oph_worker *worker = worker_to_stop(request);
    if (worker && worker->child)
        oph_worker_stop(worker, reason_of(request));
}

oph_status oph_handle_stop(struct oph_request *request, __attribute__((unused)) oph_error *err)
{
    const struct oph_worker *worker = worker_to_stop(request);
    if (worker && worker->child)
        return OPH_OK;
    OPH_WRITER(reply);
    oph_put_str(&reply, "cause", worker ? worker->cause : "has ended");
    oph_put_bool(&reply, "stopped", worker && worker->stopped);
    oph_put_bool(&reply, "traced", worker && (worker->tracer || worker->backtrace));
    oph_request_reply(request, &reply, NULL, 0);
    return OPH_OK;
}
