/* Rows that a block's registers cannot hold. They are read twice: for a Summary, and to finish. */
#pragma once

#include "team.cuh"

DEVICE int64_t part_start(const Job &job, int part)
{
    return ((int64_t)part * job.part_units + min(part, job.n_longer)) * OPH_PART_UNIT;
}

/* Between launches a part's summary lies at the start of its own output, so that the ops need no
 * memory of their own on the device. */
template <typename Summary, typename Bits>
DEVICE Summary *summary_in(const Job &job, Bits *y, int part)
{
    const uintptr_t skip = -(uintptr_t)y % alignof(Summary);
    return (Summary *)((char *)(y + part_start(job, part)) + skip);
}

/* The grid has a block for each part, except to merge, when it has one for each row. */
template <typename Tile, typename Summary> DEVICE void long_rows(const Job &job)
{
    using Bits = typename Tile::Bits;
    constexpr int SPAN = OPH_STREAM_THREADS * Tile::SLOTS;
    /* What was summarized last is the likeliest to be in the cache still. */
    const unsigned block = job.phase == OPH_FINISH ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    const unsigned blocks_a_row = job.phase == OPH_MERGE ? 1 : job.n_parts;
    const int part = block % blocks_a_row;
    const int64_t row_start = block / blocks_a_row * job.width, begin = part_start(job, part);
    const int length = min(part_start(job, part + 1), job.width) - begin;
    const Bits *x = (const Bits *)job.x + row_start + begin;
    Bits *row_y = (Bits *)job.y + row_start;

    Summary summary;
    if (job.phase == OPH_FINISH) {
        summary = *summary_in<Summary>(job, row_y, part);
        __syncthreads(); /* it is about to be overwritten */
    } else {
        if (job.phase == OPH_MERGE) {
            KEEP_LOOP
            for (int i = threadIdx.x; i < job.n_parts; i += OPH_STREAM_THREADS)
                summary.merge(*summary_in<Summary>(job, row_y, i));
        } else {
            KEEP_LOOP
            for (int at = 0; at < length; at += SPAN) {
                Tile tile(threadIdx.x, OPH_STREAM_THREADS, length - at);
                tile.load(x + at);
                summary.add(job, tile);
            }
        }
        summary.combine();
    }

    if (job.phase == OPH_SUMMARIZE || job.phase == OPH_MERGE) {
        const int end = job.phase == OPH_MERGE ? job.n_parts : part + 1;
        KEEP_LOOP
        for (int i = part + threadIdx.x; i < end; i += OPH_STREAM_THREADS)
            *summary_in<Summary>(job, row_y, i) = summary;
        return;
    }

    const auto finisher = summary.finisher(job);
    KEEP_LOOP
    for (int at = (length - 1) / SPAN * SPAN; at >= 0; at -= SPAN) {
        Tile tile(threadIdx.x, OPH_STREAM_THREADS, length - at);
        tile.load(x + at);
        finisher.apply(job, tile, begin + at);
        tile.store(row_y + begin + at);
    }
}
