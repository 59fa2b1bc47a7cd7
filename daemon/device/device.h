/* The interface that a worker runs every compute through. */
#ifndef OPH_DEVICE_H
#define OPH_DEVICE_H

#include "protocol/device.h"
#include "protocol/launch.h"

/* A queue of work. All zero is the CPU's. One thread at a time uses it. */
struct oph_stream {
    const struct oph_open_device *device;
    void *handle;      /* what an op gets */
    void *last_launch; /* the back end's, until the next wait */
};

/* It lasts as long as the process. */
struct oph_open_device {
    const struct oph_device_ops *ops;
    oph_device id;
    /* A buffer can lie over the host's memory, and both sides then see each other's writes. */
    bool shares_memory;
    struct oph_stream stream; /* of the ops that take turns */
    const void *own;          /* the back end's */
};

struct oph_device_facts {
    char model[256];
    char target[512]; /* changes with whatever a build for the device depends on */
    uint64_t memory_bytes;
};

/* Any lane's thread may call these. Errors are OPH_UNAVAILABLE for no driver or no such device,
 * OPH_LIMIT_EXCEEDED for no memory, and OPH_OP_CRASHED when the device is of no more use to this
 * process. */
struct oph_device_ops {
    /* Optional: makes the device current on this thread. */
    oph_status (*activate)(const struct oph_open_device *device, oph_error *err);
    /* Waits for the stream's work, and collects its asynchronous errors. */
    oph_status (*wait)(struct oph_stream *stream, oph_error *err);

    /* The CPU has none of the rest. */
    oph_status (*count)(int *out_count, oph_error *err);
    oph_status (*describe)(int number, struct oph_device_facts *out_facts, oph_error *err);
    oph_status (*open)(struct oph_open_device *device, oph_error *err);
    /* As `wait`, and for every other stream in this process too. */
    oph_status (*wait_for_all)(struct oph_stream *stream, oph_error *err);
    oph_status (*stream_open)(struct oph_stream *stream, oph_error *err);
    void (*stream_close)(struct oph_stream *stream);

    /* `over` is NULL, unless the device shares memory. No size is 0. */
    oph_status (*buffer_new)(const struct oph_open_device *device, void *over, size_t size_bytes,
                             void **out_buffer, oph_error *err);
    void (*buffer_free)(void *buffer);
    /* These three only queue, so the host's memory stays borrowed until the next wait. An element
     * has a power of two bytes, up to 16. */
    oph_status (*upload)(struct oph_stream *stream, void *buffer, const void *host,
                         size_t size_bytes, oph_error *err);
    oph_status (*download)(struct oph_stream *stream, void *host, void *buffer, size_t size_bytes,
                           oph_error *err);
    oph_status (*fill)(struct oph_stream *stream, void *buffer, size_t size_bytes,
                       const void *element, size_t element_bytes, oph_error *err);

    /* From what the builder made. A program is never freed, and one thread at a time uses a kernel.
     */
    oph_status (*program_load)(const struct oph_open_device *device, const void *bytes,
                               size_t size_bytes, void **out_program, oph_error *err);
    oph_status (*kernel_new)(void *program, const char *name, void **out_kernel, oph_error *err);
    void (*kernel_free)(void *kernel);
    /* Only queues. The addresses are those that libffi would take. The grid is not empty. */
    oph_status (*launch)(struct oph_stream *stream, void *kernel, struct oph_launch launch,
                         size_t n_args, const size_t *sizes, void **addresses, oph_error *err);
};

extern const struct oph_device_ops oph_cpu_ops, oph_cuda_ops, oph_opencl_ops;

/* For a kind that is valid. */
const struct oph_device_ops *oph_device_ops_of(int kind);

/* Opens it once, and leaves it current. Only on the thread that loads entries. */
OPH_MUST_CHECK oph_status oph_device_open(oph_device id, struct oph_open_device **out_device,
                                          oph_error *err);

static inline oph_status oph_device_activate(const struct oph_open_device *device, oph_error *err)
{
    return device->ops->activate ? device->ops->activate(device, err) : OPH_OK;
}

/* Puts this thread's floating-point mode back to the default. */
void oph_cpu_reset_float_mode(void);
/* Waits until this thread's streaming stores can be seen by other CPUs. */
void oph_cpu_flush_stores(void);

#endif
