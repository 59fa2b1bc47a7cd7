/* Finds what the kernel offers, and applies the sandbox's layers in order. */
#include "sandbox.h"

#include "filters.h"
#include "landlock.h"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define MAX_FDS 16384

static const char *const mode_names[] = {
    [OPH_SANDBOX_ON] = "on", [OPH_SANDBOX_REQUIRED] = "required", [OPH_SANDBOX_OFF] = "off"};

static bool is_entered;

const char *oph_sandbox_mode_name(enum oph_sandbox_mode mode)
{
    return mode_names[mode];
}

oph_status oph_sandbox_mode_parse(const char *source, const char *text,
                                  enum oph_sandbox_mode *out_mode, oph_error *err)
{
    for (*out_mode = 0; *out_mode < OPH_COUNT(mode_names); ++*out_mode)
        if (oph_streq(mode_names[*out_mode], text))
            return OPH_OK;
    return oph_error_set(err, OPH_INVALID_ARGUMENT, "%s got \"%s\", expected on, required or off",
                         source, text);
}

oph_status oph_sandbox_mode(enum oph_sandbox_mode *out_mode, oph_error *err)
{
    const char *text = getenv(OPH_SANDBOX_VARIABLE);
    return oph_sandbox_mode_parse("$" OPH_SANDBOX_VARIABLE, text && *text ? text : "on", out_mode,
                                  err);
}

const char *oph_sandbox_feature_name(enum oph_sandbox_feature feature)
{
    static const char *const names[] = {[OPH_FEATURE_NO_NEW_PRIVS] = "no_new_privs",
                                        [OPH_FEATURE_RESOURCE_LIMITS] = "resource_limits",
                                        [OPH_FEATURE_SECCOMP] = "seccomp",
                                        [OPH_FEATURE_LANDLOCK] = "landlock",
                                        [OPH_FEATURE_LANDLOCK_REFER] = "landlock_refer"};
    return names[feature];
}

struct oph_sandbox_support oph_sandbox_probe(void)
{
    /* The kernel offers neither of the other two without it. */
    bool no_new_privs = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) >= 0;
    uint32_t action = SECCOMP_RET_ERRNO;
    bool seccomp = no_new_privs && syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0;
    int abi = no_new_privs ? oph_landlock_abi() : 0;
    return (struct oph_sandbox_support){.has = {[OPH_FEATURE_NO_NEW_PRIVS] = no_new_privs,
                                                [OPH_FEATURE_RESOURCE_LIMITS] = true,
                                                [OPH_FEATURE_SECCOMP] = seccomp,
                                                [OPH_FEATURE_LANDLOCK] = abi >= 1,
                                                [OPH_FEATURE_LANDLOCK_REFER] = abi >= 2},
                                        .landlock_abi = abi};
}

oph_status oph_sandbox_check(const struct oph_sandbox_support *support, oph_error *err)
{
    char names[128] = "", *end = names;
    for (int i = 0; i < OPH_FEATURE_COUNT; i++)
        if (!support->has[i])
            end = stpcpy(stpcpy(end, end == names ? "" : ", "), oph_sandbox_feature_name(i));
    return *names ? oph_error_set(err, OPH_UNAVAILABLE, "the kernel lacks %s", names) : OPH_OK;
}

static oph_status lower_limits(const struct oph_rights *rights, oph_error *err)
{
    /* Not RLIMIT_AS, which breaks drivers and sanitizers, nor RLIMIT_NPROC, which counts all of a
     * user's threads. A worker keeps the operator's limit on cores. */
    const struct {
        int resource;
        rlim_t most;
    } caps[] = {{RLIMIT_NOFILE, MAX_FDS},
                {RLIMIT_FSIZE, rights->file_bytes},
                {RLIMIT_CORE, rights->role == OPH_ROLE_WORKER ? RLIM_INFINITY : 0},
                {RLIMIT_MSGQUEUE, 0},
                {RLIMIT_NICE, 0},
                {RLIMIT_RTPRIO, 0}};
    for (size_t i = 0; i < OPH_COUNT(caps); i++) {
        struct rlimit limit;
        getrlimit(caps[i].resource, &limit);
        limit.rlim_cur = limit.rlim_max = OPH_MIN(limit.rlim_cur, caps[i].most);
        if (setrlimit(caps[i].resource, &limit) != 0)
            return oph_error_errno(err, OPH_UNAVAILABLE, "cannot lower a resource limit");
    }
    return OPH_OK;
}

