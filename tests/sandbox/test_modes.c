/* --sandbox and $OPHOST_SANDBOX, on this kernel and on ones that lack a feature. */
#include "trial.h"

#include <errno.h>
#include <seccomp.h>

/* From now on, this process and its children meet a kernel without the call. */
static void take_away(int call)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    REQUIRE(filter && seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), call, 0) == 0 &&
                seccomp_load(filter) == 0,
            "cannot load a filter");
    seccomp_release(filter);
}

static const char *status_text(void)
{
    return RUN(TEST_OPHOST, "status", "--address", test_address()).out;
}

static void require_no_start(const char *mode, const char *cause)
{
    struct test_run run = RUN(TEST_OPHOSTD, "--address", "unused", "--sandbox", mode);
    REQUIRE(run.status == 1 && access("unused", F_OK) != 0, "it ended with %d", run.status);
    REQUIRE_CONTAINS(run.err, cause);
}

TEST(the_sandbox_is_on_unless_told_otherwise)
{
    write_attempts();
    unsetenv("OPHOST_SANDBOX");
    START_DAEMON("--plugins", "ops");
    oph_connection *connection = test_connect();
    if (skips_for_kernel(connection))
        return;
    REQUIRE(attempt(connection, "read", "private/secret") == EACCES, "the op read it");
    REQUIRE_CONTAINS(status_text(), "sandbox      on: no_new_privs, resource_limits, seccomp, "
                                    "landlock, landlock_refer\n");
}

TEST(the_flag_wins_over_the_variable)
{
    write_attempts();
    setenv("OPHOST_SANDBOX", "on", 1);
    struct trial trial = trial_start("off");
    if (skips_for_kernel(trial.connection))
        return;
    REQUIRE(attempt(trial.connection, "read", "private/secret") == 0, "the op is confined");
    REQUIRE(!sandbox_lists(trial.connection, "in_force", "seccomp"), "status says otherwise");
    REQUIRE_CONTAINS(status_text(), "sandbox      off\n");
    trial_stop(trial);

    setenv("OPHOST_SANDBOX", "off", 1);
    trial = trial_start("required");
    REQUIRE(attempt(trial.connection, "read", "private/secret") == EACCES, "the op read it");
    trial_stop(trial);
}

TEST(a_private_daemon_follows_the_variable)
{
    write_attempts();
    unsetenv("OPHOST_SANDBOX");
    oph_connection *confined = test_connect_private("ops");
    if (skips_for_kernel(confined))
        return;
    setenv("OPHOST_SANDBOX", "off", 1);
    REQUIRE(attempt(test_connect_private("ops"), "open a socket", "") == 0, "it is confined");
    REQUIRE(attempt(confined, "open a socket", "") == EPERM, "it is not confined");
}

TEST(an_unknown_mode_is_refused)
{
    require_no_start("yes", "--sandbox got \"yes\", expected on, required or off");
    setenv("OPHOST_SANDBOX", "0", 1);
    struct test_run run = RUN(TEST_OPHOSTD, "--address", "unused");
    REQUIRE(run.status == 1, "it ended with %d", run.status);
    REQUIRE_CONTAINS(run.err, "$OPHOST_SANDBOX got \"0\"");
}

static bool skips_for_this_kernel(void)
{
    write_attempts();
    struct trial trial = trial_start("on");
    bool skips = skips_for_kernel(trial.connection);
    trial_stop(trial);
    return skips;
}

TEST(without_landlock_status_says_so_and_seccomp_still_holds)
{
    if (skips_for_this_kernel())
        return;
    take_away(SCMP_SYS(landlock_create_ruleset));
    require_no_start("required", "the sandbox is required, but the kernel lacks landlock");
    struct trial trial = trial_start("on");
    REQUIRE(sandbox_lists(trial.connection, "lacking", "landlock") &&
                !sandbox_lists(trial.connection, "in_force", "landlock") &&
                sandbox_lists(trial.connection, "in_force", "seccomp"),
            "status is wrong");
    REQUIRE_CONTAINS(status_text(), "seccomp; the kernel lacks landlock, landlock_refer\n");
    REQUIRE_CONTAINS(test_read("daemon.log", NULL), "the sandbox is partial");
    REQUIRE(attempt(trial.connection, "read", "private/secret") == 0, "something hid the file");
    REQUIRE(attempt(trial.connection, "open a socket", "") == EPERM, "it opened a socket");
    REQUIRE(attempt(trial.connection, "truncate by opening", "private/secret") == EPERM, "emptied");
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) /* they must write reports */
    REQUIRE(attempt(trial.connection, "create", "cache/new") == EPERM, "it wrote the cache");
#endif
    trial_stop(trial);
}

TEST(without_seccomp_status_says_so_and_landlock_still_holds)
{
    if (skips_for_this_kernel())
        return;
    take_away(SCMP_SYS(seccomp));
    require_no_start("required", "the kernel lacks seccomp");
    struct trial trial = trial_start("on");
    REQUIRE_CONTAINS(status_text(), "landlock_refer; the kernel lacks seccomp\n");
    REQUIRE(attempt(trial.connection, "open a socket", "") == 0, "something refused the socket");
    REQUIRE(attempt(trial.connection, "read", "private/secret") == EACCES, "the op read it");
    trial_stop(trial);
}

TEST(no_op_runs_when_a_feature_that_is_there_fails)
{
    if (skips_for_this_kernel())
        return;
    take_away(SCMP_SYS(landlock_restrict_self));
    struct trial trial = trial_start("on");
    oph_error err;
    REQUIRE_ERROR(oph_define(trial.connection, "library: libm.so.6", NULL, &err), OPH_BUILD_ERROR,
                  "cannot enter the sandbox");
    trial_stop(trial);
}
