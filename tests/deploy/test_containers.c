/* The image's command, with its clients in other namespaces that share only the address folder. */
#include "image.h"
#include "workload.h"

#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define MIB (1024 * INT64_C(1024))

/* As `docker run --read-only` gives it: each VOLUME is fresh, and belongs to the image's user. */
static struct box daemon_box(void)
{
    struct box box = image_box();
    box.log = "daemon.log";
    for (const char **path = join_words(image_list("VOLUME "), NULL); *path; path++)
        box_mount(&box, box_volume(test_format("volumes%s", *path), box.user, box.group, 0700),
                  *path, 0);
    if (access("ops", F_OK) != 0)
        test_write("ops/work/ophost.yaml", workload_manifest("1"));
    box_mount(&box, "ops", "/etc/ophost/plugins", MS_RDONLY);
    return box;
}

static pid_t start_daemon(struct box box, const char *flags)
{
    pid_t daemon = box_spawn(&box, join_words(image_list("ENTRYPOINT "), split_words(flags)));
    await_log("ophostd: ready");
    return daemon;
}

/* Another user, who sees the address under another path and may not write there. */
static struct box client_box(void)
{
    struct box box = {.user = 20000, .group = 20000, .extra_group = image_box().group};
    box_mount(&box, "volumes/run/ophost", "/mnt/sidecar", MS_RDONLY | MS_NOEXEC);
    box_setenv(&box, "OPHOST_ADDRESS=/mnt/sidecar");
    return box;
}

static struct guest start_client(void (*body)(void))
{
    struct box box = client_box();
    return guest_start(&box, body);
}

static void call_crash_and_time_out(void)
{
    oph_connection *connection = workload_connect();
    ck_assert_int_eq(json_integer_value(json_object_get(test_status(connection), "pid")), 1);
    ck_assert_int_eq(getpid(), 1);
    workload_run(connection);
}

TEST(calls_crashes_and_deadlines_cross_the_namespaces)
{
    if (!box_prepare())
        return;
    pid_t daemon = start_daemon(daemon_box(), "");
    guest_finish(start_client(call_crash_and_time_out));
    ck_assert_int_eq(test_daemon_stop(daemon, SIGTERM), 0);
}

static void outlast_the_daemon(void)
{
    oph_connection *connection = workload_connect();
    oph_op *number = test_bind(connection, "number");
    struct held held = workload_hold(connection);
    guest_yield();
    oph_error err;
    REQUIRE_ERROR(workload_release(held, &err), OPH_OP_CRASHED, "ended with the daemon");
    ck_assert_int_eq(held.flags[0], 1);
    ck_assert_int_eq(test_result(number, 0), 2);
    guest_yield();
    ck_assert_int_eq(test_result(number, 0), 2);
    workload_run(connection);
}

/* Each daemon has pid 1, and its workers have the pids of the last one's. */
TEST(a_client_outlasts_the_daemons_container)
{
    if (!box_prepare())
        return;
    pid_t daemon = start_daemon(daemon_box(), "");
    struct guest client = start_client(outlast_the_daemon);
    ck_assert_int_eq(test_daemon_stop(daemon, SIGKILL), 128 + SIGKILL);
    test_write("ops/work/ophost.yaml", workload_manifest("2"));
    daemon = start_daemon(daemon_box(), "");
    guest_resume(client);
    ck_assert_int_eq(test_daemon_stop(daemon, SIGTERM), 0);
    test_write("ops/work/ophost.yaml", workload_manifest("misspelt"));
    start_daemon(daemon_box(), "");
    guest_finish(client);
}

