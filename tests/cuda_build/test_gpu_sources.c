/* Kernels that the worker launches, from .cu and .ptx sources. */
#include "gpu.h"
#include "plugins.h"

#define SOURCES KERNEL_OP "sources: [k.cu]\n"

TEST(a_kernel_gets_headers_constants_and_cuda_flags)
{
    test_write("plugin/odd $(folder)/far.h", "#define FAR 100\n");
    test_write("plugin/near.cuh", "#define NEAR 20\n");
    test_write("plugin/other.cu", KERNEL("f_like", "0"));
    oph_connection *host = serve_cuda_plugin(
        KERNEL_OP
        "sources: [other.cu, k.cu]\ninclude: ['odd $(folder)']\n"
        "constants: {WORD: '\"a$b`\"'}\ncuda_flags: -DMORE=3000 -std=c++20 --use_fast_math\n",
        "#include <ophost/op.h>\n#include <far.h>\n#include \"near.cuh\"\n"
        "static_assert(__cplusplus >= 202002L);\n" KERNEL("f", "MORE + FAR + NEAR + sizeof WORD"));
    REQUIRE_SCALES(host, "f", 3125);
}

TEST(an_edit_to_a_header_is_built)
{
    test_write("plugin/factor.cuh", "#define FACTOR 2\n");
    REQUIRE_SCALES(serve_cuda_plugin(SOURCES, "#include \"factor.cuh\"\n" KERNEL("f", "FACTOR")),
                   "f", 2);
    edit("plugin/factor.cuh", "2", "3");
    REQUIRE_SCALES(test_connect_private("plugin"), "f", 3);
}

TEST(each_dtype_gets_a_build_of_code_in_the_manifest)
{
    oph_connection *host = serve_cuda_plugin(
        "ops:\n  f:\n    types: {T: [float32, int16]}\n    inputs: {x: 'T[N]'}\n"
        "    outputs: {y: 'T[N]'}\n    devices:\n      cuda:\n"
        "        args: ptr x, ptr y\n        grid: N\n        block: 1\n        code: |\n"
        "          extern \"C\" __global__ void f(const DTYPE_X *x, DTYPE_Y *y)\n"
        "          { y[blockIdx.x] = x[blockIdx.x] * (int)sizeof *x; }\n",
        NULL);
    REQUIRE_SCALES(host, "f", 4);
    int16_t in[] = {1, -2, 3}, out[3] = {0};
    oph_tensor x = oph_tensor_wrap(in, OPH_INT16, SHAPE(3)),
               y = oph_tensor_wrap(out, OPH_INT16, SHAPE(3));
    REQUIRE_OK(oph_execute(test_bind(host, "f"), INPUTS(&x), (oph_tensor *[]){&y}, 1, NULL, &err));
    for (size_t i = 0; i < COUNT(out); i++)
        ck_assert_int_eq(out[i], 2L * in[i]);
}

TEST(every_kind_of_scalar_arrives)
{
    oph_connection *host = serve_cuda_plugin(
        "sources: [k.cu]\nops:\n" VECTOR_OP(
            "f") "    devices:\n      cuda:\n        grid: N\n        block: 1\n"
                 "        args: bool 1, ptr x, int8 -2, double 0.5, uint16 60000, ptr y, float "
                 "0.25, null,"
                 " int64 5000000000, size_t N\n",
        "__global__ void f(bool a, const float *x, signed char b, double c, unsigned short d,\n"
        "                  float *y, float e, void *none, long g, size_t n)\n"
        "{ y[blockIdx.x] = x[blockIdx.x] * (a && b == -2 && c == 0.5 && d == 60000 &&\n"
        "                  e == 0.25f && !none && g == 5000000000 && n == gridDim.x); }\n");
    REQUIRE_SCALES(host, "f", 1);
}

static const struct {
    const char *source, *cause;
} misfits[] = {
    {"__global__ void f(float *x, float *y) {}", "\"f\" has 2 parameters, and \"args\" gives 3"},
    {"__global__ void f(float *x, float *y, float n) {}",
     "parameter 3 of the kernel \"f\" is a float of 4 bytes, and it would get an integer of 4"},
    {"__global__ void f(float *x, float *y, long n) {}",
     "of 8 bytes, and it would get an integer of 4"},
    {"__global__ void f(float *x, double y, int n) {}",
     "a float of 8 bytes, and it would get a pointer"},
    {"__global__ void f(float *x, float *y, int3 n) {}", "a value of 12 bytes"},
    {KERNEL("f", "1") "__global__ void f(int *) {}", "\"f\" has overloads"},
    {"template <int K> " KERNEL("f",
                                "K") "template __global__ void f<1>(const float *, float *, int);\n"
                                     "namespace inner {" KERNEL("f", "1") "}",
     "no .cu or .ptx source defines the kernel \"f\""}};

