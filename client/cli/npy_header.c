/* Parses the header of a .npy file, which is the text of a Python dict. */
#include "npy.h"

#include <ctype.h>
#include <errno.h>

#define WORD_SIZE 32

char oph_npy_kind(oph_dtype dtype)
{
    static const char kinds[UINT8_MAX + 1] = {
        [OPH_CODE_INT] = 'i',     [OPH_CODE_UINT] = 'u', [OPH_CODE_FLOAT] = 'f',
        [OPH_CODE_COMPLEX] = 'c', [OPH_CODE_BOOL] = 'b', [OPH_CODE_BYTES] = 'S'};
    return (char)(kinds[dtype.code] && !oph_dtype_is_packed(dtype) ? kinds[dtype.code] : 'V');
}

static void skip_space(const char **at)
{
    while (isspace((unsigned char)**at))
        ++*at;
}

static bool take(const char **at, const char *token)
{
    skip_space(at);
    if (strncmp(*at, token, strlen(token)) != 0)
        return false;
    *at += strlen(token);
    return true;
}

static oph_status expected(const char *what, const char *at, oph_error *err)
{
    int shown = 0;
    while (shown < 20 && isprint((unsigned char)at[shown]))
        shown++;
    return oph_error_set(err, OPH_INVALID_ARGUMENT,
                         "the header is damaged: expected %s at \"%.*s\"", what, shown, at);
}

/* string: ["u"] quote text quote */
static oph_status parse_string(const char **at, char out_word[WORD_SIZE], oph_error *err)
{
    take(at, "u");
    const char *end = **at == '\'' || **at == '"' ? strchr(*at + 1, **at) : NULL;
    if (!end || end - *at > WORD_SIZE)
        return expected("a short quoted string", *at, err);
    snprintf(out_word, WORD_SIZE, "%.*s", (int)(end - *at - 1), *at + 1);
    *at = end + 1;
    return OPH_OK;
}

static oph_status refuse_descr(const char *descr, char kind, oph_error *err)
{
    const char *what = kind == 'O'                  ? "Python objects"
                       : kind == 'M' || kind == 'm' ? "dates or durations"
                       : kind == 'V'                ? "raw bytes"
                                                    : "an unknown type";
    return oph_error_set(
        err, OPH_INVALID_ARGUMENT,
        "the array holds %s (dtype '%s'); expected bools, strings, or numbers of up to 64 "
        "bits: convert it with astype()",
        what, descr);
}

/* type: ("S" | "U") width */
static bool take_string_type(const char *type, struct oph_npy_reader *reader)
{
    char *end;
    if ((type[0] != 'S' && type[0] != 'U') || !isdigit((unsigned char)type[1]))
        return false;
    unsigned long width = strtoul(type + 1, &end, 10);
    reader->spec.dtype = OPH_BYTES;
    reader->unit_bytes = type[0] == 'U' ? sizeof(uint32_t) : 1;
    reader->item_bytes = width * reader->unit_bytes;
    return !*end && width > 0 && width <= INT32_MAX;
}

static bool take_number_type(const char *type, bool ordered, struct oph_npy_reader *reader)
{
    /* ml_dtypes saves float8_e5m2 as '<f1', bfloat16 as '<V2' and the rest as '<V1'. Two raw bytes
     * are '|V2'. */
    reader->is_untyped = oph_streq(type, "V1");
    oph_dtype dtype = reader->is_untyped      ? OPH_UINT8
                      : oph_streq(type, "f1") ? OPH_FLOAT8_E5M2
                                              : (oph_dtype){0};
    for (size_t i = 0; i < oph_dtype_count && !dtype.bits; i++) {
        oph_dtype known = oph_dtypes[i].dtype;
        char name[WORD_SIZE];
        snprintf(name, sizeof name, "%c%zu", oph_npy_kind(known), oph_dtype_size(known));
        if (oph_streq(name, type) && (ordered || type[0] != 'V'))
            dtype = known;
    }
    reader->spec.dtype = dtype;
    reader->item_bytes = oph_dtype_size(dtype);
    /* A complex number is two floats, each swapped by itself. */
    reader->unit_bytes = reader->item_bytes / (dtype.code == OPH_CODE_COMPLEX ? 2 : 1);
    return dtype.bits;
}

