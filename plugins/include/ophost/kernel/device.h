/* What a generated kernel needs on OpenCL or CUDA. host.h has the other side of its launch. */
#ifndef OPH_KERNEL_DEVICE_H
#define OPH_KERNEL_DEVICE_H

#include "scalar.h"

#ifdef __CUDACC__
#define restrict __restrict__
#define OPH_KERNEL extern "C" __global__
#define OPH_GLOBAL
#define OPH_ITEM_X ((i64)blockIdx.x * blockDim.x + threadIdx.x)
#define OPH_ITEM_Y ((i64)blockIdx.y * blockDim.y + threadIdx.y)
#define OPH_COMPARE_AND_SWAP atomicCAS
#else
#define OPH_KERNEL __kernel
#define OPH_GLOBAL __global
#define OPH_ITEM_X ((i64)get_global_id(0))
#define OPH_ITEM_Y ((i64)get_global_id(1))
#define OPH_COMPARE_AND_SWAP atomic_cmpxchg
#endif

/* A launch covers a tile of the rows and columns. */
#define OPH_LAUNCH_PARAMETERS                                                                      \
    OPH_GLOBAL i64 *report, i64 first_column, i64 n_columns, i64 first_row, i64 n_rows

#define OPH_TAKE_ITEM(column, row)                                                                 \
    if (OPH_ITEM_X >= n_columns || OPH_ITEM_Y >= n_rows)                                           \
        return;                                                                                    \
    const i64 column = first_column + OPH_ITEM_X, row = first_row + OPH_ITEM_Y

/* The work item's number in its launch. */
#define OPH_SLOT (OPH_ITEM_Y * n_columns + OPH_ITEM_X)

/* The first work item to get here reports. */
#define OPH_FAULT(number, index, extent)                                                           \
    do {                                                                                           \
        if (OPH_COMPARE_AND_SWAP((OPH_GLOBAL int *)report, 0, number) == 0) {                      \
            report[1] = index;                                                                     \
            report[2] = extent;                                                                    \
        }                                                                                          \
        return;                                                                                    \
    } while (0)

#define OPH_RESULT(number, type) (*(OPH_GLOBAL type *)(report + 3 + (number)))

#endif
