/* A table of states, each with the caller that holds its bound op. */
#include "states.h"

#include "calls.h"

#include <jansson.h>
#include <sodium.h>

#define NAME_BYTES 16

struct state {
    char name[2 * NAME_BYTES + 1]; /* empty when no peer can reach it */
    double idle_s;
    uint64_t expires_ns;
    bool is_busy; /* one thread has it, and alone uses what follows */
    struct oph_bound_op *bound;
    struct oph_caller caller;
};

static struct {
    pthread_mutex_t lock;                /* guards the table, and each state up to is_busy */
    struct state *table[OPH_MAX_STATES]; /* they are used again, and never freed */
    size_t count;
} states = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Needs the lock. */
static struct state *find(const char *name)
{
    for (size_t i = 0; *name && i < states.count; i++)
        if (oph_streq(states.table[i]->name, name))
            return states.table[i];
    return NULL;
}

static oph_status take_free(double idle_s, struct state **out_state, oph_error *err)
{
    OPH_HOLD_LOCK(&states.lock);
    size_t at = 0;
    while (at < states.count && (states.table[at]->is_busy || states.table[at]->name[0]))
        at++;
    if (at == OPH_MAX_STATES)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "the gateway has its limit of %d states open; close one",
                             OPH_MAX_STATES);
    if (at == states.count) {
        if (!(states.table[at] = calloc(1, sizeof(struct state))))
            return oph_error_no_memory(err);
        pthread_mutex_init(&states.table[states.count++]->caller.lock, NULL);
    }
    struct state *state = *out_state = states.table[at];
    unsigned char random[NAME_BYTES];
    randombytes_buf(random, sizeof random);
    sodium_bin2hex(state->name, sizeof state->name, random, sizeof random);
    state->idle_s = idle_s;
    state->is_busy = true;
    return OPH_OK;
}

static oph_status take_named(const char *name, struct state **out_state, oph_error *err)
{
    OPH_HOLD_LOCK(&states.lock);
    struct state *state = *out_state = find(name);
    if (!state)
        return oph_error_set(err, OPH_STATE_LOST,
                             "the state \"%.64s\" was closed, was idle too long, was lost, or was "
                             "never this gateway's, so the call did not run; open a new one",
                             name);
    if (state->is_busy)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "the state \"%s\" takes one call at a time and is running one, so "
                             "this call did not run",
                             name);
    state->is_busy = true;
    return OPH_OK;
}

/* Ends the state, if it is to end or has been closed meanwhile. */
static void give_back(struct state *state, bool ends)
{
    pthread_mutex_lock(&states.lock);
    if (ends || !state->name[0]) {
        state->name[0] = '\0';
        pthread_mutex_unlock(&states.lock);
        oph_caller_disconnect(&state->caller);
        pthread_mutex_lock(&states.lock);
    }
    state->expires_ns = oph_deadline_in(state->idle_s);
    state->is_busy = false;
    pthread_mutex_unlock(&states.lock);
}

/* A bind leaves a required attribute to the calls, but those on a state have none. */
static oph_status check_attrs(oph_op *op, const struct oph_peer_request *request, oph_error *err)
{
    OPH_AUTO_FREE char *text = NULL;
    OPH_TRY(oph_op_schema(op, &text, err));
    json_auto_t *schema = json_loads(text, 0, NULL);
    const json_t *attrs = json_object_get(schema, "attrs");
    for (size_t i = 0; i < json_array_size(attrs); i++) {
        const json_t *attr = json_array_get(attrs, i);
        const char *name = json_string_value(json_object_get(attr, "name"));
        bool has_value = json_object_get(attr, "default");
        for (size_t k = 0; k < request->n_attrs; k++)
            has_value |= oph_streq(request->attrs[k].name, name);
        if (!has_value)
            return oph_error_set(err, OPH_INVALID_ARGUMENT,
                                 "op \"%s\": attribute \"%s\" is missing", oph_op_name(op), name);
    }
    return OPH_OK;
}