/* descr: a string of [order] kind size */
static oph_status parse_descr(const char **at, struct oph_npy_reader *reader, oph_error *err)
{
    if (take(at, "[") || take(at, "("))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the array has a structured dtype; save each field by itself");
    char descr[WORD_SIZE] = "";
    OPH_TRY(parse_string(at, descr, err));
    bool ordered = descr[0] == '<' || descr[0] == '>';
    const char *type = descr + (ordered || descr[0] == '|' || descr[0] == '=');
    reader->swapped = ordered && descr[0] != OPH_NPY_NATIVE_ORDER;
    if (take_string_type(type, reader) || take_number_type(type, ordered, reader))
        return OPH_OK;
    return refuse_descr(descr, type[0], err);
}

/* fortran_order: "True" | "False" */
static oph_status parse_order(const char **at, struct oph_npy_reader *reader, oph_error *err)
{
    reader->fortran_order = take(at, "True");
    return reader->fortran_order || take(at, "False") ? OPH_OK
                                                      : expected("True or False", *at, err);
}

/* extent: digits ["L"] */
static oph_status parse_extent(const char **at, int64_t *out_extent, oph_error *err)
{
    if (!isdigit((unsigned char)**at))
        return expected("a size", *at, err);
    char *end;
    errno = 0;
    *out_extent = strtoll(*at, &end, 10);
    if (errno)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "a size in the shape overflows 63 bits");
    *at = end + (*end == 'L');
    return OPH_OK;
}

/* shape: "(" [extent {"," extent} [","]] ")" */
static oph_status parse_shape(const char **at, struct oph_npy_reader *reader, oph_error *err)
{
    oph_spec *spec = &reader->spec;
    if (!take(at, "("))
        return expected("a tuple", *at, err);
    for (spec->ndim = 0; !take(at, ")"); spec->ndim++) {
        if (spec->ndim == OPH_MAX_RANK)
            return oph_error_set(err, OPH_LIMIT_EXCEEDED, "the array has more than %d dimensions",
                                 OPH_MAX_RANK);
        OPH_TRY(parse_extent(at, &spec->shape[spec->ndim], err));
        if (!take(at, ",") && **at != ')')
            return expected("',' or ')'", *at, err);
    }
    return OPH_OK;
}

static const struct {
    const char *key;
    oph_status (*parse)(const char **at, struct oph_npy_reader *reader, oph_error *err);
} fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};

/* entry: string ":" (descr | fortran_order | shape) */
static oph_status parse_entry(const char **at, struct oph_npy_reader *reader, bool *seen,
                              oph_error *err)
{
    const char *start = *at;
    char key[WORD_SIZE];
    OPH_TRY(parse_string(at, key, err));
    if (!take(at, ":"))
        return expected("':'", *at, err);
    for (size_t i = 0; i < OPH_COUNT(fields); i++) {
        if (!seen[i] && oph_streq(key, fields[i].key)) {
            seen[i] = true;
            return fields[i].parse(at, reader, err);
        }
    }
    return expected("descr, fortran_order and shape once each", start, err);
}

/* header: "{" entry {"," entry} [","] "}" */
oph_status oph_npy_parse_header(struct oph_npy_reader *reader, const char *text, oph_error *err)
{
    bool seen[OPH_COUNT(fields)] = {false};
    if (!take(&text, "{"))
        return expected("'{'", text, err);
    while (!take(&text, "}")) {
        OPH_TRY(parse_entry(&text, reader, seen, err));
        if (!take(&text, ",") && *text != '}')
            return expected("',' or '}'", text, err);
    }
    skip_space(&text);
    if (*text)
        return expected("its end", text, err);
    for (size_t i = 0; i < OPH_COUNT(fields); i++)
        if (!seen[i])
            return oph_error_set(err, OPH_INVALID_ARGUMENT, "the header is damaged: it has no '%s'",
                                 fields[i].key);
    const oph_spec *spec = &reader->spec;
    int64_t stored_bytes;
    if (!oph_size_bytes(spec->dtype, spec->ndim, spec->shape, &reader->size_bytes) ||
        __builtin_mul_overflow(reader->size_bytes / oph_dtype_size(spec->dtype), reader->item_bytes,
                               &stored_bytes))
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "the array's size overflows 63 bits");
    reader->stored_bytes = (size_t)stored_bytes;
    return OPH_OK;
}
