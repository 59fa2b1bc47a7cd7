/* A connection's use of one GPU: its heap there, and a stream for the library's own copies. */
#ifndef OPH_CLIENT_GPU_H
#define OPH_CLIENT_GPU_H

#include "connection.h"
#include "protocol/cuda_driver.h"

/* It lasts as long as the connection, whose lock guards the heap. */
struct oph_gpu_use {
    struct oph_gpu_use *next;
    const struct oph_gpu *gpu;
    oph_cu_stream stream;
    struct oph_heap heap;
};

static inline bool oph_is_on_gpu(const oph_tensor *tensor)
{
    return tensor->device.device_type == OPH_DEVICE_CUDA;
}

/* None of these may be called with the connection's lock. The first loads the driver. */

OPH_MUST_CHECK oph_status oph_gpu_use(oph_connection *connection, int number,
                                      struct oph_gpu_use **out_use, oph_error *err);
void oph_gpu_uses_free(oph_connection *connection);

/* Tells the caller's streams apart, for a block's `user`. */
uint64_t oph_gpu_stream_key(void *stream);

/* Waits for the work that is on the caller's stream now. Refuses one that is being captured. */
OPH_MUST_CHECK oph_status oph_gpu_await(oph_connection *connection, struct oph_gpu_use *use,
                                        void *stream, uint64_t deadline_ns, oph_error *err);

/* Dense memory, for a copy. */
struct oph_dense {
    void *data;
    size_t size_bytes;
    bool is_on_gpu, is_fortran;
};

/* As oph_layout_copy, for a tensor on the GPU. It only queues: oph_gpu_finish must follow, also
 * after an error. */
OPH_MUST_CHECK oph_status oph_gpu_copy(struct oph_gpu_use *use, const oph_tensor *tensor,
                                       struct oph_dense dense, bool scatter, oph_error *err);
/* Gives `status`, unless that is OPH_OK and a copy failed. */
OPH_MUST_CHECK oph_status oph_gpu_finish(struct oph_gpu_use *use, oph_status status,
                                         oph_error *err);

/* The PTX of the kernel that copies views, for a test to assemble. */
const char *oph_gpu_copier_text(void);

/* False where the memory has no legacy IPC handle. May be called with the lock. */
bool oph_gpu_lend(const struct oph_gpu_use *use, const char *data, size_t size_bytes,
                  struct oph_cu_ipc_handle *out_handle, size_t *out_offset);

#endif
