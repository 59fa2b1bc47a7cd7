/* Picks the code for a call, and relays those that look at the daemon or change it. */
#include "calls.h"

#include "reply.h"
#include "states.h"

static oph_status describe(oph_connection *connection, const struct oph_op_choice *choice,
                           char **out_json, oph_error *err)
{
    if (choice->name)
        return oph_describe(connection, choice->name, out_json, err);
    oph_op *op;
    OPH_TRY(oph_bind_with(connection, OPH_BIND_OPTIONS(.id = choice->id), &op, err));
    oph_status status = oph_describe(connection, oph_op_name(op), out_json, err);
    oph_op_free(op);
    return status;
}

static oph_status ask(oph_connection *connection, const struct oph_peer_request *request,
                      char **out_json, oph_error *err)
{
    switch (request->call) {
    case OPH_PEER_LIST:
        return oph_list(connection, out_json, err);
    case OPH_PEER_DESCRIBE:
        return describe(connection, &request->op, out_json, err);
    case OPH_PEER_LOAD:
        return oph_load(connection, request->subject, out_json, err);
    case OPH_PEER_UNLOAD:
        return oph_unload(connection, request->subject, err);
    case OPH_PEER_DEVICES:
        return oph_devices(connection, out_json, err);
    case OPH_PEER_STATS:
        return oph_stats(connection, out_json, err);
    default:
        return oph_daemon_status(connection, out_json, err);
    }
}

static oph_status relay(oph_connection *connection, const struct oph_peer_request *request,
                        struct oph_writer *reply, oph_error *err)
{
    OPH_AUTO_FREE char *json = NULL;
    oph_status status = ask(connection, request, &json, err);
    /* The peer's next call may come before the event does. */
    if (request->call == OPH_PEER_LOAD || request->call == OPH_PEER_UNLOAD)
        atomic_fetch_add(&oph_gateway.catalogue_serial, 1);
    if (!json)
        return status;
    if (status != OPH_OK) /* a load that failed still says how each plugin fared */
        oph_reply_put_error(reply, err);
    return oph_reply_put_json(reply, json, err);
}

static oph_status serve_on(struct oph_caller *caller, const struct oph_peer_request *request,
                           uint64_t deadline_ns, struct oph_writer *reply, oph_error *err)
{
    OPH_TRY(oph_caller_begin(caller, err));
    if (request->call > OPH_PEER_SUPPORTS)
        return relay(caller->connection, request, reply, err);
    struct oph_bound_op *bound;
    OPH_TRY(oph_caller_bind(caller, request, deadline_ns, &bound, err));
    /* This caller serves every peer in turn, so its state would be nobody's. */
    if (bound->form.is_stateful && bound->choice.graph)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the graph has a stateful op, and \"evaluate\" keeps no state");
    if (bound->form.is_stateful && request->call == OPH_PEER_EXECUTE)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "op \"%s\" is stateful; call \"open\" first, and give its \"state\" "
                             "with each execute",
                             bound->choice.name);
    return oph_call_op(caller, bound, request, deadline_ns, reply, err);
}

/* A call on a state has a connection already, and takes a caller only as its turn to run. */
static oph_status serve(struct oph_caller *caller, const struct oph_peer_request *request,
                        uint64_t deadline_ns, struct oph_writer *reply, oph_error *err)
{
    if (request->state)
        return oph_state_execute(request, deadline_ns, reply, err);
    if (request->call == OPH_PEER_OPEN)
        return oph_state_open(request, deadline_ns, reply, err);
    if (request->call == OPH_PEER_CLOSE) {
        oph_state_close(request->subject);
        return OPH_OK;
    }
    if (!caller)
        return relay(oph_gateway.connection, request, reply, err);
    oph_status status = serve_on(caller, request, deadline_ns, reply, err);
    oph_caller_end(caller);
    return status;
}

void oph_call_serve(struct oph_caller *caller, const struct oph_peer_request *request,
                    uint64_t deadline_ns, struct oph_writer *reply)
{
    oph_error err;
    if (serve(caller, request, deadline_ns, reply, &err) != OPH_OK)
        oph_reply_fail(reply, &err);
}
