/* Tensors that catch a stray access, and numbers to fill them with. */
#include "guarded.h"

#include <sys/mman.h>

#define GUARD_BYTES 128
#define GUARD_BYTE 0x5a

static uint64_t seed = 1;

float uniform(double low, double high)
{
    return (float)(low + (high - low) * (double)(test_random(&seed) >> 21) * 0x1p-32);
}

static size_t mapped_size(size_t size)
{
    size_t page = (size_t)getpagesize();
    return (GUARD_BYTES + size + page - 1) / page * page + page;
}

void *guarded_new(size_t size)
{
    size_t page = (size_t)getpagesize(), usable = mapped_size(size) - page;
    char *start =
        mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED && mprotect(start + usable, page, PROT_NONE) == 0, "no memory");
    memset(start, GUARD_BYTE, usable);
    return start + usable - size;
}

void guarded_free(void *data, size_t size)
{
    for (int i = 1; i <= GUARD_BYTES; i++)
        REQUIRE(((char *)data)[-i] == GUARD_BYTE, "a write %d bytes before a tensor", i);
    munmap((char *)data + size + getpagesize() - mapped_size(size), mapped_size(size));
}

double element_get(oph_dtype dtype, const void *data, int64_t index)
{
    if (dtype.code == OPH_CODE_INT)
        return dtype.bits == 32 ? ((const int32_t *)data)[index]
                                : (double)((const int64_t *)data)[index];
    if (dtype.code == OPH_CODE_BFLOAT)
        return oph_bfloat16_to_float(((const oph_bfloat16 *)data)[index]);
    if (dtype.bits == 16)
        return oph_float16_to_float(((const oph_float16 *)data)[index]);
    return dtype.bits == 32 ? ((const float *)data)[index] : ((const double *)data)[index];
}

void element_set(oph_dtype dtype, void *data, int64_t index, double value)
{
    if (dtype.code == OPH_CODE_INT && dtype.bits == 32)
        ((int32_t *)data)[index] = (int32_t)value;
    else if (dtype.code == OPH_CODE_INT)
        ((int64_t *)data)[index] = (int64_t)value;
    else if (dtype.code == OPH_CODE_BFLOAT)
        ((oph_bfloat16 *)data)[index] = oph_bfloat16_from_float((float)value);
    else if (dtype.bits == 16)
        ((oph_float16 *)data)[index] = oph_float16_from_float((float)value);
    else if (dtype.bits == 32)
        ((float *)data)[index] = (float)value;
    else
        ((double *)data)[index] = value;
}

oph_tensor guarded_tensor(oph_dtype dtype, int32_t ndim, const int64_t *shape)
{
    oph_tensor tensor = oph_tensor_wrap(NULL, dtype, ndim, shape);
    tensor.data = guarded_new((size_t)oph_size(&tensor) * dtype.bits / 8);
    return tensor;
}

void guarded_tensor_free(const oph_tensor *tensor)
{
    guarded_free(tensor->data, (size_t)oph_size(tensor) * tensor->dtype.bits / 8);
}
