/* bias_gelu, over the tensor as one flat array, so that every width fills the warps. */
#pragma once

#include "tile.cuh"

DEVICE float gelu(float x)
{
    return x * 0.5f * (1 + erff(x * (float)M_SQRT1_2));
}

/* Not inlined, since it is long and far from bound by memory. */
static __device__ __noinline__ double gelu(double x)
{
    return x * 0.5 * erfc(-x * M_SQRT1_2);
}

template <typename Tile> DEVICE void bias_gelu(const Job &job)
{
    using Bits = typename Tile::Bits;
    constexpr int64_t SPAN = OPH_GELU_THREADS * Tile::SLOTS;
    const int64_t start = blockIdx.x * SPAN;
    Tile tile(threadIdx.x, OPH_GELU_THREADS, min(job.n_rows * job.width - start, SPAN));
    tile.load((const Bits *)job.x + start);

    const uint64_t width = job.width;
    const unsigned step = width > tile.step ? tile.step : tile.step % (unsigned)width;
    uint64_t column = (uint64_t)(start + tile.first) % width;
    UNROLL
    for (int run = 0; run < Tile::RUNS; run++) {
        typename Tile::Real bias[Tile::RUN];
        load_run<typename Tile::T, Tile::RUN>((const Bits *)job.bias + column, bias);
        UNROLL
        for (int i = 0; i < Tile::RUN; i++)
            tile.values[run * Tile::RUN + i] += bias[i];
        column += step;
        column -= column >= width ? width : 0;
    }
    tile.map([](typename Tile::Real sum) { return gelu(sum); });
    tile.store((Bits *)job.y + start);
}
