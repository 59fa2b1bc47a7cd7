/* The totals for each op and version: those of dead workers, plus what live ones have so far. */
#include "stats.h"

#include "daemon/worker/tally.h"
#include "report.h"

/* Reloads bring new versions without end, so the rows that were added to least recently go. */
#define MAX_ROWS 1024
#define MAX_ROWS_OF_OP 8

struct oph_counts oph_counts;

struct row {
    char *plugin, *op, *version;
    uint64_t used;
    uint64_t counts[sizeof(struct oph_tally) / sizeof(uint64_t)];
};

#define FIELD(row, name) (&(row)->counts[offsetof(struct oph_tally, name) / sizeof(uint64_t)])

struct table {
    struct row *rows;
    size_t count;
};

static struct table kept;

static void free_row(struct row *row)
{
    free(row->plugin);
    free(row->op);
    free(row->version);
}

static struct row *row_for(struct table *table, const char *plugin, const char *op,
                           const char *version)
{
    for (struct row *row = table->rows; row < table->rows + table->count; row++)
        if (oph_streq(row->version, version) && oph_streq(row->op, op) &&
            oph_streq(row->plugin, plugin))
            return row;
    table->rows = oph_need(reallocarray(table->rows, table->count + 1, sizeof *table->rows));
    struct row *row = &table->rows[table->count++];
    *row = (struct row){.plugin = oph_format("%s", plugin),
                        .op = oph_format("%s", op),
                        .version = oph_format("%s", version)};
    return row;
}

static uint64_t answered_in(const struct row *row)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < OPH_BUCKETS; i++)
        sum += FIELD(row, buckets)[i];
    return sum;
}

static void add_worker(struct table *table, const struct oph_worker *worker, oph_status unanswered)
{
    static uint64_t n_uses;
    for (size_t i = 0; i < worker->n_entries; i++) {
        struct row one;
        if (pread(worker->tallies, one.counts, sizeof one.counts, (off_t)(i * sizeof one.counts)) !=
                sizeof one.counts ||
            !*FIELD(&one, started))
            continue;
        if (unanswered != OPH_OK && *FIELD(&one, started) > answered_in(&one))
            FIELD(&one, errors)[unanswered] += *FIELD(&one, started) - answered_in(&one);
        const struct oph_build *build = worker->entries[i].build;
        struct row *row =
            row_for(table, build->version->plugin, oph_build_op(build), build->version->name);
        row->used = ++n_uses;
        for (size_t k = 0; k < OPH_COUNT(one.counts); k++)
            row->counts[k] += one.counts[k];
    }
}

static bool is_in_use(const struct row *row)
{
    OPH_EACH (worker, oph_workers)
        for (size_t i = 0; i < worker->members.count; i++)
            if (oph_streq(worker->members.versions[i]->name, row->version))
                return true;
    return false;
}

/* Of one op's rows, or with NULL of all. */
static void trim(const char *op, size_t most)
{
    for (;;) {
        size_t count = 0;
        struct row *oldest = NULL;
        for (struct row *row = kept.rows; row < kept.rows + kept.count; row++)
            count += !op || oph_streq(row->op, op);
        for (struct row *row = kept.rows; count > most && row < kept.rows + kept.count; row++)
            if ((!op || oph_streq(row->op, op)) && (!oldest || row->used < oldest->used) &&
                !is_in_use(row))
                oldest = row;
        if (!oldest)
            return;
        free_row(oldest);
        *oldest = kept.rows[--kept.count];
    }
}

void oph_stats_keep(const struct oph_worker *worker, oph_status unanswered)
{
    add_worker(&kept, worker, unanswered);
    for (size_t i = 0; i < worker->n_entries; i++)
        trim(oph_build_op(worker->entries[i].build), MAX_ROWS_OF_OP);
    trim(NULL, MAX_ROWS);
}

/* An op can write to its counts, so they may be anything. */
static json_t *count_json(uint64_t count)
{
    return json_integer((json_int_t)(count & INT64_MAX));
}

