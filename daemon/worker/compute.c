/* The one place where a type list becomes an ffi_call or a launch. */
#include "compute.h"

#include "guard.h"
#include "staging.h"

oph_status oph_frame_report(struct oph_frame *frame, const char *who, int code, oph_error *err)
{
    int fault = atomic_exchange_explicit(&frame->context.fault, 0, memory_order_relaxed);
    if (!fault)
        return oph_error_set(err, OPH_OP_FAILED, "%sreturned the status %d", who, code);
    oph_status status = fault == OPH_FAULT_CALLER  ? OPH_INVALID_ARGUMENT
                        : fault == OPH_FAULT_LIMIT ? OPH_LIMIT_EXCEEDED
                                                   : OPH_OP_FAILED;
    return oph_error_set(err, status, "%s", frame->message);
}

/* A launch that CUDA's runtime refuses is reported nowhere else, and would leave the outputs
 * unwritten. */
static oph_status ask_runtime(const struct oph_cuda_runtime *runtime, oph_status status,
                              oph_error *err)
{
    int code = runtime->take_error();
    if (status != OPH_OK || !code)
        return status;
    return oph_error_set(err, OPH_OP_FAILED, "CUDA's runtime reported an error: %s (%d)",
                         runtime->error_text(code), code);
}

static inline oph_status wait_for_device(struct oph_frame *frame, oph_error *err)
{
    const struct oph_entry *entry = frame->entry;
    oph_status status = entry->wait(frame->stream, err);
    if (OPH_UNLIKELY(status == OPH_OP_CRASHED))
        oph_guard_die(err->message);
    return OPH_UNLIKELY(entry->runtime.take_error) ? ask_runtime(&entry->runtime, status, err)
                                                   : status;
}

oph_status oph_compute_wait(struct oph_frame *frame, oph_error *err)
{
    return wait_for_device(frame, err);
}

static __attribute__((noinline)) oph_status launch(struct oph_frame *frame, oph_error *err)
{
    const struct oph_type_list *list = frame->form->list;
    size_t sizes[OPH_MAX_ARGS];
    for (size_t i = 0; i < list->n_args; i++)
        sizes[i] = oph_launch_arg_bytes(&list->args[i]);
    return oph_staging_launch(frame, frame->entry->kernel_name, frame->launch, list->n_args, sizes,
                              frame->arg_addresses, err);
}

static oph_status store_returned(struct oph_frame *frame, const union oph_returned *returned,
                                 oph_error *err)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes come first");
    const oph_tensor *output = frame->tensors[frame->form->list->return_index];
    if (frame->entry->is_staged)
        return oph_staging_fill(frame, output, returned, err);
    memcpy(output->data, returned, oph_dtype_size(output->dtype));
    return OPH_OK;
}

oph_status oph_compute(struct oph_frame *frame, oph_error *err)
{
    const struct oph_entry *entry = frame->entry;
    const struct oph_type_list *list = frame->form->list;
    /* The CPU is always current, and the lane orders its inputs. */
    if (OPH_UNLIKELY(entry->is_staged))
        OPH_TRY(oph_device_activate(entry->device, err) ?: oph_staging_settle(frame, err));
    union oph_returned returned = {0};
    if (OPH_UNLIKELY(entry->launch_rule))
        OPH_TRY(launch(frame, err));
    else
        ffi_call((ffi_cif *)&frame->form->interface, entry->function, &returned,
                 frame->arg_addresses);
    uint64_t before = frame->times_synchronise ? oph_now_ns() : 0;
    oph_status status = wait_for_device(frame, err);
    frame->synchronise_ns = frame->times_synchronise ? oph_now_ns() - before : 0;

    int code = list->returns == OPH_RETURN_STATUS ? (int)returned.integer : 0;
    if (OPH_UNLIKELY(code || oph_frame_has_fault(frame)))
        return oph_frame_report(frame, "", code, err);
    return status == OPH_OK && list->returns == OPH_RETURN_SCALAR
               ? store_returned(frame, &returned, err)
               : status;
}
