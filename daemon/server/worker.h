/* The daemon's record of its workers. An owner has at most one current worker for each version,
 * but for the time in which a group moves from one to the next. */
#ifndef OPH_SERVER_WORKER_H
#define OPH_SERVER_WORKER_H

#include "child.h"
#include "group.h"

struct oph_worker_entry {
    struct oph_build *build;
    enum {
        OPH_ENTRY_WANTED,
        OPH_ENTRY_LOADED,
        OPH_ENTRY_REFUSED
    } state;
};

struct oph_worker {
    struct oph_worker *next;
    int64_t id;
    const void *owner; /* a connection, or a plugin for its trial; NULL once that has gone */
    struct oph_members members; /* none once it is dead */
    struct oph_child *child;    /* NULL then */
    int door, pidfd, tallies;
    uint64_t private_bytes;           /* as it last reported */
    bool is_warming;                  /* for a reload, while another serves */
    bool is_leaving;                  /* its group is being warmed in another */
    oph_status stop_reason;           /* if it was stopped */
    struct oph_worker_entry *entries; /* an entry's number is its index */
    size_t n_entries;
    struct oph_build *loading;
    uint64_t used_ns, kill_at_ns;
    uint64_t suspended_ns;  /* since when, by SIGSTOP or its like; else 0 */
    bool retired;           /* it is not handed out any more */
    bool was_told;          /* to finish */
    bool fenced;            /* it is dead, or has said that it starts no more calls */
    bool stopped;           /* its client had it killed */
    char *cause;            /* of its death */
    struct oph_job *tracer; /* until it has given the backtrace */
    char *backtrace;
    char *refused_hash; /* of the version that its owner had no memory to load */
    uint64_t refused_until_ns;
};

/* Newest first, with the few dead ones that a client may still ask about. */
extern struct oph_worker *oph_workers;

static inline bool oph_worker_is_current(const struct oph_worker *worker, const void *owner)
{
    return worker->owner == owner && !worker->retired;
}

/* Only for one that lives. */
static inline bool oph_worker_is_trial(const struct oph_worker *worker)
{
    return worker->members.versions[0]->on_trial;
}

/* Living or dead, or NULL. */
struct oph_worker *oph_worker_find(const void *owner, int64_t id);

/* The one that a bind of the version would be given, or NULL. */
struct oph_worker *oph_worker_serving(const void *owner, const struct oph_version *version);

/* Gets the variant built, and loaded in the owner's worker. out_worker is NULL for a trial or a
 * warm-up, which waits its turn where a bind would be refused. */
enum oph_progress oph_worker_prepare(const void *owner, struct oph_build *build,
                                     struct oph_worker **out_worker, oph_error *err);

/* It finishes the calls that it has started, and exits. */
void oph_worker_retire(struct oph_worker *worker);
/* Kills it, for OPH_TIMEOUT or OPH_CANCELLED; or with OPH_OK, only to be sure of its death. */
void oph_worker_stop(struct oph_worker *worker, oph_status reason);

/* Retires the owner's workers, and kills those that are still there at kill_at_ns. */
void oph_workers_release(const void *owner, uint64_t kill_at_ns);
void oph_workers_kill(void);
/* After SIGCHLD. */
void oph_workers_note_suspended(void);
void oph_workers_advance(void);

#endif
