/* Starts workers, has them load their entries one at a time, and works out why they died. */
#include "worker.h"

#include "backtrace.h"
#include "daemon/builder/contract.h"
#include "daemon/worker/contract.h"
#include "daemon/worker/tally.h"
#include "events.h"
#include "protocol/device.h"
#include "protocol/region.h"
#include "quota.h"
#include "stats.h"

#include <sys/syscall.h>
#include <sys/wait.h>

/* Dead workers whose clients may still ask for the cause. */
#define MAX_REMEMBERED 1024
/* For a retired worker to say so. Only a stopped process needs longer. */
#define FENCE_NS (2 * OPH_SECOND)
/* A suspended worker would fail every later call at its deadline. A debugger's stop does not count.
 */
#define SUSPENDED_NS (2 * OPH_SECOND)

struct oph_worker *oph_workers;

static struct oph_worker_entry *find_entry(struct oph_worker *worker, const struct oph_build *build)
{
    for (size_t i = 0; i < worker->n_entries; i++)
        if (worker->entries[i].build == build)
            return &worker->entries[i];
    return NULL;
}

static void put_paths(struct oph_writer *message, const struct oph_version *version)
{
    for (size_t i = 0; i < version->readable.count; i++)
        oph_put_str(message, NULL, version->readable.items[i]);
    for (size_t i = 0; i < version->uses.count; i++)
        put_paths(message, version->uses.items[i].version);
}

static void put_callees(struct oph_writer *message, struct oph_worker *worker,
                        const struct oph_build *build)
{
    oph_put_array(message, "callees");
    for (size_t i = 0; i < build->n_callees; i++) {
        oph_put_map(message, NULL);
        oph_put_str(message, "op", oph_build_op(build->callees[i]));
        oph_put_int(message, "entry", find_entry(worker, build->callees[i]) - worker->entries);
        oph_put_end(message);
    }
    oph_put_end(message);
}

static void put_readable(struct oph_writer *message, struct oph_version *const *versions,
                         size_t count)
{
    oph_put_array(message, "readable");
    for (size_t k = 0; k < count; k++)
        put_paths(message, versions[k]);
    oph_put_end(message);
}

static void load_next(struct oph_worker *worker)
{
    for (size_t i = 0; i < worker->n_entries && !worker->loading && !worker->retired; i++) {
        if (worker->entries[i].state != OPH_ENTRY_WANTED)
            continue;
        struct oph_build *build = worker->loading = worker->entries[i].build;
        build->is_fresh = false;
        OPH_WRITER(request);
        oph_put_int(&request, "entry", (int64_t)i);
        oph_put_str(&request, "variant", build->variant);
        oph_put_str(&request, "library", build->library);
        oph_put_str(&request, "symbol", build->symbol);
        put_readable(&request, &build->version, 1);
        oph_put_object(&request, "op", build->op);
        put_callees(&request, worker, build);
        oph_put_str(&request, "folder", build->version->folder);
        oph_put_object(&request, "data", oph_get(&build->version->read.root, "data"));
        oph_channel_send(worker->child->channel, &request, NULL, 0);
        worker->kill_at_ns = oph_deadline_in(oph_settings.load_s);
        oph_advance_at(worker->kill_at_ns);
    }
}

static void fail_load(struct oph_worker *worker, oph_status status, const char *cause,
                      bool try_again)
{
    struct oph_build *build = oph_steal(&worker->loading);
    const struct oph_version *version = build->version;
    OPH_AUTO_FREE char *error =
        version->on_trial && !build->is_absent
            ? oph_format("%s: op \"%s\": %s", version->path ?: version->plugin, oph_build_op(build),
                         cause)
            : oph_format("%s", cause);
    oph_build_fail(build, status, error, try_again);
    find_entry(worker, build)->state = OPH_ENTRY_REFUSED;
}

