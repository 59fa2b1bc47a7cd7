/* The steps that some ops have round their compute. */
#include "call.h"

#include "arguments.h"
#include "callees.h"
#include "checks.h"
#include "compute.h"
#include "general.h"
#include "late.h"
#include "staging.h"
#include "state.h"

/* A lane keeps no more of the memory for `scratch` between calls. */
#define MAX_KEPT_SCRATCH_BYTES (64 * OPH_MIB)

static oph_status call_hook(struct oph_frame *frame, const struct oph_form *form,
                            enum oph_hook hook, union oph_returned *out_returned, oph_error *err)
{
    uint64_t *top = frame->top;
    void **addresses;
    OPH_TRY(oph_device_activate(frame->entry->device, err));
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
    union oph_returned returned;
    swap_data(frame, data);
    oph_status status = call_hook(frame, frame->entry->native_form, hook, &returned, err);
    swap_data(frame, data);
    OPH_TRY(status);
    int code = (int)returned.integer;
    if (code && hook == OPH_HOOK_CHECK && !oph_frame_has_fault(frame))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "its check refused the call with the status %d", code);
    return code || oph_frame_has_fault(frame) ? oph_frame_report(frame, "its infer ", code, err)
                                              : OPH_OK;
}

static oph_status create(struct oph_frame *frame, void **out_state, oph_error *err)
{
    union oph_returned returned;
    OPH_TRY(call_hook(frame, frame->entry->create_form, OPH_HOOK_CREATE, &returned, err));
    *out_state = returned.pointer;
    /* Another lane may use the state at once, on a stream of its own. */
    oph_status waited = oph_compute_wait(frame, err);
    if (oph_frame_has_fault(frame))
        return oph_frame_report(frame, "", 0, err);
    return *out_state ? waited : oph_error_set(err, OPH_OP_FAILED, "its create returned NULL");
}

static oph_status find_scratch(struct oph_frame *frame, oph_error *err)
{
    if (frame->entry->is_staged)
        return oph_staging_scratch(frame, &frame->scratch, err);
    if (!frame->kept_scratch || frame->scratch_bytes > frame->scratch_capacity) {
        free(oph_steal(&frame->kept_scratch));
        frame->scratch_capacity = OPH_MAX(frame->scratch_bytes, 1);
        if (frame->scratch_bytes > OPH_MAX_REGION_BYTES ||
            posix_memalign(&frame->kept_scratch, 64, frame->scratch_capacity) != 0)
            return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                                 "there is no memory for %zu bytes of scratch",
                                 frame->scratch_bytes);
    }
    frame->scratch = frame->kept_scratch;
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

static oph_status fill(struct oph_frame *frame, const oph_tensor *output, bool may_have_strides,
                       const char element[16], oph_error *err)
{
    if (frame->entry->is_staged)
        return oph_staging_fill(frame, output, element, err);
    if (may_have_strides && frame->general.parts[output - frame->general.tensors].has_strides)
        fill_strided(output, 0, output->data, element);
    else
        fill_dense(output, element);
    return OPH_OK;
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
            OPH_TRY(fill(frame, item, schema->tensors[i].strided, element, err));
        }
    }
    return OPH_OK;
}

static oph_status check_status_output(struct oph_frame *frame, oph_error *err)
{
    int index = frame->entry->form->list->status_index;
    const oph_tensor *output = frame->tensors[index];
    uint64_t bits = 0, sign = UINT64_C(1) << (output->dtype.bits - 1);
    if (frame->entry->is_staged)
        OPH_TRY(oph_staging_read(frame, &bits, output->data, oph_dtype_size(output->dtype), err));
    else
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
        OPH_TRY(fill(frame, frame->tensors[status_index], false, (char[16]){0}, err));
    if (frame->state || entry->schema->scratch)
        oph_arguments_place_late(frame);
    if (entry->tvm_ffi.set_stream && entry->is_staged)
        entry->tvm_ffi.set_stream(entry->device->id.device_type, entry->device->id.device_id,
                                  frame->stream->handle, NULL);
    frame->has_scratch = entry->schema->scratch;
    oph_status status = (frame->held ? oph_late_hand_over : oph_compute)(frame, err);
    frame->has_scratch = false;
    if (entry->form->list->boxed)
        status = oph_tvm_ffi_finish(&entry->tvm_ffi, frame->result_box, status, err);
    if (frame->scratch_capacity > MAX_KEPT_SCRATCH_BYTES)
        free(oph_steal(&frame->kept_scratch));
    return status ?: status_index >= 0 ? check_status_output(frame, err) : OPH_OK;
}

/* Its arguments must wait until its tensors are where the op will find them. */
static oph_status compute_on_device(struct oph_frame *frame, oph_error *err)
{
    oph_status status = oph_staging_place(frame, err);
    if (OPH_UNLIKELY(oph_checks_are_on))
        status = status ?: oph_checks_poison_placed(frame, err);
    status = status ?: oph_arguments_prepare(frame, err) ?: compute_with_state(frame, err);
    return oph_staging_end(frame, status, err);
}

static __attribute__((noinline)) oph_status take_steps(struct oph_frame *frame,
                                                       struct oph_slot *slot, oph_error *err)
{
    bool is_general = frame->request.form != OPH_REQUEST_PLAIN;
    if (oph_states_need_sweep())
        oph_states_sweep(frame->entry);
    if (OPH_UNLIKELY(frame->held) && !oph_late_is_fetch(frame))
        oph_late_drop(frame);
    bool is_staged = frame->entry->is_staged;
    if (is_staged)
        OPH_TRY(oph_staging_begin(frame, err));
    if (is_general)
        OPH_TRY(oph_general_begin(frame, err));
    OPH_TRY(look_at_arguments(frame, OPH_HOOK_CHECK, err));
    if (is_general) {
        OPH_TRY(look_at_arguments(frame, OPH_HOOK_INFER, err));
        if (frame->entry->callees && frame->request.form == OPH_REQUEST_GENERAL)
            oph_late_begin(frame);
        OPH_TRY(oph_general_settle(frame, slot, err));
        if (frame->request.form == OPH_REQUEST_INFERENCE)
            return OPH_OK;
        if (!is_staged)
            OPH_TRY(oph_arguments_prepare(frame, err));
    }
    struct oph_state *state = NULL;
    if (frame->entry->hooks[OPH_HOOK_CREATE])
        OPH_TRY(oph_state_take(frame, create, &state, err));
    __auto_type compute = is_staged ? compute_on_device : compute_with_state;
    oph_status status = OPH_UNLIKELY(oph_checks_are_on) ? oph_checks_compute(frame, compute, err)
                                                        : compute(frame, err);
    if (state)
        oph_state_give(frame, state);
    return status == OPH_OK && is_general ? oph_general_end(frame, slot, err) : status;
}

oph_status oph_frame_call(struct oph_frame *frame, struct oph_slot *slot, oph_error *err)
{
    return OPH_UNLIKELY(frame->has_steps) ? take_steps(frame, slot, err) : oph_compute(frame, err);
}

void oph_frame_fini(struct oph_frame *frame)
{
    oph_late_drop(frame);
    oph_callees_fini(frame);
    oph_arguments_fini(frame);
    oph_staging_fini(frame);
    oph_context_fini(&frame->context);
    free(frame->kept_scratch);
}
