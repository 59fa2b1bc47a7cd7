/* Shares a loop's ranges between the caller and whichever helpers wake in time. */
#include "thread_pool.h"

#include "device.h"
#include "protocol/spin.h"

#include <pthread.h>

/* Several each, so that a helper which wakes late still takes a fair share. */
#define RANGES_PER_THREAD 8
#define MAX_SHARES 64
#define JOIN_SPIN_NS (50 * OPH_US)
/* About the cost of a wake-up. Longer gains nothing, and takes CPU time from the model. */
#define LINGER_NS (30 * OPH_US)

struct loop {
    oph_range_function body;
    void *arg;
    uint64_t count, step;
    /* Each thread starts on a share of its own, which its cache may still hold from the last call,
     * and then helps with the others. */
    int n_shares;
    uint64_t share_size;
    _Atomic uint64_t taken[MAX_SHARES];
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t opened, emptied;
    int size, n_started;
    bool busy;
    struct loop *loop; /* while helpers are wanted, or help */
    /* These two change under the lock, and are also spun on. */
    _Atomic int n_wanted, n_helping;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER, .size = 1};

void oph_pool_set_size(int n_threads)
{
    pool.size = n_threads;
}

int oph_pool_size(void)
{
    return pool.size;
}

static void take_ranges(struct loop *loop, int own_share)
{
    for (int i = 0; i < loop->n_shares;) {
        int share = (own_share + i) % loop->n_shares;
        uint64_t offset =
            atomic_fetch_add_explicit(&loop->taken[share], loop->step, memory_order_relaxed);
        uint64_t begin = (uint64_t)share * loop->share_size + offset;
        if (offset >= loop->share_size || begin >= loop->count)
            i++;
        else
            loop->body(loop->arg, (int64_t)begin,
                       (int64_t)OPH_MIN(begin + loop->step, loop->count));
    }
}

/* Loops come in runs. It yields, since the client may need this CPU to make its next call. */
static void linger(void)
{
    uint64_t until = oph_now_ns() + LINGER_NS;
    while (!atomic_load_explicit(&pool.n_wanted, memory_order_relaxed) && oph_now_ns() < until)
        sched_yield();
}

static void *help(void *number)
{
    for (;; linger()) {
        pthread_mutex_lock(&pool.lock);
        while (!pool.n_wanted)
            pthread_cond_wait(&pool.opened, &pool.lock);
        struct loop *loop = pool.loop;
        pool.n_wanted--;
        atomic_fetch_add_explicit(&pool.n_helping, 1, memory_order_relaxed);
        pthread_mutex_unlock(&pool.lock);

        oph_cpu_reset_float_mode();
        take_ranges(loop, (int)(intptr_t)number);
        oph_cpu_flush_stores();

        pthread_mutex_lock(&pool.lock);
        if (atomic_fetch_sub_explicit(&pool.n_helping, 1, memory_order_relaxed) == 1)
            pthread_cond_signal(&pool.emptied);
        pthread_mutex_unlock(&pool.lock);
    }
    return NULL;
}

/* A helper that cannot start only makes the loop slower. */
static bool open_loop(struct loop *loop, int n_helpers)
{
    pthread_mutex_lock(&pool.lock);
    bool ours = !pool.busy;
    if (ours) {
        for (pthread_t thread; pool.n_started < n_helpers; pool.n_started++)
            if (pthread_create(&thread, NULL, help, (void *)(intptr_t)(pool.n_started + 1)) != 0)
                break;
        pool.busy = true;
        pool.loop = loop;
        pool.n_wanted = n_helpers;
    }
    pthread_mutex_unlock(&pool.lock);
    for (int i = 0; ours && i < n_helpers; i++)
        pthread_cond_signal(&pool.opened);
    return ours;
}

static void close_loop(void)
{
    /* The last ranges end about together, sooner than a sleeper would wake. The lock below is what
     * orders the helpers' writes before ours. */
    uint64_t until = oph_now_ns() + JOIN_SPIN_NS;
    while (atomic_load_explicit(&pool.n_helping, memory_order_relaxed) && oph_now_ns() < until)
        oph_cpu_relax();

    pthread_mutex_lock(&pool.lock);
    pool.n_wanted = 0;
    while (atomic_load_explicit(&pool.n_helping, memory_order_relaxed))
        pthread_cond_wait(&pool.emptied, &pool.lock);
    pool.busy = false;
    pthread_mutex_unlock(&pool.lock);
}

static bool share_out(int64_t count, int64_t step, int n_helpers, oph_range_function body,
                      void *arg)
{
    int n_shares = OPH_MIN(n_helpers + 1, MAX_SHARES);
    struct loop loop = {body,
                        arg,
                        (uint64_t)count,
                        (uint64_t)step,
                        n_shares,
                        .share_size = (uint64_t)(((count - 1) / step / n_shares + 1) * step)};
    if (!open_loop(&loop, n_helpers))
        return false;
    take_ranges(&loop, 0);
    close_loop();
    return true;
}

void oph_pool_run(int64_t count, int64_t grain, oph_range_function body, void *arg)
{
    if (count <= 0)
        return;
    int64_t step = OPH_MAX(grain, (count - 1) / ((int64_t)pool.size * RANGES_PER_THREAD) + 1);
    int n_helpers = (int)OPH_MIN(count / step, pool.size) - 1;
    if (n_helpers <= 0 || !share_out(count, step, n_helpers, body, arg))
        body(arg, 0, count);
}
