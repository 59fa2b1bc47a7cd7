/* Reloads, crashes and restarts leave nothing behind, in the daemon or in the client. */
#include "scene.h"
#include "traffic.h"

#include <ftw.h>
#include <malloc.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define MEMORY_TELLS false /* a sanitizer holds on to what is freed */
#else
#define MEMORY_TELLS true
#endif

struct usage {
    int fds;
    size_t mappings;
    long memory_kib;
};

static struct usage usage_of(pid_t pid)
{
    const char *status = test_read(test_format("/proc/%d/status", pid), NULL);
    size_t mappings = count_mappings(pid, MEMORY_TELLS ? "\n" : "memfd:");
    return (struct usage){test_count_fds(pid), mappings,
                          atol(strstr(status, "RssAnon:") + strlen("RssAnon:"))};
}

/* With one worker, and no builder or request. A scan holds one fd for a moment. */
static struct usage daemon_at_rest(pid_t daemon)
{
    WAIT_UNTIL(count_children(daemon) == 1);
    struct usage least = usage_of(daemon);
    for (int i = 0; i < 20; i++) {
        usleep(2000);
        int fds = test_count_fds(daemon);
        least.fds = fds < least.fds ? fds : least.fds;
    }
    return least;
}

static long cache_bytes;

static int add_size(const char *path, const struct stat *about, int kind, struct FTW *walk)
{
    (void)path, (void)walk;
    cache_bytes += kind == FTW_F ? about->st_size : 0;
    return 0;
}

static void reload_under_traffic(const struct scene *scene, int from, int to)
{
    struct traffic *traffic = traffic_start(scene->connection, "tally", scene->tensor);
    for (int number = from; number <= to; number++) {
        set_number("ops/trouble", number);
        traffic_await(traffic, number);
    }
    traffic_stop(traffic);
}

TEST(a_hundred_reloads_leave_the_daemon_as_it_was)
{
    struct scene scene = START_SCENE(EXECUTE, "--cache-size", "1", NULL);
    reload_under_traffic(&scene, 2, 20);
    struct usage before = daemon_at_rest(scene.daemon);
    reload_under_traffic(&scene, 21, 120);
    struct usage after = daemon_at_rest(scene.daemon);
    ck_assert_int_le(after.fds, before.fds);
    ck_assert_uint_le(after.mappings, before.mappings);
    if (MEMORY_TELLS)
        ck_assert_int_le(after.memory_kib, before.memory_kib + 128);

    char *stats;
    oph_error err;
    REQUIRE_OK(oph_stats(scene.connection, &stats, &err));
    /* Eight old versions, and the one that serves. */
    ck_assert_uint_eq(json_array_size(json_object_get(test_parse(stats), "ops")), 9);

    /* The bundled plugin is in use, and may pass the cap by itself. */
    nftw(TEST_BUILD_DIR "/libexec/ophost/bundled", add_size, 16, FTW_PHYS);
    long allowed = 2 * cache_bytes + (1 << 20);
    cache_bytes = 0;
    nftw("cache", add_size, 16, FTW_PHYS);
    ck_assert_int_le(cache_bytes, allowed);
}

enum upset {
    RELOAD,
    CRASH,
    DEFINITION,
    RESTART,
    N_UPSETS
};

static void upset(struct scene *scene, struct caller *crash, enum upset kind, int round)
{
    oph_error err;
    if (kind == RELOAD) {
        set_number("ops/trouble", round);
        call_until_number(crash, round);
    } else if (kind == CRASH) {
        REQUIRE(call(crash, CRASH_SEGFAULT) == OPH_OP_CRASHED, "%s", crash->err.message);
    } else if (kind == DEFINITION) {
        REQUIRE_OK(oph_define(
            scene->connection,
            round % 2 ? "library: libc.so.6\nops: {getpid: {outputs: {y: 'int32[]'}, args: ptr y}}"
                      : "library: libc.so.6\nops: {getpid: {outputs: {z: 'int32[]'}, args: ptr z}}",
            NULL, &err));
    } else {
        test_daemon_stop(scene->daemon, SIGTERM);
        scene->daemon = START_DAEMON("--plugins", "ops");
    }
    call_for_number(crash, NO_CRASH);
}

TEST_EACH(recovering_leaves_the_client_as_it_was, N_WAYS *N_UPSETS)
{
    enum upset kind = (enum upset)(_i / N_WAYS);
    struct scene scene = START_SCENE(WAY, NULL);
    struct caller crash = scene_caller(&scene, "crash");
    for (int round = 2; round < 5; round++)
        upset(&scene, &crash, kind, round);
    WAIT_UNTIL(is_ready(scene.connection));
    struct usage daemon = daemon_at_rest(scene.daemon), client = usage_of(getpid());
    for (int round = 5; round < 20; round++)
        upset(&scene, &crash, kind, round);
    WAIT_UNTIL(is_ready(scene.connection));
    ck_assert_int_le(daemon_at_rest(scene.daemon).fds, daemon.fds);
    ck_assert_int_eq(usage_of(getpid()).fds, client.fds);
    ck_assert_uint_le(usage_of(getpid()).mappings, client.mappings);
}

TEST(the_clients_heap_does_not_grow_with_crashes)
{
    if (!MEMORY_TELLS)
        return; /* the leak check at the end of every test says the same */
    struct scene scene = START_SCENE(EXECUTE, NULL);
    struct caller crash = scene_caller(&scene, "crash");
    size_t before = 0;
    for (int round = 0; round < 220; round++) {
        crash.way = (enum way)(round % N_WAYS);
        upset(&scene, &crash, CRASH, round);
        before = round == 19 ? mallinfo2().uordblks : before;
    }
    /* Less than one smallest allocation for each crash. */
    ck_assert_uint_lt(mallinfo2().uordblks, before + (size_t)200 * 32);
}
