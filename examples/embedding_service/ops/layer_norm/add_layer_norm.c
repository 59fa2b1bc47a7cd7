/* y = layer_norm(x + shift + residual). Each row is read once, and finished while it is in cache.
 */
#include <math.h>
#include <ophost/op.h>

/* Fewer elements than this are not worth waking another thread for. */
#define GRAIN (1 << 17)

struct job {
    const float *x, *scale, *bias, *shift, *residual;
    float *y;
    int64_t width;
    float epsilon;
};

static void normalize_rows(void *arg, int64_t begin, int64_t end)
{
    const struct job job = *(const struct job *)arg;
    for (int64_t at = begin * job.width; at < end * job.width; at += job.width) {
        float *y = job.y + at, sum = 0, squares = 0;
        if (job.residual) {
#pragma omp simd simdlen(32) reduction(+ : sum)
            for (int64_t i = 0; i < job.width; i++)
                sum += y[i] = job.x[at + i] + job.shift[i] + job.residual[at + i];
        } else {
#pragma omp simd simdlen(32) reduction(+ : sum)
            for (int64_t i = 0; i < job.width; i++)
                sum += y[i] = job.x[at + i];
        }
        const float mean = sum / (float)job.width;
#pragma omp simd simdlen(32) reduction(+ : squares)
        for (int64_t i = 0; i < job.width; i++)
            squares += (y[i] - mean) * (y[i] - mean);
        const float factor = 1 / sqrtf(squares / (float)job.width + job.epsilon);
#pragma omp simd
        for (int64_t i = 0; i < job.width; i++)
            y[i] = (y[i] - mean) * factor * job.scale[i] + job.bias[i];
    }
}

int add_layer_norm(oph_context *ctx, const oph_tensor *x, const oph_tensor *scale,
                   const oph_tensor *bias, const oph_tensor *shift, const oph_tensor *residual,
                   oph_tensor *y, double epsilon)
{
    if (!shift != !residual)
        return oph_invalid(ctx, "give both shift and residual, or neither");
    struct job job = {.x = x->data,
                      .scale = scale->data,
                      .bias = bias->data,
                      .shift = shift ? shift->data : NULL,
                      .residual = residual ? residual->data : NULL,
                      .y = y->data,
                      .width = scale->shape[0],
                      .epsilon = (float)epsilon};
    if (job.width > 0)
        oph_parallel_for(ctx, oph_size(x) / job.width, GRAIN / job.width + 1, normalize_rows, &job);
    return 0;
}
