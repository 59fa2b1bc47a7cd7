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

enum {
    N_VECTORS = 4,
    LENGTH = 100
};

/* An add between parts of the vectors, in the calls and in the model alike. */
static oph_call *submit_step(oph_op *add, oph_tensor **vectors, float model[][LENGTH],
                             uint64_t seed)
{
    int kind = (int)(test_random(&seed) % 8);
    int64_t count = 1 + (int)(test_random(&seed) % (LENGTH / 2)), step = kind == 0 ? 2 : 1;
    int a = (int)(test_random(&seed) % N_VECTORS), b = (int)(test_random(&seed) % N_VECTORS),
        c = (int)(test_random(&seed) % N_VECTORS);
    float ordinary[LENGTH], sums[LENGTH];
    for (int i = 0; i < count; i++) {
        ordinary[i] = (float)(test_random(&seed) % 100);
        sums[i] = kind >= 6 ? 2 * ordinary[i] : model[a][i * step] + model[b][i];
    }
    memcpy(model[c], sums, (size_t)count * sizeof(float));
    oph_tensor x = oph_tensor_wrap(kind >= 6 ? ordinary : vectors[a]->data, OPH_FLOAT32, 1, &count);
    oph_tensor y = oph_tensor_wrap(kind >= 6 ? ordinary : vectors[b]->data, OPH_FLOAT32, 1, &count);
    oph_tensor sum = oph_tensor_wrap(vectors[c]->data, OPH_FLOAT32, 1, &count);
    x.strides = &step;
    oph_call *call = NULL;
    REQUIRE_OK(oph_submit(add, INPUTS(&x, &y), (oph_tensor *[]){&sum}, 1, NULL, &call, &err));
    return call;
}

/* Calls that go at once, repeats, views and copies, with some posted again after a crash. */
TEST_EACH(every_kind_of_call_sees_what_those_before_it_wrote, 2)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *add = test_bind(connection, "add"), *crash = test_bind(connection, "crash");
    oph_tensor *vectors[N_VECTORS];
    float model[N_VECTORS][LENGTH];
    for (int k = 0; k < N_VECTORS; k++) {
        vectors[k] = test_shared(connection, OPH_FLOAT32, SHAPE(LENGTH));
        for (int i = 0; i < LENGTH; i++)
            model[k][i] = ((float *)vectors[k]->data)[i] = (float)(k + i);
    }
    uint64_t seed = 1, step_seed = 0;
    for (int round = 0; round < (_i ? 12 : 300); round++) {
        oph_call *crashing = _i && round % 4 == 3 ? submit(crash, 1) : NULL, *calls[80];
        int count = 1 + (int)(test_random(&seed) % COUNT(calls));
        for (int i = 0; i < count; i++) {
            step_seed = test_random(&seed) % 3 ? test_random(&seed) : step_seed;
            calls[i] = submit_step(add, vectors, model, step_seed);
        }
        if (crashing)
            REQUIRE_ERROR(oph_wait(crashing, NULL, &err), OPH_OP_CRASHED, "SIGABRT");
        for (int i = 0; i < count; i++)
            REQUIRE_OK(oph_wait(calls[i], NULL, &err));
        for (int k = 0; k < N_VECTORS; k++)
            ck_assert_mem_eq(vectors[k]->data, model[k], sizeof model[k]);
    }
}

TEST(a_wrong_call_on_shared_tensors_is_refused_when_it_is_submitted)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *add = test_bind(connection, "add");
    oph_tensor *x = test_shared(connection, OPH_FLOAT32, SHAPE(8));
    oph_tensor *sum = test_shared(connection, OPH_FLOAT32, SHAPE(8));
    oph_tensor wrong[] = {oph_tensor_wrap(x->data, OPH_INT32, SHAPE(8)),
                          oph_tensor_wrap(x->data, OPH_FLOAT32, SHAPE(7)),
                          oph_tensor_wrap(x->data, OPH_FLOAT32, 1, NULL)};
    for (size_t k = 0; k < COUNT(wrong); k++) {
        oph_call *call;
        for (int i = 0; i < 3; i++) {
            REQUIRE_OK(oph_submit(add, INPUTS(x, x), &sum, 1, NULL, &call, &err));
            REQUIRE_OK(oph_wait(call, NULL, &err));
        }
        REQUIRE_ERROR(oph_submit(add, INPUTS(x, &wrong[k]), &sum, 1, NULL, &call, &err),
                      OPH_INVALID_ARGUMENT, "\"b\"");
    }
}

TEST_EACH(a_repeated_call_has_its_strings_in_every_slot, 2)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_attr attrs[] = {{"count", OPH_ATTR_INT, {.i = 1}}, {"label", OPH_ATTR_STR, {.s = "bound"}}};
    oph_op *describe;
    REQUIRE_OK(oph_bind(connection, "describe", attrs, _i ? 2 : 1, &describe, &err));
    oph_tensor *x = test_shared(connection, OPH_FLOAT32, SHAPE(8));
    oph_tensor *text = test_shared(connection, OPH_UINT8, SHAPE(256));
    for (int i = 0; i < 200; i++) {
        oph_call *call;
        memset(text->data, 0, 256);
        REQUIRE_OK(oph_submit(describe, INPUTS(x), &text, 1, NULL, &call, &err));
        REQUIRE_OK(oph_wait(call, NULL, &err));
        REQUIRE(strstr(text->data, _i ? "bound" : "plain"), "call %d: %s", i, (char *)text->data);
    }
    oph_op_free(describe);
}

TEST(a_call_that_is_late_already_leaves_the_worker_unharmed)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *count = test_bind(connection, "count");
    oph_tensor *one = test_shared(connection, OPH_INT64, 0, NULL);
    *(int64_t *)one->data = 1;
    for (int64_t i = 1; i <= 5000; i++) {
        ck_assert_int_eq(finish(submit(count, 1)), i);
        oph_call *call;
        REQUIRE_OK(oph_submit(count, INPUTS(one), NULL, 1, OPH_CALL_OPTIONS(.timeout_s = 1e-9),
                              &call, &err));
        REQUIRE_ERROR(oph_wait(call, NULL, &err), OPH_TIMEOUT, "before it started");
    }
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
