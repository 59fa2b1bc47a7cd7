/* cuMemCreate and its family. An allocation is a memfd: a page with a label, and then the bytes. */
#include "driver/driver.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAGIC UINT64_C(0x6e69646e61747321)

enum {
    PINNED = 1,
    AS_FD = 1,
    ON_DEVICE = 1,
    READ = 1,
    READ_WRITE = 3
};

struct label {
    uint64_t magic, size_bytes, physical;
};

struct allocation {
    struct allocation *next;
    oph_cu_allocation handle;
    int fd; /* -1 once released */
    size_t size_bytes;
    oph_cu_context context;
    bool is_shareable, is_imported;
    unsigned users; /* the handle and each mapping */
};

struct reservation {
    struct reservation *next;
    uint64_t base, size_bytes;
};

static struct allocation *allocations;
static struct reservation *reservations;

static oph_cu_result check_location(struct oph_cu_location location)
{
    NEED(location.type == ON_DEVICE, CU_INVALID_VALUE);
    NEED(is_device(location.id), CU_INVALID_DEVICE);
    return driver.contexts[location.id].fault;
}

static oph_cu_result check_properties(const struct oph_cu_properties *properties)
{
    NEED(properties && properties->type == PINNED && !properties->for_windows, CU_INVALID_VALUE);
    NEED(properties->handle_types <= AS_FD, CU_NOT_SUPPORTED);
    return check_location(properties->location);
}

static bool is_whole_grains(size_t size_bytes)
{
    return size_bytes && size_bytes % GRAIN_BYTES == 0;
}

static oph_cu_allocation allocation_add(struct allocation fields)
{
    static oph_cu_allocation last_handle;
    struct allocation *allocation = zeroed(sizeof *allocation);
    *allocation = fields;
    allocation->next = allocations;
    allocation->users = 1;
    allocations = allocation;
    return allocation->handle = ++last_handle;
}

static struct allocation *allocation_find(oph_cu_allocation handle)
{
    struct allocation *allocation = allocations;
    while (allocation && (allocation->handle != handle || allocation->fd < 0))
        allocation = allocation->next;
    return allocation;
}

static void allocation_drop(struct allocation *allocation)
{
    if (--allocation->users)
        return;
    if (!allocation->is_imported)
        allocation->context->used_bytes -= allocation->size_bytes;
    OPH_UNLINK(allocations, allocation);
    free(allocation);
}

static int file_new(struct label label)
{
    int fd = memfd_create("cuda-standin", MFD_CLOEXEC);
    char *start = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, (off_t)(PAGE_BYTES + label.size_bytes)) == 0)
        start = mmap(NULL, PAGE_BYTES + GRAIN_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED) {
        if (fd >= 0)
            close(fd);
        return -1;
    }
    memcpy(start, &label, sizeof label);
    fill_with_garbage(start + PAGE_BYTES, label.size_bytes);
    munmap(start, PAGE_BYTES + GRAIN_BYTES);
    return fd;
}

oph_cu_result cuMemGetAllocationGranularity(size_t *out_bytes,
                                            const struct oph_cu_properties *properties,
                                            unsigned option)
{
    ENTER();
    NEED(out_bytes && option <= 1, CU_INVALID_VALUE);
    TRY(check_properties(properties));
    *out_bytes = GRAIN_BYTES;
    return 0;
}

oph_cu_result cuMemCreate(oph_cu_allocation *out_handle, size_t size_bytes,
                          const struct oph_cu_properties *properties, unsigned long long flags)
{
    ENTER();
    NEED(out_handle && is_whole_grains(size_bytes) && !flags, CU_INVALID_VALUE);
    TRY(check_properties(properties));
    oph_cu_context context = &driver.contexts[properties->location.id];
    TRY(memory_charge(context, size_bytes));
    int fd = file_new((struct label){MAGIC, size_bytes, (uint64_t)context->physical});
    if (fd < 0) {
        context->used_bytes -= size_bytes;
        return CU_OUT_OF_MEMORY;
    }
    *out_handle = allocation_add((struct allocation){
        .fd = fd, size_bytes, context, .is_shareable = properties->handle_types == AS_FD});
    return 0;
}

oph_cu_result cuMemRelease(oph_cu_allocation handle)
{
    ENTER();
    struct allocation *allocation = allocation_find(handle);
    NEED(allocation, CU_INVALID_VALUE);
    close(allocation->fd);
    allocation->fd = -1;
    allocation_drop(allocation);
    return 0;
}

oph_cu_result cuMemExportToShareableHandle(void *out_fd, oph_cu_allocation handle, unsigned type,
                                           unsigned long long flags)
{
    ENTER();
    const struct allocation *allocation = allocation_find(handle);
    NEED(out_fd && allocation && allocation->is_shareable && type == AS_FD && !flags,
         CU_INVALID_VALUE);
    int fd = fcntl(allocation->fd, F_DUPFD_CLOEXEC, 0);
    NEED(fd >= 0, CU_OUT_OF_MEMORY);
    *(int *)out_fd = fd;
    return 0;
}

