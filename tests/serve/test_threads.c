/* Many threads and many clients, the worker's pool, and rest. */
#include "support/daemon.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

static _Thread_local oph_error err;

static void run_threads(size_t count, void *(*body)(void *), void *arg)
{
    pthread_t threads[16];
    for (size_t i = 0; i < count; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, body, arg), 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void *echo_many(void *op)
{
    for (int64_t i = 0, base = gettid() * INT64_C(1000); i < 200; i++)
        REQUIRE(test_result(op, base + i) == base + i, "two calls ran side by side");
    return NULL;
}

TEST(calls_are_serial_unless_the_op_is_reentrant)
{
    run_threads(16, echo_many, test_bind(test_connect_private(TEST_OPS), "alone"));
}

static void *meet_the_others(void *op)
{
    test_result(op, 16);
    return NULL;
}

TEST(calls_of_a_reentrant_op_overlap)
{
    oph_op *meet = test_bind(test_connect_private(TEST_OPS), "meet");
    run_threads(16, meet_the_others, meet);
    ck_assert_int_eq(test_result(meet, 0), 17);
}

/* Binds, builds variants, allocates and trims while other threads do the same. */
static void *use_everything(void *connection)
{
    oph_op *reverse = test_bind(connection, "reverse");
    uint64_t seed = (uint64_t)gettid();
    const oph_dtype dtypes[] = {OPH_UINT8, OPH_INT16, OPH_FLOAT32, OPH_INT64};
    for (int round = 0; round < 500; round++) {
        int64_t count = 1 + (int64_t)(test_random(&seed) % 5000);
        oph_tensor *x, *y = NULL;
        REQUIRE_OK(oph_tensor_new(connection, dtypes[round % 4], 1, &count, &x, &err));
        size_t size = (size_t)count * x->dtype.bits / 8;
        memset(x->data, (int)(test_random(&seed) & 0x7f), size);
        REQUIRE_OK(oph_execute(reverse, INPUTS(x), &y, 1, NULL, &err));
        REQUIRE(memcmp(x->data, y->data, size) == 0, "round %d gave wrong bytes", round);
        oph_tensor_free(x);
        oph_tensor_free(y);
        if (round % 50 == 0)
            oph_trim(connection);
    }
    return NULL;
}

TEST(threads_share_a_connection)
{
    run_threads(8, use_everything, test_connect_private(TEST_OPS));
}

static void *be_a_client(__attribute__((unused)) void *arg)
{
    oph_op *count = test_bind(test_connect(), "count");
    for (int64_t i = 1; i <= 3000; i++)
        REQUIRE(test_result(count, 1) == i, "a connection saw another's state");
    return NULL;
}

TEST(more_clients_than_cores_each_have_their_own_worker)
{
    START_DAEMON("--plugins", TEST_OPS);
    run_threads(12, be_a_client, NULL);
    ck_assert_uint_eq(json_array_size(json_object_get(test_status(test_connect()), "workers")), 12);
}

TEST(a_parallel_loop_covers_each_item_once)
{
    START_DAEMON("--plugins", TEST_OPS, "--threads", "5");
    oph_connection *connection = test_connect();
    oph_op *parallel = test_bind(connection, "parallel");
    ck_assert_int_eq(test_result(test_bind(connection, "threads"), 0), 5);
    for (int64_t count = 0; count < 2000000; count += 1 + count / 8)
        REQUIRE(test_result(parallel, count) == count, "a loop of %lld", (long long)count);
    const char *status = test_read(
        test_format("/proc/%d/status", (int)test_result(test_bind(connection, "pid"), 0)), NULL);
    /* Its own two, the lane's, and four helpers; a sanitizer may add one. */
    ck_assert_int_ge(strtol(strstr(status, "Threads:") + strlen("Threads:"), NULL, 10), 7);
}

TEST(the_pool_follows_the_cpus_that_may_be_used)
{
    test_keep_to_one_cpu();
    oph_connection *connection = test_connect_private(TEST_OPS);
    ck_assert_int_eq(test_result(test_bind(connection, "threads"), 0), 1);
    run_threads(2, echo_many, test_bind(connection, "alone"));
}

#ifndef __SANITIZE_THREAD__ /* which has a thread that never rests */
static bool rests(json_int_t pid)
{
    clockid_t clock;
    struct timespec before, after;
    ck_assert_int_eq(clock_getcpuclockid((pid_t)pid, &clock), 0);
    clock_gettime(clock, &before);
    usleep(300000);
    clock_gettime(clock, &after);
    return before.tv_sec == after.tv_sec && before.tv_nsec == after.tv_nsec;
}

TEST(nothing_spins_at_rest)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    ck_assert_int_eq(test_result(test_bind(connection, "parallel"), 100000), 100000);
    json_int_t worker = test_result(test_bind(connection, "pid"), 0);
    json_int_t daemon = json_integer_value(json_object_get(test_status(connection), "pid"));
    WAIT_UNTIL(rests(worker));
    WAIT_UNTIL(rests(daemon));
}

TEST(a_hint_wakes_the_worker_for_its_time_only)
{
    oph_op *pid = test_bind(test_connect_private(TEST_OPS), "pid");
    json_int_t worker = test_result(pid, 0);
    WAIT_UNTIL(rests(worker));
    REQUIRE_OK(oph_op_wake(pid, 60, &err));
    ck_assert(!rests(worker) && test_result(pid, 0) == worker && !rests(worker) && !rests(worker));
    REQUIRE_OK(oph_op_wake(pid, 0.01, &err));
    WAIT_UNTIL(rests(worker));
    REQUIRE_ERROR(oph_op_wake(pid, NAN, &err), OPH_INVALID_ARGUMENT, "0 or more seconds");
}

TEST(a_worker_on_a_spare_core_spins_after_a_crash_and_until_its_op_is_freed)
{
    oph_op *pid;
    oph_connection *connection = test_connect_private(TEST_OPS);
    REQUIRE_OK(oph_bind(connection, "pid", NULL, 0, &pid, &err));
    REQUIRE_OK(oph_op_wake(pid, INFINITY, &err));
    json_int_t first = test_result(pid, 0);
    kill((pid_t)first, SIGKILL);
    WAIT_UNTIL(kill((pid_t)first, 0) != 0);
    json_int_t second = test_result(pid, 0);
    ck_assert(second != first && !rests(second) && !rests(second));
    oph_op_free(pid);
    WAIT_UNTIL(rests(second));
}
#endif