/* Root could raise the limits again. It keeps its way past files' modes, which Landlock bounds. */
static oph_status drop_capabilities(oph_error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {0}, kept[2] = {0};
    if (syscall(SYS_capget, &header, held) == 0 && !held[0].permitted && !held[1].permitted)
        return OPH_OK;
    kept[0].permitted = kept[0].effective =
        held[0].effective & (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH);
    if (syscall(SYS_capset, &header, kept) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot drop capabilities");
    return OPH_OK;
}

static oph_status load_filter(enum oph_filter which, oph_error *err)
{
    struct sock_fprog program = oph_filters[which];
    OPH_AUTO_FREE struct sock_filter *steps = calloc(program.len, sizeof *steps);
    if (!steps)
        return oph_error_no_memory(err);
    for (size_t i = 0; i < program.len; i++) {
        steps[i] = program.filter[i];
        if (steps[i].k == OPH_FILTER_OWN_PID)
            steps[i].k = (uint32_t)getpid();
    }
    program.filter = steps;
    /* Without the flag, kernels before 5.16 turn on defences that slow all computing down. */
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program))
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot load the seccomp filter");
    return OPH_OK;
}

static enum oph_filter filter_of(const struct oph_rights *rights, bool with_landlock)
{
    enum oph_role role = rights->role;
    if (role == OPH_ROLE_WORKER && rights->writable)
        return OPH_FILTER_WORKER_WITH_FOLDER;
    if (role == OPH_ROLE_WORKER)
        return with_landlock ? OPH_FILTER_WORKER : OPH_FILTER_WORKER_WITHOUT_LANDLOCK;
    return role == OPH_ROLE_BUILDER ? OPH_FILTER_BUILDER : OPH_FILTER_COMPILER;
}

static oph_status apply(const struct oph_rights *rights, enum oph_sandbox_mode mode, oph_error *err)
{
    struct oph_sandbox_support support = oph_sandbox_probe();
    if (mode == OPH_SANDBOX_REQUIRED)
        OPH_TRY(oph_sandbox_check(&support, err));
    OPH_TRY(lower_limits(rights, err));
    OPH_TRY(drop_capabilities(err));
    if (support.has[OPH_FEATURE_NO_NEW_PRIVS] && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot set no_new_privs");
    bool with_landlock =
        support.has[rights->moves_files ? OPH_FEATURE_LANDLOCK_REFER : OPH_FEATURE_LANDLOCK];
    if (with_landlock)
        OPH_TRY(oph_landlock_enter(rights, support.landlock_abi, err));
    if (support.has[OPH_FEATURE_SECCOMP])
        OPH_TRY(load_filter(filter_of(rights, with_landlock) + (rights->gpu ? OPH_FILTER_GPU : 0),
                            err));
    is_entered = true;
    return OPH_OK;
}

oph_status oph_sandbox_enter(const struct oph_rights *rights, oph_error *err)
{
    enum oph_sandbox_mode mode;
    OPH_TRY(oph_sandbox_mode(&mode, err));
    oph_status status = mode == OPH_SANDBOX_OFF ? OPH_OK : apply(rights, mode, err);
    return status == OPH_OK ? OPH_OK : oph_error_prefix(err, status, "cannot enter the sandbox: ");
}

bool oph_sandbox_has_gpu(int kinds)
{
    static const struct {
        const char *path;
        int kinds;
    } signs[] = {{"/dev/nvidiactl", OPH_DEVICE_CUDA | OPH_DEVICE_OPENCL},
                 {"/dev/dxg", OPH_DEVICE_CUDA | OPH_DEVICE_OPENCL},
                 {"/dev/kfd", OPH_DEVICE_OPENCL},
                 {"/dev/dri", OPH_DEVICE_OPENCL}};
    for (size_t i = 0; i < OPH_COUNT(signs); i++)
        if ((kinds & signs[i].kinds) && access(signs[i].path, F_OK) == 0)
            return true;
    return false;
}

bool oph_sandbox_is_entered(void)
{
    return is_entered;
}
