/* Namespaces and mounts. Every mount is made in the child's own namespace, and goes with it. */
#include "box.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET)
#define MUST(call) REQUIRE((call) == 0, "%s: %m", #call)

static const char *const borrowed[] = {"/bin",
                                       "/lib",
                                       "/lib64",
                                       "/usr/bin",
                                       "/usr/include",
                                       "/usr/lib",
                                       "/usr/lib64",
                                       "/usr/libexec",
                                       "/usr/share",
                                       "/sys",
                                       "/etc/alternatives",
                                       "/etc/ld.so.cache",
                                       "/etc/ld.so.conf",
                                       "/etc/ld.so.conf.d",
                                       "/dev/null",
                                       "/dev/urandom",
                                       "/dev/zero"};

static int guest_socket = -1;

static bool make_mounts_private(void)
{
    return unshare(NAMESPACES) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

static int try_namespaces(void)
{
    if (unshare(CLONE_NEWPID) != 0)
        return errno;
    pid_t child = fork();
    if (child == 0)
        _exit(make_mounts_private() && mount("proc", "/proc", "proc", 0, NULL) == 0 &&
                      setgroups(0, NULL) == 0 && setuid(10001) == 0
                  ? 0
                  : errno);
    return test_wait(child);
}

static void make_folders(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        mkdir(test_format("%.*s", (int)(slash - path), path), 0755);
    mkdir(path, 0755);
}

/* Gives the path under BOX_ROOT. */
static const char *make_mount_point(const char *from, const char *to)
{
    const char *path = test_format(BOX_ROOT "%s", to);
    struct stat about;
    if (stat(from, &about) == 0 && S_ISDIR(about.st_mode))
        make_folders(path);
    else
        test_write(path, "");
    return path;
}

bool box_prepare(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(try_namespaces());
    errno = test_wait(child);
    if (errno) {
        test_skip(test_format("this needs root, and leave to make namespaces: %m"));
        return false;
    }
    umask(022);
    struct test_run run = RUN("env", test_format("DESTDIR=%s", test_path(BOX_ROOT)), TEST_CMAKE,
                              "--install", TEST_BUILD_DIR, "--prefix", "/usr/local");
    REQUIRE(run.status == 0, "cannot install: %s", run.err);
    make_folders(BOX_ROOT "/proc");
    make_folders(BOX_ROOT "/dev/shm");
    make_folders(BOX_ROOT "/tmp");
    for (size_t i = 0; i < COUNT(borrowed); i++) {
        char target[PATH_MAX] = "";
        if (!strchr(borrowed[i] + 1, '/') && readlink(borrowed[i], target, sizeof target - 1) > 0)
            MUST(symlink(target, test_format(BOX_ROOT "%s", borrowed[i])));
        else if (access(borrowed[i], F_OK) == 0)
            make_mount_point(borrowed[i], borrowed[i]);
    }
    return true;
}

void box_setenv(struct box *box, const char *assignment)
{
    size_t count = 0;
    while (box->variables[count])
        count++;
    REQUIRE(count + 1 < COUNT(box->variables), "too many variables");
    box->variables[count] = assignment;
}

void box_mount(struct box *box, const char *from, const char *to, unsigned long flags)
{
    size_t count = 0;
    while (box->mounts[count].from)
        count++;
    REQUIRE(count + 1 < COUNT(box->mounts), "too many mounts");
    box->mounts[count] = (struct box_mount){from, to, flags};
    make_mount_point(from, to);
}

const char *box_volume(const char *path, uid_t user, gid_t group, mode_t mode)
{
    if (access(path, F_OK) != 0) {
        make_folders(path);
        MUST(chown(path, user, group));
        MUST(chmod(path, mode));
    }
    return path;
}

static void bind_mount(const char *from, const char *to, unsigned long flags)
{
    const char *path = test_format(BOX_ROOT "%s", to);
    REQUIRE(mount(from, path, NULL, MS_BIND | MS_REC, NULL) == 0 &&
                mount(NULL, path, NULL, MS_BIND | MS_REMOUNT | MS_NOSUID | flags, NULL) == 0,
            "cannot mount %s at %s: %m", from, to);
}

static void enter_root(const struct box *box)
{
    REQUIRE(make_mounts_private(), "cannot make namespaces: %m");
    bind_mount(BOX_ROOT, "", MS_RDONLY);
    struct stat about;
    for (size_t i = 0; i < COUNT(borrowed); i++)
        if (lstat(test_format(BOX_ROOT "%s", borrowed[i]), &about) == 0 && !S_ISLNK(about.st_mode))
            bind_mount(borrowed[i], borrowed[i], MS_RDONLY);
    for (const struct box_mount *at = box->mounts; at->from; at++)
        bind_mount(at->from, at->to, at->flags);
    MUST(mount("proc", BOX_ROOT "/proc", "proc", MS_NOEXEC, box->proc_options));
    MUST(mount("shm", BOX_ROOT "/dev/shm", "tmpfs", MS_NOEXEC, "size=64m"));
    /* A plain chroot would rule out a user namespace. */
    MUST(chdir(BOX_ROOT));
    MUST(mount(".", "/", NULL, MS_MOVE, NULL));
    MUST(chroot("."));
    MUST(chdir("/"));
}

pid_t fork_into(const char *path)
{
    int own = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    int other = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    MUST(path ? setns(other, CLONE_NEWPID) : unshare(CLONE_NEWPID));
    pid_t child = check_fork();
    REQUIRE(child >= 0, "fork: %m");
    if (child > 0)
        MUST(setns(own, CLONE_NEWPID));
    close(own);
    if (path)
        close(other);
    return child;
}

pid_t box_fork(const struct box *box)
{
    int log = box->log ? open(box->log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644) : -1;
    pid_t child = fork_into(NULL);
    if (child == 0) {
        enter_root(box);
        if (log >= 0 && (dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0))
            _exit(1);
        clearenv();
        setenv("PATH", "/usr/local/bin:/usr/bin:/bin", 1);
        /* The leak checker traces its own process, which neither systemd nor an engine allows. */
        setenv("ASAN_OPTIONS", "detect_leaks=0", 1);
        for (const char *const *at = box->variables; *at; at++)
            putenv((char *)*at);
    }
    if (log >= 0)
        close(log);
    return child;
}

void box_become_user(const struct box *box)
{
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    MUST(setgroups(box->extra_group != 0, &box->extra_group));
    MUST(setgid(box->group));
    MUST(setuid(box->user));
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(prctl(PR_SET_DUMPABLE, 1, 0, 0, 0)); /* as an exec would */
}

void box_exec(const char *const *argv)
{
    execvp(argv[0], (char *const *)argv);
    test_fail(__FILE__, __LINE__, "cannot run %s: %m", argv[0]);
}

pid_t box_spawn(const struct box *box, const char *const *argv)
{
    pid_t child = box_fork(box);
    if (child == 0) {
        box_become_user(box);
        box_exec(argv);
    }
    return child;
}

struct test_run box_run(struct box box, const char *const *argv)
{
    box.log = ".output";
    int status = test_wait(box_spawn(&box, argv));
    char *output = test_read(box.log, NULL);
    return (struct test_run){status, output, output};
}

static void await_turn(int socket)
{
    REQUIRE(read(socket, &(char){0}, 1) == 1, "the other side of the test has failed");
}

static void give_turn(int socket)
{
    REQUIRE(send(socket, "", 1, MSG_NOSIGNAL) == 1, "the other side of the test has failed");
}

struct guest guest_start(const struct box *box, void (*body)(void))
{
    int ends[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    struct guest guest = {box_fork(box), ends[0]};
    if (guest.pid == 0) {
        guest_socket = ends[1];
        box_become_user(box);
        body();
        give_turn(guest_socket);
        _exit(0);
    }
    close(ends[1]);
    await_turn(guest.socket);
    return guest;
}

void guest_yield(void)
{
    give_turn(guest_socket);
    await_turn(guest_socket);
}

void guest_resume(struct guest guest)
{
    give_turn(guest.socket);
    await_turn(guest.socket);
}

void guest_finish(struct guest guest)
{
    send(guest.socket, "", 1, MSG_NOSIGNAL); /* it may have ended without a yield */
    REQUIRE(test_wait(guest.pid) == 0, "the guest failed");
    close(guest.socket);
}
