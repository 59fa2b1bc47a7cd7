/* The installed units: what systemd-analyze makes of them, and the daemon under their hardening. */
#include "gateway/peer.h"
#include "image.h"
#include "manager.h"
#include "unit.h"
#include "workload.h"

#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define IS_SYSTEM (_i == 0)
#define MANAGER (IS_SYSTEM ? "system" : "user")
#define SERVICE_ID 10001 /* the user and group "ophost", or the user who owns the manager */

static void install(const char *prefix)
{
    struct test_run run = RUN(TEST_CMAKE, "--install", TEST_BUILD_DIR, "--prefix", prefix);
    REQUIRE(run.status == 0, "cannot install: %s", run.err);
    mkdir("run", 0700);
}

TEST_EACH(the_units_pass_verify_without_a_warning, 2)
{
    if (!has_program("systemd-analyze"))
        return;
    const char *prefix = test_path("a 100% odd prefix");
    install(prefix);
    const char *units = test_format("%s/lib/systemd/%s/ophost", prefix, MANAGER);
    struct test_run run =
        RUN("systemd-analyze", test_format("--%s", MANAGER), "verify", "--recursive-errors=no",
            test_format("%s.service", units), test_format("%s.socket", units));
    REQUIRE(run.status == 0 && !strstr(run.err, "ophost"), "%s%s", run.out, run.err);
}

TEST_EACH(the_services_have_an_exposure_of_at_most_2, 2)
{
    if (!has_program("systemd-analyze"))
        return;
    install("prefix");
    struct test_run run = RUN(
        "systemd-analyze", test_format("--%s", MANAGER), "security", "--offline=true",
        "--threshold=20", test_path(test_format("prefix/lib/systemd/%s/ophost.service", MANAGER)));
    const char *verdict = strstr(run.out, "Overall exposure level");
    REQUIRE(run.status == 0 && verdict, "%s%s", verdict ?: "", run.err);
}

TEST(sysusers_makes_the_user_and_group_that_the_units_name)
{
    if (!has_program("systemd-sysusers"))
        return;
    if (geteuid() != 0) {
        test_skip("systemd-sysusers needs root");
        return;
    }
    install("tree/usr");
    mkdir("tree/etc", 0755);
    struct test_run run = RUN("systemd-sysusers", "--root", test_path("tree"));
    REQUIRE(run.status == 0, "%s", run.err);
    struct unit service = unit_read("tree/usr", true, "ophost.service");
    struct unit socket = unit_read("tree/usr", true, "ophost.socket");
    const char *users = test_read("tree/etc/passwd", NULL);
    const char *groups = test_read("tree/etc/group", NULL);
    REQUIRE_CONTAINS(users, test_format("%s:x:", unit_get(service, "User")));
    REQUIRE_CONTAINS(users, test_format("%s:x:", unit_get(socket, "SocketUser")));
    REQUIRE_CONTAINS(groups, test_format("%s:x:", unit_get(service, "Group")));
    REQUIRE_CONTAINS(groups, test_format("%s:x:", unit_get(socket, "SocketGroup")));
}

struct service {
    struct unit unit, socket;
    struct box box;
    const char *address;
};

static mode_t mode_of(struct unit unit, const char *key)
{
    return (mode_t)strtoul(unit_get(unit, key) ?: "755", NULL, 8);
}

/* The host's folder for, say, StateDirectory. Gives its path in the box. */
static const char *add_folder(struct service *service, const char *kind, const char *specifier,
                              const char *volume, unsigned long flags)
{
    const char *name = unit_get(service->unit, test_format("%sDirectory", kind));
    const char *path = unit_expand(service->unit, test_format("%s/%s", specifier, name));
    mode_t mode = mode_of(service->unit, test_format("%sDirectoryMode", kind));
    uid_t owner = flags & MS_RDONLY && service->unit.is_system ? 0 : SERVICE_ID;
    box_mount(&service->box, box_volume(volume, owner, owner, mode), path, flags);
    return path;
}