static void reverse_256_mib(void)
{
    struct statvfs shm;
    REQUIRE(statvfs("/dev/shm", &shm) == 0, "statvfs: %m");
    ck_assert_int_eq(shm.f_blocks * shm.f_frsize, 64 * MIB);
    oph_connection *connection = workload_connect();
    const int64_t count = 256 * MIB / 8;
    oph_tensor *x = test_shared(connection, OPH_INT64, SHAPE(count)), *y = NULL, *more = NULL;
    for (int64_t i = 0; i < count; i++)
        ((int64_t *)x->data)[i] = i;
    oph_error err;
    REQUIRE_OK(oph_execute(test_bind(connection, "reverse"), INPUTS(x), &y, 1, NULL, &err));
    for (int64_t i = 0; i < count; i++)
        REQUIRE(((int64_t *)y->data)[i] == count - 1 - i, "element %lld is wrong", (long long)i);
    REQUIRE(statvfs("/dev/shm", &shm) == 0 && shm.f_bfree == shm.f_blocks, "/dev/shm is in use");
    REQUIRE_ERROR(oph_tensor_new(connection, OPH_INT64, SHAPE(count), &more, &err),
                  OPH_LIMIT_EXCEEDED, "--max-shared-memory");
}

TEST(tensors_are_bounded_by_the_quota_and_not_by_dev_shm)
{
    if (!box_prepare())
        return;
    struct box box = daemon_box();
    box_mount(&box, TEST_OPS, "/testing", MS_RDONLY);
    start_daemon(box, "--plugins /testing --max-shared-memory 700");
    guest_finish(start_client(reverse_256_mib));
}

static void finish_a_call_in_the_drain(void)
{
    struct held held = workload_hold(workload_connect());
    guest_yield();
    oph_error err;
    REQUIRE_OK(workload_release(held, &err));
}

/* PID 1 gets only the signals that it has asked for, and its end kills every worker. */
TEST_EACH(as_pid_1_it_drains_on_a_signal, 2)
{
    if (!box_prepare())
        return;
    pid_t daemon = start_daemon(daemon_box(), "--drain-timeout 100");
    struct guest client = start_client(finish_a_call_in_the_drain);
    kill(daemon, _i ? SIGINT : SIGTERM);
    await_log("draining");
    guest_finish(client);
    ck_assert_int_eq(test_wait(daemon), 0);
}

/* As from a probe that timed out, or a shell that someone opened in the container. */
TEST(as_pid_1_it_reaps_orphans)
{
    if (!box_prepare())
        return;
    pid_t daemon = start_daemon(daemon_box(), ""), orphans[8];
    int pids[2], release[2];
    REQUIRE(pipe(pids) == 0 && pipe(release) == 0, "pipe: %m");
    pid_t visitor = fork_into(test_format("/proc/%d/ns/pid", daemon));
    if (visitor == 0) {
        close(release[1]);
        for (size_t i = 0; i < COUNT(orphans); i++)
            if ((orphans[i] = fork()) == 0)
                _exit(read(release[0], &(char){0}, 1) != 0);
        _exit(write(pids[1], orphans, sizeof orphans) != sizeof orphans);
    }
    ck_assert_int_eq(test_wait(visitor), 0);
    ck_assert_int_eq(read(pids[0], orphans, sizeof orphans), sizeof orphans);
    const char *statuses[COUNT(orphans)];
    for (size_t i = 0; i < COUNT(orphans); i++) {
        statuses[i] = test_format("/proc/%d/root/proc/%d/status", daemon, orphans[i]);
        REQUIRE_CONTAINS(test_read(statuses[i], NULL), "\nPPid:\t1\n");
    }
    close(release[1]);
    for (size_t i = 0; i < COUNT(orphans); i++)
        WAIT_UNTIL(access(statuses[i], F_OK) != 0);
    guest_finish(start_client(call_crash_and_time_out));
}

TEST(the_health_check_follows_the_daemon)
{
    if (!box_prepare())
        return;
    const char **check = join_words(image_list("HEALTHCHECK "), NULL);
    struct box box = daemon_box();
    ck_assert_int_eq(box_run(box, check).status, 1);
    pid_t daemon = start_daemon(box, "");
    ck_assert_int_eq(box_run(box, check).status, 0);
    kill(daemon, SIGSTOP);
    struct test_run run = box_run(box, check);
    ck_assert_int_eq(run.status, 1);
    REQUIRE_CONTAINS(run.err, "does not answer");
    test_daemon_stop(daemon, SIGKILL);
    ck_assert_int_eq(box_run(box, check).status, 1);
}

