/* Ops for tests. */
#include <ophost/op.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))
#define SCALAR_OP(name) EXPORT int name(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *y)
#define ARGUMENT (*(const int64_t *)x->data)
#define RESULT (*(int64_t *)y->data)

EXPORT int add(UNUSED oph_context *ctx, const oph_tensor *a, const oph_tensor *b, oph_tensor *sum)
{
    for (int64_t i = 0, n = oph_size(a); i < n; i++)
        ((float *)sum->data)[i] = ((const float *)a->data)[i] + ((const float *)b->data)[i];
    return 0;
}

static bool keeps_promises(const oph_tensor *tensor)
{
    int64_t stride = 1;
    for (int32_t i = tensor->ndim; i-- > 0; stride *= tensor->shape[i])
        if (tensor->strides[i] != stride && oph_size(tensor))
            return false;
    return tensor->data && (uintptr_t)tensor->data % (tensor->dtype.bits / 8) == 0 &&
           tensor->byte_offset == 0 && tensor->device.device_type == OPH_DEVICE_CPU;
}

/* The elements from last to first, which goes wrong if y lies over x. */
EXPORT int reverse(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    if (!keeps_promises(x) || !keeps_promises(y))
        return oph_fail(ctx, "a tensor is not as op.h promises");
    size_t size = x->dtype.bits / 8, count = (size_t)oph_size(x);
    for (size_t i = 0; i < count; i++)
        memmove((char *)y->data + i * size, (const char *)x->data + (count - 1 - i) * size, size);
    return 0;
}

EXPORT int ends(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *first, oph_tensor *last,
                oph_tensor *count)
{
    const uint8_t *bytes = x->data;
    *(uint8_t *)first->data = bytes[0];
    *(uint8_t *)last->data = bytes[x->shape[0] - 1];
    *(int64_t *)count->data = x->shape[0];
    return 0;
}

EXPORT int two(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *a, oph_tensor *b)
{
    for (int64_t i = 0; i < x->shape[0]; i++) {
        ((float *)a->data)[i] = ((const float *)x->data)[i] + 1;
        ((float *)b->data)[i] = ((const float *)x->data)[i] * 2;
    }
    return 0;
}

/* Where the worker sees x. */
SCALAR_OP(where)
{
    RESULT = (int64_t)(intptr_t)x->data;
    return 0;
}

EXPORT int describe(UNUSED oph_context *ctx, const oph_tensor *x, oph_tensor *text, int64_t count,
                    double scale, bool flag, const char *label)
{
    snprintf(text->data, 256, "%lld %lld %g %d %zu %.100s", x ? (long long)x->shape[0] : -1LL,
             (long long)count, scale, flag, strlen(label), label);
    return 0;
}

EXPORT int fill(UNUSED oph_context *ctx, oph_tensor *y)
{
    for (int64_t i = 0; i < oph_size(y); i++)
        ((int64_t *)y->data)[i] = i;
    return 0;
}

SCALAR_OP(pid)
{
    RESULT = getpid() + ARGUMENT;
    return 0;
}

/* How many CPUs this thread may use. */
SCALAR_OP(cpus)
{
    cpu_set_t allowed;
    int status = sched_getaffinity(0, sizeof allowed, &allowed);
    RESULT = CPU_COUNT(&allowed) + ARGUMENT;
    return status;
}

/* The sum of the arguments that this worker has seen. */
SCALAR_OP(count)
{
    static int64_t total;
    RESULT = total += ARGUMENT;
    return 0;
}

/* Echoes, and then spoils the description of its output. */
SCALAR_OP(scribble)
{
    RESULT = ARGUMENT + y->ndim;
    memset(y, 0x55, sizeof *y);
    return 0;
}

/* Passes its argument through static scratch, so that calls side by side spoil each other. */
SCALAR_OP(alone)
{
    static volatile int64_t scratch;
    scratch = ARGUMENT;
    usleep(20);
    RESULT = scratch;
    return 0;
}

/* Returns once that many calls are inside it together. */
SCALAR_OP(meet)
{
    static _Atomic int64_t arrived;
    RESULT = ++arrived;
    while (arrived < ARGUMENT)
        usleep(100);
    return 0;
}

struct marks {
    _Atomic uint8_t *visits;
    _Atomic int64_t n_short;
    int64_t count;
};

static void mark(void *arg, int64_t begin, int64_t end)
{
    struct marks *marks = arg;
    marks->n_short += end - begin < 7 && end != marks->count;
    for (int64_t i = begin; i < end; i++)
        marks->visits[i]++;
}

/* How many of that many items a parallel loop visited exactly once. */
SCALAR_OP(parallel)
{
    struct marks marks = {oph_scratch(ctx, (size_t)ARGUMENT), 0, ARGUMENT};
    if (!marks.visits || (uintptr_t)marks.visits % 64)
        return oph_fail(ctx, "no aligned scratch");
    memset((void *)marks.visits, 0, (size_t)ARGUMENT);
    oph_parallel_for(ctx, ARGUMENT, 7, mark, &marks);
    RESULT = 0;
    for (int64_t i = 0; i < ARGUMENT; i++)
        RESULT += marks.visits[i] == 1;
    return marks.n_short ? oph_fail(ctx, "a range was below the grain") : 0;
}

SCALAR_OP(threads)
{
    RESULT = oph_threads(ctx) + ARGUMENT;
    return 0;
}

SCALAR_OP(fail)
{
    RESULT = 0;
    return ARGUMENT == 1   ? oph_fail(ctx, "out of %s", "luck")
           : ARGUMENT == 2 ? oph_invalid(ctx, "x must not be %d", 2)
                           : (int)ARGUMENT;
}

SCALAR_OP(say)
{
    for (RESULT = 0; RESULT < ARGUMENT; RESULT++)
        oph_log(ctx, "one\nostentatious\r line");
    return 0;
}

/* Whether subnormals work. With 1 it then leaves flush-to-zero on, as a careless op might. */
SCALAR_OP(subnormal)
{
    volatile float tiny = 1e-40F;
    RESULT = tiny * 2 != 0;
#ifdef __x86_64__
    if (ARGUMENT)
        __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#endif
    return 0;
}

/* Unless the argument is 0. */
SCALAR_OP(crash)
{
    RESULT = 0;
    if (ARGUMENT)
        abort();
    return 0;
}

SCALAR_OP(sleep_ms)
{
    usleep((useconds_t)ARGUMENT * 1000);
    RESULT = ARGUMENT;
    return 0;
}
