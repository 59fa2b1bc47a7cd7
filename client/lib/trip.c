/* Turns arguments into a request in a slot, and an answer into outputs. This is the call path. */
#include "trip.h"

#include "layout.h"
#include "plan.h"
#include "tensor.h"

#define INLINE static inline __attribute__((always_inline))

struct draft {
    struct oph_trip *trip;
    struct oph_session *session;
    oph_connection *connection;
    uint64_t *word;
    size_t inline_bytes, copied_bytes;
};

INLINE void put_tensor(struct draft *draft, uint32_t region, size_t offset,
                       const oph_tensor *tensor)
{
    uint64_t *word = draft->word;
    const int32_t ndim = tensor->ndim;
    *word++ = oph_descriptor(region, offset, (uint32_t)ndim);
    for (int32_t i = 0; i < ndim; i++)
        *word++ = (uint64_t)tensor->shape[i];
    draft->word = word;
}

INLINE oph_status put_shared(struct draft *draft, const struct oph_region *region, const char *data,
                             const oph_tensor *tensor, oph_error *err)
{
    put_tensor(draft, region->number, (size_t)(data - region->base), tensor);
    return oph_session_share(draft->session, region, err);
}

/* A fresh output that is large has its own block; every other tensor is copied through a stage. */
__attribute__((nonnull(2))) static oph_status put_staged(struct draft *draft,
                                                         const oph_tensor *tensor, size_t size,
                                                         int32_t output, oph_tensor *fresh,
                                                         oph_error *err)
{
    struct oph_trip *trip = draft->trip;
    struct oph_stage *stage = &trip->stages[trip->n_stages++];
    *stage = (struct oph_stage){size ? tensor : NULL, NULL, size, NULL, fresh, output};
    if (size <= OPH_INLINE_BYTES) {
        /* An output starts a line, so that the two ends never write to the same one. */
        size_t offset = oph_round_up(draft->inline_bytes, output < 0 && size < 64 ? 16 : 64);
        draft->inline_bytes = offset + size;
        stage->data = trip->slot->data + offset;
        put_tensor(draft, OPH_REGION_INLINE, offset, tensor);
        return OPH_OK;
    }
    if (fresh)
        stage->tensor = NULL;
    else
        OPH_TRY(oph_heap_take(&draft->connection->heap, size, &stage->block, err));
    draft->copied_bytes += fresh ? 0 : size;
    const struct oph_block *block = fresh ? oph_tensor_block(fresh) : stage->block;
    stage->data = block->data;
    return put_shared(draft, block->region, block->data, tensor, err);
}

INLINE const struct oph_region *region_of(const struct draft *draft, const oph_tensor *tensor,
                                          size_t size)
{
    return oph_layout_is_plain(tensor)
               ? oph_heap_find(&draft->connection->heap, oph_layout_data(tensor), size)
               : NULL;
}

/* Where the inputs that are not copied lie. */
struct spans {
    size_t count;
    struct {
        const char *data;
        size_t size;
    } items[OPH_MAX_TENSORS];
};

INLINE oph_status put_inputs(struct draft *draft, const struct oph_schema *schema,
                             const struct oph_arguments *arguments, struct spans *spans,
                             oph_error *err)
{
    for (size_t i = 0; i < arguments->n_inputs; i++) {
        const oph_tensor *input = arguments->inputs[i];
        if (OPH_UNLIKELY(!input)) {
            *draft->word++ = oph_descriptor(OPH_REGION_INLINE, 0, OPH_RANK_ABSENT);
            continue;
        }
        size_t size;
        OPH_TRY(oph_check_memory(schema, i, input, &size, err));
        const struct oph_region *region = region_of(draft, input, size);
        if (!region) {
            OPH_TRY(put_staged(draft, input, size, -1, NULL, err));
            continue;
        }
        spans->items[spans->count].data = oph_layout_data(input);
        spans->items[spans->count++].size = size;
        OPH_TRY(put_shared(draft, region, oph_layout_data(input), input, err));
    }
    return OPH_OK;
}

INLINE oph_status put_given(struct draft *draft, const struct oph_schema *schema,
                            const struct oph_arguments *arguments, size_t index,
                            const struct spans *inputs, oph_error *err)
{
    const oph_tensor *output = arguments->outputs[index];
    const char *data = oph_layout_data(output);
    size_t size;
    OPH_TRY(oph_check_memory(schema, schema->n_inputs + index, output, &size, err));
    const struct oph_region *region = region_of(draft, output, size);
    if (size && (index || !region))
        OPH_TRY(oph_check_overlap(schema, arguments, index, err));
    /* An op may write before it has read, so it never gets an output that is also an input. */
    for (size_t i = 0; region && i < inputs->count; i++) {
        if (OPH_UNLIKELY(data < inputs->items[i].data + inputs->items[i].size &&
                         inputs->items[i].data < data + size)) {
            draft->trip->writes_late = true;
            region = NULL;
        }
    }
    return region ? put_shared(draft, region, data, output, err)
                  : put_staged(draft, output, size, (int32_t)index, NULL, err);
}

