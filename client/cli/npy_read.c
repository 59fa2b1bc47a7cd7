/* Reads .npy files front to back, without seeking, so that pipes work too. */
#include "npy.h"

#define CHUNK_BYTES (64 * OPH_KIB)

static oph_status read_exactly(FILE *file, void *bytes, size_t size_bytes, const char *part,
                               oph_error *err)
{
    if (size_bytes == 0 || fread(bytes, 1, size_bytes, file) == size_bytes)
        return OPH_OK;
    if (ferror(file))
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot read");
    return oph_error_set(err, OPH_INVALID_ARGUMENT, "truncated: the file ends inside its %s", part);
}

static oph_status read_magic(struct oph_npy_reader *reader, oph_error *err)
{
    const char *magic = reader->head;
    size_t got = reader->head_bytes = fread(reader->head, 1, sizeof reader->head, reader->file);
    if (ferror(reader->file))
        return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot read");
    reader->is_foreign = memcmp(magic, OPH_NPY_MAGIC, sizeof reader->head) != 0;
    if (got == 0)
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the file is empty");
    if (got >= 2 && memcmp(magic, "PK", 2) == 0)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "this is a zip archive, such as a .npz; unzip it and give the .npy "
                             "files that it holds");
    if (memcmp(magic, OPH_NPY_MAGIC, got) != 0)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "not a .npy file; write the array with numpy.save");
    return OPH_OK;
}

static oph_status read_header_size(FILE *file, size_t *out_size_bytes, oph_error *err)
{
    unsigned char version[2], size[4] = {0};
    OPH_TRY(read_exactly(file, version, sizeof version, "header", err));
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the format's version is %u.%u, expected 1.0, 2.0 or 3.0", version[0],
                             version[1]);
    OPH_TRY(read_exactly(file, size, version[0] == 1 ? 2 : 4, "header", err));
    *out_size_bytes = size[0] | size[1] << 8 | size[2] << 16 | (size_t)size[3] << 24;
    if (*out_size_bytes > OPH_NPY_MAX_HEADER_BYTES)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "the header has %zu bytes; the limit is %zu",
                             *out_size_bytes, OPH_NPY_MAX_HEADER_BYTES);
    return OPH_OK;
}

static oph_status refuse_trailing_bytes(oph_error *err)
{
    return oph_error_set(err, OPH_INVALID_ARGUMENT,
                         "there are bytes after the array's end; a file must hold one array");
}

/* Where the length is known, a wrong one is refused before anything is allocated. */
static oph_status check_length(const struct oph_npy_reader *reader, oph_error *err)
{
    struct stat about;
    if (fstat(fileno(reader->file), &about) != 0 || !S_ISREG(about.st_mode))
        return OPH_OK;
    size_t left_bytes = (size_t)OPH_MAX(about.st_size - ftello(reader->file), 0);
    if (left_bytes < reader->stored_bytes)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "truncated: the file has %zu bytes of data, and its shape needs %zu",
                             left_bytes, reader->stored_bytes);
    return left_bytes > reader->stored_bytes ? refuse_trailing_bytes(err) : OPH_OK;
}

static oph_status read_header(struct oph_npy_reader *reader, oph_error *err)
{
    size_t size_bytes;
    OPH_TRY(read_magic(reader, err));
    OPH_TRY(read_header_size(reader->file, &size_bytes, err));
    char *text = calloc(size_bytes + 1, 1);
    if (!text)
        return oph_error_no_memory(err);
    oph_status status = read_exactly(reader->file, text, size_bytes, "header", err);
    if (status == OPH_OK)
        status = oph_npy_parse_header(reader, text, err);
    free(text);
    return status == OPH_OK ? check_length(reader, err) : status;
}

static oph_status name_file(const struct oph_npy_reader *reader, oph_status status, oph_error *err)
{
    return status == OPH_OK ? OPH_OK : oph_error_prefix(err, status, "%s: ", reader->path);
}

/* The file's first index moves fastest. Going by chunks needs no second copy of the array. */
static oph_status read_transposed(struct oph_npy_reader *reader, char *data, oph_error *err)
{
    const oph_spec *spec = &reader->spec;
    size_t item_bytes = reader->item_bytes;
    int64_t strides[OPH_MAX_RANK], index[OPH_MAX_RANK] = {0}, place = 0;
    oph_dense_strides(spec->ndim, spec->shape, strides);
    size_t full_bytes = OPH_MAX(CHUNK_BYTES / item_bytes, 1) * item_bytes;
    OPH_AUTO_FREE char *chunk = malloc(OPH_MIN(full_bytes, reader->stored_bytes) + 1);
    if (!chunk)
        return oph_error_no_memory(err);
    for (size_t done = 0; done < reader->stored_bytes; done += full_bytes) {
        size_t chunk_bytes = OPH_MIN(full_bytes, reader->stored_bytes - done);
        OPH_TRY(read_exactly(reader->file, chunk, chunk_bytes, "data", err));
        for (size_t at = 0; at < chunk_bytes; at += item_bytes) {
            memcpy(data + (size_t)place * item_bytes, chunk + at, item_bytes);
            for (int32_t axis = 0; axis < spec->ndim; axis++) {
                place += strides[axis];
                if (++index[axis] < spec->shape[axis])
                    break;
                place -= strides[axis] * index[axis];
                index[axis] = 0;
            }
        }
    }
    return OPH_OK;
}

