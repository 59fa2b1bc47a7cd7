/* Maps GPU regions, and finds tensors in them. */
#include "gpu_regions.h"

#include "protocol/cuda_driver.h"
#include "protocol/lane.h"

static struct region {
    const struct oph_gpu *gpu;
    void *base;
    size_t size_bytes;
    char *failure;
} regions[OPH_MAX_REGIONS];

static oph_status map(struct region *region, const struct oph_knock *knock, int fd, oph_error *err)
{
    int number = oph_gpu_number(knock->gpu_identity);
    if (number != (int)knock->gpu_number)
        return oph_error_set(err, OPH_UNAVAILABLE,
                             "the caller's cuda:%u is not the daemon's; give both the same "
                             "$CUDA_VISIBLE_DEVICES",
                             knock->gpu_number);
    OPH_TRY(oph_gpu_find(number, &region->gpu, err));
    region->size_bytes = knock->size_bytes;
    return oph_gpu_region_map(region->gpu, fd, region->size_bytes, &region->base, err);
}

void oph_gpu_regions_set(const struct oph_knock *knock, int fd)
{
    struct region *region = &regions[knock->region];
    if (region->base)
        oph_gpu_region_unmap(region->gpu, region->base, region->size_bytes);
    if (region->base || region->failure) {
        free(region->failure);
        *region = (struct region){0};
    }
    oph_error err;
    if (knock->kind == OPH_KNOCK_MAP_GPU && map(region, knock, fd, &err) != OPH_OK)
        region->failure = strdup(err.message);
}

void *oph_gpu_regions_locate(oph_device device, uint64_t descriptor, size_t below, size_t size,
                             const char **out_cause)
{
    const struct region *region = &regions[oph_descriptor_region(descriptor)];
    uint64_t offset = oph_descriptor_offset(descriptor);
    *out_cause = region->failure;
    if (!region->base || !oph_device_equal(region->gpu->device, device) || below > offset ||
        offset - below + size > region->size_bytes)
        return NULL;
    return (char *)region->base + (offset - below);
}
