/* The vocabulary of a generated vector loop.
 *
 * A loop has as many lanes as a register holds of its widest type, and narrower types make shorter
 * vectors. These are macros, so that one definition serves every type and costs a build nothing
 * unless it is used. `on` has a bit for each lane that runs; the others hold any value. */
#ifndef OPH_KERNEL_LANES_H
#define OPH_KERNEL_LANES_H

#include "scalar.h"
#include "vector_doubles.h"
#include "vector_memory.h"
#include "vector_more.h"

#define V_TYPE(T) typedef T T##v __attribute__((vector_size(LANES * sizeof(T)), unused))
#define V_LANES_OF(bits)                                                                           \
    enum {                                                                                         \
        LANES = OPH_LANES * 32 / (bits),                                                           \
        ALL = (1 << LANES) - 1                                                                     \
    };                                                                                             \
    V_TYPE(i8);                                                                                    \
    V_TYPE(i16);                                                                                   \
    V_TYPE(i32);                                                                                   \
    V_TYPE(i64);                                                                                   \
    V_TYPE(u8);                                                                                    \
    V_TYPE(u16);                                                                                   \
    V_TYPE(u32);                                                                                   \
    V_TYPE(u64);                                                                                   \
    V_TYPE(f32);                                                                                   \
    V_TYPE(f64);                                                                                   \
    typedef i##bits##v mask __attribute__((unused))

/* The body is there once for whole vectors, each of `n_ways` in a row with its own `way`, and once
 * for the rest. A lane's result is the same in both. */
#define V_FOR(index, first, count, n_ways, ...)                                                    \
    i64 index = (first), remaining = (count);                                                      \
    for (; remaining >= (n_ways)*LANES; remaining -= (n_ways)*LANES) {                             \
        _Pragma("GCC unroll 4") for (int way = 0; way < (n_ways); way++, index += LANES)           \
        {                                                                                          \
            enum {                                                                                 \
                on = ALL                                                                           \
            };                                                                                     \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }                                                                                              \
    for (; remaining > 0; remaining -= LANES, index += LANES) {                                    \
        enum {                                                                                     \
            way = 0                                                                                \
        };                                                                                         \
        const u32 on = (n_ways) > 1 && remaining >= LANES ? ALL : (1U << remaining) - 1;           \
        __VA_ARGS__                                                                                \
        if ((n_ways) == 1)                                                                         \
            break;                                                                                 \
    }

#define V_LET(name, value) __auto_type name = (value)
#define V_IS_WHOLE(on) (__builtin_constant_p(on) && (on) == ALL)
#define V_EACH_LANE for (int lane = 0; lane < LANES; lane++)
#define V_ELEMENT(V) __typeof__((V){0}[0])

/* Reads the start of one vector as another type. What it lacks is zero. */
#define v_as(V, value)                                                                             \
    ({                                                                                             \
        V_LET(as_from, value);                                                                     \
        union {                                                                                    \
            oph_vec_mask whole;                                                                    \
            V to;                                                                                  \
            __typeof__(as_from) from;                                                              \
        } as_both = {{0}};                                                                         \
        as_both.from = as_from;                                                                    \
        as_both.to;                                                                                \
    })

/* ---- Making and converting ---- */

static const struct {
    i32 narrow[16];
    i64 wide[8];
} oph_lane_bits = {{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768},
                   {1, 2, 4, 8, 16, 32, 64, 128}};
static const i64 oph_lane_numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};

#define v_splat(V, x) ((V_ELEMENT(V))(x) - (V){0})
#define v_count_from(x) (v_load(oph_lane_numbers, ALL, i64v) + (i64)(x))
#define v_convert(V, x) __builtin_convertvector(x, V)
#define v_mask(comparison) v_convert(mask, comparison)
#define v_first(on) __builtin_ctz(on)
#define v_bits(m)                                                                                  \
    (LANES == OPH_LANES ? oph_vec_signs((oph_vec_mask)(m)) : oph_wide_signs((oph_dvec)(m)))

OPH_INLINE u32 oph_wide_signs(oph_dvec x)
{
#if defined(OPH_X86) && defined(__AVX512DQ__) && OPH_HAS_LANE_MASKS
    return __builtin_ia32_cvtq2mask512((oph_longs)x);
#elif defined(OPH_X86) && OPH_LANES == 8
    return (u32)__builtin_ia32_movmskpd256(x);
#else
    u32 signs = 0;
    for (int i = 0; i < OPH_LANES / 2; i++)
        signs |= (u32)(((oph_dvec_bits)x)[i] >> 63) << i;
    return signs;
#endif
}

