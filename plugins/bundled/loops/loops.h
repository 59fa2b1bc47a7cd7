/* What this folder's files share. Each is compiled once for every path, which OPH_PATH names. */
#ifndef OPH_BUNDLED_LOOPS_H
#define OPH_BUNDLED_LOOPS_H

#include "path.h"

#include <ophost/kernel/vector.h>

#ifdef OPH_X86
#include <immintrin.h>
#endif

#define OPH_JOIN(path, name) path##_##name
#define OPH_NAME_IN(path, name) OPH_JOIN(path, name)
/* A name that no other path has. */
#define OPH_OWN(name) OPH_NAME_IN(OPH_PATH, name)

extern const struct oph_real_loops OPH_OWN(floats), OPH_OWN(doubles);
oph_convert_function OPH_OWN(widen), OPH_OWN(narrow);
void OPH_OWN(top_k)(void *arg, int64_t begin, int64_t end);
void OPH_OWN(nms)(void *arg, int64_t begin, int64_t end);
void OPH_OWN(resize)(void *arg, int64_t begin, int64_t end);

enum {
    WAYS = 4, /* accumulators side by side, which hide the latency of an addition */
    STRIDE = WAYS * OPH_LANES
};

/* Runs the statements for each vector in [begin, end). They see where it starts (`at`), how many
 * of its lanes are in range (`count`) and which accumulator is its own (`way`). Before the tail,
 * count and way are constants. */
#define EACH_VECTOR(begin, end, ...) TWO_STEPS(begin, end, ({ __VA_ARGS__; }), (void)0)

/* The same for an expression, whose value goes to y. The stores of a stride come after all its
 * loads, since a load cannot be moved above a store that may overlap it. */
#define MAP_VECTORS(y, begin, end, value)                                                          \
    do {                                                                                           \
        oph_vec results_[WAYS];                                                                    \
        TWO_STEPS(begin, end, results_[way] = (value),                                             \
                  oph_vec_store((y) + at, count, results_[way]));                                  \
    } while (0)

#define TWO_STEPS(begin, end, first, second)                                                       \
    do {                                                                                           \
        int64_t next_ = (begin);                                                                   \
        for (; next_ + STRIDE <= (end); next_ += STRIDE) {                                         \
            STEP(WAYS, OPH_LANES, first)                                                           \
            STEP(WAYS, OPH_LANES, second)                                                          \
        }                                                                                          \
        for (; next_ + OPH_LANES <= (end); next_ += OPH_LANES)                                     \
            STEP(1, OPH_LANES, (first, second))                                                    \
        if (next_ < (end))                                                                         \
            STEP(1, (int)((end)-next_) & (OPH_LANES - 1), (first, second))                         \
    } while (0)

#define STEP(ways, lanes, expression)                                                              \
    _Pragma("GCC unroll 4") for (int64_t way = 0; way < (ways); way++)                             \
    {                                                                                              \
        __attribute__((unused)) const int64_t at = next_ + way * OPH_LANES;                        \
        __attribute__((unused)) const int count = (lanes);                                         \
        expression;                                                                                \
    }

/* The weight of a token whose mask is 1. The floor is sentence-transformers'. */
static inline double oph_token_share(const int64_t *mask, int64_t n_tokens)
{
    __int128 sum = 0;
    for (int64_t token = 0; token < n_tokens; token++)
        sum += mask[token];
    return sum > 0 ? 1 / (double)sum : 1e9;
}

#endif
