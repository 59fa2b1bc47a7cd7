/* The outputs' shapes come from the schema, the caller, `infer` and oph_set_dim, in that order.
 * After each, the tensors are matched again, so no shape ever disagrees with the schema. */
#include "general.h"

static struct oph_part *part_of(struct oph_frame *frame, const oph_tensor *tensor)
{
    return &frame->general.parts[tensor - frame->general.tensors];
}

static void set_strides(struct oph_frame *frame, size_t index, oph_tensor *tensor)
{
    size_t size;
    if (part_of(frame, tensor)->has_strides || tensor->ndim < 0 ||
        !oph_size_bytes(tensor->dtype, tensor->ndim, tensor->shape, &size))
        return;
    (frame->entry->schema->tensors[index].fortran ? oph_fortran_strides : oph_dense_strides)(
        tensor->ndim, tensor->shape, tensor->strides);
}

/* Gives each item the shape that the match makes of it. */
static oph_status match_output(struct oph_frame *frame, struct oph_match *match, size_t output,
                               oph_error *err)
{
    const struct oph_schema *schema = frame->entry->schema;
    size_t index = schema->n_inputs + output;
    const oph_tensor *tensor = frame->tensors[index];
    int64_t count;
    OPH_TRY(oph_match_output_count(match, output, &count, err));
    if (tensor ? (size_t)count != oph_tensor_item_count(tensor)
               : count && !schema->tensors[index].optional)
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the request in the lane is malformed");
    const oph_tensor_list *list = &frame->general.lists[index].list;
    if (tensor && schema->tensors[index].list && !schema->tensors[index].inplace &&
        (list->count != count || list->data != tensor->data))
        return oph_error_set(err, OPH_OP_FAILED,
                             "it changed the list \"%s\", whose length only \"count\" can give",
                             schema->tensors[index].name);
    if (!tensor)
        return oph_match_skip_output(match, output, err);
    for (int64_t i = 0; i < count; i++) {
        oph_tensor *item = (oph_tensor *)&oph_tensor_items(tensor)[i];
        oph_dtype dtype = part_of(frame, item)->dtype;
        if (!oph_dtype_equal(item->dtype, dtype))
            return oph_error_set(err, OPH_OP_FAILED,
                                 "it changed the dtype of output \"%s\" from %s to %s, which only "
                                 "the manifest and the caller choose",
                                 schema->tensors[index].name, oph_dtype_name(dtype),
                                 oph_dtype_name(item->dtype) ?: "an unknown one");
        oph_spec spec;
        OPH_TRY(oph_match_output_item(match, output, i, item, &spec, err));
        if (schema->tensors[index].inplace)
            continue;
        /* A hook may have pointed it at a shape and strides of its own, or an input's. */
        item->strides = part_of(frame, item)->strides;
        item->shape = memcpy(part_of(frame, item)->shape, spec.shape,
                             (size_t)OPH_MAX(spec.ndim, 0) * sizeof(int64_t));
        item->ndim = spec.ndim;
        set_strides(frame, index, item);
    }
    return OPH_OK;
}

static oph_status match_with(struct oph_frame *frame, struct oph_match *match,
                             const struct oph_match_options *options, oph_error *err)
{
    const struct oph_schema *schema = frame->entry->schema;
    OPH_TRY(oph_match_inputs_with(match, schema, frame->tensors, schema->n_inputs, frame->attrs,
                                  options, err));
    for (size_t i = 0; i < schema->n_outputs; i++)
        OPH_TRY(match_output(frame, match, i, err));
    return OPH_OK;
}

oph_status oph_general_match(struct oph_frame *frame, struct oph_match *match, oph_error *err)
{
    static const struct oph_match_options options;
    return match_with(frame, match, &options, err);
}

oph_status oph_general_begin(struct oph_frame *frame, oph_error *err)
{
    const struct oph_schema *schema = frame->entry->schema;
    for (size_t i = 0; i < OPH_MAX_BOUNDED; i++)
        frame->general.decided[i] = OPH_UNDECIDED;
    for (size_t i = 0; i < schema->n_inputs; i++)
        for (size_t k = 0; frame->tensors[i] && k < oph_tensor_item_count(frame->tensors[i]); k++)
            set_strides(frame, i, (oph_tensor *)&oph_tensor_items(frame->tensors[i])[k]);
    /* If `infer` raises a rank, the new extents must not be those of an earlier call. */
    struct oph_general *general = &frame->general;
    for (size_t i = general->first_output; (schema->traits & OPH_HAS_INFER) && i < general->n_parts;
         i++)
        for (int32_t d = OPH_MAX(general->tensors[i].ndim, 0); d < OPH_MAX_RANK; d++)
            general->parts[i].shape[d] = OPH_UNKNOWN;
    /* Without a hook, the one match in oph_general_settle will do. */
    if (!(schema->traits & (OPH_HAS_INFER | OPH_HAS_CHECK)))
        return OPH_OK;
    struct oph_match match;
    return match_with(frame, &match, &(struct oph_match_options){.allow_open = true}, err);
}

