/* Reads one file as an input: a .npy file, or for `bytes` and uint8 any other. */
#include "call.h"

#define MAX_RAW_BYTES OPH_GIB
#define SCALAR_OFFSETS_BYTES (2 * sizeof(int64_t))

/* Whether the text starts with this dtype or variable. */
static bool starts_with_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    return strncmp(text, word, length) == 0 && strchr("[ ", text[length]);
}

static bool may_have(const struct oph_cli_call *call, const json_t *input, const char *dtype)
{
    const char *type = oph_json_text(input, "type");
    char variable[OPH_MAX_NAME];
    snprintf(variable, sizeof variable, "%.*s", (int)strcspn(type, "[ "), type);
    OPH_JSON_EACH (choice, json_object_get(call->schema, "types"), variable)
        if (oph_streq(json_string_value(choice), dtype))
            return true;
    OPH_JSON_EACH (row, call->schema, "signatures")
        if (starts_with_word(oph_json_text(row, oph_json_text(input, "name")), dtype))
            return true;
    return oph_streq(variable, dtype);
}

/* What --in-dtype says of this input, else of all; or NULL. */
static const char *stated_dtype(const struct oph_arguments *arguments, const char *name)
{
    const char *of_all = NULL;
    for (size_t i = 0, length = strlen(name); i < arguments->in_dtypes.count; i++) {
        const char *text = arguments->in_dtypes.items[i];
        if (strncmp(text, name, length) == 0 && text[length] == '=')
            return text + length + 1;
        of_all = strchr(text, '=') ? of_all : text;
    }
    return of_all;
}

static oph_status settle_dtype(const struct oph_cli_call *call, const json_t *input,
                               struct oph_npy_reader *reader, oph_error *err)
{
    const char *name = oph_json_text(input, "name"), *stated = stated_dtype(call->arguments, name);
    size_t n_fitting = 0;
    for (const struct oph_dtype_info *info = oph_dtypes; info < oph_dtypes + oph_dtype_count;
         info++) {
        if (oph_npy_is_untyped(info->dtype) &&
            (stated ? oph_streq(stated, info->name) : may_have(call, input, info->name))) {
            oph_npy_set_dtype(reader, info->dtype);
            n_fitting++;
        }
    }
    if (n_fitting == 1)
        return OPH_OK;
    return oph_refuse(err,
                      "%s: the file does not say which 8-bit float or 4-bit dtype it holds; give "
                      "--in-dtype %s=DTYPE",
                      reader->path, name);
}

static oph_status too_large(const char *path, oph_error *err)
{
    return oph_over_limit(err, "%s: a file that is no .npy has at most %zu bytes", path,
                          MAX_RAW_BYTES);
}

/* The whole file, after room for the offsets of one string. The caller frees *out_bytes. */
static oph_status read_whole(struct oph_npy_reader *reader, char **out_bytes, size_t *out_size,
                             oph_error *err)
{
    struct stat about = {0};
    if (fstat(fileno(reader->file), &about) == 0 && (size_t)about.st_size > MAX_RAW_BYTES)
        return too_large(reader->path, err);
    size_t size = reader->head_bytes;
    for (size_t room = (size_t)about.st_size + BUFSIZ;;
         room = OPH_MIN(2 * room, MAX_RAW_BYTES + 1)) {
        char *bytes = realloc(*out_bytes, SCALAR_OFFSETS_BYTES + room);
        if (!bytes)
            return oph_error_no_memory(err);
        *out_bytes = bytes;
        bytes = memcpy(bytes + SCALAR_OFFSETS_BYTES, reader->head, reader->head_bytes);
        *out_size = size += fread(bytes + size, 1, room - size, reader->file);
        if (ferror(reader->file))
            return oph_error_errno(err, OPH_INVALID_ARGUMENT, "cannot read %s", reader->path);
        if (size > MAX_RAW_BYTES)
            return too_large(reader->path, err);
        if (size < room)
            return OPH_OK;
    }
}

