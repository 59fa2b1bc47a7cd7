/* Starts and ends the daemon's children, and passes on what they print. */
#ifndef OPH_CHILD_H
#define OPH_CHILD_H

#include "channel.h"
#include "server.h"

struct oph_exit {
    int status, signal;
    const char *last_line; /* that it printed, or "" */
    bool line_is_recent;
};

struct oph_child_options {
    const char *program; /* under the prefix */
    const char *label;   /* marks its lines in the log, and shows in ps */
    oph_channel_handler on_message;
    /* After its last message. The child is freed when this returns, and a pass follows. */
    void (*on_exit)(void *owner, const struct oph_exit *exit);
    void *owner;
};

struct oph_child {
    uv_process_t process;
    struct oph_channel *channel;
    struct oph_child_options options;
    struct oph_output *output;
};

OPH_MUST_CHECK oph_status oph_child_start(const struct oph_child_options *options,
                                          struct oph_child **out_child, oph_error *err);
/* With its whole process group. */
void oph_child_kill(const struct oph_child *child);
size_t oph_child_count(void);
/* As a container's first process, the daemon inherits all that lose their parent there. */
void oph_child_reap_orphans(void);

/* "was killed by SIGSEGV (Segmentation fault)" and the like. The caller frees it. */
char *oph_exit_describe(const struct oph_exit *exit);

#endif
