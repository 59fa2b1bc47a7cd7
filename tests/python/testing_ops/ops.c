/* The ops that the Python tests call. */
#include <ophost/op.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int copy(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    (void)ctx;
    if (oph_size(x) > 0)
        memcpy(y->data, x->data, (size_t)oph_size(x) * (x->dtype.bits / 8U));
    return 0;
}

int swap(oph_context *ctx, const oph_tensor *a, const oph_tensor *b, oph_tensor *new_a,
         oph_tensor *new_b)
{
    return copy(ctx, b, new_a) || copy(ctx, a, new_b);
}

int scale(oph_context *ctx, const oph_tensor *x, const oph_tensor *weight, const oph_tensor *bias,
          oph_tensor *y, double factor)
{
    (void)ctx;
    const float *in = x->data, *w = weight->data, *b = bias ? bias->data : NULL;
    float *out = y->data;
    int64_t size = oph_size(x), width = weight->shape[0];
    for (int64_t i = 0; i < size; i++)
        out[i] = in[i] * w[i % width] * (float)factor + (b ? b[i % width] : 0);
    return 0;
}

int echo(oph_context *ctx, oph_tensor *values, int64_t count, bool flag, double ratio,
         const char *label)
{
    (void)ctx;
    double seen[] = {(double)count, flag, ratio, (double)strlen(label)};
    memcpy(values->data, seen, sizeof seen);
    return 0;
}

int count_up(oph_context *ctx, oph_tensor *y)
{
    (void)ctx;
    for (int64_t i = 0; i < oph_size(y); i++)
        ((int64_t *)y->data)[i] = i;
    return 0;
}

/* The size, the first element and the last. */
int ends(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    (void)ctx;
    const uint8_t *in = x->data;
    int64_t seen[] = {x->shape[0], in[0], in[x->shape[0] - 1]};
    memcpy(y->data, seen, sizeof seen);
    return 0;
}

/* Puts its pid in gate[0], and copies x once the test has set gate[1]. */
int hold(oph_context *ctx, const oph_tensor *gate, const oph_tensor *x, oph_tensor *y)
{
    int32_t *flags = gate->data;
    __atomic_store_n(&flags[0], getpid(), __ATOMIC_RELEASE);
    while (!__atomic_load_n(&flags[1], __ATOMIC_ACQUIRE))
        usleep(200);
    return copy(ctx, x, y);
}

int misbehave(oph_context *ctx, oph_tensor *y, const char *how)
{
    if (strcmp(how, "segfault") == 0)
        raise(SIGSEGV);
    if (strcmp(how, "abort") == 0)
        abort();
    if (strcmp(how, "exit") == 0)
        exit(0);
    if (strcmp(how, "fail") == 0)
        return oph_fail(ctx, "out of luck \xff");
    if (strcmp(how, "refuse") == 0)
        return oph_invalid(ctx, "not like that");
    *(int32_t *)y->data = getpid();
    return 0;
}
