/* Times subjects and prints the report. */
#include "measure.h"

void bench_die(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
    exit(1);
}

void samples_add(struct samples *samples, double value)
{
    INSIST(samples->count < MAX_SAMPLES, "too many samples");
    samples->values[samples->count++] = value;
}

static int compare(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double samples_percentile(struct samples *samples, double percent)
{
    INSIST(samples->count, "no samples");
    qsort(samples->values, samples->count, sizeof(double), compare);
    return samples->values[(size_t)((double)(samples->count - 1) * percent / 100)];
}

void measure(struct subject subject, int n_samples, int batch, unsigned rest_us,
             struct samples *out_samples)
{
    for (int i = 0; i < n_samples; i++) {
        if (rest_us)
            usleep(rest_us);
        uint64_t start = oph_now_ns();
        for (int k = 0; k < batch; k++)
            subject.step(subject.state);
        double elapsed = (double)(oph_now_ns() - start);
        if (out_samples)
            samples_add(out_samples, elapsed / batch);
    }
}

double median_step_ns(struct subject subject, int n_batches)
{
    static struct samples samples;
    samples.count = 0;
    measure(subject, n_batches / 2, 100, 0, NULL);
    measure(subject, n_batches, 100, 0, &samples);
    return samples_median(&samples);
}

void report_heading(const char *title)
{
    printf("\n%s\n", title);
    fflush(stdout);
}

void report_figure(const char *what, double value, const char *unit)
{
    printf("  %-58s %10.3f %s\n", what, value, unit);
    fflush(stdout);
}

void report_target(const char *what, double value, const char *unit, const char *relation,
                   double bound)
{
    bool met = *relation == '>' ? value >= bound : value <= bound;
    printf("  %-58s %10.3f %-4s target %s %g: %s\n", what, value, unit, relation, bound,
           met ? "met" : "MISSED");
    fflush(stdout);
}

void use_cpu(int nth)
{
    static cpu_set_t allowed;
    if (!CPU_COUNT(&allowed))
        sched_getaffinity(0, sizeof allowed, &allowed);
    INSIST(CPU_COUNT(&allowed) >= 2, "the benchmark needs two CPUs");
    cpu_set_t chosen;
    CPU_ZERO(&chosen);
    for (int cpu = 0, found = 0; found < 2; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        if (nth < 0 || nth == found)
            CPU_SET(cpu, &chosen);
        found++;
    }
    sched_setaffinity(0, sizeof chosen, &chosen);
}
