/* Reads the tensors of a general request. */
#include "gpu_regions.h"
#include "request.h"

static bool read_words(struct oph_reader *reader, void *out_words, size_t count)
{
    if (count > (size_t)(reader->end - reader->word))
        return false;
    memcpy(out_words, reader->word, count * sizeof *reader->word);
    reader->word += count;
    return true;
}

static char *locate(struct oph_reader *reader, uint64_t descriptor, const oph_tensor *tensor,
                    const struct oph_part *part, size_t below, size_t size)
{
    return part->is_on_gpu
               ? oph_gpu_regions_locate(tensor->device, descriptor, below, size, &reader->cause)
               : oph_reader_locate(reader, descriptor, below, size);
}

static bool locate_strided(struct oph_reader *reader, uint64_t descriptor, oph_tensor *tensor,
                           struct oph_part *part)
{
    size_t below, span;
    if (tensor->ndim < 0 || !read_words(reader, part->strides, (size_t)tensor->ndim) ||
        !oph_size_bytes(tensor->dtype, tensor->ndim, tensor->shape, &part->room_bytes) ||
        !part->room_bytes || !oph_strided_span(tensor, &below, &span))
        return false;
    char *lowest = locate(reader, descriptor, tensor, part, below, span);
    tensor->data = lowest ? lowest + below : NULL;
    return lowest != NULL;
}

static bool fills_its_room(const oph_tensor *input, size_t room_bytes)
{
    size_t size;
    if (!oph_size_bytes(input->dtype, input->ndim, input->shape, &size))
        return false;
    if (!oph_dtype_is_bytes(input->dtype))
        return size <= room_bytes;
    size += sizeof(int64_t);
    return size <= room_bytes &&
           oph_offsets_are_sound(input->data, oph_size(input), room_bytes - size);
}

/* The worker itself reads strings and `values`, and stages and fills only what is dense. */
static bool suits_device(const struct oph_entry *entry, const struct oph_schema_tensor *declared,
                         const struct oph_part *part)
{
    if (part->is_on_gpu && (entry->device->id.device_type != OPH_DEVICE_CUDA || declared->values))
        return false;
    return !entry->is_staged || (!oph_dtype_is_bytes(part->dtype) &&
                                 (!part->has_strides || (part->is_on_gpu && !declared->init)));
}

static bool read_handle(struct oph_reader *reader, uint64_t descriptor, oph_tensor *tensor,
                        struct oph_part *part)
{
    uint64_t handle[OPH_HANDLE_WORDS];
    part->ipc_handle = reader->word;
    tensor->data = (void *)(uintptr_t)oph_descriptor_offset(descriptor);
    return !part->has_strides && read_words(reader, handle, OPH_HANDLE_WORDS);
}

static bool read_part(struct oph_frame *frame, struct oph_reader *reader, size_t index)
{
    const struct oph_entry *entry = frame->entry;
    const struct oph_schema_tensor *declared = &entry->schema->tensors[index];
    struct oph_general *general = &frame->general;
    uint64_t head[2];
    if (general->n_parts == OPH_MAX_CALL_TENSORS || !read_words(reader, head, 2))
        return false;
    oph_tensor *tensor = &general->tensors[general->n_parts];
    struct oph_part *part = &general->parts[general->n_parts++];
    bool is_input = index < entry->schema->n_inputs;
    uint32_t ndim = oph_descriptor_ndim(head[0]);
    oph_dtype dtype = oph_dtype_numbered(head[0] >> OPH_DTYPE_SHIFT);
    *tensor = (oph_tensor){NULL,
                           entry->device->id,
                           ndim == OPH_RANK_UNKNOWN && !is_input ? OPH_UNKNOWN : (int32_t)ndim,
                           dtype,
                           part->shape,
                           part->strides,
                           0};
    part->has_strides = head[1] & OPH_PART_HAS_STRIDES;
    part->room_bytes = head[1] & ~OPH_PART_FLAGS;
    part->is_on_gpu = head[1] & (OPH_PART_IS_ON_GPU | OPH_PART_HAS_HANDLE);
    part->ipc_handle = NULL;
    part->capacity = 0;
    part->dtype = dtype;
    part->wished_ndim = tensor->ndim;
    part->wish = (const int64_t *)reader->word;
    if (!dtype.bits ||
        (entry->dtypes[index].bits && !oph_dtype_equal(dtype, entry->dtypes[index])) ||
        tensor->ndim > OPH_MAX_RANK ||
        !read_words(reader, part->shape, (size_t)OPH_MAX(tensor->ndim, 0)))
        return false;
    if (!suits_device(entry, declared, part))
        return false;
    if (head[1] & OPH_PART_HAS_HANDLE)
        return read_handle(reader, head[0], tensor, part) &&
               (!is_input || fills_its_room(tensor, part->room_bytes));
    if (part->has_strides)
        return declared->strided && oph_dtype_is_plain(dtype) &&
               locate_strided(reader, head[0], tensor, part);
    size_t size;
    if (frame->request.form == OPH_REQUEST_INFERENCE && !declared->values)
        return !is_input || oph_size_bytes(dtype, tensor->ndim, tensor->shape, &size);
    tensor->data = locate(reader, head[0], tensor, part, 0, part->room_bytes);
    return tensor->data && (!is_input || fills_its_room(tensor, part->room_bytes));
}

static bool read_tensor(struct oph_frame *frame, struct oph_reader *reader, size_t index)
{
    const struct oph_schema_tensor *declared = &frame->entry->schema->tensors[index];
    struct oph_general *general = &frame->general;
    oph_tensor *items = &general->tensors[general->n_parts];
    uint64_t count;
    if (!read_words(reader, &count, 1) ||
        (!declared->list && (count > 1 || (!count && !declared->optional))))
        return false;
    for (uint64_t i = 0; i < count; i++)
        if (!read_part(frame, reader, index))
            return false;
    if (declared->list)
        general->lists[index] =
            (struct oph_frame_list){oph_tensor_list_wrap(items, count), {items, (int64_t)count}};
    frame->tensors[index] = !count ? NULL : declared->list ? &general->lists[index].wrapper : items;
    return true;
}

bool oph_read_general(struct oph_frame *frame, struct oph_reader *reader)
{
    const struct oph_schema *schema = frame->entry->schema;
    struct oph_general *general = &frame->general;
    general->n_parts = general->first_output = 0;
    general->is_settled = false;
    if (frame->request.flags & OPH_REQUEST_HAS_TIMES) {
        uint64_t times[2];
        if (!read_words(reader, times, 2))
            return false;
        frame->times = (struct oph_device_times){times[0], times[1], 0};
        frame->has_times = true;
    }
    if (!read_words(reader, &general->state_key, 1))
        return false;
    for (size_t i = 0; i < frame->entry->n_tensors; i++) {
        int input = oph_schema_inplace_input(schema, i);
        if (input >= 0)
            frame->tensors[i] = frame->tensors[input];
        else if (!read_tensor(frame, reader, i))
            return false;
        if (i < schema->n_inputs) {
            general->first_output = general->n_parts;
            frame->input_bytes = OPH_MIN(reader->inline_bytes, sizeof reader->slot->data);
        }
    }
    return true;
}
