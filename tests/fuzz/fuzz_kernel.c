/* Any text is refused with a place, or else compiles for every device. */
#include "daemon/compiler/compiler.h"
#include "daemon/pool/pool.h"
#include "fuzz.h"

static void generate(const struct oph_kernel *kernel, size_t choice)
{
    struct oph_generated code;
    oph_error err;
    MUST_HOLD(oph_kernel_generate(kernel, kernel->sample, 1 << choice % 3, choice & 4, &code,
                                  &err) == OPH_OK);
    for (size_t i = 0; i < kernel->n_inputs; i++)
        kernel->sample[i] = (struct oph_kernel_input){
            oph_dtype_numbered(1 + (choice + i) % 16),
            kernel->sample[i].rank ^ (choice % 7 == 0 && kernel->sample[i].rank < OPH_MAX_RANK)};
    oph_status status =
        oph_kernel_generate(kernel, kernel->sample, OPH_DEVICE_CPU, false, &code, &err);
    MUST_HOLD(status == OPH_OK || status == OPH_INVALID_ARGUMENT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct oph_kernel_source source = {"k.py", 1, (const char *)data, size};
    struct oph_kernel *kernels;
    size_t count;
    oph_error err;
    oph_kernel_guess_names(&source);
    if (oph_kernels_read(&source, 1, &kernels, &count, &err) != OPH_OK) {
        MUST_HOLD(strncmp(err.message, "k.py", 4) == 0);
        count = 0;
    }
    for (size_t i = 0; i < count; i++)
        generate(&kernels[i], size + i);
    oph_pool_release(NULL);
    return 0;
}
