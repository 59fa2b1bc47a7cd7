/* The steps of a reload. A plugin's first load is a reload with nothing before it. */
#include "reload.h"

#include "events.h"
#include "examples.h"
#include "log.h"
#include "state.h"
#include "stats.h"
#include "uses.h"
#include "watch.h"
#include "worker.h"

#include <sys/stat.h>

/* Half a source fails to build, but half a data file would serve. */
#define DATA_QUIET_NS OPH_SECOND

static void start_reading(struct oph_plugin *plugin, int pack);

static void drop_candidate(struct oph_plugin *plugin)
{
    oph_workers_release(plugin, 0);
    oph_examples_stop(plugin->candidate);
    oph_version_unref(oph_steal(&plugin->candidate));
}

/* For the steps that a newer edit must not break into. */
static void put_off_reading(struct oph_plugin *plugin)
{
    plugin->is_dirty |= plugin->reader != NULL;
    oph_job_cancel(oph_steal(&plugin->reader));
}

static void announce(const struct oph_plugin *plugin, const char *event, const char *message)
{
    if (plugin->origin != OPH_ORIGIN_DEFINED && !plugin->is_dormant)
        oph_event(event, plugin->name, plugin->serving ? plugin->serving->name : NULL, message);
    /* A private daemon keeps no log, but this error reaches the caller in no other way. */
    if (oph_settings.is_private && plugin->origin == OPH_ORIGIN_WATCHED && plugin->serving &&
        message)
        oph_log_write("plugin \"%s\" stays at version %s: %s", plugin->name, plugin->serving->name,
                      message);
}

static void settle(struct oph_plugin *plugin)
{
    plugin->is_read = plugin->is_settled = true;
    plugin->is_falling_back = plugin->is_rolling_back = false;
    plugin->is_doomed |= plugin->is_tentative;
    oph_advance();
}

static void fall_back(struct oph_plugin *plugin, int pack)
{
    put_off_reading(plugin);
    plugin->is_falling_back = true;
    start_reading(plugin, pack);
}

void oph_plugin_roll_back(struct oph_plugin *plugin, int pack)
{
    oph_replace(&plugin->rollback_error, NULL);
    plugin->is_rolling_back = true;
    fall_back(plugin, pack);
}

void oph_plugin_fail(struct oph_plugin *plugin, const char *error)
{
    drop_candidate(plugin);
    if (plugin->is_rolling_back) {
        oph_replace(&plugin->rollback_error, error);
        settle(plugin);
        return;
    }
    if (plugin->is_falling_back) {
        if (!plugin->error) /* its source is held back */
            oph_replace(&plugin->error, error);
        oph_log_write("the last good version of plugin \"%s\" fails too: %s", plugin->name, error);
        settle(plugin);
        return;
    }
    if (!oph_streq(plugin->error, error)) {
        oph_replace(&plugin->error, error);
        oph_counts.failed_builds++;
        announce(plugin, "build_failed", error);
    }
    OPH_AUTO_CLOSE int last_good = plugin->serving ? -1 : oph_state_open_last_good(plugin);
    if (last_good < 0)
        settle(plugin);
    else
        fall_back(plugin, last_good);
}

/* A full disk, a deleted cache or a killed builder may be over soon, and no save would tell. */
static void fail_step(struct oph_plugin *plugin, const oph_error *err)
{
    bool has_folder = !plugin->is_rolling_back && (plugin->origin == OPH_ORIGIN_WATCHED ||
                                                   plugin->origin == OPH_ORIGIN_BUNDLED);
    if (has_folder && err->status != OPH_BUILD_ERROR)
        plugin->retry_ns = oph_deadline_in(oph_settings.rescan_s);
    else if (has_folder && plugin->candidate && plugin->failed_pin < 0)
        plugin->failed_pin = oph_message_take_fd(&plugin->candidate->read, 0);
    oph_plugin_fail(plugin, err->message);
}

/* A compiler whose files were deleted under it fails as it would for a mistake. */
static bool deserves_another_try(const struct oph_plugin *plugin)
{
    struct stat pack;
    return (plugin->retry_ns && oph_time_is_up(plugin->retry_ns)) ||
           (plugin->failed_pin >= 0 && fstat(plugin->failed_pin, &pack) == 0 && !pack.st_nlink);
}

