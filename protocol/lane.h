/* A lane: a ring of slots in shared memory, between one client and one worker thread.
 *
 * Calls are numbered from 1, and call N uses slot (N - 1) % n_slots. Each field has one writer, and
 * fields that change on every call have cache lines of their own. */
#ifndef OPH_LANE_H
#define OPH_LANE_H

#include "protocol/value.h"

#include <stdatomic.h>

#define OPH_LANE_VERSION 1
#define OPH_MAX_SLOTS 64
#define OPH_MAX_LANES 1024 /* of one connection, by default */
#define OPH_MAX_ENTRIES 65536
/* A tensor up to this size rides in the slot unless it is in a region already. */
#define OPH_INLINE_BYTES 256
#define OPH_MAX_INLINE_BYTES ((size_t)OPH_MAX_TENSORS * OPH_INLINE_BYTES) /* of all in one call */
#define OPH_LANE_MESSAGE_SIZE 2048

/* CPUs fetch lines in pairs. */
#define OPH_OWN_LINES _Alignas(128)

/* A request is made of words: for each tensor a descriptor and its extents, then a value for each
 * attribute, then the words that its flags announce. The entry settles dtypes and the device.
 *
 * A general request starts with the key of a stateful op's state. Then each tensor that is not in
 * place has a count and that many parts: a descriptor, the bytes at its disposal, its extents, and
 * perhaps its strides or an IPC handle. An output has the shape that is wanted, which may be
 * unknown in part.
 * The answer replaces the words: a value for each bounded dimension, and, if the op has `infer`,
 * each output part's rank and extents. */
#define OPH_MAX_WORDS (OPH_MAX_TENSORS * (1 + OPH_MAX_RANK) + OPH_MAX_ATTRS + 2)

#define OPH_MAX_REGIONS 4096
#define OPH_MAX_REGION_BYTES (UINT64_C(1) << 40)
#define OPH_REGION_INLINE 0 /* the slot's own data */
#define OPH_RANK_ABSENT 63
#define OPH_RANK_UNKNOWN 62
/* Beside a part's bytes. With a handle, the descriptor has only the offset in that allocation. */
#define OPH_PART_HAS_STRIDES (UINT64_C(1) << 63)
#define OPH_PART_IS_ON_GPU (UINT64_C(1) << 62)
#define OPH_PART_HAS_HANDLE (UINT64_C(1) << 61)
#define OPH_PART_FLAGS (OPH_PART_HAS_STRIDES | OPH_PART_IS_ON_GPU | OPH_PART_HAS_HANDLE)
#define OPH_HANDLE_WORDS 8
/* In a descriptor, where the entry does not settle it: 1 more than the dtype's row in the table. */
#define OPH_DTYPE_SHIFT 58

/* A status between a worker and a client: an output has too little room for the shape that the
 * answer gives it. So the op did not run; or it is a graph, whose results the lane now holds. */
#define OPH_NEEDS_ROOM ((oph_status)(OPH_CANCELLED + 1))

static inline uint64_t oph_descriptor(uint32_t region, uint64_t offset, uint32_t ndim)
{
    return offset | (uint64_t)region << 40 | (uint64_t)ndim << 52;
}

static inline uint64_t oph_descriptor_offset(uint64_t descriptor)
{
    return descriptor & (OPH_MAX_REGION_BYTES - 1);
}

static inline uint32_t oph_descriptor_region(uint64_t descriptor)
{
    return (descriptor >> 40) & (OPH_MAX_REGIONS - 1);
}

static inline uint32_t oph_descriptor_ndim(uint64_t descriptor)
{
    return (descriptor >> 52) & 63;
}

/* The word of a string or a list is its offset in the slot's data, and above that its flat size. */
#define OPH_STRING_LENGTH_SHIFT 32

enum oph_request_form {
    OPH_REQUEST_PLAIN,
    OPH_REQUEST_GENERAL,
    OPH_REQUEST_INFERENCE /* a general one that runs only `check` and `infer` */
};

enum {
    OPH_REQUEST_HAS_COPIED_BYTES =
        1, /* how much the client copies outside the slot, for the counts */
    OPH_REQUEST_HAS_DEADLINE = 2,
    /* Only a general one. Before its key, for the counts: how long the client has waited for its
     * stream, and how long it has copied on a GPU. */
    OPH_REQUEST_HAS_TIMES = 4,
    /* Only a general one. It is the lane's last call again, after OPH_NEEDS_ROOM. */
    OPH_REQUEST_IS_WIDENED = 8
};

/* The other bits of the flags count the inputs that a plain request leaves off the end. They take
 * no word, so that three vectors still fit in the first line. */
#define OPH_LEFT_OFF_SHIFT 2
#define OPH_MAX_LEFT_OFF 63

struct oph_lane_request {
    uint16_t entry;
    uint16_t n_words;
    uint16_t n_knocks; /* the low bits of how many knocks the client has sent to the door */
    uint8_t flags;
    uint8_t form;
};

