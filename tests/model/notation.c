/* Makes tensors and specs from text, and text from them. */
#include "model.h"

#include <inttypes.h>
#include <stdarg.h>

#define GUARD_BYTES 64
#define GUARD 0xa5

static struct block {
    struct block *next;
    void *memory;
    const uint8_t *guarded; /* NULL, or the start of data that lies between guards */
    size_t size_bytes;
} * blocks;

void *test_memory(size_t size_bytes)
{
    struct block *block = malloc(sizeof *block);
    REQUIRE(block, "out of memory");
    *block = (struct block){blocks, calloc(1, size_bytes + 1), NULL, 0};
    REQUIRE(block->memory, "out of memory");
    blocks = block;
    return block->memory;
}

void require_guards(void)
{
    for (const struct block *block = blocks; block; block = block->next)
        for (ptrdiff_t i = 0; block->guarded && i < GUARD_BYTES; i++)
            REQUIRE(block->guarded[-1 - i] == GUARD &&
                        (block->guarded + block->size_bytes)[i] == GUARD,
                    "a guard byte beside a tensor of %zu bytes was written", block->size_bytes);
}

static void *copy_of(const void *bytes, size_t size_bytes)
{
    return memcpy(test_memory(size_bytes), bytes, size_bytes);
}

static oph_tensor *guarded(oph_dtype dtype, int32_t ndim, const int64_t *shape, size_t size_bytes)
{
    int64_t whole = (int64_t)size_bytes + GUARD_BYTES + GUARD_BYTES;
    uint8_t *memory = way & SHARED ? test_shared(connection, OPH_UINT8, 1, &whole)->data
                                   : test_memory((size_t)whole);
    memset(memory, GUARD, (size_t)whole);
    oph_tensor tensor = oph_tensor_wrap(memory + GUARD_BYTES, dtype, ndim,
                                        copy_of(shape, (size_t)ndim * sizeof *shape));
    oph_tensor *made = copy_of(&tensor, sizeof tensor);
    blocks->guarded = tensor.data;
    blocks->size_bytes = size_bytes;
    return made;
}

oph_spec *spec(const char *text)
{
    oph_spec *made = test_memory(sizeof *made);
    char *at = strchr(text, '[');
    REQUIRE(at && oph_dtype_parse(test_format("%.*s", (int)(at - text), text), &made->dtype),
            "no dtype in %s", text);
    if (at[1] == '*')
        made->ndim = OPH_UNKNOWN;
    for (; at && at[1] != ']' && at[1] != '*'; at = strchr(at + 1, ','))
        made->shape[made->ndim++] = at[1] == '?' ? OPH_UNKNOWN : strtoll(at + 1, NULL, 10);
    sscanf(strchr(text, ']') + 1, " %23[A-Z0-9_]", made->format);
    return made;
}

static char *show_type(oph_dtype dtype, int32_t ndim, const int64_t *shape)
{
    char *text = test_format("%s[%s", oph_dtype_name(dtype) ?: "any", ndim < 0 ? "*" : "");
    for (int32_t i = 0; i < ndim; i++)
        text = test_format("%s%s%s", text, i ? "," : "",
                           shape[i] == OPH_UNKNOWN ? "?" : test_format("%" PRId64, shape[i]));
    return test_format("%s]", text);
}

char *show_spec(const oph_spec *described)
{
    if (!described->items) {
        bool plain = !*described->format || strcmp(described->format, "ND") == 0;
        return test_format("%s%s%s", show_type(described->dtype, described->ndim, described->shape),
                           plain ? "" : " ", plain ? "" : described->format);
    }
    if (described->n_items == OPH_UNKNOWN)
        return test_format("(%s; ...)", show_spec(described->items));
    char *text = "";
    for (int64_t i = 0; i < described->n_items; i++)
        text = test_format("%s%s%s", text, i ? "; " : "", show_spec(&described->items[i]));
    return test_format("(%s)", text);
}

static void store(const oph_tensor *tensor, size_t index, double value)
{
    bool real = tensor->dtype.code == OPH_CODE_FLOAT;
    if (tensor->dtype.bits <= 8)
        ((uint8_t *)tensor->data)[index] = (uint8_t)(int64_t)value;
    else if (tensor->dtype.bits == 16)
        ((uint16_t *)tensor->data)[index] = (uint16_t)(int64_t)value;
    else if (tensor->dtype.bits == 32 && real)
        ((float *)tensor->data)[index] = (float)value;
    else if (tensor->dtype.bits == 32)
        ((int32_t *)tensor->data)[index] = (int32_t)value;
    else if (real)
        ((double *)tensor->data)[index] = value;
    else
        ((int64_t *)tensor->data)[index] = (int64_t)value;
}