oph_cu_result cuMemImportFromShareableHandle(oph_cu_allocation *out_handle, void *shared,
                                             unsigned type)
{
    ENTER();
    struct label label;
    int fd = (int)(intptr_t)shared, device = 0;
    NEED(out_handle && type == AS_FD, CU_INVALID_VALUE);
    NEED(pread(fd, &label, sizeof label, 0) == sizeof label && label.magic == MAGIC,
         CU_INVALID_VALUE);
    while (is_device(device) && (uint64_t)driver.contexts[device].physical != label.physical)
        device++;
    TRY(check_location((struct oph_cu_location){ON_DEVICE, device}));
    fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    NEED(fd >= 0, CU_OUT_OF_MEMORY);
    *out_handle = allocation_add((struct allocation){
        .fd = fd, label.size_bytes, &driver.contexts[device], .is_imported = true});
    return 0;
}

oph_cu_result cuMemAddressReserve(oph_cu_pointer *out_base, size_t size_bytes, size_t alignment,
                                  oph_cu_pointer hint, unsigned long long flags)
{
    ENTER();
    NEED(out_base && is_whole_grains(size_bytes) && !(alignment & (alignment - 1)) &&
             hint % GRAIN_BYTES == 0 && !flags,
         CU_INVALID_VALUE);
    uint64_t base = addresses_take(size_bytes, alignment > GRAIN_BYTES ? alignment : GRAIN_BYTES);
    NEED(base, CU_OUT_OF_MEMORY);
    struct reservation *reservation = zeroed(sizeof *reservation);
    *reservation = (struct reservation){reservations, base, size_bytes};
    reservations = reservation;
    *out_base = base;
    return 0;
}

/* The reservation that holds the whole range, if nothing is mapped in the range. */
static struct reservation *free_range(uint64_t base, size_t size_bytes)
{
    for (const struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        if (mapping->base - base < size_bytes || base - mapping->base < mapping->size_bytes)
            return NULL;
    for (struct reservation *each = reservations; each; each = each->next)
        if (size_bytes <= each->size_bytes && base - each->base <= each->size_bytes - size_bytes)
            return each;
    return NULL;
}

oph_cu_result cuMemAddressFree(oph_cu_pointer base, size_t size_bytes)
{
    ENTER();
    struct reservation *reservation = free_range(base, size_bytes);
    NEED(reservation && reservation->size_bytes == size_bytes, CU_INVALID_VALUE);
    addresses_give(base, size_bytes);
    OPH_UNLINK(reservations, reservation);
    free(reservation);
    return 0;
}

oph_cu_result cuMemMap(oph_cu_pointer base, size_t size_bytes, size_t offset,
                       oph_cu_allocation handle, unsigned long long flags)
{
    ENTER();
    struct allocation *allocation = allocation_find(handle);
    NEED(allocation && base % GRAIN_BYTES == 0 && is_whole_grains(size_bytes) && !flags &&
             size_bytes <= allocation->size_bytes && free_range(base, size_bytes),
         CU_INVALID_VALUE);
    NEED(!offset && size_bytes == allocation->size_bytes, CU_NOT_SUPPORTED);
    char *bytes =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, allocation->fd, PAGE_BYTES);
    struct mapping *mapping = mapping_new(allocation->context, FROM_MAP, base, bytes, size_bytes);
    NEED(mapping, CU_OUT_OF_MEMORY);
    mapping->allocation = allocation;
    allocation->users++;
    return 0;
}

static bool is_whole_mappings(uint64_t base, size_t size_bytes)
{
    size_t done = 0;
    do {
        const struct mapping *mapping = mapping_find(base + done);
        if (!mapping || mapping->origin != FROM_MAP || mapping->base != base + done)
            return false;
        done += mapping->size_bytes;
    } while (done < size_bytes);
    return done == size_bytes;
}

/* It does not wait, so queued work that uses the range will fault. */
oph_cu_result cuMemUnmap(oph_cu_pointer base, size_t size_bytes)
{
    ENTER();
    NEED(is_whole_mappings(base, size_bytes), CU_INVALID_VALUE);
    for (size_t done = 0; done < size_bytes;) {
        struct mapping *mapping = mapping_find(base + done);
        done += mapping->size_bytes;
        allocation_drop(mapping->allocation);
        mapping_remove(mapping);
    }
    return 0;
}

static void grant(struct mapping *mapping, struct oph_cu_access access)
{
    uint32_t device = 1U << access.location.id;
    mapping->readers = (mapping->readers & ~device) | (access.flags ? device : 0);
    mapping->writers = (mapping->writers & ~device) | (access.flags == READ_WRITE ? device : 0);
}

oph_cu_result cuMemSetAccess(oph_cu_pointer base, size_t size_bytes,
                             const struct oph_cu_access *accesses, size_t count)
{
    ENTER();
    NEED(accesses && count && is_whole_mappings(base, size_bytes), CU_INVALID_VALUE);
    for (size_t i = 0; i < count; i++) {
        NEED(accesses[i].flags <= READ || accesses[i].flags == READ_WRITE, CU_INVALID_VALUE);
        TRY(check_location(accesses[i].location));
    }
    for (struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        for (size_t i = 0; i < count && mapping->base - base < size_bytes; i++)
            grant(mapping, accesses[i]);
    return 0;
}
