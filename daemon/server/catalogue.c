/* The list of plugins, and the rules by which one of them wins an op's name. */
#include "catalogue.h"

#include "examples.h"
#include "protocol/schema.h"
#include "worker.h"

struct oph_catalogue oph_catalogue;

struct oph_plugin *oph_plugin_new(enum oph_origin origin, const char *name, const char *path)
{
    static uint64_t last_id;
    struct oph_plugin *plugin = OPH_NEW(struct oph_plugin);
    *plugin = (struct oph_plugin){
        .id = ++last_id, .origin = origin, .pack = -1, .failed_pin = -1, .is_dirty = true};
    oph_replace(&plugin->name, name);
    oph_replace(&plugin->path, path);
    oph_advance();
    return plugin;
}

void oph_plugin_set_files(struct oph_plugin *plugin, msgpack_object_array files)
{
    for (size_t i = 0; i < plugin->n_files; i++)
        free(plugin->files[i].path);
    free(plugin->files);
    static uint64_t last_serial;
    plugin->files_serial = ++last_serial;
    plugin->n_files = files.size;
    plugin->files = files.size ? oph_need(calloc(files.size, sizeof *plugin->files)) : NULL;
    for (size_t i = 0; i < files.size; i++) {
        oph_replace(&plugin->files[i].path, oph_get_str(&files.ptr[i], "path"));
        plugin->files[i].stamp = oph_get_int(&files.ptr[i], "stamp", OPH_STAMP_UNSETTLED);
    }
}

static void free_plugin(struct oph_plugin *plugin)
{
    oph_job_cancel(plugin->reader);
    oph_job_cancel(plugin->storer);
    oph_workers_release(plugin, 0);
    oph_examples_stop(plugin->candidate);
    oph_version_unref(plugin->candidate);
    oph_version_unref(plugin->serving);
    oph_version_unref(plugin->previous);
    oph_plugin_set_files(plugin, (msgpack_object_array){0});
    oph_strings_fini(&plugin->op_names);
    oph_uses_fini(&plugin->uses);
    oph_closep(&plugin->pack);
    oph_closep(&plugin->failed_pin);
    free(plugin->manifest);
    free(plugin->error);
    free(plugin->rollback_error);
    free(plugin->source_hash);
    free(plugin->held_hash);
    free(plugin->name);
    free(plugin->path);
    free(plugin);
}

void oph_plugins_sweep(struct oph_plugin **first)
{
    for (struct oph_plugin **link = first, *plugin; (plugin = *link);) {
        if (!plugin->is_doomed || plugin->has_sender) {
            link = &plugin->next;
            continue;
        }
        *link = plugin->next;
        free_plugin(plugin);
        oph_catalogue.serial++;
        oph_advance();
    }
}

void oph_catalogue_clear(void)
{
    OPH_EACH (plugin, oph_catalogue.first)
        plugin->is_doomed = true;
    oph_plugins_sweep(&oph_catalogue.first);
}

static bool comes_before(const struct oph_plugin *a, const struct oph_plugin *b)
{
    if (a->origin != b->origin)
        return a->origin < b->origin;
    return a->rank != b->rank ? a->rank < b->rank : strcmp(a->name, b->name) < 0;
}

void oph_catalogue_add(struct oph_plugin *plugin)
{
    struct oph_plugin **link = &oph_catalogue.first;
    while (*link && comes_before(*link, plugin))
        link = &(*link)->next;
    plugin->next = *link;
    *link = plugin;
}

struct oph_plugin *oph_catalogue_find(enum oph_origin origin, const char *name)
{
    OPH_EACH (plugin, oph_catalogue.first)
        if (plugin->origin == origin && !plugin->is_doomed && !plugin->is_dormant &&
            oph_streq(plugin->name, name))
            return plugin;
    return NULL;
}

bool oph_plugin_is_busy(const struct oph_plugin *plugin)
{
    return plugin->is_dirty || plugin->reader || plugin->candidate;
}

