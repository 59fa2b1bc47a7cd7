/* Runs builders, a bounded number at a time. */
#ifndef OPH_JOB_H
#define OPH_JOB_H

#include "protocol/message.h"

struct oph_job;

/* The one kind of job that a tracer does, and not a builder. */
#define OPH_JOB_TRACE "trace"

/* Called once, unless the job is cancelled, and never from inside oph_job_start. A builder that
 * died or could not start gives a reply with only an error. The job is gone afterwards. */
typedef void (*oph_job_handler)(void *owner, struct oph_message *reply);

/* `kind` and the fields in `request` are those of the builder's contract; the limits are added
 * here. Takes the writer's contents, and borrows fd, which may be -1. */
struct oph_job *oph_job_start(const char *kind, struct oph_writer *request, int fd,
                              oph_job_handler handler, void *owner);
/* Takes NULL. */
void oph_job_cancel(struct oph_job *job);

#endif
