/* Gives a graph's late outputs to the client, at once or on its second trip. */
#include "late.h"

#include "general.h"
#include "graph_memory.h"

struct oph_held {
    const struct oph_entry *entry;
    size_t count;
    struct held_output {
        int64_t shape[OPH_MAX_RANK];
        void *data;
        size_t size_bytes;
    } outputs[];
};

/* A graph has no lists and no optional tensors, so its parts are its schema's tensors. */
static size_t first_output(const struct oph_frame *frame)
{
    return frame->entry->schema->n_inputs;
}

void oph_late_begin(struct oph_frame *frame)
{
    for (size_t i = first_output(frame); i < frame->general.n_parts; i++) {
        oph_tensor *output = &frame->general.tensors[i];
        const int64_t *known =
            frame->held ? frame->held->outputs[i - first_output(frame)].shape : output->shape;
        frame->general.parts[i].home = output->data;
        for (int32_t axis = 0; axis < output->ndim; axis++)
            output->shape[axis] = OPH_MAX(known[axis], 0);
    }
}

oph_status oph_late_place(struct oph_frame *frame, const oph_tensor *output, size_t size_bytes,
                          void **out_data, oph_error *err)
{
    const struct oph_part *part = &frame->general.parts[output - frame->general.tensors];
    *out_data = output->data;
    bool is_at_hand = output->data && (!frame->entry->is_staged || part->is_on_gpu);
    return is_at_hand && size_bytes <= part->room_bytes
               ? OPH_OK
               : oph_graph_take(frame, frame->entry->is_staged, size_bytes, out_data, err);
}

/* Staging has given no buffer to an output that was empty when the call began. */
static oph_status write_output(struct oph_frame *frame, size_t index, struct oph_place from,
                               size_t size_bytes, oph_error *err)
{
    const oph_tensor *output = &frame->general.tensors[index];
    struct oph_place to = output->data
                              ? oph_graph_place(frame, output->dtype, output->data)
                              : (struct oph_place){frame->general.parts[index].home, false};
    return from.data == to.data ? OPH_OK : oph_graph_move(frame, to, from, size_bytes, err);
}

static oph_status hold(struct oph_frame *frame, const oph_tensor *results, oph_error *err)
{
    size_t count = frame->entry->schema->n_outputs;
    struct oph_held *held = frame->held = calloc(1, sizeof *held + count * sizeof *held->outputs);
    if (!held)
        return oph_error_no_memory(err);
    *held = (struct oph_held){frame->entry, count};
    for (size_t i = 0; i < count; i++) {
        const oph_tensor *result = &results[i];
        struct held_output *kept = &held->outputs[i];
        memcpy(kept->shape, result->shape, (size_t)result->ndim * sizeof *kept->shape);
        kept->size_bytes = oph_tensor_size_bytes(result);
        if (!(kept->data = malloc(OPH_MAX(kept->size_bytes, 1))))
            return oph_error_no_memory(err);
        OPH_TRY(oph_graph_move(frame, (struct oph_place){kept->data, false},
                               oph_graph_place(frame, result->dtype, result->data),
                               kept->size_bytes, err));
    }
    return OPH_OK;
}

/* The room for strings rests on the schema alone, so a second trip would bring no more. */
static oph_status check_strings(struct oph_frame *frame, const oph_tensor *results, oph_error *err)
{
    const struct oph_schema *schema = frame->entry->schema;
    for (size_t i = 0; i < schema->n_outputs; i++) {
        if (!oph_dtype_is_bytes(results[i].dtype))
            continue;
        struct oph_match match;
        size_t most, size = oph_tensor_size_bytes(&results[i]);
        OPH_TRY(oph_general_match(frame, &match, err)
                    ?: oph_match_room(&match, schema->n_inputs + i, &results[i], &most, err));
        if (size > most)
            return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                                 "the strings of output %zu take %zu bytes; the limit is %zu", i,
                                 size, most);
    }
    return OPH_OK;
}

oph_status oph_late_deliver(struct oph_frame *frame, const struct oph_graph_call *call,
                            oph_error *err)
{
    size_t first = first_output(frame);
    oph_tensor results[OPH_MAX_TENSORS];
    memcpy(results, &frame->general.tensors[first],
           frame->entry->schema->n_outputs * sizeof *results);
    const struct oph_graph_tensor *end = call->tensors + call->n_tensors;
    for (const struct oph_graph_tensor *late = call->tensors; late < end; late++) {
        oph_tensor *result = &results[late->slot - first];
        memcpy(result->shape, late->shape, (size_t)late->ndim * sizeof *late->shape);
        result->data = late->data;
    }
    oph_status status = oph_general_recheck(frame, err);
    OPH_TRY(status == OPH_NEEDS_ROOM ? OPH_OK : status);
    OPH_TRY(check_strings(frame, results, err));
    if (status == OPH_NEEDS_ROOM)
        return hold(frame, results, err);
    for (const struct oph_graph_tensor *late = call->tensors; late < end; late++)
        OPH_TRY(write_output(frame, late->slot, oph_graph_place(frame, late->dtype, late->data),
                             oph_tensor_size_bytes(&results[late->slot - first]), err));
    return OPH_OK;
}

bool oph_late_is_fetch(const struct oph_frame *frame)
{
    return frame->held && frame->request.form == OPH_REQUEST_GENERAL &&
           (frame->request.flags & OPH_REQUEST_IS_WIDENED) && frame->held->entry == frame->entry;
}

oph_status oph_late_hand_over(struct oph_frame *frame, oph_error *err)
{
    oph_status status = OPH_OK;
    for (size_t i = 0; status == OPH_OK && i < frame->held->count; i++) {
        const struct held_output *kept = &frame->held->outputs[i];
        size_t index = first_output(frame) + i;
        status =
            kept->size_bytes > frame->general.parts[index].room_bytes
                ? oph_error_set(err, OPH_INVALID_ARGUMENT, "the request in the lane is malformed")
                : write_output(frame, index, (struct oph_place){kept->data, false},
                               kept->size_bytes, err);
    }
    oph_late_drop(frame);
    return status;
}

void oph_late_drop(struct oph_frame *frame)
{
    for (size_t i = 0; frame->held && i < frame->held->count; i++)
        free(frame->held->outputs[i].data);
    free(oph_steal(&frame->held));
}
