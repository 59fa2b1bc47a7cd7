/* Tensors and streams that are the caller's own, as a framework's are. */
#include "devices.h"

#include <stdatomic.h>
#include <sys/stat.h>

#define LENGTH 4096
#define BYTES (LENGTH * sizeof(int32_t))

const char *const device = "cuda";
static oph_cu_stream side;

void device_prepare(void)
{
    use_cuda();
    oph_cu_context context;
    CU(cuInit, 0);
    CU(cuDevicePrimaryCtxRetain, &context, 0);
    CU(cuCtxSetCurrent, context);
    CU(cuStreamCreate, &side, OPH_CU_STREAM_NON_BLOCKING);
}

/* A copy that lies in the middle of an allocation that ophost did not make. */
static oph_tensor foreign(const oph_tensor *values)
{
    oph_cu_pointer block;
    CU(cuMemAlloc_v2, &block, 3 * BYTES);
    oph_tensor tensor = *values;
    tensor.data = (char *)(uintptr_t)block + BYTES;
    tensor.device = (oph_device){OPH_DEVICE_CUDA, 0};
    REQUIRE_OK(oph_tensor_copy(host, &tensor, values, NULL, &err));
    return tensor;
}

static void pause_stream(void *microseconds)
{
    usleep((useconds_t)(uintptr_t)microseconds);
}

static void count(uint64_t counts[STANDIN_COUNTS])
{
    ((__typeof__(standin_counts) *)dlsym(cuda_library, "standin_counts"))(counts);
}

TEST_EACH(a_foreign_tensor_is_copied_once_on_the_device_or_lent_by_choice, 2)
{
    const bool lends = _i;
    if (lends && !is_real_gpu()) {
        mkdir("ipc", 0700);
        setenv("STANDIN_IPC_DIR", test_path("ipc"), 1);
        setenv("OPHOST_SANDBOX", "off", 1);
    }
    start(NULL);
    oph_tensor *values = filled("cpu", OPH_FLOAT32, SHAPE(LENGTH));
    oph_tensor x = foreign(values), y = foreign(values);
    uint64_t before[STANDIN_COUNTS] = {0}, after[STANDIN_COUNTS] = {0};
    if (!is_real_gpu())
        count(before);
    REQUIRE_OK(
        try_call("affine", INPUTS(&x), OPH_CALL_OPTIONS(.cuda_ipc = lends), &(oph_tensor *){&y}));
    if (!is_real_gpu()) {
        count(after);
        REQUIRE(after[STANDIN_UPLOADED] == before[STANDIN_UPLOADED] &&
                    after[STANDIN_DOWNLOADED] == before[STANDIN_DOWNLOADED],
                "it went through the host");
        REQUIRE(after[STANDIN_COPIED] - before[STANDIN_COPIED] == (lends ? 0 : 2 * BYTES),
                "%lu bytes were copied", after[STANDIN_COPIED] - before[STANDIN_COPIED]);
    }
    REQUIRE(figure("affine", "copied_bytes") == (lends ? 0 : 2 * BYTES), "%g bytes were counted",
            figure("affine", "copied_bytes"));
    REQUIRE_SAME(&y, call("affine", INPUTS(values), NULL));
    REQUIRE_SAME(&x, values);
}

TEST_EACH(an_op_comes_after_the_callers_stream, 4)
{
    start(NULL);
    oph_tensor *values = filled("cpu", OPH_INT32, SHAPE(LENGTH));
    oph_tensor x = _i & 1 ? foreign(values) : *copy_to(device, values);
    oph_cu_stream stream = _i & 2 ? side : NULL;
    call("late", INPUTS(&x), NULL);
    CU(cuLaunchHostFunc, stream, pause_stream, (void *)100000);
    CU(cuMemsetD32Async, (uintptr_t)x.data, 77777, LENGTH, stream);
    REQUIRE_SAME(call("late", INPUTS(&x), OPH_CALL_OPTIONS(.stream = stream)),
                 numbers("cpu", 1, (int32_t[]){77777}));
    REQUIRE(figure("late", "wait_seconds") > 0, "the wait was not counted");
}

static atomic_bool may_go_on;

static void hold_stream(__attribute__((unused)) void *nothing)
{
    WAIT_UNTIL(may_go_on);
}

TEST(a_deadline_ends_the_wait_for_the_callers_stream)
{
    start(NULL);
    oph_tensor *x = numbers(device, 1, (int32_t[]){4});
    call("late", INPUTS(x), NULL);
    CU(cuLaunchHostFunc, side, hold_stream, NULL);
    REQUIRE_ERROR(
        try_call("late", INPUTS(x), OPH_CALL_OPTIONS(.stream = side, .timeout_s = 0.05), NULL),
        OPH_TIMEOUT, "caller's stream");
    may_go_on = true;
    REQUIRE_SAME(call("late", INPUTS(x), OPH_CALL_OPTIONS(.stream = side)), x);
}

