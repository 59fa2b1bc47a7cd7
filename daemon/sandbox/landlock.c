/* Turns rights into a Landlock ruleset, for whichever ABI the kernel has. */
#include "landlock.h"

#include "filters.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/landlock.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

/* The system's headers may be older than its kernel. */
enum {
    FIRST_ABI_FS = (1 << 13) - 1,
    REFER = 1 << 13,
    TRUNCATE = 1 << 14,
    IOCTL_DEV = 1 << 15,
    TCP_BIND_AND_CONNECT = 3,
    SCOPE_SOCKETS_AND_SIGNALS = 3,

    READ = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    RUN = READ | LANDLOCK_ACCESS_FS_EXECUTE,
    OVERWRITE = LANDLOCK_ACCESS_FS_WRITE_FILE | TRUNCATE,
    WRITE = OVERWRITE | REFER | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR |
            LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REMOVE_FILE |
            LANDLOCK_ACCESS_FS_REMOVE_DIR,
    OF_FILES = OVERWRITE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE | IOCTL_DEV
};

struct handled {
    uint64_t files, network, scopes;
};

struct ruleset {
    int fd;
    struct handled handled;
};

/* Libraries and their data, and what they look at to size their thread pools and caches. */
static const char system_paths[] =
    "/lib:/lib64:/usr/lib:/usr/lib64:/usr/local/lib:/usr/local/lib64:/usr/share:/usr/local/share:"
    "/nix/store:/gnu/store:/etc/ld.so.cache:/etc/localtime:/dev/zero:/dev/random:/dev/urandom:"
    "/proc/self:/proc/cpuinfo:/proc/meminfo:/proc/stat:/sys/devices/system/cpu:"
    "/sys/devices/system/node:/sys/kernel/mm:/sys/fs/cgroup";

static const char opencl_paths[] = "/etc/OpenCL:/sys/devices/system:/opt/rocm:/opt/intel";
static const char gpu_paths[] =
    "/proc/driver:/proc/devices:/proc/modules:/proc/sys/vm:/sys/bus/pci:"
    "/sys/class:/sys/dev:/sys/devices:/sys/module";

/* A rule holds its inode, so no other file can come to have the same number. */
static struct identity {
    dev_t device;
    ino_t inode;
} * granted;
static size_t n_granted;

int oph_landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return abi > 0 ? (int)abi : 0;
}

static struct handled handled_by(int abi)
{
    return (struct handled){.files = FIRST_ABI_FS | (abi >= 2 ? REFER : 0) |
                                     (abi >= 3 ? TRUNCATE : 0) | (abi >= 5 ? IOCTL_DEV : 0),
                            .network = abi >= 4 ? TCP_BIND_AND_CONNECT : 0,
                            .scopes = abi >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0};
}

/* A path that cannot be granted stays closed, and whoever needs it will say so. */
static struct identity allow(const struct ruleset *ruleset, const char *path, uint64_t access)
{
    OPH_AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat about;
    if (fd < 0 || fstat(fd, &about) != 0)
        return (struct identity){0};
    access &= ruleset->handled.files & (S_ISDIR(about.st_mode) ? UINT64_MAX : OF_FILES);
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = fd};
    syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
    /* Unless it is held, a name in /proc loses its inode, and so its rule, when caches shrink. */
    struct statfs file_system;
    if (fstatfs(fd, &file_system) == 0 && file_system.f_type == PROC_SUPER_MAGIC)
        oph_steal_fd(&fd);
    return (struct identity){about.st_dev, about.st_ino};
}

/* Only absolute ones: a stray colon in LD_LIBRARY_PATH must not open the working folder. */
static void allow_reading(const struct ruleset *ruleset, const char *paths)
{
    char path[PATH_MAX];
    for (size_t length; *paths; paths += length + (paths[length] != '\0')) {
        length = strcspn(paths, ":;");
        if (*paths == '/' && snprintf(path, sizeof path, "%.*s", (int)length, paths) < PATH_MAX)
            allow(ruleset, path, READ);
    }
}

