/* The quotas on workers: how many there are, how many warm up, and their private memory. */
#include "quota.h"

#define MAX_WORKERS_OF_OWNER 64
/* Before a connection may try again to load what took it past its quota. */
#define REFUSAL_NS (2 * OPH_SECOND)

/* One worker counts for each plugin or group, or a reload would need twice the memory: the one that
 * has grown, and of the others the newest. */
static bool counts_beside(const struct oph_worker *other, const struct oph_worker *grown)
{
    if (other->owner != grown->owner || !other->child ||
        oph_members_overlap(&other->members, &grown->members))
        return false;
    for (const struct oph_worker *newer = oph_workers; newer != other; newer = newer->next)
        if (newer->owner == other->owner && newer->child &&
            oph_members_overlap(&newer->members, &other->members))
            return false;
    return true;
}

/* The worker that has just grown is the one to go. */
void oph_quota_note_memory(struct oph_worker *worker, uint64_t private_bytes)
{
    bool has_grown = private_bytes > worker->private_bytes;
    uint64_t total = worker->private_bytes = private_bytes;
    if (!has_grown || !worker->owner || worker->cause)
        return;
    OPH_EACH (other, oph_workers)
        total += counts_beside(other, worker) ? other->private_bytes : 0;
    if (total <= oph_settings.max_private_bytes)
        return;
    /* The build is not at fault, and other connections go on loading it. */
    if (worker->loading && !oph_worker_is_trial(worker)) {
        oph_replace(&worker->refused_hash, oph_steal(&worker->loading)->version->hash);
        worker->refused_until_ns = oph_now_ns() + REFUSAL_NS;
    }
    worker->cause = oph_format("took its connection past the --max-private-memory of %zu MiB",
                               (size_t)(oph_settings.max_private_bytes / OPH_MIB));
    oph_worker_stop(worker, OPH_OK);
}

static void make_room(const void *owner)
{
    size_t count = 0;
    struct oph_worker *oldest = NULL;
    OPH_EACH (worker, oph_workers) {
        if (!oph_worker_is_current(worker, owner))
            continue;
        count++;
        oldest = oldest && oldest->used_ns < worker->used_ns ? oldest : worker;
    }
    if (oldest && count >= MAX_WORKERS_OF_OWNER)
        oph_worker_retire(oldest);
}

/* A successor takes its predecessor's place, so that a full daemon can still reload. */
enum oph_progress oph_quota_admit_worker(const void *owner, const struct oph_version *version,
                                         bool is_bind, oph_error *err)
{
    make_room(owner);
    int n_serving = 0, n_warming = 0;
    bool succeeds = false;
    OPH_EACH (worker, oph_workers) {
        if (worker->owner == owner && oph_streq(worker->refused_hash, version->hash) &&
            !oph_time_is_up(worker->refused_until_ns)) {
            oph_error_write(err, OPH_LIMIT_EXCEEDED, "while loading the op, the worker %s",
                            worker->cause);
            return OPH_FAILED;
        }
        if (worker->retired || oph_worker_is_trial(worker))
            continue;
        bool is_warming = worker->is_warming && worker->loading;
        n_warming += is_warming;
        n_serving += !is_warming;
        succeeds |= worker->owner == owner &&
                    (oph_members_have_plugin(&worker->members, version->plugin_id) ||
                     oph_members_are_of(&worker->members, version->group));
    }
    if (!is_bind)
        return version->on_trial || n_warming < oph_settings.max_warm_ups ? OPH_READY : OPH_PENDING;
    if (succeeds || version->on_trial || n_serving < oph_settings.max_workers)
        return OPH_READY;
    oph_error_write(err, OPH_LIMIT_EXCEEDED, "the daemon has its --max-workers of %d",
                    oph_settings.max_workers);
    return OPH_FAILED;
}