static oph_status answer_shapes(const struct oph_frame *frame, struct oph_slot *slot,
                                oph_error *err)
{
    const struct oph_general *general = &frame->general;
    uint64_t *word = slot->words + frame->entry->schema->n_bounded;
    for (size_t i = general->first_output; i < general->n_parts; i++) {
        const oph_tensor *output = &general->tensors[i];
        if (1 + output->ndim > slot->words + OPH_MAX_WORDS - word)
            return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                                 "its outputs have too many dimensions together");
        *word++ = (uint64_t)(int64_t)output->ndim;
        word = mempcpy(word, output->shape, (size_t)OPH_MAX(output->ndim, 0) * sizeof *word);
    }
    return OPH_OK;
}

/* Until the op puts a string, the offset at its end is negative. */
static void start_strings(oph_tensor *output, struct oph_part *part, size_t size_bytes)
{
    int64_t *offsets = output->data;
    size_t offsets_bytes = ((size_t)oph_size(output) + 1) * sizeof *offsets;
    memset(offsets, 0xff, offsets_bytes);
    offsets[0] = 0;
    part->capacity = (int64_t)(size_bytes - offsets_bytes);
    part->n_strings = oph_size(output);
}

/* The characters follow the offsets, so those that are put already move with a new size. */
static void resize_strings(const oph_tensor *output, struct oph_part *part)
{
    int64_t *offsets = output->data, before = part->n_strings, now = oph_size(output), n_put = 0;
    while (n_put < OPH_MIN(before, now) && offsets[n_put + 1] >= 0)
        n_put++;
    memmove(&offsets[now + 1], &offsets[before + 1],
            (size_t)OPH_MIN(OPH_MAX(offsets[n_put], 0), part->capacity));
    for (int64_t i = before + 1; i <= now; i++)
        offsets[i] = -1;
    part->n_strings = now;
}

static oph_status check_room(struct oph_frame *frame, const struct oph_match *match, bool has_run,
                             oph_error *err)
{
    const struct oph_schema *schema = frame->entry->schema;
    for (size_t i = schema->n_inputs; i < frame->entry->n_tensors; i++) {
        const oph_tensor *tensor = schema->tensors[i].inplace ? NULL : frame->tensors[i];
        for (size_t k = 0; tensor && k < oph_tensor_item_count(tensor); k++) {
            oph_tensor *output = (oph_tensor *)&oph_tensor_items(tensor)[k];
            struct oph_part *part = part_of(frame, output);
            size_t size;
            OPH_TRY(oph_match_room(match, i, output, &size, err));
            if (size > part->room_bytes)
                return oph_error_set(err, OPH_NEEDS_ROOM, "output \"%s\" needs more room",
                                     schema->tensors[i].name);
            if (!has_run && oph_dtype_is_bytes(output->dtype))
                start_strings(output, part, size);
        }
    }
    return OPH_OK;
}

/* What `infer` makes of an extent that the caller gave is for the caller to hear. */
static oph_status check_wishes(struct oph_frame *frame, oph_error *err)
{
    const struct oph_schema *schema = frame->entry->schema;
    for (size_t i = schema->n_inputs; i < frame->entry->n_tensors; i++) {
        const oph_tensor *tensor = schema->tensors[i].inplace ? NULL : frame->tensors[i];
        for (size_t k = 0; tensor && k < oph_tensor_item_count(tensor); k++) {
            const oph_tensor *output = &oph_tensor_items(tensor)[k];
            const struct oph_part *part = part_of(frame, output);
            const char *name = schema->tensors[i].name;
            if (part->wished_ndim != OPH_UNKNOWN && part->wished_ndim != output->ndim)
                return oph_error_set(err, OPH_INVALID_ARGUMENT,
                                     "output \"%s\" has rank %d, but the op infers %d", name,
                                     part->wished_ndim, output->ndim);
            for (int32_t d = 0; d < part->wished_ndim; d++)
                if (part->wish[d] != OPH_UNKNOWN && part->wish[d] != output->shape[d])
                    return oph_error_set(
                        err, OPH_INVALID_ARGUMENT,
                        "output \"%s\" has %lld in dimension %d, but the op infers %lld", name,
                        (long long)part->wish[d], d, (long long)output->shape[d]);
        }
    }
    return OPH_OK;
}

