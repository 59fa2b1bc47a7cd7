/* Reads a request, which may hold anything. */
#include "request.h"

#include "arguments.h"
#include "door.h"
#include "state.h"

static OPH_COLD oph_status malformed(oph_error *err)
{
    return oph_error_set(err, OPH_INVALID_ARGUMENT, "the request in the lane is malformed");
}

static inline void *locate(struct oph_reader *reader, uint64_t descriptor, size_t size)
{
    uint32_t region = oph_descriptor_region(descriptor);
    uint64_t offset = oph_descriptor_offset(descriptor);
    if (region == OPH_REGION_INLINE) {
        reader->copied_bytes += size;
        reader->inline_bytes = OPH_MAX(reader->inline_bytes, offset + size);
        return offset + size <= sizeof reader->slot->data ? reader->slot->data + offset : NULL;
    }
    struct oph_mapping *mapping = &oph_door.regions[region];
    char *base = atomic_load_explicit(&mapping->base, memory_order_relaxed);
    if (!base || offset + size > atomic_load_explicit(&mapping->size_bytes, memory_order_relaxed))
        return NULL;
    return base + offset;
}

void *oph_reader_locate(struct oph_reader *reader, uint64_t descriptor, size_t below, size_t size)
{
    return below <= oph_descriptor_offset(descriptor) ? locate(reader, descriptor - below, size)
                                                      : NULL;
}

static bool read_tensor(struct oph_reader *reader, const struct oph_entry *entry, size_t index,
                        uint64_t descriptor, const oph_tensor **out_tensor)
{
    uint32_t ndim = oph_descriptor_ndim(descriptor);
    oph_dtype dtype = entry->dtypes[index];
    if (OPH_UNLIKELY(!dtype.bits || descriptor >> OPH_DTYPE_SHIFT)) {
        dtype = dtype.bits ? (oph_dtype){0} : oph_dtype_numbered(descriptor >> OPH_DTYPE_SHIFT);
        if (!dtype.bits || !oph_dtype_is_plain(dtype))
            return false;
    }
    if (OPH_UNLIKELY(ndim > OPH_MAX_RANK || ndim > reader->end - reader->word))
        return false;
    oph_tensor *tensor = OPH_TAKE_ROOM(reader->top, oph_tensor, 1);
    int64_t *shape = OPH_TAKE_ROOM(reader->top, int64_t, (size_t)2 * ndim), *strides = shape + ndim;
    for (uint32_t i = 0; i < ndim; i++)
        shape[i] = (int64_t)*reader->word++;
    size_t size;
    if (!oph_size_bytes(dtype, (int32_t)ndim, shape, &size))
        return false;
    oph_dense_strides((int32_t)ndim, shape, strides);
    void *data = locate(reader, descriptor, size);
    *tensor = (oph_tensor){data, entry->device->id, (int32_t)ndim, dtype, shape, strides, 0};
    *out_tensor = tensor;
    return data != NULL;
}

static inline bool read_tensors(struct oph_frame *frame, struct oph_reader *reader, size_t first,
                                size_t end)
{
    const struct oph_entry *entry = frame->entry;
    for (size_t i = first; i < end; i++) {
        if (reader->word == reader->end)
            return false;
        uint64_t descriptor = *reader->word++;
        frame->tensors[i] = NULL;
        if (OPH_LIKELY(oph_descriptor_ndim(descriptor) != OPH_RANK_ABSENT)
                ? !read_tensor(reader, entry, i, descriptor, &frame->tensors[i])
                : !entry->schema->tensors[i].optional)
            return false;
    }
    return true;
}

static bool read_plain(struct oph_frame *frame, struct oph_reader *reader)
{
    const struct oph_schema *schema = frame->entry->schema;
    size_t n_left_off = frame->request.flags >> OPH_LEFT_OFF_SHIFT;
    if (n_left_off > schema->n_inputs - schema->min_inputs)
        return false;
    frame->n_inputs -= n_left_off;
    if (!read_tensors(frame, reader, 0, frame->n_inputs))
        return false;
    if (n_left_off)
        memset(&frame->tensors[frame->n_inputs], 0, n_left_off * sizeof(void *));
    frame->input_bytes = OPH_MIN(reader->inline_bytes, sizeof reader->slot->data);
    return read_tensors(frame, reader, schema->n_inputs, frame->entry->n_tensors);
}

static bool read_indirect(struct oph_frame *frame, const struct oph_slot *slot, oph_attr_type type,
                          uint64_t word, oph_value *out_value)
{
    uint64_t offset = (uint32_t)word, size = word >> OPH_STRING_LENGTH_SHIFT;
    oph_context *ctx = &frame->context.table;
    char *room =
        offset + size <= sizeof slot->data ? oph_scratch(ctx, oph_value_room(type, size)) : NULL;
    return room && oph_value_revive(type, memcpy(room, slot->data + offset, size), size, out_value);
}

static bool read_attrs(struct oph_frame *frame, struct oph_reader *reader)
{
    const struct oph_entry *entry = frame->entry;
    if (entry->n_attrs > reader->end - reader->word)
        return false;
    frame->attrs = OPH_TAKE_ROOM(reader->top, oph_value, entry->n_attrs);
    for (size_t i = 0; i < entry->n_attrs; i++) {
        uint64_t word = *reader->word++;
        oph_attr_type type = entry->schema->attrs[i].type;
        if (type == OPH_ATTR_BOOL)
            frame->attrs[i].b = word != 0;
        else if (!oph_attr_is_indirect(type))
            frame->attrs[i].i = (int64_t)word;
        else if (!read_indirect(frame, reader->slot, type, word, &frame->attrs[i]))
            return false;
    }
    return true;
}

