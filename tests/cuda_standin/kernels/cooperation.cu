/* State spaces, barriers, shuffles, votes, atomics and calls. */
#include "check.cuh"

#include <numeric>

static std::vector<float> ramp(size_t count)
{
    std::vector<float> values(count);
    for (size_t i = 0; i < count; i++)
        values[i] = float(i % 251);
    return values;
}

__global__ void sum_rows(const float *in, float *out, int columns)
{
    __shared__ float partial[32];
    float sum = 0;
    for (int i = threadIdx.x; i < columns; i += blockDim.x)
        sum += __ldg(&in[blockIdx.x * columns + i]);
    for (int step = 16; step; step /= 2)
        sum += __shfl_xor_sync(~0U, sum, step);
    if (threadIdx.x % 32 == 0)
        partial[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x >= 32)
        return;
    sum = threadIdx.x < blockDim.x / 32 ? partial[threadIdx.x] : 0;
    for (int step = 16; step; step /= 2)
        sum += __shfl_down_sync(~0U, sum, step);
    if (threadIdx.x == 0)
        out[blockIdx.x] = sum;
}

static void check_rows()
{
    array<float> in(ramp(5 * 1001)), out(5);
    sum_rows<<<5, 160>>>(in.device, out.device, 1001);
    out.fetch();
    for (int row = 0; row < 5; row++)
        EXPECT(out[row] == std::accumulate(&in[row * 1001], &in[row * 1001] + 1001, 0.0f));
}

__global__ void reverse_and_double(float4 *data)
{
    extern __shared__ float4 dynamic[];
    __shared__ char factors[3];
    float4 *own = data + blockIdx.x * blockDim.x + threadIdx.x;
    dynamic[threadIdx.x] = __ldcs(own);
    if (threadIdx.x < 3)
        factors[threadIdx.x] = char(threadIdx.x);
    __syncthreads();
    float4 v = dynamic[blockDim.x - 1 - threadIdx.x];
    float factor = factors[2];
    __stcg(own, make_float4(v.w * factor, v.z * factor, v.y * factor, v.x * factor));
}

static void check_vectors()
{
    const std::vector<float> before = ramp(1 << 20);
    array<float> data(before);
    reverse_and_double<<<256, 1024, 1024 * sizeof(float4)>>>((float4 *)data.device);
    data.fetch();
    for (size_t i = 0; i < data.size(); i++)
        EXPECT(data[i] == 2 * before[i ^ 4095]);
}

struct layout {
    char tag;
    long strides[8];
};

__constant__ short table[4] = {-3, 5, -7, 11};
__device__ int bias = 1000;
__device__ int *bias_pointer = &bias;

__noinline__ __device__ int2 pick(const int *values, int index)
{
    return make_int2(values[index], index);
}

__global__ void gather(char extra, const __grid_constant__ layout fixed, layout copied, long *out)
{
    __shared__ int shared[24];
    int t = threadIdx.x + 4 * threadIdx.y + 12 * threadIdx.z, local[8];
    int i = t + 24 * (blockIdx.y + gridDim.y * blockIdx.z);
    for (int k = 0; k < 8; k++)
        local[k] = k * i;
    shared[t] = -t;
    __syncthreads();
    int2 picked = t % 2 ? pick(local, i % 8) : pick(shared, 23 - t);
    out[i] = extra + fixed.strides[i % 8] * copied.strides[i % 7] + table[i % 4] + *bias_pointer +
             picked.x * picked.y;
}

static void check_spaces()
{
    const layout shape = {1, {2, 3, 5, 7, 11, 13, 17, -19}};
    const int constants[] = {-3, 5, -7, 11};
    array<long> out(24 * 6);
    gather<<<dim3(1, 2, 3), dim3(4, 3, 2)>>>(9, shape, shape, out.device);
    out.fetch();
    for (int i = 0; i < 24 * 6; i++) {
        int index = i % 2 ? i % 8 : 23 - i % 24;
        EXPECT(out[i] == 1009 + shape.strides[i % 8] * shape.strides[i % 7] + constants[i % 4] +
                             index * index * (i % 2 ? i : -1));
    }
}

__global__ void poll(unsigned *out)
{
    unsigned t = threadIdx.x, *own = out + 7 * t;
    own[0] = __ballot_sync(~0U, t % 3 == 0);
    own[1] = __all_sync(~0U, t < 40) + 2 * __any_sync(~0U, t == 40);
    own[2] =
        __syncthreads_count(t % 5 == 0) + 100 * __syncthreads_and(t) + 200 * __syncthreads_or(t);
    own[3] = __shfl_up_sync(~0U, t, 3, 8);
    own[4] = __shfl_sync(~0U, t, 21, 16);
    own[5] = __reduce_max_sync(~0U, t);
    if (t % 2)
        own[6] = __shfl_xor_sync(0xaaaaaaaa, t, 2);
}

static void check_votes()
{
    array<unsigned> out(7 * 64);
    poll<<<1, 64>>>(out.device);
    out.fetch();
    for (unsigned t = 0; t < 64; t++) {
        const unsigned *own = &out[7 * t];
        EXPECT(own[0] == (t < 32 ? 0x49249249 : 0x92492492));
        EXPECT(own[1] == (t < 32 ? 1 : 2));
        EXPECT(own[2] == 213);
        EXPECT(own[3] == (t % 8 < 3 ? t : t - 3));
        EXPECT(own[4] == t / 16 * 16 + 5);
        EXPECT(own[5] == (t | 31));
        EXPECT(own[6] == (t % 2 ? t ^ 2 : 0));
    }
}

__global__ void tally(int *words, double *sum)
{
    __shared__ int count;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (threadIdx.x == 0)
        count = 0;
    __syncthreads();
    if (atomicAdd(&count, 1) == blockDim.x - 1)
        atomicAdd(&words[0], 1);
    atomicMin(&words[1], 50 - i);
    atomicInc((unsigned *)&words[2], 6);
    for (int seen = 0, old; (old = atomicCAS(&words[3], seen, seen + 2)) != seen;)
        seen = old;
    atomicAdd(sum, i * 0.5);
}

static void check_atomics()
{
    array<int> words(4);
    array<double> sum(1);
    tally<<<3, 100>>>(words.device, sum.device);
    words.fetch();
    sum.fetch();
    EXPECT(words == (std::vector<int>{3, -249, 300 % 7, 600}));
    EXPECT(sum[0] == 299 * 300 / 4.0);
}

static void check()
{
    check_rows();
    check_vectors();
    check_spaces();
    check_votes();
    check_atomics();
}