/* As under ProtectSystem=strict, only the unit's own folders can be written. */
static struct service describe_service(bool is_system)
{
    struct service service = {
        .unit = unit_read(BOX_ROOT "/usr/local", is_system, "ophost.service"),
        .socket = unit_read(BOX_ROOT "/usr/local", is_system, "ophost.socket"),
        .box = {.user = SERVICE_ID, .group = SERVICE_ID, .log = "daemon.log"}};
    struct unit unit = service.unit;
    test_write(BOX_ROOT "/etc/group", test_format("ophost:x:%d:\n", SERVICE_ID));
    service.address = add_folder(&service, "Runtime", "%t", "address", MS_NOEXEC);
    add_folder(&service, "State", "%S", "state", MS_NOEXEC);
    add_folder(&service, "Cache", "%C", "cache", 0);
    add_folder(&service, "Configuration", "%E", "ops", MS_RDONLY);
    box_mount(&service.box, "notify", "/run/systemd/notify", MS_RDONLY);
    service.box.proc_options = test_format("hidepid=%s,%s", unit_get(unit, "ProtectProc"),
                                           unit_get(unit, "ProcSubset") ? "subset=pid" : "");
    box_setenv(&service.box, unit_expand(unit, unit_get(unit, "Environment")));
    box_setenv(&service.box, "NOTIFY_SOCKET=/run/systemd/notify");
    box_setenv(&service.box, test_format("WATCHDOG_USEC=%s000000", unit_get(unit, "WatchdogSec")));
    return service;
}

static void enter_private_users(void)
{
    REQUIRE(unshare(CLONE_NEWUSER) == 0, "unshare: %m");
    const char *map = test_format("%d %d 1", SERVICE_ID, SERVICE_ID);
    test_write("/proc/self/uid_map", map);
    test_write("/proc/self/setgroups", "deny");
    test_write("/proc/self/gid_map", map);
}

static bool allows_user_namespaces(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(setuid(SERVICE_ID) != 0 || unshare(CLONE_NEWUSER) != 0);
    bool allows = test_wait(child) == 0;
    if (!allows)
        test_skip("users may not make user namespaces, which the user's unit needs");
    return allows;
}

static const char **command_of(struct unit unit)
{
    const char **words =
        join_words(split_words(unit_expand(unit, unit_get(unit, "ExecStart"))), NULL);
    for (const char **word = words; *word; word++)
        if (**word == '"')
            *word = test_format("%.*s", (int)strlen(*word) - 2, *word + 1);
        else if (strcmp(*word, "$OPHOSTD_FLAGS") == 0)
            *word = NULL;
    return words;
}

/* Does what systemd does between its fork and its exec. */
static pid_t start_service(const struct service *service, const char *const *argv)
{
    scmp_filter_ctx filters[] = {unit_restrictions(service->unit),
                                 unit_allowed_calls(service->unit)};
    pid_t child = box_fork(&service->box);
    if (child == 0) {
        const char *path = unit_expand(service->unit, unit_get(service->socket, "ListenStream"));
        unlink(path);
        int listener = manager_bind(path, SOCK_STREAM);
        REQUIRE(chown(path, SERVICE_ID, SERVICE_ID) == 0 &&
                    chmod(path, mode_of(service->socket, "SocketMode")) == 0,
                "%s: %m", path);
        box_become_user(&service->box);
        if (unit_says_yes(service->unit, "PrivateUsers"))
            enter_private_users();
        umask(mode_of(service->unit, "UMask"));
        for (size_t i = 0; i < COUNT(filters); i++)
            REQUIRE(seccomp_load(filters[i]) == 0, "cannot load a filter");
        manager_pass(listener);
        box_exec(argv);
    }
    for (size_t i = 0; i < COUNT(filters); i++)
        seccomp_release(filters[i]);
    return child;
}

/* Gives the socket for notifications, or -1 after a skip. */
static int prepare_service(bool is_system)
{
    if (!has_program("systemd-analyze") || !box_prepare() ||
        (!is_system && !allows_user_namespaces()))
        return -1;
    int notices = manager_bind("notify", SOCK_DGRAM);
    REQUIRE(chmod("notify", 0777) == 0, "chmod: %m");
    return notices;
}

