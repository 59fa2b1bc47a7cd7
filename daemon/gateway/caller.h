/* One connection, with the ops that it has bound and the files that it has mapped. It has workers
 * of its own and one call in flight, so a crash or a deadline costs only that call. */
#ifndef OPH_GATEWAY_CALLER_H
#define OPH_GATEWAY_CALLER_H

#include "form.h"
#include "request.h"
#include "shm.h"

#define OPH_MAX_BOUND_OPS 64

struct oph_bound_op {
    oph_op *op;
    struct oph_op_choice choice; /* the name is the op's, and the other texts are its own */
    struct oph_form form;
    char version[OPH_VERSION_SIZE]; /* of the calls since the form was read; empty before them */
    bool is_stale;
    uint64_t catalogue_serial, last_use;
};

/* All zero is one that has not connected yet. */
struct oph_caller {
    oph_connection *connection;
    struct oph_bound_op ops[OPH_MAX_BOUND_OPS];
    uint64_t n_uses;
    uint64_t bind_by_ns; /* not 0 while it binds */

    pthread_mutex_t lock; /* held from begin to end, and during a sweep */
    atomic_bool needs_sweep;
    struct oph_shm shm;
};

/* Brackets a call. oph_caller_end follows whatever the status. */
OPH_MUST_CHECK oph_status oph_caller_begin(struct oph_caller *caller, oph_error *err);
void oph_caller_end(struct oph_caller *caller);

/* The op that the request's name means now, borrowed for the call. A new one is bound with the
 * attributes of `open`, and with no others. */
OPH_MUST_CHECK oph_status oph_caller_bind(struct oph_caller *caller,
                                          const struct oph_peer_request *request,
                                          uint64_t deadline_ns, struct oph_bound_op **out_bound,
                                          oph_error *err);
/* For an op that must stay bound as it is: brings only its form up to date. */
OPH_MUST_CHECK oph_status oph_caller_keep(struct oph_caller *caller, struct oph_bound_op *bound,
                                          uint64_t deadline_ns, oph_error *err);
/* A call may meet a reload before its event has come. */
void oph_bound_op_note_version(struct oph_bound_op *bound, const char *version);
bool oph_bound_op_is(const struct oph_bound_op *bound, const struct oph_op_choice *choice);

/* Lets go of removed files, now or when its call ends. Any thread. */
void oph_caller_sweep(struct oph_caller *caller);
/* Ends its workers, and leaves it as it was before it connected. Not during a call. */
void oph_caller_disconnect(struct oph_caller *caller);

#endif
