/* Sets up the plugin of attempts.c and daemons that serve it. */
#ifndef TEST_SANDBOX_TRIAL_H
#define TEST_SANDBOX_TRIAL_H

#include "support/daemon.h"

#define SCALAR_SCHEMA "inputs: {x: \"int64[]\"}, outputs: {y: \"int64[]\"}"

/* Writes ops/attempts, and a file private/secret that no plugin declares. */
void write_attempts(void);

/* A daemon on ops/, and a connection to it. */
struct trial {
    pid_t daemon;
    oph_connection *connection;
};

struct trial trial_start(const char *mode);
void trial_stop(struct trial trial);

/* Gives 0, or the errno that the op met. */
int attempt(oph_connection *connection, const char *what, const char *target);

/* Whether status has the feature under "in_force" or under "lacking". */
bool sandbox_lists(oph_connection *connection, const char *key, const char *feature);

/* True, with a visible skip, on a kernel that lacks a part of the sandbox. */
bool skips_for_kernel(oph_connection *connection);

#endif
