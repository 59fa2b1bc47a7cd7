/* The calling thread. It knows nothing of the edits, and has no code for reloads or recovery. */
#include "traffic.h"

#include <pthread.h>
#include <stdatomic.h>

static struct {
    pthread_t thread;
    oph_op *op;
    oph_tensor first, second, zeros;
    int64_t shape[2];
    atomic_bool stop, send_zeros; /* relaxed, since they publish nothing else */
    pthread_mutex_t lock;         /* guards seen */
    struct seen seen;
} traffic = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void call_once(const oph_tensor *second)
{
    char version[OPH_VERSION_SIZE];
    oph_tensor *score = NULL;
    oph_error err;
    oph_status status = oph_execute(traffic.op, (const oph_tensor *[]){&traffic.first, second}, 2,
                                    &score, 1, OPH_CALL_OPTIONS(.version = version), &err);

    pthread_mutex_lock(&traffic.lock);
    struct seen *seen = &traffic.seen;
    seen->calls++;
    if (status == OPH_OK) {
        float value = *(float *)score->data;
        CHECK(!oph_streq(version, seen->version) || value == seen->score,
              "version %s gave %g and then %g", version, seen->score, value);
        memcpy(seen->version, version, sizeof version);
        seen->score = value;
        seen->calls_since_failure++;
    } else {
        seen->failures++;
        seen->calls_since_failure = 0;
        seen->error = err;
    }
    pthread_mutex_unlock(&traffic.lock);
    oph_tensor_free(score);
}

static void *keep_calling(void *unused)
{
    while (!atomic_load_explicit(&traffic.stop, memory_order_relaxed)) {
        bool zeros = atomic_exchange_explicit(&traffic.send_zeros, false, memory_order_relaxed);
        call_once(zeros ? &traffic.zeros : &traffic.second);
    }
    return unused;
}

void traffic_start(oph_connection *host, const oph_tensor *embeddings)
{
    const float *rows = embeddings->data;
    int64_t width = embeddings->shape[1];
    float *zeros = calloc((size_t)width, sizeof *zeros);
    CHECK(zeros, "out of memory");
    traffic.shape[0] = 1;
    traffic.shape[1] = width;
    traffic.first = oph_tensor_wrap(rows, OPH_FLOAT32, 2, traffic.shape);
    traffic.second = oph_tensor_wrap(rows + width, OPH_FLOAT32, 2, traffic.shape);
    traffic.zeros = oph_tensor_wrap(zeros, OPH_FLOAT32, 2, traffic.shape);

    oph_error err;
    CHECK_OK(oph_bind(host, "cosine_scores", NULL, 0, &traffic.op, &err));
    call_once(&traffic.second);
    CHECK(pthread_create(&traffic.thread, NULL, keep_calling, NULL) == 0, "cannot start a thread");
}

void traffic_stop(void)
{
    atomic_store_explicit(&traffic.stop, true, memory_order_relaxed);
    pthread_join(traffic.thread, NULL);
    oph_op_free(traffic.op);
    free(traffic.zeros.data);
}

void traffic_look(struct seen *out_seen)
{
    usleep(2000);
    pthread_mutex_lock(&traffic.lock);
    *out_seen = traffic.seen;
    pthread_mutex_unlock(&traffic.lock);
}

void traffic_send_zeros(void)
{
    atomic_store_explicit(&traffic.send_zeros, true, memory_order_relaxed);
}
