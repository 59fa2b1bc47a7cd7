/* Has a builder do one job, for the commands that need no daemon. */
#ifndef OPH_CLI_BUILDER_JOB_H
#define OPH_CLI_BUILDER_JOB_H

#include "protocol/message.h"

/* daemon/builder/contract.h has the requests. Borrows fd. An error in the reply is returned. */
OPH_MUST_CHECK oph_status oph_builder_ask(struct oph_writer *request, int fd,
                                          struct oph_message *reply, oph_error *err);

#endif
