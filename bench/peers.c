/* The spin floor and the socket round trip. */
#include "peers.h"

#include "protocol/spin.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* With its number, as many bytes as a request for three vectors. */
#define MESSAGE_WORDS 7
#define MAILBOXES_BYTES (PIPELINE_DEPTH * sizeof(struct mailbox))

struct mailbox {
    OPH_OWN_LINES _Atomic uint64_t posted;
    uint64_t words[MESSAGE_WORDS];
    OPH_OWN_LINES _Atomic uint64_t answered;
    uint64_t sum;
};

pid_t fork_child(void)
{
    pid_t pid = fork();
    INSIST(pid >= 0, "cannot fork");
    if (pid == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    return pid;
}

void end_child(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static void await(_Atomic uint64_t *word, uint64_t number)
{
    while (atomic_load_explicit(word, memory_order_acquire) != number)
        oph_cpu_relax();
}

static inline void post(struct mailbox *mailbox, uint64_t number)
{
    for (size_t i = 0; i < MESSAGE_WORDS; i++)
        mailbox->words[i] = number;
    atomic_store_explicit(&mailbox->posted, number, memory_order_release);
}

static inline void answer(struct mailbox *mailbox, uint64_t number)
{
    await(&mailbox->posted, number);
    uint64_t sum = 0;
    for (size_t i = 0; i < MESSAGE_WORDS; i++)
        sum += mailbox->words[i];
    mailbox->sum = sum;
    atomic_store_explicit(&mailbox->answered, number, memory_order_release);
}

static inline void collect(struct mailbox *mailbox, uint64_t number)
{
    await(&mailbox->answered, number);
    INSIST(mailbox->sum == number * MESSAGE_WORDS, "the spinning peer answered wrongly");
}

static void spin_step(void *state)
{
    struct peer *peer = state;
    uint64_t number = ++peer->number;
    post(peer->mailbox, number);
    collect(peer->mailbox, number);
}

static void pipelined_step(void *state)
{
    struct peer *peer = state;
    uint64_t number = ++peer->number;
    struct mailbox *mailbox = &peer->mailbox[number % PIPELINE_DEPTH];
    if (number > PIPELINE_DEPTH)
        collect(mailbox, number - PIPELINE_DEPTH);
    post(mailbox, number);
}

static void fork_spinner(struct peer *peer, void (*step)(void *state))
{
    struct mailbox *mailboxes =
        mmap(NULL, MAILBOXES_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    INSIST(mailboxes != MAP_FAILED, "cannot map a mailbox");
    use_cpu(1);
    *peer = (struct peer){{step, peer}, fork_child(), -1, mailboxes, 0};
    if (peer->pid)
        use_cpu(0);
}

void peer_start_spinning(struct peer *peer)
{
    fork_spinner(peer, spin_step);
    for (uint64_t number = 1; peer->pid == 0; number++)
        answer(peer->mailbox, number);
}

void peer_start_pipelined(struct peer *peer, struct subject work)
{
    fork_spinner(peer, pipelined_step);
    for (uint64_t number = 1; peer->pid == 0; number++) {
        answer(&peer->mailbox[number % PIPELINE_DEPTH], number);
        work.step(work.state);
    }
}

static void socket_step(void *state)
{
    struct peer *peer = state;
    uint64_t message[1 + MESSAGE_WORDS] = {++peer->number}, answer = 0;
    INSIST(write(peer->socket, message, sizeof message) == sizeof message &&
               read(peer->socket, &answer, sizeof answer) == sizeof answer &&
               answer == peer->number,
           "the socket's peer answered wrongly");
}

void peer_start_socket(struct peer *peer)
{
    int ends[2];
    INSIST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "cannot make sockets");
    *peer = (struct peer){{socket_step, peer}, fork_child(), ends[0], NULL, 0};
    for (uint64_t message[1 + MESSAGE_WORDS]; peer->pid == 0;)
        if (read(ends[1], message, sizeof message) <= 0 || write(ends[1], message, 8) <= 0)
            _exit(0);
    close(ends[1]);
}

void peer_stop(struct peer *peer)
{
    end_child(peer->pid);
    oph_closep(&peer->socket);
    if (peer->mailbox) {
        munmap(peer->mailbox, MAILBOXES_BYTES);
        use_cpu(-1);
    }
}

pid_t start_program(const char *const *argv)
{
    pid_t pid = fork_child();
    if (pid == 0) {
        dup2(open("log", O_WRONLY | O_CREAT | O_APPEND, 0644), STDERR_FILENO);
        execvp(argv[0], (char *const *)argv);
        _exit(127);
    }
    return pid;
}
