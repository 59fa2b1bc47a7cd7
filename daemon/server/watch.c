/* An event says only that it is time to scan, so a save of any style, a swapped link and a file
 * system without events all come to the same thing. */
#include "watch.h"

#include "reload.h"
#include "scan.h"

/* Long enough for the steps of one save to end, and for its files' stamps to settle. */
#define QUIET_NS (13 * OPH_MS)
/* A folder that is never quiet must not put the scan off for ever. */
#define MAX_DELAY_NS (60 * OPH_MS)
/* Replacing a folder takes it away for a moment. */
#define REMOVAL_DELAY_NS (250 * OPH_MS)

struct folder {
    uv_fs_event_t events;
    char *path;
    int64_t stamp;
};

static struct {
    bool on;
    uv_timer_t timer;
    uint64_t due_ns, first_event_ns;
    uv_work_t work;
    struct oph_scan *scan; /* while one runs */
    uint64_t n_started, n_done;
    struct folder **folders; /* sorted by path */
    size_t n_folders;
} watch = {.due_ns = OPH_NEVER};

static void start_scan(uv_timer_t *timer);

static void set_timer(void)
{
    uint64_t now = oph_now_ns();
    uv_update_time(uv_default_loop());
    if (watch.on && !watch.scan && watch.due_ns != OPH_NEVER)
        uv_timer_start(&watch.timer, start_scan,
                       watch.due_ns > now ? (watch.due_ns - now + OPH_MS - 1) / OPH_MS : 0, 0);
}

static void scan_by(uint64_t when_ns)
{
    watch.due_ns = OPH_MIN(watch.due_ns, when_ns);
    set_timer();
}

static void on_event(uv_fs_event_t *handle, const char *name, int events,
                     __attribute__((unused)) int status)
{
    if (name && events & UV_CHANGE) {
        OPH_AUTO_FREE char *path = oph_format("%s/%s", ((struct folder *)handle)->path, name);
        OPH_EACH (plugin, oph_catalogue.first)
            if (plugin->origin == OPH_ORIGIN_WATCHED && !plugin->is_doomed)
                oph_plugin_note_write(plugin, path);
    }
    uint64_t now = oph_now_ns();
    watch.first_event_ns = watch.first_event_ns ?: now;
    watch.due_ns = OPH_MIN(now + QUIET_NS, watch.first_event_ns + MAX_DELAY_NS);
    set_timer();
}

static struct folder *watch_folder(const char *path, int64_t stamp)
{
    struct folder *folder = OPH_NEW(struct folder);
    folder->path = oph_format("%s", path);
    folder->stamp = stamp;
    uv_fs_event_init(uv_default_loop(), &folder->events);
    /* Where that fails, the slow rescan still finds every change. */
    uv_fs_event_start(&folder->events, on_event, path, 0);
    return folder;
}

/* A folder that has changed may be another of the same name, so it is watched anew. That comes
 * before the old watch ends, to leave no gap. */
static void update_watches(const struct oph_scan *scan)
{
    size_t count = scan->folders.count, old = 0;
    struct folder **folders = oph_need(calloc(count + 1, sizeof *folders));
    for (size_t i = 0; i < count; i++) {
        const char *path = scan->folders.items[i];
        int64_t stamp = scan->folder_stamps[i];
        while (old < watch.n_folders && strcmp(watch.folders[old]->path, path) < 0)
            old++;
        if (old < watch.n_folders && oph_streq(watch.folders[old]->path, path) &&
            watch.folders[old]->stamp == stamp && stamp != OPH_STAMP_UNSETTLED) {
            folders[i] = oph_steal(&watch.folders[old++]);
        } else {
            folders[i] = watch_folder(path, stamp);
            oph_watch_refresh(); /* for what changed between the scan and the watch */
        }
    }
    for (size_t i = 0; i < watch.n_folders; i++) {
        if (!watch.folders[i])
            continue;
        free(watch.folders[i]->path);
        uv_close((uv_handle_t *)&watch.folders[i]->events, oph_free_handle);
    }
    free(watch.folders);
    watch.folders = folders;
    watch.n_folders = count;
}

