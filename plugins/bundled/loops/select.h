/* Finds the best k elements of a line, in order. Of two that tie, the earlier is the better. */
#ifndef OPH_BUNDLED_SELECT_H
#define OPH_BUNDLED_SELECT_H

#include "keys.h"

/* Candidates, and as much room again to sort them through. */
struct oph_picks {
    int32_t *keys, *spare_keys;
    uint32_t *indices, *spare_indices;
    int64_t count;
    void *room; /* for oph_room_free */
};

/* Makes room to select up to k of `length` elements. False, with *starved set, if there is none. */
bool OPH_OWN(picks_init)(struct oph_picks *picks, int64_t length, int64_t k, atomic_bool *starved);

/* Leaves out elements whose keys are below `least`, and so may pick fewer than k. */
void OPH_OWN(select)(const struct oph_line *line, int64_t k, int32_t least,
                     struct oph_picks *picks);

/* Puts the largest key first, and keeps the order of ties. */
void OPH_OWN(sort)(struct oph_picks *picks);

#endif
