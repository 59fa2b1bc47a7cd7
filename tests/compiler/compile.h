/* Runs the kernel compiler in the test's own process. */
#ifndef TEST_COMPILE_H
#define TEST_COMPILE_H

#include "daemon/compiler/compiler.h"
#include "support/test.h"

/* A file whose kernel has `body`, which starts on line 5. */
static inline char *kernel_with(const char *body)
{
    return test_format("@kernel\ndef f(a, b, k=2):\n    n, m = a.shape\n"
                       "    y = output_tensor(a.shape, a.dtype)\n%s\n    return y\n",
                       body);
}

static inline oph_status read_kernels(const char *text, struct oph_kernel **out_kernel,
                                      oph_error *err)
{
    struct oph_kernel_source source = {"ops/k.py", 1, text, strlen(text)};
    return oph_kernels_read(&source, 1, out_kernel, &(size_t){0}, err);
}

static inline const struct oph_kernel *first_kernel(const char *text)
{
    struct oph_kernel *kernel;
    oph_error err;
    REQUIRE_OK(read_kernels(text, &kernel, &err));
    return kernel;
}

static inline struct oph_generated generate(const char *text, int device_kind, bool precise)
{
    const struct oph_kernel *kernel = first_kernel(text);
    struct oph_generated generated;
    oph_error err;
    REQUIRE_OK(oph_kernel_generate(kernel, kernel->sample, device_kind, precise, &generated, &err));
    return generated;
}

static inline char *repeated(const char *text, size_t count)
{
    char *all = test_format("%*s", (int)(strlen(text) * count), ""), *end = all;
    for (size_t i = 0; i < count; i++)
        end = stpcpy(end, text);
    return all;
}

#endif
