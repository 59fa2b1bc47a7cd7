/* Works out which files belong to a version, and reads them. */
#include "collector.h"

#include "contract.h"
#include "elf_file.h"
#include "include_scan.h"
#include "names.h"

#include <search.h>
#include <sys/stat.h>

/* The reply that lists the paths must fit in a message. */
#define MAX_PATHS (2 * OPH_MAX_VERSION_FILES)
#define MAX_SEARCHES 1000000
#define HEADER_SUFFIXES ".h .hh .hpp .hxx .inc .inl .ipp .tpp .def .cuh"
/* An empty file that makes a folder exist in the snapshot. */
#define FOLDER_MARK ".keep"

/* Whatever is in a search tree starts with its key. */
struct oph_collected {
    struct oph_place place;
    struct oph_bytes content;
    enum oph_file_role role;
    struct oph_elf elf;
};

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void *find(void *const *tree, const char *key)
{
    void **node = tfind(&key, tree, compare_keys);
    return node ? *node : NULL;
}

static void *insert(void **tree, const char *key, size_t size_bytes)
{
    const char **item = oph_pool_alloc(size_bytes);
    *item = key;
    return tsearch(item, tree, compare_keys) ? item : NULL;
}

static void leave(void *item)
{
    (void)item;
}

void oph_collector_fini(struct oph_collector *collector)
{
    tdestroy(collector->by_name, leave);
    tdestroy(collector->by_path, leave);
    tdestroy(collector->swept, leave);
}

struct oph_place oph_place_join(struct oph_place folder, const char *path)
{
    const char *base = path[0] == '/' ? "/" : folder.path;
    return (struct oph_place){oph_name_join(folder.name, path),
                              base ? oph_name_join_real(base, path) : NULL};
}

static struct oph_place folder_of(struct oph_place file)
{
    return (struct oph_place){oph_name_folder(file.name), oph_name_folder(file.path)};
}

oph_status oph_collector_watch(struct oph_collector *collector, const char *path, oph_error *err)
{
    struct oph_snapshot *snapshot = collector->snapshot;
    if (find(&collector->by_path, path))
        return OPH_OK;
    if (snapshot->n_looked == (size_t)MAX_PATHS)
        return oph_error_set(err, OPH_BUILD_ERROR,
                             "the plugin's files lead to more than %d paths, the last being %s",
                             MAX_PATHS, path);
    if (!insert(&collector->by_path, path, sizeof path))
        return oph_error_no_memory(err);
    *OPH_APPEND(snapshot->looked, snapshot->n_looked) =
        (struct oph_stamped){path, oph_file_stamp(path)};
    return OPH_OK;
}

oph_status oph_collector_put(struct oph_collector *collector, const char *name,
                             struct oph_bytes content, oph_error *err)
{
    struct oph_pack *pack = &collector->snapshot->pack;
    if (find(&collector->by_name, name))
        return OPH_OK;
    if (!oph_name_is_valid(name))
        return oph_error_set(err, OPH_BUILD_ERROR,
                             "the path %s is too long, goes up too far, or has a reserved part",
                             name);
    if (pack->n_files == OPH_MAX_VERSION_FILES)
        return oph_error_set(err, OPH_BUILD_ERROR, "with %s the plugin has more than %d files",
                             name, OPH_MAX_VERSION_FILES);
    struct oph_collected *file = insert(&collector->by_name, name, sizeof *file);
    if (!file)
        return oph_error_no_memory(err);
    file->content = content;
    collector->size_bytes += content.size;
    *OPH_APPEND(pack->files, pack->n_files) = (struct oph_pack_file){name, content};
    return OPH_OK;
}

/* "a/../b.h" opens only where the folder "a" exists. */
static oph_status keep_passed_folders(struct oph_collector *collector, const char *folder,
                                      const char *path, oph_error *err)
{
    for (const char *up = path; (up = strstr(up, "../")); up += 3) {
        if (up > path && up[-1] != '/')
            continue;
        const char *passed = oph_name_join(folder, oph_pool_copy(path, (size_t)(up - path)));
        if (*passed && !oph_streq(basename(passed), ".."))
            OPH_TRY(oph_collector_put(collector, oph_name_join(passed, FOLDER_MARK),
                                      (struct oph_bytes){"", 0}, err));
    }
    return OPH_OK;
}

