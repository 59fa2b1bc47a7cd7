/* What the daemon's parts share: its settings, its memory helpers and its one way to make progress.
 *
 * Callbacks only record what happened and call oph_advance. One pass then moves every plugin,
 * connection and request as far as it can go, so no order of events needs handling of its own. */
#ifndef OPH_SERVER_H
#define OPH_SERVER_H

#include "protocol/files.h"

#include <uv.h>

#define OPH_NO_QUOTA (UINT64_C(1) << 62)

struct oph_settings {
    char address[PATH_MAX];
    char state[PATH_MAX]; /* empty for a private daemon */
    char cache[PATH_MAX];
    char prefix[PATH_MAX];
    struct oph_strings roots; /* absolute, in the order of the flags */
    bool is_private, strict, read_only;
    bool logs_json, no_stats;
    const char *metrics; /* HOST:PORT, or NULL */
    int threads;
    int gateway_calls;           /* 0 for the default */
    const char *sandbox, *group; /* as given, or NULL */
    /* Quotas. */
    int max_connections, max_lanes, max_workers, max_threads, max_builds, max_warm_ups;
    uint64_t max_shared_bytes, max_private_bytes;
    double timeout_s, build_s, load_s, drain_s, rescan_s;
    uint64_t cache_bytes, build_memory_bytes, worker_memory_bytes;
};

extern struct oph_settings oph_settings;

/* Exits on --help and on wrong usage. */
OPH_MUST_CHECK oph_status oph_settings_parse(int argc, char **argv, oph_error *err);

/* Asks for a pass, soon or by the given time. */
void oph_advance(void);
void oph_advance_at(uint64_t when_ns);

/* True once the time has come; until then it asks for a pass at that time. */
bool oph_time_is_up(uint64_t when_ns);

bool oph_server_is_ready(void);
bool oph_server_is_draining(void);
int oph_server_run(int listener);

enum oph_progress {
    OPH_PENDING,
    OPH_READY,
    OPH_FAILED
};

/* All that a peer can grow has a cap, so running out of memory is fatal. */
__attribute__((returns_nonnull)) void *oph_need(void *allocated);
#define OPH_NEW(type) ((type *)oph_need(calloc(1, sizeof(type))))
OPH_PRINTF(1) __attribute__((returns_nonnull)) char *oph_format(const char *format, ...);
/* Frees *slot and puts a copy of text, which may be NULL, there. */
void oph_replace(char **slot, const char *text);
void oph_append(struct oph_strings *strings, const char *text);
/* A close callback for a handle that is the first member of its allocation. */
void oph_free_handle(uv_handle_t *handle);

/* Sixteen hex digits that stand for a text in a file's name. */
#define OPH_TAG_SIZE 17
void oph_tag(const char *text, char out_tag[OPH_TAG_SIZE]);

#endif
