/* Reads a line once, keeping the elements that reach a bar. The bar is always one that k elements
 * are known to reach, and it rises whenever the candidates pile up, so few are left to sort. */
#include "select.h"

enum {
    CHUNK = 2048, /* keys that are made at a time, and stay in the nearest cache */
    ALL_LANES = (1 << OPH_LANES) - 1
};

struct search {
    const struct oph_line *line;
    struct oph_picks *picks;
    int64_t k;
    int32_t bar;
};

/* So many candidates are thinned out before the next chunk. */
static int64_t crowd(int64_t k)
{
    return 3 * k + STRIDE;
}

bool OPH_OWN(picks_init)(struct oph_picks *picks, int64_t length, int64_t k, atomic_bool *starved)
{
    int64_t size = oph_round_up(oph_smaller(length, crowd(k) + CHUNK), STRIDE) + STRIDE;
    int32_t *room = oph_room_new(4 * size, starved);
    *picks = (struct oph_picks){.room = room};
    if (!room)
        return false;
    picks->keys = room;
    picks->spare_keys = room + size;
    picks->indices = (uint32_t *)room + 2 * size;
    picks->spare_indices = (uint32_t *)room + 3 * size;
    return true;
}

/* Fills the last stride with the lowest key, and gives the number of vectors. */
OPH_INLINE int64_t pad(int32_t *keys, int64_t size)
{
    int64_t end = oph_round_up(size, STRIDE);
    for (int64_t at = size / OPH_LANES * OPH_LANES; at < end; at += OPH_LANES) {
        oph_keys *vector = (oph_keys *)(keys + at);
        *vector = oph_keys_pick(oph_keys_splat((int32_t)(size - at)), oph_keys_lanes(), *vector,
                                oph_keys_splat(INT32_MIN));
    }
    return end / OPH_LANES;
}

/* A bit for each key of a stride that is above the bar. */
OPH_INLINE uint64_t stride_above(const oph_keys *keys, int32_t bar)
{
    uint64_t bits = 0;
#pragma GCC unroll 4
    for (int way = 0; way < WAYS; way++)
        bits |= (uint64_t)oph_keys_above(keys[way], oph_keys_splat(bar)) << way * OPH_LANES;
    return bits;
}

OPH_INLINE int64_t count_above(const oph_keys *keys, int64_t n_vectors, int32_t bar)
{
    int64_t count = 0;
    for (int64_t i = 0; i < n_vectors; i += WAYS)
        count += __builtin_popcountll(stride_above(keys + i, bar));
    return count;
}

OPH_INLINE oph_keys best_of_stride(const oph_keys *keys)
{
    return oph_keys_max(oph_keys_max(keys[0], keys[1]), oph_keys_max(keys[2], keys[3]));
}

OPH_INLINE int32_t largest(const oph_keys *keys, int64_t n_vectors)
{
    oph_keys x = best_of_stride(keys);
    for (int64_t i = WAYS; i < n_vectors; i += WAYS)
        x = oph_keys_max(x, best_of_stride(keys + i));
    x = oph_keys_max(x, oph_vec_swap(x, 8));
    x = oph_keys_max(x, oph_vec_swap(x, 4));
    x = oph_keys_max(x, oph_vec_swap(x, 2));
    return oph_keys_max(x, oph_vec_swap(x, 1))[0];
}

/* Raises the bar by bisection, as long as k of these keys reach it, until few more than k do. */
static void raise_bar(struct search *search, const oph_keys *keys, int64_t n_vectors)
{
    const int64_t k = search->k;
    if (count_above(keys, n_vectors, search->bar) < k)
        return;
    int64_t low = search->bar, high = largest(keys, n_vectors);
    /* The best keys lie close together, so the search widens from the top before it narrows. */
    for (int64_t reach = 1 << 23; low < high; reach = oph_smaller(2 * reach, INT32_MAX)) {
        int64_t middle = high - oph_smaller(reach, (high - low) / 2);
        int64_t count = count_above(keys, n_vectors, (int32_t)(middle - 1));
        if (count < k) {
            high = middle - 1;
            continue;
        }
        low = middle;
        if (count <= k + k / 8 + 2)
            break;
    }
    search->bar = (int32_t)low;
}

/* The largest keys of some 2k groups give nearly as high a bar as all keys do, for less. */
static void first_bar(struct search *search, const oph_keys *keys, int64_t n_vectors)
{
    oph_keys tops[CHUNK / 2 / OPH_LANES];
    const int64_t n_tops = oph_ceil_div(2 * search->k, STRIDE) * WAYS;
    if (n_tops * 2 > n_vectors) {
        raise_bar(search, keys, n_vectors);
        return;
    }
    for (int64_t group = 0; group < n_tops; group += WAYS) {
        oph_keys best[WAYS] = {keys[group], keys[group + 1], keys[group + 2], keys[group + 3]};
        for (int64_t i = group + n_tops; i < n_vectors; i += n_tops)
#pragma GCC unroll 4
            for (int way = 0; way < WAYS; way++)
                best[way] = oph_keys_max(best[way], keys[i + way]);
        memcpy(&tops[group], best, sizeof best);
    }
    raise_bar(search, tops, n_tops);
}

