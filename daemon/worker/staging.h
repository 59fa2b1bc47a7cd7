/* Brings a call's tensors to a device other than the CPU, and its results back. Each lane keeps a
 * stream, buffers and kernels for each device that it has used. */
#ifndef OPH_WORKER_STAGING_H
#define OPH_WORKER_STAGING_H

#include "frame.h"

/* After a failure that no wait follows. A fault between calls makes all of a CUDA context's
 * functions fail, until the worker is replaced. */
void oph_staging_die_if_lost(struct oph_open_device *device);

/* Activates the entry's device, and sets frame->stream. Comes before any of the op's code. */
OPH_MUST_CHECK oph_status oph_staging_begin(struct oph_frame *frame, oph_error *err);

/* Points each tensor's data at the device's memory, and queues the copies of the inputs. Whatever
 * the result, oph_staging_end follows. */
OPH_MUST_CHECK oph_status oph_staging_place(struct oph_frame *frame, oph_error *err);
OPH_MUST_CHECK oph_status oph_staging_scratch(struct oph_frame *frame, void **out_buffer,
                                              oph_error *err);
/* Queues the filling of a placed tensor with one element. */
OPH_MUST_CHECK oph_status oph_staging_fill(struct oph_frame *frame, const oph_tensor *tensor,
                                           const void *element, oph_error *err);
/* Waits for all that the three above have queued. */
OPH_MUST_CHECK oph_status oph_staging_settle(struct oph_frame *frame, oph_error *err);
/* Waits for all that is queued on the stream, and copies. */
OPH_MUST_CHECK oph_status oph_staging_read(struct oph_frame *frame, void *host, void *buffer,
                                           size_t size_bytes, oph_error *err);
/* The other way, and waits for it. */
OPH_MUST_CHECK oph_status oph_staging_write(struct oph_frame *frame, void *buffer, void *host,
                                            size_t size_bytes, oph_error *err);
/* One more buffer for the op, until oph_staging_end. */
OPH_MUST_CHECK oph_status oph_staging_take(struct oph_frame *frame, size_t size_bytes,
                                           void **out_buffer, oph_error *err);
/* These two only queue, and the wait after the op is for them. */
OPH_MUST_CHECK oph_status oph_staging_clear(struct oph_frame *frame, void *buffer,
                                            size_t size_bytes, oph_error *err);
OPH_MUST_CHECK oph_status oph_staging_launch(struct oph_frame *frame, const char *name,
                                             struct oph_launch launch, size_t n_args,
                                             const size_t *sizes, void **addresses, oph_error *err);
/* After a call that came to `status`: fetches what a successful op wrote, and lets go of the
 * client's memory. Nothing that was queued here runs afterwards. */
OPH_MUST_CHECK oph_status oph_staging_end(struct oph_frame *frame, oph_status status,
                                          oph_error *err);

/* The kernel of that name in the entry's program, for this lane alone. */
OPH_MUST_CHECK oph_status oph_staging_kernel(struct oph_frame *frame, const char *name,
                                             void **out_kernel, oph_error *err);

void oph_staging_fini(struct oph_frame *frame);

#endif
