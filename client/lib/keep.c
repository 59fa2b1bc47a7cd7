/* Makes and frees submitted calls. */
#include "keep.h"

#include "gpu.h"
#include "keepsake.h"
#include "layout.h"
#include "tensor.h"

/* Needs the lock. The call's op keeps the connection. */
static void free_tensors(struct oph_call *call)
{
    const struct oph_arguments *arguments = &call->arguments;
    for (size_t i = 0; i < arguments->n_inputs && !call->is_leaked; i++)
        oph_tensor_free_locked((oph_tensor *)arguments->inputs[i]);
    for (size_t i = 0; i < arguments->n_outputs; i++) {
        if (!call->is_leaked)
            oph_tensor_free_locked(arguments->outputs[i]);
        oph_tensor_free_locked(call->targets[i]);
        oph_tensor_free_locked(call->results[i]);
    }
}

void oph_call_free(struct oph_call *call)
{
    const struct oph_arguments *arguments = &call->arguments;
    pthread_mutex_lock(&call->op->connection->lock);
    free_tensors(call);
    pthread_mutex_unlock(&call->op->connection->lock);
    free((void *)call->options.attrs);
    for (size_t i = 0; call->options.out_specs && i < arguments->n_outputs; i++)
        free(call->options.out_specs[i].items);
    free((void *)call->options.out_specs);
    free(call->message);
    if (OPH_UNLIKELY(call->keepsake))
        oph_keepsake_free(call->keepsake);
    oph_op_free(call->op);
    free(call);
}

struct oph_call *oph_call_new(const struct oph_binding *binding, const struct oph_arguments *from,
                              uint64_t deadline_ns, size_t room_bytes)
{
    oph_op *op = binding->op;
    size_t n_inputs = from->n_inputs, n_outputs = from->n_outputs;
    size_t n_pointers = n_inputs + 4 * n_outputs;
    /* Not calloc, which goes past the thread's cache. */
    struct oph_call *call = malloc(sizeof *call + room_bytes + n_pointers * sizeof(void *) +
                                   (n_inputs + n_outputs) * sizeof(struct oph_stage));
    if (!call)
        return NULL;
    oph_tensor **inputs = (oph_tensor **)(call->room + room_bytes), **outputs = inputs + n_inputs;
    memset(call, 0, sizeof *call + room_bytes + n_pointers * sizeof(void *));
    call->results = outputs + n_outputs;
    call->given = call->results + n_outputs;
    call->targets = call->given + n_outputs;
    call->trip.stages = (struct oph_stage *)(inputs + n_pointers);
    call->options.timeout_s = from->options->timeout_s;
    call->options.version = from->options->version;
    call->options.read_only_inputs = from->options->read_only_inputs ?: ~op->mutable_inputs;
    call->options.skipped_outputs = from->options->skipped_outputs;
    call->options.cuda_ipc = from->options->cuda_ipc;
    call->arguments = *from;
    call->arguments.inputs = (const oph_tensor *const *)inputs;
    call->arguments.outputs = outputs;
    call->arguments.options = &call->options;
    call->deadline_ns = deadline_ns;
    call->timeout_s = deadline_ns ? call->options.timeout_s : binding->session->link->timeout_s;
    call->op = op;
    op->refs++;
    return call;
}

/* Holds a tensor that lies in a region or must stay, so that each call sees what those before it
 * wrote there. For any other it makes a stand-in. */
static oph_status keep(struct oph_call *call, const oph_tensor *tensor, bool must_stay,
                       oph_tensor **out_kept, bool *out_stands_in, oph_error *err)
{
    oph_connection *connection = call->op->connection;
    size_t size = oph_tensor_size_bytes(tensor);
    struct oph_span span = size ? oph_layout_span(tensor) : (struct oph_span){tensor->data, 0};
    pthread_mutex_lock(&connection->lock);
    struct oph_gpu_use *gpu = oph_is_on_gpu(tensor) ? call->arguments.gpu : NULL;
    struct oph_block *block =
        oph_heap_find_block(gpu ? &gpu->heap : &connection->heap, span.start, span.size_bytes);
    /* One on OpenCL that has no block is refused when it is planned. */
    bool stays = block || must_stay || tensor->device.device_type == OPH_DEVICE_OPENCL;
    oph_status status = stays ? oph_tensor_alias(connection, tensor, block, out_kept, err)
                        : gpu ? oph_tensor_make_on(connection, gpu, tensor, out_kept, err)
                              : oph_tensor_make_sized(connection, tensor, size, out_kept, err);
    pthread_mutex_unlock(&connection->lock);
    *out_stands_in = !stays && size;
    if (status == OPH_OK && !stays && size > OPH_INLINE_BYTES) {
        oph_block_warm(oph_tensor_block(*out_kept), size);
        call->arguments.copied_bytes += size;
    }
    return status;
}

static oph_status fill_stand_in(struct oph_call *call, const oph_tensor *tensor, void *data,
                                oph_error *err)
{
    struct oph_dense dense = {data, oph_tensor_size_bytes(tensor), oph_is_on_gpu(tensor), false};
    if (!dense.is_on_gpu) {
        oph_layout_copy(tensor, data, dense.size_bytes, false, false);
        return OPH_OK;
    }
    struct oph_gpu_use *gpu = call->arguments.gpu;
    uint64_t start_ns = oph_now_ns();
    oph_status status = oph_gpu_finish(gpu, oph_gpu_copy(gpu, tensor, dense, false, err), err);
    call->arguments.copy_ns += oph_now_ns() - start_ns;
    return status;
}

