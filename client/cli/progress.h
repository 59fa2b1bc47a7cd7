/* Shows on a terminal what is being built, once a wait has lasted a second. */
#ifndef OPH_CLI_PROGRESS_H
#define OPH_CLI_PROGRESS_H

#include "command.h"

#include <pthread.h>

struct oph_progress {
    oph_connection *connection; /* whose daemon says what it builds; or NULL */
    const char *subject;        /* without one, what is built */
    bool has_thread;
    int stop_fd;
    pthread_t thread;
};

void oph_progress_init(struct oph_progress *progress);
/* Leaves no trace on the terminal. */
void oph_progress_fini(struct oph_progress *progress);

/* To the end of the scope, in which nothing else may be printed. */
#define OPH_PROGRESS(...)                                                                          \
    OPH_AUTO(oph_progress_fini) struct oph_progress progress_ = {.connection = __VA_ARGS__};       \
    oph_progress_init(&progress_)

#endif
