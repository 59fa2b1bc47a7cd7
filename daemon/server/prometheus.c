/* Words the stats as metrics. Labels come from the JSON, which holds only valid UTF-8. */
#include "prometheus.h"

#include "protocol/base.h"

struct metric {
    const char *key, *name, *type, *help;
};

static const struct metric of_daemon[] = {
    {"ready", "ready", "gauge", "Whether the daemon is ready."},
    {"connections", "connections", "gauge", "Open connections."},
    {"workers", "workers", "gauge", "Running workers."},
    {"broken_plugins", "broken_plugins", "gauge", "Plugins whose newest edit failed."},
    {"reloads", "reloads_total", "counter", "Versions that took over from another."},
    {"failed_builds", "failed_builds_total", "counter", "Edits that failed to build or load."},
    {"crashes", "worker_crashes_total", "counter", "Workers that died."},
    {"stops", "worker_stops_total", "counter", "Workers stopped for a deadline or a cancel."},
    {"refusals", "refusals_total", "counter", "Connections and requests refused at a limit."},
    {"daemon_bytes", "daemon_memory_bytes", "gauge", "Resident memory of the daemon."},
    {"worker_private_bytes", "worker_private_memory_bytes", "gauge",
     "Private resident memory of all workers."},
    {"worker_shared_bytes", "worker_shared_memory_bytes", "gauge",
     "Tensors and libraries resident in workers, counted once for each worker."},
};

static const struct metric of_op[] = {
    {"calls", "calls_total", "counter", "Calls that a worker started."},
    {"copied_bytes", "copied_bytes_total", "counter",
     "Bytes copied into and out of shared memory."},
    {"transfer_seconds", "transfer_seconds_total", "counter",
     "Time spent copying tensors to, from and on a device."},
    {"wait_seconds", "wait_seconds_total", "counter",
     "Time spent waiting for the stream that produced the inputs."},
    {"compute_seconds", "compute_seconds_total", "counter",
     "Time from the start of a call to the end of its work, less its transfers."},
    {"synchronise_seconds", "synchronise_seconds_total", "counter",
     "Time spent waiting for the device after an op returned."},
};

static const struct metric errors = {"errors", "errors_total", "counter",
                                     "Started calls that failed."};
static const struct metric latency = {"latency_buckets", "call_duration_seconds", "histogram",
                                      "Time from a worker taking a call up to its answer."};

static void write_heading(FILE *out, const struct metric *metric)
{
    fprintf(out, "# HELP ophost_%s %s\n# TYPE ophost_%s %s\n", metric->name, metric->help,
            metric->name, metric->type);
}

static void write_value(FILE *out, const json_t *value)
{
    if (json_is_real(value))
        fprintf(out, " %.9f\n", json_real_value(value));
    else
        fprintf(out, " %lld\n", json_is_true(value) ? 1 : json_integer_value(value));
}

/* Up to the closing brace, so that more labels may follow. */
static void open_sample(FILE *out, const struct metric *metric, const char *suffix,
                        const json_t *op)
{
    static const char *const labels[] = {"op", "plugin", "version"};
    fprintf(out, "ophost_%s%s", metric->name, suffix);
    for (size_t i = 0; i < OPH_COUNT(labels); i++) {
        fprintf(out, "%c%s=\"", i ? ',' : '{', labels[i]);
        for (const char *at = json_string_value(json_object_get(op, labels[i])); *at; at++) {
            if (strchr("\\\"\n", *at))
                fputc('\\', out);
            fputc(*at == '\n' ? 'n' : *at, out);
        }
        fputc('"', out);
    }
}

static void write_plain(FILE *out, const struct metric *metric, const json_t *op)
{
    open_sample(out, metric, "", op);
    fputc('}', out);
    write_value(out, json_object_get(op, metric->key));
}

static void write_errors(FILE *out, const struct metric *metric, const json_t *op)
{
    const char *kind;
    json_t *count;
    json_object_foreach (json_object_get(op, metric->key), kind, count) {
        open_sample(out, metric, "", op);
        fprintf(out, ",kind=\"%s\"}", kind);
        write_value(out, count);
    }
}

static void write_histogram(FILE *out, const struct metric *metric, const json_t *op)
{
    const json_t *buckets = json_object_get(op, metric->key);
    unsigned long long total = 0;
    for (size_t i = 0, count = json_array_size(buckets); i < count; i++) {
        total += (unsigned long long)json_integer_value(json_array_get(buckets, i));
        open_sample(out, metric, "_bucket", op);
        if (i + 1 < count)
            fprintf(out, ",le=\"%.6f\"} %llu\n", (double)(UINT64_C(1) << i) / 1e6, total);
        else
            fprintf(out, ",le=\"+Inf\"} %llu\n", total);
    }
    open_sample(out, metric, "_sum", op);
    fputc('}', out);
    write_value(out, json_object_get(op, "seconds"));
    open_sample(out, metric, "_count", op);
    fprintf(out, "} %llu\n", total);
}

static void write_family(FILE *out, const struct metric *metric, const json_t *ops,
                         void (*write_op)(FILE *, const struct metric *, const json_t *))
{
    write_heading(out, metric);
    for (size_t i = 0; i < json_array_size(ops); i++)
        write_op(out, metric, json_array_get(ops, i));
}

void oph_prometheus_write(FILE *out, const json_t *stats)
{
    for (size_t i = 0; i < OPH_COUNT(of_daemon); i++) {
        write_heading(out, &of_daemon[i]);
        fprintf(out, "ophost_%s", of_daemon[i].name);
        write_value(out, json_object_get(stats, of_daemon[i].key));
    }
    const json_t *ops = json_object_get(stats, "ops");
    for (size_t i = 0; i < OPH_COUNT(of_op); i++)
        write_family(out, &of_op[i], ops, write_plain);
    write_family(out, &errors, ops, write_errors);
    write_family(out, &latency, ops, write_histogram);
}