TEST_EACH(a_kernel_that_does_not_fit_its_args_is_refused, COUNT(misfits))
{
    REQUIRE_UNBUILT(serve_cuda_plugin(SOURCES, misfits[_i].source), misfits[_i].cause);
    REQUIRE_CONTAINS(err.message, "plugin/ophost.yaml:");
}

TEST(an_error_has_the_text_of_nvcc_and_the_users_paths)
{
    test_write("plugin/include/bad.h", "\nint broken = ;\n");
    REQUIRE_UNBUILT(serve_cuda_plugin(SOURCES "include: [include]\n",
                                      "#include <bad.h>\n\n" KERNEL("f", "absent")),
                    test_path("plugin/k.cu(4): error: identifier \"absent\" is undefined"));
    REQUIRE_CONTAINS(err.message,
                     test_path("plugin/include/bad.h(2): error: expected an expression"));
    const char *cache = getenv("OPHOST_CACHE");
    REQUIRE(cache && !strstr(err.message, cache) && !strstr(err.message, "unit.cu"), "%s",
            err.message);
}

TEST(an_error_in_code_has_the_manifests_line)
{
    REQUIRE_UNBUILT(
        serve_cuda_plugin(
            "ops:\n" VECTOR_OP("f") "    devices:\n      cuda:\n"
                                    "        args: ptr x\n        grid: 1\n        code: |\n"
                                    "          __global__ void f(float *x)\n          { *x = ; }\n",
            NULL),
        "plugin/ophost.yaml(11): error: expected an expression");
}

TEST(a_flag_that_nvcc_refuses_is_named)
{
    REQUIRE_UNBUILT(serve_cuda_plugin(SOURCES "cuda_flags: --no-such-flag\n", KERNEL("f", "1")),
                    "Unknown option '--no-such-flag'");
}

static const char doubling_ptx[] =
    ".version 7.0\n.target sm_75\n.address_size 64\n"
    "// Not this: .entry f(.param .f64 n)\n"
    ".visible .entry f(.param .u64 x, /* (in, out) */ .param .u64 y, .param .u32 n)\n{\n"
    ".reg .b32 %i, %n; .reg .b64 %x, %y; .reg .f32 %v; .reg .pred %p;\n"
    "mov.u32 %i, %ctaid.x; mov.u32 %n, %ntid.x; mul.lo.u32 %i, %i, %n;\n"
    "mov.u32 %n, %tid.x; add.u32 %i, %i, %n;\n"
    "ld.param.u32 %n, [n]; setp.ge.u32 %p, %i, %n; @%p ret;\n"
    "ld.param.u64 %x, [x]; mad.wide.u32 %x, %i, 4, %x;\n"
    "ld.param.u64 %y, [y]; mad.wide.u32 %y, %i, 4, %y;\n"
    "ld.f32 %v, [%x]; add.f32 %v, %v, %v; st.f32 [%y], %v;\nret;\n}\n";

TEST(a_kernel_may_be_ptx)
{
    test_write("plugin/$k.ptx", doubling_ptx);
    test_write("plugin/hook.cu", "#include <ophost/op.h>\nint look(oph_context *ctx, const "
                                 "oph_tensor *x, oph_tensor *y) { return 0; }\n");
    choose_driver();
    REQUIRE_SCALES(
        serve_cuda_plugin(test_format(KERNEL_OP "    check: look\nsources: [$k.ptx, hook.cu]\n%s",
                                      runtime_keys()),
                          NULL),
        "f", 2);
    edit("plugin/ophost.yaml", "int N", "float N");
    REQUIRE_UNBUILT(test_connect_private("plugin"),
                    "is an integer of 4 bytes, and it would get a float");
    edit("plugin/$k.ptx", "add.f32", "sum.f32");
    REQUIRE_UNBUILT(test_connect_private("plugin"), test_path("plugin/$k.ptx, line 13"));
}

/* The stand-in takes more than a real driver does. */
TEST_EACH(the_clients_copier_of_views_assembles, 2)
{
    test_write("copier.ptx", oph_gpu_copier_text());
    require_success(RUN("nvcc", "-cubin", _i ? "-arch=sm_90" : "-arch=sm_75", "-Xptxas",
                        "--warning-as-error", "copier.ptx"));
    size_t size;
    const char *cubin = test_read("copier.cubin", &size);
    ck_assert_ptr_nonnull(memmem(cubin, size, ".text.oph_copy", strlen(".text.oph_copy")));
}
