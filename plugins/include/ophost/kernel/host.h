/* What a generated op needs on the host: its errors, the worker's threads, and launches. */
#ifndef OPH_KERNEL_HOST_H
#define OPH_KERNEL_HOST_H

#include "scalar.h"

/* Simple operations that are worth waking a thread for. */
#define OPH_THREAD_WORK 1e5
/* A thread's range starts at a multiple of this, where that leaves enough ranges. */
#define OPH_RANGE_ALIGNMENT 64
#define OPH_MAX_COLUMNS (1L << 30)
#define OPH_MAX_ROWS 65535
/* For the tensors that each work item allocates. */
#define OPH_SLOT_BYTES (32L << 20)
#define OPH_MAX_SLOTS 65536

/* Ends a basic block, since gcc's time grows with the square of the stores in one. */
#define OPH_CUT                                                                                    \
    ({                                                                                             \
        __label__ next;                                                                            \
        __asm__ goto("" :: ::next);                                                                \
    next:;                                                                                         \
    })

struct oph_fault {
    const char *place, *cause, *line;
    enum {
        OPH_FAILED,
        OPH_REFUSED,
        OPH_BAD_INDEX
    } kind;
};

__attribute__((cold, noinline, unused)) static int
oph_raise(oph_context *ctx, const struct oph_fault *faults, int number, i64 index, i64 extent)
{
    const struct oph_fault *fault = &faults[number];
    char text[1024];
    if (fault->kind == OPH_BAD_INDEX)
        snprintf(text, sizeof text,
                 "%s: index %ld is out of range for %s, whose extent is %ld\n    %s", fault->place,
                 index, fault->cause, extent, fault->line);
    else
        snprintf(text, sizeof text, "%s: %s\n    %s", fault->place, fault->cause, fault->line);
    return ctx->fail(ctx, fault->kind == OPH_REFUSED ? OPH_FAULT_CALLER : OPH_FAULT_OP, text);
}

/* `shape` may be NULL, for any. */
__attribute__((noinline, unused)) static int oph_misfits(oph_context *ctx, const char *name,
                                                         const oph_tensor *tensor, int code,
                                                         int bits, int rank, const i64 *shape)
{
    bool fits = tensor->dtype.code == code && tensor->dtype.bits == bits && tensor->ndim == rank;
    for (int i = 0; fits && i < rank; i++)
        fits = shape ? tensor->shape[i] == shape[i] : (u64)tensor->shape[i] <= 1UL << 48;
    if (fits)
        return 0;
    const struct oph_fault fault = {
        name, "its dtype or shape is not the kernel's, or an extent is over 2^48", "", OPH_REFUSED};
    oph_raise(ctx, &fault, 0, 0, 0);
    return 1;
}

/* ---- Threads ---- */

struct oph_job {
    void (*run)(struct oph_job *job, i64 begin, i64 end);
    i64 count, unit;
    bool is_locked;
    int fault;
    i64 fault_begin, index, extent;
};

/* The earliest range's fault is kept, so the error is the same with any number of threads. */
__attribute__((cold, noinline, unused)) static void
oph_note_fault(struct oph_job *job, i64 begin, int number, i64 index, i64 extent)
{
    while (__atomic_test_and_set(&job->is_locked, __ATOMIC_ACQUIRE))
        continue;
    if (!job->fault || begin < job->fault_begin) {
        job->fault = number;
        job->fault_begin = begin;
        job->index = index;
        job->extent = extent;
    }
    __atomic_clear(&job->is_locked, __ATOMIC_RELEASE);
}

static inline void oph_run_range(void *arg, int64_t begin, int64_t end)
{
    struct oph_job *job = arg;
    job->run(job, begin * job->unit, (i64)oph_min_u64((u64)end * (u64)job->unit, (u64)job->count));
}

/* `work` is that of one iteration. */
__attribute__((noinline, unused)) static int oph_spread(oph_context *ctx,
                                                        const struct oph_fault *faults,
                                                        struct oph_job *job, i64 n_rows,
                                                        i64 n_columns, f64 work)
{
    job->count = oph_product(n_rows, n_columns);
    job->unit = work * OPH_RANGE_ALIGNMENT < OPH_THREAD_WORK / 8 ? OPH_RANGE_ALIGNMENT : 1;
    if (!job->count)
        return 0;
    oph_parallel_for(ctx, (job->count - 1) / job->unit + 1,
                     1 + (i64)(OPH_THREAD_WORK / (work * (f64)job->unit + 1)), oph_run_range, job);
    if (job->fault)
        oph_raise(ctx, faults, job->fault, job->index, job->extent);
    return job->fault;
}

