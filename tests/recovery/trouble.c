/* Ops that count their runs, wait, hang and crash. Their number comes from a data file, so a new
 * version needs no compiler. */
#include "trouble.h"

#include <fcntl.h>
#include <ophost/op.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define OP(name)                                                                                   \
    __attribute__((visibility("default"))) int name(oph_context *ctx, const oph_tensor *x,         \
                                                    const oph_tensor *board, oph_tensor *y)
#define ARGUMENT (*(const int64_t *)x->data)

__attribute__((constructor)) static void on_load(void)
{
    int fd = open(STARTS_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd >= 0) {
        dprintf(fd, "%d\n", getpid());
        close(fd);
    }
    if (access(CRASH_FILE, F_OK) == 0)
        abort();
    char go[32];
    snprintf(go, sizeof go, "go-%d", getpid());
    while (access(HOLD_FILE, F_OK) == 0 && access(go, F_OK) != 0)
        usleep(1000);
}

OP(tally)
{
    struct board *shared = board->data;
    shared->runs[ARGUMENT % MAX_TALLIED]++;
    shared->pid = getpid();
    size_t size;
    const char *digits = oph_data(ctx, "number", &size);
    int64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number * 10 + digits[i] - '0';
    *(int64_t *)y->data = number << NUMBER_SHIFT | ARGUMENT;
    return 0;
}

/* Does its work, and then waits for the gate to open. */
OP(hold)
{
    struct board *shared = board->data;
    tally(ctx, x, board, y);
    shared->n_held++;
    while (!shared->is_open)
        usleep(500);
    return 0;
}

OP(nap_ms)
{
    usleep((useconds_t)ARGUMENT * 1000);
    return tally(ctx, x, board, y);
}

/* The state of `count`. */
__attribute__((visibility("default"))) void *counter_new(__attribute__((unused)) oph_context *ctx)
{
    return calloc(1, sizeof(int64_t));
}

__attribute__((visibility("default"))) void counter_free(void *counter)
{
    free(counter);
}

/* Its number is how many calls its state has seen. */
OP(count)
{
    if (ARGUMENT == COUNT_AND_HOLD)
        hold(ctx, x, board, y);
    else
        tally(ctx, x, board, y);
    *(int64_t *)y->data = ++*(int64_t *)oph_state(ctx) << NUMBER_SHIFT | ARGUMENT;
    return 0;
}

static volatile int forever = 1;

OP(spin)
{
    tally(ctx, x, board, y);
    ((struct board *)board->data)->n_held++;
    while (forever)
        continue;
    return 0;
}

static void segfault(void)
{
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
}

/* Unless this is the thread that the op was called on. */
static void segfault_elsewhere(void *caller, __attribute__((unused)) int64_t begin,
                               __attribute__((unused)) int64_t end)
{
    if (!pthread_equal(*(pthread_t *)caller, pthread_self()))
        segfault();
    usleep(1000);
}

static int descend(const volatile char *above)
{
    volatile char room[1024] = {*above};
    return forever ? descend(room) + room[1] : 0;
}

static void hog_memory(void)
{
    const size_t step = (size_t)1 << 20;
    for (int i = 0; i < 1024; i++) {
        volatile char *bytes =
            mmap(NULL, step, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t at = 0; at < step; at += 4096)
            bytes[at] = 1;
    }
    while (forever)
        continue;
}

OP(crash)
{
    tally(ctx, x, board, y);
    pthread_t self = pthread_self();
    switch ((enum crash)ARGUMENT) {
    case NO_CRASH:
        return 0;
    case CRASH_ABORT:
        fputs("last words\n", stderr);
        abort();
    case CRASH_EXIT:
        exit(0);
    case CRASH_QUICK_EXIT:
        _exit(3);
    case CRASH_STACK:
        return descend("");
    case CRASH_MEMORY:
        hog_memory();
        break;
    case CRASH_IN_POOL:
        while (forever)
            oph_parallel_for(ctx, 64, 1, segfault_elsewhere, &self);
        break;
    case CRASH_THREAD_EXIT:
        pthread_exit(NULL);
    case CRASH_CLOSING_FDS:
        closefrom(3);
        while (forever)
            continue;
        break;
    case CRASH_LEAVING_A_CHILD: /* which keeps every socket open */
        if (fork() == 0)
            pause();
        break;
    case CRASH_SEGFAULT:
        break;
    }
    segfault();
    return 0;
}
