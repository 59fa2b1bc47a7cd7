/* A device gives the CPU's results, from host tensors and from its own. */
#include "devices.h"

#include "protocol/device.h"

static bool lies_on(const oph_tensor *tensor, const char *where)
{
    oph_device expected;
    return oph_device_parse(where, &expected) && oph_device_equal(tensor->device, expected);
}

/* For ops that write to no input. */
static void conforms(const char *op, const oph_tensor *const *inputs, size_t n_inputs,
                     oph_call_options *options)
{
    const oph_tensor *expected = call(op, inputs, n_inputs, options), *resident[2];
    for (size_t i = 0; i < n_inputs; i++)
        resident[i] = copy_to(device, inputs[i]);
    const oph_tensor *from_resident = call(op, resident, n_inputs, options);
    REQUIRE_SAME(from_resident, expected);
    REQUIRE(lies_on(from_resident, device), "%s left the device", op);
    options->device = device;
    const oph_tensor *from_host = call(op, inputs, n_inputs, options);
    REQUIRE_SAME(from_host, expected);
    REQUIRE(lies_on(from_host, "cpu"), "%s left the host", op);
}

TEST_EACH(a_kernel_covers_every_size, 2)
{
    start(NULL);
    const oph_dtype dtype = _i ? OPH_INT16 : OPH_FLOAT32;
    static const int64_t sizes[] = {1, 0, 255, 257, 20011, 256};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        oph_tensor *x = filled("cpu", dtype, 1, &sizes[i]);
        conforms("affine", INPUTS(x), OPH_CALL_OPTIONS(ATTRS(INT_ATTR("factor", -7))));
        conforms("affine", INPUTS(x, filled("cpu", dtype, 1, &sizes[i])), OPH_CALL_OPTIONS());
    }
    conforms("affine", INPUTS(filled("cpu", dtype, 0, NULL)), OPH_CALL_OPTIONS());
}

TEST(a_grid_has_three_axes_and_a_block_shares_memory)
{
    start(NULL);
    conforms("transpose", INPUTS(filled("cpu", OPH_INT32, SHAPE(3, 13, 21))), OPH_CALL_OPTIONS());
    conforms("transpose", INPUTS(filled("cpu", OPH_INT32, SHAPE(2, 0, 5))), OPH_CALL_OPTIONS());
    oph_tensor *x = filled("cpu", OPH_INT32, SHAPE(7, 100));
    conforms("row_sums", INPUTS(x), OPH_CALL_OPTIONS());
    conforms("row_sums", INPUTS(x),
             OPH_CALL_OPTIONS(ATTRS(INT_ATTR("team", 64), INT_ATTR("bytes", 256))));
}

TEST(a_launch_that_the_device_cannot_make_fails_only_that_call)
{
    start(NULL);
    oph_tensor *x = filled(device, OPH_INT32, SHAPE(2, 10));
    REQUIRE_ERROR(
        try_call("row_sums", INPUTS(x), OPH_CALL_OPTIONS(ATTRS(INT_ATTR("team", 0))), NULL),
        OPH_INVALID_ARGUMENT, "\"block\"");
    REQUIRE_ERROR(
        try_call("row_sums", INPUTS(x), OPH_CALL_OPTIONS(ATTRS(INT_ATTR("team", 1 << 20))), NULL),
        OPH_OP_FAILED, "1048576");
    REQUIRE(try_call("row_sums", INPUTS(x), OPH_CALL_OPTIONS(ATTRS(INT_ATTR("bytes", 1 << 30))),
                     NULL) != OPH_OK,
            "no device has 1 GiB for a block");
    REQUIRE_CONTAINS(err.message, "1073741824");
    conforms("row_sums", INPUTS(copy_to("cpu", x)), OPH_CALL_OPTIONS());
}

TEST_EACH(an_output_starts_at_its_init_and_a_mutable_input_changes, 2)
{
    start(NULL);
    const char *where = _i ? device : "cpu";
    oph_tensor *x = filled("cpu", OPH_INT32, SHAPE(1000)), *total = copy_to("cpu", x);
    oph_tensor *x_there = copy_to(where, x), *total_there = copy_to(where, x);
    for (int round = 0; round < 3; round++) {
        REQUIRE_SAME(
            call("tally", INPUTS(x_there, total_there), OPH_CALL_OPTIONS(.device = device)),
            call("tally", INPUTS(x, total), NULL));
        REQUIRE_SAME(total_there, total);
    }
    REQUIRE_SAME(x_there, x);
}

TEST_EACH(a_host_function_has_lists_scratch_and_dimensions_to_set, 2)
{
    start(NULL);
    oph_tensor items[3], there[3];
    for (size_t i = 0; i < COUNT(items); i++) {
        items[i] = *filled("cpu", OPH_INT32, SHAPE(70));
        there[i] = *copy_to(_i ? device : "cpu", &items[i]);
    }
    oph_tensor parts = oph_tensor_list_wrap(items, 3), parts_there = oph_tensor_list_wrap(there, 3);
    for (int64_t keep = 70; keep >= 0; keep -= 35)
        REQUIRE_SAME(
            call("mirror", INPUTS(&parts_there),
                 OPH_CALL_OPTIONS(.device = device, ATTRS(INT_ATTR("keep", keep)))),
            call("mirror", INPUTS(&parts), OPH_CALL_OPTIONS(ATTRS(INT_ATTR("keep", keep)))));
}

