/* Tensors on a device outlive whatever happens to the op. */
#include "devices.h"

static void still_serves(const oph_tensor *resident, const oph_tensor *original)
{
    REQUIRE_SAME(resident, original);
    REQUIRE_SAME(call("affine", INPUTS(resident), NULL), call("affine", INPUTS(original), NULL));
}

TEST_EACH(a_reckless_kernel_costs_only_its_call, 2)
{
    start(NULL);
    const bool never_ends = _i;
    oph_tensor *x = filled("cpu", OPH_FLOAT32, SHAPE(1000)), *there = copy_to(device, x);
    oph_tensor *result = call("affine", INPUTS(there), NULL);
    oph_tensor *harmless = numbers(device, 2, (int32_t[]){0, 0});
    oph_tensor *harmful = numbers(device, 2, (int32_t[]){never_ends ? 0 : INT32_MAX, never_ends});
    for (int round = 0; round < 2; round++) {
        REQUIRE_SAME(call("reckless", INPUTS(harmless), NULL), numbers("cpu", 1, (int32_t[]){1}));
        REQUIRE_ERROR(try_call("reckless", INPUTS(harmful),
                               OPH_CALL_OPTIONS(.timeout_s = never_ends ? 0.3 : 60), NULL),
                      never_ends ? OPH_TIMEOUT : OPH_OP_CRASHED, "reckless");
        still_serves(there, x);
        REQUIRE_SAME(result, call("affine", INPUTS(x), NULL));
    }
}

TEST(a_device_that_is_full_fails_only_that_call)
{
    start(NULL);
    oph_tensor *x = filled("cpu", OPH_FLOAT32, SHAPE(1000)), *there = copy_to(device, x), *none;
    oph_tensor parts = oph_tensor_list_wrap(filled(device, OPH_INT32, SHAPE(4)), 1);
    const int64_t too_many = (int64_t)1 << 39;
    REQUIRE_ERROR(
        try_call("mirror", INPUTS(&parts),
                 OPH_CALL_OPTIONS(ATTRS(INT_ATTR("keep", 4), INT_ATTR("spare", too_many))), NULL),
        OPH_LIMIT_EXCEEDED, device);
    REQUIRE_ERROR(oph_tensor_new_on(host, device, OPH_UINT8, 1, &too_many, &none, &err),
                  OPH_LIMIT_EXCEEDED, "bytes");
    call("mirror", INPUTS(&parts), OPH_CALL_OPTIONS(ATTRS(INT_ATTR("keep", 4))));
    still_serves(there, x);
}

static oph_status define_adder(const char *amount)
{
    const char *code = cuda_library ? "extern \"C\" __global__ void add(int *x) { x[1] += %s; }"
                                    : "__kernel void add(__global int *x) { x[1] += %s; }";
    const char *at = strstr(code, "%s");
    return oph_define(host,
                      test_format("ops:\n"
                                  "  add:\n"
                                  "    inputs: {x: {type: 'int32[2]', mutable: true}}\n"
                                  "    devices:\n"
                                  "      %s: {args: ptr x, grid: 1, code: '%.*s%s%s'}\n",
                                  device, (int)(at - code), code, amount, at + 2),
                      NULL, &err);
}

TEST(a_tensor_stays_on_the_device_through_reloads)
{
    start(NULL);
    oph_tensor *x = numbers(device, 2, (int32_t[]){5, 0});
    REQUIRE_OK(define_adder("1"));
    oph_op *add = test_bind(host, "add");
    REQUIRE_OK(oph_execute(add, INPUTS(x), NULL, 0, NULL, &err));
    REQUIRE_OK(define_adder("10"));
    REQUIRE_OK(oph_execute(add, INPUTS(x), NULL, 0, NULL, &err));
    REQUIRE_ERROR(define_adder("undeclared"), OPH_BUILD_ERROR, "undeclared");
    REQUIRE_OK(oph_execute(add, INPUTS(x), NULL, 0, NULL, &err));
    REQUIRE_SAME(x, numbers("cpu", 2, (int32_t[]){5, 21}));
    REQUIRE(figure("add", "copied_bytes") == 0, "it was copied");
}
