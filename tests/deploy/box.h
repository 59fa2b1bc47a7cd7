/* What a container engine or systemd sets up around a process: PID, mount, IPC and network
 * namespaces, a read-only root, a 64 MiB /dev/shm, and a user with no privileges. The root holds
 * this build in /usr/local, and the machine's own programs and libraries. */
#ifndef TEST_BOX_H
#define TEST_BOX_H

#include "support/test.h"

#define BOX_ROOT "root" /* in the test's folder */

struct box {
    uid_t user;
    gid_t group, extra_group; /* the second may be 0, for none */
    const char *variables[16];
    struct box_mount {
        const char *from, *to;
        unsigned long flags; /* MS_RDONLY, MS_NOEXEC */
    } mounts[12];
    const char *proc_options;
    const char *log; /* takes stdout and stderr, unless it is NULL */
};

/* Makes BOX_ROOT. False, with a visible skip, where namespaces are not allowed. */
bool box_prepare(void);

void box_setenv(struct box *box, const char *assignment);
void box_mount(struct box *box, const char *from, const char *to, unsigned long flags);
/* Makes a folder to mount, unless it exists, and gives its path. */
const char *box_volume(const char *path, uid_t user, gid_t group, mode_t mode);

/* Like fork. The child is PID 1 in the box, and still root. */
pid_t box_fork(const struct box *box);
void box_become_user(const struct box *box);
__attribute__((noreturn)) void box_exec(const char *const *argv);

/* All three in turn. argv ends in NULL. */
pid_t box_spawn(const struct box *box, const char *const *argv);
/* Both streams come back as `out` and as `err`. */
struct test_run box_run(struct box box, const char *const *argv);
#define BOX_RUN(box, ...) box_run(box, (const char *const[]){__VA_ARGS__, NULL})

/* Runs a function of the test as the box's user. It and the test take turns: the test goes on when
 * the guest calls guest_yield, and the guest when the test calls guest_resume or guest_finish. */
struct guest {
    pid_t pid;
    int socket;
};
struct guest guest_start(const struct box *box, void (*body)(void));
void guest_yield(void);
void guest_resume(struct guest guest);
void guest_finish(struct guest guest);

/* A fork into the PID namespace that `path` names, or into a new one if it is NULL. */
pid_t fork_into(const char *path);

#endif
