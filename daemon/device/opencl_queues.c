/* Stands in for the two functions that make a queue, and holds each one that an op makes. */
#include "opencl_driver.h"

#include <dlfcn.h>
#include <pthread.h>

#define EXPORTED __attribute__((visibility("default")))

struct queue {
    struct queue *next;
    cl_command_queue handle;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct queue *queues;

static void *real(const char *name)
{
    return dlsym(dlopen(OPH_OPENCL_LOADER, RTLD_NOW | RTLD_LOCAL), name);
}

/* Lets go of those that their ops have released. Their work is done by then. */
static cl_int finish(bool only_released)
{
    cl_int first = CL_SUCCESS;
    for (struct queue **link = &queues, *queue; (queue = *link);) {
        cl_uint refs = 0;
        oph_cl.GetCommandQueueInfo(queue->handle, CL_QUEUE_REFERENCE_COUNT, sizeof refs, &refs,
                                   NULL);
        cl_int code = refs == 1 || !only_released ? oph_cl.Finish(queue->handle) : CL_SUCCESS;
        first = first ?: code;
        if (refs != 1) {
            link = &queue->next;
            continue;
        }
        oph_cl.ReleaseCommandQueue(queue->handle);
        *link = queue->next;
        free(queue);
    }
    return first;
}

/* An op on the CPU may use OpenCL for itself, and then there is nothing to note. */
static cl_command_queue note(cl_command_queue handle, cl_int *out_code)
{
    if (!handle || !oph_cl.RetainCommandQueue)
        return handle;
    struct queue *queue = malloc(sizeof *queue);
    if (!queue) {
        oph_cl.ReleaseCommandQueue(handle);
        *(out_code ?: &(cl_int){0}) = CL_OUT_OF_HOST_MEMORY;
        return NULL;
    }
    oph_cl.RetainCommandQueue(handle);
    pthread_mutex_lock(&lock);
    finish(true);
    *queue = (struct queue){queues, handle};
    queues = queue;
    pthread_mutex_unlock(&lock);
    return handle;
}

EXPORTED cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                               cl_command_queue_properties properties,
                                               cl_int *out_code)
{
    __typeof__(clCreateCommandQueue) *create = real(__func__);
    return note(create(context, device, properties, out_code), out_code);
}

EXPORTED cl_command_queue clCreateCommandQueueWithProperties(cl_context context,
                                                             cl_device_id device,
                                                             const cl_ulong *properties,
                                                             cl_int *out_code)
{
    __typeof__(clCreateCommandQueueWithProperties) *create = real(__func__);
    return note(create(context, device, properties, out_code), out_code);
}

cl_int oph_opencl_finish_queues(void)
{
    pthread_mutex_lock(&lock);
    cl_int code = finish(false);
    pthread_mutex_unlock(&lock);
    return code;
}
