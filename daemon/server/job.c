/* The queue of builders' jobs. */
#include "job.h"

#include "child.h"

/* A builder keeps its own time limit; this is for one that is stuck in the kernel or stopped. */
#define OVERTIME_S 5
#define MAX_OTHER_JOBS 8

struct oph_job {
    uv_timer_t timer;
    struct oph_job *next;
    bool compiles, traces;
    struct oph_writer request;
    int fd;
    bool has_fd;
    struct oph_child *child;
    char *failure;
    bool is_late;
    oph_job_handler handler; /* NULL once it has been called or cancelled */
    void *owner;
};

/* Compiles queue apart, so that a slow one never keeps a plugin from being read. */
static struct queue {
    struct oph_job *waiting;
    int n_running;
} queues[2];

static void start_waiting(struct queue *queue);

static void on_reply(void *owner, struct oph_message *reply)
{
    struct oph_job *job = owner;
    if (reply && job->handler)
        oph_steal (&job->handler)(job->owner, reply);
}

static void free_job(struct oph_job *job)
{
    oph_writer_fini(&job->request);
    oph_closep(&job->fd);
    free(job->failure);
    uv_close((uv_handle_t *)&job->timer, oph_free_handle);
}

static void end_job(struct oph_job *job)
{
    if (job->handler) {
        oph_error err;
        oph_error_write(&err, job->is_late ? OPH_BUILD_ERROR : OPH_UNAVAILABLE, "%s", job->failure);
        OPH_WRITER(writer);
        oph_put_error(&writer, &err);
        OPH_MESSAGE(reply);
        oph_need(oph_message_from_writer(&reply, &writer, NULL) == OPH_OK ? job : NULL);
        on_reply(job, &reply);
        oph_advance();
    }
    struct queue *queue = &queues[job->compiles];
    free_job(job);
    queue->n_running--;
    start_waiting(queue);
}

static void on_builder_exit(void *owner, const struct oph_exit *exit)
{
    struct oph_job *job = owner;
    OPH_AUTO_FREE char *how = oph_exit_describe(exit);
    job->failure = job->failure ?: oph_format("the builder %s", how);
    end_job(job);
}

static void on_timer(uv_timer_t *timer)
{
    struct oph_job *job = (struct oph_job *)timer;
    if (!job->child) {
        end_job(job);
        return;
    }
    job->is_late = true;
    job->failure = oph_format("the build took over %g s", oph_settings.build_s);
    oph_child_kill(job->child);
}

static void run(struct oph_job *job)
{
    oph_error err;
    struct oph_child_options options = {job->traces ? OPH_TRACER_PATH : OPH_BUILDER_PATH,
                                        job->traces ? "tracer" : "builder", on_reply,
                                        on_builder_exit, job};
    uint64_t allowed_ms = 0;
    if (oph_child_start(&options, &job->child, &err) == OPH_OK) {
        oph_channel_send(job->child->channel, &job->request, &job->fd, job->has_fd);
        allowed_ms = (uint64_t)(OPH_MIN(oph_settings.build_s + OVERTIME_S, 1e9) * 1000);
    } else {
        oph_replace(&job->failure, err.message);
    }
    uv_timer_start(&job->timer, on_timer, allowed_ms, 0);
}

static void start_waiting(struct queue *queue)
{
    int most = queue == &queues[true] ? oph_settings.max_builds : MAX_OTHER_JOBS;
    while (queue->waiting && queue->n_running < most) {
        struct oph_job *job = queue->waiting;
        queue->waiting = oph_steal(&job->next);
        queue->n_running++;
        run(job);
    }
}

struct oph_job *oph_job_start(const char *kind, struct oph_writer *request, int fd,
                              oph_job_handler handler, void *owner)
{
    oph_put_str(request, "job", kind);
    oph_put_str(request, "cache", oph_settings.cache);
    oph_put_int(request, "cache_limit_bytes", (int64_t)oph_settings.cache_bytes);
    oph_put_float(request, "build_seconds", oph_settings.build_s);
    oph_put_int(request, "build_memory_bytes", (int64_t)oph_settings.build_memory_bytes);

    struct oph_job *job = OPH_NEW(struct oph_job);
    *job = (struct oph_job){.compiles = oph_streq(kind, "build"),
                            .traces = oph_streq(kind, OPH_JOB_TRACE),
                            .request = *request,
                            .fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0),
                            .has_fd = fd >= 0,
                            .handler = handler,
                            .owner = owner};
    oph_writer_init(request);
    uv_timer_init(uv_default_loop(), &job->timer);
    struct queue *queue = &queues[job->compiles];
    struct oph_job **last = &queue->waiting;
    while (*last)
        last = &(*last)->next;
    *last = job;
    start_waiting(queue);
    return job;
}

void oph_job_cancel(struct oph_job *job)
{
    if (!job)
        return;
    job->handler = NULL;
    if (job->child) {
        oph_child_kill(job->child);
    } else if (!job->failure) {
        OPH_UNLINK(queues[job->compiles].waiting, job);
        free_job(job);
    }
}
