/* Runs a compiler or pkg-config, with no shell, under the job's limits. */
#ifndef OPH_BUILDER_COMMAND_H
#define OPH_BUILDER_COMMAND_H

#include "job_limits.h"
#include "words.h"

struct oph_command {
    struct oph_words arguments;
    const char *folder;  /* to run in */
    const char *scratch; /* for its temporary files, or NULL */
    bool only_stdout;    /* else the output has stderr too */
    int devices;         /* the kinds whose drivers it loads */
};

struct oph_outcome {
    bool succeeded;
    const char *output; /* its start, when it is long */
};

/* An exit status other than 0 is an outcome; a missing program or a broken time limit is an error.
 * Every process that the command started is dead on return, and also when the builder is killed. */
OPH_MUST_CHECK oph_status oph_command_run(const struct oph_command *command,
                                          const struct oph_limits *limits,
                                          struct oph_outcome *out_outcome, oph_error *err);

#endif
