/* oph_submit and its kin. */
#include "keep.h"
#include "layout.h"
#include "residence.h"
#include "waiting.h"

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
    pthread_mutex_lock(&op->connection->lock);
    struct oph_call *call = oph_call_new(binding, arguments, deadline_ns, 0);
    pthread_mutex_unlock(&op->connection->lock);
    if (!call)
        return oph_error_no_memory(err);
    oph_status status =
        oph_call_keep(call, binding->schema, arguments, err) ?: enqueue(call, binding, err);
    if (status != OPH_OK) {
        oph_call_free(call);
        return oph_op_blame(op, binding, status, err);
    }
    *out_call = call;
    return OPH_OK;
}

/* Needs both locks. */
static struct oph_queue *find_ready_queue(const oph_op *op, const struct oph_arguments *arguments,
                                          struct oph_holds *holds)
{
    const oph_connection *connection = op->connection;
    if (connection->is_closed || connection->save_folder || arguments->options->out_specs ||
        !oph_binding_is_current(op->binding) || oph_takes_general_path(op->binding, arguments) ||
        !oph_holds_find(&connection->heap, arguments, holds))
        return NULL;
    return oph_queues_find_ready(connection->queues, op->binding);
}

/* A call that copies nothing and need not wait is checked by being planned. NULL for any other,
 * and for one that is wrong, which then takes the long way to its error. */
static struct oph_call *submit_at_once(oph_op *op, const struct oph_arguments *arguments,
                                       uint64_t deadline_ns)
{
    oph_connection *connection = op->connection;
    struct oph_holds holds;
    OPH_HOLD(&connection->queues->lock);
    pthread_mutex_lock(&connection->lock);
    struct oph_binding *binding = op->binding;
    /* Posted late, it might be seen to have started, and cost the worker its life. */
    bool is_late = deadline_ns && oph_now_ns() >= deadline_ns;
    struct oph_queue *queue = is_late ? NULL : find_ready_queue(op, arguments, &holds);
    struct oph_call *call =
        queue ? oph_call_new(binding, arguments, deadline_ns, holds.room_bytes) : NULL;
    if (call && oph_trip_plan_in_place(&call->trip, binding, queue->lane, arguments) &&
        oph_call_hold(call, arguments, &holds)) {
        binding->refs++;
        pthread_mutex_unlock(&connection->lock);
        oph_queue_add_planned(queue, call);
        oph_waiting_update(connection->queues);
        return call;
    }
    if (call)
        oph_trip_clear(&call->trip);
    pthread_mutex_unlock(&connection->lock);
    if (call)
        oph_call_free(call);
    return NULL;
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
    struct oph_call *call = submit_at_once(op, &arguments, deadline_ns);
    if (call) {
        *out_call = call;
        return OPH_OK;
    }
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
    oph_call_free(call);
    return status;
}
