/* Takes a version from a plugin's folder or kernel file, from a manifest's text, or from a pack. */
#ifndef OPH_BUILDER_SNAPSHOT_H
#define OPH_BUILDER_SNAPSHOT_H

#include "built.h"
#include "pack.h"

struct oph_stamped {
    const char *path;
    int64_t stamp;
};

/* It lives in the pool. After a failure only `text`, `looked`, `is_unmarked` and the manifest's
 * modules hold. */
struct oph_snapshot {
    struct oph_pack pack;
    struct oph_manifest manifest;
    json_t *index;         /* a built plugin's, or NULL */
    struct oph_bytes text; /* the manifest's */
    struct oph_bytes uses;
    struct oph_stamped *looked; /* every path that was read, or looked for */
    size_t n_looked;
    bool is_unmarked; /* it is a Python file that shows no kernel, and so perhaps no plugin */
};

/* Reads again until the files stood still for one whole reading. */
OPH_MUST_CHECK oph_status oph_snapshot_of_path(const char *path, struct oph_snapshot *out_snapshot,
                                               oph_error *err);
/* Whether the file can be read, and has a kernel's decorator. */
bool oph_snapshot_is_marked(const char *path);
/* Only the manifest and its kernels, without the other files that it names. */
OPH_MUST_CHECK oph_status oph_snapshot_of_manifest(const char *path,
                                                   struct oph_snapshot *out_snapshot,
                                                   oph_error *err);
/* `shown` stands for the folder in messages. `uses` is empty unless it is a graph that calls ops.
 */
OPH_MUST_CHECK oph_status oph_snapshot_of_text(const char *shown, const char *text,
                                               struct oph_bytes uses,
                                               struct oph_snapshot *out_snapshot, oph_error *err);
OPH_MUST_CHECK oph_status oph_snapshot_of_pack(const char *shown, int fd,
                                               struct oph_snapshot *out_snapshot, oph_error *err);

#endif