#define v_select(m, yes, no)                                                                       \
    ({                                                                                             \
        V_LET(select_yes, yes);                                                                    \
        typedef __typeof__(select_yes < select_yes) select_bits;                                   \
        select_bits select_mask = v_convert(select_bits, m);                                       \
        (__typeof__(select_yes))((select_mask & (select_bits)select_yes) |                         \
                                 (~select_mask & (select_bits)(no)));                              \
    })

#define v_where(on, yes, no)                                                                       \
    ({                                                                                             \
        V_LET(where_yes, yes);                                                                     \
        mask where_bits;                                                                           \
        memcpy(&where_bits,                                                                        \
               LANES == OPH_LANES ? (void *)oph_lane_bits.narrow : (void *)oph_lane_bits.wide,     \
               sizeof where_bits);                                                                 \
        V_IS_WHOLE(on) ? where_yes : v_select((where_bits & (i32)(on)) != 0, where_yes, no);       \
    })

/* The least value of a signed type is ~most, and of an unsigned one too. */
#define v_saturate(V, most, x)                                                                     \
    ({                                                                                             \
        V_LET(saturate_x, x);                                                                      \
        typedef __typeof__(saturate_x) floats;                                                     \
        V_LET(is_large, saturate_x >= v_splat(floats, most));                                      \
        floats least = v_splat(floats, (V_ELEMENT(V)) ~(V_ELEMENT(V))(most));                      \
        saturate_x = v_select(saturate_x < least, least, saturate_x);                              \
        saturate_x = v_select((saturate_x == saturate_x) & ~is_large, saturate_x, (floats){0});    \
        v_select(is_large, v_splat(V, most), v_convert(V, saturate_x));                            \
    })

#if defined(OPH_X86) && defined(__F16C__)
typedef u16 oph_halves __attribute__((vector_size(sizeof(oph_vec) / 2)));

OPH_INLINE oph_vec oph_vec_unpack_half(oph_halves halves)
{
    oph_vec x;
    __asm__("vcvtph2ps %1, %0" : "=v"(x) : "v"(halves));
    return x;
}

OPH_INLINE oph_halves oph_vec_pack_half(oph_vec x)
{
    oph_halves halves;
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(x));
    return halves;
}

#define v_unpack_half(x) v_as(f32v, oph_vec_unpack_half(v_as(oph_halves, x)))
#define v_pack_half(x) v_as(u16v, oph_vec_pack_half(v_as(oph_vec, x)))
#else
#define v_unpack_half(x) v_each(f32v, oph_unpack_half, x)
#define v_pack_half(x) v_each(u16v, oph_pack_half, x)
#endif
#define v_half(x) v_unpack_half(v_pack_half(x))

/* ---- Memory ---- */

#define V_UNALIGNED(V)                                                                             \
    struct {                                                                                       \
        V value;                                                                                   \
    } __attribute__((packed, may_alias))
#define V_MOVES_WHOLE(on) (OPH_HAS_LANE_MASKS ? V_IS_WHOLE(on) : (on) == ALL)

#define v_load(from, on, V)                                                                        \
    ({                                                                                             \
        const void *load_from = (from);                                                            \
        V_MOVES_WHOLE(on) ? ((const V_UNALIGNED(V) *)load_from)->value                             \
                          : v_as(V, oph_load_lanes(load_from, on, sizeof(V) / LANES));             \
    })

#define v_store(to, on, x)                                                                         \
    ({                                                                                             \
        V_LET(store_x, x);                                                                         \
        void *store_to = (to);                                                                     \
        if (V_MOVES_WHOLE(on))                                                                     \
            ((V_UNALIGNED(__typeof__(store_x)) *)store_to)->value = store_x;                       \
        else                                                                                       \
            oph_store_lanes(store_to, on, sizeof store_x / LANES, v_as(oph_vec_mask, store_x));    \
    })

/* The address may lie past the tensor, which a prefetch allows. */
#define v_prefetch(at) __builtin_prefetch((const char *)(at) + 4096)

#define V_READ_LANES(V, on, element)                                                               \
    V lanes_read = {0};                                                                            \
    V_EACH_LANE if ((on) >> lane & 1) lanes_read[lane] = (element);                                \
    lanes_read
#define V_WRITE_LANES(x, on, element)                                                              \
    V_LET(lanes_written, x);                                                                       \
    V_EACH_LANE if ((on) >> lane & 1)(element) = lanes_written[lane]

#define v_load_every(from, stride, on, V)                                                          \
    ({                                                                                             \
        V_LET(every, from);                                                                        \
        V_READ_LANES(V, on, every[lane * (i64)(stride)]);                                          \
    })
#define v_store_every(to, stride, on, x)                                                           \
    ({                                                                                             \
        V_LET(every, to);                                                                          \
        V_WRITE_LANES(x, on, every[lane * (i64)(stride)]);                                         \
    })
