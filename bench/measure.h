/* Samples, their percentiles, and the rows of the report. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include "protocol/base.h"

#include <sched.h>

/* A wrong result or a failed call ends the benchmark. */
#define INSIST(condition, ...) ((condition) ? (void)0 : bench_die(__VA_ARGS__))
__attribute__((noreturn)) OPH_PRINTF(1) void bench_die(const char *format, ...);

#define MAX_SAMPLES 8192

struct samples {
    size_t count;
    double values[MAX_SAMPLES];
};

void samples_add(struct samples *samples, double value);
double samples_percentile(struct samples *samples, double percent);
#define samples_median(samples) samples_percentile(samples, 50)

/* One round trip, or one call. */
struct subject {
    void (*step)(void *state);
    void *state;
};

/* Adds n_samples, each the mean time in ns of `batch` steps, after a rest if that is not 0. */
void measure(struct subject subject, int n_samples, int batch, unsigned rest_us,
             struct samples *out_samples);
/* The median over batches of 100 steps, after half as many to warm up. */
double median_step_ns(struct subject subject, int n_batches);

void report_heading(const char *title);
void report_figure(const char *what, double value, const char *unit);
/* `bound` is the most that the value may be, or with a leading '>' in `relation` the least. */
void report_target(const char *what, double value, const char *unit, const char *relation,
                   double bound);

/* Keeps this thread, and the processes that it starts, on the nth CPU that it may use. With -1, on
 * the first two. */
void use_cpu(int nth);

#endif