TEST(a_tensor_that_was_freed_makes_no_call_wait_for_another_stream)
{
    start(NULL);
    oph_tensor *x = filled(device, OPH_FLOAT32, SHAPE(LENGTH)), *freed;
    const oph_tensor *expected = copy_to("cpu", call("affine", INPUTS(x), NULL));
    REQUIRE_OK(oph_tensor_new_on(host, device, OPH_FLOAT32, SHAPE(LENGTH), &freed, &err));
    CU(cuLaunchHostFunc, side, hold_stream, NULL);
    oph_tensor_free(freed);
    const oph_tensor *y = call("affine", INPUTS(x), NULL);
    may_go_on = true;
    REQUIRE_SAME(y, expected);
}

TEST(a_result_that_is_freed_lasts_until_its_stream_has_read_it)
{
    start(NULL);
    oph_tensor *x = filled(device, OPH_FLOAT32, SHAPE(LENGTH)), *y = NULL;
    oph_tensor *other = filled(device, OPH_FLOAT32, SHAPE(LENGTH)), *saved = copy_to(device, x);
    const oph_tensor *expected = call("affine", INPUTS(x), NULL);
    REQUIRE_OK(oph_execute(test_bind(host, "affine"), INPUTS(x), &y, 1,
                           OPH_CALL_OPTIONS(.stream = side), &err));
    CU(cuLaunchHostFunc, side, pause_stream, (void *)200000);
    CU(cuMemcpyDtoDAsync_v2, (uintptr_t)saved->data, (uintptr_t)y->data, BYTES, side);
    oph_tensor_free(y);
    for (int round = 0; round < 3; round++)
        call("affine", INPUTS(other), NULL);
    CU(cuStreamSynchronize, side);
    REQUIRE_SAME(saved, expected);
}

TEST(a_call_during_graph_capture_is_refused)
{
    start(NULL);
    oph_tensor *x = numbers(device, 1, (int32_t[]){4});
    struct CUgraph_st *graph;
    CU(cuStreamBeginCapture_v2, side, 0);
    REQUIRE_ERROR(try_call("late", INPUTS(x), OPH_CALL_OPTIONS(.stream = side), NULL),
                  OPH_INVALID_ARGUMENT, "graph");
    CU(cuStreamEndCapture, side, &graph);
    REQUIRE_SAME(call("late", INPUTS(x), OPH_CALL_OPTIONS(.stream = side)), x);
}

TEST(an_illegal_access_leaves_the_callers_context_whole)
{
    start(NULL);
    oph_tensor *values = numbers("cpu", 2, (int32_t[]){INT32_MAX, 0}), x = foreign(values);
    REQUIRE_ERROR(try_call("reckless", INPUTS(&x), NULL, NULL), OPH_OP_CRASHED, "illegal");
    CU(cuCtxSynchronize);
    REQUIRE_SAME(&x, values);
}

TEST(two_gpus_serve_in_turn_and_the_callers_stays_current)
{
    start(NULL);
    int n_gpus, current;
    CU(cuDeviceGetCount, &n_gpus);
    if (n_gpus < 2)
        return test_skip("there is only one GPU");
    oph_tensor *x = filled("cpu", OPH_FLOAT32, SHAPE(100));
    oph_tensor *there[] = {copy_to("cuda:0", x), copy_to("cuda:1", x)};
    for (int round = 0; round < 4; round++) {
        oph_tensor *y = call("affine", INPUTS(there[round % 2]), NULL);
        REQUIRE(y->device.device_id == round % 2, "it is on cuda:%d", y->device.device_id);
        REQUIRE_SAME(y, call("affine", INPUTS(x), NULL));
    }
    REQUIRE_ERROR(try_call("affine", INPUTS(there[0], there[1]), NULL, NULL), OPH_INVALID_ARGUMENT,
                  "cuda:1");
    CU(cuCtxGetDevice, &current);
    REQUIRE(current == 0, "the caller is on cuda:%d", current);
}

TEST(memory_that_is_freed_serves_again_on_a_small_gpu)
{
    setenv("STANDIN_MEMORY_MIB", "64", 1);
    start(NULL);
    for (int64_t size = 20; size < 50; size += 3) {
        oph_tensor *x = NULL, *y = NULL;
        REQUIRE_OK(oph_tensor_new_on(host, device, OPH_INT32, SHAPE(size << 18), &x, &err));
        REQUIRE_OK(oph_execute(test_bind(host, "late"), INPUTS(x), &y, 1, NULL, &err));
        oph_tensor_free(x);
        oph_tensor_free(y);
    }
}

TEST(a_forked_child_is_refused_the_gpu_and_keeps_the_cpu)
{
    start(NULL);
    oph_tensor *x = numbers(device, 1, (int32_t[]){4});
    call("late", INPUTS(x), NULL);
    pid_t child = fork();
    if (child == 0) {
        REQUIRE_ERROR(try_call("late", INPUTS(x), NULL, NULL), OPH_UNAVAILABLE, "fork");
        oph_tensor *y = numbers("cpu", 1, (int32_t[]){6});
        REQUIRE_SAME(call("late", INPUTS(y), NULL), y);
        _exit(0);
    }
    REQUIRE(test_wait(child) == 0, "the child failed");
    REQUIRE_SAME(call("late", INPUTS(x), NULL), x);
}