/* That is how `docker run --tmpfs` mounts it. */
TEST(a_cache_that_may_not_hold_programs_is_named_as_the_cause)
{
    if (!box_prepare())
        return;
    struct box box = daemon_box();
    box_mount(&box, "volumes/var/cache/ophost", "/var/cache/ophost", MS_NOEXEC);
    start_daemon(box, "");
    REQUIRE_CONTAINS(BOX_RUN(box, "ophost", "status").out, "is mounted noexec");
}

TEST(a_private_daemon_needs_only_a_cache)
{
    if (!box_prepare())
        return;
    struct box box = {.user = 20000, .group = 20000};
    box_mount(&box, box_volume("cache", box.user, box.group, 0700), "/cache", 0);
    box_mount(&box, TEST_SOURCE_DIR "/examples/plugins/scale_rows", "/scale_rows", MS_RDONLY);
    box_setenv(&box, "OPHOST_CACHE=/cache");
    struct test_run run = BOX_RUN(box, "ophost", "check", "/scale_rows");
    REQUIRE(run.status == 0, "%s", run.err);
}

/* The package list of an apt-get line. */
static const char *packages_in(const char *command)
{
    const char *list = strstr(command, "--no-install-recommends");
    REQUIRE(list, "no packages in: %s", command);
    return test_format("%.*s ", (int)strcspn(list, "&"), list);
}

TEST(the_image_is_built_with_every_library_that_the_project_lists)
{
    char *listed = test_read(TEST_SOURCE_DIR "/debian-packages.txt", NULL);
    char *end = strstr(listed, "\n\n");
    REQUIRE(end, "the list has no sections");
    *end = '\0';
    const char *packages = packages_in(image_first("RUN apt-get"));
    for (const char **name = join_words(split_words(strchr(listed, '\n')), NULL); *name; name++)
        if (strcmp(*name, "make") != 0)
            REQUIRE_CONTAINS(packages, test_format(" %s ", *name));
}

TEST(the_image_has_every_library_that_the_programs_link)
{
    if (access("/etc/debian_version", R_OK) != 0 ||
        strncmp(test_read("/etc/debian_version", NULL), "12.", 3) != 0) {
        test_skip("the packages' names are those of Debian 12");
        return;
    }
    struct test_run run = RUN("objdump", "-p", TEST_OPHOST, TEST_OPHOSTD,
                              TEST_BUILD_DIR "/libexec/ophost/ophost-worker",
                              TEST_BUILD_DIR "/libexec/ophost/ophost-builder",
                              TEST_BUILD_DIR "/libexec/ophost/ophost-tracer",
                              TEST_BUILD_DIR "/libexec/ophost/ophost-gateway");
    REQUIRE(run.status == 0, "%s", run.err);
    REQUIRE_CONTAINS(run.out, "NEEDED");
    /* The base image has the first three, since apt needs them. */
    json_t *query = split_words("dpkg-query --listfiles libc6 libgcc-s1 libstdc++6");
    for (const char **name = join_words(split_words(packages_in(image_last("RUN apt-get"))), NULL);
         *name; name++)
        if (strncmp(*name, "lib", 3) == 0)
            json_array_append_new(query, json_string(*name));
    struct test_run files = test_run(join_words(query, NULL));
    REQUIRE(files.status == 0, "%s", files.err);
    for (const char **word = join_words(split_words(run.out), NULL); *word; word++)
        if (strcmp(*word, "NEEDED") == 0 && !strstr(word[1], "san.so") &&
            !strstr(word[1], "ophost"))
            REQUIRE(strstr(files.out, test_format("/%s\n", word[1])), "the image lacks %s",
                    word[1]);
}
