/* Writes plugins with CUDA code, and calls them through a daemon. */
#ifndef TEST_CUDA_PLUGINS_H
#define TEST_CUDA_PLUGINS_H

#include "cli/cli.h"

#define STANDIN_FOLDER TEST_BUILD_DIR "/tests/cuda-standin"

/* An op from one vector to another. Its further keys follow. */
#define VECTOR_OP(name)                                                                            \
    "  " name ":\n    inputs: {x: 'float32[N]'}\n    outputs: {y: 'float32[N]'}\n"
#define LAUNCH "args: 'ptr x, ptr y, int N', grid: N"
/* The op "f" as a kernel, whose "devices" is on line 5. The plugin's own keys follow. */
#define KERNEL_OP "ops:\n" VECTOR_OP("f") "    devices: {cuda: {" LAUNCH "}}\n"
/* The same with a form for the CPU. */
#define TWO_FORMS_OP                                                                               \
    "ops:\n" VECTOR_OP("f") "    devices: {cpu: {args: 'ptr x, ptr y, int N'}, cuda: {" LAUNCH     \
                            "}}\n"

/* Each gives y = factor * x. */
#define KERNEL(name, factor)                                                                       \
    "__global__ void " name "(const float *x, float *y, int n)\n"                                  \
    "{ int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = (" factor ") * x[i]; }\n"
#define LOOP(name, factor)                                                                         \
    "void " name "(const float *x, float *y, int n) { while (n--) y[n] = " factor " * x[n]; }\n"

extern oph_error err;

/* Whether $OPHOST_TEST_GPU asks for the real driver. */
bool has_real_gpu(void);
/* Otherwise makes this process and its children use the stand-in, with slow streams. */
void choose_driver(void);
/* For the stand-in, whatever the variable says. */
void use_standin(void);

/* Keys for a plugin that calls CUDA's runtime, since the real one needs the real driver. */
const char *runtime_keys(void);

/* Writes plugin/ophost.yaml, and plugin/k.cu unless `source` is NULL. */
void write_cuda_plugin(const char *manifest, const char *source);
/* A private daemon for that plugin. */
oph_connection *serve_cuda_plugin(const char *manifest, const char *source);

/* Binds the op and calls it on tensors of the host. On success, y must be factor * x. */
oph_status try_scaling(oph_connection *host, const char *op, const char *device, float factor);
#define REQUIRE_SCALES(host, op, factor) REQUIRE_OK(try_scaling(host, op, "cuda", factor))
#define REQUIRE_UNBUILT(host, part)                                                                \
    REQUIRE_ERROR(try_scaling(host, "f", "cuda", 0), OPH_BUILD_ERROR, part)

void require_success(struct test_run run);

#endif
