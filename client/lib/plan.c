/* Finds each piece of a general call a place, and drafts the request. */
#include "plan.h"

#include "layout.h"

#define LINE_BYTES 64
#define GUESS_SHARE 16

static struct oph_heap *heap_of(const struct oph_trip *trip)
{
    return &trip->lane->session->link->connection->heap;
}

/* Whether the worker is to find the piece on the GPU where the call's tensors lie. */
static bool stays_on_gpu(const struct oph_trip *trip, const struct oph_piece *piece)
{
    const struct oph_arguments *arguments = trip->survey->arguments;
    return arguments->gpu && oph_device_equal(trip->survey->device, arguments->home) &&
           !trip->binding->schema->tensors[piece->index].values;
}

static bool comes_from_gpu(const struct oph_trip *trip, const struct oph_piece *piece)
{
    return trip->survey->arguments->gpu && piece->tensor && oph_is_on_gpu(piece->tensor);
}

/* A bound may be past the machine's memory, where nothing but the op touches the output. */
static bool is_vast(const struct oph_trip *trip, const struct oph_piece *piece, size_t room_bytes)
{
    const struct oph_schema *schema = trip->binding->schema;
    return room_bytes > 64 * OPH_MIB && oph_schema_is_bounded(schema, piece->index) &&
           !schema->tensors[piece->index].init && !oph_dtype_is_bytes(piece->spec.dtype) &&
           room_bytes > oph_heap_most_bytes();
}

static oph_status stage(struct oph_trip *trip, struct oph_piece *piece, size_t room_bytes,
                        oph_error *err)
{
    struct oph_survey *survey = trip->survey;
    piece->is_staged = true;
    piece->has_strides = piece->is_filled = false;
    piece->room_bytes = room_bytes;
    bool on_gpu = stays_on_gpu(trip, piece);
    if (room_bytes <= (on_gpu || comes_from_gpu(trip, piece) ? 0 : OPH_INLINE_BYTES) &&
        survey->inline_bytes + room_bytes <= OPH_MAX_INLINE_BYTES) {
        piece->region = NULL;
        piece->offset = survey->inline_bytes;
        survey->inline_bytes += oph_round_up(room_bytes, LINE_BYTES);
        return OPH_OK;
    }
    OPH_TRY(on_gpu ? oph_heap_take(&survey->arguments->gpu->heap, room_bytes, &piece->block, err)
            : is_vast(trip, piece, room_bytes)
                ? oph_heap_take_file(heap_of(trip), -1, room_bytes, &piece->block, err)
                : oph_heap_take(heap_of(trip), room_bytes, &piece->block, err));
    piece->region = piece->block->region;
    piece->offset = (size_t)(piece->block->data - piece->region->base);
    return oph_session_share(trip->lane->session, piece->region, err);
}

/* Anywhere else, its data would be a cl_mem of the caller's, which no other process can use. */
static oph_status check_opencl(const struct oph_trip *trip, const struct oph_piece *piece,
                               oph_error *err)
{
    struct oph_span span =
        piece->size_bytes ? oph_layout_span(piece->tensor) : (struct oph_span){0};
    if (!span.size_bytes || oph_heap_find(heap_of(trip), span.start, span.size_bytes))
        return OPH_OK;
    return oph_error_set(err, OPH_INVALID_ARGUMENT,
                         "\"%s\" is on %s, but this connection did not make it in this process",
                         trip->binding->schema->tensors[piece->index].name,
                         OPH_DEVICE_TEXT(piece->tensor->device));
}