oph_status oph_general_settle(struct oph_frame *frame, struct oph_slot *slot, oph_error *err)
{
    bool has_infer = frame->entry->schema->traits & OPH_HAS_INFER;
    bool is_inference = frame->request.form == OPH_REQUEST_INFERENCE;
    struct oph_match match;
    struct oph_match_options options = {.allow_open = is_inference || has_infer};
    oph_status status = match_with(frame, &match, &options, err);
    if (status != OPH_OK)
        return has_infer ? oph_error_prefix(err, OPH_OP_FAILED, "after its infer, ") : status;
    if (has_infer)
        OPH_TRY(check_wishes(frame, err) ?: answer_shapes(frame, slot, err));
    if (is_inference)
        return OPH_OK;
    /* This says so if the hook has left a shape to the caller, who gave none. */
    if (has_infer)
        OPH_TRY(oph_general_match(frame, &match, err));
    frame->general.is_settled = true;
    return check_room(frame, &match, false, err);
}

oph_status oph_general_recheck(struct oph_frame *frame, oph_error *err)
{
    struct oph_match match;
    return check_wishes(frame, err) ?: oph_general_match(frame, &match, err)
                                    ?: check_room(frame, &match, true, err);
}

oph_status oph_general_set_dim(struct oph_frame *frame, const char *name, int64_t extent,
                               oph_error *err)
{
    int number = oph_schema_find_bounded(frame->entry->schema, name);
    if (number < 0)
        return oph_error_set(err, OPH_OP_FAILED,
                             "it set the dimension \"%.200s\", which no output bounds", name ?: "");
    if (!frame->general.is_settled)
        return oph_error_set(err, OPH_OP_FAILED, "a hook set %s, which only the op itself can",
                             name);
    /* No match refuses this one value, since it also means that nothing was set. */
    if (extent == OPH_UNDECIDED)
        return oph_error_set(err, OPH_OP_FAILED, "it set %s to %lld, which is negative", name,
                             (long long)extent);
    frame->general.decided[number] = extent;
    struct oph_match match;
    OPH_TRY(match_with(frame, &match,
                       &(struct oph_match_options){.decided = frame->general.decided}, err));
    for (size_t i = frame->general.first_output; i < frame->general.n_parts; i++) {
        const oph_tensor *output = &frame->general.tensors[i];
        struct oph_part *part = &frame->general.parts[i];
        size_t size, other = oph_dtype_is_bytes(output->dtype)
                                 ? sizeof(int64_t) + (size_t)part->capacity
                                 : 0;
        if (!oph_size_bytes(output->dtype, output->ndim, output->shape, &size) ||
            size + other > part->room_bytes)
            return oph_error_set(err, OPH_OP_FAILED,
                                 "with %s = %lld an output is larger than at the bound", name,
                                 (long long)extent);
        if (other && oph_size(output) != part->n_strings)
            resize_strings(output, part);
    }
    return OPH_OK;
}

int64_t oph_general_capacity(const struct oph_frame *frame, const oph_tensor *output)
{
    const struct oph_general *general = &frame->general;
    for (size_t i = general->first_output;
         frame->request.form == OPH_REQUEST_GENERAL && i < general->n_parts; i++)
        if (general->tensors[i].data == output->data && general->parts[i].capacity)
            return general->parts[i].capacity;
    return 0;
}

static bool is_needed(const struct oph_frame *frame, size_t bounded)
{
    const struct oph_schema *schema = frame->entry->schema;
    for (size_t i = schema->n_inputs; i < frame->entry->n_tensors; i++)
        if (frame->tensors[i] && oph_schema_depends_on(schema, i, bounded))
            return true;
    return false;
}

oph_status oph_general_end(struct oph_frame *frame, struct oph_slot *slot, oph_error *err)
{
    const struct oph_schema *schema = frame->entry->schema;
    for (size_t i = 0; i < schema->n_bounded; i++) {
        if (frame->general.decided[i] == OPH_UNDECIDED && is_needed(frame, i))
            return oph_error_set(err, OPH_OP_FAILED,
                                 "it returned without setting %s through oph_set_dim",
                                 oph_schema_bounded_name(schema, i));
        slot->words[i] = (uint64_t)frame->general.decided[i];
    }
    if (!frame->entry->callees || !(schema->traits & OPH_HAS_INFER))
        return OPH_OK;
    /* A graph may have learnt them only now. */
    OPH_TRY(answer_shapes(frame, slot, err));
    return frame->held ? oph_error_set(err, OPH_NEEDS_ROOM, "its outputs need more room") : OPH_OK;
}
