/* What the tests of devices share. A failure of any of these fails the test. */
#ifndef TEST_DEVICES_H
#define TEST_DEVICES_H

#include "standin.h"
#include "support/daemon.h"

#include <dlfcn.h>

#define DEVICE_OPS TEST_SOURCE_DIR "/tests/devices/ops"

/* Each program defines these two. The second runs before the daemon starts. */
extern const char *const device;
void device_prepare(void);

extern oph_connection *host;
extern oph_error err;

bool is_real_gpu(void);
/* The real driver if $OPHOST_TEST_GPU is set, and else the stand-in. */
void use_cuda(void);
extern void *cuda_library;
#define CU_RESULT(name, ...) ((__typeof__(name) *)dlsym(cuda_library, #name))(__VA_ARGS__)
#define CU(name, ...)                                                                              \
    do {                                                                                           \
        oph_cu_result result_ = CU_RESULT(name, __VA_ARGS__);                                      \
        REQUIRE(!result_, #name " gave %u", result_);                                              \
    } while (0)

/* Sets `host` to a private daemon, of ops/ if `plugins` is NULL. */
void start(const char *plugins);
/* How many of the op `late`'s rounds take some tens of milliseconds. */
int64_t many_rounds(void);

/* A tensor of small seeded numbers, in shared memory or on a device. The test's end frees these. */
oph_tensor *filled(const char *where, oph_dtype dtype, int32_t ndim, const int64_t *shape);
oph_tensor *numbers(const char *where, int64_t count, const int32_t *values);
oph_tensor *copy_to(const char *where, const oph_tensor *tensor);
oph_tensor *kept(oph_tensor *tensor);

#define INT_ATTR(name, value)                                                                      \
    {                                                                                              \
        name, OPH_ATTR_INT,                                                                        \
        {                                                                                          \
            .i = (value)                                                                           \
        }                                                                                          \
    }
#define ATTRS(...)                                                                                 \
    .attrs = (oph_attr[]){__VA_ARGS__},                                                            \
    .n_attrs = sizeof((oph_attr[]){__VA_ARGS__}) / sizeof(oph_attr)

/* For an op with one output. */
oph_status try_call(const char *op, const oph_tensor *const *inputs, size_t n_inputs,
                    const oph_call_options *options, oph_tensor **out_result);
oph_tensor *call(const char *op, const oph_tensor *const *inputs, size_t n_inputs,
                 const oph_call_options *options);

/* The same dtype, shape and bytes, wherever each lies. */
#define REQUIRE_SAME(got, expected)                                                                \
    do {                                                                                           \
        const char *difference_ = difference(got, expected);                                       \
        REQUIRE(!difference_, "%s: %s", #got, difference_);                                        \
    } while (0)
const char *difference(const oph_tensor *got, const oph_tensor *expected);

/* One of an op's figures in the daemon's stats, over all its versions. */
double figure(const char *op, const char *name);

#endif
