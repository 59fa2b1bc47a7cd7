/* What ophost build makes of CUDA code. */
#include "plugins.h"

/* As on another machine: no compiler, no sources, and nothing in the cache. */
static oph_connection *serve_bare(void)
{
    test_remove_tree("plugin");
    test_remove_tree(getenv("OPHOST_CACHE"));
    setenv("CC", "no-such-compiler", 1);
    setenv("CXX", "no-such-compiler", 1);
    setenv("NVCC", "no-such-compiler", 1);
    return test_connect_private("out");
}

TEST(kernels_and_host_functions_serve_with_no_compiler)
{
    choose_driver();
    test_write("plugin/loop.c", LOOP("f", "2"));
    test_write(
        "plugin/host.cu",
        "#include <ophost/op.h>\n" KERNEL(
            "kernel",
            "4") "int g(oph_context *ctx, const oph_tensor *x, oph_tensor *y)\n"
                 "{\n    kernel<<<oph_size(x), 1, 0, (cudaStream_t)oph_stream(ctx)>>>(\n"
                 "        (float *)x->data, (float *)y->data, oph_size(x));\n    return 0;\n}\n");
    write_cuda_plugin(test_format(TWO_FORMS_OP "    sources: [loop.c, k.cu]\n" VECTOR_OP(
                                      "g") "    devices: {cuda: {sources: [host.cu]}}\n%s",
                                  runtime_keys()),
                      KERNEL("f", "3"));
    REQUIRE_CONTAINS(OUTPUT("build", "plugin", "-o", "out"), "3 builds");
    oph_connection *host = serve_bare();
    REQUIRE_OK(try_scaling(host, "f", "cpu", 2));
    REQUIRE_SCALES(host, "f", 3);
    REQUIRE_SCALES(host, "g", 4);

    edit("out/ophost.yaml", "float32[N]", "int32[N]");
    REQUIRE_UNBUILT(test_connect_private("out"), "the op had other arguments");
}

TEST(a_machine_with_no_gpu_builds_for_the_architectures_that_are_named)
{
    choose_driver();
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    visible = visible ? test_format("%s", visible) : "0";
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    test_write("plugin/loop.c", LOOP("f", "2"));
    write_cuda_plugin(TWO_FORMS_OP "sources: [loop.c, k.cu]\ncuda_flags: -lineinfo\n",
                      KERNEL("f", "3"));
    REQUIRE_FAILURE("\"cuda_flags\" must name an architecture", "build", "plugin", "-o", "out");
    edit("plugin/ophost.yaml", "-lineinfo",
         "-gencode arch=compute_75,code=compute_75 -gencode arch=compute_90,code=sm_90");
    REQUIRE_CONTAINS(OUTPUT("build", "plugin", "-o", "out"), "2 builds");

    oph_connection *host = serve_bare();
    REQUIRE_OK(try_scaling(host, "f", NULL, 2));
    REQUIRE_ERROR(try_scaling(host, "f", "cuda", 3), OPH_UNAVAILABLE, "CUDA");
    setenv("CUDA_VISIBLE_DEVICES", visible, 1);
    REQUIRE_SCALES(test_connect_private("out"), "f", 3);
}
