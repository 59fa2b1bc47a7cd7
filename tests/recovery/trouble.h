/* What the tests and the ops in trouble.c agree on. */
#ifndef TEST_TROUBLE_H
#define TEST_TROUBLE_H

#include <stdatomic.h>
#include <stdint.h>

#define MAX_TALLIED 65536

/* Lies in a shared tensor, so what an op records there outlasts its worker. */
struct board {
    _Atomic int64_t n_held; /* calls that have reached the gate */
    _Atomic int64_t pid;    /* of the last call's worker */
    _Atomic int64_t is_open;
    _Atomic uint8_t runs[MAX_TALLIED]; /* for each argument */
};

enum crash {
    NO_CRASH,
    CRASH_SEGFAULT,
    CRASH_ABORT,
    CRASH_EXIT,
    CRASH_QUICK_EXIT,
    CRASH_STACK,
    CRASH_MEMORY,
    CRASH_IN_POOL,
    CRASH_THREAD_EXIT,
    CRASH_CLOSING_FDS,
    CRASH_LEAVING_A_CHILD
};

/* The argument that makes `count` wait for the gate. */
#define COUNT_AND_HOLD 999

/* A result has the version's number above the argument. */
#define NUMBER_SHIFT 32

/* Files in the test's folder, which the library's constructor looks at. It adds its pid to
 * STARTS_FILE, aborts if CRASH_FILE exists, and waits while HOLD_FILE does and "go-PID" does not.
 */
#define STARTS_FILE "starts"
#define CRASH_FILE "crash-at-load"
#define HOLD_FILE "hold-at-load"

#endif
