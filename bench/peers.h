/* What a call is compared with: another process that echoes a message of a request's size. */
#ifndef BENCH_PEERS_H
#define BENCH_PEERS_H

#include "measure.h"

#include <sys/types.h>

#define PIPELINE_DEPTH 32

struct peer {
    struct subject subject;
    pid_t pid;
    int socket;
    struct mailbox *mailbox;
    uint64_t number;
};

/* Both ends spin on shared memory, each pinned to a CPU of its own until the peer is stopped. */
void peer_start_spinning(struct peer *peer);
/* The same with PIPELINE_DEPTH messages in flight. The peer takes a step of `work` for each. */
void peer_start_pipelined(struct peer *peer, struct subject work);
/* Both ends block on a Unix socket. */
void peer_start_socket(struct peer *peer);
void peer_stop(struct peer *peer);

/* A child that dies with us. 0 in the child. */
pid_t fork_child(void);
/* The same for a program, whose errors go to the file "log". */
pid_t start_program(const char *const *argv);
void end_child(pid_t pid);

#endif
