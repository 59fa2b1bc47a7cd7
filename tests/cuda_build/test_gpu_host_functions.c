/* Host functions in .cu sources, which queue their own work on the op's stream. */
#include "plugins.h"

/* The default stream would give right results too, so the functions refuse it. */
#define PREAMBLE                                                                                   \
    "#include <ophost/op.h>\n" KERNEL(                                                             \
        "triple",                                                                                  \
        "3") "static int queue(const void *x, void *y, int n, void *stream, int block = 128)\n"    \
             "{\n"                                                                                 \
             "    triple<<<(n + block - 1) / block, block, 0, (cudaStream_t)stream>>>(\n"          \
             "        (const float *)x, (float *)y, n);\n"                                         \
             "    return !stream;\n"                                                               \
             "}\n"
#define NATIVE_FORM(more) "int f(oph_context *ctx, const oph_tensor *x, oph_tensor *y" more ")\n"

static oph_connection *serve(const char *keys, const char *source)
{
    choose_driver();
    return serve_cuda_plugin(
        test_format("sources: [k.cu]\n%sops:\n" VECTOR_OP("f") "%s", runtime_keys(), keys), source);
}

TEST(the_native_form_gets_the_stream_and_a_refused_launch_fails_its_call)
{
    oph_connection *host =
        serve("    attrs: {block: int = 64}\n    devices: {cuda: {}}\n",
              PREAMBLE NATIVE_FORM(", int64_t block") "{ return queue(x->data, y->data, "
                                                      "oph_size(x), oph_stream(ctx), block); }\n");
    REQUIRE_SCALES(host, "f", 3);
    oph_tensor x = oph_tensor_wrap(&(float){1}, OPH_FLOAT32, SHAPE(1));
    const oph_attr block = {"block", OPH_ATTR_INT, {.i = 5000}};
    REQUIRE_ERROR(oph_execute(test_bind(host, "f"), INPUTS(&x), (oph_tensor *[]){NULL}, 1,
                              OPH_CALL_OPTIONS(.attrs = &block, .n_attrs = 1), &err),
                  OPH_OP_FAILED, "CUDA's runtime reported an error: invalid");
    REQUIRE_SCALES(host, "f", 3);
}

/* The op "spoil" leaves a thread that faults after its call. */
TEST_EACH(a_fault_between_calls_costs_the_next_call_and_no_more, 2)
{
    oph_connection *host =
        serve(test_format("    reentrant: %s\n    devices: {cuda: {function: triple, " LAUNCH "}}\n"
                          "  spoil: {inputs: {x: 'float32[N]'}, devices: {cuda: {args: int N}}}\n",
                          _i ? "true" : "false"),
              PREAMBLE
              "#include <thread>\n#include <unistd.h>\n"
              "void spoil(int n)\n{\n"
              "    std::thread([n] { usleep(200000); queue((void *)16, (void *)16, n, NULL); })\n"
              "        .detach();\n}\n");
    oph_tensor *x, *y = NULL;
    REQUIRE_OK(oph_tensor_new_on(host, "cuda", OPH_FLOAT32, SHAPE(4), &x, &err));
    oph_op *f = test_bind(host, "f"), *spoil = test_bind(host, "spoil");
    REQUIRE_OK(oph_op_warm(f, &err));
    REQUIRE_OK(oph_execute(spoil, INPUTS(x), NULL, 0, NULL, &err));
    usleep(500000); /* so that it most often falls between two calls */
    oph_status status;
    WAIT_UNTIL((status = oph_execute(f, INPUTS(x), &y, 1, NULL, &err)) != OPH_OK);
    REQUIRE_ERROR(status, OPH_OP_CRASHED, "illegal");
    REQUIRE_SCALES(host, "f", 3);
    oph_tensor_free(x);
    oph_tensor_free(y);
}

TEST(a_type_list_passes_the_stream_to_a_function_of_cxx)
{
    REQUIRE_SCALES(
        serve("    devices: {cuda: {args: 'stream, ptr x, ptr y, int N', returns: status}}\n",
              PREAMBLE "int f(cudaStream_t stream, float *x, float *y, int n) { return queue(x, y, "
                       "n, stream); }\n"),
        "f", 3);
}

