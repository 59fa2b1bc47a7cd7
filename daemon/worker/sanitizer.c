/* Loads AddressSanitizer, and makes its findings the cause of the worker's end.
 *
 * Its own leak checker traces the process, which the sandbox forbids, and misses memory that is
 * kept for ever in a list. So a leak is found by the heap's growth over calls that are alike. */
#include "sanitizer.h"

#include "contract.h"
#include "guard.h"
#include "protocol/testing.h"

#include <dlfcn.h>

#define STARTED_VARIABLE "OPHOST_SANITIZER_STARTED"
#define RECENT_BLOCKS 64
#define SUMMARY "SUMMARY: "

static struct {
    size_t (*heap_bytes)(void);
    void (*symbolize)(void *code, const char *format, char *text, size_t size);
    size_t (*allocation_stack)(void *block, void **trace, size_t size, int *thread);
} asan;

/* Those of the newest blocks that are not yet freed. */
static const volatile void *_Atomic recent[RECENT_BLOCKS];
static _Atomic size_t n_allocations;

static void on_malloc(const volatile void *block, __attribute__((unused)) size_t size_bytes)
{
    size_t at = atomic_fetch_add_explicit(&n_allocations, 1, memory_order_relaxed);
    atomic_store_explicit(&recent[at % RECENT_BLOCKS], block, memory_order_relaxed);
}

static void on_free(const volatile void *block)
{
    for (size_t i = 0; i < RECENT_BLOCKS; i++)
        if (atomic_load_explicit(&recent[i], memory_order_relaxed) == block)
            atomic_store_explicit(&recent[i], NULL, memory_order_relaxed);
}

static void on_report(const char *report)
{
    const char *summary = strstr(report, SUMMARY);
    summary = summary ? summary + strlen(SUMMARY) : "AddressSanitizer found a fault";
    char line[1024];
    snprintf(line, sizeof line, "%.*s", (int)strcspn(summary, "\n"), summary);
    oph_guard_die(line);
}

static void start_over(const char *library, char **argv)
{
    /* Without a gap in its shadow memory, a GPU's driver finds no addresses. */
    setenv("ASAN_OPTIONS",
           "detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=32:protect_shadow_gap=0:"
           "handle_segv=0:print_legend=0",
           1);
    char options[64];
    snprintf(options, sizeof options, "print_summary=0:exitcode=%d", OPH_EXIT_GAVE_UP);
    setenv("UBSAN_OPTIONS", options, 1);
    if (!dlsym(RTLD_DEFAULT, "__asan_init"))
        setenv("LD_PRELOAD", library, 1);
    setenv(STARTED_VARIABLE, "1", 1);
    execv(argv[0], argv);
    oph_guard_die("the worker cannot start again with the sanitizer");
}

void oph_sanitizer_start(const char *library, char **argv)
{
    if (!getenv(STARTED_VARIABLE))
        start_over(library, argv);
    asan.heap_bytes = dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes");
    asan.symbolize = dlsym(RTLD_DEFAULT, "__sanitizer_symbolize_pc");
    asan.allocation_stack = dlsym(RTLD_DEFAULT, "__asan_get_alloc_stack");
    int (*install_hooks)(__typeof__(on_malloc) *, __typeof__(on_free) *) =
        dlsym(RTLD_DEFAULT, "__sanitizer_install_malloc_and_free_hooks");
    void (*set_reporter)(__typeof__(on_report) *) =
        dlsym(RTLD_DEFAULT, "__asan_set_error_report_callback");
    if (!asan.heap_bytes || !asan.symbolize || !asan.allocation_stack || !install_hooks ||
        !set_reporter)
        oph_guard_die("the worker cannot load AddressSanitizer's library");
    install_hooks(on_malloc, on_free);
    set_reporter(on_report);
}

/* It takes a return address, and looks at the byte before. */
static void place_of_return(void *address, char out_place[OPH_PLACE_SIZE])
{
    *out_place = '\0';
    if (address && asan.symbolize)
        asan.symbolize(address, ", in %f at %s:%l", out_place, OPH_PLACE_SIZE);
    if (strstr(out_place, "<null>"))
        *out_place = '\0';
}

void oph_sanitizer_place(void *code, char out_place[OPH_PLACE_SIZE])
{
    place_of_return(code ? (char *)code + 1 : NULL, out_place);
}

/* The same call has leaked before, so what it leaked comes from one place many times. */
static void *likeliest_leak(void)
{
    void *callers[RECENT_BLOCKS] = {0}, *best = NULL;
    size_t best_count = 1;
    for (size_t i = 0; i < RECENT_BLOCKS; i++) {
        void *block = (void *)atomic_load_explicit(&recent[i], memory_order_relaxed), *trace[2];
        if (!block || asan.allocation_stack(block, trace, 2, &(int){0}) < 2)
            continue;
        callers[i] = trace[1];
        size_t count = 0;
        for (size_t k = 0; k <= i; k++)
            count += callers[k] == callers[i];
        if (count > best_count) {
            best = callers[i];
            best_count = count;
        }
    }
    return best;
}

void oph_sanitizer_look_for_leak(bool counts)
{
    static size_t last_bytes;
    static int n_growths;
    size_t before = last_bytes;
    last_bytes = asan.heap_bytes ? asan.heap_bytes() : 0;
    n_growths = counts && last_bytes > before ? n_growths + 1 : 0;
    if (n_growths == 1) /* what came before may well be there to stay */
        for (size_t i = 0; i < RECENT_BLOCKS; i++)
            atomic_store_explicit(&recent[i], NULL, memory_order_relaxed);
    if (n_growths < OPH_LEAKING_CALLS)
        return;
    char text[1024], place[OPH_PLACE_SIZE];
    oph_sanitizer_place(likeliest_leak(), place);
    snprintf(text, sizeof text, "the op leaks %zu bytes with each call%s", last_bytes - before,
             place);
    oph_guard_die(text);
}
