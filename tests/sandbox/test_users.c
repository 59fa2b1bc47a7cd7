/* --group and --read-only, as a second user meets them. Users and groups are bare numbers. */
#include "trial.h"

#include <grp.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define GROUP "61100"
enum {
    SHARED_GID = 61100,
    MEMBER_UID = 61101,
    STRANGER_UID = 61102,
    OWNER_UID = 61103
};

static bool skips_unless_root(void)
{
    if (geteuid() != 0)
        test_skip("only root can act as a second user");
    return geteuid() != 0;
}

static void become(uid_t user)
{
    gid_t groups[] = {SHARED_GID};
    REQUIRE(setgroups(user != STRANGER_UID, groups) == 0 && setgid(user) == 0 && setuid(user) == 0,
            "cannot become user %u: %m", user);
}

/* In a child, so that the test can still end its daemon. */
static void run_as(uid_t user, void (*body)(void))
{
    pid_t child = check_fork();
    if (child == 0) {
        become(user);
        body();
        _exit(0);
    }
    REQUIRE(test_wait(child) == 0, "user %u failed", user);
}

static void require_mode(const char *path, mode_t mode, gid_t group)
{
    struct stat about;
    REQUIRE(stat(path, &about) == 0, "%s: %m", path);
    REQUIRE((about.st_mode & 07777) == mode && about.st_gid == group, "%s has mode %o and group %u",
            path, about.st_mode & 07777, about.st_gid);
}

static void be_kept_out(void)
{
    oph_connection *connection;
    oph_error err;
    REQUIRE_ERROR(oph_connect(OPH_CONNECT_OPTIONS(.address = test_address()), &connection, &err),
                  OPH_UNAVAILABLE, "Permission denied");
}

/* This user may not signal the worker, so the deadline and the crash go through the daemon. */
static void call_and_recover(void)
{
    oph_connection *connection = test_connect();
    oph_op *count = test_bind(connection, "count");
    REQUIRE(test_result(count, 5) == 5 && test_result(count, 2) == 7, "wrong result");
    oph_error err;
    REQUIRE_ERROR(test_call(test_bind(connection, "sleep_ms"), 1000000, NULL,
                            OPH_CALL_OPTIONS(.timeout_s = 0.2), &err),
                  OPH_TIMEOUT, "sleep_ms");
    REQUIRE_ERROR(test_call(test_bind(connection, "crash"), 1, NULL, NULL, &err), OPH_OP_CRASHED,
                  "SIGABRT");
    REQUIRE(test_result(count, 3) == 3, "no new worker");
}

static const char absolute[] =
    "library: libc.so.6\nops: {labs: {" SCALAR_SCHEMA ", args: int64 -4, returns: int64 y}}\n";

static void define_and_call(void)
{
    oph_connection *connection = test_connect();
    oph_error err;
    REQUIRE_OK(oph_define(connection, absolute, NULL, &err));
    REQUIRE(test_result(test_bind(connection, "labs"), 0) == 4, "wrong result");
}

static void be_refused_changes(void)
{
    oph_connection *connection = test_connect();
    oph_error err;
    REQUIRE_ERROR(oph_define(connection, absolute, NULL, &err), OPH_INVALID_ARGUMENT, "read-only");
    REQUIRE_ERROR(oph_unload(connection, "testing", &err), OPH_INVALID_ARGUMENT, "read-only");
    if (access(TEST_OPHOST, X_OK) != 0) {
        test_skip("the second user cannot reach the build folder, so load is not tried");
        return;
    }
    REQUIRE_ERROR(oph_load(connection, "mine", NULL, &err), OPH_INVALID_ARGUMENT, "read-only");
}

TEST(without_a_group_only_the_owner_gets_in)
{
    umask(0);
    START_DAEMON("--plugins", TEST_OPS);
    umask(022);
    require_mode("address", 0700, getegid());
    require_mode("address/ophost.sock", 0600, getegid());
    if (!skips_unless_root())
        run_as(MEMBER_UID, be_kept_out);
}

TEST(a_group_may_be_named_and_holds_under_any_umask)
{
    const struct group *own = getgrgid(getegid());
    umask(077);
    START_DAEMON("--group", own ? own->gr_name : test_format("%u", getegid()));
    require_mode("address", 02770, getegid());
    require_mode("address/ophost.sock", 0660, getegid());
}

TEST(an_unknown_group_is_refused)
{
    static const char *const names[] = {"no-such-group", "", "-1", "4294967295", "7x"};
    for (size_t i = 0; i < COUNT(names); i++) {
        struct test_run run = RUN(TEST_OPHOSTD, "--address", "address", "--group", names[i]);
        REQUIRE(run.status == 1, "it ended with %d", run.status);
        REQUIRE_CONTAINS(run.err, "there is no such group");
    }
}

TEST(members_of_the_group_call_and_others_are_kept_out)
{
    if (skips_unless_root())
        return;
    START_DAEMON("--plugins", TEST_OPS, "--group", GROUP);
    require_mode("address", 02770, SHARED_GID);
    require_mode("address/ophost.sock", 0660, SHARED_GID);
    run_as(MEMBER_UID, call_and_recover);
    run_as(MEMBER_UID, define_and_call);
    run_as(STRANGER_UID, be_kept_out);
}

TEST(a_read_only_daemon_lets_members_call_and_change_nothing)
{
    if (skips_unless_root())
        return;
    test_write("mine/ophost.yaml", absolute);
    START_DAEMON("--plugins", TEST_OPS, "--group", GROUP, "--read-only");
    run_as(MEMBER_UID, be_refused_changes);
    run_as(MEMBER_UID, call_and_recover);
}

static void fail_to_share_with_another_group(void)
{
    struct test_run run = RUN(TEST_OPHOSTD, "--address", "other", "--group", "61199");
    REQUIRE(run.status == 1, "it ended with %d", run.status);
    REQUIRE_CONTAINS(run.err, "to the group 61199");
}

static void serve_until_told(void)
{
    pid_t daemon = START_DAEMON("--plugins", TEST_OPS, "--group", GROUP);
    test_write("serving", "");
    WAIT_UNTIL(access("done", F_OK) == 0);
    REQUIRE(test_daemon_stop(daemon, SIGTERM) == 0, "the daemon failed");
}

TEST(an_unprivileged_daemon_serves_its_group)
{
    if (skips_unless_root())
        return;
    REQUIRE(chown(".", OWNER_UID, OWNER_UID) == 0, "chown: %m");
    pid_t owner = check_fork();
    if (owner == 0) {
        become(OWNER_UID);
        if (access(TEST_OPHOSTD, X_OK) != 0)
            _exit(3);
        fail_to_share_with_another_group();
        serve_until_told();
        _exit(0);
    }
    int status = 0;
    WAIT_UNTIL(access("serving", F_OK) == 0 || waitpid(owner, &status, WNOHANG) == owner);
    if (WEXITSTATUS(status) == 3) {
        test_skip("the second user cannot reach the build folder");
        return;
    }
    run_as(MEMBER_UID, call_and_recover);
    run_as(STRANGER_UID, be_kept_out);
    test_write("done", "");
    REQUIRE(test_wait(owner) == 0, "the owner failed");
}