/* Moves *at past a line and its end, which is LF, CRLF or CR, and returns the line's length. */
static size_t take_line(const char **at, const char *end)
{
    const char *start = *at, *stop = start;
    while (stop < end && *stop != '\n' && *stop != '\r')
        stop++;
    *at = stop + (stop < end) + (end - stop > 1 && stop[0] == '\r' && stop[1] == '\n');
    return (size_t)(stop - start);
}

static oph_status split_lines(struct oph_input_file *file, const char *text, size_t size,
                              oph_error *err)
{
    static const char mark[] = "\xef\xbb\xbf";
    const char *end = text + size;
    if (memchr(text, '\0', size))
        return oph_refuse(err, "%s: it holds a NUL, so it is no text for --lines; save it as UTF-8",
                          file->path);
    if (size >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0)
        text += strlen(mark);
    size_t count = 0;
    for (const char *at = text; at < end; count++)
        take_line(&at, end);
    int64_t *offsets = file->owned = calloc((count + 1) * sizeof *offsets + size, 1);
    if (!offsets)
        return oph_error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        const char *line = text;
        size_t length = take_line(&text, end);
        memcpy((char *)(offsets + count + 1) + offsets[i], line, length);
        offsets[i + 1] = offsets[i] + (int64_t)length;
    }
    file->spec =
        (oph_spec){.dtype = OPH_BYTES, .ndim = 1, .shape = {(int64_t)count}, .data = offsets};
    return OPH_OK;
}

/* The rank that a type's dimensions need at least. */
static int least_rank(const char *type)
{
    int rank = 0;
    for (const char *at = strchr(type, '['); at; at = strchr(at + 1, ','))
        rank += !strchr("].*", oph_scan_peek(&(struct oph_scanner){at + 1, NULL}));
    return rank;
}

static oph_status read_raw(const struct oph_cli_call *call, const json_t *input,
                           struct oph_npy_reader *reader, struct oph_input_file *file,
                           oph_error *err)
{
    OPH_AUTO_FREE char *bytes = NULL;
    size_t size = 0;
    OPH_TRY(read_whole(reader, &bytes, &size, err));
    const char *contents = bytes + SCALAR_OFFSETS_BYTES;
    if (!may_have(call, input, "bytes")) {
        file->spec =
            (oph_spec){.dtype = OPH_UINT8, .ndim = 1, .shape = {(int64_t)size}, .data = contents};
    } else if (call->arguments->given & OPH_OPTION_LINES) {
        return split_lines(file, contents, size, err);
    } else {
        memcpy(bytes, (int64_t[]){0, (int64_t)size}, SCALAR_OFFSETS_BYTES);
        file->spec = (oph_spec){.dtype = OPH_BYTES,
                                .ndim = least_rank(oph_json_text(input, "type")),
                                .shape = {1},
                                .data = bytes};
    }
    file->owned = oph_steal(&bytes);
    return OPH_OK;
}

/* A damaged x.npy must not pass for raw bytes. */
static bool takes_raw(const struct oph_cli_call *call, const json_t *input, const char *path)
{
    return !oph_is_npy_name(path) && !oph_streq(strrchr(path, '.'), ".npz") &&
           least_rank(oph_json_text(input, "type")) <= 1 &&
           (may_have(call, input, "bytes") ||
            starts_with_word(oph_json_text(input, "type"), "uint8"));
}

oph_status oph_input_file_read(const struct oph_cli_call *call, const json_t *input,
                               struct oph_input_file *file, bool needs_data, oph_error *err)
{
    OPH_NPY_READER(reader);
    oph_status status = oph_npy_reader_init(&reader, file->path, err);
    if (reader.is_foreign && takes_raw(call, input, file->path))
        return read_raw(call, input, &reader, file, err);
    OPH_TRY(status);
    if (reader.is_untyped)
        OPH_TRY(settle_dtype(call, input, &reader, err));
    file->spec = reader.spec;
    if (!needs_data)
        return OPH_OK;
    status = oph_tensor_new(call->connection, OPH_UINT8, 1, &(int64_t){(int64_t)reader.size_bytes},
                            &file->shared, err);
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "%s: ", file->path);
    file->spec.data = file->shared->data;
    return oph_npy_read(&reader, file->shared->data, err);
}
