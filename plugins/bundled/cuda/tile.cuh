/* The dtypes, and the elements that a thread holds in its registers. */
#pragma once

#include "job.h"

#include <float.h>
#include <math.h>

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define KEEP_LOOP _Pragma("unroll 1")

using Job = oph_cuda_job;

/* A dtype has the Bits that lie in memory and the Real that it is computed in. The toolkit's
 * headers for 16-bit floats would take longer to compile than the few lines that are needed. */
template <typename Number> struct Native {
    using Bits = Number;
    using Real = Number;
    static DEVICE Real widen(Bits bits)
    {
        return bits;
    }
    static DEVICE Bits narrow(Real value)
    {
        return value;
    }
};
using f32 = Native<float>;
using f64 = Native<double>;

struct f16 {
    using Bits = unsigned short;
    using Real = float;
    static DEVICE float widen(Bits bits)
    {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
    static DEVICE Bits narrow(float value)
    {
        Bits bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
        return bits;
    }
    static DEVICE unsigned narrow(float low, float high)
    {
#if __CUDA_ARCH__ >= 800
        unsigned pair;
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
#else
        return narrow(low) | (unsigned)narrow(high) << 16;
#endif
    }
};

struct bf16 {
    using Bits = unsigned short;
    using Real = float;
    static DEVICE float widen(Bits bits)
    {
        return __uint_as_float((unsigned)bits << 16);
    }
    static DEVICE Bits narrow(float value)
    {
#if __CUDA_ARCH__ >= 800
        return narrow(value, 0);
#else
        unsigned bits = __float_as_uint(value);
        return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
    }
    static DEVICE unsigned narrow(float low, float high)
    {
#if __CUDA_ARCH__ >= 800
        unsigned pair;
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
        return pair;
#else
        return narrow(low) | (unsigned)narrow(high) << 16;
#endif
    }
};

template <typename T> constexpr int PACK = OPH_PACK_BYTES / sizeof(typename T::Bits);
template <typename T> constexpr int SINGLES = OPH_SINGLES_OF(sizeof(typename T::Bits));

/* A run is what one instruction moves: one element, or an aligned pack. */
template <typename T, int RUN>
DEVICE void load_run(const typename T::Bits *from, typename T::Real *values)
{
    if constexpr (RUN == 1) {
        values[0] = T::widen(__ldg(from));
    } else if constexpr (RUN == 2) {
        double2 pack = __ldg((const double2 *)from);
        values[0] = pack.x, values[1] = pack.y;
    } else if constexpr (RUN == 4) {
        float4 pack = __ldg((const float4 *)from);
        values[0] = pack.x, values[1] = pack.y, values[2] = pack.z, values[3] = pack.w;
    } else {
        uint4 pack = __ldg((const uint4 *)from);
        const unsigned pairs[] = {pack.x, pack.y, pack.z, pack.w};
        UNROLL
        for (int i = 0; i < RUN; i++)
            values[i] = T::widen(pairs[i / 2] >> i % 2 * 16);
    }
}

/* The intrinsic keeps a pack in one instruction, where the compiler may split an assignment. */
template <typename T, int RUN>
DEVICE void store_run(typename T::Bits *to, const typename T::Real *v)
{
    if constexpr (RUN == 1)
        *to = T::narrow(v[0]);
    else if constexpr (RUN == 2)
        __stwb((double2 *)to, make_double2(v[0], v[1]));
    else if constexpr (RUN == 4)
        __stwb((float4 *)to, make_float4(v[0], v[1], v[2], v[3]));
    else
        __stwb((uint4 *)to, make_uint4(T::narrow(v[0], v[1]), T::narrow(v[2], v[3]),
                                       T::narrow(v[4], v[5]), T::narrow(v[6], v[7])));
}

/* One thread's share of `length` elements, which a team of threads takes run by run in turn. A run
 * past the end repeats the last one, so that no branch stands between the loads and they are all in
 * flight together. */
template <typename Dtype, int RUN_, int RUNS_> struct Tile {
    using T = Dtype;
    using Bits = typename T::Bits;
    using Real = typename T::Real;
    static constexpr int RUN = RUN_, RUNS = RUNS_, SLOTS = RUN * RUNS;

    Real values[SLOTS];
    unsigned first, step, last;

    DEVICE Tile(unsigned member, unsigned team, unsigned length)
        : first(member * RUN), step(team * RUN), last(length - RUN)
    {
    }

    DEVICE unsigned offset(int run) const
    {
        return min(first + run * step, last);
    }

    DEVICE bool owns(int run) const
    {
        return first + run * step <= last;
    }

    DEVICE int count() const
    {
        int count = 0;
        UNROLL
        for (int run = 0; run < RUNS; run++)
            count += owns(run) ? RUN : 0;
        return count;
    }

    DEVICE void load(const Bits *x, int64_t stride = 1)
    {
        UNROLL
        for (int run = 0; run < RUNS; run++)
            load_run<T, RUN>(x + offset(run) * stride, values + run * RUN);
    }

    DEVICE void store(Bits *y, int64_t stride = 1) const
    {
        UNROLL
        for (int run = 0; run < RUNS; run++)
            if (owns(run))
                store_run<T, RUN>(y + offset(run) * stride, values + run * RUN);
    }

    template <typename Function> DEVICE void map(Function function)
    {
        UNROLL
        for (int i = 0; i < SLOTS; i++)
            values[i] = function(values[i]);
    }

    /* Over the elements that it owns. */
    template <typename Function> DEVICE auto sum(Function term) const
    {
        decltype(term(values[0])) total = {};
        UNROLL
        for (int run = 0; run < RUNS; run++) {
            auto part = term(values[run * RUN]);
            UNROLL
            for (int i = 1; i < RUN; i++)
                part = part + term(values[run * RUN + i]);
            total = owns(run) ? total + part : total;
        }
        return total;
    }

    /* Passes over NaN, which the caller meets again when it subtracts. */
    DEVICE Real largest() const
    {
        Real top = values[0];
        UNROLL
        for (int i = 1; i < SLOTS; i++)
            top = fmax(top, values[i]);
        return top;
    }
};
