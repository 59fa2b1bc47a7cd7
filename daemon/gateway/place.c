/* Finds each tensor of a call its memory, and checks the places that the peer gave. */
#include "execution.h"
#include "protocol/scanner.h"

/* Bounds on what a reply holds besides data: once, for each tensor, and for each extent. */
#define REPLY_BYTES 192
#define TENSOR_BYTES 80
#define EXTENT_BYTES 9
/* Up to this share of the quota, the files of earlier calls stay mapped for outputs of any size. */
#define SPARE_SHARE 16

static void name_tensor(const struct oph_placed *placed, char out_name[64])
{
    int length =
        sprintf(out_name, "%s[%zu]", placed->is_output ? "outputs" : "inputs", placed->index);
    if (placed->item != OPH_NO_ITEM)
        sprintf(out_name + length, "[%zu]", placed->item);
}

oph_status oph_blame_tensor(const struct oph_execution *call, const struct oph_placed *placed,
                            oph_status status, oph_error *err)
{
    char name[64];
    name_tensor(placed, name);
    return oph_error_prefix(err, status, "op \"%s\": %s%s: ", oph_op_name(call->op),
                            call->has_run ? "the call was made, but " : "", name);
}

static oph_status check_extent(const struct oph_placed *placed, oph_error *err)
{
    size_t offset = placed->given->offset, file_bytes = placed->file->size_bytes;
    if (offset > file_bytes || placed->size_bytes > file_bytes - offset)
        return oph_refuse(err, "it takes %zu bytes from offset %zu, but the file \"%s\" has %zu",
                          placed->size_bytes, offset, placed->given->shm, file_bytes);
    return OPH_OK;
}

static oph_status find_in_file(struct oph_execution *call, struct oph_placed *placed,
                               oph_tensor *tensor, oph_error *err)
{
    const struct oph_peer_tensor *given = placed->given;
    OPH_TRY(
        oph_shm_get(&call->caller->shm, call->caller->connection, given->shm, &placed->file, err));
    if (given->offset % oph_dtype_size(tensor->dtype))
        return oph_refuse(err, "offset is %zu, expected a multiple of %zu for %s", given->offset,
                          oph_dtype_size(tensor->dtype), oph_dtype_name(tensor->dtype));
    OPH_TRY(check_extent(placed, err));
    if (placed->is_view)
        tensor->data = placed->size_bytes ? (char *)placed->file->mapping->data + given->offset
                                          : (void *)placed;
    return OPH_OK;
}

/* By inode, since one file may have two names. */
static bool overlap(const struct oph_placed *a, const struct oph_placed *b)
{
    return a->file && a->file->inode == b->file->inode && a->file->device == b->file->device &&
           a->size_bytes && b->size_bytes && a->given->offset < b->given->offset + b->size_bytes &&
           b->given->offset < a->given->offset + a->size_bytes;
}

/* libophost tells whether two such tensors share an element, and copies neither. */
static bool may_interleave(const struct oph_placed *a, const struct oph_placed *b)
{
    return a->file == b->file && a->is_written && b->is_written && a->given->strides &&
           b->given->strides;
}

static oph_status check_overlaps(const struct oph_execution *call, const struct oph_placed *placed,
                                 oph_error *err)
{
    for (const struct oph_placed *other = call->placed; other < placed; other++) {
        if ((other->is_written || placed->is_written) && overlap(other, placed) &&
            !may_interleave(other, placed)) {
            char name[64];
            name_tensor(other, name);
            return oph_refuse(err, "it overlaps %s", name);
        }
    }
    return OPH_OK;
}

static oph_status count_in_reply(struct oph_execution *call, const struct oph_placed *placed,
                                 const oph_tensor *tensor, oph_error *err)
{
    const char *shm = placed->given ? placed->given->shm : NULL;
    size_t limit = call->request->max_reply_bytes;
    call->reply_bytes += TENSOR_BYTES + EXTENT_BYTES * (size_t)OPH_MAX(tensor->ndim, 0) +
                         (shm ? strlen(shm) : placed->size_bytes);
    if (call->reply_bytes <= limit)
        return OPH_OK;
    return oph_over_limit(err,
                          "its %zu bytes would take the reply over the limit of %zu%s; have it "
                          "written to an shm file, or raise max_reply",
                          placed->size_bytes, limit,
                          call->has_run ? "" : ", so the op did not run");
}

