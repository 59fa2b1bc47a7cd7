/* top_k: one line at a time, or for a small k one line in each lane. */
#include "select.h"

enum {
    SMALL_K = 16,
    SHORT_LINE = 48
};

/* Where a line's first element is, in a tensor whose lines have this length. */
OPH_INLINE int64_t start_of(const struct oph_top_k_job *job, int64_t line, int64_t length)
{
    const int64_t inner = job->axis.inner;
    return inner == 1 ? line * length : line / inner * inner * length + line % inner;
}

/* Results that are equally spaced: result i is element indices[i] of the line at i * line_step. */
struct results {
    const uint32_t *indices;
    int64_t count;
    int64_t from, line_step;
    int64_t to, step;
};

OPH_INLINE void copy_results(const struct oph_top_k_job *job, struct results results, int64_t bytes)
{
    const char *x = (const char *)job->x + results.from * bytes;
    char *values = (char *)job->values + results.to * bytes;
    int64_t *indices = job->indices + results.to;
    const int64_t inner = job->axis.inner;
    for (int64_t i = 0; i < results.count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): a line has k elements. */
        int64_t index = results.indices[i];
        indices[i * results.step] = index;
        memcpy(values + i * results.step * bytes,
               x + (i * results.line_step + index * inner) * bytes, (size_t)bytes);
    }
}

/* The values come from x, since a key forgets the sign of a zero and the bits of a NaN. */
OPH_INLINE void put_results(const struct oph_top_k_job *job, struct results results)
{
    int64_t bytes = oph_element_bytes(job->element);
    if (bytes == 4)
        copy_results(job, results, 4);
    else if (bytes == 2)
        copy_results(job, results, 2);
    else
        copy_results(job, results, 8);
}

static void line_by_line(struct oph_top_k_job *job, struct oph_line line, int64_t begin,
                         int64_t end)
{
    struct oph_picks picks;
    if (!OPH_OWN(picks_init)(&picks, line.length, job->k, &job->starved))
        return;
    for (int64_t item = begin; item < end; item++) {
        int64_t from = start_of(job, item, line.length);
        line.data = oph_at(job->element, job->x, from);
        OPH_OWN(select)(&line, job->k, INT32_MIN, &picks);
        put_results(job, (struct results){picks.indices, picks.count, from, 0,
                                          start_of(job, item, job->k), line.stride});
    }
    oph_room_free(picks.room);
}

/* The best so far of STRIDE lines, in order. */
struct podium {
    oph_keys keys[SMALL_K][WAYS], indices[SMALL_K][WAYS];
};

/* Element `index` of each line takes its place, and pushes the worse ones down. */
OPH_INLINE void insert(struct podium *podium, int64_t k, int way, oph_keys key, int64_t index)
{
    oph_keys falling = key, falling_index = oph_keys_splat((int32_t)index);
    for (int64_t place = 0; place < oph_smaller(index, k); place++) {
        oph_keys held = podium->keys[place][way], held_index = podium->indices[place][way];
        podium->keys[place][way] = oph_keys_max(falling, held);
        podium->indices[place][way] = oph_keys_pick(key, held, falling_index, held_index);
        falling = oph_keys_pick(key, held, held, falling);
        falling_index = oph_keys_pick(key, held, held_index, falling_index);
    }
    if (index < k) {
        podium->keys[index][way] = falling;
        podium->indices[index][way] = falling_index;
    }
}

/* `across` runs through one element of each of up to STRIDE lines, starting at line `item`. */
static void side_by_side(const struct oph_top_k_job *job, struct oph_line across, int64_t item)
{
    const int64_t k = job->k, inner = job->axis.inner, from = start_of(job, item, job->axis.length);
    struct podium podium;
    oph_keys keys[WAYS] = {0};
    for (int64_t index = 0; index < job->axis.length; index++) {
        across.data = oph_at(job->element, job->x, from + index * inner);
        OPH_OWN(make_keys)(&across, 0, across.length, (int32_t *)keys);
        for (int way = 0; way < oph_ceil_div(across.length, OPH_LANES); way++)
            insert(&podium, k, way, keys[way], index);
    }
    for (int64_t place = 0, to = start_of(job, item, k); place < k; place++, to += inner)
        put_results(job, (struct results){(const uint32_t *)podium.indices[place], across.length,
                                          from, across.stride, to, inner == 1 ? k : 1});
}

void OPH_OWN(top_k)(void *arg, int64_t begin, int64_t end)
{
    struct oph_top_k_job *job = arg;
    const int64_t length = job->axis.length, inner = job->axis.inner;
    struct oph_line line = {job->element, NULL, length, inner, !job->largest, false};
    bool lanes_fill = inner == 1 ? length <= SHORT_LINE && end - begin >= 8 : inner >= 8;
    if (!lanes_fill || job->k > SMALL_K || oph_line_is_coarse(&line)) {
        line_by_line(job, line, begin, end);
        return;
    }
    line.stride = inner == 1 ? length : 1;
    for (int64_t item = begin; item < end; item += line.length) {
        line.length = oph_smaller(end - item, STRIDE);
        if (inner > 1)
            line.length = oph_smaller(line.length, inner - item % inner);
        side_by_side(job, line, item);
    }
}