static oph_status bind_state(struct state *state, const struct oph_peer_request *request,
                             uint64_t deadline_ns, oph_error *err)
{
    OPH_TRY(oph_caller_begin(&state->caller, err));
    OPH_TRY(oph_caller_bind(&state->caller, request, deadline_ns, &state->bound, err));
    if (!state->bound->form.is_stateful)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "op \"%s\" is not stateful; execute it without a state",
                             state->bound->choice.name);
    return check_attrs(state->bound->op, request, err);
}

oph_status oph_state_open(const struct oph_peer_request *request, uint64_t deadline_ns,
                          struct oph_writer *reply, oph_error *err)
{
    struct state *state;
    OPH_TRY(take_free(request->idle_s, &state, err));
    oph_put_str(reply, "state", state->name);
    oph_status status = bind_state(state, request, deadline_ns, err);
    oph_caller_end(&state->caller);
    give_back(state, status != OPH_OK);
    oph_gateway_time_states();
    return status;
}

static oph_status execute_on(struct state *state, const struct oph_peer_request *request,
                             uint64_t deadline_ns, struct oph_writer *reply, oph_error *err)
{
    OPH_TRY(oph_caller_begin(&state->caller, err));
    if (!oph_bound_op_is(state->bound, &request->op))
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the state was opened for op \"%s\"",
                             state->bound->choice.name);
    OPH_TRY(oph_caller_keep(&state->caller, state->bound, deadline_ns, err));
    return oph_call_op(&state->caller, state->bound, request, deadline_ns, reply, err);
}

oph_status oph_state_execute(const struct oph_peer_request *request, uint64_t deadline_ns,
                             struct oph_writer *reply, oph_error *err)
{
    struct state *state;
    OPH_TRY(take_named(request->state, &state, err));
    oph_status status = execute_on(state, request, deadline_ns, reply, err);
    oph_caller_end(&state->caller);
    /* libophost reports a loss once and then starts afresh, but that one reply may never arrive. */
    give_back(state, status == OPH_STATE_LOST || status == OPH_OP_CRASHED);
    if (status == OPH_STATE_LOST)
        return oph_error_set(err, status,
                             "the state \"%s\" was lost with its worker, in a reload, a crash or a "
                             "deadline, so the call did not run; open a new one",
                             request->state);
    return status;
}

void oph_state_close(const char *name)
{
    pthread_mutex_lock(&states.lock);
    struct state *state = find(name);
    bool is_ours = state && !state->is_busy;
    if (state) {
        state->name[0] = '\0';
        state->is_busy = true;
    }
    pthread_mutex_unlock(&states.lock);
    if (is_ours)
        give_back(state, true);
}

static struct state *take_expired(uint64_t *out_wait_ns)
{
    OPH_HOLD_LOCK(&states.lock);
    uint64_t now = oph_now_ns(), next = OPH_NEVER;
    for (size_t i = 0; i < states.count; i++) {
        struct state *state = states.table[i];
        if (!state->name[0])
            continue;
        if (!state->is_busy && state->expires_ns <= now) {
            state->name[0] = '\0';
            state->is_busy = true;
            return state;
        }
        uint64_t expires_ns = state->is_busy ? oph_deadline_in(state->idle_s) : state->expires_ns;
        next = OPH_MIN(next, expires_ns);
    }
    *out_wait_ns = next == OPH_NEVER ? OPH_NEVER : next - now;
    return NULL;
}

uint64_t oph_states_expire(void)
{
    uint64_t wait_ns = OPH_NEVER;
    for (struct state *state; (state = take_expired(&wait_ns));)
        give_back(state, true);
    return wait_ns;
}

void oph_states_sweep(void)
{
    pthread_mutex_lock(&states.lock);
    size_t count = states.count;
    pthread_mutex_unlock(&states.lock);
    for (size_t i = 0; i < count; i++)
        oph_caller_sweep(&states.table[i]->caller);
}
