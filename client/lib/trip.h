/* A trip is one attempt to run a call on one worker. A call that its worker never started makes
 * another; one that was started never does. */
#ifndef OPH_TRIP_H
#define OPH_TRIP_H

#include "arguments.h"

/* A call whose workers keep dying before they start it is given up after this many. */
#define OPH_MAX_TRIPS 100

/* Memory that the worker sees in place of a tensor's own, or that was made for an output. */
struct oph_stage {
    const oph_tensor *tensor; /* to copy from or to; NULL when `fresh` itself is shared */
    char *data;
    size_t size_bytes;
    struct oph_block *block; /* owned, or NULL */
    oph_tensor *fresh;       /* a new output: owned, or NULL */
    int32_t output;          /* its index, or -1 for an input */
};

struct oph_trip {
    struct oph_binding *binding;
    struct oph_lane *lane;
    struct oph_slot *slot;
    uint32_t number;
    bool has_entry;   /* else the variant must be bound first */
    bool writes_late; /* when it is collected, so no call may be posted behind it */
    bool is_repeat;   /* the slot holds its words already */
    uint64_t n_drops; /* for the memo: the heap's, when it was planned */
    struct oph_lane_request request;
    size_t n_stages;
    struct oph_stage *stages; /* the caller's, with room for each input and output */
    struct oph_survey
        *survey; /* in place of those on the general path; the caller sets it to NULL */
    struct oph_variant variant; /* to ask for, without an entry */
};

/* Checks the arguments, finds each tensor a place and drafts the request. The caller sets binding,
 * lane and stages, holds the lock, and calls oph_trip_clear whatever the result. */
OPH_MUST_CHECK oph_status oph_trip_plan(struct oph_trip *trip,
                                        const struct oph_arguments *arguments, oph_error *err);

/* The same for a plain call, but it fails unless the op can be given every tensor where it lies.
 * The trip then needs nothing more of the arguments. */
bool oph_trip_plan_in_place(struct oph_trip *trip, struct oph_binding *binding,
                            struct oph_lane *lane, const struct oph_arguments *arguments);

/* Copies the inputs and publishes the request. The worker keeps deadline_ns too, unless it is 0. */
void oph_trip_post(struct oph_trip *trip, uint64_t deadline_ns);

/* Acquire pairs with the worker's oph_lane_publish. */
static inline bool oph_trip_is_answered(const struct oph_trip *trip)
{
    return atomic_load_explicit(&trip->slot->answered, memory_order_acquire) == trip->number;
}

/* The daemon's default begins anew when a call gets its turn, so that no wait behind other calls
 * makes it stop a healthy one. Gives the deadline as it now stands. */
static inline uint64_t oph_trip_default_deadline(const struct oph_trip *trip, uint64_t deadline_ns,
                                                 double timeout_s)
{
    uint64_t turn_ns = atomic_load_explicit(&trip->lane->memory->turn_ns, memory_order_relaxed);
    uint64_t now = oph_now_ns();
    double left_s = timeout_s - (double)(now - turn_ns) / 1e9;
    return turn_ns && turn_ns <= now && left_s > 0 ? oph_deadline_in(left_s) : deadline_ns;
}

static inline struct oph_spin_goal oph_trip_goal(const struct oph_trip *trip)
{
    struct oph_lane_memory *memory = trip->lane->memory;
    struct oph_spin_goal goal = {.word = &trip->slot->answered,
                                 .number = trip->number,
                                 .give_up = &memory->superseded,
                                 .self = &memory->client,
                                 .peer = &memory->worker};
    const struct oph_stage *last = trip->n_stages ? &trip->stages[trip->n_stages - 1] : NULL;
    if (last && last->output >= 0 && last->size_bytes <= OPH_INLINE_BYTES) {
        goal.payload = last->data;
        goal.payload_bytes = last->size_bytes;
    }
    return goal;
}

/* After the answer: gives its status, fills the given outputs, and puts the new ones in `results`.
 */
OPH_MUST_CHECK oph_status oph_trip_collect(struct oph_trip *trip, oph_tensor **results,
                                           oph_error *err);

/* For an answered trip: whether oph_plan_widen is due in place of oph_trip_collect. */
static inline bool oph_trip_needs_room(const struct oph_trip *trip)
{
    return OPH_UNLIKELY(trip->survey) &&
           *(volatile uint32_t *)&trip->slot->status == OPH_NEEDS_ROOM;
}

/* Frees what the stages still own. Needs the lock. */
void oph_trip_clear(struct oph_trip *trip);

/* The error of a call that is given up for OPH_TIMEOUT or OPH_CANCELLED. */
oph_status oph_trip_given_up(oph_status status, double timeout_s, bool had_started, oph_error *err);

/* oph_execute's way, for arguments that only ask. */
OPH_MUST_CHECK oph_status oph_execute_inference(oph_op *op, const struct oph_arguments *arguments,
                                                oph_error *err);

/* ---- What the plain and the general path share of drafting a request ---- */

static inline void oph_trip_take_slot(struct oph_trip *trip)
{
    trip->number = trip->lane->number + 1;
    trip->slot = oph_lane_slot(trip->lane->memory, trip->lane->n_slots, trip->number);
}

/* Strings and lists go into the slot's data from `offset` on. Moves *word on. */
OPH_MUST_CHECK oph_status oph_trip_put_attrs(struct oph_trip *trip, const oph_value *values,
                                             size_t offset, uint64_t **word, oph_error *err);

/* `word` is the end of the draft. */
static inline void oph_trip_seal(struct oph_trip *trip, uint16_t entry, uint64_t *word,
                                 size_t copied_bytes)
{
    if (copied_bytes)
        *word++ = copied_bytes;
    trip->request = (struct oph_lane_request){
        entry, (uint16_t)(word - trip->lane->words), (uint16_t)trip->lane->session->n_knocks,
        copied_bytes ? OPH_REQUEST_HAS_COPIED_BYTES : 0, OPH_REQUEST_PLAIN};
}

#endif
