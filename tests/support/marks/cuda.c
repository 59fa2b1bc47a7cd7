/* CUDA's form of `mark`. It hands the driver PTX, so it needs no toolkit. */
#include <ophost/op.h>

#include <dlfcn.h>

static const char ptx[] = ".version 7.0\n"
                          ".target sm_70\n"
                          ".address_size 64\n"
                          ".visible .entry add(.param .u64 x, .param .u64 y, .param .u32 mark)\n"
                          "{\n"
                          "    .reg .b32 %r<3>;\n"
                          "    .reg .b64 %rd<3>;\n"
                          "    ld.param.u64 %rd0, [x];\n"
                          "    ld.param.u64 %rd1, [y];\n"
                          "    ld.param.u32 %r0, [mark];\n"
                          "    mov.u32 %r1, %ctaid.x;\n"
                          "    mul.wide.u32 %rd2, %r1, 4;\n"
                          "    add.s64 %rd0, %rd0, %rd2;\n"
                          "    add.s64 %rd1, %rd1, %rd2;\n"
                          "    ld.global.u32 %r2, [%rd0];\n"
                          "    add.s32 %r2, %r2, %r0;\n"
                          "    st.global.u32 [%rd1], %r2;\n"
                          "    ret;\n"
                          "}\n";

int mark_cuda(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *module, *kernel;
    int (*load)(void **, const void *) = dlsym(driver, "cuModuleLoadData");
    int (*find)(void **, void *, const char *) = dlsym(driver, "cuModuleGetFunction");
    int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                  void *, void **, void **) = dlsym(driver, "cuLaunchKernel");
    int32_t mark = 20 + x->device.device_id;
    void *arguments[] = {(void *)&x->data, &y->data, &mark};
    return load(&module, ptx) ?: find(&kernel, module, "add")
        ?: launch(kernel, (unsigned)oph_size(x), 1, 1, 1, 1, 1, 0, oph_stream(ctx), arguments, NULL);
}
