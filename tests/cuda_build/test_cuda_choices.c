/* Which nvcc builds for which architecture. Only the stand-in can pass for several GPUs. */
#include "plugins.h"

#include <sys/stat.h>

#define SOURCES KERNEL_OP "sources: [k.cu]\n"
#define ARCH_SOURCE KERNEL("f", "__CUDA_ARCH__")

static oph_connection *serve_on(const char *arch, const char *folder)
{
    use_standin();
    setenv("STANDIN_ARCH", arch, 1);
    return test_connect_private(folder);
}

TEST(each_architecture_has_its_own_build_in_the_cache)
{
    write_cuda_plugin(SOURCES, ARCH_SOURCE);
    test_write("nvcc", test_format("#!/bin/sh\n[ $1 = --version ] || [ ! -e %s ] || "
                                   "{ echo compiled again; exit 1; }\nexec nvcc \"$@\"\n",
                                   test_path("frozen")));
    ck_assert_int_eq(chmod("nvcc", 0755), 0);
    setenv("NVCC", test_path("nvcc"), 1);
    REQUIRE_SCALES(serve_on("80", "plugin"), "f", 800);
    REQUIRE_SCALES(serve_on("90", "plugin"), "f", 900);
    test_write("frozen", "");
    REQUIRE_SCALES(serve_on("80", "plugin"), "f", 800);
    REQUIRE_UNBUILT(serve_on("86", "plugin"), "compiled again");
    setenv("NVCC_APPEND_FLAGS", "--use_fast_math", 1);
    REQUIRE_UNBUILT(serve_on("80", "plugin"), "compiled again");
}

/* From this one on, PTX says which parameters are pointers. */
TEST(an_integer_is_told_from_a_pointer_on_a_new_gpu)
{
    if (!strstr(RUN("nvcc", "--list-gpu-code").out, "sm_120")) {
        test_skip("this nvcc is too old");
        return;
    }
    write_cuda_plugin(SOURCES, ARCH_SOURCE);
    REQUIRE_SCALES(serve_on("120", "plugin"), "f", 1200);
    edit("plugin/ophost.yaml", "ptr y", "int64 N");
    REQUIRE_UNBUILT(serve_on("120", "plugin"),
                    "is a pointer, and it would get an integer of 8 bytes");
}

TEST(an_architecture_in_cuda_flags_replaces_the_gpus)
{
    write_cuda_plugin(SOURCES "cuda_flags: -arch sm_75 --Werror all-warnings\n", ARCH_SOURCE);
    REQUIRE_SCALES(serve_on("90", "plugin"), "f", 750);
}

TEST(machine_code_alone_is_refused)
{
    write_cuda_plugin(SOURCES "cuda_flags: -gencode=arch=compute_80,code=sm_80\n", ARCH_SOURCE);
    REQUIRE_UNBUILT(serve_on("80", "plugin"), "\"cuda_flags\" leave no plain PTX");
}

TEST(a_gpu_that_nvcc_does_not_know_is_named)
{
    write_cuda_plugin(SOURCES, ARCH_SOURCE);
    REQUIRE_UNBUILT(serve_on("21", "plugin"), "sm_21");
}

TEST(a_built_plugin_runs_on_later_gpus_and_is_refused_on_earlier_ones)
{
    use_standin();
    setenv("STANDIN_ARCH", "86", 1);
    write_cuda_plugin(SOURCES, ARCH_SOURCE);
    EXITS(0, "build", "plugin", "-o", "out");
    REQUIRE_OK(try_scaling(serve_on("90", "out"), "f", "cuda:1", 860));
    REQUIRE_UNBUILT(serve_on("80", "out"), "no kernel image is available");
}

TEST_EACH(without_nvcc_the_form_for_the_cpu_still_serves, 2)
{
    const char *name = _i ? "no-such-nvcc" : test_path("no-such-nvcc");
    setenv("NVCC", name, 1);
    test_write("plugin/loop.c", LOOP("f", "2"));
    write_cuda_plugin(TWO_FORMS_OP "sources: [loop.c, k.cu]\n", ARCH_SOURCE);
    oph_connection *host = serve_on("80", "plugin");
    REQUIRE_ERROR(try_scaling(host, "f", "cuda", 0), OPH_UNAVAILABLE,
                  test_format("needs nvcc, and there is no \"%s\"", name));
    REQUIRE_OK(try_scaling(host, "f", NULL, 2));
    REQUIRE_FAILURE("no working CUDA compiler (install nvcc, or set $NVCC)", "build", "plugin",
                    "-o", "out");
}
