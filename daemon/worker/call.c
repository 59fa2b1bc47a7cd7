/* The one place where a type list becomes an ffi_call, and the steps that some ops have round it.
 */
#include "call.h"

#include "arguments.h"
#include "daemon/device/device.h"
#include "general.h"
#include "state.h"

/* A lane keeps no more of the memory for `scratch` between calls. */
#define MAX_KEPT_SCRATCH_BYTES (64 * OPH_MIB)

union returned {
    ffi_arg integer; /* libffi widens the narrow ones */
    float single;
    double wide;
    void *pointer;
};

static OPH_COLD oph_status report_failure(struct oph_frame *frame, const char *who, int code,
                                          oph_error *err)
{
    int fault = atomic_exchange_explicit(&frame->context.fault, 0, memory_order_relaxed);
    if (!fault)
        return oph_error_set(err, OPH_OP_FAILED, "%sreturned the status %d", who, code);
    oph_status status = fault == OPH_FAULT_CALLER ? OPH_INVALID_ARGUMENT : OPH_OP_FAILED;
    return oph_error_set(err, status, "%s", frame->message);
}

static inline bool has_fault(const struct oph_frame *frame)
{
    return atomic_load_explicit(&frame->context.fault, memory_order_relaxed);
}

/* Activates the device, calls the op, and waits for the device. */
static inline oph_status compute(struct oph_frame *frame, oph_error *err)
{
    const struct oph_entry *entry = frame->entry;
    const struct oph_type_list *list = frame->form->list;
    const struct oph_device_ops *device = entry->device;
    if (device->activate)
        OPH_TRY(device->activate(err));
    if (device->await_inputs)
        OPH_TRY(device->await_inputs(err));
    union returned returned;
    ffi_call((ffi_cif *)&frame->form->interface, entry->function, &returned, frame->arg_addresses);
    uint64_t before = frame->times_synchronise ? oph_now_ns() : 0;
    oph_status status = device->synchronise(err);
    frame->synchronise_ns = frame->times_synchronise ? oph_now_ns() - before : 0;

    int code = list->returns == OPH_RETURN_STATUS ? (int)returned.integer : 0;
    if (OPH_UNLIKELY(code || has_fault(frame)))
        return report_failure(frame, "", code, err);
    if (list->returns == OPH_RETURN_SCALAR) {
        _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes come first");
        const oph_tensor *output = frame->tensors[list->return_index];
        memcpy(output->data, &returned, oph_dtype_size(output->dtype));
    }
    return status;
}

static oph_status call_hook(struct oph_frame *frame, const struct oph_form *form,
                            enum oph_hook hook, union returned *out_returned, oph_error *err)
{
    uint64_t *top = frame->top;
    void **addresses;
    OPH_TRY(oph_arguments_place(frame, form->list, NULL, &addresses, err));
    ffi_call((ffi_cif *)&form->interface, frame->entry->hooks[hook], out_returned, addresses);
    oph_cpu_reset_float_mode();
    frame->top = top;
    return OPH_OK;
}

/* Twice puts all back. */
static void swap_data(struct oph_frame *frame, void **data)
{
    const struct oph_schema *schema = frame->entry->schema;
    for (size_t i = 0; i < frame->entry->n_tensors; i++) {
        const oph_tensor *tensor = frame->tensors[i];
        if (!tensor || schema->tensors[i].values || schema->tensors[i].inplace)
            continue;
        oph_tensor *items = (oph_tensor *)oph_tensor_items(tensor);
        for (size_t k = 0; k < oph_tensor_item_count(tensor); k++, data++) {
            void *own = items[k].data;
            items[k].data = *data;
            *data = own;
        }
    }
}

/* These get no data in a call either, so that one which works there also works in inference. */
static oph_status look_at_arguments(struct oph_frame *frame, enum oph_hook hook, oph_error *err)
{
    if (!frame->entry->hooks[hook])
        return OPH_OK;
    void *data[OPH_MAX_CALL_TENSORS];
    memset(data, 0,
           (frame->request.form == OPH_REQUEST_PLAIN ? frame->entry->n_tensors
                                                     : frame->general.n_parts) *
               sizeof *data);
    union returned returned;
    swap_data(frame, data);
    oph_status status = call_hook(frame, frame->entry->native_form, hook, &returned, err);
    swap_data(frame, data);
    OPH_TRY(status);
    int code = (int)returned.integer;
    if (code && hook == OPH_HOOK_CHECK && !has_fault(frame))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "its check refused the call with the status %d", code);
    return code || has_fault(frame) ? report_failure(frame, "its infer ", code, err) : OPH_OK;
}

static oph_status create(struct oph_frame *frame, void **out_state, oph_error *err)
{
    union returned returned;
    OPH_TRY(call_hook(frame, frame->entry->create_form, OPH_HOOK_CREATE, &returned, err));
    *out_state = returned.pointer;
    if (has_fault(frame))
        return report_failure(frame, "", 0, err);
    return *out_state ? OPH_OK : oph_error_set(err, OPH_OP_FAILED, "its create returned NULL");
}

