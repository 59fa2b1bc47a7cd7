/* Memory that lasts until the job ends. A builder that runs out of it exits, which its parent
 * reports like any other death. */
#ifndef OPH_JOB_POOL_H
#define OPH_JOB_POOL_H

#include "protocol/base.h"

#define OPH_NEVER_NULL __attribute__((returns_nonnull))

/* Zero-filled. */
OPH_NEVER_NULL void *oph_pool_alloc(size_t size_bytes);
/* Adds a NUL. */
OPH_NEVER_NULL char *oph_pool_copy(const char *bytes, size_t size_bytes);
OPH_NEVER_NULL OPH_PRINTF(1) char *oph_pool_format(const char *format, ...);
/* Takes over an object from another allocator. */
OPH_NEVER_NULL void *oph_pool_adopt(void *object, void (*destroy)(void *));

/* Frees all that came after a mark; with NULL, everything. */
const void *oph_pool_mark(void);
void oph_pool_release(const void *mark);

/* Appends a zeroed element to an array that only this macro has grown, and yields its address. A
 * zeroed element always follows the last. */
#define OPH_APPEND(items, count)                                                                   \
    ((items) = oph_pool_grow(items, count, sizeof *(items)), &(items)[(count)++])
OPH_NEVER_NULL void *oph_pool_grow(void *items, size_t count, size_t item_bytes);

#endif
