/* Bound ops. An op is a name and attributes; its binding is what serves it now. */
#ifndef OPH_CLIENT_OP_H
#define OPH_CLIENT_OP_H

#include "protocol/infer.h"
#include "session.h"

#define OPH_NO_ENTRY (-1)

struct oph_listed_entry {
    struct oph_variant variant;
    int32_t entry;
};

/* Read-only but for refs, was_doubted, n_edits and guesses, which the connection's lock guards. */
struct oph_binding {
    size_t refs;
    uint64_t serial;  /* unique in its session, and never 0 */
    uint64_t n_edits; /* the connection's, when this was last known to be current */
    struct oph_session *session;
    struct oph_schema *schema;
    bool is_bundled, was_doubted;
    /* The worker's for the CPU, by combination, unless the op is specialized or typed. */
    int32_t *entries;
    struct oph_listed_entry *listed; /* the others that are in the op's modes */
    size_t n_listed;
    oph_device device; /* where it runs on host tensors */
    struct oph_match_options match_options;
    char version[OPH_VERSION_SIZE];
    struct oph_attr_values values; /* the op's attributes, laid over the defaults */

    oph_op *op;                           /* whoever holds the binding holds it too */
    struct oph_variant loaded;            /* one that needs no build */
    const char *formats[OPH_MAX_TENSORS]; /* the op's, in format_text */
    char *format_text;
    char *path;                      /* the plugin's, where failed calls are saved; or NULL */
    size_t guesses[OPH_MAX_TENSORS]; /* the bytes that `infer` may want for all of an output */
    char plugin[NAME_MAX + 1];
};

struct oph_op {
    oph_connection *connection;
    struct oph_binding *binding; /* never NULL */
    size_t refs;
    oph_attr *attrs;
    size_t n_attrs;
    bool precise, deterministic, is_graph;
    pid_t awake_for;         /* the process whose worker never sleeps, or 0; under the lock */
    uint64_t mutable_inputs; /* a bit for each, when it was bound */
    char *formats;           /* or NULL */
    char *text;
    /* Of a stateful op, and 0 while it has no state. The lock guards them. */
    uint64_t state_key, state_session;
    bool state_is_lost;
    char name[];
};

/* Leaves the session to the caller, who frees *out_binding even after an error. */
OPH_MUST_CHECK oph_status oph_binding_read(oph_op *op, const msgpack_object *reply,
                                           struct oph_binding **out_binding, oph_error *err);
void oph_binding_free_unbound(struct oph_binding **binding);

int32_t oph_binding_listed_entry(const struct oph_binding *binding, const struct oph_match *match,
                                 oph_device device, struct oph_variant *out_variant);
/* Whether it has an entry for that combination on that device, for any shape or types. */
bool oph_binding_has(const struct oph_binding *binding, uint32_t combination, oph_device device);

/* With OPH_NO_ENTRY, *out_variant is what to ask for. */
static inline int32_t oph_binding_entry(const struct oph_binding *binding,
                                        const struct oph_match *match, oph_device device,
                                        struct oph_variant *out_variant)
{
    int32_t entry = binding->entries[match->variant];
    return OPH_LIKELY(entry != OPH_NO_ENTRY && oph_device_is_cpu(device))
               ? entry
               : oph_binding_listed_entry(binding, match, device, out_variant);
}

/* As far as is known without asking. Needs the lock. */
static inline bool oph_binding_is_current(const struct oph_binding *binding)
{
    return !oph_session_has_moved_on(binding->session) &&
           binding->n_edits == binding->op->connection->n_edits;
}

/* These three need the lock. The first gives OPH_STATE_LOST, once. */
OPH_MUST_CHECK oph_status oph_op_find_state(oph_op *op, const struct oph_session *session,
                                            uint64_t *out_key, oph_error *err);
/* After the session's worker has taken up a call with that key. */
void oph_op_note_state(oph_op *op, const struct oph_session *session, uint64_t key);
void oph_op_forget_state(oph_op *op);

/* Once, before anybody else has the op. */
OPH_MUST_CHECK oph_status oph_op_write_text(oph_op *op, oph_error *err);

/* Needs the lock. */
void oph_binding_free(struct oph_binding *binding);

static inline void oph_binding_unref(struct oph_binding *binding)
{
    if (OPH_UNLIKELY(--binding->refs == 0))
        oph_binding_free(binding);
}

/* The rest must be called without the lock. */

/* Names a variant of `stale` in the op's modes. Both may be NULL, for the first. */
void oph_op_put_variant(struct oph_writer *request, const oph_op *op,
                        const struct oph_binding *stale, const struct oph_variant *variant);

/* Asks the daemon what serves the op now, with a variant of `stale`, which the caller holds. */
OPH_MUST_CHECK oph_status oph_op_rebind(oph_op *op, const struct oph_binding *stale,
                                        const struct oph_variant *variant, struct oph_wait *wait,
                                        oph_error *err);

/* The same, when no variant in particular is wanted. */
OPH_MUST_CHECK oph_status oph_op_refresh(oph_op *op, struct oph_wait *wait, oph_error *err);

/* After the arguments were refused with `status`: OPH_OK if a reload has brought another version to
 * try, and else the error for the caller, which names the op. */
OPH_MUST_CHECK oph_status oph_op_reconsider(oph_op *op, const struct oph_binding *refuser,
                                            oph_status status, oph_error *err);

/* The same before they are checked, if the binding's worker is known to take no more calls. It asks
 * only once for each binding, so that submitting does not keep waiting for a daemon that is away.
 */
bool oph_op_had_moved_on(oph_op *op, struct oph_binding *binding, uint64_t deadline_ns);

/* A reference to an op's binding, for the length of a scope. */
struct oph_binding *oph_op_binding(oph_op *op);
void oph_binding_releasep(struct oph_binding **binding);
#define OPH_BINDING(name, op)                                                                      \
    OPH_AUTO(oph_binding_releasep) struct oph_binding *(name) = oph_op_binding(op)

/* Puts the op's name, and the version that it is at, before the message. */
OPH_COLD oph_status oph_op_blame(const oph_op *op, const struct oph_binding *binding,
                                 oph_status status, oph_error *err);

/* One allocation, with the strings and lists in it. */
OPH_MUST_CHECK oph_status oph_attrs_copy(const oph_attr *attrs, size_t n_attrs,
                                         oph_attr **out_attrs, oph_error *err);

#endif
