/* What the parts of the driver share. One lock guards it all, and each function here expects it to
 * be held unless it says otherwise. */
#ifndef STANDIN_DRIVER_H
#define STANDIN_DRIVER_H

#include "common.h"

#include <pthread.h>

enum {
    GRAIN_BYTES = 2 << 20,
    PAGE_BYTES = 64 << 10 /* a multiple of any host's page */
};

/* A device and its primary context, which is the only kind. */
struct CUctx_st {
    int device, physical; /* its number here, and before $CUDA_VISIBLE_DEVICES */
    bool is_retained;
    size_t used_bytes;
    _Atomic oph_cu_result fault; /* atomic only so that running kernels can poll it */
};

extern struct driver {
    pthread_mutex_t lock;
    pthread_cond_t changed; /* a queue grew or shrank */
    int n_devices, arch;
    size_t memory_bytes;
    uint64_t delay_us, counts[STANDIN_COUNTS];
    char ipc_folder[1024];
    struct CUctx_st contexts[STANDIN_MAX_DEVICES];
} driver;

/* context.c */

extern _Thread_local bool is_stream_thread;

oph_cu_result driver_enter(void);
void driver_leavep(const oph_cu_result *entered);
oph_cu_result context_current(oph_cu_context *out_context);
size_t device_shared_bytes(void);

/* These open an exported function, and hold the lock to its end. The second declares `context`. */
#define ENTER()                                                                                    \
    OPH_AUTO(driver_leavep) const oph_cu_result entered_ = driver_enter();                         \
    TRY(entered_)
#define ENTER_CONTEXT()                                                                            \
    ENTER();                                                                                       \
    oph_cu_context context;                                                                        \
    TRY(context_current(&context))

static inline bool is_device(int device)
{
    return device >= 0 && device < driver.n_devices;
}

/* stream.c */

/* A place in a stream's queue. It stays valid after the stream has gone. */
struct mark {
    uint64_t stream_id, serial;
};

/* The head of one allocation, which is freed when the work is done. */
struct work {
    struct work *next;
    uint64_t serial;
    struct mark after;
    oph_cu_result (*run)(struct work *work, oph_cu_context context); /* unlocked; may be NULL */
};

enum capture {
    CAPTURE_NONE,
    CAPTURE_ACTIVE,
    CAPTURE_INVALIDATED
};

struct CUstream_st {
    struct CUstream_st *next;
    uint64_t id;
    oph_cu_context context;
    bool is_legacy, is_blocking, is_destroyed, has_thread;
    uint64_t owner; /* the thread whose default stream it is, or 0 */
    struct work *first, *last;
    enum capture capture;
    unsigned capture_mode;
    pthread_t capturer;
};

extern oph_cu_stream streams;

oph_cu_result stream_find(oph_cu_context context, oph_cu_stream handle, oph_cu_stream *out_stream);
/* Also applies the rules of capture, and gives the fault of the stream's own context. */
oph_cu_result stream_use(oph_cu_context context, oph_cu_stream handle, oph_cu_stream *out_stream);
/* Consumes the work. A capturing stream drops it. */
struct mark stream_add(oph_cu_stream stream, struct work *work);
bool mark_is_passed(struct mark mark);
/* These two release the lock while they wait. */
oph_cu_result stream_wait(oph_cu_stream stream);
oph_cu_result context_wait(oph_cu_context context);

/* capture.c: each invalidates the captures that it reports. */

oph_cu_result capture_check_use(oph_cu_stream stream);
oph_cu_result capture_check_wait(oph_cu_stream stream);
oph_cu_result capture_check_context(oph_cu_context context);
oph_cu_result capture_check_unsafe_call(void);

/* memory.c */

enum origin {
    FROM_ALLOC,
    FROM_MODULE,
    FROM_MAP,
    FROM_IPC
};

struct mapping {
    struct mapping *next;
    enum origin origin;
    uint64_t base, size_bytes;
    char *bytes;
    oph_cu_context context;
    uint32_t readers, writers;     /* a bit for each device */
    unsigned users;                /* the list, and each piece of work that is touching it */
    struct allocation *allocation; /* FROM_MAP */
    uint64_t file;                 /* names its file in $STANDIN_IPC_DIR, or is 0 */
    unsigned opens;                /* FROM_IPC */
};

extern struct mapping *mappings;

/* Addresses that fault on the host, or 0. */
uint64_t addresses_take(size_t size_bytes, size_t alignment);
void addresses_give(uint64_t base, size_t size_bytes);
void fill_with_garbage(char *bytes, size_t size_bytes);
oph_cu_result memory_charge(oph_cu_context context, size_t size_bytes);
oph_cu_result memory_new(oph_cu_context context, enum origin origin, size_t size_bytes,
                         struct mapping **out_mapping);
void memory_free(struct mapping *mapping);
/* Consumes `bytes`, which came from mmap. A base of 0 asks for new addresses, that only the
 * context's device may use. */
struct mapping *mapping_new(oph_cu_context context, enum origin origin, uint64_t base, char *bytes,
                            size_t size_bytes);
void mapping_remove(struct mapping *mapping);
struct mapping *mapping_find(uint64_t address);
/* These two take the lock. The bytes outlast an unmapping until they are unpinned. */
struct mapping *mapping_pin(uint64_t address, uint32_t devices, bool is_write);
void mapping_unpin(struct mapping *mapping);

/* ipc.c */

/* The fd of a new file, or -1 where there is no folder that may be written. */
int ipc_file_new(size_t size_bytes, uint64_t *out_file);
void ipc_file_remove(uint64_t file);

#endif
