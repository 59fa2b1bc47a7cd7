/* Confines a worker, a builder or a compiler. docs/sandbox.md says what each may still do. */
#ifndef OPH_SANDBOX_H
#define OPH_SANDBOX_H

#include "protocol/base.h"

/* Holds the mode. The daemon sets it for its children. */
#define OPH_SANDBOX_VARIABLE "OPHOST_SANDBOX"

enum oph_sandbox_mode {
    OPH_SANDBOX_ON, /* as far as the kernel allows */
    OPH_SANDBOX_REQUIRED,
    OPH_SANDBOX_OFF
};

OPH_MUST_CHECK oph_status oph_sandbox_mode(enum oph_sandbox_mode *out_mode, oph_error *err);
/* `source` names the flag or the variable in the message. */
OPH_MUST_CHECK oph_status oph_sandbox_mode_parse(const char *source, const char *text,
                                                 enum oph_sandbox_mode *out_mode, oph_error *err);
const char *oph_sandbox_mode_name(enum oph_sandbox_mode mode);

enum oph_sandbox_feature {
    OPH_FEATURE_NO_NEW_PRIVS,
    OPH_FEATURE_RESOURCE_LIMITS,
    OPH_FEATURE_SECCOMP,
    OPH_FEATURE_LANDLOCK,
    OPH_FEATURE_LANDLOCK_REFER, /* without it, Landlock refuses every move between folders */
    OPH_FEATURE_COUNT
};

/* What this kernel offers to this process. */
struct oph_sandbox_support {
    bool has[OPH_FEATURE_COUNT];
    int landlock_abi; /* 0 for none */
};

struct oph_sandbox_support oph_sandbox_probe(void);
const char *oph_sandbox_feature_name(enum oph_sandbox_feature feature);
/* OPH_UNAVAILABLE, with the features' names, unless the kernel has them all. */
OPH_MUST_CHECK oph_status oph_sandbox_check(const struct oph_sandbox_support *support,
                                            oph_error *err);

enum oph_role {
    OPH_ROLE_WORKER,
    OPH_ROLE_BUILDER,
    OPH_ROLE_COMPILER /* and whatever else a builder runs */
};

struct oph_rights {
    enum oph_role role;
    /* Files and folders for a worker, beside the system's libraries. The others read anything. */
    const char *const *readable;
    size_t n_readable;
    const char *writable; /* a folder, or NULL; a worker has one only for OpenCL */
    bool moves_files;     /* between the folders under `writable` */
    uint64_t file_bytes;  /* the most that one file may hold, in memory too */
    bool gpu;             /* what a GPU's driver needs */
};

/* Whether this machine has a GPU that one of these kinds of device could use. */
bool oph_sandbox_has_gpu(int kinds);

/* Binds the calling thread and all that it starts, for good, so call it while there is no other.
 * Paths that do not exist are left out. It does nothing when the mode is off. */
OPH_MUST_CHECK oph_status oph_sandbox_enter(const struct oph_rights *rights, oph_error *err);

/* Whether this process has entered it. */
bool oph_sandbox_is_entered(void);

/* True when the path leads to something else than what was readable on entering. A right belongs to
 * a file or folder and not to its name, so it does not pass to one that is made anew. */
bool oph_sandbox_misses(const char *path);

#endif
