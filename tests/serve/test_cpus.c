/* Which CPUs a worker's threads may use, while they sleep and while an op runs. */
#include "support/daemon.h"

#include <glob.h>
#include <sched.h>

#define REST_US 3000

struct scene {
    oph_op *cpus; /* counts those that its thread may use */
    int64_t worker;
    cpu_set_t all, others; /* others: all but the caller's */
};

/* The worker may use every CPU, and the caller keeps to one. */
static bool set_scene(struct scene *scene)
{
    ck_assert_int_eq(sched_getaffinity(0, sizeof scene->all, &scene->all), 0);
    if (CPU_COUNT(&scene->all) < 2) {
        test_skip("there is only one CPU");
        return false;
    }
    oph_connection *connection = test_connect_private(TEST_OPS);
    scene->worker = test_result(test_bind(connection, "pid"), 0);
    scene->cpus = test_bind(connection, "cpus");
    int cpu = test_keep_to_one_cpu();
    scene->others = scene->all;
    CPU_CLR(cpu, &scene->others);
    return true;
}

/* The thread that can use none of the other CPUs, or 0. */
static pid_t tied_thread(const struct scene *scene)
{
    glob_t threads;
    pid_t tied = 0;
    ck_assert_int_eq(glob(test_format("/proc/%d/task/*", (int)scene->worker), 0, NULL, &threads),
                     0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        cpu_set_t cpus;
        pid_t thread = (pid_t)strtol(strrchr(threads.gl_pathv[i], '/') + 1, NULL, 10);
        if (sched_getaffinity(thread, sizeof cpus, &cpus) != 0)
            continue;
        CPU_AND(&cpus, &cpus, &scene->others);
        tied = CPU_COUNT(&cpus) ? tied : thread;
    }
    globfree(&threads);
    return tied;
}

static pid_t call_rarely_until_tied(const struct scene *scene)
{
    pid_t tied = 0;
    while (!tied) {
        ck_assert_int_eq(test_result(scene->cpus, 0), CPU_COUNT(&scene->all));
        usleep(REST_US);
        tied = tied_thread(scene);
    }
    return tied;
}

TEST(a_lane_sleeps_on_its_callers_cpu_and_its_op_has_them_all)
{
    struct scene scene;
    if (!set_scene(&scene))
        return;
    for (int burst = 0; burst < 5; burst++) {
        call_rarely_until_tied(&scene);
        for (int call = 0; call < 200; call++)
            REQUIRE(test_result(scene.cpus, 0) == CPU_COUNT(&scene.all), "call %d was tied", call);
    }
}

TEST(cpus_that_are_set_while_a_lane_sleeps_hold)
{
    struct scene scene;
    if (!set_scene(&scene))
        return;
    pid_t lane = call_rarely_until_tied(&scene);
    ck_assert_int_eq(sched_setaffinity(lane, sizeof scene.others, &scene.others), 0);
    for (int call = 0; call < 10; call++, usleep(REST_US))
        ck_assert_int_eq(test_result(scene.cpus, 0), CPU_COUNT(&scene.others));
}