static oph_status place_tensor(struct oph_trip *trip, struct oph_piece *piece, oph_error *err)
{
    const struct oph_schema_tensor *declared = &trip->binding->schema->tensors[piece->index];
    const oph_tensor *tensor = piece->tensor;
    if (trip->survey->arguments->inference && !declared->values)
        return stage(trip, piece, 0, err);
    const struct oph_arguments *arguments = trip->survey->arguments;
    bool from_gpu = comes_from_gpu(trip, piece), on_gpu = stays_on_gpu(trip, piece);
    const struct oph_heap *heap = from_gpu ? &arguments->gpu->heap : heap_of(trip);
    if (tensor->device.device_type == OPH_DEVICE_OPENCL && !arguments->inference)
        OPH_TRY(check_opencl(trip, piece, err));
    piece->region = NULL;
    if (piece->size_bytes && !piece->needs_copy && oph_layout_is_aligned(tensor) &&
        from_gpu == on_gpu) {
        bool is_as_wanted =
            declared->fortran ? oph_layout_is_fortran(tensor) : oph_layout_is_dense(tensor);
        struct oph_span span = oph_layout_span(tensor);
        piece->has_strides = !is_as_wanted;
        /* A worker stages and fills only what is dense. */
        bool takes_strides = declared->strided &&
                             (on_gpu ? !declared->init : oph_device_is_cpu(trip->survey->device));
        if (is_as_wanted || takes_strides)
            piece->region = oph_heap_find(heap, span.start, span.size_bytes);
        piece->is_lent = !piece->region && on_gpu && is_as_wanted && arguments->options->cuda_ipc &&
                         oph_gpu_lend(arguments->gpu, span.start, span.size_bytes, &piece->handle,
                                      &piece->offset);
    }
    if (!piece->region && !piece->is_lent) {
        trip->writes_late |= piece->is_written;
        trip->survey->reads_early |= piece < trip->survey->pieces + trip->survey->first_output &&
                                     oph_heap_find(heap, oph_layout_data(tensor), 1);
        return stage(trip, piece, piece->size_bytes, err);
    }
    piece->is_staged = false;
    piece->room_bytes = piece->size_bytes;
    if (piece->is_lent)
        return OPH_OK;
    piece->offset = (size_t)(oph_layout_data(tensor) - piece->region->base);
    return oph_session_share(trip->lane->session, piece->region, err);
}

/* With room for what `infer` gave lately, most calls need no second trip. */
static oph_status place_fresh(struct oph_trip *trip, struct oph_piece *piece, oph_error *err)
{
    const struct oph_schema *schema = trip->binding->schema;
    /* The input's shape is only a default then, and may be far too large. */
    if ((schema->traits & OPH_HAS_INFER) && piece->wish.ndim == OPH_UNKNOWN &&
        oph_schema_inherits_shape(schema, piece->index))
        piece->size_bytes = 0;
    const struct oph_heap *heap = heap_of(trip);
    size_t guess = trip->survey->arguments->inference ? 0 : trip->binding->guesses[piece->index];
    /* Near the quota, it would take the room that the call really needs. */
    bool is_cheap = heap->live_bytes < heap->quota_bytes &&
                    guess <= (heap->quota_bytes - heap->live_bytes) / GUESS_SHARE;
    guess = is_cheap && guess ? guess / (size_t)trip->survey->counts[piece->index] : 0;
    if (guess > piece->size_bytes && (stage(trip, piece, guess, err) == OPH_OK || piece->block))
        return piece->region ? oph_session_share(trip->lane->session, piece->region, err) : OPH_OK;
    return stage(trip, piece, piece->size_bytes, err);
}

