/* resize_normalize: stretches the source rows that are needed into planes of floats, and blends two
 * of them into each output row. */
#include "loops.h"

enum {
    GROUP = 4 /* channels at a time, so that a pixel and its right neighbour fit in 64 bits */
};

#define EVEN_4(at) (at), (at) + 2, (at) + 4, (at) + 6
#define EVEN_8(at) EVEN_4(at), EVEN_4((at) + 8)
#define EVEN_16(at) EVEN_8(at), EVEN_8((at) + 16)
#define EVERY_OTHER(from) OPH_NAME_IN(EVEN, OPH_LANES)(from)

typedef int32_t words __attribute__((vector_size(sizeof(oph_vec)), may_alias));

/* A source row at the output's width: a plane of `pitch` floats for each channel. */
struct stretched {
    int64_t row;
    float *planes;
};

/* For each output column, the bytes of n_channels of its left pixel and then of its right one. With
 * no right pixel, any bytes do, since their weight is 0. Plain loads beat a gather instruction. */
static void fetch_pairs(const struct oph_resize_job *job, int64_t row, int64_t channel,
                        int64_t n_channels, uint8_t *pairs)
{
    const int64_t pixel = job->n_channels, row_bytes = job->image_width * pixel;
    const int64_t *offsets = job->offsets, bytes_left = (job->image_height - row) * row_bytes;
    const uint8_t *from = job->image + row * row_bytes + channel;
    int64_t n_whole = pixel <= GROUP ? job->width : 0;
    while (n_whole > 0 && offsets[n_whole - 1] + 8 > bytes_left)
        n_whole--;
#pragma GCC unroll 8
    for (int64_t i = 0; i < n_whole; i++)
        memcpy(pairs + 8 * i, from + offsets[i], 8);
    for (int64_t i = n_whole; i < job->width; i++) {
        const uint8_t *left = from + offsets[i];
        const uint8_t *right = offsets[i] + pixel < row_bytes ? left + pixel : left;
        for (int64_t byte = 0; byte < n_channels; byte++) {
            pairs[8 * i + byte] = left[byte];
            pairs[8 * i + n_channels + byte] = right[byte];
        }
    }
}

OPH_INLINE oph_vec byte_of(const words halves[2], int byte)
{
    return __builtin_convertvector(halves[byte / 4] >> byte % 4 * 8 & 0xff, oph_vec);
}

OPH_INLINE void spread(const words *pairs, const float *weights, int n_channels, float *planes,
                       int64_t pitch)
{
    for (int64_t at = 0; at < pitch; at += OPH_LANES, pairs += 2) {
        const words halves[2] = {__builtin_shufflevector(pairs[0], pairs[1], EVERY_OTHER(0)),
                                 __builtin_shufflevector(pairs[0], pairs[1], EVERY_OTHER(1))};
        oph_vec weight = oph_vec_load(weights + at, OPH_LANES);
#pragma GCC unroll 4
        for (int channel = 0; channel < n_channels; channel++) {
            oph_vec left = byte_of(halves, channel), right = byte_of(halves, n_channels + channel);
            oph_vec_store(planes + channel * pitch + at, OPH_LANES,
                          oph_vec_fma(right - left, weight, left));
        }
    }
}

static void stretch(const struct oph_resize_job *job, int64_t row, words *pairs, int64_t pitch,
                    struct stretched *out)
{
    if (out->row == row)
        return;
    out->row = row;
    for (int64_t channel = 0; channel < job->n_channels; channel += GROUP) {
        int64_t n_channels = oph_smaller(GROUP, job->n_channels - channel);
        float *planes = out->planes + channel * pitch;
        fetch_pairs(job, row, channel, n_channels, (uint8_t *)pairs);
        if (n_channels == 3)
            spread(pairs, job->weights, 3, planes, pitch);
        else if (n_channels == 4)
            spread(pairs, job->weights, 4, planes, pitch);
        else if (n_channels == 1)
            spread(pairs, job->weights, 1, planes, pitch);
        else
            spread(pairs, job->weights, 2, planes, pitch);
    }
}

OPH_INLINE oph_vec between(const float *upper, const float *lower, float weight)
{
    oph_vec first = oph_vec_load(upper, OPH_LANES);
    return oph_vec_fma(oph_vec_load(lower, OPH_LANES) - first, oph_vec_splat(weight), first);
}

static void blend(const struct oph_resize_job *job, const float *upper, const float *lower,
                  int64_t pitch, float weight, int64_t row)
{
    const int64_t width = job->width;
    for (int64_t channel = 0; channel < job->n_channels; channel++) {
        float *y = job->y + (channel * job->height + row) * width;
        const float mean = job->means[channel], factor = job->factors[channel];
        MAP_VECTORS(y, 0, width, (between(upper + at, lower + at, weight) - mean) * factor);
        upper += pitch;
        lower += pitch;
    }
}

void OPH_OWN(resize)(void *arg, int64_t begin, int64_t end)
{
    struct oph_resize_job *job = arg;
    const int64_t pitch = oph_round_up(job->width, OPH_LANES), size = job->n_channels * pitch;
    float *room = oph_room_new(2 * size + 2 * pitch, &job->starved);
    if (!room)
        return;
    struct stretched upper = {-1, room}, lower = {-1, room + size};
    words *pairs = memset(room + 2 * size, 0, (size_t)pitch * 8);
    const double ratio = (double)job->image_height / (double)job->height;
    for (int64_t row = begin; row < end; row++) {
        float weight;
        int64_t source = oph_source_pixel(row, ratio, job->image_height, &weight);
        if (lower.row == source) {
            struct stretched spare = upper;
            upper = lower;
            lower = spare;
        }
        stretch(job, source, pairs, pitch, &upper);
        if (weight > 0)
            stretch(job, source + 1, pairs, pitch, &lower);
        blend(job, upper.planes, weight > 0 ? lower.planes : upper.planes, pitch, weight, row);
    }
    oph_room_free(room);
}
