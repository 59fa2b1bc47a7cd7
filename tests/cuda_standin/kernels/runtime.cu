/* The runtime's streams, devices and errors. */
#include "check.cuh"

#include <cassert>

__global__ void increment(int *word)
{
    assert(*word < 0x01010102);
    ++*word;
}

static void check()
{
    int device, result = 0;
    EXPECT(!cudaGetDevice(&device) && device == 1);
    array<int> word(1);
    cudaStream_t stream;
    EXPECT(!cudaDeviceSynchronize());
    EXPECT(!cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    EXPECT(!cudaMemsetAsync(word.device, 1, 4, stream));
    increment<<<1, 1, 0, stream>>>(word.device);
    EXPECT(!cudaMemcpyAsync(&result, word.device, 4, cudaMemcpyDeviceToHost, stream));
    EXPECT(!cudaStreamSynchronize(stream) && result == 0x01010102);
    EXPECT(!cudaStreamDestroy(stream));

    increment<<<1, 1025>>>(word.device);
    EXPECT(cudaPeekAtLastError() == cudaErrorInvalidConfiguration);
    EXPECT(!strcmp(cudaGetErrorName(cudaGetLastError()), "cudaErrorInvalidConfiguration"));
    EXPECT(!cudaGetLastError());
    void *huge;
    EXPECT(!strcmp(cudaGetErrorString(cudaMalloc(&huge, size_t(1) << 40)), "out of memory"));

    increment<<<1, 1>>>(word.device);
    EXPECT(cudaDeviceSynchronize() == cudaErrorAssert);
}
