/* The entry points that job.h names, for each dtype. The size of a team and the choice between
 * layer_norm and rms_norm are made at run time, which keeps their number down. */
#include "gelu.cuh"
#include "long_rows.cuh"
#include "norm.cuh"
#include "softmax.cuh"

template <typename T> using Short = Tile<T, 1, OPH_FEW>;
template <typename T> using Single = Tile<T, 1, SINGLES<T>>;
template <typename T> using Packed = Tile<T, PACK<T>, OPH_PACKS>;
template <typename T> using LongSingle = Tile<T, 1, SINGLES<T> / 2>;
template <typename T> using LongPacked = Tile<T, PACK<T>, SINGLES<T> / PACK<T>>;

#define KERNEL(name, threads, ...)                                                                 \
    extern "C" __global__ void __launch_bounds__(threads) name(const Job job)                      \
    {                                                                                              \
        __VA_ARGS__(job);                                                                          \
    }

#define ROW_KERNELS(op, T, Summary)                                                                \
    KERNEL(op##_short_##T, OPH_MAX_THREADS, op##_held<Short<T>>)                                   \
    KERNEL(op##_single_##T, OPH_MAX_THREADS, op##_held<Single<T>>)                                 \
    KERNEL(op##_packed_##T, OPH_MAX_THREADS, op##_held<Packed<T>>)                                 \
    KERNEL(op##_long_single_##T, OPH_STREAM_THREADS, long_rows<LongSingle<T>, Summary<T::Real>>)   \
    KERNEL(op##_long_packed_##T, OPH_STREAM_THREADS, long_rows<LongPacked<T>, Summary<T::Real>>)

#define KERNELS(T)                                                                                 \
    ROW_KERNELS(softmax, T, Exponentials)                                                          \
    ROW_KERNELS(norm, T, Moments)                                                                  \
    KERNEL(columns_short_##T, OPH_MAX_THREADS, softmax_columns<Short<T>>)                          \
    KERNEL(columns_##T, OPH_MAX_THREADS, softmax_columns<Single<T>>)                               \
    KERNEL(gelu_single_##T, OPH_GELU_THREADS, bias_gelu<Tile<T, 1, OPH_GELU_SINGLES>>)             \
    KERNEL(gelu_packed_##T, OPH_GELU_THREADS, bias_gelu<Tile<T, PACK<T>, OPH_GELU_PACKS>>)

KERNELS(f16)
KERNELS(bf16)
KERNELS(f32)
KERNELS(f64)