static uint64_t *put_piece(const struct oph_survey *survey, const struct oph_piece *piece,
                           uint64_t *word, const uint64_t *end)
{
    const struct oph_schema *schema = survey->binding->schema;
    oph_tensor shape = piece->tensor ? *piece->tensor : oph_spec_view(&piece->spec);
    oph_dtype dtype = shape.dtype;
    if (!piece->tensor && (schema->traits & OPH_HAS_INFER))
        shape = piece->wish;
    size_t n_extents = (size_t)OPH_MAX(shape.ndim, 0);
    const int64_t *strides = piece->has_strides ? shape.strides : NULL;
    if (2 + (strides ? 2 : 1) * n_extents + (piece->is_lent ? OPH_HANDLE_WORDS : 0) >
        (size_t)(end - word))
        return NULL;
    *word++ =
        oph_descriptor(piece->region ? piece->region->number : OPH_REGION_INLINE, piece->offset,
                       shape.ndim < 0 ? OPH_RANK_UNKNOWN : (uint32_t)shape.ndim) |
        oph_dtype_number(dtype) << OPH_DTYPE_SHIFT;
    *word++ = piece->room_bytes | (piece->has_strides ? OPH_PART_HAS_STRIDES : 0) |
              (oph_piece_is_on_gpu(piece) ? OPH_PART_IS_ON_GPU : 0) |
              (piece->is_lent ? OPH_PART_HAS_HANDLE : 0);
    for (size_t i = 0; i < n_extents; i++)
        *word++ = (uint64_t)shape.shape[i];
    for (size_t i = 0; strides && i < n_extents; i++)
        *word++ = (uint64_t)strides[i];
    return piece->is_lent ? mempcpy(word, &piece->handle, sizeof piece->handle) : word;
}

static oph_status draft(struct oph_trip *trip, uint16_t entry, oph_error *err)
{
    const struct oph_survey *survey = trip->survey;
    const struct oph_schema *schema = trip->binding->schema;
    const struct oph_piece *piece = survey->pieces, *last = piece + survey->n_pieces;
    uint64_t *word = trip->lane->words;
    const uint64_t *end = word + OPH_MAX_WORDS - OPH_MAX_TENSORS - OPH_MAX_ATTRS - 2;
    size_t copied_bytes = survey->arguments->copied_bytes;
    if (survey->arguments->gpu) {
        *word++ = survey->arguments->producer_ns;
        *word++ = survey->copy_ns;
    }
    *word++ = survey->state_key;
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++) {
        if (!schema->tensors[i].inplace)
            *word++ = (uint64_t)survey->counts[i];
        for (; piece < last && piece->index == i; piece++) {
            word = word < end ? put_piece(survey, piece, word, end) : NULL;
            if (!word)
                return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                                     "the call's tensors have too many dimensions together; the "
                                     "limit is about %d, where "
                                     "each tensor counts 2 more, and a view's count twice",
                                     OPH_MAX_TENSORS * OPH_MAX_RANK);
            copied_bytes += piece->block && piece->tensor ? piece->size_bytes : 0;
        }
    }
    OPH_TRY(oph_trip_put_attrs(trip, survey->fit.attr_values, survey->inline_bytes, &word, err));
    oph_trip_seal(trip, entry, word, copied_bytes);
    trip->request.form = survey->arguments->inference ? OPH_REQUEST_INFERENCE : OPH_REQUEST_GENERAL;
    trip->request.flags |= survey->arguments->gpu ? OPH_REQUEST_HAS_TIMES : 0;
    return OPH_OK;
}

oph_status oph_plan_make(struct oph_trip *trip, const struct oph_arguments *arguments,
                         oph_error *err)
{
    struct oph_binding *binding = trip->binding;
    OPH_TRY(oph_survey_new(binding, arguments, &trip->survey, err));
    struct oph_survey *survey = trip->survey;
    int32_t entry = oph_binding_entry(binding, &survey->fit.match, survey->device, &trip->variant);
    trip->has_entry = entry != OPH_NO_ENTRY;
    if (!trip->has_entry)
        return OPH_OK;
    if ((binding->schema->traits & OPH_IS_STATEFUL) && !arguments->inference)
        OPH_TRY(oph_op_find_state(binding->op, binding->session, &survey->state_key, err));
    /* It may have to be posted again, and no later call may overtake it. */
    trip->writes_late = binding->schema->traits & OPH_HAS_INFER;
    for (struct oph_piece *piece = survey->pieces; piece < survey->pieces + survey->n_pieces;
         piece++)
        OPH_TRY((piece->tensor ? place_tensor : place_fresh)(trip, piece, err));
    return draft(trip, (uint16_t)entry, err);
}

