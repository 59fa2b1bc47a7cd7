/* ophost stats. */
#include "command.h"

/* Each is shown as a mean over the answered calls. */
static const struct {
    const char *title, *key;
} shares[] = {{"TRANSFER", "transfer_seconds"},
              {"WAIT", "wait_seconds"},
              {"COMPUTE", "compute_seconds"},
              {"OF IT SYNC", "synchronise_seconds"}};

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void print_time(double seconds)
{
    if (seconds < 1e-3)
        printf(" %7.1f us", seconds * 1e6);
    else
        printf(seconds < 1 ? " %7.1f ms" : " %8.1f s", seconds < 1 ? seconds * 1e3 : seconds);
}

/* The bound of the bucket in which that share of the calls is reached. */
static double bound_of(const json_t *buckets, double share, double n_answered)
{
    double bound = 1e-6, seen = json_number_value(json_array_get(buckets, 0));
    for (size_t i = 1; i < json_array_size(buckets) && seen < share * n_answered; i++, bound *= 2)
        seen += json_number_value(json_array_get(buckets, i));
    return bound;
}

static void print_op(const json_t *op, int op_width, int version_width)
{
    double n_answered = 0, n_errors = 0;
    OPH_JSON_EACH (bucket, op, "latency_buckets")
        n_answered += json_number_value(bucket);
    const char *kind;
    json_t *count, *errors = json_object_get(op, "errors");
    json_object_foreach (errors, kind, count)
        n_errors += json_number_value(count);
    oph_print(stdout, "%-*s  %-*s %10.0f %7.0f", op_width, oph_json_text(op, "op"), version_width,
              oph_json_text(op, "version"), number(op, "calls"), n_errors);
    if (n_answered > 0) {
        print_time(number(op, "seconds") / n_answered);
        print_time(bound_of(json_object_get(op, "latency_buckets"), 0.99, n_answered));
        for (size_t i = 0; i < OPH_COUNT(shares); i++)
            print_time(number(op, shares[i].key) / n_answered);
    } else {
        for (size_t i = 0; i < 2 + OPH_COUNT(shares); i++)
            printf(" %10s", "-");
    }
    printf(" %10.1f", number(op, "copied_bytes") / OPH_MIB);
    json_object_foreach (errors, kind, count)
        if (json_integer_value(count))
            oph_print(stdout, "  %s=%lld", kind, json_integer_value(count));
    putchar('\n');
}

static void print_stats(const json_t *stats)
{
    printf("connections %.0f, workers %.0f with %.1f MiB private and %.1f MiB shared\n",
           number(stats, "connections"), number(stats, "workers"),
           number(stats, "worker_private_bytes") / OPH_MIB,
           number(stats, "worker_shared_bytes") / OPH_MIB);
    printf("reloads %.0f, failed builds %.0f, crashes %.0f, stops %.0f\n\n",
           number(stats, "reloads"), number(stats, "failed_builds"), number(stats, "crashes"),
           number(stats, "stops"));
    int op_width = (int)strlen("OP"), version_width = (int)strlen("VERSION");
    OPH_JSON_EACH (op, stats, "ops") {
        op_width = OPH_MAX(op_width, (int)strlen(oph_json_text(op, "op")));
        version_width = OPH_MAX(version_width, (int)strlen(oph_json_text(op, "version")));
    }
    printf("%-*s  %-*s %10s %7s %10s %10s", op_width, "OP", version_width, "VERSION", "CALLS",
           "ERRORS", "MEAN", "99% UNDER");
    for (size_t i = 0; i < OPH_COUNT(shares); i++)
        printf(" %10s", shares[i].title);
    puts(" MiB COPIED");
    OPH_JSON_EACH (op, stats, "ops")
        print_op(op, op_width, version_width);
}

oph_status oph_command_stats(const struct oph_arguments *arguments, oph_error *err)
{
    OPH_CONNECTION(connection);
    OPH_TRY(oph_connect_running(arguments, NULL, &connection, err));
    char *text;
    OPH_TRY(oph_stats(connection, &text, err));
    json_auto_t *stats = NULL;
    OPH_TRY(oph_reply_parse(text, &stats, err));
    (arguments->given & OPH_OPTION_JSON ? oph_print_json : print_stats)(stats);
    return OPH_OK;
}
