/* Reductions over the threads that share a row. Every thread of the block must take part, and all
 * of a team get the same bits. */
#pragma once

#include "tile.cuh"

constexpr unsigned WHOLE_WARP = 0xffffffff;

template <typename Real> struct Pair {
    Real first, second;
    DEVICE Pair operator+(Pair other) const
    {
        return {first + other.first, second + other.second};
    }
};

template <typename Real> DEVICE Real exchange(Real value, unsigned distance)
{
    return __shfl_xor_sync(WHOLE_WARP, value, distance);
}

template <typename Real> DEVICE Pair<Real> exchange(Pair<Real> pair, unsigned distance)
{
    return {exchange(pair.first, distance), exchange(pair.second, distance)};
}

template <typename Team> struct Reductions {
    template <typename Value> static DEVICE Value sum(Value value)
    {
        return Team::reduce(value, Value{}, [](Value a, Value b) { return a + b; });
    }
    template <typename Real> static DEVICE Real largest(Real value)
    {
        return Team::reduce(value, (Real)-INFINITY, [](Real a, Real b) { return fmax(a, b); });
    }
};

/* A team of one. */
struct Alone {
    template <typename Value> static DEVICE Value sum(Value value)
    {
        return value;
    }
};

/* The threads along x: a power of two within a warp, or else whole warps that make up the block. */
struct Across : Reductions<Across> {
    template <typename Value, typename Join>
    static DEVICE Value in_warp(Value value, unsigned lanes, Join join)
    {
        KEEP_LOOP
        for (unsigned distance = lanes / 2; distance; distance /= 2)
            value = join(value, exchange(value, distance));
        return value;
    }

    template <typename Value, typename Join>
    static DEVICE Value reduce(Value value, Value neutral, Join join)
    {
        __shared__ Value of_warp[OPH_MAX_THREADS / OPH_WARP];
        value = in_warp(value, min(blockDim.x, OPH_WARP), join);
        if (blockDim.x <= OPH_WARP)
            return value;
        const unsigned lane = threadIdx.x % OPH_WARP;
        if (lane == 0)
            of_warp[threadIdx.x / OPH_WARP] = value;
        __syncthreads();
        value = lane < blockDim.x / OPH_WARP ? of_warp[lane] : neutral;
        __syncthreads(); /* the next reduction writes there again */
        return in_warp(value, OPH_WARP, join);
    }
};

/* The threads along y, a power of two. A kernel may use each of its reductions only once, since no
 * barrier follows the last read. */
struct Down : Reductions<Down> {
    template <typename Value, typename Join>
    static DEVICE Value reduce(Value value, Value, Join join)
    {
        __shared__ Value of_thread[OPH_MAX_THREADS];
        if (blockDim.y == 1)
            return value;
        Value *own = &of_thread[threadIdx.y * blockDim.x + threadIdx.x];
        *own = value;
        __syncthreads();
        KEEP_LOOP
        for (unsigned distance = blockDim.y / 2; distance; distance /= 2) {
            if (threadIdx.y < distance)
                *own = value = join(value, own[distance * blockDim.x]);
            __syncthreads();
        }
        return of_thread[threadIdx.x];
    }
};

/* The row of a thread in a kernel that holds rows. Spare teams in the last block repeat the last
 * row, since they must shuffle too, and write nothing. */
struct HeldRow {
    int64_t start;
    bool is_spare;

    DEVICE explicit HeldRow(const Job &job)
    {
        const int64_t row = (int64_t)blockIdx.x * blockDim.y + threadIdx.y;
        is_spare = row >= job.n_rows;
        start = (is_spare ? job.n_rows - 1 : row) * job.width;
    }
};
