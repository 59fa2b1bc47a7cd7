/* Small tools that every part uses: errors, scope cleanup and time. */
#ifndef OPH_BASE_H
#define OPH_BASE_H

#include <ophost/types.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OPH_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define OPH_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OPH_MAX(a, b) ((a) > (b) ? (a) : (b))
#define OPH_LIKELY(x) __builtin_expect(!!(x), 1)
#define OPH_UNLIKELY(x) __builtin_expect(!!(x), 0)
#define OPH_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))
#define OPH_COLD __attribute__((cold, noinline))
#define OPH_MAX_THREADS 1024 /* in a worker's pool */
#define OPH_KIB ((size_t)1 << 10)
#define OPH_MIB ((size_t)1 << 20)
#define OPH_GIB ((size_t)1 << 30)

/* Walks a list that is linked through `next`. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): item is a name to declare */
#define OPH_EACH(item, first) for (__typeof__(&*(first)) item = (first); item; item = item->next)

/* Takes item out of such a list, which must hold it. */
#define OPH_UNLINK(first, item)                                                                    \
    do {                                                                                           \
        __typeof__(first) *link_ = &(first);                                                       \
        while (*link_ != (item))                                                                   \
            link_ = &(*link_)->next;                                                               \
        *link_ = (item)->next;                                                                     \
    } while (0)

#define OPH_TRY(call)                                                                              \
    do {                                                                                           \
        oph_status try_status_ = (call);                                                           \
        if (OPH_UNLIKELY(try_status_ != OPH_OK))                                                   \
            return try_status_;                                                                    \
    } while (0)

/* Each of these takes a NULL err. They are macros so that analysers see the status. */
#define oph_error_set(err, status, ...) (oph_error_write(err, status, __VA_ARGS__), status)
/* Appends ": " and errno's text. Running out of memory, fds or disk is OPH_LIMIT_EXCEEDED. */
#define oph_error_errno(err, status, ...)                                                          \
    (oph_error_write_errno(err, status, __VA_ARGS__) ? OPH_LIMIT_EXCEEDED : (status))
#define oph_error_no_memory(err) oph_error_set(err, OPH_LIMIT_EXCEEDED, "out of memory")
/* Puts context before the message that a callee left. */
#define oph_error_prefix(err, status, ...) (oph_error_prepend(err, status, __VA_ARGS__), status)

OPH_COLD OPH_PRINTF(3) void oph_error_write(oph_error *err, oph_status status, const char *format,
                                            ...);
OPH_COLD OPH_PRINTF(3) bool oph_error_write_errno(oph_error *err, oph_status status,
                                                  const char *format, ...);
OPH_COLD OPH_PRINTF(3) void oph_error_prepend(oph_error *err, oph_status status, const char *format,
                                              ...);
/* An unknown name, from a newer peer, is OPH_UNAVAILABLE. */
oph_status oph_status_parse(const char *name);

#define OPH_AUTO(cleanup_function) __attribute__((cleanup(cleanup_function)))
#define OPH_AUTO_FREE OPH_AUTO(oph_freep)
#define OPH_AUTO_CLOSE OPH_AUTO(oph_closep)

/* Yields *pointer and leaves NULL there. */
#define oph_steal(pointer)                                                                         \
    ({                                                                                             \
        __auto_type place_ = (pointer);                                                            \
        __auto_type stolen_ = *place_;                                                             \
        *place_ = NULL;                                                                            \
        stolen_;                                                                                   \
    })

static inline void oph_freep(void *pointer)
{
    free(*(void **)pointer);
}

static inline int oph_steal_fd(int *fd)
{
    int stolen = *fd;
    *fd = -1;
    return stolen;
}

static inline void oph_closep(int *fd)
{
    if (*fd >= 0)
        close(oph_steal_fd(fd));
}

/* multiple is a power of two. */
static inline size_t oph_round_up(size_t size, size_t multiple)
{
    return (size + multiple - 1) & ~(multiple - 1);
}

static inline bool oph_streq(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

#define OPH_NEVER UINT64_MAX
#define OPH_US UINT64_C(1000)
#define OPH_MS UINT64_C(1000000)
#define OPH_SECOND UINT64_C(1000000000)

static inline uint64_t oph_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * OPH_SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec oph_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / OPH_SECOND), (long)(ns % OPH_SECOND)};
}

/* The moment that lies `seconds` ahead; OPH_NEVER for infinity. */
static inline uint64_t oph_deadline_in(double seconds)
{
    return seconds < 1e9 ? oph_now_ns() + (uint64_t)(OPH_MAX(seconds, 0) * 1e9) : OPH_NEVER;
}

#endif