static void on_message(void *owner, struct oph_message *message)
{
    struct oph_worker *worker = owner;
    oph_error err;
    if (!message) {
        /* Unless we retired it, it is dying, or its op has closed the socket. */
        worker->fenced = worker->was_told;
        worker->retired = true;
        if (!worker->fenced)
            oph_child_kill(worker->child);
        else if (worker->owner)
            worker->kill_at_ns = OPH_NEVER;
        return;
    }
    if (oph_get(&message->root, "private_bytes")) {
        oph_quota_note_memory(worker, (uint64_t)oph_get_int(&message->root, "private_bytes", 0) %
                                          OPH_MAX_REGION_BYTES);
        return;
    }
    if (oph_get(&message->root, "frames")) {
        OPH_WRITER(request);
        put_readable(&request, worker->members.versions, worker->members.count);
        oph_backtrace_begin(worker, &message->root, &request);
        return;
    }
    if (!worker->loading)
        return;
    if (oph_get_bool(&message->root, "outdated")) {
        /* A sandbox cannot widen, so whoever waits for this entry gets a new worker. */
        worker->loading = NULL;
        oph_worker_retire(worker);
    } else if (oph_get_error(&message->root, &err) != OPH_OK) {
        worker->loading->is_absent =
            !oph_device_is_cpu(worker->loading->device) && err.status != OPH_BUILD_ERROR;
        /* The cache may have been deleted a moment ago. */
        fail_load(worker, err.status, err.message, true);
    } else {
        worker->loading->is_absent = false;
        worker->loading->n_failures = 0;
        find_entry(worker, oph_steal(&worker->loading))->state = OPH_ENTRY_LOADED;
    }
    if (!worker->retired)
        worker->kill_at_ns = OPH_NEVER;
    load_next(worker);
}

static void replace_each(char **text, const char *from, const char *to)
{
    for (const char *found = *text; (found = strstr(found, from));) {
        int before = (int)(found - *text);
        char *changed = oph_format("%.*s%s%s", before, *text, to, found + strlen(from));
        free(*text);
        *text = changed;
        found = changed + before + strlen(to);
    }
}

/* A worker knows only the cache's copies of the sources, and the symbols of their builds. */
static char *in_authors_names(char *text, const struct oph_members *members)
{
    for (size_t i = 0; i < members->count; i++) {
        const struct oph_version *version = members->versions[i];
        if (version->folder && *version->folder)
            replace_each(&text, version->folder, version->path ?: version->plugin);
    }
    replace_each(&text, OPH_NATIVE_PREFIX, "");
    return text;
}

static char *describe_death(const struct oph_exit *exit)
{
    if (exit->signal == OPH_SIGNAL_MEMORY)
        return oph_format("went over its memory limit of %zu MiB",
                          (size_t)(oph_settings.worker_memory_bytes / OPH_MIB));
    if (exit->signal == OPH_SIGNAL_DEADLINE)
        return oph_format("was stopped at a call's deadline");
    if (exit->status == OPH_EXIT_GAVE_UP && *exit->last_line)
        return oph_format("gave up: %s", exit->last_line);
    return oph_exit_describe(exit);
}

static bool has_entry_of(const struct oph_worker *worker, const struct oph_version *version)
{
    for (size_t i = 0; i < worker->n_entries; i++)
        if (worker->entries[i].build->version == version)
            return true;
    return false;
}

/* Only the client can tell whose call it was, so each plugin that it had loaded gets the event. */
static void announce_death(const struct oph_worker *worker)
{
    const struct oph_members *members = &worker->members;
    ++*(worker->stopped ? &oph_counts.stops : &oph_counts.crashes);
    OPH_AUTO_FREE char *text =
        members->group ? oph_format("the worker of group \"%s\" %s", members->group, worker->cause)
                       : oph_format("the worker %s", worker->cause);
    for (size_t i = 0; i < members->count; i++)
        if (i == 0 || has_entry_of(worker, members->versions[i]))
            oph_event(worker->stopped ? "stopped" : "crashed", members->versions[i]->plugin,
                      members->versions[i]->name, text);
}