/* The report's file is made now, since a right to make it later would open its whole folder. */
static void allow_sanitizers(const struct ruleset *ruleset)
{
    allow_reading(ruleset, "/proc:/proc/self/exe");
    static const char *const variables[] = {"ASAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS",
                                            "UBSAN_OPTIONS"};
    for (size_t i = 0; i < OPH_COUNT(variables); i++) {
        const char *option = strstr(getenv(variables[i]) ?: "", "log_path=");
        char stem[PATH_MAX], path[PATH_MAX + 16];
        if (!option || sscanf(option, "log_path=%4095[^:, ]", stem) != 1 ||
            oph_streq(stem, "stderr") || oph_streq(stem, "stdout"))
            continue;
        snprintf(path, sizeof path, "%s.%d", stem, getpid());
        OPH_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0660);
        if (fd >= 0)
            allow(ruleset, path, READ | OVERWRITE);
    }
}

static void allow_gpus(const struct ruleset *ruleset, enum oph_role role)
{
    allow_reading(ruleset, gpu_paths);
    glob_t nodes = {0};
    glob("/dev/{nvidia*,dri/renderD*,kfd,dxg}", GLOB_BRACE, NULL, &nodes);
    for (size_t i = 0; i < nodes.gl_pathc; i++)
        allow(ruleset, nodes.gl_pathv[i], READ | OVERWRITE | IOCTL_DEV);
    globfree(&nodes);
    /* NVIDIA's driver fails unless it can name its threads. A builder must pass that right on to
     * children whose folders do not exist yet, and each of those narrows it to its own. */
    allow(ruleset, role == OPH_ROLE_BUILDER ? "/proc" : "/proc/self/task", READ | OVERWRITE);
}

static oph_status allow_libraries(const struct ruleset *ruleset, const struct oph_rights *rights,
                                  oph_error *err)
{
    allow_reading(ruleset, system_paths);
    allow_reading(ruleset, getenv("LD_LIBRARY_PATH") ?: "");
    if (rights->writable) {
        allow_reading(ruleset, opencl_paths);
        allow_reading(ruleset, getenv("OCL_ICD_VENDORS") ?: "");
    }
    granted = calloc(rights->n_readable + 1, sizeof *granted);
    if (!granted)
        return oph_error_no_memory(err);
    for (; n_granted < rights->n_readable; n_granted++)
        granted[n_granted] = allow(ruleset, rights->readable[n_granted], READ);
    return OPH_OK;
}

oph_status oph_landlock_enter(const struct oph_rights *rights, int abi, oph_error *err)
{
    /* An older kernel takes the longer struct as long as the rest of it is zero. */
    struct ruleset ruleset = {.handled = handled_by(abi)};
    OPH_AUTO_CLOSE int fd = ruleset.fd =
        (int)syscall(SYS_landlock_create_ruleset, &ruleset.handled, sizeof ruleset.handled, 0);
    if (fd < 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot make a Landlock ruleset");
    if (rights->role == OPH_ROLE_WORKER)
        OPH_TRY(allow_libraries(&ruleset, rights, err));
    else
        allow(&ruleset, "/", RUN);
    allow(&ruleset, "/dev/null", READ | OVERWRITE);
    if (rights->writable)
        allow(&ruleset, rights->writable, READ | WRITE);
    if (rights->gpu)
        allow_gpus(&ruleset, rights->role);
    if (OPH_SANITIZED && rights->role != OPH_ROLE_COMPILER)
        allow_sanitizers(&ruleset);
    if (syscall(SYS_landlock_restrict_self, fd, 0) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot enter the Landlock ruleset");
    return OPH_OK;
}

bool oph_sandbox_misses(const char *path)
{
    struct stat about;
    if (!granted || stat(path, &about) != 0)
        return false;
    for (size_t i = 0; i < n_granted; i++)
        if (granted[i].device == about.st_dev && granted[i].inode == about.st_ino)
            return false;
    return true;
}