/* The last offset tells how far the characters reach. */
static oph_status measure_strings(struct oph_placed *placed, oph_error *err)
{
    int64_t n_chars;
    OPH_TRY(oph_shm_read(placed->file, placed->given->offset + placed->size_bytes - sizeof n_chars,
                         &n_chars, sizeof n_chars, err));
    if (n_chars < 0)
        return oph_refuse(err, "its last offset is negative");
    placed->size_bytes += (size_t)n_chars;
    return check_extent(placed, err);
}

static oph_status fetch(struct oph_execution *call, struct oph_placed *placed, oph_tensor *tensor,
                        oph_error *err)
{
    bool is_bytes = oph_dtype_is_bytes(tensor->dtype);
    if (is_bytes)
        OPH_TRY(measure_strings(placed, err));
    oph_connection *connection = call->caller->connection;
    int64_t size = (int64_t)placed->size_bytes;
    if (oph_tensor_new(connection, OPH_UINT8, 1, &size, &placed->copy, NULL) != OPH_OK) {
        oph_shm_make_room(&call->caller->shm);
        OPH_TRY(oph_tensor_new(connection, OPH_UINT8, 1, &size, &placed->copy, err));
    }
    tensor->data = placed->copy->data;
    OPH_TRY(
        oph_shm_read(placed->file, placed->given->offset, tensor->data, placed->size_bytes, err));
    if (is_bytes && !oph_offsets_are_sound(tensor->data, oph_size(tensor),
                                           placed->size_bytes - placed->given->size_bytes))
        return oph_refuse(err, "its offsets must start at 0 and never fall");
    return OPH_OK;
}

static oph_status place_input(struct oph_execution *call, struct oph_placed *placed,
                              oph_tensor *tensor, oph_error *err)
{
    const struct oph_peer_tensor *given = placed->given;
    const oph_spec *spec = &given->spec;
    *tensor = oph_tensor_wrap(given->data, spec->dtype, spec->ndim, spec->shape);
    if (!given->shm)
        return OPH_OK;
    if ((tensor->strides = given->strides) &&
        !oph_has_bit(call->form->strided_inputs, placed->index))
        return oph_refuse(err, "it has strides, but the op takes this input only dense");
    placed->is_view =
        !oph_has_bit(call->form->copied_inputs, placed->index) && !oph_dtype_is_bytes(spec->dtype);
    OPH_TRY(find_in_file(call, placed, tensor, err));
    if (!placed->is_view)
        OPH_TRY(fetch(call, placed, tensor, err));
    return check_overlaps(call, placed, err);
}

static oph_status place_inputs_of(struct oph_execution *call, size_t index, oph_error *err)
{
    struct oph_peer_tensor *input = &call->request->inputs[index];
    oph_tensor *tensors = &call->tensors[call->n_placed];
    size_t count = oph_peer_item_count(input);
    for (size_t i = 0; i < count; i++) {
        const struct oph_peer_tensor *given = &oph_peer_items(input)[i];
        struct oph_placed *placed = &call->placed[call->n_placed++];
        *placed = (struct oph_placed){.given = given,
                                      .size_bytes = given->size_bytes,
                                      .is_written = oph_has_bit(call->form->mutable_inputs, index),
                                      .index = index,
                                      .item = input->items ? i : OPH_NO_ITEM};
        oph_status status = place_input(call, placed, &tensors[i], err);
        if (status != OPH_OK)
            return oph_blame_tensor(call, placed, status, err);
        if (oph_has_bit(call->form->read_by_infer, index))
            (input->items ? &input->spec.items[i] : &input->spec)->data = tensors[i].data;
    }
    if (input->items)
        call->lists[index] = oph_tensor_list_wrap(tensors, count);
    call->inputs[index] = input->items ? &call->lists[index] : tensors;
    return OPH_OK;
}