static oph_status read_file(struct oph_collector *collector, struct oph_place place,
                            struct oph_collected **out_file, oph_error *err)
{
    struct oph_collected *file = *out_file = find(&collector->by_name, place.name);
    if (file && oph_streq(file->place.path, place.path))
        return OPH_OK;
    /* Through a link, `..` leads elsewhere than it will in the snapshot. */
    if (file && file->place.path && !oph_disk_holds(place.path, OPH_ONE_PIECE(file->content)))
        return oph_error_set(err, OPH_BUILD_ERROR,
                             "%s and %s are different files, but both are \"%s\" from the plugin's "
                             "folder, since a link comes before a \"..\"",
                             file->place.path, place.path, place.name);
    if (!file) {
        struct oph_bytes content;
        size_t room = OPH_MAX_VERSION_BYTES - OPH_MIN(collector->size_bytes, OPH_MAX_VERSION_BYTES);
        OPH_TRY(oph_disk_read(place.path, room, &content, err));
        OPH_TRY(oph_collector_put(collector, place.name, content, err));
        file = *out_file = find(&collector->by_name, place.name);
    }
    if (!file->place.path)
        file->place.path = place.path;
    return OPH_OK;
}

static oph_status add(struct oph_collector *collector, struct oph_place folder, const char *path,
                      enum oph_file_role role, bool needed, oph_error *err)
{
    if (++collector->n_searches > MAX_SEARCHES)
        return oph_error_set(err, OPH_BUILD_ERROR, "finding the headers takes over %d searches",
                             MAX_SEARCHES);
    struct oph_place place = oph_place_join(folder, path);
    if (!place.path)
        return needed ? oph_error_set(err, OPH_BUILD_ERROR,
                                      "a definition has no folder, so \"%s\" must be an absolute "
                                      "path or a soname",
                                      path)
                      : OPH_OK;
    OPH_TRY(oph_collector_watch(collector, place.path, err));
    struct stat about;
    if (!needed && (stat(place.path, &about) != 0 || !S_ISREG(about.st_mode)))
        return OPH_OK;

    struct oph_collected *file;
    OPH_TRY(read_file(collector, place, &file, err));
    OPH_TRY(keep_passed_folders(collector, folder.name, path, err));
    if (role == OPH_FILE_DATA || file->role == role)
        return OPH_OK;
    file->role = role;
    *OPH_APPEND(collector->pending, collector->n_pending) = file;
    return role == OPH_FILE_LIBRARY ? oph_elf_parse(place.path, file->content, &file->elf, err)
                                    : OPH_OK;
}

oph_status oph_collector_need(struct oph_collector *collector, struct oph_place folder,
                              const char *path, enum oph_file_role role, oph_error *err)
{
    return add(collector, folder, path, role, true, err);
}

oph_status oph_collector_seek(struct oph_collector *collector, struct oph_place folder,
                              const char *path, enum oph_file_role role, oph_error *err)
{
    return add(collector, folder, path, role, false, err);
}

struct oph_bytes oph_collector_content(const struct oph_collector *collector, const char *name)
{
    const struct oph_collected *file = find(&collector->by_name, name);
    return file->content;
}

/* Takes every match and not only the first, since #include_next reaches the others. */
oph_status oph_collector_seek_header(struct oph_collector *collector,
                                     const struct oph_place *folder, const char *path,
                                     oph_error *err)
{
    if (folder)
        OPH_TRY(oph_collector_seek(collector, *folder, path, OPH_FILE_SOURCE, err));
    for (size_t i = 0; i < collector->n_header_folders; i++)
        OPH_TRY(oph_collector_seek(collector, collector->header_folders[i], path, OPH_FILE_SOURCE,
                                   err));
    return OPH_OK;
}

/* The folders that a sweep is inside of, so that it does not follow a link in a circle. */
struct visit {
    struct stat about;
    const struct visit *next;
};

/* Adds every header in a folder and below it. */
static oph_status sweep(struct oph_collector *collector, struct oph_place folder,
                        const struct visit *outer, oph_error *err)
{
    struct visit here = {.next = outer};
    if (!folder.path || find(&collector->swept, folder.name))
        return OPH_OK;
    if (outer && (stat(folder.path, &here.about) != 0 || !S_ISDIR(here.about.st_mode)))
        return OPH_OK;
    if (!outer)
        stat(folder.path, &here.about);
    OPH_EACH (visit, outer)
        if (visit->about.st_dev == here.about.st_dev && visit->about.st_ino == here.about.st_ino)
            return OPH_OK;
    if (!insert(&collector->swept, folder.name, sizeof folder.name))
        return oph_error_no_memory(err);

    OPH_TRY(oph_collector_watch(collector, folder.path, err));
    struct oph_words names = oph_disk_list(folder.path);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (name[0] == '.')
            continue;
        if (oph_text_is_among(strrchr(name, '.'), HEADER_SUFFIXES))
            OPH_TRY(oph_collector_seek(collector, folder, name, OPH_FILE_SOURCE, err));
        else
            OPH_TRY(sweep(collector, oph_place_join(folder, name), &here, err));
    }
    return OPH_OK;
}

