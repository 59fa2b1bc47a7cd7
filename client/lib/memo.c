/* Records a planned trip, and recognises a call that would be planned alike. */
#include "memo.h"

#include "layout.h"
#include "tensor.h"
#include "trip.h"

static bool has_plain_options(const struct oph_arguments *arguments)
{
    return !arguments->options->n_attrs && !arguments->options->out_specs &&
           !arguments->options->skipped_outputs && !arguments->inference;
}

static inline bool is_alike(const struct oph_memo_tensor *known, const oph_tensor *tensor)
{
    if (tensor->ndim != known->ndim || !oph_dtype_equal(tensor->dtype, known->dtype) ||
        tensor->device.device_type != OPH_DEVICE_CPU || (!tensor->shape && tensor->ndim))
        return false;
    int64_t stride = 1;
    for (int32_t i = known->ndim; i-- > 0; stride *= known->shape[i])
        if (tensor->shape[i] != known->shape[i] ||
            (tensor->strides && tensor->strides[i] != stride))
            return false;
    return true;
}

static bool recall_staged(struct oph_trip *trip, const struct oph_memo_tensor *known,
                          const oph_tensor *tensor, int32_t output)
{
    oph_tensor *fresh = NULL;
    if (known->kind == OPH_MEMO_ABSENT)
        return !tensor;
    if (known->kind == OPH_MEMO_INLINE) {
        if (!tensor || !tensor->data || !is_alike(known, tensor))
            return false;
    } else if (tensor || oph_tensor_make(NULL, known->dtype, known->ndim, known->shape, &fresh,
                                         NULL) != OPH_OK) {
        return false;
    }
    trip->stages[trip->n_stages++] =
        (struct oph_stage){tensor ?: fresh, known->data, known->size_bytes, NULL, fresh, output};
    return true;
}

bool oph_memo_recall(struct oph_trip *trip, const struct oph_arguments *arguments)
{
    struct oph_lane *lane = trip->lane;
    const struct oph_memo *memo = &lane->memo;
    const size_t n_inputs = arguments->n_inputs, n_outputs = arguments->n_outputs;
    if (memo->binding != trip->binding->serial || memo->n_drops != trip->n_drops ||
        memo->n_inputs != n_inputs || trip->binding->schema->n_outputs != n_outputs ||
        memcmp(&memo->device, &arguments->device, sizeof memo->device) != 0 ||
        !has_plain_options(arguments))
        return false;
    for (size_t i = 0; i < n_inputs + n_outputs; i++) {
        const struct oph_memo_tensor *known = &memo->tensors[i];
        const oph_tensor *tensor = oph_argument_at(arguments, i);
        if (known->kind == OPH_MEMO_SHARED
                ? !tensor || oph_layout_data(tensor) != known->data || !is_alike(known, tensor)
                : !recall_staged(trip, known, tensor,
                                 i < n_inputs ? -1 : (int32_t)(i - n_inputs))) {
            oph_trip_clear(trip);
            return false;
        }
    }
    oph_trip_take_slot(trip);
    trip->request = memo->request;
    trip->request.n_knocks = (uint16_t)lane->session->n_knocks;
    trip->is_repeat = lane->n_slots == 1;
    return true;
}

static bool uses_slot_data(const struct oph_trip *trip)
{
    const struct oph_schema *schema = trip->binding->schema;
    for (size_t i = 0; i < schema->n_attrs; i++)
        if (oph_attr_is_indirect(schema->attrs[i].type))
            return true;
    return trip->n_stages;
}

/* A block differs from call to call, and outputs that may lie anywhere could come to overlap. */
static bool can_repeat(const struct oph_trip *trip, const struct oph_arguments *arguments)
{
    if (trip->lane->n_slots > 1 && uses_slot_data(trip)) /* the next call has another slot */
        return false;
    for (const struct oph_stage *stage = trip->stages; stage < trip->stages + trip->n_stages;
         stage++)
        if (!stage->size_bytes || stage->size_bytes > OPH_INLINE_BYTES ||
            (stage->output >= 0 && !stage->fresh && arguments->n_outputs > 1))
            return false;
    return !trip->survey && arguments->n_inputs + arguments->n_outputs <= OPH_MEMO_TENSORS &&
           has_plain_options(arguments);
}

void oph_memo_record(const struct oph_trip *trip, const struct oph_arguments *arguments)
{
    if (!can_repeat(trip, arguments))
        return;
    struct oph_memo *memo = &trip->lane->memo;
    const size_t n_inputs = arguments->n_inputs;
    const uint64_t *word = trip->lane->words;
    const struct oph_stage *stage = trip->stages;
    for (size_t i = 0; i < n_inputs + arguments->n_outputs; i++) {
        struct oph_memo_tensor *known = &memo->tensors[i];
        const oph_tensor *tensor = oph_argument_at(arguments, i);
        uint64_t descriptor = *word++;
        if (oph_descriptor_ndim(descriptor) == OPH_RANK_ABSENT) {
            known->kind = OPH_MEMO_ABSENT;
            continue;
        }
        if (oph_descriptor_region(descriptor) == OPH_REGION_INLINE) {
            known->kind = tensor ? OPH_MEMO_INLINE : OPH_MEMO_FRESH;
            known->size_bytes = (uint32_t)stage->size_bytes;
            known->data = stage->data;
            tensor = stage++->tensor;
        } else {
            known->kind = OPH_MEMO_SHARED;
            known->data = oph_layout_data(tensor);
        }
        known->dtype = tensor->dtype;
        known->ndim = tensor->ndim;
        known->shape = (const int64_t *)word;
        word += tensor->ndim;
    }
    memo->n_drops = trip->n_drops;
    memo->n_inputs = n_inputs;
    memo->device = arguments->device;
    memo->request = trip->request;
    memo->binding = trip->binding->serial;
}
