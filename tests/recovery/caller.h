/* Calls an op of the form (int64[], perhaps a board) -> int64[], in either of the two ways. */
#ifndef TEST_CALLER_H
#define TEST_CALLER_H

#include "support/daemon.h"
#include "trouble.h"

#include <pthread.h>

enum way {
    EXECUTE,
    SUBMIT,
    N_WAYS
};

/* Runs the body once for each way, as WAY. */
#define TEST_BOTH_WAYS(name) TEST_EACH(name, N_WAYS)
#define WAY ((enum way)(_i % N_WAYS))

struct caller {
    oph_op *op;
    enum way way;
    const oph_tensor *board; /* or NULL */
    double timeout_s;

    /* Of its last call. */
    int64_t argument, result;
    oph_status status;
    oph_error err;
    char version[OPH_VERSION_SIZE];
    pthread_t thread;
};

/* A cleared board in the connection's shared memory. */
const oph_tensor *board_new(oph_connection *connection);
#define BOARD(tensor) ((struct board *)(tensor)->data)

struct caller caller_new(oph_connection *connection, const char *op, enum way way,
                         const oph_tensor *board);

oph_status call(struct caller *caller, int64_t argument);
/* The call must succeed. Gives the number of the version that served it. */
int64_t call_for_number(struct caller *caller, int64_t argument);
/* Calls until that number serves. No call may fail. */
void call_until_number(struct caller *caller, int64_t number);

/* On a thread of its own. */
void call_begin(struct caller *caller, int64_t argument);
oph_status call_end(struct caller *caller);

/* Whatever its way. The call ends with call_collect, which fills in the caller. */
oph_call *call_submit(struct caller *caller, int64_t argument);
oph_status call_collect(struct caller *caller, oph_call *submitted);

/* The caller's last call must have succeeded. */
int64_t number_of(const struct caller *caller);

#define REQUIRE_FAILURE(caller, expression, expected, part)                                        \
    do {                                                                                           \
        oph_status got_ = (expression);                                                            \
        REQUIRE(got_ == (expected), "%s gave %s, expected %s: %s", #expression,                    \
                oph_status_name(got_), oph_status_name(expected),                                  \
                got_ ? (caller).err.message : "");                                                 \
        REQUIRE_CONTAINS((caller).err.message, part);                                              \
    } while (0)

#endif
