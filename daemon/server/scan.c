/* Finds plugins, changed files, and the folders in which a change could show. */
#include "scan.h"

struct oph_scan *oph_scan_new(void)
{
    struct oph_scan *scan = OPH_NEW(struct oph_scan);
    size_t count = 1;
    OPH_EACH (plugin, oph_catalogue.first)
        count += plugin->n_files;
    scan->files = oph_need(calloc(count, sizeof *scan->files));
    scan->plugins = oph_need(calloc(oph_settings.roots.count, sizeof *scan->plugins));
    OPH_EACH (plugin, oph_catalogue.first) {
        for (size_t i = 0; i < plugin->n_files; i++)
            scan->files[scan->n_files++] = (struct oph_scanned_file){
                plugin->files_serial,
                {oph_format("%s", plugin->files[i].path), plugin->files[i].stamp},
                false};
    }
    return scan;
}

/* The nearest folder above the path that exists, since the rest may come later. */
static void add_parent(struct oph_scan *scan, const char *path)
{
    OPH_AUTO_FREE char *folder = oph_format("%s", path);
    for (char *slash; (slash = strrchr(folder, '/')) && slash != folder;) {
        *slash = '\0';
        bool repeats =
            scan->folders.count && oph_streq(scan->folders.items[scan->folders.count - 1], folder);
        if (repeats)
            return;
        if (access(folder, F_OK) == 0) {
            oph_append(&scan->folders, folder);
            return;
        }
    }
}

/* A change to a link shows beside the link, and one to its target beside the target. */
static void add_parents(struct oph_scan *scan, const char *path)
{
    char real[PATH_MAX];
    add_parent(scan, path);
    if (realpath(path, real))
        add_parent(scan, real);
}

static void stamp_folders(struct oph_scan *scan)
{
    char **items = scan->folders.items;
    size_t kept = 0;
    oph_strings_sort_from(&scan->folders, 0);
    scan->folder_stamps = oph_need(calloc(scan->folders.count + 1, sizeof(int64_t)));
    for (size_t i = 0; items && i < scan->folders.count; i++) {
        if (kept && oph_streq(items[kept - 1], items[i])) {
            free(items[i]);
            continue;
        }
        scan->folder_stamps[kept] = oph_file_stamp(items[i]);
        items[kept++] = items[i];
    }
    scan->folders.count = kept;
}

void oph_scan_run(struct oph_scan *scan)
{
    for (size_t i = 0; i < oph_settings.roots.count; i++) {
        const char *root = oph_settings.roots.items[i];
        /* A root that cannot be listed holds no plugins for now. */
        OPH_STRINGS(others);
        if (oph_find_plugins(root, &scan->plugins[i], &others, NULL) == OPH_OK)
            oph_append(&scan->folders, root);
        for (size_t k = 0; k < others.count; k++)
            oph_append(&scan->folders, others.items[k]);
        /* Before their files are known, or the first write to one could go unheard. */
        for (size_t k = 0; k < scan->plugins[i].count; k++) {
            const char *path = scan->plugins[i].items[k];
            oph_append(oph_plugin_is_file(path) ? &scan->kernel_files : &scan->folders, path);
        }
        add_parents(scan, root);
    }
    for (struct oph_scanned_file *file = scan->files; file < scan->files + scan->n_files; file++) {
        file->changed = file->known.stamp == OPH_STAMP_UNSETTLED ||
                        file->known.stamp != oph_file_stamp(file->known.path);
        add_parents(scan, file->known.path);
    }
    stamp_folders(scan);
}

void oph_scan_free(struct oph_scan *scan)
{
    for (size_t i = 0; i < scan->n_files; i++)
        free(scan->files[i].known.path);
    for (size_t i = 0; i < oph_settings.roots.count; i++)
        oph_strings_fini(&scan->plugins[i]);
    oph_strings_fini(&scan->kernel_files);
    oph_strings_fini(&scan->folders);
    free(scan->files);
    free(scan->plugins);
    free(scan->folder_stamps);
    free(scan);
}
