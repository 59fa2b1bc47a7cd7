/* A session is the client's side of one worker: its door, its lanes and the regions that it has.
 * It lasts as long as the worker is in use, since both ends count the knocks from the start.
 * Everything here needs the connection's lock, unless it says otherwise. */
#ifndef OPH_SESSION_H
#define OPH_SESSION_H

#include "link.h"
#include "memo.h"
#include "protocol/spin.h"

struct oph_lane {
    struct oph_lane_memory *memory; /* NULL in the child after a fork */
    struct oph_session *session;
    struct oph_lane *next_idle, *next;
    int socket;
    uint32_t n_slots;
    uint32_t number; /* of the last call posted */
    struct oph_spinner spinner;
    struct oph_memo memo;
    uint64_t words[OPH_MAX_WORDS]; /* where a request is drafted */
};

struct oph_session {
    size_t refs;
    bool is_retired; /* it takes no new calls, and the connection has let go of it */
    uint32_t n_knocks;
    struct oph_lane *idle_lanes;
    uint64_t has_region[OPH_MAX_REGIONS / 64];

    struct oph_session *next;
    struct oph_link *link;
    int64_t worker;
    uint64_t serial; /* a later session has a higher one */
    int door, pidfd;
    struct oph_lane *lanes;
    size_t n_lanes;
    uint64_t n_bindings;
    bool was_stopped, has_culprit;
};

/* Gives a reference to the session for a reply to `bind`, and takes its fds if they are new. */
OPH_MUST_CHECK oph_status oph_session_get(struct oph_answer *answer,
                                          struct oph_session **out_session, oph_error *err);
void oph_session_unref(struct oph_session *session);
void oph_session_retire(struct oph_session *session);
/* Retires it if its worker has ended or been superseded. Costs a system call. */
void oph_session_check(struct oph_session *session);

/* A lane holds a reference to its session while it is out. */
OPH_MUST_CHECK oph_status oph_session_open_lane(struct oph_session *session, uint32_t n_slots,
                                                struct oph_lane **out_lane, oph_error *err);
void oph_session_close_lane(struct oph_lane *lane);

/* Lends a lane of one slot, for the length of one call. */
static inline oph_status oph_session_take_lane(struct oph_session *session,
                                               struct oph_lane **out_lane, oph_error *err)
{
    if (OPH_UNLIKELY(!session->idle_lanes))
        return oph_session_open_lane(session, 1, out_lane, err);
    *out_lane = session->idle_lanes;
    session->idle_lanes = (*out_lane)->next_idle;
    session->refs++;
    return OPH_OK;
}

static inline void oph_session_give_lane(struct oph_lane *lane)
{
    struct oph_session *session = lane->session;
    if (OPH_UNLIKELY(session->is_retired)) {
        oph_session_close_lane(lane);
        return;
    }
    lane->next_idle = session->idle_lanes;
    session->idle_lanes = lane;
    session->refs--; /* not the last: the connection has one */
}

/* Acquire pairs with the worker's release, so its last answer is seen too. Needs no lock. */
static inline bool oph_lane_is_superseded(const struct oph_lane *lane)
{
    return atomic_load_explicit(&lane->memory->superseded, memory_order_acquire);
}

static inline bool oph_session_has_moved_on(const struct oph_session *session)
{
    return session->is_retired || (session->lanes && oph_lane_is_superseded(session->lanes));
}

OPH_MUST_CHECK oph_status oph_session_send_region(struct oph_session *session,
                                                  const struct oph_region *region, oph_error *err);

static inline oph_status oph_session_share(struct oph_session *session,
                                           const struct oph_region *region, oph_error *err)
{
    bool has_it = session->has_region[region->number / 64] >> region->number % 64 & 1;
    return OPH_LIKELY(has_it) ? OPH_OK : oph_session_send_region(session, region, err);
}

void oph_session_forget_state(struct oph_session *session, uint64_t key);
void oph_sessions_forget_region(void *owner, const struct oph_region *region);
void oph_sessions_retire(oph_connection *connection);
/* In the child after a fork: closes the parent's fds without a word to any worker. */
void oph_sessions_disown(oph_connection *connection);

#endif
