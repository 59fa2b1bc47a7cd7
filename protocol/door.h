/* The door: a packet socket on which a client hands lanes and regions to its worker.
 *
 * Nothing is answered. A request says how many knocks came before it, and the worker takes those
 * first, so a new lane or region costs no round trip. */
#ifndef OPH_DOOR_H
#define OPH_DOOR_H

#include "protocol/base.h"

enum oph_knock_kind {
    OPH_KNOCK_MAP = 1, /* with the region's fd; replaces what had that number */
    OPH_KNOCK_UNMAP,
    OPH_KNOCK_LANE,     /* with the lane's fd and its socket */
    OPH_KNOCK_MAP_FILE, /* as OPH_KNOCK_MAP, for a plain file, which cannot be sealed */
    OPH_KNOCK_FORGET,   /* a stateful op's state */
    OPH_KNOCK_MAP_GPU   /* as OPH_KNOCK_MAP, for a region on a GPU */
};

struct oph_knock {
    uint32_t kind;
    uint32_t region;
    union {
        uint64_t size_bytes;
        uint64_t state_key;
    };
    uint32_t lane_version;
    union {
        uint32_t n_slots;
        uint32_t gpu_number;
    };
    union {
        uint64_t now_ns; /* on the client's clock, which a time namespace may shift */
        uint64_t gpu_identity;
    };
};

_Static_assert(sizeof(struct oph_knock) == 32, "a knock's layout is fixed");

#endif
