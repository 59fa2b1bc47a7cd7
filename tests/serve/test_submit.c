/* Submitted calls: their order, what they keep, and how they are waited for. */
#include "support/daemon.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>

static _Thread_local oph_error err;

static oph_call *submit(oph_op *op, int64_t argument)
{
    oph_tensor x = oph_tensor_wrap(&argument, OPH_INT64, 0, NULL);
    oph_call *call = NULL;
    REQUIRE_OK(oph_submit(op, INPUTS(&x), NULL, 1, NULL, &call, &err));
    return call;
}

static int64_t finish(oph_call *call)
{
    oph_tensor *y = NULL;
    REQUIRE_OK(oph_wait(call, &y, &err));
    int64_t result = *(int64_t *)y->data;
    oph_tensor_free(y);
    return result;
}

TEST_EACH(more_calls_than_slots_run_in_order, 2)
{
    oph_op *count = test_bind(test_connect_private(TEST_OPS), "count");
    static oph_call *calls[1000];
    for (size_t i = 0; i < COUNT(calls); i++)
        calls[i] = submit(count, 1);
    for (size_t i = 0; i < COUNT(calls); i++) {
        size_t at = _i ? COUNT(calls) - 1 - i : i;
        ck_assert_int_eq(finish(calls[at]), (int64_t)at + 1);
    }
}

TEST(a_call_keeps_what_the_caller_lets_go_of)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_call *blocker = submit(test_bind(connection, "sleep_ms"), 100), *call;
    oph_op *add;
    oph_tensor *a, *sum = NULL;
    float ordinary[500];
    REQUIRE_OK(oph_bind(connection, "add", NULL, 0, &add, &err));
    REQUIRE_OK(oph_tensor_new(connection, OPH_FLOAT32, SHAPE(500), &a, &err));
    for (int i = 0; i < 500; i++)
        ordinary[i] = ((float *)a->data)[i] = (float)i;
    oph_tensor b = oph_tensor_wrap(ordinary, OPH_FLOAT32, SHAPE(500));
    REQUIRE_OK(oph_submit(add, INPUTS(a, &b), NULL, 1, NULL, &call, &err));

    oph_op_free(add);
    oph_tensor_free(a);
    memset(ordinary, 0xff, sizeof ordinary);
    memset(test_shared(connection, OPH_FLOAT32, SHAPE(500))->data, 0xff, sizeof ordinary);
    REQUIRE_OK(oph_wait(call, &sum, &err));
    for (int i = 0; i < 500; i++)
        ck_assert_float_eq(((float *)sum->data)[i], (float)(2 * i));
    oph_tensor_free(sum);
    finish(blocker);
}

TEST(a_shared_tensor_carries_results_from_call_to_call)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *add = test_bind(connection, "add");
    oph_tensor *x = test_shared(connection, OPH_FLOAT32, SHAPE(100));
    for (int i = 0; i < 100; i++)
        ((float *)x->data)[i] = 1;
    oph_call *calls[10];
    for (size_t i = 0; i < COUNT(calls); i++)
        REQUIRE_OK(oph_submit(add, INPUTS(x, x), &x, 1, NULL, &calls[i], &err));
    for (size_t i = 0; i < COUNT(calls); i++)
        REQUIRE_OK(oph_wait(calls[i], NULL, &err));
    ck_assert_float_eq(((float *)x->data)[99], 1024);
}

TEST(one_calls_failure_is_its_own)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *count = test_bind(connection, "count");
    oph_call *first = submit(count, 1), *bad = submit(test_bind(connection, "fail"), 1);
    ck_assert_int_eq(finish(submit(count, 1)), 2);
    REQUIRE_ERROR(oph_wait(bad, NULL, &err), OPH_OP_FAILED, "out of luck");
    ck_assert_int_eq(finish(first), 1);
}

TEST(a_wait_that_runs_out_leaves_the_call_running)
{
    oph_op *meet = test_bind(test_connect_private(TEST_OPS), "meet");
    oph_call *call = submit(meet, 2);
    ck_assert(!oph_call_done(call, 0) && !oph_call_done(call, 0.02));
    test_result(meet, 2);
    ck_assert(oph_call_done(call, INFINITY));
    ck_assert_int_le(finish(call), 2);
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

TEST(an_event_loop_drives_calls_by_the_fd_alone)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *count = test_bind(connection, "count"), *meet = test_bind(connection, "meet");
    int fd;
    REQUIRE_OK(oph_poll_fd(connection, &fd, &err));
    ck_assert(!is_readable(fd, 0));
    oph_call *blocker = submit(meet, 2), *calls[300];
    for (size_t i = 0; i < COUNT(calls); i++)
        calls[i] = submit(count, 1);
    ck_assert(!is_readable(fd, 20));
    ck_assert_uint_eq(oph_poll(connection), 0);

    test_result(meet, 2);
    do
        ck_assert(is_readable(fd, -1));
    while (oph_poll(connection) < COUNT(calls) + 1);
    finish(blocker);
    for (size_t i = 0; i < COUNT(calls); i++)
        ck_assert_int_eq(finish(calls[i]), (int64_t)i + 1);
    while (is_readable(fd, 20)) /* it must go quiet */
        ck_assert_uint_eq(oph_poll(connection), 0);
}

static void *submit_and_wait(void *op)
{
    for (int64_t round = 0; round < 100; round++) {
        oph_call *calls[20];
        int64_t base = gettid() * INT64_C(100000) + round * 100;
        for (int64_t i = 0; i < 20; i++)
            calls[i] = submit(op, base + i);
        for (int64_t i = 0; i < 20; i++)
            REQUIRE(finish(calls[i]) == base + i, "a thread got another's result");
    }
    return NULL;
}

TEST(threads_submit_and_wait_side_by_side)
{
    oph_op *alone = test_bind(test_connect_private(TEST_OPS), "alone");
    pthread_t threads[6];
    for (size_t i = 0; i < COUNT(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, submit_and_wait, alone), 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

TEST(disconnecting_ends_the_calls_that_are_left)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *meet = test_bind(connection, "meet");
    oph_call *endless = submit(meet, 99), *behind = submit(meet, 0);
    ck_assert(!oph_call_done(endless, 0.05));
    test_disconnect(connection);
    REQUIRE_ERROR(oph_wait(behind, NULL, &err), OPH_UNAVAILABLE, "closed");
    REQUIRE_ERROR(oph_wait(endless, NULL, &err), OPH_UNAVAILABLE, "closed");
}