static void take_op_names(struct oph_plugin *plugin, const msgpack_object *reply)
{
    msgpack_object_array ops = oph_get_array(reply, "ops"),
                         names = oph_get_array(reply, "op_names");
    /* A manifest that cannot be read at all goes on hiding what it hid. */
    if (!plugin->is_falling_back && (ops.size || names.size))
        oph_strings_fini(&plugin->op_names);
    for (uint32_t i = 0; i < ops.size + names.size; i++) {
        const char *name =
            i < ops.size ? oph_get_str(&ops.ptr[i], "name") : oph_as_str(&names.ptr[i - ops.size]);
        if (!plugin->is_falling_back || !oph_strings_has(&plugin->op_names, name))
            oph_append(&plugin->op_names, name);
    }
}

static void take_candidate(struct oph_plugin *plugin, struct oph_message *reply)
{
    if (plugin->origin == OPH_ORIGIN_DEFINED && plugin->op_names.count) {
        free(plugin->name);
        plugin->name = oph_format("defined-%s", plugin->op_names.items[0]);
    }
    struct oph_version *version = plugin->candidate = oph_version_new(reply);
    version->plugin_id = plugin->id;
    version->origin = plugin->origin;
    oph_replace(&version->plugin, plugin->name);
    oph_replace(&version->path, plugin->path);
    version->uses = oph_uses_copy(&plugin->uses);
    for (size_t i = 0; i < version->uses.count; i++)
        version->devices |= version->uses.items[i].version->devices;
    oph_version_add_first_variants(version);
    plugin->is_read = true;
    plugin->is_loadable = false;

    /* The loader is there to be told, so a clash is refused and not left to the order. */
    oph_error err;
    bool is_sent =
        plugin->origin == OPH_ORIGIN_LOADED && (plugin->is_tentative || plugin->is_settled);
    if (is_sent && oph_catalogue_clashes(version, &err)) {
        oph_strings_fini(&plugin->op_names);
        oph_plugin_fail(plugin, err.message);
    }
}

/* A file that has had a good version stays a plugin, since an editor may empty it for a moment. */
static bool lies_dormant(struct oph_plugin *plugin, const msgpack_object *reply)
{
    bool is_unmarked = plugin->is_doubtful && !plugin->serving && oph_get_bool(reply, "unmarked");
    OPH_AUTO_CLOSE int last_good = is_unmarked ? oph_state_open_last_good(plugin) : -1;
    plugin->is_dormant = is_unmarked && last_good < 0;
    if (!plugin->is_dormant)
        return false;
    drop_candidate(plugin);
    oph_replace(&plugin->error, NULL);
    oph_strings_fini(&plugin->op_names);
    settle(plugin);
    return true;
}

/* Whether a watched plugin's edit is the one that a rollback has left. Any other ends the hold. */
static bool stays_held(struct oph_plugin *plugin, const char *hash)
{
    oph_replace(&plugin->source_hash, hash);
    if (!plugin->held_hash)
        return false;
    OPH_AUTO_CLOSE int last_good = plugin->serving ? -1 : oph_state_open_last_good(plugin);
    if (!oph_streq(plugin->held_hash, hash) || (!plugin->serving && last_good < 0)) {
        oph_replace(&plugin->held_hash, NULL);
        oph_state_release(plugin);
        return false;
    }
    drop_candidate(plugin);
    oph_replace(&plugin->error, NULL);
    if (plugin->serving)
        take_op_names(plugin, &plugin->serving->read.root);
    else
        fall_back(plugin, last_good);
    return true;
}

static void on_read(void *owner, struct oph_message *reply)
{
    struct oph_plugin *plugin = owner;
    const msgpack_object *root = &reply->root;
    plugin->reader = NULL;
    bool is_source = plugin->origin == OPH_ORIGIN_WATCHED && !plugin->is_falling_back;
    if (is_source) {
        oph_plugin_set_files(plugin, oph_get_array(root, "files"));
        oph_watch_refresh();
    }
    /* To those who wait for first builds, one that wakes is a new plugin. */
    plugin->is_settled &= !plugin->is_dormant;
    if (lies_dormant(plugin, root))
        return;
    if (!plugin->is_read && !plugin->held_hash)
        plugin->held_hash = oph_state_read_held(plugin);
    const char *hash = oph_get_str(root, "hash");
    if (is_source && hash && stays_held(plugin, hash))
        return;
    if (!plugin->is_rolling_back)
        take_op_names(plugin, root);
    if (oph_uses_take_needs(plugin, root))
        return;
    oph_error err;
    if (oph_get_error(root, &err) != OPH_OK) {
        fail_step(plugin, &err);
        return;
    }
    if (plugin->candidate && oph_streq(plugin->candidate->hash, hash))
        return;
    drop_candidate(plugin);
    if (!plugin->serving || !oph_streq(plugin->serving->hash, hash)) {
        take_candidate(plugin, reply);
    } else if (plugin->is_rolling_back) {
        oph_plugin_fail(plugin, "the version before is the one that serves");
    } else if (plugin->error) {
        oph_replace(&plugin->error, NULL);
        announce(plugin, "loaded", NULL);
    }
}