/* Goes over [begin, end) of a nest's iterations, as `count` columns of `row` from `first` on. */
#define OPH_EACH_ROW(n_columns)                                                                    \
    for (i64 width = (n_columns), row = begin / width, first = begin % width, left = end - begin,  \
             count;                                                                                \
         (count = oph_min_i64(left, width - first)) > 0; left -= count, row++, first = 0)

/* Inside that, takes n whole rows at once if it has them, and they are among the next `most`. */
#define OPH_TAKES_ROWS(n, most)                                                                    \
    (first == 0 && left / (n) >= width && (most) >= (n) && (count *= (n), row += (n)-1, true))

static inline void oph_free_private(void *pointer)
{
    __builtin_free(*(void **)pointer);
}

#define OPH_PRIVATE(type, name, size_bytes)                                                        \
    __attribute__((cleanup(oph_free_private))) type *name =                                        \
        __builtin_malloc((size_t)oph_max_i64(size_bytes, 1))

/* ---- Devices ---- */

/* The words are a fault's number, index and extent, and then a stage's results. */
struct oph_report {
    void *buffer;
    i64 *words;
    size_t size_bytes;
};

struct oph_argument {
    const void *value;
    size_t size_bytes;
};

#define OPH_REPORT(n_words)                                                                        \
    i64 words[(n_words) + 1];                                                                      \
    struct oph_report report = {NULL, words, sizeof words}
#define OPH_ARGUMENT(name)                                                                         \
    {                                                                                              \
        &(name), sizeof(name)                                                                      \
    }
#define OPH_TAKE_RESULT(number, name) memcpy(&(name), words + 3 + (number), sizeof(name))
#define OPH_LAUNCH(name, n_rows, n_columns, most_items, n_words, ...)                              \
    ({                                                                                             \
        const struct oph_argument arguments[] = {__VA_ARGS__};                                     \
        oph_launch(ctx, oph_faults, &report, name, n_rows, n_columns, most_items, n_words,         \
                   arguments, sizeof arguments / sizeof *arguments);                               \
    })

static inline i64 oph_slots(i64 most, i64 size_bytes)
{
    return oph_max_i64(
        1, oph_min_i64(oph_min_i64(most, OPH_MAX_SLOTS), OPH_SLOT_BYTES / (size_bytes | 1)));
}

static inline int oph_launch_tiles(oph_context *ctx, const struct oph_report *report,
                                   const char *name, i64 n_rows, i64 n_columns, i64 most_items,
                                   const struct oph_argument *arguments, int count)
{
    i64 tile[4]; /* as OPH_LAUNCH_PARAMETERS has them */
    const void **values = __builtin_alloca((size_t)(count + 5) * sizeof *values);
    size_t *sizes = __builtin_alloca((size_t)(count + 5) * sizeof *sizes);
    for (int i = 0; i < count + 5; i++) {
        values[i] = i < count    ? arguments[i].value
                    : i == count ? (const void *)&report->buffer
                                 : &tile[i - count - 1];
        sizes[i] = i < count ? arguments[i].size_bytes : 8;
    }
    i64 width = oph_min_i64(oph_min_i64(n_columns, most_items), OPH_MAX_COLUMNS);
    for (tile[2] = 0; tile[2] < n_rows; tile[2] += tile[3]) {
        tile[3] = oph_min_i64(oph_min_i64(n_rows - tile[2], most_items / width), OPH_MAX_ROWS);
        for (tile[0] = 0; tile[0] < n_columns; tile[0] += tile[1]) {
            tile[1] = oph_min_i64(n_columns - tile[0], width);
            if (oph_launch_kernel(ctx, name, tile[1], tile[3], count + 5, values, sizes))
                return 1;
        }
    }
    return 0;
}

/* A stage that reports nothing is not waited for. */
__attribute__((noinline, unused)) static int
oph_launch(oph_context *ctx, const struct oph_fault *faults, struct oph_report *report,
           const char *name, i64 n_rows, i64 n_columns, i64 most_items, size_t n_words,
           const struct oph_argument *arguments, int count)
{
    if (!n_rows || !n_columns)
        return 0;
    if (n_words && !report->buffer &&
        (!(report->buffer = oph_device_scratch(ctx, report->size_bytes)) ||
         oph_device_clear(ctx, report->buffer, report->size_bytes)))
        return 1;
    if (oph_launch_tiles(ctx, report, name, n_rows, n_columns, most_items, arguments, count) ||
        (n_words && oph_device_read(ctx, report->words, report->buffer, n_words * sizeof(i64))))
        return 1;
    int fault = n_words ? (int)report->words[0] : 0;
    if (fault)
        oph_raise(ctx, faults, fault, report->words[1], report->words[2]);
    return fault;
}

#endif
