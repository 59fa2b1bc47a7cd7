/* Functions of libraries that know nothing of ophost, called on CUDA from a type list. */
#include "plugins.h"

static const char cublas_manifest[] =
    "sources: [handle.c]\nlink: [cublas]\nops:\n"
    "  f:\n    inputs: {x: 'float32[N]'}\n    outputs: {y: {type: 'float32[N]', init: 0}}\n"
    "    create: open_handle\n    destroy: close_handle\n    devices:\n      cuda:\n"
    "        function: cublasSaxpy_v2\n"
    "        args: state, int N, ref float 3, ptr x, int 1, ptr y, int 1\n"
    "        returns: status\n";

static const char cublas_hooks[] =
    "#include <cublas_v2.h>\n#include <ophost/op.h>\n"
    "void *open_handle(oph_context *ctx)\n{\n"
    "    cublasHandle_t handle;\n"
    "    cublasStatus_t status = cublasCreate(&handle) ?: cublasSetStream(handle, "
    "oph_stream(ctx));\n"
    "    if (status)\n"
    "        oph_fail(ctx, \"cuBLAS says %s\", cublasGetStatusName(status));\n"
    "    return status ? NULL : handle;\n}\n"
    "void close_handle(void *handle) { cublasDestroy(handle); }\n";

/* The real cuBLAS cannot work with the stand-in, but only it could say so in these words. */
TEST(cublas_is_called_with_the_handle_that_a_hook_made)
{
    test_write("plugin/handle.c", cublas_hooks);
    oph_connection *host = serve_cuda_plugin(cublas_manifest, NULL);
    if (has_real_gpu())
        REQUIRE_SCALES(host, "f", 3);
    else
        REQUIRE_ERROR(try_scaling(host, "f", "cuda", 3), OPH_OP_FAILED,
                      "cuBLAS says CUBLAS_STATUS_");
}

/* A library in the manner of cuBLAS, so that such a call runs to its end on the stand-in too. */
TEST(a_library_gets_the_devices_pointers_and_the_stream)
{
    choose_driver();
    test_write("scale.cu", KERNEL("triple", "3") "extern \"C\" int scale(cudaStream_t stream, int "
                                                 "n, const float *factor, float *x, float *y)\n"
                                                 "{ triple<<<(n + 63) / 64, 64, 0, stream>>>(x, y, "
                                                 "n); return !stream || *factor != 3; }\n");
    write_cuda_plugin(
        "library: libscale.so\nops:\n" VECTOR_OP(
            "f") "    devices:\n      cuda:\n        function: scale\n        returns: status\n"
                 "        args: stream, int N, ref float 3, ptr x, ptr y\n",
        NULL);
    require_success(RUN("nvcc", "-shared", "-Xcompiler", "-fPIC", "--no-compress",
                        "-arch=compute_75", "scale.cu", "-o", "plugin/libscale.so",
                        has_real_gpu() ? NULL : "-cudart=none", "-L" STANDIN_FOLDER, "-lcudart"));
    /* A library needs no compiler. */
    setenv("NVCC", "no-such-nvcc", 1);
    REQUIRE_SCALES(test_connect_private("plugin"), "f", 3);
}
