/* The map from device addresses to the bytes behind them, and cuMemAlloc. */
#include "driver/driver.h"

#include <sys/mman.h>
#include <unistd.h>

struct mapping *mappings;

/* A spare page follows, so that an overrun never lands in a neighbour. */
static size_t span_of(size_t size_bytes)
{
    return round_up(size_bytes, PAGE_BYTES) + PAGE_BYTES;
}

uint64_t addresses_take(size_t size_bytes, size_t alignment)
{
    size_t span = span_of(size_bytes);
    char *start = size_bytes >> 46 ? MAP_FAILED
                                   : mmap(NULL, span + alignment, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return 0;
    size_t skipped = round_up((uintptr_t)start, alignment) - (uintptr_t)start;
    if (skipped)
        munmap(start, skipped);
    munmap(start + skipped + span, alignment - skipped);
    return (uintptr_t)start + skipped;
}

void addresses_give(uint64_t base, size_t size_bytes)
{
    munmap((void *)(uintptr_t)base, span_of(size_bytes));
}

/* Only the start, so that a large allocation costs no real memory until it is used. */
void fill_with_garbage(char *bytes, size_t size_bytes)
{
    memset(bytes, GARBAGE, size_bytes < GRAIN_BYTES ? size_bytes : GRAIN_BYTES);
}

struct mapping *mapping_new(oph_cu_context context, enum origin origin, uint64_t base, char *bytes,
                            size_t size_bytes)
{
    uint32_t devices = base ? 0 : 1U << context->device;
    if (bytes == MAP_FAILED)
        return NULL;
    if (!base && !(base = addresses_take(size_bytes, PAGE_BYTES))) {
        munmap(bytes, size_bytes);
        return NULL;
    }
    struct mapping *mapping = zeroed(sizeof *mapping);
    *mapping = (struct mapping){mappings, origin,  base,    size_bytes, bytes,
                                context,  devices, devices, .users = 1};
    return mappings = mapping;
}

static void mapping_drop(struct mapping *mapping)
{
    if (--mapping->users)
        return;
    munmap(mapping->bytes, mapping->size_bytes);
    free(mapping);
}

void mapping_remove(struct mapping *mapping)
{
    OPH_UNLINK(mappings, mapping);
    if (mapping->origin != FROM_MAP)
        addresses_give(mapping->base, mapping->size_bytes);
    mapping_drop(mapping);
}

struct mapping *mapping_find(uint64_t address)
{
    struct mapping *mapping = mappings;
    while (mapping && address - mapping->base >= mapping->size_bytes)
        mapping = mapping->next;
    return mapping;
}

struct mapping *mapping_pin(uint64_t address, uint32_t devices, bool is_write)
{
    pthread_mutex_lock(&driver.lock);
    struct mapping *mapping = mapping_find(address);
    if (mapping && devices & (is_write ? mapping->writers : mapping->readers))
        mapping->users++;
    else
        mapping = NULL;
    pthread_mutex_unlock(&driver.lock);
    return mapping;
}

void mapping_unpin(struct mapping *mapping)
{
    if (!mapping)
        return;
    pthread_mutex_lock(&driver.lock);
    mapping_drop(mapping);
    pthread_mutex_unlock(&driver.lock);
}

oph_cu_result memory_charge(oph_cu_context context, size_t size_bytes)
{
    NEED(size_bytes <= driver.memory_bytes - context->used_bytes, CU_OUT_OF_MEMORY);
    context->used_bytes += size_bytes;
    return 0;
}

/* The mapping is shared, since a GPU's memory does not count against a limit on private memory. */
oph_cu_result memory_new(oph_cu_context context, enum origin origin, size_t size_bytes,
                         struct mapping **out_mapping)
{
    TRY(memory_charge(context, size_bytes));
    uint64_t file = 0;
    int fd = origin == FROM_ALLOC ? ipc_file_new(size_bytes, &file) : -1;
    char *bytes = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                       MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS | MAP_NORESERVE : 0), fd, 0);
    if (fd >= 0)
        close(fd);
    *out_mapping = mapping_new(context, origin, 0, bytes, size_bytes);
    if (!*out_mapping) {
        context->used_bytes -= size_bytes;
        ipc_file_remove(file);
        return CU_OUT_OF_MEMORY;
    }
    (*out_mapping)->file = file;
    return 0;
}

void memory_free(struct mapping *mapping)
{
    mapping->context->used_bytes -= mapping->size_bytes;
    ipc_file_remove(mapping->file);
    mapping_remove(mapping);
}

oph_cu_result cuMemAlloc_v2(oph_cu_pointer *out_pointer, size_t size_bytes)
{
    ENTER_CONTEXT();
    NEED(out_pointer && size_bytes, CU_INVALID_VALUE);
    TRY(capture_check_unsafe_call());
    struct mapping *mapping;
    TRY(memory_new(context, FROM_ALLOC, size_bytes, &mapping));
    fill_with_garbage(mapping->bytes, size_bytes);
    *out_pointer = mapping->base;
    return 0;
}

static struct mapping *allocated_at(oph_cu_pointer pointer)
{
    struct mapping *mapping = mapping_find(pointer);
    return mapping && mapping->origin == FROM_ALLOC && mapping->base == pointer ? mapping : NULL;
}

oph_cu_result cuMemFree_v2(oph_cu_pointer pointer)
{
    ENTER_CONTEXT();
    NEED(pointer, 0);
    TRY(capture_check_unsafe_call());
    struct mapping *mapping = allocated_at(pointer);
    NEED(mapping, CU_INVALID_VALUE);
    TRY(context_wait(mapping->context));
    mapping = allocated_at(pointer); /* the wait released the lock */
    NEED(mapping, CU_INVALID_VALUE);
    memory_free(mapping);
    return 0;
}

oph_cu_result cuMemGetAddressRange_v2(oph_cu_pointer *out_base, size_t *out_bytes,
                                      oph_cu_pointer pointer)
{
    ENTER_CONTEXT();
    const struct mapping *mapping = mapping_find(pointer);
    NEED(mapping, CU_NOT_FOUND);
    if (out_base)
        *out_base = mapping->base;
    if (out_bytes)
        *out_bytes = mapping->size_bytes;
    return 0;
}

oph_cu_result cuMemGetInfo_v2(size_t *out_free_bytes, size_t *out_total_bytes)
{
    ENTER_CONTEXT();
    if (out_free_bytes)
        *out_free_bytes = driver.memory_bytes - context->used_bytes;
    if (out_total_bytes)
        *out_total_bytes = driver.memory_bytes;
    return 0;
}
