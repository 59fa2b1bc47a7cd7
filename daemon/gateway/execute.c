/* The steps of a call on an op. */
#include "calls.h"
#include "execution.h"

static void execution_fini(struct oph_execution *call)
{
    for (size_t i = 0; call->has_run && i < call->n_outputs; i++)
        if (!oph_has_bit(call->viewed_outputs, i))
            oph_tensor_free(call->outputs[i]);
    for (size_t i = 0; i < call->n_placed; i++)
        if (call->placed[i].copy)
            oph_tensor_free(call->placed[i].copy);
    for (size_t i = 0; i < call->n_specs; i++)
        free(call->specs[i].items);
}

/* What is left of the peer's timeout after the waits so far. */
static oph_status take_time_left(struct oph_execution *call, uint64_t deadline_ns, oph_error *err)
{
    const struct oph_peer_request *request = call->request;
    call->options.timeout_s = request->timeout_s;
    if (deadline_ns == OPH_NEVER)
        return OPH_OK;
    uint64_t now = oph_now_ns();
    if (now >= deadline_ns)
        return oph_error_set(err, OPH_TIMEOUT,
                             "op \"%s\": it passed its deadline of %g s before it started",
                             oph_op_name(call->op), request->timeout_s);
    /* Whole milliseconds go, so that an error shows the number that the peer gave. */
    uint64_t spent_ms = ((uint64_t)(request->timeout_s * 1e9) - (deadline_ns - now)) / OPH_MS;
    call->options.timeout_s -= (double)spent_ms / 1000;
    return OPH_OK;
}

static oph_status execute(struct oph_execution *call, uint64_t deadline_ns,
                          struct oph_writer *reply, oph_error *err)
{
    OPH_TRY(oph_infer_outputs(call, err));
    OPH_TRY(oph_place_outputs(call, err));
    oph_make_room(call);
    OPH_TRY(take_time_left(call, deadline_ns, err));
    /* A reload may make an input mutable, and then nothing here would hand the change back. */
    call->options.read_only_inputs = ~call->form->mutable_inputs;
    OPH_TRY(oph_execute(call->op, call->inputs, call->request->n_inputs, call->outputs,
                        call->n_outputs, &call->options, err));
    call->has_run = true;
    return oph_deliver(call, reply, err);
}

oph_status oph_call_op(struct oph_caller *caller, struct oph_bound_op *bound,
                       const struct oph_peer_request *request, uint64_t deadline_ns,
                       struct oph_writer *reply, oph_error *err)
{
    char version[OPH_VERSION_SIZE];
    version[0] = '\0';
    OPH_AUTO(execution_fini) struct oph_execution call; /* too large to clear for each call */
    call.caller = caller;
    call.request = request;
    call.op = bound->op;
    call.form = &bound->form;
    call.options = *OPH_CALL_OPTIONS(.attrs = request->attrs, .n_attrs = request->n_attrs,
                                     .device = request->device, .version = version,
                                     .skipped_outputs = request->skipped_outputs);
    call.n_placed = call.n_specs = call.n_outputs = call.viewed_outputs = 0;
    call.has_late_outputs = call.has_unknown_sizes = call.has_run = false;
    OPH_TRY(oph_place_inputs(&call, err));
    OPH_TRY(take_time_left(&call, deadline_ns, err));
    if (request->call == OPH_PEER_INFER)
        return oph_answer_infer(&call, reply, err);
    if (request->call == OPH_PEER_SUPPORTS)
        return oph_answer_supports(&call, reply, err);
    oph_status status = execute(&call, deadline_ns, reply, err);
    if (version[0])
        oph_bound_op_note_version(bound, version);
    return status;
}