static void start_reading(struct oph_plugin *plugin, int pack)
{
    OPH_WRITER(request);
    oph_put_str(&request, "name", plugin->name);
    oph_put_str(&request, "origin", plugin->path);
    if (plugin->manifest)
        oph_put_str(&request, "manifest", plugin->manifest);
    else if (pack < 0)
        oph_put_str(&request, "path", plugin->path);
    oph_uses_put(&request, &plugin->uses);
    plugin->reader = oph_job_start("read", &request, pack, on_read, plugin);
}

/* What a rollback keeps out: the source as it stands, though that may never have served. */
static const char *hash_to_hold(const struct oph_plugin *plugin)
{
    return plugin->source_hash ?: plugin->serving ? plugin->serving->hash : "";
}

static bool is_restored(const struct oph_plugin *plugin)
{
    return plugin->origin == OPH_ORIGIN_LOADED && !plugin->is_tentative && !plugin->is_settled;
}

/* Nothing is kept of the version that it leaves, so a rollback that is sent twice cannot bring that
 * back. */
static void finish_rollback(struct oph_plugin *plugin)
{
    oph_replace(&plugin->held_hash, hash_to_hold(plugin));
    oph_version_unref(oph_steal(&plugin->serving));
    oph_counts.reloads++;
    plugin->is_falling_back = false;
    take_op_names(plugin, &plugin->candidate->read.root);
}

static void promote(struct oph_plugin *plugin)
{
    if (plugin->is_rolling_back)
        finish_rollback(plugin);
    else if (!plugin->is_falling_back && !is_restored(plugin))
        oph_replace(&plugin->held_hash, NULL);
    oph_version_unref(plugin->previous);
    oph_counts.reloads += plugin->serving != NULL;
    plugin->previous = plugin->serving;
    plugin->serving = oph_steal(&plugin->candidate);
    plugin->serving->on_trial = false;
    plugin->is_tentative = false;
    if (!plugin->is_falling_back)
        oph_replace(&plugin->error, NULL);
    oph_catalogue.serial++;
    settle(plugin);
    announce(plugin, "loaded", NULL);
    oph_error err;
    bool can_clash = plugin->origin == OPH_ORIGIN_WATCHED || plugin->origin == OPH_ORIGIN_LOADED;
    if (can_clash && !oph_settings.is_private && oph_catalogue_clashes(plugin->serving, &err))
        oph_log_write("%s", err.message);
}

static void on_stored(void *owner, struct oph_message *reply)
{
    struct oph_plugin *plugin = owner;
    plugin->storer = NULL;
    oph_error err;
    if (oph_get_error(&reply->root, &err) == OPH_OK) {
        promote(plugin);
    } else if (plugin->origin == OPH_ORIGIN_LOADED || plugin->is_rolling_back) {
        oph_plugin_fail(plugin, err.message);
    } else {
        /* Its folder still has it. What must not happen is a restart that serves an older one. */
        oph_log_write("cannot keep a last good version of \"%s\": %s", plugin->name, err.message);
        oph_state_forget(plugin);
        promote(plugin);
    }
}

/* Stored first, so that no restart can go back to a version before one that has served. */
static void store_candidate(struct oph_plugin *plugin)
{
    OPH_AUTO_FREE char *destination = oph_state_path(plugin);
    bool is_stored = !plugin->is_rolling_back && (plugin->is_falling_back || is_restored(plugin));
    if (!destination || is_stored) {
        promote(plugin);
        return;
    }
    OPH_WRITER(request);
    oph_put_str(&request, "destination", destination);
    oph_put_str(&request, "held", plugin->is_rolling_back ? hash_to_hold(plugin) : NULL);
    plugin->storer =
        oph_job_start("store", &request, plugin->candidate->read.fds[0], on_stored, plugin);
}