/* The entry's code takes these for granted. */
static bool has_its_types(const struct oph_frame *frame)
{
    const struct oph_entry *entry = frame->entry;
    const struct oph_variant *variant = entry->typed;
    for (size_t i = 0; i < entry->n_tensors; i++) {
        const oph_tensor *tensor = frame->tensors[i];
        if (i < variant->n_types && variant->types[i].rank != (tensor ? tensor->ndim : OPH_NO_RANK))
            return false;
        oph_dtype dtype = oph_variant_dtype(entry->schema, variant, i);
        for (size_t k = 0; tensor && dtype.bits && k < oph_tensor_item_count(tensor); k++)
            if (!oph_dtype_equal(oph_tensor_items(tensor)[k].dtype, dtype))
                return false;
    }
    return true;
}

static oph_status read_request(struct oph_frame *frame, struct oph_slot *slot, oph_error *err)
{
    const struct oph_lane_request *request = &frame->request;
    struct oph_reader reader = {slot, frame->words, frame->words + request->n_words,
                                .top = frame->room};
    frame->tensors = OPH_TAKE_ROOM(reader.top, const oph_tensor *, frame->entry->n_tensors);
    frame->n_inputs = frame->entry->schema->n_inputs;
    bool has_copied_bytes = request->flags & OPH_REQUEST_HAS_COPIED_BYTES;
    bool has_deadline = request->flags & OPH_REQUEST_HAS_DEADLINE;
    if (!(OPH_LIKELY(request->form == OPH_REQUEST_PLAIN)
              ? !frame->entry->schema->is_general && read_plain(frame, &reader)
              : request->form <= OPH_REQUEST_INFERENCE && oph_read_general(frame, &reader)) ||
        !read_attrs(frame, &reader) || reader.end - reader.word != has_copied_bytes + has_deadline)
        return reader.cause ? oph_error_set(err, OPH_UNAVAILABLE, "%s", reader.cause)
                            : malformed(err);
    if (OPH_UNLIKELY(frame->entry->typed) && !has_its_types(frame))
        return malformed(err);
    frame->copied_bytes = reader.copied_bytes + (has_copied_bytes ? *reader.word++ : 0);
    frame->deadline_ns = has_deadline ? *reader.word : 0;
    frame->inline_bytes = reader.inline_bytes;
    frame->top = reader.top;
    return OPH_OK;
}

static __attribute__((noinline)) oph_status decode(struct oph_frame *frame, struct oph_slot *slot,
                                                   oph_error *err)
{
    const struct oph_entry *entry = frame->entry = oph_entry_find(frame->request.entry);
    if (!entry)
        return malformed(err);
    oph_door_catch_up(frame->request.n_knocks);
    frame->n_knocks = oph_door_knocks();
    frame->inline_bytes = 0;
    frame->has_times = entry->is_staged;
    if (frame->has_times)
        frame->times = (struct oph_device_times){0};
    OPH_TRY(read_request(frame, slot, err));
    /* A state is forgotten by a knock, after which no request counts as a repeat. */
    bool sweeps = oph_states_need_sweep();
    frame->has_steps = entry->has_steps || sweeps || frame->request.form != OPH_REQUEST_PLAIN;
    /* Its arguments must wait until its shapes are settled, and its tensors on the device. */
    if (OPH_UNLIKELY(frame->request.form != OPH_REQUEST_PLAIN || entry->is_staged))
        return OPH_OK;
    OPH_TRY(oph_arguments_prepare(frame, err));

    /* Strings and lists lie in scratch memory, which does not outlast the call. */
    frame->n_kept = (size_t)(frame->top - frame->room);
    if (frame->n_kept <= OPH_REPEAT_WORDS && !sweeps &&
        !atomic_load_explicit(&frame->context.scratch, memory_order_relaxed)) {
        memcpy(frame->kept, frame->room, frame->n_kept * sizeof(uint64_t));
        frame->slot = slot;
    }
    return OPH_OK;
}

/* The client has just had these lines, so fetch them side by side. */
static void prefetch_inline(const struct oph_frame *frame, const struct oph_slot *slot)
{
    for (size_t at = 0; at < frame->inline_bytes; at += 64)
        if (at < frame->input_bytes)
            __builtin_prefetch(slot->data + at);
        else
            oph_lane_claim(slot->data + at);
}

oph_status oph_frame_fill(struct oph_frame *frame, struct oph_slot *slot, oph_error *err)
{
    /* Volatile, so that nothing which was checked is read again. */
    const volatile struct oph_slot *source = slot;
    const struct oph_lane_request request = source->request;
    if (OPH_UNLIKELY(request.n_words > OPH_MAX_WORDS))
        return malformed(err);
    prefetch_inline(frame, slot);
    uint64_t changes = frame->slot != slot || frame->n_knocks != oph_door_knocks() ||
                       memcmp(&request, &frame->request, sizeof request) != 0;
    for (size_t i = 0; i < request.n_words; i++) {
        uint64_t word = source->words[i];
        changes |= word ^ frame->words[i];
        frame->words[i] = word;
    }
    if (!changes) {
        memcpy(frame->room, frame->kept, frame->n_kept * sizeof(uint64_t));
        return OPH_OK;
    }
    frame->slot = NULL;
    frame->request = request;
    return decode(frame, slot, err);
}
