/* Starts daemons and makes simple calls, for tests. A failure of any of these fails the test. */
#ifndef TEST_DAEMON_H
#define TEST_DAEMON_H

#include "support/test.h"

#include <jansson.h>
#include <ophost/ophost.h>

/* A built plugin, named "testing": see ops/ophost.yaml. */
#define TEST_OPS TEST_BUILD_DIR "/tests/testing"

/* A daemon at test_address() that logs to daemon.log. flags end in NULL. Returns once it listens.
 */
pid_t test_daemon_start(const char *const *flags);
#define START_DAEMON(...) test_daemon_start((const char *const[]){__VA_ARGS__, NULL})
/* Sends the signal, and gives the exit status. */
int test_daemon_stop(pid_t daemon, int signal_number);
const char *test_address(void);

/* What these give is freed when the test ends, but for a connection that it has disconnected with
 * test_disconnect. */
oph_connection *test_connect(void);
oph_connection *test_connect_private(const char *plugins);
void test_disconnect(oph_connection *connection);
oph_op *test_bind(oph_connection *connection, const char *name);
oph_tensor *test_shared(oph_connection *connection, oph_dtype dtype, int32_t ndim,
                        const int64_t *shape);
json_t *test_status(oph_connection *connection);
json_t *test_parse(char *json); /* consumes it */

#define SHAPE(...)                                                                                 \
    (int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / 8), (int64_t[])                                   \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define INPUTS(...)                                                                                \
    (const oph_tensor *const[]){__VA_ARGS__},                                                      \
        sizeof((const oph_tensor *const[]){__VA_ARGS__}) / sizeof(void *)

/* For ops of the form int64[] -> int64[]. options may be NULL. */
oph_status test_call(oph_op *op, int64_t argument, int64_t *out_result,
                     const oph_call_options *options, oph_error *err);
int64_t test_result(oph_op *op, int64_t argument);

/* The entries of /proc/PID/fd. */
int test_count_fds(pid_t pid);

#endif
