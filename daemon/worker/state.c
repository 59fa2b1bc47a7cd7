/* Keeps states, the most recently used first. */
#include "state.h"

#include "daemon/device/device.h"

#include <pthread.h>

#define MAX_CACHED 64
#define MAX_STATEFUL 4096

struct oph_state {
    struct oph_state *next;
    const struct oph_entry *entry;
    uint64_t key;  /* of a stateful op's, and else 0 */
    size_t number; /* under that key */
    void *pointer;
    size_t n_users;
    bool is_ready, is_forgotten;
    size_t attrs_size;
    char attrs[]; /* each as its flat size and its flat bytes */
};

/* No op code runs under the lock, so the door's thread never waits for an op. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t created;
    struct oph_state *first;
    size_t n_cached, n_stateful;
    _Atomic size_t n_forgotten; /* also read without the lock */
} states = {.lock = PTHREAD_MUTEX_INITIALIZER, .created = PTHREAD_COND_INITIALIZER};

static struct oph_state *describe(const struct oph_frame *frame)
{
    const struct oph_schema *schema = frame->entry->schema;
    size_t total = 0;
    for (size_t i = 0; i < schema->n_attrs; i++)
        total += sizeof total + oph_value_flat_size(schema->attrs[i].type, &frame->attrs[i]);
    struct oph_state *state = malloc(sizeof *state + total);
    if (!state)
        return NULL;
    *state =
        (struct oph_state){.entry = frame->entry,
                           .key = schema->traits & OPH_IS_STATEFUL ? frame->general.state_key : 0,
                           .number = frame->general.state_number,
                           .n_users = 1,
                           .attrs_size = total};
    char *at = state->attrs;
    for (size_t i = 0; i < schema->n_attrs; i++) {
        size_t size = oph_value_flat_size(schema->attrs[i].type, &frame->attrs[i]);
        at = oph_value_flatten(schema->attrs[i].type, &frame->attrs[i],
                               mempcpy(at, &size, sizeof size));
    }
    return state;
}

static bool is_made_alike(const struct oph_state *a, const struct oph_state *b)
{
    return a->entry == b->entry && a->attrs_size == b->attrs_size &&
           memcmp(a->attrs, b->attrs, a->attrs_size) == 0;
}

static void unlist(struct oph_state *state)
{
    OPH_UNLINK(states.first, state);
    if (state->is_forgotten)
        states.n_forgotten--;
    --*(state->key ? &states.n_stateful : &states.n_cached);
}

static void put_first(struct oph_state *state)
{
    state->next = states.first;
    states.first = state;
    if (state->is_forgotten)
        states.n_forgotten++;
    ++*(state->key ? &states.n_stateful : &states.n_cached);
}

static void destroy(struct oph_state *state)
{
    void (*hook)(void *) = (void (*)(void *))state->entry->hooks[OPH_HOOK_DESTROY];
    if (hook && state->pointer) {
        oph_device_activate(state->entry->device, NULL);
        hook(state->pointer);
        oph_cpu_reset_float_mode(); /* another op's call may be next */
    }
    free(state);
}

/* A reentrant op's call has not the turn, which another op's `destroy` may count on. */
static struct oph_state *find_unwanted(const struct oph_entry *running)
{
    struct oph_state *oldest = NULL;
    if (!states.n_forgotten && states.n_cached <= MAX_CACHED)
        return NULL;
    OPH_EACH (state, states.first) {
        if (state->n_users || (running->reentrant && !state->entry->reentrant))
            continue;
        if (state->is_forgotten)
            return state;
        oldest = state->key || states.n_cached <= MAX_CACHED ? oldest : state;
    }
    return oldest;
}

static void destroy_unwanted(const struct oph_entry *running)
{
    for (struct oph_state *state; (state = find_unwanted(running));) {
        unlist(state);
        pthread_mutex_unlock(&states.lock);
        destroy(state);
        pthread_mutex_lock(&states.lock);
    }
}

/* Waits for one that another lane is creating. */
static struct oph_state *find(const struct oph_state *wanted)
{
    for (struct oph_state *state = states.first; state;) {
        if (state->key != wanted->key ||
            (wanted->key ? state->number != wanted->number : !is_made_alike(state, wanted))) {
            state = state->next;
        } else if (state->is_ready) {
            return state;
        } else {
            pthread_cond_wait(&states.created, &states.lock);
            state = states.first;
        }
    }
    return NULL;
}

/* Consumes the state if it fails. */
static oph_status add(struct oph_frame *frame, oph_create_function *create, struct oph_state *state,
                      oph_error *err)
{
    put_first(state);
    destroy_unwanted(frame->entry);
    bool has_room = !state->key || states.n_stateful <= MAX_STATEFUL;
    pthread_mutex_unlock(&states.lock);
    oph_status status =
        has_room ? create(frame, &state->pointer, err)
                 : oph_error_set(err, OPH_LIMIT_EXCEEDED,
                                 "a worker keeps the state of at most %d bound ops", MAX_STATEFUL);
    pthread_mutex_lock(&states.lock);
    state->is_ready = true;
    if (status != OPH_OK)
        unlist(state);
    pthread_cond_broadcast(&states.created);
    pthread_mutex_unlock(&states.lock);
    if (status != OPH_OK)
        destroy(state);
    return status;
}

oph_status oph_state_take(struct oph_frame *frame, oph_create_function *create,
                          struct oph_state **out_state, oph_error *err)
{
    OPH_AUTO_FREE struct oph_state *wanted = describe(frame);
    if (!wanted)
        return oph_error_no_memory(err);
    pthread_mutex_lock(&states.lock);
    destroy_unwanted(frame->entry);
    struct oph_state *state = find(wanted);
    if (state && !is_made_alike(state, wanted)) {
        bool is_same_variant = state->entry == wanted->entry;
        pthread_mutex_unlock(&states.lock);
        return oph_error_set(
            err, OPH_INVALID_ARGUMENT,
            "its state was created for other %s; bind the op again for a new state",
            is_same_variant ? "attributes" : "dtypes or shapes");
    }
    if (state) {
        state->n_users++;
        unlist(state);
        put_first(state);
        pthread_mutex_unlock(&states.lock);
    } else {
        state = oph_steal(&wanted);
        OPH_TRY(add(frame, create, state, err));
    }
    frame->state = state->pointer;
    *out_state = state;
    return OPH_OK;
}

void oph_state_give(struct oph_frame *frame, struct oph_state *state)
{
    frame->state = NULL;
    pthread_mutex_lock(&states.lock);
    state->n_users--;
    pthread_mutex_unlock(&states.lock);
}

void oph_state_forget(uint64_t key)
{
    pthread_mutex_lock(&states.lock);
    OPH_EACH (state, states.first) {
        if (!key || state->key != key || state->is_forgotten)
            continue;
        state->is_forgotten = true;
        states.n_forgotten++;
    }
    pthread_mutex_unlock(&states.lock);
}

bool oph_states_need_sweep(void)
{
    return atomic_load_explicit(&states.n_forgotten, memory_order_relaxed);
}

void oph_states_sweep(const struct oph_entry *running)
{
    pthread_mutex_lock(&states.lock);
    destroy_unwanted(running);
    pthread_mutex_unlock(&states.lock);
}

void oph_states_destroy(void)
{
    pthread_mutex_lock(&states.lock);
    struct oph_state *next = oph_steal(&states.first);
    pthread_mutex_unlock(&states.lock);
    for (struct oph_state *state; (state = next); destroy(state))
        next = state->next;
}
