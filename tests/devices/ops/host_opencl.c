/* Host functions that queue work on OpenCL. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <ophost/op.h>

static cl_int mirror_sum(oph_context *ctx, void *a, void *b, void *y, cl_int count)
{
    cl_kernel kernel = oph_kernel(ctx, "mirror_sum");
    clSetKernelArg(kernel, 0, sizeof a, &a);
    clSetKernelArg(kernel, 1, sizeof b, &b);
    clSetKernelArg(kernel, 2, sizeof y, &y);
    clSetKernelArg(kernel, 3, sizeof count, &count);
    return clEnqueueNDRangeKernel(oph_stream(ctx), kernel, 1, NULL, &(size_t){(size_t)count},
                                  &(size_t){1}, 0, NULL, NULL);
}

int mirror(oph_context *ctx, const oph_tensor_list *parts, oph_tensor *y, int64_t keep,
           int64_t spare)
{
    void *sums = oph_scratch_declared(ctx, NULL);
    cl_int count = (cl_int)oph_size(parts->data);
    return mirror_sum(ctx, parts->data[0].data, parts->data[parts->count - 1].data, sums, count)
               ?: mirror_sum(ctx, sums, sums, y->data, count) ?: oph_set_dim(ctx, "K", keep);
}

int aside(oph_context *ctx, const oph_tensor *x, oph_tensor *y, int64_t rounds)
{
    static cl_command_queue own;
    if (!own) {
        cl_context context;
        cl_device_id device;
        clGetCommandQueueInfo(oph_stream(ctx), CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
        clGetCommandQueueInfo(oph_stream(ctx), CL_QUEUE_DEVICE, sizeof device, &device, NULL);
        own = clCreateCommandQueue(context, device, 0, NULL);
    }
    cl_kernel kernel = oph_kernel(ctx, "step_last");
    clSetKernelArg(kernel, 0, sizeof x->data, &x->data);
    clSetKernelArg(kernel, 1, sizeof y->data, &y->data);
    clSetKernelArg(kernel, 2, sizeof(cl_int), &(cl_int){(cl_int)oph_size(x)});
    clSetKernelArg(kernel, 3, sizeof rounds, &rounds);
    return clEnqueueNDRangeKernel(own, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL);
}

double outcome(cl_command_queue queue, cl_mem x, cl_mem code, int64_t count)
{
    clEnqueueCopyBuffer(queue, x, code, 0, 0, sizeof(cl_int), 0, NULL, NULL);
    return (double)count / 2;
}