static void add_if_new(const struct oph_scan *scan, const char *path, size_t rank)
{
    OPH_EACH (plugin, oph_catalogue.first)
        if (plugin->origin == OPH_ORIGIN_WATCHED && !plugin->is_doomed &&
            oph_streq(plugin->path, path))
            return;
    char name[NAME_MAX + 1];
    bool is_file = oph_strings_has(&scan->kernel_files, path);
    oph_plugin_name(name, path, is_file);
    struct oph_plugin *plugin = oph_plugin_new(OPH_ORIGIN_WATCHED, name, path);
    plugin->is_dormant = plugin->is_doubtful =
        is_file && !oph_strings_has(&oph_settings.roots, path);
    plugin->rank = rank;
    oph_catalogue_add(plugin);
}

static bool has_changed(const struct oph_scan *scan, const struct oph_plugin *plugin)
{
    for (size_t i = 0; i < scan->n_files; i++)
        if (scan->files[i].changed && scan->files[i].files_serial == plugin->files_serial)
            return true;
    return false;
}

static void update_plugin(const struct oph_scan *scan, struct oph_plugin *plugin, bool periodic)
{
    if (oph_strings_has(&scan->plugins[plugin->rank], plugin->path)) {
        plugin->missing_since_ns = 0;
        /* A read that is under way brings newer stamps, and asks for another scan. A builder that
         * died told of no files at all. */
        if (!plugin->reader || plugin->is_falling_back)
            plugin->is_dirty |= has_changed(scan, plugin) || (periodic && !plugin->n_files);
        return;
    }
    plugin->missing_since_ns = plugin->missing_since_ns ?: oph_now_ns();
    if (oph_now_ns() >= plugin->missing_since_ns + REMOVAL_DELAY_NS)
        oph_plugin_remove(plugin);
    else
        scan_by(plugin->missing_since_ns + REMOVAL_DELAY_NS);
}

static void run_scan(uv_work_t *work)
{
    oph_scan_run(work->data);
}

static void on_scanned(__attribute__((unused)) uv_work_t *work, __attribute__((unused)) int status)
{
    static uint64_t next_periodic_ns;
    struct oph_scan *scan = oph_steal(&watch.scan);
    if (watch.on) {
        bool periodic = oph_now_ns() >= next_periodic_ns;
        if (periodic)
            next_periodic_ns = oph_deadline_in(oph_settings.rescan_s);
        OPH_EACH (plugin, oph_catalogue.first)
            if (plugin->origin == OPH_ORIGIN_WATCHED && !plugin->is_doomed)
                update_plugin(scan, plugin, periodic);
        for (size_t rank = 0; rank < oph_settings.roots.count; rank++)
            for (size_t i = 0; i < scan->plugins[rank].count; i++)
                add_if_new(scan, scan->plugins[rank].items[i], rank);
        update_watches(scan);
        scan_by(next_periodic_ns);
    }
    oph_scan_free(scan);
    watch.n_done++;
    oph_catalogue.is_scanned = true;
    oph_advance();
}

static void start_scan(__attribute__((unused)) uv_timer_t *timer)
{
    watch.due_ns = OPH_NEVER;
    watch.first_event_ns = 0;
    watch.n_started++;
    watch.work.data = watch.scan = oph_scan_new();
    uv_queue_work(uv_default_loop(), &watch.work, run_scan, on_scanned);
}

void oph_watch_start(void)
{
    watch.on = oph_settings.roots.count > 0;
    oph_catalogue.is_scanned = !watch.on;
    uv_timer_init(uv_default_loop(), &watch.timer);
    scan_by(0);
}

void oph_watch_stop(void)
{
    watch.on = false;
    uv_timer_stop(&watch.timer);
}

void oph_watch_refresh(void)
{
    scan_by(oph_now_ns() + QUIET_NS);
}

uint64_t oph_watch_look(void)
{
    scan_by(0);
    return watch.n_started + 1;
}

bool oph_watch_has_looked(uint64_t ticket)
{
    return !watch.on || watch.n_done >= ticket;
}