TEST_EACH(a_type_list_returns_a_value_and_reads_a_status, 2)
{
    start(NULL);
    const char *where = _i ? device : "cpu";
    oph_op *op = test_bind(host, "outcome");
    oph_tensor *outputs[2] = {0}, half = oph_tensor_wrap(&(double){0.5}, OPH_FLOAT64, 0, NULL);
    REQUIRE_ERROR(oph_execute(op, INPUTS(numbers(where, 1, (int32_t[]){-41})), outputs, 2,
                              OPH_CALL_OPTIONS(.device = device), &err),
                  OPH_OP_FAILED, "-41");
    REQUIRE_OK(oph_execute(op, INPUTS(numbers(where, 1, (int32_t[]){0})), outputs, 2,
                           OPH_CALL_OPTIONS(.device = device), &err));
    kept(outputs[0]);
    REQUIRE_SAME(kept(outputs[1]), &half);
}

/* Of a tensor of 16-bit elements that has room for it. */
static oph_tensor view_of(const oph_tensor *base, int layout)
{
    static int64_t shape[] = {6, 9}, strides[][2] = {{9, 1}, {1, 6}, {20, 2}, {-9, -1}};
    oph_tensor view = *base;
    view.ndim = 2;
    view.shape = shape;
    view.strides = strides[layout];
    view.byte_offset = layout == 3 ? 200 : 2;
    return view;
}

TEST_EACH(views_are_read_and_written_in_place, 2)
{
    start(NULL);
    for (int layout = 0; layout < 4; layout++) {
        oph_tensor *x = filled("cpu", OPH_INT16, SHAPE(128)), *y = copy_to("cpu", x);
        oph_tensor *y_there = copy_to(_i ? device : "cpu", y);
        oph_tensor views[] = {view_of(x, layout), view_of(y, 3 - layout),
                              view_of(copy_to(_i ? device : "cpu", x), layout),
                              view_of(y_there, 3 - layout)};
        REQUIRE_OK(try_call("affine", INPUTS(&views[0]), NULL, &(oph_tensor *){&views[1]}));
        REQUIRE_OK(try_call("affine", INPUTS(&views[2]), OPH_CALL_OPTIONS(.device = device),
                            &(oph_tensor *){&views[3]}));
        REQUIRE_SAME(y_there, y);
    }
}

TEST(an_output_may_be_the_input)
{
    start(NULL);
    oph_tensor *x = filled("cpu", OPH_INT32, SHAPE(1, 40, 40)), *there = copy_to(device, x);
    REQUIRE_OK(try_call("transpose", INPUTS(there), NULL, &there));
    REQUIRE_SAME(there, call("transpose", INPUTS(x), NULL));
}

TEST(the_inputs_choose_the_form_unless_the_call_does)
{
    start(NULL);
    oph_tensor *x = filled(device, OPH_INT32, SHAPE(9));
    REQUIRE_ERROR(try_call("on_cpu", INPUTS(x), NULL, NULL), OPH_INVALID_ARGUMENT, device);
    oph_tensor *y = call("on_cpu", INPUTS(x), OPH_CALL_OPTIONS(.device = "cpu"));
    REQUIRE_SAME(y, x);
    REQUIRE(lies_on(y, device), "the result is not with the input");

    oph_tensor *zeros = numbers("cpu", 2, (int32_t[]){0, 0});
    REQUIRE_ERROR(try_call("reckless", INPUTS(zeros), OPH_CALL_OPTIONS(.device = "cpu"), NULL),
                  OPH_INVALID_ARGUMENT, "cpu");
    REQUIRE_SAME(call("reckless", INPUTS(zeros), NULL), numbers("cpu", 1, (int32_t[]){1}));
}

TEST(a_wrong_device_is_named_and_the_cpu_goes_on)
{
    start(NULL);
    oph_tensor *x = filled("cpu", OPH_FLOAT32, SHAPE(9)), *lost;
    const char *absent = test_format("%s:15", device);
    REQUIRE_ERROR(try_call("affine", INPUTS(x), OPH_CALL_OPTIONS(.device = absent), NULL),
                  OPH_UNAVAILABLE, absent);
    REQUIRE_ERROR(try_call("affine", INPUTS(x), OPH_CALL_OPTIONS(.device = "tpu"), NULL),
                  OPH_INVALID_ARGUMENT, "tpu");
    /* For OpenCL a tensor is host memory, so only the call on it asks the driver. */
    REQUIRE_ERROR(oph_tensor_new_on(host, absent, OPH_INT32, SHAPE(1), &lost, &err)
                      ?: try_call("late", INPUTS(kept(lost)), NULL, NULL),
                  OPH_UNAVAILABLE, absent);

    oph_tensor *there = copy_to(device, x), elsewhere = *there;
    elsewhere.device.device_id = 1;
    REQUIRE_ERROR(try_call("affine", INPUTS(there, &elsewhere), NULL, NULL), OPH_INVALID_ARGUMENT,
                  test_format("%s:1", device));
    conforms("affine", INPUTS(x), OPH_CALL_OPTIONS());
}
