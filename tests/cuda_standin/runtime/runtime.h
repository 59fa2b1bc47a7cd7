/* What the two parts of the stand-in runtime share. Its error codes are the driver's, and a few. */
#ifndef STANDIN_RUNTIME_H
#define STANDIN_RUNTIME_H

#include "common.h"

enum {
    INVALID_CONFIGURATION = 9,
    INVALID_DIRECTION = 21,
    INVALID_FUNCTION = 98
};

/* Keeps the thread's current context, or else makes device 0's current. */
oph_cu_result runtime_enter(void);
/* Notes a failure for cudaGetLastError, and passes the result on. */
oph_cu_result runtime_note(oph_cu_result result);

#define FORWARD(call) runtime_note(runtime_enter() ?: (call))

#endif
