/* The tracer starts while the worker is still dying, and no cause of death waits for it. */
#include "backtrace.h"

#include "protocol/requests.h"

static void put_folders(struct oph_writer *request, const struct oph_version *version)
{
    oph_put_map(request, NULL);
    oph_put_str(request, "copy", version->folder);
    oph_put_str(request, "original", version->path ?: version->plugin);
    oph_put_end(request);
    for (size_t i = 0; i < version->uses.count; i++)
        put_folders(request, version->uses.items[i].version);
}

static void on_traced(void *owner, struct oph_message *reply)
{
    struct oph_worker *worker = owner;
    worker->tracer = NULL;
    worker->backtrace =
        oph_format("%.*s", OPH_BACKTRACE_SIZE - 1, oph_get_str(&reply->root, "backtrace") ?: "");
}

void oph_backtrace_begin(struct oph_worker *worker, const msgpack_object *crash,
                         struct oph_writer *request)
{
    if (worker->tracer || worker->backtrace || oph_worker_is_trial(worker))
        return;
    oph_put_object(request, "crash", crash);
    oph_put_array(request, "folders");
    for (size_t i = 0; i < worker->members.count; i++)
        put_folders(request, worker->members.versions[i]);
    oph_put_end(request);
    worker->tracer = oph_job_start(OPH_JOB_TRACE, request, -1, on_traced, worker);
}

void oph_backtrace_fini(struct oph_worker *worker)
{
    oph_job_cancel(worker->tracer);
    free(worker->backtrace);
}

oph_status oph_handle_backtrace(struct oph_request *request, __attribute__((unused)) oph_error *err)
{
    const struct oph_worker *worker =
        oph_worker_find(request->connection, oph_get_int(&request->message.root, "worker", 0));
    if (worker && worker->tracer)
        return OPH_OK;
    OPH_WRITER(reply);
    oph_put_str(&reply, "backtrace", worker ? worker->backtrace : NULL);
    oph_request_reply(request, &reply, NULL, 0);
    return OPH_OK;
}