static void add_variants_in_use(struct oph_plugin *plugin)
{
    OPH_EACH (worker, oph_workers) {
        if (worker->retired || worker->owner == plugin)
            continue;
        for (size_t i = 0; i < worker->n_entries; i++) {
            const struct oph_build *build = worker->entries[i].build;
            if (worker->entries[i].state == OPH_ENTRY_LOADED &&
                build->version->plugin_id == plugin->id)
                oph_version_variant(plugin->candidate, oph_build_op(build), build->variant);
        }
    }
}

static enum oph_progress try_loading(struct oph_plugin *plugin, oph_error *err)
{
    add_variants_in_use(plugin);
    enum oph_progress progress = OPH_READY;
    for (struct oph_build *build = plugin->candidate->builds; build && progress == OPH_READY;
         build = build->next)
        progress =
            oph_build_is_excused(build) ? OPH_READY : oph_worker_prepare(plugin, build, NULL, err);
    return progress;
}

/* A version that has served has passed them, and a slow moment must not cost it its place. */
static enum oph_progress try_examples(struct oph_plugin *plugin, oph_error *err)
{
    bool has_served = plugin->is_falling_back || plugin->is_replayed || is_restored(plugin);
    return has_served ? OPH_READY : oph_examples_run(plugin->candidate, err);
}

static void try_candidate(struct oph_plugin *plugin)
{
    oph_error err;
    enum oph_progress progress = plugin->is_loadable ? OPH_READY : try_loading(plugin, &err);
    plugin->is_loadable = progress == OPH_READY;
    if (progress == OPH_READY)
        progress = try_examples(plugin, &err);
    /* More variants may have come into use meanwhile. */
    if (progress == OPH_READY)
        progress = try_loading(plugin, &err);
    if (progress == OPH_FAILED) {
        fail_step(plugin, &err);
    } else if (progress == OPH_READY) {
        put_off_reading(plugin);
        oph_workers_release(plugin, 0);
        oph_examples_stop(plugin->candidate);
        store_candidate(plugin);
    }
}

void oph_plugin_advance(struct oph_plugin *plugin)
{
    if (plugin->is_doomed || plugin->storer || plugin->awaits_uses)
        return;
    if (plugin->quiet_at_ns && !oph_time_is_up(plugin->quiet_at_ns))
        return;
    plugin->is_dirty |= deserves_another_try(plugin);
    /* Read even while an older edit builds, so that a compiler that hangs is overtaken. */
    if (plugin->is_dirty && !plugin->reader && !plugin->is_falling_back) {
        plugin->is_dirty = false;
        plugin->retry_ns = 0;
        oph_closep(&plugin->failed_pin);
        OPH_AUTO_CLOSE int pack = oph_steal_fd(&plugin->pack);
        start_reading(plugin, pack);
    }
    if (plugin->candidate)
        try_candidate(plugin);
}

void oph_plugin_note_write(struct oph_plugin *plugin, const char *path)
{
    size_t length = strlen(plugin->path);
    if (!plugin->serving || plugin->is_rolling_back || strncmp(path, plugin->path, length) != 0 ||
        path[length] != '/')
        return;
    msgpack_object_array data = oph_get_array(&plugin->serving->read.root, "data");
    for (uint32_t i = 0; i < data.size; i++) {
        if (!oph_streq(oph_as_str(&data.ptr[i]), path + length + 1))
            continue;
        put_off_reading(plugin);
        if (!plugin->storer)
            drop_candidate(plugin);
        plugin->is_dirty = true;
        plugin->quiet_at_ns = oph_now_ns() + DATA_QUIET_NS;
        oph_advance_at(plugin->quiet_at_ns);
    }
}

void oph_catalogue_advance(void)
{
    OPH_EACH (plugin, oph_catalogue.first)
        oph_plugin_advance(plugin);
}

void oph_plugin_remove(struct oph_plugin *plugin)
{
    oph_job_cancel(oph_steal(&plugin->storer));
    oph_state_forget(plugin);
    announce(plugin, "removed", NULL);
    plugin->is_doomed = true;
    oph_advance();
}
