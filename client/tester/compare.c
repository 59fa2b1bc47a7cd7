/* Compares tensors by their types, and then element by element. */
#include "compare.h"

#include "protocol/testing.h"

#include <math.h>

void oph_spell_extents(const int64_t *extents, int32_t count, char out_text[OPH_ELEMENT_TEXT_SIZE])
{
    char *end = stpcpy(out_text, "[");
    for (int32_t i = 0; i < count && end < out_text + OPH_ELEMENT_TEXT_SIZE - 32; i++)
        end += sprintf(end, "%s%lld", i ? ", " : "", (long long)extents[i]);
    stpcpy(end, "]");
}

static double usual_tolerance(oph_dtype dtype)
{
    int bits = dtype.bits / oph_dtype_parts(dtype);
    return oph_dtype_is_whole(dtype)       ? 0
           : bits == 64                    ? 1e-9
           : bits == 32                    ? 1e-5
           : dtype.code == OPH_CODE_BFLOAT ? 2e-2
           : bits == 16                    ? 2e-3
                                           : 0.25;
}

/* Integers never round, so a tolerance that is meant for an op's floats leaves them exact. */
static bool are_close(oph_dtype dtype, long double a, long double b, struct oph_tolerance tolerance)
{
    if (!isfinite(a) || !isfinite(b) || oph_dtype_is_whole(dtype))
        return a == b || (isnan(a) && isnan(b));
    double least = usual_tolerance(dtype) * fmax(tolerance.floor, tolerance.absolute < 0);
    return fabsl(a - b) <=
           fmax(tolerance.absolute, least) + fmax(tolerance.relative, least) * fabsl(b);
}

/* A 4-bit element is spread over both halves of `room`. */
static const char *bytes_of(const oph_tensor *tensor, int64_t i, char *room, size_t *out_size)
{
    if (oph_dtype_is_bytes(tensor->dtype))
        return oph_bytes_get(tensor, i, out_size);
    *out_size = oph_dtype_size(tensor->dtype);
    if (!oph_dtype_is_packed(tensor->dtype))
        return (const char *)tensor->data + (size_t)i * *out_size;
    *room = (char)(oph_uint4_get(tensor->data, i) * 0x11);
    return room;
}

static bool elements_differ(const oph_tensor *a, const oph_tensor *b, int64_t i,
                            struct oph_tolerance tolerance, bool *out_is_poison)
{
    char rooms[2];
    size_t size, other_size;
    const char *first = bytes_of(a, i, &rooms[0], &size),
               *second = bytes_of(b, i, &rooms[1], &other_size);
    if (size == other_size && memcmp(first, second, size) == 0)
        return false;
    *out_is_poison = size == other_size && !oph_dtype_is_bytes(a->dtype);
    for (size_t k = 0; *out_is_poison && k < size; k++)
        *out_is_poison = (first[k] == OPH_POISON || second[k] == OPH_POISON) &&
                         (char)(first[k] ^ second[k]) == (char)0xff;
    if (tolerance.is_bitwise || oph_dtype_is_bytes(a->dtype))
        return true;
    int parts = oph_dtype_parts(a->dtype);
    for (int64_t at = i * parts; at < (i + 1) * parts; at++)
        if (!are_close(a->dtype, oph_element_get(a, at), oph_element_get(b, at), tolerance))
            return true;
    return false;
}

static void name_element(const char *name, const oph_tensor *tensor, int64_t nth,
                         struct oph_difference *difference)
{
    int64_t index[OPH_MAX_RANK];
    for (int32_t axis = tensor->ndim - 1; axis >= 0; nth /= tensor->shape[axis--])
        index[axis] = nth % tensor->shape[axis];
    char *end = stpcpy(difference->place, name);
    if (tensor->ndim)
        oph_spell_extents(index, tensor->ndim, end);
}

static bool items_differ(const char *name, const oph_tensor *a, const oph_tensor *b,
                         struct oph_tolerance tolerance, struct oph_difference *difference)
{
    if (!oph_dtype_equal(a->dtype, b->dtype)) {
        sprintf(difference->place, "the dtype of %s", name);
        stpcpy(difference->first, oph_dtype_name(a->dtype));
        stpcpy(difference->second, oph_dtype_name(b->dtype));
        return true;
    }
    if (a->ndim != b->ndim || memcmp(a->shape, b->shape, (size_t)a->ndim * sizeof(int64_t)) != 0) {
        sprintf(difference->place, "the shape of %s", name);
        oph_spell_extents(a->shape, a->ndim, difference->first);
        oph_spell_extents(b->shape, b->ndim, difference->second);
        return true;
    }
    for (int64_t i = 0, size = oph_size(a); i < size; i++) {
        bool is_poison = false;
        if (!elements_differ(a, b, i, tolerance, &is_poison))
            continue;
        name_element(name, a, i, difference);
        oph_element_spell(a, i, difference->first);
        oph_element_spell(b, i, difference->second);
        difference->is_poison = is_poison;
        return true;
    }
    return false;
}

bool oph_tensors_differ(const struct oph_schema *schema, const struct oph_tensors *first,
                        const struct oph_tensors *second, struct oph_tolerance tolerance,
                        struct oph_difference *out_difference)
{
    out_difference->is_poison = false;
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++) {
        const struct oph_argument *a = &first->at[i], *b = &second->at[i];
        const struct oph_schema_tensor *declared = &schema->tensors[i];
        if (b->is_present && a->count != b->count) {
            sprintf(out_difference->place, "the number of tensors in %s", declared->name);
            sprintf(out_difference->first, "%zu", a->count);
            sprintf(out_difference->second, "%zu", b->count);
            return true;
        }
        for (size_t k = 0; k < b->count; k++) {
            char name[OPH_MAX_NAME + 32];
            snprintf(name, sizeof name, declared->list || b->count > 1 ? "%s[%zu]" : "%s",
                     declared->name, k);
            if (items_differ(name, &a->items[k], &b->items[k], tolerance, out_difference))
                return true;
        }
    }
    return false;
}