TEST(mindspore_gets_the_stream_and_the_devices_pointers)
{
    REQUIRE_SCALES(
        serve("    devices: {cuda: {abi: mindspore, function: Triple}}\n", PREAMBLE
              "extern \"C\" int Triple(int count, void **params, int *ranks, int64_t **shapes,\n"
              "                        const char **dtypes, void *stream, void *extra)\n"
              "{\n    if (count != 2 || ranks[1] != 1 || strcmp(dtypes[1], \"float32\") || extra) "
              "return 2;\n"
              "    return queue(params[0], params[1], shapes[1][0], stream);\n}\n"),
        "f", 3);
}

/* TVM-FFI passes no stream: a function asks its runtime for the thread's. This is that part. */
static const char tvm_runtime[] =
    "static __thread void *streams[3][64];\n"
    "int TVMFFIEnvSetStream(int type, int id, void *stream, void **old)\n"
    "{ if (old) *old = streams[type][id]; streams[type][id] = stream; return 0; }\n"
    "void *TVMFFIEnvGetStream(int type, int id) { return streams[type][id]; }\n";

TEST(tvm_ffi_finds_the_stream_of_its_tensors_device)
{
    test_write("plugin/runtime.c", tvm_runtime);
    require_success(
        RUN("cc", "-shared", "-fPIC", "plugin/runtime.c", "-o", "plugin/libtiny_ffi.so"));
    oph_connection *host = serve(
        "    devices: {cuda: {abi: tvm-ffi, flags: -L. -ltiny_ffi}}\n", PREAMBLE
        "extern \"C\" void *TVMFFIEnvGetStream(int type, int id);\n"
        "struct box { int32_t tag, zero; oph_tensor *tensor; };\n"
        "extern \"C\" int __tvm_ffi_f(void *self, const box *args, int32_t count, box *result)\n"
        "{\n    const oph_tensor *x = args[0].tensor, *y = args[1].tensor;\n"
        "    if (count != 2 || args[0].tag != 7 || x->device.device_type != 2) return -1;\n"
        "    return -queue(x->data, y->data, x->shape[0], TVMFFIEnvGetStream(2, "
        "x->device.device_id));\n}\n");
    REQUIRE_SCALES(host, "f", 3);
    if (!has_real_gpu())
        REQUIRE_OK(try_scaling(host, "f", "cuda:1", 3));
}

TEST(a_kernel_may_read_the_state_that_a_hook_put_on_the_gpu)
{
    REQUIRE_SCALES(
        serve("    create: make\n    destroy: drop\n"
              "    devices: {cuda: {args: 'state, ptr x, ptr y, int N', grid: N}}\n",
              "#include <ophost/op.h>\n"
              "void *make(oph_context *ctx)\n{\n    float five = 5, *state;\n"
              "    if (cudaMalloc(&state, 4) || cudaMemcpy(state, &five, 4, "
              "cudaMemcpyHostToDevice)) return 0;\n"
              "    return state;\n}\n"
              "void drop(void *state) { cudaFree(state); }\n"
              "__global__ void f(const float *by, const float *x, float *y, int n)\n"
              "{ int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = *by * x[i]; }\n"),
        "f", 5);
}

TEST(a_function_of_another_form_is_shown_the_right_one)
{
    REQUIRE_UNBUILT(serve("    devices: {cuda: {}}\n",
                          "#include <ophost/op.h>\n" NATIVE_FORM(", int extra") "{ return 0; }\n"),
                    "int f(oph_context *ctx, const oph_tensor *x, oph_tensor *y)");
}

TEST(a_kernel_without_grid_is_not_called_as_a_function)
{
    REQUIRE_UNBUILT(serve("    devices: {cuda: {args: 'ptr x, ptr y, int N'}}\n", KERNEL("f", "1")),
                    "needs \"grid\"");
}

/* NVIDIA's runtime cannot work with the stand-in, which must then not pass for a success. */
TEST(the_runtime_is_linked_without_being_named)
{
    oph_connection *host = serve_cuda_plugin(
        "sources: [k.cu]\nops:\n" VECTOR_OP("f") "    devices: {cuda: {}}\n",
        PREAMBLE NATIVE_FORM(
            "") "{ return queue(x->data, y->data, oph_size(x), oph_stream(ctx)); }\n");
    if (has_real_gpu())
        REQUIRE_SCALES(host, "f", 3);
    else
        REQUIRE_ERROR(try_scaling(host, "f", "cuda", 3), OPH_OP_FAILED,
                      "CUDA's runtime reported an error");
}