static void on_worker_exit(void *owner, const struct oph_exit *exit)
{
    struct oph_worker *worker = owner;
    /* It may have been dying already when its client asked. */
    worker->stopped =
        (worker->stopped && exit->signal == SIGKILL) || exit->signal == OPH_SIGNAL_DEADLINE;
    if (worker->stopped && exit->signal == SIGKILL)
        oph_replace(&worker->cause,
                    "was stopped to end a call that had timed out or been cancelled");
    worker->cause = worker->cause ?: in_authors_names(describe_death(exit), &worker->members);
    bool was_let_go = !worker->owner || (worker->fenced && exit->status == OPH_EXIT_RETIRED);
    if (!was_let_go && !oph_worker_is_trial(worker))
        announce_death(worker);
    oph_stats_keep(worker, worker->stopped ? worker->stop_reason ?: OPH_TIMEOUT
                           : worker->owner ? OPH_OP_CRASHED
                                           : OPH_CANCELLED);
    if (worker->loading && !was_let_go && !worker->stopped) {
        OPH_AUTO_FREE char *cause =
            oph_format("while loading the op, the worker %s", worker->cause);
        fail_load(worker, oph_worker_is_trial(worker) ? OPH_BUILD_ERROR : OPH_OP_CRASHED, cause,
                  true);
    }

    /* No call was lost with one that left in peace, so nobody will ask. */
    if (was_let_go)
        worker->owner = NULL;
    worker->child = NULL;
    worker->loading = NULL;
    worker->retired = worker->fenced = true;
    worker->kill_at_ns = OPH_NEVER;
    worker->n_entries = 0;
    free(oph_steal(&worker->entries));
    oph_closep(&worker->door);
    oph_closep(&worker->pidfd);
    oph_closep(&worker->tallies);
    oph_members_fini(&worker->members);
}

static void send_start(struct oph_worker *worker, int door)
{
    OPH_WRITER(start);
    put_readable(&start, worker->members.versions, worker->members.count);
    int devices = 0;
    for (size_t i = 0; i < worker->members.count; i++)
        devices |= worker->members.versions[i]->devices;
    oph_put_int(&start, "devices", devices);
    oph_put_str(&start, "cache", oph_settings.cache);
    oph_put_int(&start, "threads", oph_settings.threads);
    oph_put_int(&start, "memory_bytes", (int64_t)oph_settings.worker_memory_bytes);
    oph_put_int(&start, "shared_bytes", (int64_t)oph_settings.max_shared_bytes);
    oph_put_int(&start, "max_lanes", oph_settings.max_lanes);
    oph_put_int(&start, "max_threads", oph_settings.max_threads);
    oph_channel_send(worker->child->channel, &start, (int[]){door, worker->tallies},
                     worker->tallies < 0 ? 1 : 2);
}