static void use_the_service(void)
{
    oph_connection *connection = workload_connect();
    ck_assert_int_eq(workload_number(connection), 1);
    workload_run(connection);
    oph_error err;
    REQUIRE_OK(oph_define(connection, workload_manifest("7"), NULL, &err));
    ck_assert_int_eq(workload_number(connection), 7);
    REQUIRE_OK(oph_load(connection, "/mine", NULL, &err));
    ck_assert_int_eq(test_result(test_bind(connection, "count"), 3), 3);
}

static void be_kept_out(void)
{
    oph_connection *connection;
    oph_error err;
    REQUIRE_ERROR(oph_connect(NULL, &connection, &err), OPH_UNAVAILABLE, "Permission denied");
}

static void require_whole_sandbox(const json_t *status)
{
    const json_t *unconfined = test_status(test_connect_private(TEST_OPS));
    REQUIRE(json_equal(json_object_get(status, "sandbox"), json_object_get(unconfined, "sandbox")),
            "the unit changes the sandbox: %s", show(json_object_get(status, "sandbox")));
}

TEST_EACH(the_hardening_lets_the_daemon_do_all_its_work, 2)
{
    int notices = prepare_service(IS_SYSTEM);
    if (notices < 0)
        return;
    struct service service = describe_service(IS_SYSTEM);
    test_write("ops/work/ophost.yaml", workload_manifest("1"));
    pid_t daemon = start_service(&service, command_of(service.unit));
    manager_expect(notices, "READY=1");
    ck_assert_str_eq(manager_receive(notices), "WATCHDOG=1");

    struct box client = {.user = SERVICE_ID + IS_SYSTEM, .group = 1, .extra_group = SERVICE_ID};
    box_mount(&client, "address", service.address, MS_RDONLY);
    box_mount(&client, TEST_OPS, "/mine", MS_RDONLY);
    box_setenv(&client, test_format("OPHOST_ADDRESS=%s", service.address));
    guest_finish(guest_start(&client, use_the_service));
    client.user = SERVICE_ID + 2;
    client.extra_group = IS_SYSTEM ? 0 : SERVICE_ID;
    guest_finish(guest_start(&client, be_kept_out));

    test_write("ops/work/ophost.yaml", workload_manifest("2"));
    kill(daemon, SIGHUP);
    manager_expect(notices, "RELOADING=1");
    manager_expect(notices, "READY=1");
    ck_assert_int_eq(workload_number(test_connect()), 2);
    require_service(peer_open());
    ck_assert_int_eq(json_integer_value(json_object_get(gateway_status(), "restarts")), 0);
    setenv("OPHOST_CACHE", test_path("other-cache"), 1);
    require_whole_sandbox(test_status(test_connect()));

    ck_assert_int_eq(test_daemon_stop(daemon, SIGTERM), 0);
    manager_expect(notices, "STOPPING=1");
    const char *log = test_read("daemon.log", NULL);
    REQUIRE(!strstr(log, "SIGSYS") && !strstr(log, "cannot"), "%s", log);

    daemon = start_service(&service, command_of(service.unit));
    manager_expect(notices, "READY=1");
    ck_assert_int_eq(test_result(test_bind(test_connect(), "count"), 4), 4);
    ck_assert_int_eq(test_daemon_stop(daemon, SIGTERM), 0);
}

/* Otherwise the test above would prove nothing. */
TEST(the_imitation_of_the_hardening_is_in_force)
{
    if (prepare_service(true) < 0)
        return;
    struct service service = describe_service(true);
    pid_t child = start_service(&service, (const char *[]){"unshare", "--user", "true", NULL});
    ck_assert_int_eq(test_wait(child), 1);
    REQUIRE_CONTAINS(test_read("daemon.log", NULL), "Operation not permitted");
    child = start_service(
        &service, (const char *[]){"setpriv", "--reuid=10001", "--clear-groups", "true", NULL});
    ck_assert_int_eq(test_wait(child), 128 + SIGSYS);
    child = start_service(&service, (const char *[]){"mkdir", "/tmp/new", NULL});
    ck_assert_int_eq(test_wait(child), 1);
    REQUIRE_CONTAINS(test_read("daemon.log", NULL), "Read-only file system");
}