oph_status oph_plan_widen(struct oph_trip *trip, oph_error *err)
{
    struct oph_survey *survey = trip->survey;
    survey->may_have_state |= oph_trip_may_have_run(trip);
    OPH_TRY(oph_survey_take_answer(survey, trip->slot, false, err));
    bool has_grown = false;
    size_t totals[OPH_MAX_TENSORS] = {0};
    for (size_t i = survey->first_output; i < survey->n_pieces; i++) {
        struct oph_piece *piece = &survey->pieces[i];
        totals[piece->index] += piece->size_bytes;
        if (piece->tensor || piece->size_bytes <= piece->room_bytes)
            continue;
        if (piece->block)
            oph_heap_give(oph_steal(&piece->block));
        OPH_TRY(stage(trip, piece, piece->size_bytes, err));
        size_t *guess = &trip->binding->guesses[piece->index];
        *guess = OPH_MAX(*guess, totals[piece->index]);
        has_grown = true;
    }
    if (!has_grown || ++survey->n_widenings == OPH_MAX_TRIPS)
        return oph_error_set(err, OPH_OP_FAILED, "its infer keeps changing its answer");
    oph_trip_take_slot(trip);
    OPH_TRY(draft(trip, trip->request.entry, err));
    trip->request.flags |= OPH_REQUEST_IS_WIDENED;
    return OPH_OK;
}

oph_status oph_plan_send(struct oph_trip *trip, oph_error *err)
{
    struct oph_survey *survey = trip->survey;
    struct oph_gpu_use *gpu = survey->arguments->gpu;
    uint64_t start_ns = 0;
    oph_status status = OPH_OK;
    for (size_t i = 0; i < survey->first_output && status == OPH_OK; i++) {
        struct oph_piece *piece = &survey->pieces[i];
        if (!piece->is_staged || !piece->size_bytes || !comes_from_gpu(trip, piece))
            continue;
        start_ns = start_ns ?: oph_now_ns();
        piece->is_filled = true;
        status = oph_gpu_copy(gpu, piece->tensor, oph_piece_dense(trip, piece), false, err);
    }
    if (!start_ns)
        return OPH_OK;
    status = oph_gpu_finish(gpu, status, err);
    trip->lane->words[1] = survey->copy_ns += oph_now_ns() - start_ns; /* as `draft` laid it out */
    return status;
}

void oph_plan_fill(struct oph_trip *trip)
{
    struct oph_survey *survey = trip->survey;
    const struct oph_schema *schema = trip->binding->schema;
    for (size_t i = 0; i < survey->n_pieces; i++) {
        struct oph_piece *piece = &survey->pieces[i];
        if (!piece->is_staged || piece->is_filled || !piece->room_bytes)
            continue;
        piece->is_filled = piece->block; /* the next slot would lack it */
        bool is_sparse = !piece->tensor && (oph_dtype_is_bytes(piece->spec.dtype) ||
                                            oph_schema_is_bounded(schema, piece->index));
        if (piece->block && !is_sparse)
            oph_block_warm(piece->block, piece->size_bytes);
        if (i < survey->first_output)
            oph_layout_copy(piece->tensor, oph_piece_data(trip, piece), piece->size_bytes,
                            schema->tensors[piece->index].fortran, false);
    }
}

void oph_plan_clear(struct oph_trip *trip)
{
    OPH_AUTO_FREE struct oph_survey *survey = oph_steal(&trip->survey);
    for (size_t i = 0; i < survey->n_pieces && !survey->is_lost; i++)
        if (survey->pieces[i].block)
            oph_heap_give(survey->pieces[i].block);
    if (survey->state_key && survey->may_have_state)
        oph_op_note_state(survey->binding->op, survey->binding->session, survey->state_key);
}
