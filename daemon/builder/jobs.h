/* The jobs of contract.h. */
#ifndef OPH_BUILDER_JOBS_H
#define OPH_BUILDER_JOBS_H

#include "protocol/message.h"

/* Does what the request asks, and writes the reply but for its error. The caller owns *out_pin,
 * which stays as it is unless the reply carries an fd. */
OPH_MUST_CHECK oph_status oph_job_run(const struct oph_message *request, struct oph_writer *reply,
                                      int *out_pin, oph_error *err);

#endif
