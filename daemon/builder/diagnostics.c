/* Fits a compiler's output into an error, in the user's terms. */
#include "diagnostics.h"

#include "names.h"

#include <inttypes.h>

/* Leaves room in the error for what its callers put before it. */
#define MAX_SHOWN_BYTES 6000
#define LEAD_IN_BYTES 1000

static const char *with_original_paths(const struct oph_workshop *workshop, const char *text)
{
    const struct oph_cache *cache = workshop->cache;
    text = oph_text_replace(text, oph_pool_format("%s/", cache->scratch), "");
    text = oph_text_replace(text, cache->absolute, "");
    /* A compiler may have resolved the `..` in a path. */
    const char *copy = cache->home, *original = workshop->shown;
    for (; strlen(copy) > strlen(cache->version); copy = oph_name_folder(copy)) {
        text = oph_text_replace(text, copy, original);
        original = oph_pool_format("%s/..", original);
    }
    return text;
}

/* Keeps whole lines, and the first error however many warnings come before it. */
static const char *shortened(const char *text)
{
    const char *first_error = strstr(text, "error: "), *start = text;
    if (strlen(text) > MAX_SHOWN_BYTES && first_error && first_error - text > LEAD_IN_BYTES) {
        const char *line_end = memchr(first_error - LEAD_IN_BYTES, '\n', LEAD_IN_BYTES);
        start = line_end ? line_end + 1 : first_error;
    }
    size_t length = strlen(start);
    bool cut = length > MAX_SHOWN_BYTES;
    if (cut) {
        const char *line_end = memrchr(start, '\n', MAX_SHOWN_BYTES);
        length = line_end ? (size_t)(line_end - start) : MAX_SHOWN_BYTES;
    }
    while (length && start[length - 1] == '\n')
        length--;
    return oph_pool_format("%s%.*s%s", start > text ? "[...]\n" : "", (int)length, start,
                           cut ? "\n[...]" : "");
}

static bool lacks_memory(const char *output)
{
    static const char *const signs[] = {"out of memory", "memory exhausted", "bad_alloc",
                                        "Cannot allocate memory", "failed to map segment"};
    for (size_t i = 0; i < OPH_COUNT(signs); i++)
        if (strstr(output, signs[i]))
            return true;
    return false;
}

oph_status oph_diagnostics_report(const struct oph_workshop *workshop, const char *heading,
                                  const char *output, oph_error *err)
{
    oph_status status = OPH_BUILD_ERROR;
    if (strstr(output, "No space left on device") || strstr(output, "Disk quota exceeded")) {
        status = OPH_LIMIT_EXCEEDED;
        heading = oph_pool_format("the disk of the cache at %s is full", workshop->cache->root);
    } else if (lacks_memory(output)) {
        heading = oph_pool_format("%s, under a memory limit of %" PRIu64 " MiB", heading,
                                  workshop->cache->limits->memory_bytes / OPH_MIB);
    }
    return oph_error_set(err, status, "%s%s%s", heading, *output ? ":\n" : "",
                         shortened(with_original_paths(workshop, output)));
}