oph_status oph_place_inputs(struct oph_execution *call, oph_error *err)
{
    const struct oph_peer_request *request = call->request;
    uint64_t needed = request->call == OPH_PEER_EXECUTE ? UINT64_MAX : call->form->read_by_infer;
    for (size_t i = 0; i < request->n_inputs; i++) {
        call->inputs[i] = NULL;
        if (!request->inputs[i].is_absent && oph_has_bit(needed, i))
            OPH_TRY(place_inputs_of(call, i, err));
    }
    call->n_placed_inputs = call->n_placed;
    return OPH_OK;
}

static bool is_known(const oph_tensor *tensor)
{
    for (int32_t i = 0; i < tensor->ndim; i++)
        if (tensor->shape[i] == OPH_UNKNOWN)
            return false;
    return tensor->ndim != OPH_UNKNOWN;
}

/* Leaves 0 for a size that only the op's run will tell. */
static oph_status measure(struct oph_execution *call, struct oph_placed *placed,
                          const oph_tensor *tensor, oph_error *err)
{
    if (call->has_run) {
        placed->size_bytes = oph_tensor_size_bytes(tensor);
        return OPH_OK;
    }
    bool has_shape = is_known(tensor);
    if (!has_shape && !call->form->decides_sizes)
        return oph_refuse(err, "the inputs do not settle its shape; give all of it as \"shape\"");
    if (!has_shape || oph_dtype_is_bytes(tensor->dtype)) {
        call->has_unknown_sizes = call->has_late_outputs = true;
        placed->is_view = false;
        return OPH_OK;
    }
    return oph_size_bytes(tensor->dtype, tensor->ndim, tensor->shape, &placed->size_bytes)
               ? OPH_OK
               : oph_over_limit(err, "its size overflows 64 bits");
}

static oph_status place_output(struct oph_execution *call, struct oph_placed *placed,
                               oph_tensor *tensor, oph_error *err)
{
    const struct oph_peer_tensor *given = placed->given;
    OPH_TRY(measure(call, placed, tensor, err));
    OPH_TRY(count_in_reply(call, placed, tensor, err));
    if (!given || !given->shm)
        return OPH_OK;
    call->has_late_outputs |= !placed->is_view;
    if (placed->size_bytes > given->size_bytes)
        return oph_refuse(err, "it takes %zu bytes, but size is %zu", placed->size_bytes,
                          given->size_bytes);
    OPH_TRY(find_in_file(call, placed, tensor, err));
    return check_overlaps(call, placed, err);
}

static bool is_all_shared(const struct oph_peer_tensor *given)
{
    for (size_t i = 0; i < oph_peer_item_count(given); i++)
        if (!oph_peer_items(given)[i].shm)
            return false;
    return true;
}

/* count is SIZE_MAX for an output that is no list. */
static oph_status check_places(const struct oph_execution *call, size_t index, size_t count,
                               const struct oph_peer_tensor *given, oph_error *err)
{
    if ((count == SIZE_MAX ? 1 : count) > OPH_MAX_PLACED - call->n_placed)
        return oph_over_limit(err, "a call has at most %d tensors", OPH_MAX_CALL_TENSORS);
    if (!given || (!given->shm && !given->items))
        return OPH_OK;
    if (oph_has_bit(call->form->inplace_outputs, index))
        return oph_refuse(err,
                          "it is inputs[%d], changed in place, so it takes no place of its own",
                          call->form->inplace_input[index]);
    if (count == SIZE_MAX)
        return given->items ? oph_refuse(err, "it is an array, but the output is no list") : OPH_OK;
    if (!given->items || oph_peer_item_count(given) != count)
        return oph_refuse(err, "it is a list of %zu, so expected an array of as many places",
                          count);
    return OPH_OK;
}

/* The output's item, as it was inferred or as it came out. */
static oph_tensor item_of(const struct oph_execution *call, size_t index, size_t item)
{
    if (call->has_run)
        return oph_tensor_items(call->outputs[index])[item];
    const oph_spec *spec =
        call->specs[index].items ? &call->specs[index].items[item] : &call->specs[index];
    return oph_tensor_wrap(NULL, spec->dtype, spec->ndim, spec->shape);
}

