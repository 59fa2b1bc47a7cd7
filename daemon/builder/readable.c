/* Follows libraries' needs as the loader would, without running it. */
#include "readable.h"

#include "elf_file.h"
#include "names.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define MAX_LIBRARIES 1024
#define MAX_INCLUDE_DEPTH 4

struct search {
    struct oph_words folders; /* where the loader looks for every library */
    struct oph_words seen;
    struct oph_words readable;
};

static void add_readable(struct search *search, const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real))
        return;
    for (size_t i = 0; i < search->readable.count; i++) {
        const char *rest = oph_text_after(real, search->readable.items[i]);
        if (rest && (!*rest || *rest == '/'))
            return;
    }
    oph_words_add(&search->readable, oph_pool_format("%s", real));
}

/* The folders that ldconfig puts into the loader's cache. */
static void read_loader_settings(struct search *search, const char *path, int depth)
{
    struct oph_bytes text;
    if (depth > MAX_INCLUDE_DEPTH || oph_disk_read(path, OPH_MIB, &text, NULL) != OPH_OK)
        return;
    for (char *rest = oph_pool_copy(text.data, text.size), *line; (line = strsep(&rest, "\n"));) {
        struct oph_words words = {0};
        if (!oph_words_split(&words, strsep(&line, "#")) || !words.count)
            continue;
        if (words.items[0][0] == '/') {
            oph_words_add(&search->folders, words.items[0]);
            add_readable(search, words.items[0]);
        }
        for (size_t i = 1; i < words.count && oph_streq(words.items[0], "include"); i++) {
            glob_t found = {0};
            glob(oph_name_join(oph_name_folder(path), words.items[i]), 0, NULL, &found);
            for (size_t k = 0; k < found.gl_pathc; k++)
                read_loader_settings(search, found.gl_pathv[k], depth + 1);
            globfree(&found);
        }
    }
}

/* LD_LIBRARY_PATH and the loader's own folders, which are the same here as in a worker. */
static void add_default_folders(struct search *search)
{
    void *self = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo sizes;
    if (!self || dlinfo(self, RTLD_DI_SERINFOSIZE, &sizes) != 0)
        return;
    Dl_serinfo *list = oph_pool_alloc(OPH_MAX(sizes.dls_size, sizeof sizes));
    *list = sizes;
    const Dl_serpath *entries = list->dls_serpath;
    if (dlinfo(self, RTLD_DI_SERINFO, list) == 0)
        for (unsigned i = 0; i < list->dls_cnt; i++)
            oph_words_add(&search->folders, entries[i].dls_name);
}

static void add_run_path(struct oph_words *folders, const char *run_path, const char *library)
{
    for (char *rest = oph_text_replace(run_path, "${ORIGIN}", "$ORIGIN"), *entry;
         (entry = strsep(&rest, ":"));)
        oph_words_add(folders, oph_text_replace(entry, "$ORIGIN", oph_name_folder(library)));
}

static void seek(struct search *search, const char *name, const struct oph_words *run_path);

/* It is mapped, since only the tables of what may be a very large file are read. */
static void follow(struct search *search, const char *path, const struct oph_words *inherited)
{
    struct stat about;
    if (search->seen.count == MAX_LIBRARIES || oph_words_has(&search->seen, path) ||
        stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return;
    oph_words_add(&search->seen, path);
    OPH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t size = (size_t)about.st_size;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return;
    add_readable(search, path);
    struct oph_elf elf;
    if (oph_elf_parse(path, (struct oph_bytes){bytes, size}, &elf, NULL) == OPH_OK) {
        struct oph_words run_path = {0};
        if (elf.run_path)
            add_run_path(&run_path, elf.run_path, path);
        oph_words_extend(&run_path, inherited);
        for (size_t i = 0; i < elf.needed.count; i++)
            seek(search, elf.needed.items[i], &run_path);
    }
    munmap(bytes, size);
}

/* Takes every file of that name, so the order in which the loader looks does not matter. */
static void seek(struct search *search, const char *name, const struct oph_words *run_path)
{
    if (strchr(name, '/')) {
        follow(search, oph_pool_format("%s", name), run_path);
        return;
    }
    const struct oph_words *lists[] = {run_path, &search->folders};
    for (size_t k = 0; k < OPH_COUNT(lists); k++)
        for (size_t i = 0; i < lists[k]->count; i++)
            follow(search, oph_pool_format("%s/%s", lists[k]->items[i], name), run_path);
}

struct oph_words oph_readable_paths(const struct oph_workshop *workshop,
                                    const struct oph_words *libraries)
{
    struct search search = {0};
    add_readable(&search, workshop->cache->version);
    const struct oph_snapshot *snapshot = workshop->snapshot;
    struct oph_words folders = snapshot->index ? oph_built_words(snapshot->index, "link_dirs")
                                               : oph_manifest_system_folders(&snapshot->manifest);
    for (size_t i = 0; i < folders.count; i++)
        add_readable(&search, folders.items[i]);
    const struct oph_words *package_flags = &workshop->toolchain.package_link_flags;
    for (size_t i = 0; i < package_flags->count; i++)
        if (oph_text_after(package_flags->items[i], "-L/"))
            add_readable(&search, package_flags->items[i] + 2);

    if (workshop->toolchain.cuda_library_folder)
        add_readable(&search, workshop->toolchain.cuda_library_folder);

    add_default_folders(&search);
    read_loader_settings(&search, "/etc/ld.so.conf", 0);
    for (size_t i = 0; i < libraries->count; i++)
        seek(&search, libraries->items[i], &(struct oph_words){0});
    return search.readable;
}
