/* Each of these fails if the wait before a compute, or the one after it, is taken out. */
#include "devices.h"

#include <pthread.h>

static oph_call_options *slowly(const char *where)
{
    static _Thread_local oph_attr rounds;
    static _Thread_local oph_call_options options;
    rounds = (oph_attr)INT_ATTR("rounds", many_rounds());
    options = *OPH_CALL_OPTIONS(.device = where, .attrs = &rounds, .n_attrs = 1);
    return &options;
}

TEST_EACH(a_call_ends_only_when_its_work_has, 4)
{
    start(NULL);
    const char *op = _i & 1 ? "aside" : "late", *where = _i & 2 ? device : "cpu";
    for (int round = 0; round < 2; round++) {
        oph_tensor *x = filled("cpu", OPH_INT32, SHAPE(16));
        const oph_tensor *expected = call(op, INPUTS(x), slowly("cpu"));
        REQUIRE_SAME(call(op, INPUTS(copy_to(where, x)), slowly(device)), expected);
    }
}

/* Nothing orders the op's own stream after the upload of its input, or the fill of its output. */
TEST(an_op_starts_only_when_its_tensors_are_ready)
{
    setenv("STANDIN_DELAY_US", "20000", 1);
    start(NULL);
    for (int round = 0; round < 3; round++) {
        oph_tensor *x = filled("cpu", OPH_INT32, SHAPE(4 << 20));
        REQUIRE_SAME(call("aside", INPUTS(x), OPH_CALL_OPTIONS(.device = device)),
                     call("aside", INPUTS(x), NULL));
    }
}

TEST(a_submitted_call_sees_what_the_one_before_it_wrote)
{
    start(NULL);
    oph_tensor *x = filled("cpu", OPH_INT32, SHAPE(1)), *chain[3];
    const oph_tensor *expected =
        call("aside", INPUTS(call("late", INPUTS(x), slowly("cpu"))), slowly("cpu"));
    for (size_t i = 0; i < COUNT(chain); i++)
        chain[i] = copy_to(device, x);
    oph_call *calls[2];
    for (int i = 0; i < 2; i++)
        REQUIRE_OK(oph_submit(test_bind(host, i ? "aside" : "late"), INPUTS(chain[i]),
                              &chain[i + 1], 1, slowly(NULL), &calls[i], &err));
    for (int i = 0; i < 2; i++)
        REQUIRE_OK(oph_wait(calls[i], NULL, &err));
    REQUIRE_SAME(chain[2], expected);
}

static void *call_often(void *op)
{
    oph_error error;
    for (int32_t x = gettid() * 100, end = x + 100; x < end; x++) {
        int32_t y = 0;
        oph_tensor input = oph_tensor_wrap(&x, OPH_INT32, SHAPE(1));
        oph_tensor output = oph_tensor_wrap(&y, OPH_INT32, SHAPE(1));
        REQUIRE(oph_execute(op, INPUTS(&input), &(oph_tensor *){&output}, 1,
                            OPH_CALL_OPTIONS(.device = device), &error) == OPH_OK,
                "%s", error.message);
        REQUIRE(y == x, "%d came back as %d", x, y);
    }
    return NULL;
}

TEST(threads_each_get_their_own_results)
{
    start(NULL);
    pthread_t threads[6];
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_create(&threads[i], NULL, call_often, test_bind(host, i & 1 ? "aside" : "late"));
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
}

TEST(stats_tell_transfer_from_compute)
{
    start(NULL);
    oph_tensor *x = filled(device, OPH_INT32, SHAPE(1024)),
               *y = filled(device, OPH_INT32, SHAPE(1));
    for (int round = 0; round < 2; round++)
        REQUIRE_OK(try_call("late", INPUTS(x), slowly(NULL), &y));
    REQUIRE(figure("late", "compute_seconds") > 0, "the kernel took no time");
    REQUIRE(figure("late", "copied_bytes") == 0, "a tensor on the device was copied");
    const double before = figure("late", "transfer_seconds");
    /* Even a device that shares the host's memory needs a copy of what is not aligned. */
    char *base = filled("cpu", OPH_INT32, SHAPE(1 << 20))->data;
    oph_tensor skewed = oph_tensor_wrap(base + 4, OPH_INT32, SHAPE(1 << 19));
    call("late", INPUTS(&skewed), OPH_CALL_OPTIONS(.device = device));
    REQUIRE(figure("late", "transfer_seconds") > before, "the copy took no time");
}