static size_t list_length(const struct oph_execution *call, size_t index)
{
    const oph_tensor *result = call->outputs[index];
    if (call->has_run)
        return oph_tensor_is_list(result) ? oph_tensor_item_count(result) : SIZE_MAX;
    return call->specs[index].items ? (size_t)OPH_MAX(call->specs[index].n_items, 0) : SIZE_MAX;
}

static oph_status place_outputs_of(struct oph_execution *call, size_t index, oph_error *err)
{
    const struct oph_peer_request *request = call->request;
    const struct oph_peer_tensor *given = request->has_outputs ? &request->outputs[index] : NULL;
    size_t length = list_length(call, index), count = length == SIZE_MAX ? 1 : length;
    struct oph_placed whole = {
        .is_output = true, .is_written = true, .index = index, .item = OPH_NO_ITEM};
    oph_status status = check_places(call, index, length, given, err);
    if (status != OPH_OK)
        return oph_blame_tensor(call, &whole, status, err);
    if (oph_has_bit(call->form->inplace_outputs, index))
        return OPH_OK;

    /* libophost takes a list whole or not at all. */
    whole.is_view =
        given && is_all_shared(given) && !oph_has_bit(call->form->copied_outputs, index);
    struct oph_placed *items = &call->placed[call->n_placed];
    oph_tensor *tensors = &call->tensors[call->n_placed];
    for (size_t i = 0; i < count; i++, call->n_placed++) {
        items[i] = whole;
        items[i].given = given && given->items ? &given->items[i] : given;
        items[i].item = length == SIZE_MAX ? OPH_NO_ITEM : i;
        if (call->has_run)
            items[i].is_view = oph_has_bit(call->viewed_outputs, index);
        tensors[i] = item_of(call, index, i);
        if ((status = place_output(call, &items[i], &tensors[i], err)) != OPH_OK)
            return oph_blame_tensor(call, &items[i], status, err);
        whole.is_view &= items[i].is_view;
    }
    if (whole.is_view && count && !call->has_run) {
        oph_tensor *list = &call->lists[OPH_MAX_TENSORS + index];
        *list = oph_tensor_list_wrap(tensors, count);
        call->outputs[index] = length == SIZE_MAX ? tensors : list;
        call->viewed_outputs |= UINT64_C(1) << index;
    }
    return OPH_OK;
}

oph_status oph_place_outputs(struct oph_execution *call, oph_error *err)
{
    call->n_placed = call->n_placed_inputs;
    call->reply_bytes = REPLY_BYTES;
    for (size_t i = 0; call->form->mutable_inputs && i < call->n_placed; i++) {
        const struct oph_placed *placed = &call->placed[i];
        oph_status status =
            placed->is_written ? count_in_reply(call, placed, &call->tensors[i], err) : OPH_OK;
        if (status != OPH_OK)
            return oph_blame_tensor(call, placed, status, err);
    }
    for (size_t i = 0; i < call->n_outputs; i++) {
        if (!call->has_run)
            call->outputs[i] = NULL;
        if (call->has_run ? call->outputs[i] != NULL
                          : !oph_has_bit(call->request->skipped_outputs, i))
            OPH_TRY(place_outputs_of(call, i, err));
    }
    return OPH_OK;
}

/* The files of earlier calls, other peers' too, must not take the room that libophost needs for its
 * copies and results. That is tried ahead, since after a failed oph_execute the op may have run. */
void oph_make_room(struct oph_execution *call)
{
    struct oph_caller *caller = call->caller;
    if (call->has_unknown_sizes &&
        oph_shm_spare_bytes(&caller->shm) > oph_gateway.max_shared_bytes / SPARE_SHARE)
        oph_shm_make_room(&caller->shm);
    oph_tensor *trials[OPH_MAX_PLACED];
    size_t n_trials = 0;
    for (size_t i = 0; caller->shm.n_files && i < call->n_placed; i++) {
        int64_t size = (int64_t)call->placed[i].size_bytes;
        if (call->placed[i].is_view || !size)
            continue;
        if (oph_tensor_new(caller->connection, OPH_UINT8, 1, &size, &trials[n_trials], NULL) ==
            OPH_OK)
            n_trials++;
        else
            oph_shm_make_room(&caller->shm);
    }
    while (n_trials)
        oph_tensor_free(trials[--n_trials]);
}
