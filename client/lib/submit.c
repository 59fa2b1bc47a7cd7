/* oph_submit and its kin. A submitted call has its own copy of, or hold on, all that it uses. */
#include "gpu.h"
#include "keepsake.h"
#include "layout.h"
#include "residence.h"
#include "tensor.h"
#include "waiting.h"

static void free_call(struct oph_call *call)
{
    const struct oph_arguments *arguments = &call->arguments;
    for (size_t i = 0; i < arguments->n_inputs && !call->is_leaked; i++)
        oph_tensor_free((oph_tensor *)arguments->inputs[i]);
    for (size_t i = 0; i < arguments->n_outputs; i++) {
        if (!call->is_leaked)
            oph_tensor_free(arguments->outputs[i]);
        oph_tensor_free(call->targets[i]);
        oph_tensor_free(call->results[i]);
    }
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

static struct oph_call *new_call(oph_op *op, const struct oph_arguments *from)
{
    size_t n_inputs = from->n_inputs, n_outputs = from->n_outputs;
    size_t n_pointers = n_inputs + 4 * n_outputs;
    struct oph_call *call = calloc(1, sizeof *call + n_pointers * sizeof(void *) +
                                          (n_inputs + n_outputs) * sizeof(struct oph_stage));
    if (!call)
        return NULL;
    oph_tensor **inputs = (oph_tensor **)(call + 1), **outputs = inputs + n_inputs;
    call->results = outputs + n_outputs;
    call->given = call->results + n_outputs;
    call->targets = call->given + n_outputs;
    call->trip.stages = (struct oph_stage *)(inputs + n_pointers);
    call->options = (oph_call_options){.timeout_s = from->options->timeout_s,
                                       .version = from->options->version,
                                       .read_only_inputs =
                                           from->options->read_only_inputs ?: ~op->mutable_inputs,
                                       .skipped_outputs = from->options->skipped_outputs,
                                       .cuda_ipc = from->options->cuda_ipc};
    call->arguments = *from;
    call->arguments.inputs = (const oph_tensor *const *)inputs;
    call->arguments.outputs = outputs;
    call->arguments.options = &call->options;
    call->op = op;
    OPH_HOLD(&op->connection->lock);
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

static bool is_view(const oph_tensor *kept)
{
    return kept && oph_tensor_block(kept) && !oph_layout_is_plain(kept);
}

static oph_status keep_arguments(struct oph_call *call, const struct oph_schema *schema,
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
    call->options.n_attrs = options->n_attrs;
    return oph_attrs_copy(options->attrs, options->n_attrs, (oph_attr **)&call->options.attrs, err);
}

static oph_status enqueue(struct oph_call *call, const struct oph_binding *binding, oph_error *err)
{
    oph_connection *connection = call->op->connection;
    OPH_HOLD(&connection->queues->lock);
    pthread_mutex_lock(&connection->lock);
    bool is_closed = connection->is_closed;
    pthread_mutex_unlock(&connection->lock);
    if (is_closed)
        return oph_error_closed(err);
    OPH_TRY(oph_queues_add(connection->queues, binding->plugin, call, err));
    oph_waiting_update(connection->queues);
    return OPH_OK;
}

static oph_status start_call(oph_op *op, const struct oph_binding *binding,
                             const struct oph_arguments *arguments, uint64_t deadline_ns,
                             oph_call **out_call, oph_error *err)
{
    struct oph_call *call = new_call(op, arguments);
    if (!call)
        return oph_error_no_memory(err);
    call->deadline_ns = deadline_ns;
    call->timeout_s = deadline_ns ? call->options.timeout_s : binding->session->link->timeout_s;
    oph_status status =
        keep_arguments(call, binding->schema, arguments, err) ?: enqueue(call, binding, err);
    if (status != OPH_OK) {
        free_call(call);
        return oph_op_blame(op, binding, status, err);
    }
    *out_call = call;
    return OPH_OK;
}

oph_status oph_submit(oph_op *op, const oph_tensor *const *inputs, size_t n_inputs,
                      oph_tensor *const *outputs, size_t n_outputs, const oph_call_options *options,
                      oph_call **out_call, oph_error *err)
{
    if (!op || (n_inputs && !inputs) || !out_call)
        return oph_error_null(err, "the op, inputs or out_call");
    struct oph_arguments arguments = {inputs, n_inputs, outputs, .n_outputs = n_outputs};
    oph_call_options room;
    OPH_TRY(oph_arguments_take_options(&arguments, options, &room, err));
    OPH_TRY(oph_residence_find(&arguments, err));
    double timeout_s = arguments.options->timeout_s;
    uint64_t deadline_ns = timeout_s > 0 ? oph_deadline_in(timeout_s) : 0;
    for (int n_binds = 0;;) {
        OPH_BINDING(binding, op);
        if (oph_op_had_moved_on(op, binding, deadline_ns ?: OPH_NEVER))
            continue;
        bool has_entry = false;
        struct oph_variant variant;
        oph_status status = oph_arguments_verify(binding, &arguments, &has_entry, &variant, err);
        if (status == OPH_OK && !has_entry && ++n_binds == OPH_MAX_TRIPS)
            status = oph_error_set(err, OPH_UNAVAILABLE, "its worker was replaced");
        if (status == OPH_INVALID_ARGUMENT) {
            OPH_TRY(oph_op_reconsider(op, binding, status, err));
            continue;
        }
        if (status == OPH_OK && has_entry && oph_residence_must_await(binding, &arguments))
            status = oph_residence_await(op->connection, &arguments, deadline_ns ?: OPH_NEVER, err);
        if (status != OPH_OK)
            return oph_op_blame(op, binding, status, err);
        if (has_entry)
            return start_call(op, binding, &arguments, deadline_ns, out_call, err);
        struct oph_wait wait = {
            .patience = oph_connection_patience(op->connection, deadline_ns ?: OPH_NEVER)};
        OPH_TRY(oph_op_rebind(op, binding, &variant, &wait, err));
    }
}

static void cancel(oph_call *call)
{
    struct oph_queues *queues = call->op->connection->queues;
    if (!call->queue)
        return;
    oph_call_give_up(call, OPH_CANCELLED);
    oph_waiting_update(queues);
}

void oph_cancel(oph_call *call)
{
    if (!call)
        return;
    OPH_HOLD(&call->op->connection->queues->lock);
    cancel(call);
}

bool oph_call_done(oph_call *call, double timeout_s)
{
    if (!call)
        return true;
    OPH_HOLD(&call->op->connection->queues->lock);
    return oph_waiting_wait(call, timeout_s > 0 ? oph_deadline_in(timeout_s) : 0) == OPH_OK;
}

oph_status oph_wait(oph_call *call, oph_tensor **outputs, oph_error *err)
{
    if (!call)
        return oph_error_null(err, "the call");
    struct oph_queues *queues = call->op->connection->queues;
    pthread_mutex_lock(&queues->lock);
    if (oph_waiting_wait(call, OPH_NEVER) != OPH_OK)
        cancel(call);
    queues->n_done--;
    pthread_mutex_unlock(&queues->lock);

    oph_status status = call->status;
    if (status != OPH_OK)
        oph_error_write(err, status, "%s", call->message ?: oph_status_name(status));
    for (size_t i = 0; status == OPH_OK && i < call->arguments.n_outputs; i++) {
        if (call->targets[i])
            oph_layout_scatter(call->targets[i], call->arguments.outputs[i]->data);
        if (outputs)
            outputs[i] = call->given[i] ?: oph_steal(&call->results[i]);
    }
    if (call->options.version)
        memcpy(call->options.version, call->version, OPH_VERSION_SIZE);
    free_call(call);
    return status;
}
