/* layer_norm and rms_norm, which differ only in whether the mean is taken out. */
#pragma once

#include "team.cuh"

/* Floats hold a sum of squares accurately between these. A row outside them is multiplied by a
 * power of two that brings any held row of floats inside. */
constexpr float LEAST_SQUARES = 1e-30f, MOST_SQUARES = 1e37f, GROW = 0x1p100f, SHRINK = 0x1p-74f;

template <typename Real> DEVICE Pair<Real> with_square(Real value)
{
    return {value, value * value};
}

/* The Real that is nearest the mean, or nearly so, which keeps the variance about it from
 * cancelling. Measuring from one of the elements gets the last bit right when the mean is large. */
template <typename Team, typename Tile, typename Real>
DEVICE Real pivot_of(const Tile &tile, Real element, Real share)
{
    return element + Team::sum(tile.sum([=](Real x) { return x - element; })) * share;
}

/* From the mean distance to a pivot and the mean square. Squares that overflow stay infinite. */
template <typename Real> DEVICE Real variance_of(Real rest, Real square)
{
    return isinf(square) ? square : square - rest * rest;
}

DEVICE float inverse_root(float value)
{
    return rsqrtf(value);
}

DEVICE double inverse_root(double value)
{
    return 1 / sqrt(value);
}

/* Applies scale and bias to a tile that starts at this column. */
template <typename Tile> DEVICE void scale_and_shift(const Job &job, Tile &tile, int64_t column)
{
    using Bits = typename Tile::Bits;
    typename Tile::Real run[Tile::RUN];
    UNROLL
    for (int i = 0; i < Tile::SLOTS; i++) {
        if (i % Tile::RUN == 0)
            load_run<typename Tile::T, Tile::RUN>(
                (const Bits *)job.scale + column + tile.offset(i / Tile::RUN), run);
        tile.values[i] *= run[i % Tile::RUN];
    }
    if (!job.bias)
        return;
    UNROLL
    for (int i = 0; i < Tile::SLOTS; i++) {
        if (i % Tile::RUN == 0)
            load_run<typename Tile::T, Tile::RUN>(
                (const Bits *)job.bias + column + tile.offset(i / Tile::RUN), run);
        tile.values[i] += run[i % Tile::RUN];
    }
}

template <typename Tile> DEVICE void norm_held(const Job &job)
{
    using Real = typename Tile::Real;
    using Bits = typename Tile::Bits;
    const HeldRow row(job);
    const Bits *x = (const Bits *)job.x + row.start;
    const Real share = job.share;
    Tile tile(threadIdx.x, blockDim.x, job.width);
    Real gain = 1, epsilon = job.epsilon, rest, spread;

    /* It goes round again only if a row of this warp needs a gain. */
    KEEP_LOOP
    for (bool again = false;; again = true) {
        tile.load(x);
        Real element = Tile::T::widen(__ldg(x));
        if (gain != 1) {
            /* A row with a tiny spread may still have a mean that must not grow. */
            const Real origin = job.centred && gain > 1 ? element : 0;
            tile.map([=](Real value) { return (value - origin) * gain; });
            element = (element - origin) * gain;
            epsilon = job.epsilon * gain * gain;
            epsilon = job.epsilon > 0 ? fmax(epsilon, (Real)FLT_TRUE_MIN) : epsilon;
        }
        if (job.centred) {
            const Real pivot = pivot_of<Across>(tile, element, share);
            tile.map([=](Real value) { return value - pivot; });
        }
        const Pair<Real> sums = Across::sum(tile.sum([](Real d) { return with_square(d); }));
        rest = job.centred ? sums.first * share : 0;
        spread = variance_of(rest, sums.second * share) + epsilon;
        if (again || sizeof(Real) == 8)
            break;
        gain = spread < LEAST_SQUARES ? GROW : spread < MOST_SQUARES ? 1 : SHRINK;
        if (!__any_sync(WHOLE_WARP, gain != 1))
            break;
    }

    const Real factor = inverse_root(spread);
    tile.map([=](Real distance) { return (distance - rest) * factor; });
    scale_and_shift(job, tile, 0);
    if (!row.is_spare)
        tile.store((Bits *)job.y + row.start);
}

/* The sums of x - pivot and of its square over the elements seen so far. They are doubles, which
 * most GPUs are slow at, so a tile is first summed in its own Real. */
template <typename Real> struct Moments {
    double pivot = 0, count = 0;
    Pair<double> sums = {0, 0};

    DEVICE void move_to(double other)
    {
        const double distance = pivot - other;
        sums.second += distance * (2 * sums.first + count * distance);
        sums.first += count * distance;
        pivot = other;
    }

    DEVICE void merge(Moments other)
    {
        pivot = count == 0 ? other.pivot : pivot;
        other.move_to(pivot);
        count += other.count;
        sums = sums + other.sums;
    }

    template <typename Tile> DEVICE void add(const Job &job, const Tile &tile)
    {
        const int n = tile.count();
        if (n == 0)
            return;
        Real near = job.centred ? pivot_of<Alone>(tile, tile.values[0], (Real)(1.0f / n)) : 0;
        const Pair<Real> own = tile.sum([=](Real x) { return with_square(x - near); });
        Pair<double> wide = {own.first, own.second};
        const bool fits =
            own.second < MOST_SQUARES && own.second + (Real)job.epsilon > LEAST_SQUARES;
        if (sizeof(Real) == 4 && !fits) {
            near = job.centred ? tile.values[0] : 0;
            wide = tile.sum([=](double x) { return with_square(x - near); });
        }
        /* Without a mean the first sum is unused, and an infinity in it would spread as NaN. */
        merge({near, (double)n, {job.centred ? wide.first : 0, wide.second}});
    }

    /* Moves every thread's sums to the mean of all, and adds them up. */
    DEVICE void combine()
    {
        const double origin = Across::largest(count == 0 ? -INFINITY : pivot);
        const Pair<double> all =
            Across::sum(Pair<double>{sums.first + count * (pivot - origin), count});
        const double mean = origin + all.first / all.second;
        pivot = count == 0 ? mean : pivot;
        move_to(mean);
        sums = Across::sum(sums);
        count = all.second;
    }

    struct Finisher {
        Real gain, pivot, rest, factor;
        template <typename Tile> DEVICE void apply(const Job &job, Tile &tile, int64_t column) const
        {
            tile.map([&](Real x) { return (fma(x, gain, -pivot) - rest) * factor; });
            scale_and_shift(job, tile, column);
        }
    };

    DEVICE Finisher finisher(const Job &job) const
    {
        const double rest = sums.first * job.share;
        const double spread = variance_of(rest, sums.second * job.share) + job.epsilon;
        const double factor = inverse_root(spread);
        if (sizeof(Real) == 8)
            return {1, (Real)pivot, (Real)rest, (Real)factor};
        /* The distances and the factor must fit floats, though their squares need not. A factor
         * that is still too large belongs to a row of equal elements, whose distances are 0. */
        const double gain = spread > MOST_SQUARES                       ? SHRINK
                            : spread < LEAST_SQUARES && fabs(pivot) < 1 ? GROW
                                                                        : 1;
        const Real near = pivot * gain;
        return {(Real)gain, near, (Real)(pivot * gain - near + rest * gain),
                (Real)(spread > 0 ? fmin(factor / gain, (double)FLT_MAX) : factor)};
    }
};