static double load(const oph_tensor *tensor, int64_t index)
{
    const void *data = (const char *)tensor->data + tensor->byte_offset;
    bool real = tensor->dtype.code == OPH_CODE_FLOAT;
    if (tensor->dtype.bits <= 8)
        return ((const uint8_t *)data)[index];
    if (tensor->dtype.bits == 16)
        return ((const uint16_t *)data)[index];
    if (tensor->dtype.bits == 32)
        return real ? (double)((const float *)data)[index] : ((const int32_t *)data)[index];
    return real ? ((const double *)data)[index] : (double)((const int64_t *)data)[index];
}

static size_t count_values(const oph_tensor *tensor)
{
    return (size_t)(tensor->dtype.bits < 8 ? (oph_size(tensor) + 1) / 2 : oph_size(tensor));
}

oph_tensor *t(const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    const oph_spec *type = spec(text);
    oph_tensor bare = oph_tensor_wrap(NULL, type->dtype, type->ndim, type->shape);
    size_t count = count_values(&bare);
    oph_tensor *made =
        guarded(type->dtype, type->ndim, type->shape, count * ((type->dtype.bits + 7U) / 8));
    char *at = strchr(text, ']') + 1;
    bool counting = !*at;
    for (size_t i = 0; i < count; i++) {
        REQUIRE(counting || *at, "too few values in %s", text);
        store(made, i, counting ? (double)i + 1 : strtod(at, &at));
    }
    REQUIRE(!*at, "too many values in %s", text);
    return made;
}

oph_tensor *strings_of(const char *const *texts, size_t count)
{
    size_t size_bytes = (count + 1) * sizeof(int64_t);
    for (size_t i = 0; i < count; i++)
        size_bytes += strlen(texts[i]);
    oph_tensor *made = guarded(OPH_BYTES, SHAPE((int64_t)count), size_bytes);
    int64_t *offsets = made->data;
    offsets[0] = 0;
    for (size_t i = 0; i < count; i++) {
        offsets[i + 1] = offsets[i] + (int64_t)strlen(texts[i]);
        memcpy(oph_bytes_chars(made) + offsets[i], texts[i], (size_t)(offsets[i + 1] - offsets[i]));
    }
    return made;
}

oph_tensor *list_of(const oph_tensor *const *items, size_t count)
{
    oph_tensor *copies = test_memory(count * sizeof *copies);
    for (size_t i = 0; i < count; i++)
        copies[i] = *items[i];
    oph_tensor list = oph_tensor_list_wrap(copies, count);
    return copy_of(&list, sizeof list);
}

oph_tensor *view(const oph_tensor *base, int64_t first, int32_t ndim, const int64_t *shape,
                 const int64_t *strides)
{
    size_t size_bytes = (size_t)ndim * sizeof *shape;
    oph_tensor made = oph_tensor_wrap((char *)base->data + first * base->dtype.bits / 8,
                                      base->dtype, ndim, copy_of(shape, size_bytes));
    made.strides = strides ? copy_of(strides, size_bytes) : NULL;
    return copy_of(&made, sizeof made);
}

/* Where the nth element, in row-major order, lies. */
static int64_t place_of(const oph_tensor *tensor, int64_t nth)
{
    if (!tensor->strides || tensor->dtype.bits < 8)
        return nth;
    int64_t place = 0;
    for (int32_t i = tensor->ndim; i--; nth /= tensor->shape[i])
        place += nth % tensor->shape[i] * tensor->strides[i];
    return place;
}

static void print_tensor(FILE *file, const oph_tensor *tensor)
{
    fputs(show_type(tensor->dtype, tensor->ndim, tensor->shape), file);
    for (int64_t i = 0; i < (int64_t)count_values(tensor); i++) {
        if (tensor->dtype.code != OPH_CODE_BYTES) {
            fprintf(file, " %.9g", load(tensor, place_of(tensor, i)));
            continue;
        }
        size_t size;
        const char *chars = oph_bytes_get(tensor, i, &size);
        fprintf(file, " '%.*s'", (int)size, chars);
    }
}

char *show(const oph_tensor *tensor)
{
    if (!tensor)
        return "-";
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    for (size_t i = 0; i < oph_tensor_item_count(tensor); i++) {
        fputs(i ? "; " : "", file);
        print_tensor(file, &oph_tensor_items(tensor)[i]);
    }
    fclose(file);
    char *kept = test_format(oph_tensor_is_list(tensor) ? "(%s)" : "%s", text);
    free(text);
    return kept;
}
