/* A pack: a whole version in one file. docs/daemon.md gives the format, which state folders hold
 * for good. */
#ifndef OPH_BUILDER_PACK_H
#define OPH_BUILDER_PACK_H

#include "disk.h"
#include "hash.h"

struct oph_pack_file {
    const char *name;
    struct oph_bytes content;
};

struct oph_pack {
    struct oph_pack_file *files; /* sorted by name */
    size_t n_files;
    struct oph_pieces encoded;
    struct oph_hash hash;
};

/* Sorts the files that were appended to an empty pack, and fills in the rest. */
void oph_pack_seal(struct oph_pack *pack);

/* Reads a pack and checks all of it. A file's content has no NUL after it. */
OPH_MUST_CHECK oph_status oph_pack_read(int fd, struct oph_pack *out_pack, oph_error *err);

/* NULL when the pack has no such file. */
const struct oph_pack_file *oph_pack_find(const struct oph_pack *pack, const char *name);
/* Whether some file lies under the folder with this name. */
bool oph_pack_has_folder(const struct oph_pack *pack, const char *name);

#endif