bool oph_plugin_claims(const struct oph_plugin *plugin, const char *op)
{
    return !plugin->is_doomed && !plugin->is_tentative &&
           (oph_strings_has(&plugin->op_names, op) || oph_version_op(plugin->serving, op));
}

struct oph_plugin *oph_catalogue_winner(struct oph_plugin *definitions, const char *op)
{
    OPH_EACH_PLUGIN (plugin, definitions)
        if (oph_plugin_claims(plugin, op))
            return plugin;
    return NULL;
}

bool oph_catalogue_clashes(const struct oph_version *version, oph_error *err)
{
    for (uint32_t i = 0; i < version->ops.size; i++) {
        const char *op = oph_get_str(&version->ops.ptr[i], "name");
        OPH_EACH (other, oph_catalogue.first) {
            if (other->id == version->plugin_id && !version->on_trial)
                break;
            if (other->id == version->plugin_id || other->origin == OPH_ORIGIN_BUNDLED ||
                !oph_plugin_claims(other, op))
                continue;
            oph_error_write(err, OPH_BUILD_ERROR,
                            "op \"%s\" of plugin \"%s\" (%s) %s that of plugin \"%s\" (%s)", op,
                            version->plugin, version->path ?: "loaded",
                            version->on_trial ? "clashes with" : "is hidden by", other->name,
                            other->path ?: "loaded");
            return true;
        }
    }
    return false;
}

char *oph_plugin_trouble(const struct oph_plugin *plugin)
{
    oph_error err;
    if (plugin->error)
        return oph_format("%s", plugin->error);
    bool can_clash = plugin->origin == OPH_ORIGIN_WATCHED || plugin->origin == OPH_ORIGIN_LOADED;
    return can_clash && plugin->serving && oph_catalogue_clashes(plugin->serving, &err)
               ? oph_format("%s", err.message)
               : NULL;
}

bool oph_catalogue_is_read(struct oph_plugin *definitions)
{
    /* The bundled plugin comes last, so it can change no winner. */
    OPH_EACH_PLUGIN (plugin, definitions)
        if (!plugin->is_read && !plugin->is_tentative && plugin->origin != OPH_ORIGIN_BUNDLED)
            return false;
    return oph_catalogue.is_scanned;
}

bool oph_catalogue_is_settled(struct oph_plugin *definitions)
{
    OPH_EACH_PLUGIN (plugin, definitions)
        if (!plugin->is_settled && !plugin->is_tentative)
            return false;
    return oph_catalogue.is_scanned;
}

bool oph_catalogue_is_ready(void)
{
    if (!oph_catalogue_is_settled(NULL))
        return false;
    OPH_EACH (plugin, oph_catalogue.first) {
        if (!oph_settings.strict || plugin->is_tentative || plugin->is_dormant ||
            plugin->origin == OPH_ORIGIN_BUNDLED)
            continue;
        if (!plugin->serving || oph_catalogue_clashes(plugin->serving, NULL))
            return false;
    }
    return true;
}

oph_status oph_catalogue_not_found(struct oph_plugin *definitions, const char *op, oph_error *err)
{
    OPH_STRINGS(names);
    const struct oph_plugin *unreadable = NULL;
    OPH_EACH_PLUGIN (plugin, definitions) {
        for (size_t i = 0; i < plugin->op_names.count; i++)
            if (oph_plugin_claims(plugin, plugin->op_names.items[i]))
                oph_append(&names, plugin->op_names.items[i]);
        if (!unreadable && plugin->error && !plugin->op_names.count && !plugin->is_tentative)
            unreadable = plugin;
    }
    const char *near = oph_nearest_word(op, (const char *const *)names.items, names.count);
    if (near)
        return oph_error_set(err, OPH_NOT_FOUND, "there is no op \"%s\"; did you mean \"%s\"?", op,
                             near);
    if (unreadable)
        return oph_error_set(err, OPH_NOT_FOUND,
                             "there is no op \"%s\", and plugin \"%s\" could not be read: %s", op,
                             unreadable->name, unreadable->error);
    return oph_error_set(err, OPH_NOT_FOUND, "there is no op \"%s\"", op);
}
