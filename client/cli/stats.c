/* ophost stats. */
#include "counts.h"

#define CLEAR_SCREEN "\033[H\033[J"

/* Each is shown as a mean over the answered calls. */
static const struct {
    const char *title, *key;
} shares[] = {{"TRANSFER", "transfer_seconds"},
              {"WAIT", "wait_seconds"},
              {"COMPUTE", "compute_seconds"},
              {"OF IT SYNC", "synchronise_seconds"}};

/* The bound of the bucket in which that share of the calls is reached. */
static double bound_of(const json_t *buckets, double share, double n_answered)
{
    double bound = 1e-6, seen = json_number_value(json_array_get(buckets, 0));
    for (size_t i = 1; i < json_array_size(buckets) && seen < share * n_answered; i++, bound *= 2)
        seen += json_number_value(json_array_get(buckets, i));
    return bound;
}

static double count_errors(const json_t *op)
{
    double sum = 0;
    const char *kind;
    json_t *count;
    json_object_foreach (json_object_get(op, "errors"), kind, count)
        sum += json_number_value(count);
    return sum;
}

static void print_op(const json_t *op, int op_width, int version_width)
{
    double n_answered = oph_counts_answered(op), n_errors = count_errors(op);
    const char *kind;
    json_t *count, *errors = json_object_get(op, "errors");
    oph_print(stdout, "%-*s  %-*s %10.0f %7.0f", op_width, oph_json_text(op, "op"), version_width,
              oph_json_text(op, "version"), oph_json_number(op, "calls"), n_errors);
    if (n_answered > 0) {
        oph_print_time(oph_json_number(op, "seconds") / n_answered);
        oph_print_time(bound_of(json_object_get(op, "latency_buckets"), 0.99, n_answered));
        for (size_t i = 0; i < OPH_COUNT(shares); i++)
            oph_print_time(oph_json_number(op, shares[i].key) / n_answered);
    } else {
        for (size_t i = 0; i < 2 + OPH_COUNT(shares); i++)
            printf(" %10s", "-");
    }
    printf(" %10.1f", oph_json_number(op, "copied_bytes") / OPH_MIB);
    json_object_foreach (errors, kind, count)
        if (json_integer_value(count))
            oph_print(stdout, "  %s=%lld", kind, json_integer_value(count));
    putchar('\n');
}

/* Ends with the titles that every table starts with, and gives their widths. */
static void print_heading(const json_t *stats, int *out_op_width, int *out_version_width)
{
    printf("connections %.0f, workers %.0f with %.1f MiB private and %.1f MiB shared\n",
           oph_json_number(stats, "connections"), oph_json_number(stats, "workers"),
           oph_json_number(stats, "worker_private_bytes") / OPH_MIB,
           oph_json_number(stats, "worker_shared_bytes") / OPH_MIB);
    printf("reloads %.0f, failed builds %.0f, crashes %.0f, stops %.0f\n\n",
           oph_json_number(stats, "reloads"), oph_json_number(stats, "failed_builds"),
           oph_json_number(stats, "crashes"), oph_json_number(stats, "stops"));
    int op_width = (int)strlen("OP"), version_width = (int)strlen("VERSION");
    OPH_JSON_EACH (op, stats, "ops") {
        op_width = OPH_MAX(op_width, (int)strlen(oph_json_text(op, "op")));
        version_width = OPH_MAX(version_width, (int)strlen(oph_json_text(op, "version")));
    }
    printf("%-*s  %-*s %10s %7s", op_width, "OP", version_width, "VERSION", "CALLS", "ERRORS");
    *out_op_width = op_width;
    *out_version_width = version_width;
}

static void print_stats(const json_t *stats)
{
    int op_width, version_width;
    print_heading(stats, &op_width, &version_width);
    printf(" %10s %10s", "MEAN", "99% UNDER");
    for (size_t i = 0; i < OPH_COUNT(shares); i++)
        printf(" %10s", shares[i].title);
    puts(" MiB COPIED");
    OPH_JSON_EACH (op, stats, "ops")
        print_op(op, op_width, version_width);
}

static void print_live(const json_t *stats, const json_t *before, double seconds)
{
    int op_width, version_width;
    print_heading(stats, &op_width, &version_width);
    printf(" %10s %10s %10s %10s\n", "CALLS/S", "ERRORS/S", "MEAN", "99% UNDER");
    OPH_JSON_EACH (op, stats, "ops") {
        json_auto_t *recent = oph_counts_since(op, before);
        double n_answered = oph_counts_answered(recent);
        oph_print(stdout, "%-*s  %-*s %10.0f %7.0f %10.1f %10.1f", op_width,
                  oph_json_text(op, "op"), version_width, oph_json_text(op, "version"),
                  oph_json_number(op, "calls"), count_errors(op),
                  oph_json_number(recent, "calls") / seconds, count_errors(recent) / seconds);
        if (n_answered > 0) {
            oph_print_time(oph_json_number(recent, "seconds") / n_answered);
            oph_print_time(bound_of(json_object_get(recent, "latency_buckets"), 0.99, n_answered));
        } else {
            printf(" %10s %10s", "-", "-");
        }
        putchar('\n');
    }
}

static oph_status watch(const struct oph_arguments *arguments, oph_connection *connection,
                        oph_error *err)
{
    json_auto_t *before = NULL;
    OPH_TRY(oph_counts_ask(connection, &before, err));
    struct timespec pause = oph_timespec((uint64_t)(OPH_MIN(arguments->seconds ?: 1, 1e9) * 1e9));
    for (uint64_t before_ns = oph_now_ns();;) {
        nanosleep(&pause, NULL);
        json_auto_t *stats = NULL;
        OPH_TRY(oph_counts_ask(connection, &stats, err));
        uint64_t now_ns = oph_now_ns();
        if (arguments->given & OPH_OPTION_JSON) {
            oph_print_json(stats);
        } else {
            fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : "\n", stdout);
            print_live(stats, before, (double)(now_ns - before_ns) / 1e9);
        }
        OPH_TRY(oph_print_flush(err));
        json_decref(before);
        before = oph_steal(&stats);
        before_ns = now_ns;
    }
}

oph_status oph_command_stats(const struct oph_arguments *arguments, oph_error *err)
{
    OPH_CONNECTION(connection);
    OPH_TRY(oph_connect_running(arguments, NULL, &connection, err));
    if (arguments->given & OPH_OPTION_WATCH)
        return watch(arguments, connection, err);
    json_auto_t *stats = NULL;
    OPH_TRY(oph_counts_ask(connection, &stats, err));
    (arguments->given & OPH_OPTION_JSON ? oph_print_json : print_stats)(stats);
    return OPH_OK;
}
