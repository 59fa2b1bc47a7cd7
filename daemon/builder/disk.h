/* Reads, writes, compares and removes whole files. */
#ifndef OPH_BUILDER_DISK_H
#define OPH_BUILDER_DISK_H

#include "protocol/files.h"
#include "words.h"

/* What is read has a NUL after its end. */
struct oph_bytes {
    const char *data;
    size_t size;
};

/* A file's content, in the parts that it is made of. */
struct oph_pieces {
    const struct oph_bytes *items;
    size_t count;
};
#define OPH_ONE_PIECE(bytes) ((struct oph_pieces){&(bytes), 1})

/* Reads a regular file into the pool. `shown` is its name in messages. */
OPH_MUST_CHECK oph_status oph_disk_read_fd(int fd, const char *shown, size_t limit_bytes,
                                           struct oph_bytes *out_bytes, oph_error *err);
OPH_MUST_CHECK oph_status oph_disk_read(const char *path, size_t limit_bytes,
                                        struct oph_bytes *out_bytes, oph_error *err);

/* Writes from the start, and leaves the fd's offset alone. */
OPH_MUST_CHECK oph_status oph_disk_write_fd(int fd, const char *shown, struct oph_pieces content,
                                            oph_error *err);
OPH_MUST_CHECK oph_status oph_disk_write(const char *path, struct oph_pieces content,
                                         oph_error *err);

/* Whether the file has exactly this content. */
bool oph_disk_holds(const char *path, struct oph_pieces content);

/* The names in a folder, sorted. None when it cannot be read. */
struct oph_words oph_disk_list(const char *folder);

/* Follows no link. */
void oph_disk_remove_tree(const char *path);
uint64_t oph_disk_usage_bytes(const char *path);

#endif
