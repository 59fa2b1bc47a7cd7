/* Queues the bundled kernels in the caller's process, where they can be timed just as PyTorch's
 * are. kernels.py calls it through ctypes. */
#include "ops.h"

struct context {
    oph_context base;
    void *stream;
};

static int print_failure(oph_context *ctx, int fault, const char *message)
{
    (void)ctx;
    fprintf(stderr, "%s\n", message);
    return fault;
}

static void *stream_of(oph_context *ctx)
{
    return ((struct context *)ctx)->stream;
}

/* x and y are matrices on GPU 0, and the weights are the op's other inputs, in order. Not 0 if it
 * failed. */
__attribute__((visibility("default"))) int direct_queue(const char *op, int code, int bits,
                                                        int64_t rows, int64_t width, int64_t axis,
                                                        void *x_data, void *y_data,
                                                        void *const *weights, void *stream)
{
    struct context context = {{.fail = print_failure, .stream = stream_of}, stream};
    int64_t shape[] = {rows, width};
    const oph_tensor x = {
        x_data, {OPH_DEVICE_CUDA, 0}, 2, {(uint8_t)code, (uint8_t)bits, 1}, shape, NULL, 0};
    oph_tensor y = x, first = {weights[0], x.device, 1, x.dtype, shape + 1, NULL, 0};
    oph_tensor second = first;
    y.data = y_data;
    second.data = weights[1];
    if (strcmp(op, "softmax") == 0)
        return oph_softmax_cuda(&context.base, &x, &y, axis);
    if (strcmp(op, "layer_norm") == 0)
        return oph_layer_norm_cuda(&context.base, &x, &first, &second, &y, axis, 1e-5);
    if (strcmp(op, "rms_norm") == 0)
        return oph_rms_norm_cuda(&context.base, &x, &first, &y, axis, 1e-5);
    return oph_bias_gelu_cuda(&context.base, &x, &first, &y);
}