struct oph_slot {
    /* By the worker. The release of `answered` publishes the status, the message and the outputs.
     */
    OPH_OWN_LINES _Atomic uint32_t answered;
    uint32_t status;

    /* By the client. The release of `posted` publishes the request and the inputs. */
    OPH_OWN_LINES _Atomic uint32_t posted;
    _Atomic uint32_t withdrawn;
    struct oph_lane_request request;
    uint64_t words[OPH_MAX_WORDS];

    OPH_OWN_LINES char data[OPH_MAX_INLINE_BYTES + OPH_MAX_VALUE_BYTES];
    char message[OPH_LANE_MESSAGE_SIZE];
};

/* In `asleep`, for a worker that will wake on the CPU that it has published. */
#define OPH_ASLEEP_TIED 2

/* One end's state, which changes only when it sleeps or moves. */
struct oph_lane_end {
    _Atomic uint32_t asleep; /* the peer clears it and sends a byte */
    _Atomic int32_t cpu;
};

struct oph_lane_memory {
    OPH_OWN_LINES struct oph_lane_end client;
    struct oph_lane_end worker;
    /* By the worker, between two calls: it will start no more. */
    _Atomic uint32_t superseded;
    /* By the worker as it dies, if this lane's call is the cause. */
    _Atomic uint32_t culprit;
    /* By the client, on its clock: until then the worker spins where it would sleep. */
    _Atomic uint64_t awake_until_ns;

    /* By the worker. The client reads it only to withdraw a call, and after the worker's death. */
    OPH_OWN_LINES _Atomic uint32_t started;
    /* By the worker: when a call last got a turn that it had waited for, on the client's clock. */
    _Atomic uint64_t turn_ns;
    /* By the worker: the op that a graph is in, or empty. It is read only after the death. */
    char callee[112];

    struct oph_slot slots[];
};

_Static_assert(offsetof(struct oph_lane_memory, slots) == 256, "the lane's layout is fixed");
_Static_assert(offsetof(struct oph_slot, words) == 144, "three vectors fit in the first line");
_Static_assert(sizeof(struct oph_slot) == 68864, "the lane's layout is fixed");

static inline size_t oph_lane_size(uint32_t n_slots)
{
    return sizeof(struct oph_lane_memory) + n_slots * sizeof(struct oph_slot);
}

/* n_slots is a power of two. */
static inline struct oph_slot *oph_lane_slot(struct oph_lane_memory *memory, uint32_t n_slots,
                                             uint32_t number)
{
    return &memory->slots[(number - 1) & (n_slots - 1)];
}

/* Each end stores and then loads, in the one total order, so at least one sees the other: either
 * the worker skips the call, or the client knows that it may be running. */
static inline bool oph_lane_start(struct oph_lane_memory *memory, struct oph_slot *slot,
                                  uint32_t number)
{
    atomic_store_explicit(&memory->started, number, memory_order_seq_cst);
    return atomic_load_explicit(&slot->withdrawn, memory_order_seq_cst) != number;
}

static inline bool oph_lane_has_started(struct oph_lane_memory *memory, uint32_t number)
{
    return (int32_t)(atomic_load_explicit(&memory->started, memory_order_seq_cst) - number) >= 0;
}

/* True when the call will never run. */
static inline bool oph_lane_withdraw(struct oph_lane_memory *memory, struct oph_slot *slot,
                                     uint32_t number)
{
    atomic_store_explicit(&slot->withdrawn, number, memory_order_seq_cst);
    return !oph_lane_has_started(memory, number);
}

/* Starts to take a line from the peer's cache, so that the work before our store hides the wait. */
static inline void oph_lane_claim(const void *word)
{
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*(const char *)word)); /* gcc needs a flag to choose it */
#else
    __builtin_prefetch(word, 1);
#endif
}

/* True when the peer was tied. */
bool oph_lane_wake(struct oph_lane_end *peer, int socket);

/* Sets `posted` or `answered`. With oph_lane_doze, this is again a store and a load at each end, so
 * a peer never sleeps on a word that has been set. True when it woke one that was tied. */
static inline bool oph_lane_publish(_Atomic uint32_t *word, uint32_t number,
                                    struct oph_lane_end *peer, int socket)
{
    atomic_store_explicit(word, number, memory_order_seq_cst);
    return OPH_UNLIKELY(atomic_load_explicit(&peer->asleep, memory_order_seq_cst)) &&
           oph_lane_wake(peer, socket);
}

/* Asks to be woken. True when the word is still not set, so that sleeping is safe. */
static inline bool oph_lane_doze(struct oph_lane_end *self, _Atomic uint32_t *word, uint32_t number)
{
    atomic_store_explicit(&self->asleep, 1, memory_order_seq_cst);
    if (atomic_load_explicit(word, memory_order_seq_cst) != number)
        return true;
    atomic_store_explicit(&self->asleep, 0, memory_order_relaxed);
    return false;
}

/* Takes the bytes that woke us. False when the peer's end has closed. */
bool oph_lane_drain(int socket, int flags);

#endif