oph_status oph_collector_seek_includes(struct oph_collector *collector, struct oph_place folder,
                                       struct oph_bytes text, oph_error *err)
{
    struct oph_includes includes = oph_includes_scan(text);
    for (size_t i = 0; i < includes.quoted.count; i++)
        OPH_TRY(oph_collector_seek_header(collector, &folder, includes.quoted.items[i], err));
    for (size_t i = 0; i < includes.angled.count; i++)
        OPH_TRY(oph_collector_seek_header(collector, NULL, includes.angled.items[i], err));
    if (!includes.computed)
        return OPH_OK;
    for (size_t i = 0; i < collector->n_header_folders; i++)
        OPH_TRY(sweep(collector, collector->header_folders[i], NULL, err));
    return sweep(collector, folder, NULL, err);
}

static oph_status seek_library(struct oph_collector *collector, const char *file_name,
                               oph_error *err)
{
    bool archive = oph_text_is_among(strrchr(file_name, '.'), ".a .o");
    for (size_t i = 0; i < collector->n_library_folders; i++)
        OPH_TRY(oph_collector_seek(collector, collector->library_folders[i], file_name,
                                   archive ? OPH_FILE_DATA : OPH_FILE_LIBRARY, err));
    return OPH_OK;
}

oph_status oph_collector_seek_linked(struct oph_collector *collector, const char *name,
                                     oph_error *err)
{
    if (name[0] == ':')
        return seek_library(collector, name + 1, err);
    OPH_TRY(seek_library(collector, oph_pool_format("lib%s.so", name), err));
    return seek_library(collector, oph_pool_format("lib%s.a", name), err);
}

/* Seeks a library where another one tells the loader to look from its own folder. */
static oph_status seek_on_run_path(struct oph_collector *collector,
                                   const struct oph_collected *library, const char *needed,
                                   oph_error *err)
{
    char *folders = oph_text_replace(library->elf.run_path, "${ORIGIN}", "$ORIGIN"), *rest;
    for (char *entry = strtok_r(folders, ":", &rest); entry; entry = strtok_r(NULL, ":", &rest)) {
        const char *relative = oph_text_after(entry, "$ORIGIN");
        if (relative)
            OPH_TRY(oph_collector_seek(collector, folder_of(library->place),
                                       oph_pool_format(".%s/%s", relative, needed),
                                       OPH_FILE_LIBRARY, err));
    }
    return OPH_OK;
}

static bool is_in_library_folder(const struct oph_collector *collector, const char *folder)
{
    for (size_t i = 0; i < collector->n_library_folders; i++)
        if (oph_streq(collector->library_folders[i].name, folder))
            return true;
    return false;
}

static oph_status follow_library(struct oph_collector *collector,
                                 const struct oph_collected *library, oph_error *err)
{
    const struct oph_elf *elf = &library->elf;
    for (size_t i = 0; i < elf->needed.count; i++) {
        OPH_TRY(seek_library(collector, elf->needed.items[i], err));
        if (elf->run_path)
            OPH_TRY(seek_on_run_path(collector, library, elf->needed.items[i], err));
    }
    /* What is linked as libx.so is loaded by its soname, such as libx.so.1. */
    struct oph_place folder = folder_of(library->place);
    if (!elf->soname || strchr(elf->soname, '/') || !is_in_library_folder(collector, folder.name))
        return OPH_OK;
    OPH_TRY(oph_collector_seek(collector, folder, elf->soname, OPH_FILE_LIBRARY, err));
    return oph_collector_put(collector, oph_name_join(folder.name, elf->soname), library->content,
                             err);
}

oph_status oph_collector_follow(struct oph_collector *collector, oph_error *err)
{
    for (size_t i = 0; i < collector->n_pending; i++) {
        const struct oph_collected *file = collector->pending[i];
        if (file->role == OPH_FILE_LIBRARY)
            OPH_TRY(follow_library(collector, file, err));
        else
            OPH_TRY(
                oph_collector_seek_includes(collector, folder_of(file->place), file->content, err));
    }
    return OPH_OK;
}
