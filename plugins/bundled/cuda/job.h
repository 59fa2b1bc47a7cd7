/* What the host functions and the CUDA kernels agree on. */
#ifndef OPH_BUNDLED_CUDA_JOB_H
#define OPH_BUNDLED_CUDA_JOB_H

#include <stdbool.h>
#include <stdint.h>

enum {
    OPH_WARP = 32,
    OPH_MAX_THREADS = 1024,
    OPH_STREAM_THREADS = 512,
    OPH_GELU_THREADS = 256,
    OPH_PACK_BYTES = 16, /* the widest load */

    /* How many loads a thread holds: of packs, of single elements, and of those in a short row. */
    OPH_PACKS = 4,
    OPH_SINGLES = 16,
    OPH_FEW = 4,
    OPH_GELU_PACKS = 2,
    OPH_GELU_SINGLES = 4,

    OPH_PART_UNIT = 8 /* a part starts at a multiple of this, and so at a pack of any dtype */
};

/* Half as many doubles fill the same registers. */
#define OPH_SINGLES_OF(element_bytes) ((element_bytes) == 8 ? OPH_SINGLES / 2 : OPH_SINGLES)

/* Each kernel's name is one of these and a dtype, as in softmax_packed_f32. */
#define OPH_KERNELS(X)                                                                             \
    X(softmax_short)                                                                               \
    X(softmax_single)                                                                              \
    X(softmax_packed)                                                                              \
    X(softmax_long_single)                                                                         \
    X(softmax_long_packed)                                                                         \
    X(norm_short)                                                                                  \
    X(norm_single)                                                                                 \
    X(norm_packed)                                                                                 \
    X(norm_long_single)                                                                            \
    X(norm_long_packed)                                                                            \
    X(columns_short)                                                                               \
    X(columns)                                                                                     \
    X(gelu_single)                                                                                 \
    X(gelu_packed)

/* A long row is done by one block in one launch, or in parts by three launches. */
enum oph_phase {
    OPH_WHOLE,
    OPH_SUMMARIZE,
    OPH_MERGE,
    OPH_FINISH
};

/* Every kernel's one parameter. y overlaps no input. */
struct oph_cuda_job {
    const void *x, *scale, *bias;
    void *y;
    int64_t n_rows, width;
    int64_t stride;        /* between a row's elements; only the column kernels read it */
    double epsilon, share; /* share is 1 / width */
    /* A part has part_units units, and the first n_longer parts of a row have one more. */
    int32_t n_parts, part_units, n_longer;
    enum oph_phase phase;
    bool centred; /* layer_norm, and not rms_norm */
};

#endif
