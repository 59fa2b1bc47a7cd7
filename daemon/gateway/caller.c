/* Connects on first use, and keeps the most recently used ops bound. */
#include "caller.h"

static bool is_late(void *arg)
{
    const struct oph_caller *caller = arg;
    return caller->bind_by_ns && oph_now_ns() >= caller->bind_by_ns;
}

oph_status oph_caller_begin(struct oph_caller *caller, oph_error *err)
{
    pthread_mutex_lock(&caller->lock);
    caller->shm.call++;
    if (caller->connection)
        return OPH_OK;
    return oph_connect(OPH_CONNECT_OPTIONS(.address = oph_gateway.address, .wait_s = -1,
                                           .interrupt = is_late, .interrupt_arg = caller),
                       &caller->connection, err);
}

/* Whoever holds the lock looks at the flag after letting go, so no wish for a sweep is lost. */
static void sweep_if_needed(struct oph_caller *caller)
{
    while (atomic_load(&caller->needs_sweep) && pthread_mutex_trylock(&caller->lock) == 0) {
        atomic_store(&caller->needs_sweep, false);
        oph_shm_sweep(&caller->shm);
        pthread_mutex_unlock(&caller->lock);
    }
}

void oph_caller_end(struct oph_caller *caller)
{
    pthread_mutex_unlock(&caller->lock);
    sweep_if_needed(caller);
}

void oph_caller_sweep(struct oph_caller *caller)
{
    atomic_store(&caller->needs_sweep, true);
    sweep_if_needed(caller);
}

bool oph_bound_op_is(const struct oph_bound_op *bound, const struct oph_op_choice *choice)
{
    if (choice->graph)
        return oph_streq(bound->choice.graph, choice->graph);
    return choice->name ? oph_streq(bound->choice.name, choice->name)
                        : bound->op && bound->choice.id == choice->id;
}

static bool fits(const struct oph_bound_op *bound, const struct oph_op_choice *choice)
{
    const struct oph_op_choice *own = &bound->choice;
    return oph_bound_op_is(bound, choice) && own->precise == choice->precise &&
           own->deterministic == choice->deterministic &&
           (own->formats == choice->formats || oph_streq(own->formats, choice->formats));
}

static struct oph_bound_op *place_for(struct oph_caller *caller, const struct oph_op_choice *choice)
{
    struct oph_bound_op *oldest = caller->ops;
    for (struct oph_bound_op *bound = oldest; bound < caller->ops + OPH_MAX_BOUND_OPS; bound++) {
        if (fits(bound, choice))
            return bound;
        if (bound->last_use < oldest->last_use)
            oldest = bound;
    }
    return oldest;
}

static void unbind(struct oph_bound_op *bound)
{
    oph_op_free(bound->op);
    free((char *)bound->choice.formats);
    free((char *)bound->choice.graph);
    *bound = (struct oph_bound_op){0};
}

static bool is_current(const struct oph_bound_op *bound)
{
    return !bound->is_stale &&
           bound->catalogue_serial == atomic_load(&oph_gateway.catalogue_serial);
}

static oph_status bind_new(struct oph_caller *caller, const struct oph_peer_request *request,
                           struct oph_bound_op *bound, oph_error *err)
{
    const struct oph_op_choice *choice = &request->op;
    bound->catalogue_serial = atomic_load(&oph_gateway.catalogue_serial);
    OPH_TRY(oph_bind_with(
        caller->connection,
        OPH_BIND_OPTIONS(.name = choice->name, .id = choice->id, .attrs = request->attrs,
                         .n_attrs = request->call == OPH_PEER_OPEN ? request->n_attrs : 0,
                         .precise = choice->precise, .deterministic = choice->deterministic,
                         .formats = choice->formats, .graph = choice->graph),
        &bound->op, err));
    bound->choice = (struct oph_op_choice){oph_op_name(bound->op),
                                           oph_op_id(bound->op),
                                           choice->precise,
                                           choice->deterministic,
                                           NULL,
                                           NULL};
    if ((choice->formats && !(bound->choice.formats = strdup(choice->formats))) ||
        (choice->graph && !(bound->choice.graph = strdup(choice->graph))))
        return oph_error_no_memory(err);
    return oph_form_read(bound->op, &bound->form, err);
}

static oph_status end_binding(struct oph_caller *caller, const struct oph_op_choice *choice,
                              oph_status status, oph_error *err)
{
    caller->bind_by_ns = 0;
    if (status != OPH_CANCELLED)
        return status;
    return oph_error_set(err, OPH_TIMEOUT,
                         "op \"%.100s\": it passed its deadline before it was loaded",
                         choice->name
                             ?: choice->graph ? "graph"
                                              : "with that id");
}

/* A bound op outlives its plugin, but a peer names the op anew in each call. So it is bound again
 * whenever the catalogue has changed. */
oph_status oph_caller_bind(struct oph_caller *caller, const struct oph_peer_request *request,
                           uint64_t deadline_ns, struct oph_bound_op **out_bound, oph_error *err)
{
    struct oph_bound_op *bound = place_for(caller, &request->op);
    bool is_known = fits(bound, &request->op);
    if (OPH_UNLIKELY(!is_known || !is_current(bound))) {
        OPH_AUTO(unbind) struct oph_bound_op fresh = {0};
        caller->bind_by_ns = deadline_ns;
        oph_status status =
            end_binding(caller, &request->op, bind_new(caller, request, &fresh, err), err);
        if (status == OPH_OK || is_known)
            unbind(bound);
        OPH_TRY(status);
        *bound = fresh;
        fresh = (struct oph_bound_op){0};
    }
    bound->last_use = ++caller->n_uses;
    *out_bound = bound;
    return OPH_OK;
}

oph_status oph_caller_keep(struct oph_caller *caller, struct oph_bound_op *bound,
                           uint64_t deadline_ns, oph_error *err)
{
    if (is_current(bound))
        return OPH_OK;
    uint64_t serial = atomic_load(&oph_gateway.catalogue_serial);
    caller->bind_by_ns = deadline_ns;
    OPH_TRY(end_binding(caller, &bound->choice, oph_form_read(bound->op, &bound->form, err), err));
    bound->catalogue_serial = serial;
    bound->is_stale = false;
    bound->version[0] = '\0';
    return OPH_OK;
}

void oph_bound_op_note_version(struct oph_bound_op *bound, const char *version)
{
    if (!bound->version[0])
        stpcpy(bound->version, version);
    bound->is_stale |= !oph_streq(bound->version, version);
}

void oph_caller_disconnect(struct oph_caller *caller)
{
    pthread_mutex_lock(&caller->lock);
    for (size_t i = 0; i < OPH_MAX_BOUND_OPS; i++)
        unbind(&caller->ops[i]);
    caller->shm.call++;
    oph_shm_make_room(&caller->shm);
    oph_disconnect(oph_steal(&caller->connection));
    pthread_mutex_unlock(&caller->lock);
}
