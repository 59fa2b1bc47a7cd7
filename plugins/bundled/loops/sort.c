/* Sorts candidates with no branch that depends on their keys. */
#include "select.h"

/* Up to here, comparing each with all is faster than counting digits. */
#define MOST_TO_RANK (12L * OPH_LANES)

static void swap_with_spare(struct oph_picks *picks)
{
    struct oph_picks old = *picks;
    picks->keys = old.spare_keys;
    picks->indices = old.spare_indices;
    picks->spare_keys = old.keys;
    picks->spare_indices = old.indices;
}

/* The places of the vector of candidates at `first`: each comes after the earlier ones that are not
 * smaller, and the later ones that are larger. */
OPH_INLINE oph_keys places_of(const int32_t *keys, int count, int first)
{
    const oph_keys own = *(const oph_keys *)(keys + first);
    oph_keys smaller = {0}, larger = {0};
    int other = 0;
    for (; other < first; other++)
        smaller = oph_keys_tally(smaller, own, oph_keys_splat(keys[other]));
    for (; other < first + OPH_LANES && other < count; other++) {
        oph_keys key = oph_keys_splat(keys[other]);
        oph_keys tie = (key == own) & (oph_keys_lanes() > other - first);
        larger -= (key > own) | tie;
    }
    for (; other < count; other++)
        larger = oph_keys_tally(larger, oph_keys_splat(keys[other]), own);
    return first - smaller + larger;
}

static void sort_by_rank(struct oph_picks *picks)
{
    const struct oph_picks old = *picks;
    const int count = (int)old.count;
    for (int first = 0; first < count; first += OPH_LANES) {
        oph_keys places = places_of(old.keys, count, first);
        for (int i = 0; i < OPH_LANES && first + i < count; i++) {
            old.spare_keys[places[i]] = old.keys[first + i];
            old.spare_indices[places[i]] = old.indices[first + i];
        }
    }
    swap_with_spare(picks);
}

/* Byte `digit` of a number that rises as the key falls. */
OPH_INLINE uint32_t digit_of(int32_t key, int digit)
{
    return (uint32_t)(key ^ INT32_MAX) >> 8 * digit & 0xff;
}

static void sort_by_digits(struct oph_picks *picks)
{
    uint32_t places[4][256] = {{0}};
    for (int64_t i = 0, count = picks->count; i < count; i++) {
        int32_t key = picks->keys[i];
#pragma GCC unroll 4
        for (int digit = 0; digit < 4; digit++)
            places[digit][digit_of(key, digit)]++;
    }
    for (int digit = 0; digit < 4; digit++) {
        const struct oph_picks old = *picks;
        uint32_t *next = places[digit];
        if (next[digit_of(old.keys[0], digit)] == old.count)
            continue;
        for (uint32_t value = 0, place = 0; value < 256; value++) {
            uint32_t count = next[value];
            next[value] = place;
            place += count;
        }
        for (int64_t i = 0; i < old.count; i++) {
            int32_t key = old.keys[i];
            uint32_t place = next[digit_of(key, digit)]++;
            old.spare_keys[place] = key;
            old.spare_indices[place] = old.indices[i];
        }
        swap_with_spare(picks);
    }
}

void OPH_OWN(sort)(struct oph_picks *picks)
{
    if (picks->count <= MOST_TO_RANK)
        sort_by_rank(picks);
    else
        sort_by_digits(picks);
}
