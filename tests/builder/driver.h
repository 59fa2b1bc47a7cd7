/* Drives the real builder over a socket pair, as the daemon does. Replies last until the test ends.
 */
#ifndef TEST_BUILDER_DRIVER_H
#define TEST_BUILDER_DRIVER_H

#include "protocol/files.h"
#include "protocol/message.h"
#include "support/test.h"

/* Ends a manifest with an op `answer` that gives one number, and defines it in C or C++. */
#define ANSWER_OP "ops:\n  answer:\n    outputs:\n      y: int32[]\n"
#define ANSWER_MANIFEST "sources: [op.c]\n" ANSWER_OP
#define NATIVE(name, value)                                                                        \
    "#include <ophost/op.h>\n"                                                                     \
    "int " name "(oph_context *ctx, oph_tensor *y) { *(int *)y->data = " value "; return 0; }\n"
#define ANSWER(value) NATIVE("answer", value)

/* What every request says. */
extern struct settings {
    const char *cache;
    int64_t cache_limit_bytes, build_memory_bytes;
    double build_seconds;
} settings;

struct running {
    pid_t pid;
    int socket;
};

struct reply {
    const msgpack_object *map;
    oph_status status;
    const char *message; /* "" without an error */
    int fd;              /* or -1 */
};

/* Borrows fd, which may be -1. */
struct running builder_start(struct oph_writer *request, const char *job, int fd);
struct reply builder_finish(struct running builder);

/* `folder` is relative to the test's. */
struct reply read_folder(const char *folder);
struct reply read_text(const char *manifest);
struct reply read_pack(int fd);
struct reply pack_folder(const char *folder, int fd);
struct reply store_pack(int fd, const char *destination);

/* `variants` is like "answer scale:T=float32". The origin is the test's folder "plugin". */
struct running build_start(int pack, const char *variants);
struct reply build(int pack, const char *variants);

#define GOOD(reply) require_good(reply, __FILE__, __LINE__)
struct reply require_good(struct reply reply, const char *file, int line);
#define REQUIRE_REFUSED(asked, part)                                                               \
    do {                                                                                           \
        struct reply reply_ = (asked);                                                             \
        REQUIRE(reply_.status == OPH_BUILD_ERROR,                                                  \
                "expected a build error with \"%s\", got %s: %s", part,                            \
                oph_status_name(reply_.status), reply_.message);                                   \
        REQUIRE_CONTAINS(reply_.message, part);                                                    \
    } while (0)

/* Writes plugin/ophost.yaml, and plugin/op.c unless `source` is NULL. */
void write_plugin(const char *manifest, const char *source);
/* Reads "plugin", which must succeed, and builds from it. */
struct reply build_plugin(const char *variants);
/* The hash of a folder, which is left unpinned. */
const char *hash_of(const char *folder);

const char *built(struct reply reply, size_t index, const char *key);
void *load_symbol(struct reply reply, size_t index);
/* Calls a built function that has the parameters of `answer`. */
int call(struct reply reply, size_t index);
bool compiled(struct reply reply);

/* The stamp that the reply gives for a path in the test's folder, or -1. */
int64_t stamp_in(struct reply reply, const char *path);
size_t count_entries(const char *folder);
void write_script(const char *path, const char *body);
/* Runs cc -shared -fPIC on the text. `flags` is split at spaces. */
void make_library(const char *path, const char *source, const char *flags);

#endif
