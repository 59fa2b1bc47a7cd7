/* Host functions that queue work on CUDA. */
#include "kernels.cu"

#ifdef OPH_OP_MIRROR
int mirror(oph_context *ctx, const oph_tensor_list *parts, oph_tensor *y, int64_t keep,
           int64_t spare)
{
    cudaStream_t stream = (cudaStream_t)oph_stream(ctx);
    int count = (int)oph_size(parts->data), *sums = (int *)oph_scratch_declared(ctx, NULL);
    mirror_sum<<<count, 1, 0, stream>>>((int *)parts->data[0].data,
                                        (int *)parts->data[parts->count - 1].data, sums, count);
    mirror_sum<<<count, 1, 0, stream>>>(sums, sums, (int *)y->data, count);
    return oph_set_dim(ctx, "K", keep);
}
#endif

#ifdef OPH_OP_ASIDE
int aside(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t rounds)
{
    static cudaStream_t own;
    if (!own && cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking) != cudaSuccess)
        return oph_fail(ctx, "no stream");
    step_last<<<1, 1, 0, own>>>((int *)x->data, (int *)y->data, (int)oph_size(x), rounds);
    return 0;
}
#endif

#ifdef OPH_OP_OUTCOME
extern "C" double outcome(cudaStream_t stream, const int *x, int *code, int64_t count)
{
    cudaMemcpyAsync(code, x, sizeof *x, cudaMemcpyDeviceToDevice, stream);
    return (double)count / 2;
}
#endif