static oph_status find_scratch(struct oph_frame *frame, oph_error *err)
{
    if (frame->scratch && frame->scratch_bytes <= frame->scratch_capacity)
        return OPH_OK;
    free(oph_steal(&frame->scratch));
    frame->scratch_capacity = OPH_MAX(frame->scratch_bytes, 1);
    if (frame->scratch_bytes > OPH_MAX_REGION_BYTES ||
        posix_memalign(&frame->scratch, 64, frame->scratch_capacity) != 0)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "there is no memory for %zu bytes of scratch",
                             frame->scratch_bytes);
    return OPH_OK;
}

static void fill_strided(const oph_tensor *tensor, int32_t dimension, char *at, const char *element)
{
    int64_t size = (int64_t)oph_dtype_size(tensor->dtype);
    if (dimension == tensor->ndim)
        memcpy(at, element, (size_t)size);
    for (int64_t i = 0; dimension < tensor->ndim && i < tensor->shape[dimension]; i++)
        fill_strided(tensor, dimension + 1, at + i * tensor->strides[dimension] * size, element);
}

static void fill_dense(const oph_tensor *tensor, const char element[16])
{
    size_t size = oph_tensor_size_bytes(tensor), done = oph_dtype_size(tensor->dtype);
    char *data = tensor->data;
    if (!size || memcmp(element, element + 1, done - 1) == 0) {
        memset(data, *element, size);
        return;
    }
    for (memcpy(data, element, done); done < size; done *= 2)
        memcpy(data + done, data, OPH_MIN(done, size - done));
}

static oph_status init_outputs(struct oph_frame *frame, oph_error *err)
{
    const struct oph_schema *schema = frame->entry->schema;
    for (size_t i = schema->n_inputs; i < frame->entry->n_tensors; i++) {
        const oph_tensor *output = frame->tensors[i];
        for (size_t k = 0; output && schema->tensors[i].init && k < oph_tensor_item_count(output);
             k++) {
            const oph_tensor *item = &oph_tensor_items(output)[k];
            char element[16];
            OPH_TRY(oph_schema_init_element(schema, i, item->dtype, element, err));
            if (schema->tensors[i].strided &&
                frame->general.parts[item - frame->general.tensors].has_strides)
                fill_strided(item, 0, item->data, element);
            else
                fill_dense(item, element);
        }
    }
    return OPH_OK;
}

static oph_status check_status_output(const struct oph_frame *frame, oph_error *err)
{
    int index = frame->entry->form->list->status_index;
    const oph_tensor *output = frame->tensors[index];
    uint64_t bits = 0, sign = UINT64_C(1) << (output->dtype.bits - 1);
    memcpy(&bits, output->data, oph_dtype_size(output->dtype));
    bits = output->dtype.code == OPH_CODE_INT ? (bits ^ sign) - sign : bits;
    return bits ? oph_error_set(err, OPH_OP_FAILED, "its status \"%s\" is %lld",
                                frame->entry->schema->tensors[index].name, (long long)bits)
                : OPH_OK;
}

static oph_status compute_with_state(struct oph_frame *frame, oph_error *err)
{
    const struct oph_entry *entry = frame->entry;
    int status_index = entry->form->list->status_index;
    if (entry->schema->scratch)
        OPH_TRY(find_scratch(frame, err));
    OPH_TRY(init_outputs(frame, err));
    if (status_index >= 0) /* for a function that writes it only when it fails */
        fill_dense(frame->tensors[status_index], (char[16]){0});
    if (frame->state || entry->schema->scratch)
        oph_arguments_place_late(frame);
    frame->has_scratch = entry->schema->scratch;
    oph_status status = compute(frame, err);
    frame->has_scratch = false;
    if (entry->form->list->boxed)
        status = oph_tvm_ffi_finish(&entry->tvm_ffi, frame->result_box, status, err);
    if (frame->scratch_capacity > MAX_KEPT_SCRATCH_BYTES)
        free(oph_steal(&frame->scratch));
    return status ?: status_index >= 0 ? check_status_output(frame, err) : OPH_OK;
}

static __attribute__((noinline)) oph_status take_steps(struct oph_frame *frame,
                                                       struct oph_slot *slot, oph_error *err)
{
    bool is_general = frame->request.form != OPH_REQUEST_PLAIN;
    if (oph_states_need_sweep())
        oph_states_sweep(frame->entry);
    if (is_general)
        OPH_TRY(oph_general_begin(frame, err));
    OPH_TRY(look_at_arguments(frame, OPH_HOOK_CHECK, err));
    if (is_general) {
        OPH_TRY(look_at_arguments(frame, OPH_HOOK_INFER, err));
        OPH_TRY(oph_general_settle(frame, slot, err));
        if (frame->request.form == OPH_REQUEST_INFERENCE)
            return OPH_OK;
        OPH_TRY(oph_arguments_prepare(frame, err));
    }
    struct oph_state *state = NULL;
    if (frame->entry->hooks[OPH_HOOK_CREATE])
        OPH_TRY(oph_state_take(frame, create, &state, err));
    oph_status status = compute_with_state(frame, err);
    if (state)
        oph_state_give(frame, state);
    return status == OPH_OK && is_general ? oph_general_end(frame, slot, err) : status;
}

oph_status oph_frame_call(struct oph_frame *frame, struct oph_slot *slot, oph_error *err)
{
    return OPH_UNLIKELY(frame->has_steps) ? take_steps(frame, slot, err) : compute(frame, err);
}
