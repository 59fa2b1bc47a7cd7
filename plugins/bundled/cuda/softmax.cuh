/* Softmax: of rows that registers hold, of longer ones, and down columns. */
#pragma once

#include "team.cuh"

template <typename Tile> DEVICE void softmax_held(const Job &job)
{
    using Real = typename Tile::Real;
    using Bits = typename Tile::Bits;
    const HeldRow row(job);
    Tile tile(threadIdx.x, blockDim.x, job.width);
    tile.load((const Bits *)job.x + row.start);
    const Real top = Across::largest(tile.largest());
    tile.map([=](Real x) { return exp(x - top); });
    const Real factor = 1 / Across::sum(tile.sum([](Real x) { return x; }));
    tile.map([=](Real x) { return x * factor; });
    if (!row.is_spare)
        tile.store((Bits *)job.y + row.start);
}

/* The sum of exp(x - pivot) over the elements seen so far, which lets a row be summed in the same
 * pass that finds its maximum. */
template <typename Real> struct Exponentials {
    /* Finite, so that a stretch of -inf adds 0 and not NaN. */
    Real pivot = sizeof(Real) == 4 ? -FLT_MAX : -DBL_MAX;
    double sum = 0;

    DEVICE void move_to(Real higher)
    {
        sum *= exp(pivot - higher);
        pivot = higher;
    }

    /* Each move rounds the sum. With steps of at least 1, old errors fade faster than new ones
     * come, even on a row that rises all the way. */
    DEVICE void reach(Real top)
    {
        if (top > pivot + 1)
            move_to(top);
    }

    template <typename Tile> DEVICE void add(const Job &, const Tile &tile)
    {
        reach(tile.largest());
        sum += tile.sum([&](Real x) { return exp(x - pivot); });
    }

    DEVICE void merge(Exponentials other)
    {
        reach(other.pivot);
        other.move_to(pivot);
        sum += other.sum;
    }

    template <typename Team = Across> DEVICE void combine()
    {
        move_to(Team::largest(pivot));
        sum = Team::sum(sum);
    }

    struct Finisher {
        Real pivot, factor;
        template <typename Tile> DEVICE void apply(const Job &, Tile &tile, int64_t) const
        {
            tile.map([&](Real x) { return exp(x - pivot) * factor; });
        }
    };

    DEVICE Finisher finisher(const Job &) const
    {
        return {pivot, 1 / (Real)sum};
    }
};

/* Along an axis that is not the last. Neighbours in x take neighbouring columns, so a warp's loads
 * are coalesced, and the threads along y share a column. */
template <typename Tile> DEVICE void softmax_columns(const Job &job)
{
    using Bits = typename Tile::Bits;
    const int64_t wanted = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    const uint64_t column = min(wanted, job.n_rows - 1), outer = column / job.stride;
    const int64_t start = column + outer * (job.width - 1) * job.stride;
    const int64_t span = blockDim.y * Tile::SLOTS;
    const Bits *x = (const Bits *)job.x + start;
    Bits *y = (Bits *)job.y + start;

    Exponentials<typename Tile::Real> summary;
    Tile tile(threadIdx.y, blockDim.y, 1);
    int64_t at = 0;
    for (;; at += span) {
        tile.last = min(job.width - at, span) - 1;
        tile.load(x + at * job.stride, job.stride);
        summary.add(job, tile);
        if (at + span >= job.width)
            break;
    }
    summary.template combine<Down>();
    if (wanted >= job.n_rows)
        return;

    /* Backwards, since the last tile is still held and those before it are in the cache. */
    const auto finisher = summary.finisher(job);
    for (;;) {
        finisher.apply(job, tile, at);
        tile.store(y + at * job.stride, job.stride);
        if ((at -= span) < 0)
            break;
        tile.last = span - 1;
        tile.load(x + at * job.stride, job.stride);
    }
}
