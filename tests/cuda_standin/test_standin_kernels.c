/* Kernels from nvcc, launched through the stand-in runtime, give the host's results. */
#include "support.h"

#include <dlfcn.h>

static void report(const char *text)
{
    test_fail(__FILE__, __LINE__, "%s", text);
}

/* It becomes a library and not a program, so that it gets this program's sanitizers. */
static void run_checks(const char *name, const char *arch)
{
    if (!has_nvcc())
        return;
    require_success(RUN("nvcc", "-c", "--no-compress", "-O3", "-std=c++17", "--extended-lambda",
                        test_format("-arch=compute_%s", arch), "-Xcompiler",
                        "-fPIC,-ffp-contract=off,-O0",
                        test_format(STANDIN_SOURCES "/kernels/%s.cu", name), "-o", "checks.o"));
    require_success(RUN("c++", "-shared", "checks.o", "-L" STANDIN_FOLDER, "-lcudart",
                        "-Wl,-rpath," STANDIN_FOLDER, "-o", "checks.so"));
    setenv("STANDIN_ARCH", arch, 1);
    use_device(1);
    void *library = dlopen(test_path("checks.so"), RTLD_NOW);
    REQUIRE(library, "%s", dlerror());
    void (*check)(void (*)(const char *)) = dlsym(library, "check_all");
    REQUIRE(check, "%s", dlerror());
    check(report);
    uint64_t counts[STANDIN_COUNTS];
    standin_counts(counts);
    REQUIRE(counts[STANDIN_LAUNCHES], "the runtime did not use the driver that was loaded");
}

TEST(arithmetic_matches_the_host)
{
    run_checks("arithmetic", "80");
}

/* Each of these has instructions that the one before builds from others. */
TEST_EACH(narrow_floats_match_the_host, 3)
{
    run_checks("narrow", (const char *[]){"75", "80", "90"}[_i]);
}

TEST(threads_cooperate)
{
    run_checks("cooperation", "80");
}

TEST(the_runtime_reports_errors)
{
    run_checks("runtime", "80");
}

static oph_cu_result load_file(const char *path, oph_cu_module *out_module)
{
    return cuModuleLoadData(out_module, test_read(path, NULL));
}

TEST_EACH(a_fatbin_gives_its_highest_ptx_that_fits, 4)
{
    static const struct {
        const char *device;
        uint32_t chosen;
    } cases[] = {{"75", 0}, {"86", 800}, {"90", 900}, {"100", 890}};
    if (!has_nvcc())
        return;
    test_write("arch.cu", "extern \"C\" __global__ void k(int *p) { *p = __CUDA_ARCH__; }");
    require_success(RUN("nvcc", "-fatbin", "--no-compress", "arch.cu",
                        "-gencode=arch=compute_89,code=compute_89",
                        "-gencode=arch=compute_90a,code=compute_90a",
                        "-gencode=arch=compute_80,code=[sm_80,compute_80]"));
    setenv("STANDIN_ARCH", cases[_i].device, 1);
    use_device(0);
    oph_cu_module module;
    GIVES(load_file("arch.fatbin", &module), cases[_i].chosen ? 0 : CU_NO_BINARY_FOR_GPU);
    if (!cases[_i].chosen)
        return;
    oph_cu_function function;
    oph_cu_pointer word = new_memory(4);
    GIVES(cuModuleGetFunction(&function, module, "absent"), CU_NOT_FOUND);
    OK(cuModuleGetFunction(&function, module, "k"));
    OK(launch(function, 1, 0, NULL, word));
    REQUIRE(read_word(word) == cases[_i].chosen, "it chose %u", read_word(word));
}

TEST(a_compressed_fatbin_is_refused)
{
    if (!has_nvcc())
        return;
    test_write("empty.cu", "__global__ void k() {}");
    require_success(
        RUN("nvcc", "-fatbin", "-Xfatbin=-compress-all", "-arch=compute_80", "empty.cu"));
    use_device(0);
    oph_cu_module module;
    GIVES(load_file("empty.fatbin", &module), CU_NOT_SUPPORTED);
}