static oph_status put_fresh(struct draft *draft, const struct oph_schema *schema, size_t index,
                            const oph_spec *spec, oph_error *err)
{
    size_t size;
    oph_tensor *fresh, view = oph_spec_view(spec);
    if (!oph_size_bytes(spec->dtype, spec->ndim, spec->shape, &size))
        return oph_refuse_memory(schema, schema->n_inputs + index, &view, err);
    OPH_TRY(oph_tensor_make(draft->connection, spec->dtype, spec->ndim, spec->shape, &fresh, err));
    return put_staged(draft, fresh, size, (int32_t)index, fresh, err);
}

static oph_status put_indirect(struct oph_trip *trip, oph_attr_type type, const oph_value *value,
                               size_t *offset, size_t end, uint64_t *out_word, oph_error *err)
{
    size_t size = oph_value_flat_size(type, value);
    if (size > end - *offset)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "a call's strings and lists are limited to %zu bytes together",
                             OPH_MAX_VALUE_BYTES);
    oph_value_flatten(type, value, trip->slot->data + *offset);
    *out_word = *offset | (uint64_t)size << OPH_STRING_LENGTH_SHIFT;
    *offset += size;
    return OPH_OK;
}

oph_status oph_trip_put_attrs(struct oph_trip *trip, const oph_value *values, size_t offset,
                              uint64_t **word, oph_error *err)
{
    const struct oph_schema *schema = trip->binding->schema;
    const size_t end = offset + OPH_MAX_VALUE_BYTES;
    for (size_t i = 0; i < schema->n_attrs; i++, ++*word) {
        oph_attr_type type = schema->attrs[i].type;
        if (OPH_UNLIKELY(oph_attr_is_indirect(type)))
            OPH_TRY(put_indirect(trip, type, &values[i], &offset, end, *word, err));
        else
            **word = type == OPH_ATTR_BOOL ? values[i].b : (uint64_t)values[i].i;
    }
    return OPH_OK;
}

/* Goes over the draft's descriptors once more, so that other ops need not ask about each tensor. */
static void mark_dtypes(const struct oph_schema *schema, const struct oph_match *match,
                        uint64_t *word)
{
    for (size_t k = 0; k < match->n_inputs + schema->n_outputs; k++, word++) {
        size_t i = k < match->n_inputs ? k : k - match->n_inputs + schema->n_inputs;
        uint32_t ndim = oph_descriptor_ndim(*word);
        if (ndim == OPH_RANK_ABSENT)
            continue;
        if (oph_dtype_is_zero(oph_schema_dtype(schema, match->variant, i)))
            *word |= oph_dtype_number(oph_match_dtype_at(match, i)) << OPH_DTYPE_SHIFT;
        word += ndim;
    }
}

oph_status oph_trip_plan(struct oph_trip *trip, const struct oph_arguments *arguments,
                         oph_error *err)
{
    const struct oph_binding *binding = trip->binding;
    const struct oph_schema *schema = binding->schema;
    struct oph_lane *lane = trip->lane;
    oph_trip_take_slot(trip);
    trip->n_stages = 0;
    trip->writes_late = trip->is_repeat = false;
    lane->memo.binding = 0;
    if (OPH_UNLIKELY(oph_takes_general_path(binding, arguments)))
        return oph_plan_make(trip, arguments, err);
    struct draft draft = {
        trip, lane->session,          lane->session->link->connection, lane->words,
        0,    arguments->copied_bytes};
    struct oph_fit fit;
    struct spans spans;
    spans.count = 0;

    OPH_TRY(oph_fit_inputs(&fit, binding, arguments, err));
    OPH_TRY(put_inputs(&draft, schema, arguments, &spans, err));
    size_t n_left_off = schema->n_inputs - arguments->n_inputs;
    if (OPH_UNLIKELY(n_left_off > OPH_MAX_LEFT_OFF)) { /* all of 64, so no tensor follows */
        *draft.word++ = oph_descriptor(OPH_REGION_INLINE, 0, OPH_RANK_ABSENT);
        n_left_off--;
    }
    for (size_t i = 0; i < schema->n_outputs; i++) {
        oph_spec spec;
        OPH_TRY(oph_fit_output(&fit, schema, arguments, i, &spec, err));
        OPH_TRY(oph_given_output(arguments, i)
                    ? put_given(&draft, schema, arguments, i, &spans, err)
                    : put_fresh(&draft, schema, i, &spec, err));
    }
    if (schema->n_attrs)
        OPH_TRY(oph_trip_put_attrs(trip, fit.attr_values, draft.inline_bytes, &draft.word, err));
    if (OPH_UNLIKELY(schema->has_any_dtype))
        mark_dtypes(schema, &fit.match, lane->words);

    int32_t entry = oph_binding_entry(binding, &fit.match, oph_arguments_device(binding, arguments),
                                      &trip->variant);
    trip->has_entry = entry != OPH_NO_ENTRY;
    oph_trip_seal(trip, (uint16_t)entry, draft.word, draft.copied_bytes);
    trip->request.flags |= (uint8_t)(n_left_off << OPH_LEFT_OFF_SHIFT);
    return OPH_OK;
}