/* Appends those of `size` padded keys that reach the bar. Their indices are given, or else count up
 * from `first`. They may be the candidates' own. */
OPH_INLINE void collect(const struct search *search, const int32_t *keys, const uint32_t *indices,
                        int64_t first, int64_t size)
{
    const struct oph_picks picks = *search->picks;
    const oph_keys bar = oph_keys_splat(search->bar);
    /* After k candidates, a key that only ties with the bar loses to them all. */
    const int64_t enough = oph_line_is_coarse(search->line) ? INT64_MAX : search->k;
    int64_t count = picks.count;
    for (int64_t begin = 0; begin < size; begin += STRIDE) {
        if (oph_keys_above(bar, best_of_stride((const oph_keys *)(keys + begin))) == ALL_LANES)
            continue;
        for (int64_t at = begin, end = oph_smaller(begin + STRIDE, size); at < end;
             at += OPH_LANES) {
            oph_keys own = *(const oph_keys *)(keys + at);
            oph_keys where = (int32_t)(first + at) | oph_keys_lanes();
            if (indices)
                where = *(const oph_keys *)(indices + at);
            unsigned bits = count < enough ? ~oph_keys_above(bar, own) : oph_keys_above(own, bar);
            bits &= (1U << oph_smaller(size - at, OPH_LANES)) - 1;
            oph_keys_compress(picks.keys + count, own, bits);
            oph_keys_compress((int32_t *)picks.indices + count, where, bits);
            count += __builtin_popcount(bits);
        }
    }
    search->picks->count = count;
}

static void thin_out(struct search *search)
{
    struct oph_picks *picks = search->picks;
    int64_t count = picks->count;
    raise_bar(search, (const oph_keys *)picks->keys, pad(picks->keys, count));
    picks->count = 0;
    collect(search, picks->keys, picks->indices, 0, count);
}

/* Sorts the candidates and keeps k. An exact key of 64 bits takes one sort for each half. */
static void settle(const struct search *search)
{
    struct oph_picks *picks = search->picks;
    if (oph_line_is_coarse(search->line)) {
        for (int64_t i = 0; i < picks->count; i++)
            picks->keys[i] =
                (int32_t)OPH_OWN(exact_key)(search->line, picks->indices[i]) ^ INT32_MIN;
        OPH_OWN(sort)(picks);
        for (int64_t i = 0; i < picks->count; i++)
            picks->keys[i] = (int32_t)(OPH_OWN(exact_key)(search->line, picks->indices[i]) >> 32);
    }
    OPH_OWN(sort)(picks);
    picks->count = oph_smaller(picks->count, search->k);
}

static void make_space(struct search *search)
{
    struct oph_picks *picks = search->picks;
    thin_out(search);
    if (picks->count < crowd(search->k))
        return;
    /* Only coarse keys tie so often. They get back the keys that sorting took away. */
    settle(search);
    for (int64_t i = 0; i < picks->count; i++)
        OPH_OWN(make_keys)(search->line, picks->indices[i], 1, &picks->keys[i]);
}

/* With k = 1 and exact keys, the only candidate is the first place of the largest key. */
OPH_INLINE void take_best(struct oph_picks *picks, int32_t least, const oph_keys *keys,
                          int64_t n_vectors, int64_t first)
{
    const int32_t top = largest(keys, n_vectors);
    if (picks->count ? top <= picks->keys[0] : top < least)
        return;
    uint64_t places = top == INT32_MIN;
    for (; !places && !(places = stride_above(keys, top - 1)); keys += WAYS)
        first += STRIDE;
    picks->keys[0] = top;
    picks->indices[0] = (uint32_t)(first + __builtin_ctzll(places));
    picks->count = 1;
}

void OPH_OWN(select)(const struct oph_line *line, int64_t k, int32_t least, struct oph_picks *picks)
{
    _Alignas(64) int32_t keys[CHUNK];
    struct search search = {line, picks, k, least};
    const bool only_best = k == 1 && !oph_line_is_coarse(line);
    picks->count = 0;
    for (int64_t begin = 0; begin < line->length; begin += CHUNK) {
        int64_t size = oph_smaller(CHUNK, line->length - begin);
        OPH_OWN(make_keys)(line, begin, size, keys);
        int64_t n_vectors = pad(keys, size);
        if (only_best) {
            take_best(picks, least, (const oph_keys *)keys, n_vectors, begin);
            continue;
        }
        if (picks->count >= crowd(k))
            make_space(&search);
        if (begin == 0 && size > k + OPH_LANES)
            first_bar(&search, (const oph_keys *)keys, n_vectors);
        collect(&search, keys, NULL, begin, size);
    }
    if (picks->count > k + k / 2 + OPH_LANES)
        thin_out(&search);
    if (!only_best)
        settle(&search);
}