#define v_gather(from, offsets, on, V)                                                             \
    ({                                                                                             \
        V_LET(places, offsets);                                                                    \
        V_READ_LANES(V, on, (from)[places[lane]]);                                                 \
    })
#define v_scatter(to, offsets, on, x)                                                              \
    ({                                                                                             \
        V_LET(places, offsets);                                                                    \
        V_WRITE_LANES(x, on, (to)[places[lane]]);                                                  \
    })

#define v_outside(index, extent) v_bits(v_mask((u64v)(index + (i64)(extent)) >= 2 * (u64)(extent)))
#define v_wrap(index, extent) (index + (v_mask(index < 0) & (i64)(extent)))

/* ---- Functions ---- */

#define v_each(V, function, x)                                                                     \
    ({                                                                                             \
        V_LET(each_x, x);                                                                          \
        V each_y;                                                                                  \
        V_EACH_LANE each_y[lane] = function(each_x[lane]);                                         \
        each_y;                                                                                    \
    })

#define V_PAIR(a, b, result)                                                                       \
    ({                                                                                             \
        V_LET(pair_a, a);                                                                          \
        V_LET(pair_b, b);                                                                          \
        result;                                                                                    \
    })
#define v_each_pair(V, function, a, b)                                                             \
    V_PAIR(a, b, V each_y; V_EACH_LANE each_y[lane] = function(pair_a[lane], pair_b[lane]); each_y)

#define v_min(a, b) V_PAIR(a, b, v_select(pair_b < pair_a, pair_b, pair_a))
#define v_max(a, b) V_PAIR(a, b, v_select(pair_b > pair_a, pair_b, pair_a))
#define v_abs(x)                                                                                   \
    ({                                                                                             \
        V_LET(abs_x, x);                                                                           \
        v_select(abs_x < 0, -abs_x, abs_x);                                                        \
    })
/* By a constant above zero. */
#define V_BY(a, b, result) V_PAIR(a, v_splat(__typeof__(pair_a), b), result)
#define V_IS_BELOW(rest) (__typeof__(pair_a))((rest) < 0)
#define v_floor_div(a, b) V_BY(a, b, pair_a / pair_b + V_IS_BELOW(pair_a % pair_b))
#define v_mod(a, b) V_BY(a, b, pair_a % pair_b + (V_IS_BELOW(pair_a % pair_b) & pair_b))

/* Python's min and max keep the first operand where either is NaN, and the vectors' the second. */
#define v_f32(name, x) v_as(f32v, oph_vec_##name(v_as(oph_vec, x)))
#define v_f32_pair(name, a, b) v_as(f32v, oph_vec_##name(v_as(oph_vec, b), v_as(oph_vec, a)))
#define v_f32_fma(a, b, c)                                                                         \
    v_as(f32v, oph_vec_fma(v_as(oph_vec, a), v_as(oph_vec, b), v_as(oph_vec, c)))
#define v_f64(name, x) oph_dvec_##name(x)
#define v_f64_pair(name, a, b) oph_dvec_##name(b, a)
#define v_f64_fma oph_dvec_fma

/* ---- Reductions ---- */

#define V_ACCUMULATORS(name, n_ways, first)                                                        \
    V_LET(name##first_lanes, first);                                                               \
    __typeof__(name##first_lanes) name[n_ways] = {[0 ...(n_ways) - 1] = name##first_lanes}

#ifdef __clang__
#define V_SWAP(x, distance)                                                                        \
    ({                                                                                             \
        __typeof__(x) swapped;                                                                     \
        V_EACH_LANE swapped[lane] = x[lane ^ (distance)];                                          \
        swapped;                                                                                   \
    })
#else
#define V_SWAP(x, distance)                                                                        \
    ({                                                                                             \
        __typeof__(x < x) partners;                                                                \
        _Pragma("GCC unroll 16") V_EACH_LANE partners[lane] = lane ^ (distance);                   \
        __builtin_shuffle(x, partners);                                                            \
    })
#endif

/* `combined` is an expression of `left` and `right`. */
#define v_fold(accumulators, combined)                                                             \
    ({                                                                                             \
        V_LET(left, accumulators[0]);                                                              \
        enum {                                                                                     \
            WAYS = sizeof accumulators / sizeof left,                                              \
            STEPS = WAYS - 1 + __builtin_ctz(LANES)                                                \
        };                                                                                         \
        _Pragma("GCC unroll 8") for (int step = 1; step <= STEPS; step++)                          \
        {                                                                                          \
            V_LET(right,                                                                           \
                  step < WAYS ? accumulators[step % WAYS] : V_SWAP(left, 1 << (STEPS - step)));    \
            left = (combined);                                                                     \
        }                                                                                          \
        left[0];                                                                                   \
    })

#endif