/* Copies what it stands in for. The caller frees *out_kept even after an error. */
static oph_status keep_items(struct oph_call *call, const oph_tensor *tensor, bool must_stay,
                             oph_tensor **out_kept, bool *out_stands_in, oph_error *err)
{
    bool is_list = oph_tensor_is_list(tensor), stands_in;
    if (is_list)
        OPH_TRY(oph_tensor_make_list(oph_tensor_item_count(tensor), out_kept, err));
    for (size_t i = 0; i < oph_tensor_item_count(tensor); i++) {
        const oph_tensor *item = &oph_tensor_items(tensor)[i];
        oph_tensor **kept = is_list ? &oph_tensor_owned_items(*out_kept)[i] : out_kept;
        OPH_TRY(keep(call, item, must_stay, kept, &stands_in, err));
        if (stands_in)
            OPH_TRY(fill_stand_in(call, item, (*kept)->data, err));
        *out_stands_in |= stands_in;
    }
    if (is_list)
        oph_tensor_finish_list(*out_kept);
    return OPH_OK;
}

static oph_status keep_out_specs(struct oph_call *call, const struct oph_schema *schema,
                                 const oph_spec *from, oph_error *err)
{
    oph_spec *specs = calloc(schema->n_outputs + 1, sizeof *specs);
    if (!(call->options.out_specs = specs))
        return oph_error_no_memory(err);
    for (size_t i = 0; i < schema->n_outputs; i++) {
        specs[i] = from[i];
        specs[i].items = NULL;
        if (!schema->tensors[schema->n_inputs + i].list || !from[i].items || from[i].n_items <= 0 ||
            from[i].n_items > OPH_MAX_CALL_TENSORS)
            continue;
        size_t size = (size_t)from[i].n_items * sizeof *specs;
        if (!(specs[i].items = malloc(size)))
            return oph_error_no_memory(err);
        memcpy(specs[i].items, from[i].items, size);
    }
    return OPH_OK;
}

static oph_status keep_attrs(struct oph_call *call, const oph_call_options *options, oph_error *err)
{
    call->options.n_attrs = options->n_attrs;
    return oph_attrs_copy(options->attrs, options->n_attrs, (oph_attr **)&call->options.attrs, err);
}

static bool is_view(const oph_tensor *kept)
{
    return kept && oph_tensor_block(kept) && !oph_layout_is_plain(kept);
}

oph_status oph_call_keep(struct oph_call *call, const struct oph_schema *schema,
                         const struct oph_arguments *from, oph_error *err)
{
    oph_connection *connection = call->op->connection;
    oph_tensor **inputs = (oph_tensor **)call->arguments.inputs;
    oph_tensor **outputs = (oph_tensor **)call->arguments.outputs;
    for (size_t i = 0; i < from->n_inputs; i++) {
        bool stands_in = false;
        if (from->inputs[i])
            OPH_TRY(keep_items(call, from->inputs[i], schema->tensors[i].mutable, &inputs[i],
                               &stands_in, err));
        call->reads_view |= is_view(inputs[i]);
        /* A reload may bring a version that writes to it, and the caller would never see that. */
        call->options.read_only_inputs |= (uint64_t)stands_in << i;
    }
    for (size_t i = 0; i < from->n_outputs; i++) {
        bool stands_in = false;
        if (!(call->given[i] = oph_given_output(from, i)))
            continue;
        OPH_TRY(schema->is_general || from->home.device_type
                    ? keep_items(call, call->given[i], true, &outputs[i], &stands_in, err)
                    : keep(call, call->given[i], false, &outputs[i], &stands_in, err));
        call->writes_view |= is_view(outputs[i]);
        if (stands_in)
            OPH_TRY(oph_tensor_alias(connection, call->given[i], NULL, &call->targets[i], err));
    }
    const oph_call_options *options = from->options;
    if (options->out_specs)
        OPH_TRY(keep_out_specs(call, schema, options->out_specs, err));
    return keep_attrs(call, options, err);
}

bool oph_holds_find(const struct oph_heap *heap, const struct oph_arguments *arguments,
                    struct oph_holds *holds)
{
    if (arguments->n_inputs > OPH_MAX_TENSORS || arguments->n_outputs > OPH_MAX_TENSORS)
        return false;
    holds->room_bytes = 0;
    for (size_t i = 0; i < arguments->n_inputs + arguments->n_outputs; i++) {
        const oph_tensor *tensor = oph_argument_at(arguments, i);
        if (!tensor)
            continue;
        holds->blocks[i] = oph_heap_find_block(heap, oph_layout_data(tensor), 1);
        if (!holds->blocks[i] || tensor->ndim < 0 || tensor->ndim > OPH_MAX_RANK)
            return false;
        holds->room_bytes += oph_embedded_size(tensor->ndim);
    }
    return true;
}

bool oph_call_hold(struct oph_call *call, const struct oph_arguments *from,
                   const struct oph_holds *holds)
{
    oph_tensor **kept = (oph_tensor **)call->arguments.inputs; /* and then the outputs */
    char *room = call->room;
    for (size_t i = 0; i < from->n_inputs + from->n_outputs; i++) {
        const oph_tensor *tensor = oph_argument_at(from, i);
        if (!tensor)
            continue;
        struct oph_block *block = holds->blocks[i];
        if (oph_layout_data(tensor) + oph_tensor_size_bytes(tensor) > block->data + block->capacity)
            return false;
        kept[i] = oph_tensor_embed(call->op->connection, tensor, block, room);
        room += oph_embedded_size(tensor->ndim);
    }
    for (size_t i = 0; i < from->n_outputs; i++)
        call->given[i] = oph_given_output(from, i);
    return keep_attrs(call, from->options, NULL) == OPH_OK;
}
