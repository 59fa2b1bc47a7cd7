/* Short forms of the driver calls that most tests make. */
#include "support.h"

oph_cu_context use_device(int device)
{
    oph_cu_context context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

oph_cu_stream new_stream(unsigned flags)
{
    oph_cu_stream stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

oph_cu_pointer new_memory(size_t size_bytes)
{
    oph_cu_pointer pointer;
    OK(cuMemAlloc_v2(&pointer, size_bytes));
    return pointer;
}

uint32_t read_word(oph_cu_pointer pointer)
{
    uint32_t word;
    OK(cuCtxSynchronize());
    OK(cuMemcpyDtoH_v2(&word, pointer, sizeof word));
    return word;
}

oph_cu_result load_kernel(const char *body, oph_cu_function *out_function)
{
    const char *text = test_format(".version 7.0\n.target sm_75\n.address_size 64\n"
                                   ".extern .shared .align 16 .b8 dynamic[];\n"
                                   ".visible .entry k(.param .u64 p) {\n"
                                   ".reg .b64 %%a; .reg .b32 %%r<4>; .reg .pred %%p;\n"
                                   "ld.param.u64 %%a, [p];\n%s\nret;\n}\n",
                                   body);
    oph_cu_module module;
    return cuModuleLoadData(&module, text) ?: cuModuleGetFunction(out_function, module, "k");
}

oph_cu_result launch(oph_cu_function function, unsigned threads, unsigned dynamic_bytes,
                     oph_cu_stream stream, oph_cu_pointer argument)
{
    return cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, dynamic_bytes, stream,
                          (void *[]){&argument}, NULL);
}

bool has_nvcc(void)
{
    bool is_there = RUN("/bin/sh", "-c", "command -v nvcc").status == 0;
    if (!is_there)
        test_skip("nvcc is not on PATH");
    return is_there;
}

void require_success(struct test_run run)
{
    REQUIRE(run.status == 0, "status %d: %s%s", run.status, run.out, run.err);
}