static oph_status start_worker(const void *owner, struct oph_version *version,
                               struct oph_worker **out_worker, oph_error *err)
{
    static int64_t last_id;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot start a worker");
    OPH_AUTO_CLOSE int outside = ends[0];
    OPH_AUTO_CLOSE int inside = ends[1];
    OPH_AUTO_CLOSE int tallies = -1;
    if (!oph_settings.no_stats && !version->on_trial)
        OPH_TRY(oph_region_create("ophost-tallies", OPH_TALLIES_BYTES, &tallies, err));
    OPH_AUTO_FREE struct oph_worker *worker = OPH_NEW(struct oph_worker);
    const struct oph_connection *connection = version->on_trial ? NULL : owner;
    OPH_AUTO(oph_members_fini) struct oph_members members;
    oph_members_init(&members, connection ? connection->definitions : NULL, version);
    OPH_AUTO_FREE char *label = members.group ? oph_format("group %s", members.group) : NULL;
    struct oph_child_options options = {OPH_WORKER_PATH, label ?: version->plugin, on_message,
                                        on_worker_exit, worker};
    struct oph_child *child;
    OPH_TRY(oph_child_start(&options, &child, err));
    *worker = (struct oph_worker){.next = oph_workers,
                                  .id = ++last_id,
                                  .owner = owner,
                                  .members = members,
                                  .child = child,
                                  .door = oph_steal_fd(&outside),
                                  .tallies = oph_steal_fd(&tallies),
                                  .pidfd = (int)syscall(SYS_pidfd_open, child->process.pid, 0),
                                  .kill_at_ns = OPH_NEVER};
    members = (struct oph_members){0};
    *out_worker = oph_workers = oph_steal(&worker);
    if (oph_workers->pidfd < 0) {
        oph_status status = oph_error_errno(err, OPH_UNAVAILABLE,
                                            "cannot open a worker's pidfd, which needs Linux 5.3");
        oph_worker_retire(oph_workers);
        return status;
    }
    send_start(oph_workers, inside);
    return OPH_OK;
}

static oph_status want_entry(struct oph_worker *worker, struct oph_build *build, oph_error *err)
{
    for (size_t i = 0; i < build->n_callees; i++) {
        const struct oph_worker_entry *callee = find_entry(worker, build->callees[i]);
        if (!callee || callee->state == OPH_ENTRY_REFUSED)
            OPH_TRY(want_entry(worker, build->callees[i], err));
    }
    struct oph_worker_entry *entry = find_entry(worker, build);
    if (!entry && worker->n_entries == OPH_MAX_ENTRIES)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "a worker holds at most %d variants",
                             OPH_MAX_ENTRIES);
    if (!entry) {
        worker->entries =
            oph_need(reallocarray(worker->entries, worker->n_entries + 1, sizeof *entry));
        entry = &worker->entries[worker->n_entries++];
    }
    *entry = (struct oph_worker_entry){build, OPH_ENTRY_WANTED};
    worker->used_ns = oph_now_ns();
    load_next(worker);
    return OPH_OK;
}

/* Also one that is dying, whose end has yet to be counted against the build. */
static bool can_take(const struct oph_worker *worker, const void *owner,
                     const struct oph_version *version)
{
    return worker->owner == owner && oph_members_have(&worker->members, version) &&
           (!worker->retired ||
            (worker->loading && (worker->loading->version == version || version->uses.count)));
}

struct oph_worker *oph_worker_find(const void *owner, int64_t id)
{
    OPH_EACH (worker, oph_workers)
        if (worker->id == id && worker->owner == owner)
            return worker;
    return NULL;
}

/* A group's older worker serves until it is retired, so that nobody moves who may not have to. */
struct oph_worker *oph_worker_serving(const void *owner, const struct oph_version *version)
{
    struct oph_worker *found = NULL;
    OPH_EACH (worker, oph_workers)
        if (can_take(worker, owner, version) &&
            (!found || (found->members.group && !worker->retired)))
            found = worker;
    return found;
}

static struct oph_worker *worker_to_warm(const void *owner, const struct oph_version *version)
{
    OPH_EACH (worker, oph_workers)
        if (can_take(worker, owner, version) && !worker->is_leaving)
            return worker;
    return NULL;
}

