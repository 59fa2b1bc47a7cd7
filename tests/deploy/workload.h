/* A plugin that comes as source, and what a client does with it, for every kind of deployment. */
#ifndef TEST_WORKLOAD_H
#define TEST_WORKLOAD_H

#include "support/daemon.h"

/* The manifest of a plugin whose op `number` returns that C expression. See workload.c for the rest
 * of its ops. */
const char *workload_manifest(const char *number);

/* To $OPHOST_ADDRESS. It lasts as long as the process, as a guest's does. */
oph_connection *workload_connect(void);
int64_t workload_number(oph_connection *connection);

/* Calls, a crash and a deadline, with their reports and the recovery from them. */
void workload_run(oph_connection *connection);

/* A call that has started, and runs until it is released. */
struct held {
    oph_call *call;
    _Atomic int32_t *flags;
};
struct held workload_hold(oph_connection *connection);
oph_status workload_release(struct held held, oph_error *err);

void await_log(const char *part); /* in daemon.log */

#endif