static void swap_bytes(char *data, size_t size_bytes, size_t unit_bytes)
{
    for (size_t at = 0; at < size_bytes; at += unit_bytes) {
        for (size_t low = at, high = at + unit_bytes - 1; low < high; low++, high--) {
            char byte = data[low];
            data[low] = data[high];
            data[high] = byte;
        }
    }
}

static oph_status read_stored(struct oph_npy_reader *reader, char *data, oph_error *err)
{
    OPH_TRY(reader->fortran_order
                ? read_transposed(reader, data, err)
                : read_exactly(reader->file, data, reader->stored_bytes, "data", err));
    if (getc(reader->file) != EOF)
        return refuse_trailing_bytes(err);
    if (reader->swapped)
        swap_bytes(data, reader->stored_bytes, reader->unit_bytes);
    /* NumPy takes any other byte for True too, but C's bool must be 0 or 1. */
    if (reader->spec.dtype.code == OPH_CODE_BOOL)
        for (size_t i = 0; i < reader->stored_bytes; i++)
            data[i] = (char)(data[i] != 0);
    return OPH_OK;
}

/* For strings, and for packed elements, which the file has a byte each. */
static oph_status read_converted(struct oph_npy_reader *reader, void *packed, oph_error *err)
{
    OPH_AUTO_FREE char *stored = calloc(reader->stored_bytes + 1, 1);
    if (!stored)
        return oph_error_no_memory(err);
    OPH_TRY(read_stored(reader, stored, err));
    if (!packed)
        return oph_npy_decode_strings(reader, stored, err);
    memset(packed, 0, reader->size_bytes);
    for (size_t i = 0; i < reader->stored_bytes; i++) {
        if (stored[i] & 0xf0)
            return oph_error_set(err, OPH_INVALID_ARGUMENT,
                                 "element %zu has more than 4 bits, so the array is not %s", i,
                                 oph_dtype_name(reader->spec.dtype));
        oph_uint4_set(packed, (int64_t)i, stored[i]);
    }
    return OPH_OK;
}

oph_status oph_npy_reader_init(struct oph_npy_reader *reader, const char *path, oph_error *err)
{
    *reader = (struct oph_npy_reader){.path = path, .file = fopen(path, "re")};
    if (!reader->file)
        return oph_error_errno(err, OPH_NOT_FOUND, "cannot read %s", path);
    oph_status status = read_header(reader, err);
    if (status == OPH_OK && oph_dtype_is_bytes(reader->spec.dtype))
        status = read_converted(reader, NULL, err);
    return name_file(reader, status, err);
}

void oph_npy_reader_fini(struct oph_npy_reader *reader)
{
    if (reader->file)
        fclose(oph_steal(&reader->file));
    free(oph_steal(&reader->strings));
}

void oph_npy_set_dtype(struct oph_npy_reader *reader, oph_dtype dtype)
{
    reader->is_untyped = false;
    reader->spec.dtype = dtype;
    oph_size_bytes(dtype, reader->spec.ndim, reader->spec.shape, &reader->size_bytes);
}

oph_status oph_npy_read(struct oph_npy_reader *reader, void *data, oph_error *err)
{
    oph_status status = OPH_OK;
    if (reader->is_untyped)
        status = oph_error_set(err, OPH_INVALID_ARGUMENT,
                               "the file does not say which dtype its bytes have");
    else if (reader->strings)
        memcpy(data, reader->strings, reader->size_bytes);
    else if (oph_dtype_is_packed(reader->spec.dtype))
        status = read_converted(reader, data, err);
    else
        status = read_stored(reader, data, err);
    return name_file(reader, status, err);
}

oph_status oph_npy_load(const char *path, oph_spec *out_spec, void **out_data, oph_error *err)
{
    OPH_NPY_READER(reader);
    OPH_TRY(oph_npy_reader_init(&reader, path, err));
    void *data = malloc(OPH_MAX(reader.size_bytes, 1));
    if (!data)
        return name_file(&reader, oph_error_no_memory(err), err);
    oph_status status = oph_npy_read(&reader, data, err);
    if (status != OPH_OK) {
        free(data);
        return status;
    }
    *out_spec = reader.spec;
    *out_data = data;
    return OPH_OK;
}