enum oph_progress oph_worker_prepare(const void *owner, struct oph_build *build,
                                     struct oph_worker **out_worker, oph_error *err)
{
    struct oph_version *version = build->version;
    struct oph_worker *worker =
        out_worker ? oph_worker_serving(owner, version) : worker_to_warm(owner, version);
    const struct oph_worker_entry *entry = worker ? find_entry(worker, build) : NULL;
    if ((worker && worker->retired) || (entry && entry->state == OPH_ENTRY_WANTED))
        return OPH_PENDING;
    if (entry && entry->state == OPH_ENTRY_LOADED) {
        worker->used_ns = oph_now_ns();
        if (out_worker)
            *out_worker = worker;
        return OPH_READY;
    }
    enum oph_progress built = oph_version_build(version, build, err);
    if (built != OPH_READY)
        return built;
    if (!worker) {
        enum oph_progress allowed = oph_quota_admit_worker(owner, version, out_worker != NULL, err);
        if (allowed != OPH_READY)
            return allowed;
    }
    if ((worker || start_worker(owner, version, &worker, err) == OPH_OK) &&
        want_entry(worker, build, err) == OPH_OK) {
        worker->is_warming = !out_worker;
        return OPH_PENDING;
    }
    oph_build_fail(build, err->status, err->message, false);
    oph_advance_at(build->retry_ns);
    return OPH_FAILED;
}

void oph_worker_retire(struct oph_worker *worker)
{
    if (worker->retired)
        return;
    worker->retired = worker->was_told = true;
    oph_channel_shut(worker->child->channel);
    if (!worker->loading)
        worker->kill_at_ns = oph_now_ns() + FENCE_NS;
    oph_advance_at(worker->kill_at_ns);
}

void oph_worker_stop(struct oph_worker *worker, oph_status reason)
{
    worker->stopped |= reason != OPH_OK;
    worker->stop_reason = worker->stop_reason ?: reason;
    worker->retired = true;
    oph_child_kill(worker->child);
}

void oph_workers_release(const void *owner, uint64_t kill_at_ns)
{
    OPH_EACH (worker, oph_workers) {
        if (worker->owner != owner)
            continue;
        oph_worker_retire(worker);
        worker->owner = NULL;
        worker->kill_at_ns = kill_at_ns;
        oph_advance();
    }
}

void oph_workers_kill(void)
{
    OPH_EACH (worker, oph_workers)
        if (worker->child)
            oph_child_kill(worker->child);
}

void oph_workers_note_suspended(void)
{
    /* Without WEXITED this reaps nothing of libuv's. */
    for (siginfo_t child = {0};
         waitid(P_ALL, 0, &child, WSTOPPED | WCONTINUED | WNOHANG) == 0 && child.si_pid;
         child.si_pid = 0) {
        OPH_EACH (worker, oph_workers)
            if (worker->child && worker->child->process.pid == child.si_pid)
                worker->suspended_ns = child.si_code == CLD_STOPPED ? oph_now_ns() : 0;
        oph_advance();
    }
}

static void kill_if_suspended(struct oph_worker *worker)
{
    if (!worker->suspended_ns || !oph_time_is_up(worker->suspended_ns + SUSPENDED_NS))
        return;
    worker->suspended_ns = 0;
    oph_replace(&worker->cause, "was killed, since a signal had suspended it");
    oph_worker_stop(worker, OPH_OK);
}

static void kill_if_late(struct oph_worker *worker)
{
    if (!oph_time_is_up(worker->kill_at_ns))
        return;
    worker->kill_at_ns = OPH_NEVER;
    worker->retired = true;
    if (worker->loading && worker->owner) {
        OPH_AUTO_FREE char *cause =
            oph_format("loading the op took over %g s", oph_settings.load_s);
        fail_load(worker, oph_worker_is_trial(worker) ? OPH_BUILD_ERROR : OPH_TIMEOUT, cause,
                  false);
    }
    oph_replace(&worker->cause, "was killed, since it did not answer the daemon in time");
    oph_child_kill(worker->child);
}

void oph_workers_advance(void)
{
    size_t n_dead = 0;
    for (struct oph_worker **link = &oph_workers, *worker; (worker = *link);) {
        if (worker->child) {
            kill_if_late(worker);
            kill_if_suspended(worker);
        } else if (!worker->owner || ++n_dead > MAX_REMEMBERED) {
            *link = worker->next;
            oph_backtrace_fini(worker);
            free(worker->cause);
            free(worker->refused_hash);
            free(worker);
            continue;
        }
        link = &worker->next;
    }
}
