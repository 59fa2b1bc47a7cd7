/* Threads that call one op without end, in both ways. The test fails if a call does, if one is
 * served by an older number than a call that ended before it began, or if a result's number and
 * its reported version disagree. */
#ifndef TEST_TRAFFIC_H
#define TEST_TRAFFIC_H

#include "caller.h"

struct traffic;

/* board may be NULL. Returns once every thread has been served. */
struct traffic *traffic_start(oph_connection *connection, const char *op, const oph_tensor *board);
/* Until every thread has been served by that number. Gives its version. */
const char *traffic_await(struct traffic *traffic, int64_t number);
/* Gives the highest number seen. */
int64_t traffic_stop(struct traffic *traffic);

#endif
