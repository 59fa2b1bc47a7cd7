/* As a builder does, a worker holds a lock on its folder under scratch/ for as long as it lives. */
#include "workspace.h"

#include "protocol/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/file.h>

#define STEM "worker-"
#define MAX_TRIES 8

/* -1 when it is in use or gone. */
static int lock(const char *folder)
{
    OPH_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0 && access(folder, F_OK) == 0
               ? oph_steal_fd(&fd)
               : -1;
}

static int remove_one(const char *path, __attribute__((unused)) const struct stat *about,
                      __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *place)
{
    remove(path);
    return 0;
}

static void remove_leftovers(const char *parent)
{
    DIR *folders = opendir(parent);
    char path[PATH_MAX];
    for (const struct dirent *entry; folders && (entry = readdir(folders));) {
        if (strncmp(entry->d_name, STEM, strlen(STEM)) != 0 ||
            oph_path_join(path, parent, entry->d_name, NULL) != OPH_OK)
            continue;
        OPH_AUTO_CLOSE int held = lock(path);
        if (held >= 0)
            nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS);
    }
    if (folders)
        closedir(folders);
}

const char *oph_workspace_make(const char *cache)
{
    static char path[PATH_MAX];
    char parent[PATH_MAX];
    if (!cache || oph_path_join(parent, cache, "scratch", NULL) != OPH_OK ||
        oph_make_folders(parent, NULL) != OPH_OK)
        return NULL;
    remove_leftovers(parent);
    /* Another process may take a new one for a leftover before it is locked. */
    for (int tries = 0; tries < MAX_TRIES; tries++)
        if (oph_path_join(path, parent, STEM "XXXXXX", NULL) == OPH_OK && mkdtemp(path) &&
            lock(path) >= 0)
            return path;
    return NULL;
}
