/* What the builder refuses among a manifest's keys for devices. */
#include "builder/driver.h"

#define TENSORS "ops:\n  f:\n    inputs: {x: 'float32[N]'}\n    outputs: {y: 'float32[N]'}\n"
/* An op whose next key is on line 6. */
#define OP "code: x\n" TENSORS
/* And a form whose next key is on line 8. */
#define CUDA OP "    devices:\n      cuda:\n"
#define KEY(text) "        " text "\n"
/* And on line 9. */
#define KERNEL CUDA KEY("args: ptr x, ptr y")
#define LIBRARY_CUDA "library: libm.so.6\n" TENSORS "    devices:\n      cuda:\n"

static const struct {
    const char *text;
    int line;
    const char *cause;
} faults[] = {
    {OP "    devices: [cuda]\n", 6, "\"devices\" takes a map"},
    {OP "    devices: {cude: {}}\n", 6, "did you mean \"cuda\"?"},
    {OP "    devices: {cuda: f}\n", 6, "\"cuda\" takes a map"},
    {OP "    devices: {cpu: {grid: N}}\n", 6, "unknown key \"grid\""},
    {OP "    devices: {cpu: {sync: device}}\n", 6, "unknown key \"sync\""},
    {OP "    grid: N\n", 6, "\"grid\" belongs to a device"},
    {OP "    sync: always\n", 6, "\"sync\" is stream or device, and got \"always\""},
    {OP "    function: g\n    devices: {cuda: {}}\n", 6, "move it under a device"},
    {OP "    function: g\n    devices: {cpu: {function: h}}\n", 6, "\"cpu\" has one too"},
    {OP "    sources: [a.ptx]\n", 6, "a.ptx is for an op that has \"cuda\""},
    {CUDA KEY("sources: [a.cl]"), 8, "a.cl is for an op that has \"opencl\""},
    {CUDA KEY("sources: [a.cubin]"), 8, "does not end in"},
    {CUDA KEY("grids: N"), 8, "did you mean \"grid\"?"},
    {CUDA KEY("sync: [device]"), 8, "\"sync\""},
    {CUDA KEY("code: [a]"), 8, "\"code\""},
    {CUDA KEY("function: 3f"), 8, "not a name in C"},
    {CUDA KEY("args: ptr z"), 8, "\"z\""},
    {CUDA KEY("block: 32"), 8, "\"block\" needs \"grid\""},
    {CUDA KEY("shared_bytes: 32"), 8, "\"shared_bytes\" needs \"grid\""},
    {CUDA KEY("grid: N"), 8, "needs \"args\""},
    {CUDA KEY("grid: N") KEY("abi: mindspore"), 8, "has no \"abi\""},
    {CUDA KEY("grid: N") KEY("args: ptr x, shape x"), 8, "argument 2: a kernel cannot read"},
    {CUDA KEY("grid: N") KEY("args: ref int N"), 8, "argument 1: a kernel cannot read"},
    {KERNEL KEY("grid: N") KEY("returns: status"), 9, "or \"returns\""},
    {KERNEL KEY("grid: M"), 9, "\"M\""},
    {KERNEL KEY("grid: []"), 9, "\"grid\""},
    {KERNEL KEY("grid: N / 2"), 9, "\"grid\""},
    {KERNEL KEY("grid: [N, 1, 1, 1]"), 9, "\"grid\" has more than 3 sizes"},
    {KERNEL KEY("grid: N") KEY("block: [8, 8]"), 9, "\"block\" has more than 1 size"},
    {KERNEL KEY("grid: N") KEY("shared_bytes: 1, 2"), 9, "\"shared_bytes\" has more than 1 size"},
    {TENSORS "    devices: {cpu: {sources: [a.c]}, cuda: {}}\n", 2, "or \"library\" for cuda"},
    {LIBRARY_CUDA KEY("grid: N") KEY("args: ptr x"), 8, "not from a \"library\""},
    {LIBRARY_CUDA KEY("link: [cublas]"), 8, "\"link\" is for the compiler"},
    {CUDA "cuda_flags: [-DA=$B]\n", 8, "nvcc would hand \"-DA=$B\" to a shell"},
    {CUDA "cuda_flags: -Iinclude\n", 8, "folders in \"include\""},
    {CUDA "cuda_flags: [-O2 -lineinfo]\n", 8, "would be one word"},
    {CUDA "cuda_flags: {a: b}\n", 8, "\"cuda_flags\""}};

TEST_EACH(a_fault_is_given_with_its_line, COUNT(faults))
{
    write_plugin(faults[_i].text, NULL);
    struct reply reply = read_folder("plugin");
    REQUIRE_REFUSED(reply, faults[_i].cause);
    REQUIRE_CONTAINS(reply.message, test_format("plugin/ophost.yaml:%d: ", faults[_i].line));
}

TEST(a_form_takes_the_ops_sync_unless_it_has_its_own)
{
    struct reply reply = GOOD(read_text(KERNEL KEY("grid: [N, 2]") KEY(
        "block: 8") "      opencl: {sync: stream}\n    sync: device\n"));
    const msgpack_object *devices = oph_get(&oph_get_array(reply.map, "ops").ptr[0], "devices");
    const msgpack_object *cuda = oph_get(devices, "cuda"), *opencl = oph_get(devices, "opencl");
    ck_assert_str_eq(oph_get_str(cuda, "grid"), "N, 2");
    ck_assert_str_eq(oph_get_str(cuda, "block"), "8");
    ck_assert(oph_get_bool(cuda, "waits_for_device"));
    ck_assert(opencl && !oph_get_bool(opencl, "waits_for_device"));
}
