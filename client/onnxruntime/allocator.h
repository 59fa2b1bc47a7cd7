/* The allocator that puts the tensors of a run in a client's shared memory. */
#ifndef OPH_ORT_ALLOCATOR_H
#define OPH_ORT_ALLOCATOR_H

#include "client.h"

/* Makes it the process's allocator for the CPU, and has sessions with these options use that. */
OPH_MUST_CHECK oph_status oph_ort_allocator_install(struct oph_ort_client *client,
                                                    OrtSessionOptions *options, oph_error *err);

/* Refuses a session that has got another allocator, as it does if one was installed since. */
OPH_MUST_CHECK oph_status oph_ort_allocator_check(const struct oph_ort_client *client,
                                                  const OrtKernelInfo *info, oph_error *err);

#endif