static json_t *row_json(const struct row *row)
{
    static const oph_status kinds[] = {OPH_INVALID_ARGUMENT, OPH_OP_FAILED, OPH_OP_CRASHED,
                                       OPH_TIMEOUT,          OPH_CANCELLED, OPH_LIMIT_EXCEEDED};
    json_t *errors = json_object(), *buckets = json_array();
    for (size_t i = 0; i < OPH_COUNT(kinds); i++)
        json_object_set_new(errors, oph_status_name(kinds[i]),
                            count_json(FIELD(row, errors)[kinds[i]]));
    for (size_t i = 0; i < OPH_BUCKETS; i++)
        json_array_append_new(buckets, count_json(FIELD(row, buckets)[i]));
    uint64_t total_ns = *FIELD(row, total_ns);
    uint64_t staging_ns = OPH_MIN(*FIELD(row, staging_ns), total_ns);
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:f, s:f, s:f, s:f, s:f, s:o}", "op",
                     oph_json_text(row->op), "plugin", oph_json_text(row->plugin), "version",
                     oph_json_text(row->version), "calls", count_json(*FIELD(row, started)),
                     "errors", errors, "latency_buckets", buckets, "seconds",
                     (double)total_ns / 1e9, "transfer_seconds",
                     (double)(staging_ns + *FIELD(row, client_copy_ns)) / 1e9, "wait_seconds",
                     (double)*FIELD(row, producer_ns) / 1e9, "compute_seconds",
                     (double)(total_ns - staging_ns) / 1e9, "synchronise_seconds",
                     (double)*FIELD(row, synchronise_ns) / 1e9, "copied_bytes",
                     count_json(*FIELD(row, copied_bytes)));
}

static int compare_rows(const void *a, const void *b)
{
    const struct row *x = a, *y = b;
    return strcmp(x->op, y->op) ?: strcmp(x->plugin, y->plugin) ?: strcmp(x->version, y->version);
}

static json_t *ops_json(void)
{
    struct table all = {oph_need(calloc(kept.count + 1, sizeof *all.rows)), kept.count};
    for (size_t i = 0; i < kept.count; i++) {
        struct row *row = memcpy(&all.rows[i], &kept.rows[i], sizeof *row);
        row->plugin = oph_format("%s", row->plugin);
        row->op = oph_format("%s", row->op);
        row->version = oph_format("%s", row->version);
    }
    OPH_EACH (worker, oph_workers)
        add_worker(&all, worker, OPH_OK);
    qsort(all.rows, all.count, sizeof *all.rows, compare_rows);
    json_t *ops = json_array();
    for (size_t i = 0; i < all.count; i++) {
        json_array_append_new(ops, row_json(&all.rows[i]));
        free_row(&all.rows[i]);
    }
    free(all.rows);
    return ops;
}

struct memory {
    json_int_t private_bytes, shared_bytes;
};

static void add_memory(struct memory *sum, pid_t pid)
{
    char text[128], *rest;
    snprintf(text, sizeof text, "/proc/%d/statm", pid);
    OPH_AUTO_CLOSE int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t got = read(fd, text, sizeof text - 1);
    text[OPH_MAX(got, 0)] = '\0';
    strtoll(text, &rest, 10);
    json_int_t resident = strtoll(rest, &rest, 10), shared = strtoll(rest, NULL, 10);
    sum->private_bytes += (resident - shared) * getpagesize();
    sum->shared_bytes += shared * getpagesize();
}

json_t *oph_stats_json(void)
{
    struct memory daemon = {0}, workers = {0};
    int n_workers = 0, n_broken = 0;
    add_memory(&daemon, getpid());
    OPH_EACH (worker, oph_workers) {
        n_workers += worker->child != NULL;
        if (worker->child)
            add_memory(&workers, worker->child->process.pid);
    }
    OPH_EACH (plugin, oph_catalogue.first)
        n_broken += plugin->error != NULL;
    return json_pack(
        "{s:b, s:i, s:i, s:i, s:o, s:o, s:o, s:o, s:o, s:I, s:I, s:I, s:o}", "ready",
        oph_server_is_ready(), "connections", oph_connections_count(), "workers", n_workers,
        "broken_plugins", n_broken, "reloads", count_json(oph_counts.reloads), "failed_builds",
        count_json(oph_counts.failed_builds), "crashes", count_json(oph_counts.crashes), "stops",
        count_json(oph_counts.stops), "refusals", count_json(oph_counts.refusals), "daemon_bytes",
        daemon.private_bytes + daemon.shared_bytes, "worker_private_bytes", workers.private_bytes,
        "worker_shared_bytes", workers.shared_bytes, "ops", ops_json());
}
