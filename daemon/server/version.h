/* A version that the builder has read, and the builds of its variants. */
#ifndef OPH_VERSION_H
#define OPH_VERSION_H

#include "job.h"
#include "server.h"

/* Of one specialized op, beside the shape that is built at load. */
#define OPH_MAX_SHAPES 256
/* The same for a typed op. */
#define OPH_MAX_TYPE_SETS 1024

/* In the order in which plugins win an op's name. */
enum oph_origin {
    OPH_ORIGIN_DEFINED,
    OPH_ORIGIN_WATCHED,
    OPH_ORIGIN_LOADED,
    OPH_ORIGIN_BUNDLED
};

/* An op that a graph calls. */
struct oph_use {
    char *op;
    struct oph_version *version; /* a reference, or NULL until it is found */
};

struct oph_uses {
    struct oph_use *items;
    size_t count;
};

struct oph_build {
    struct oph_build *next;
    struct oph_version *version; /* which owns it */
    const msgpack_object *op;    /* as the builder described it */
    char *variant;
    oph_device device;
    bool is_absent;   /* its device is, or cannot serve now, so the version does without it */
    bool is_unsuited; /* the op refuses its types, which is the caller's fault and for good */
    bool adds_shape;  /* it is its op's first for a shape that a call brought */
    enum {
        OPH_BUILD_UNBUILT,
        OPH_BUILD_RUNNING,
        OPH_BUILD_DONE
    } state;
    char *library, *symbol;
    struct oph_build **callees; /* of a graph, which its version's `uses` keep alive */
    size_t n_callees;
    bool is_fresh; /* no worker has been given it since the builder vouched for its files */

    /* Until retry_ns, whoever asks for it gets the last failure. */
    unsigned n_failures;
    uint64_t retry_ns;
    oph_status failure;
    char *error;
};

struct oph_version {
    size_t refs;
    uint64_t plugin_id;
    enum oph_origin origin;
    char *plugin, *path;
    struct oph_message read; /* the builder's reply; its fd is the pack, which pins the cache */
    const char *hash, *name;
    const char *group; /* or NULL */
    msgpack_object_array ops;
    int devices;   /* the kinds that its ops have */
    bool on_trial; /* its builds stand or fall together */
    char *folder;
    struct oph_strings readable; /* what its workers' sandbox lets them read */
    struct oph_uses uses;
    struct oph_build *builds;
    struct oph_job *job;
};

/* Empties the reply. The caller fills in whose version it is. */
struct oph_version *oph_version_new(struct oph_message *reply);
struct oph_version *oph_version_ref(struct oph_version *version);
void oph_version_unref(struct oph_version *version);
/* Drops *slot and puts a reference to version, which may be NULL, there. */
void oph_version_assign(struct oph_version **slot, struct oph_version *version);

struct oph_uses oph_uses_copy(const struct oph_uses *uses);
void oph_uses_fini(struct oph_uses *uses);

/* NULL when the version, which may be NULL, has no such op. */
const msgpack_object *oph_version_op(const struct oph_version *version, const char *name);

/* Names the variant that is nearest to `asked` without building it; for NULL, that is the op's
 * first. NULL when there is no such op, or when it has all the shapes that it may have. */
struct oph_build *oph_version_variant(struct oph_version *version, const char *op,
                                      const char *asked);

/* Names each op's first variant, for each kind of device that is to be tried at load. */
void oph_version_add_first_variants(struct oph_version *version);
/* Where the op runs when nothing says where. */
oph_device oph_version_default_device(const struct oph_version *version, const msgpack_object *op);

/* Has the variant built, with those that it calls, and again if its files have left the cache. */
enum oph_progress oph_version_build(struct oph_version *version, struct oph_build *build,
                                    oph_error *err);

/* Backs off for longer after each failure. With try_again, a first failure is forgiven. */
void oph_build_fail(struct oph_build *build, oph_status status, const char *error, bool try_again);

/* Whether a version on trial can come to serve without it. */
static inline bool oph_build_is_excused(const struct oph_build *build)
{
    return build->is_absent || build->is_unsuited;
}

static inline const char *oph_build_op(const struct oph_build *build)
{
    return oph_get_str(build->op, "name");
}

#endif
