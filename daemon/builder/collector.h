/* Gathers files into a snapshot, with the headers and libraries that they lead to. */
#ifndef OPH_BUILDER_COLLECTOR_H
#define OPH_BUILDER_COLLECTOR_H

#include "snapshot.h"

/* A file or folder: its name in the version, and where it really is. */
struct oph_place {
    const char *name;
    const char *path; /* NULL in a definition, for a name that is not absolute */
};

struct oph_place oph_place_join(struct oph_place folder, const char *path);

enum oph_file_role {
    OPH_FILE_DATA,
    OPH_FILE_SOURCE, /* or header */
    OPH_FILE_LIBRARY
};

struct oph_collector {
    struct oph_snapshot *snapshot;
    struct oph_place home; /* the plugin's folder */
    struct oph_place *header_folders, *library_folders;
    size_t n_header_folders, n_library_folders;

    void *by_name, *by_path, *swept; /* search trees */
    struct oph_collected **pending;  /* files that may lead to others */
    size_t n_pending;
    size_t size_bytes, n_searches;
};

void oph_collector_fini(struct oph_collector *collector);

/* Notes the path's stamp. Call it before reading. */
OPH_MUST_CHECK oph_status oph_collector_watch(struct oph_collector *collector, const char *path,
                                              oph_error *err);
/* Adds a file that has been read, unless there is one of that name. */
OPH_MUST_CHECK oph_status oph_collector_put(struct oph_collector *collector, const char *name,
                                            struct oph_bytes content, oph_error *err);

/* Adds the file at `path` from `folder`. `need` fails when it is missing, and `seek` does not. */
OPH_MUST_CHECK oph_status oph_collector_need(struct oph_collector *collector,
                                             struct oph_place folder, const char *path,
                                             enum oph_file_role role, oph_error *err);
OPH_MUST_CHECK oph_status oph_collector_seek(struct oph_collector *collector,
                                             struct oph_place folder, const char *path,
                                             enum oph_file_role role, oph_error *err);

/* Of a file that has been added. */
struct oph_bytes oph_collector_content(const struct oph_collector *collector, const char *name);
/* Seeks in `folder`, unless that is NULL, and in every header folder. */
OPH_MUST_CHECK oph_status oph_collector_seek_header(struct oph_collector *collector,
                                                    const struct oph_place *folder,
                                                    const char *path, oph_error *err);
/* Seeks all that text in `folder` may include. */
OPH_MUST_CHECK oph_status oph_collector_seek_includes(struct oph_collector *collector,
                                                      struct oph_place folder,
                                                      struct oph_bytes text, oph_error *err);
/* Seeks what -lNAME may mean in the library folders. */
OPH_MUST_CHECK oph_status oph_collector_seek_linked(struct oph_collector *collector,
                                                    const char *name, oph_error *err);

/* Adds what the files lead to, until there is nothing new. */
OPH_MUST_CHECK oph_status oph_collector_follow(struct oph_collector *collector, oph_error *err);

#endif