bool oph_trip_plan_in_place(struct oph_trip *trip, struct oph_binding *binding,
                            struct oph_lane *lane, const struct oph_arguments *arguments)
{
    trip->binding = binding;
    trip->lane = lane;
    trip->n_drops = binding->op->connection->heap.n_drops;
    if (oph_memo_recall(trip, arguments))
        return true;
    oph_error err;
    if (oph_trip_plan(trip, arguments, &err) != OPH_OK || !trip->has_entry)
        return false;
    for (size_t i = 0; i < trip->n_stages; i++)
        if (!trip->stages[i].fresh)
            return false;
    oph_memo_record(trip, arguments);
    return true;
}

static void fill_stages(const struct oph_trip *trip)
{
    for (const struct oph_stage *stage = trip->stages; stage < trip->stages + trip->n_stages;
         stage++) {
        if (OPH_UNLIKELY(stage->size_bytes > OPH_INLINE_BYTES))
            oph_block_warm(stage->block ?: oph_tensor_block(stage->fresh), stage->size_bytes);
        if (stage->output < 0 && stage->tensor)
            oph_layout_gather(stage->tensor, stage->data);
    }
}

void oph_trip_post(struct oph_trip *trip, uint64_t deadline_ns)
{
    struct oph_lane *lane = trip->lane;
    struct oph_slot *slot = trip->slot;
    if (trip->n_stages)
        fill_stages(trip);
    else if (OPH_UNLIKELY(trip->survey))
        oph_plan_fill(trip);
    if (deadline_ns) {
        lane->words[trip->request.n_words++] = deadline_ns;
        trip->request.flags |= OPH_REQUEST_HAS_DEADLINE;
    }
    /* The worker spins on the first line, so that is written last and all at once. */
    for (size_t i = trip->is_repeat ? 0 : trip->request.n_words; i-- > 0;)
        slot->words[i] = lane->words[i];
    slot->request = trip->request;
    /* Numbers come round again, so what is there might match. */
    atomic_store_explicit(&slot->withdrawn, trip->number - 1, memory_order_relaxed);
    lane->number = trip->number;
    /* Such a worker needs a yield. If we slept, its answer would wake us on an idle CPU. */
    if (oph_lane_publish(&slot->posted, trip->number, &lane->memory->worker, lane->socket))
        lane->spinner.n_skips = 0;
}

/* The op can write to the lane, so neither the status nor the message's end is trusted. */
static OPH_COLD oph_status take_error(const struct oph_slot *slot, oph_status status,
                                      oph_error *err)
{
    status = status <= OPH_CANCELLED ? status : OPH_OP_FAILED;
    return oph_error_set(err, status, "%.*s", (int)sizeof slot->message, slot->message);
}

oph_status oph_trip_collect(struct oph_trip *trip, oph_tensor **results, oph_error *err)
{
    oph_status status = *(volatile uint32_t *)&trip->slot->status;
    if (OPH_UNLIKELY(trip->survey))
        trip->survey->may_have_state = status != OPH_CANCELLED && status != OPH_TIMEOUT;
    if (OPH_UNLIKELY(status != OPH_OK))
        return take_error(trip->slot, status, err);
    if (OPH_UNLIKELY(trip->survey))
        return oph_plan_collect(trip, results, err);
    for (struct oph_stage *stage = trip->stages; stage < trip->stages + trip->n_stages; stage++) {
        if (stage->output >= 0 && stage->tensor)
            oph_layout_scatter(stage->tensor, stage->data);
        if (stage->fresh)
            results[stage->output] = oph_steal(&stage->fresh);
    }
    return OPH_OK;
}

void oph_trip_clear(struct oph_trip *trip)
{
    if (OPH_UNLIKELY(trip->survey))
        oph_plan_clear(trip);
    for (; trip->n_stages; trip->n_stages--) {
        struct oph_stage *stage = &trip->stages[trip->n_stages - 1];
        if (stage->block)
            oph_heap_give(stage->block);
        if (stage->fresh)
            oph_tensor_free_locked(stage->fresh);
    }
}

oph_status oph_trip_given_up(oph_status status, double timeout_s, bool had_started, oph_error *err)
{
    const char *end = had_started ? "and was stopped" : "before it started";
    return status == OPH_TIMEOUT
               ? oph_error_set(err, status, "it passed its deadline of %g s %s", timeout_s, end)
               : oph_error_set(err, status, "it was cancelled %s", end);
}
