/* The layout of the state folder, which docs/promises.md gives. Builders write the packs. */
#include "state.h"

#include "daemon/builder/contract.h"
#include "log.h"
#include "reload.h"

#include <dirent.h>

#define STATE_FORMAT 1
#define FORMAT_WORD "ophost-state"
#define PACK_SUFFIX ".pack"

static size_t n_syncs;

oph_status oph_lock_folder(const char *folder, const char *name, oph_error *err)
{
    OPH_AUTO_FREE char *path = oph_format("%s/%s", folder, name);
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    /* Not flock: a child between fork and exec would hold that after we were killed. */
    if (fd >= 0 && lockf(fd, F_TLOCK, 0) == 0)
        return OPH_OK;
    return fd >= 0 && (errno == EAGAIN || errno == EACCES)
               ? oph_error_set(err, OPH_UNAVAILABLE, "another ophostd is already using %s", folder)
               : oph_error_errno(err, OPH_UNAVAILABLE, "cannot lock %s", path);
}

static oph_status write_format(const char *path, oph_error *err)
{
    OPH_AUTO_FREE char *draft = oph_format("%s.new", path);
    OPH_AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || dprintf(fd, FORMAT_WORD " %d\n", STATE_FORMAT) < 0 || fsync(fd) != 0 ||
        rename(draft, path) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", path);
    return OPH_OK;
}

oph_status oph_state_open(oph_error *err)
{
    OPH_TRY(oph_make_folders(oph_settings.state, err));
    OPH_TRY(oph_lock_folder(oph_settings.state, "lock", err));
    OPH_AUTO_FREE char *path = oph_format("%s/format", oph_settings.state);
    OPH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return write_format(path, err);
    char text[64] = "";
    if (fd < 0 || read(fd, text, sizeof text - 1) < 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot read %s", path);
    const char *word = strstr(text, FORMAT_WORD);
    long format = word ? strtol(word + strlen(FORMAT_WORD), NULL, 10) : 0;
    if (format <= 0)
        return oph_error_set(err, OPH_UNAVAILABLE, "%s does not say \"" FORMAT_WORD " N\"", path);
    if (format != STATE_FORMAT)
        return oph_error_set(err, OPH_UNAVAILABLE,
                             "the state folder %s is of format %ld, and this ophostd reads %d",
                             oph_settings.state, format, STATE_FORMAT);
    return OPH_OK;
}

static void restore_plugin(int folder, const char *file)
{
    const char *suffix = strrchr(file, '.');
    if (file[0] == '.' || !oph_streq(suffix, PACK_SUFFIX))
        return;
    OPH_AUTO_FREE char *name = oph_format("%.*s", (int)(suffix - file), file);
    struct oph_plugin *plugin = oph_plugin_new(OPH_ORIGIN_LOADED, name, NULL);
    oph_catalogue_add(plugin);
    plugin->pack = openat(folder, file, O_RDONLY | O_CLOEXEC);
    if (plugin->pack < 0) {
        OPH_AUTO_FREE char *error = oph_format("cannot open its pack %s: %m", file);
        plugin->is_dirty = false;
        oph_plugin_fail(plugin, error);
    }
}

void oph_state_restore(void)
{
    OPH_AUTO_FREE char *path = oph_format("%s/loaded", oph_settings.state);
    DIR *folder = oph_settings.state[0] ? opendir(path) : NULL;
    if (!folder) {
        if (oph_settings.state[0] && errno != ENOENT)
            oph_log_write("cannot read %s: %m", path);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));)
        restore_plugin(dirfd(folder), entry->d_name);
    closedir(folder);
}

char *oph_state_path(const struct oph_plugin *plugin)
{
    if (!oph_settings.state[0])
        return NULL;
    if (plugin->origin == OPH_ORIGIN_LOADED)
        return oph_format("%s/loaded/%s" PACK_SUFFIX, oph_settings.state, plugin->name);
    if (plugin->origin != OPH_ORIGIN_WATCHED)
        return NULL;
    char tag[OPH_TAG_SIZE];
    oph_tag(plugin->path, tag);
    return oph_format("%s/last-good/%.100s-%s" PACK_SUFFIX, oph_settings.state, plugin->name, tag);
}

int oph_state_open_last_good(const struct oph_plugin *plugin)
{
    OPH_AUTO_FREE char *path = plugin->origin == OPH_ORIGIN_WATCHED ? oph_state_path(plugin) : NULL;
    return path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

static char *path_beside(const struct oph_plugin *plugin, const char *suffix)
{
    OPH_AUTO_FREE char *path = oph_state_path(plugin);
    return path ? oph_format("%s%s", path, suffix) : NULL;
}

static int open_beside(const struct oph_plugin *plugin, const char *suffix)
{
    OPH_AUTO_FREE char *path = path_beside(plugin, suffix);
    return path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

static void remove_beside(const struct oph_plugin *plugin, const char *suffix)
{
    OPH_AUTO_FREE char *path = path_beside(plugin, suffix);
    if (path && unlink(path) != 0 && errno != ENOENT)
        oph_log_write("cannot remove %s: %m", path);
}

int oph_state_open_before(const struct oph_plugin *plugin)
{
    return open_beside(plugin, OPH_BEFORE_SUFFIX);
}

char *oph_state_read_held(const struct oph_plugin *plugin)
{
    OPH_AUTO_CLOSE int fd = open_beside(plugin, OPH_HELD_SUFFIX);
    char hash[256] = "";
    return fd < 0 || read(fd, hash, sizeof hash - 1) < 0 ? NULL : oph_format("%s", hash);
}

void oph_state_release(const struct oph_plugin *plugin)
{
    remove_beside(plugin, OPH_HELD_SUFFIX);
}

static void on_synced(uv_fs_t *request)
{
    close((int)(intptr_t)request->data);
    uv_fs_req_cleanup(request);
    free(request);
    n_syncs--;
    oph_advance();
}

void oph_state_forget(const struct oph_plugin *plugin)
{
    OPH_AUTO_FREE char *path = oph_state_path(plugin);
    if (!path)
        return;
    remove_beside(plugin, OPH_BEFORE_SUFFIX);
    remove_beside(plugin, "");
    oph_state_release(plugin);
    *strrchr(path, '/') = '\0';
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    uv_fs_t *request = OPH_NEW(uv_fs_t);
    request->data = (void *)(intptr_t)folder;
    n_syncs++;
    uv_fs_fsync(uv_default_loop(), request, folder, on_synced);
}

bool oph_state_is_synced(void)
{
    return n_syncs == 0;
}
