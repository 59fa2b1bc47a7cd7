/* The dtypes that a file stores otherwise than a tensor does: strings, and packed elements. */
#include "npy.h"

#include <inttypes.h>

/* Writes UTF-8, which needs no more room than the UTF-32. NULL for what is no character. */
static char *put_characters(char *end, const char *units, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t code;
        memcpy(&code, units + i * sizeof code, sizeof code);
        if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
            return NULL;
        int n_more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *end++ = (char)(n_more ? 0xff80U >> n_more | code >> 6 * n_more : code);
        while (n_more--)
            *end++ = (char)(0x80 | (code >> 6 * n_more & 0x3f));
    }
    return end;
}

oph_status oph_npy_decode_strings(struct oph_npy_reader *reader, const char *stored, oph_error *err)
{
    size_t count = reader->stored_bytes / reader->item_bytes, unit = reader->unit_bytes;
    int64_t *offsets = reader->strings =
        malloc((count + 1) * sizeof *offsets + reader->stored_bytes);
    if (!offsets)
        return oph_error_no_memory(err);
    char *chars = (char *)(offsets + count + 1), *end = chars;
    offsets[0] = 0;
    for (size_t i = 0; i < count; i++, stored += reader->item_bytes) {
        size_t used = reader->item_bytes;
        while (used && !stored[used - 1])
            used--;
        end = unit == 1 ? mempcpy(end, stored, used)
                        : put_characters(end, stored, (used + unit - 1) / unit);
        if (!end)
            return oph_error_set(err, OPH_INVALID_ARGUMENT,
                                 "string %zu holds a code that is no Unicode character", i);
        offsets[i + 1] = end - chars;
    }
    reader->size_bytes = (size_t)(end - (char *)offsets);
    return OPH_OK;
}

static oph_status allocate(struct oph_npy_body *body, size_t count, size_t item_bytes,
                           oph_error *err)
{
    char *owned = calloc(count + 1, item_bytes);
    *body = (struct oph_npy_body){owned, count * item_bytes, item_bytes, owned};
    return owned ? OPH_OK : oph_error_no_memory(err);
}

static oph_status pad_strings(const oph_tensor *tensor, struct oph_npy_body *body, oph_error *err)
{
    size_t width = 1, size;
    int64_t count = oph_size(tensor);
    for (int64_t i = 0; i < count; i++) {
        const char *string = oph_bytes_get(tensor, i, &size);
        if (size && !string[size - 1])
            return oph_error_set(err, OPH_INVALID_ARGUMENT,
                                 "string %" PRId64 " ends in a NUL, which NumPy would drop", i);
        width = OPH_MAX(width, size);
    }
    OPH_TRY(allocate(body, (size_t)count, width, err));
    for (int64_t i = 0; i < count; i++) {
        const char *string = oph_bytes_get(tensor, i, &size);
        memcpy(body->owned + (size_t)i * width, string, size);
    }
    return OPH_OK;
}

static oph_status join_lines(const oph_tensor *tensor, struct oph_npy_body *body, oph_error *err)
{
    size_t count = (size_t)oph_size(tensor), size;
    if (memchr(body->data, '\n', body->size_bytes) || memchr(body->data, '\r', body->size_bytes))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "a string holds a line break; write a .npy file instead");
    OPH_TRY(allocate(body, body->size_bytes + count, 1, err));
    char *end = body->owned;
    for (size_t i = 0; i < count; i++) {
        const char *string = oph_bytes_get(tensor, (int64_t)i, &size);
        end = mempcpy(end, string, size);
        *end++ = '\n';
    }
    return OPH_OK;
}

oph_status oph_npy_encode(const oph_tensor *tensor, enum oph_file_form form,
                          struct oph_npy_body *out_body, oph_error *err)
{
    size_t size = oph_tensor_size_bytes(tensor);
    const char *data = size ? (const char *)tensor->data + tensor->byte_offset : "";
    *out_body = (struct oph_npy_body){data, size, oph_dtype_size(tensor->dtype), NULL};
    if (oph_dtype_is_packed(tensor->dtype)) {
        OPH_TRY(allocate(out_body, (size_t)oph_size(tensor), 1, err));
        for (size_t i = 0; i < out_body->size_bytes; i++)
            out_body->owned[i] = (char)oph_uint4_get((const oph_uint4x2 *)data, (int64_t)i);
    }
    if (!oph_dtype_is_bytes(tensor->dtype))
        return OPH_OK;
    if (form == OPH_FILE_NPY)
        return pad_strings(tensor, out_body, err);
    out_body->data = oph_bytes_chars(tensor);
    out_body->size_bytes -= (size_t)(out_body->data - data);
    return form == OPH_FILE_LINES ? join_lines(tensor, out_body, err) : OPH_OK;
}
