/* Turns the columns of dtypes and formats into rows of `signatures`. */
#include "ascend.h"

#include "../contract.h"
#include "protocol/scanner.h"

/* Ascend's dtypes that have no counterpart. */
#define FOREIGN_DTYPES                                                                             \
    "uint1 int2 uint2 complex32 hifloat8 hifloat4 float6_e3m2 float6_e2m3 float4_e1m2 qint8 "      \
    "qint16 qint32 quint8 quint16 dual dual_sub_int8 dual_sub_uint8 resource string_ref variant"

static const struct {
    const char *theirs, *ours;
} aliases[] = {{"float", "float32"},
               {"fp32", "float32"},
               {"double", "float64"},
               {"fp64", "float64"},
               {"half", "float16"},
               {"fp16", "float16"},
               {"bf16", "bfloat16"},
               {"string", "bytes"},
               {"float8_e8m0", "float8_e8m0fnu"},
               {"float4_e2m1", "float4_e2m1fn"}};

oph_status oph_ascend_split(const struct oph_yaml *text, const struct oph_yaml **out_list,
                            oph_error *err)
{
    *out_list = NULL;
    if (!text)
        return OPH_OK;
    struct oph_yaml *list = oph_yaml_new(text, OPH_YAML_LIST);
    *out_list = list;
    /* A comma at the very end adds no entry. */
    for (const char *at = text->text; *(at += strspn(at, " \t")) || !list->count;) {
        size_t length = strcspn(at, ",");
        const char *word = oph_pool_copy(at, oph_trimmed_length(at, length));
        if (!*word)
            return oph_yaml_fail(text, err, "entry %zu of the list is empty", list->count + 1);
        oph_yaml_add(list, NULL, oph_yaml_new_text(text, word));
        at += length + (at[length] == ',');
    }
    return OPH_OK;
}

/* Gives NULL for a dtype that only Ascend has. */
static oph_status find_dtype(const struct oph_yaml *given, const char **out_name, oph_error *err)
{
    struct oph_suggestion suggestion = {.word = given->text};
    *out_name = NULL;
    for (size_t i = 0; i < OPH_COUNT(aliases); i++)
        if (strcasecmp(given->text, aliases[i].theirs) == 0)
            *out_name = aliases[i].ours;
    for (size_t i = 0; i < oph_dtype_count; i++)
        if (strcasecmp(given->text, oph_dtypes[i].name) == 0)
            *out_name = oph_dtypes[i].name;
    if (*out_name || oph_text_is_among(given->text, FOREIGN_DTYPES))
        return OPH_OK;
    for (size_t i = 0; i < oph_dtype_count; i++)
        oph_suggestion_add(&suggestion, oph_dtypes[i].name);
    oph_suggestion_add(&suggestion, "float");
    oph_suggestion_write(&suggestion, "dtype", NULL, err);
    return oph_yaml_place(given, err);
}

static const struct oph_yaml *entry_of(const struct oph_yaml *column, size_t row)
{
    return column->entries[column->count == 1 ? 0 : row].value;
}

/* Gives NULL, and adds to `foreign`, for a dtype that only Ascend has. */
static oph_status make_cell(const struct oph_ascend_tensor *tensor, size_t row,
                            struct oph_words *foreign, const char **out_cell, oph_error *err)
{
    const struct oph_yaml *dtype = entry_of(tensor->dtypes, row);
    OPH_TRY(find_dtype(dtype, out_cell, err));
    if (!*out_cell)
        oph_words_add_new(foreign, dtype->text);
    const struct oph_yaml *format = tensor->formats ? entry_of(tensor->formats, row) : NULL;
    if (!*out_cell || !format || strcasecmp(format->text, "ND") == 0)
        return OPH_OK;
    if (!oph_text_is_identifier(format->text) || strlen(format->text) >= OPH_FORMAT_SIZE)
        return oph_yaml_fail(format, err,
                             "the format \"%.200s\" is not a name of up to %d characters",
                             format->text, OPH_FORMAT_SIZE - 1);
    /* Or nchw would not be FORMAT_NCHW. A few real ones mix the cases, such as C1HWNCoC0. */
    bool is_small = oph_streq(format->text, oph_text_in_small_letters(format->text));
    *out_cell = oph_pool_format("%s %s", *out_cell,
                                is_small ? oph_text_in_capitals(format->text) : format->text);
    return OPH_OK;
}

static bool has_format(const char *cell)
{
    return cell && strchr(cell, ' ');
}

/* Gives NULL for a row with a dtype that only Ascend has. A plain row has only ND inputs. */
static oph_status make_row(const struct oph_ascend_op *op, size_t row, struct oph_words *foreign,
                           const char **out_row, bool *out_plain, oph_error *err)
{
    const char *cells[OPH_MAX_TENSORS];
    bool whole = true;
    *out_plain = true;
    for (size_t i = 0; i < op->n_tensors; i++) {
        OPH_TRY(make_cell(&op->tensors[i], row, foreign, &cells[i], err));
        whole = whole && cells[i];
        *out_plain = *out_plain && (op->tensors[i].is_output || !has_format(cells[i]));
    }
    struct oph_words pairs = {0};
    for (size_t i = 0; whole && i < op->n_tensors; i++) {
        const struct oph_ascend_tensor *tensor = &op->tensors[i];
        const char *input = tensor->inplace ? cells[tensor->inplace - op->tensors] : NULL;
        /* An output with no format would get an input's. */
        bool needs_nd = tensor->is_output && !*out_plain && !has_format(cells[i]);
        if (!input)
            oph_words_add(&pairs, oph_pool_format("%s: %s%s", oph_draft_scalar(tensor->name, true),
                                                  cells[i], needs_nd ? " ND" : ""));
        else if (!oph_streq(input, cells[i]))
            return oph_yaml_fail(tensor->dtypes, err,
                                 "output \"%s\" is the input of that name, but in entry %zu it is "
                                 "%s and the input is %s",
                                 tensor->given_name->text, row + 1, cells[i], input);
    }
    *out_row = whole ? oph_words_join(&pairs, ", ") : NULL;
    return OPH_OK;
}

static oph_status measure_column(struct oph_ascend_op *op, const struct oph_ascend_tensor *tensor,
                                 const struct oph_yaml *column, const struct oph_yaml **longest,
                                 oph_error *err)
{
    if (!column || (!op->is_ini && column->count == 1))
        return OPH_OK;
    if (column->count > OPH_MAX_VARIANTS)
        return oph_yaml_fail(column, err, "the list has more than %d entries", OPH_MAX_VARIANTS);
    if (*longest && (*longest)->count != column->count)
        return oph_yaml_fail(column, err,
                             "the %s list of \"%s\" has length %zu, and the list on line %zu has "
                             "length %zu; entry k of every list makes combination k",
                             column == tensor->dtypes ? "dtype" : "format",
                             tensor->given_name->text, column->count, (*longest)->line,
                             (*longest)->count);
    *longest = *longest ?: column;
    op->n_rows = column->count;
    return OPH_OK;
}

static oph_status measure(struct oph_ascend_op *op, oph_error *err)
{
    bool has_table = !op->picks_dtypes;
    for (size_t i = 0; i < op->n_tensors; i++)
        has_table = has_table || op->tensors[i].dtypes || op->tensors[i].formats;
    op->n_rows = has_table;
    const struct oph_yaml *longest = NULL;
    for (size_t i = 0; has_table && i < op->n_tensors; i++) {
        const struct oph_ascend_tensor *tensor = &op->tensors[i];
        if (!tensor->dtypes)
            return oph_yaml_fail(tensor->given_name, err, "\"%s\" has no list of dtypes",
                                 tensor->given_name->text);
        OPH_TRY(measure_column(op, tensor, tensor->dtypes, &longest, err));
        OPH_TRY(measure_column(op, tensor, tensor->formats, &longest, err));
    }
    return OPH_OK;
}

oph_status oph_ascend_make_rows(struct oph_draft *draft, struct oph_ascend_op *op,
                                struct oph_words *out_rows, oph_error *err)
{
    OPH_TRY(measure(op, err));
    /* A call that names no formats takes the first row that fits, so the plain ones lead. */
    struct oph_words foreign = {0}, later = {0};
    size_t n_dropped = 0, size_bytes = 0;
    for (size_t i = 0; i < op->n_rows; i++) {
        const char *row;
        bool is_plain;
        OPH_TRY(make_row(op, i, &foreign, &row, &is_plain, err));
        n_dropped += !row;
        if (row)
            oph_words_add_new(is_plain ? out_rows : &later, row);
        if (out_rows->count + later.count > OPH_YAML_MAX_ENTRIES)
            return oph_yaml_fail(op->place, err, "there are more than %d combinations",
                                 OPH_YAML_MAX_ENTRIES);
        if (row && (size_bytes += strlen(row)) > OPH_MAX_MANIFEST_BYTES)
            return oph_yaml_fail(op->place, err,
                                 "the combinations are over %zu bytes in a manifest",
                                 OPH_MAX_MANIFEST_BYTES);
    }
    oph_words_extend(out_rows, &later);
    if (n_dropped)
        oph_draft_note(draft, op->place, op->place->text,
                       "left out %s%zu of %zu combinations, since ophost has no %s",
                       out_rows->count ? "" : "the op, with ", n_dropped, op->n_rows,
                       oph_words_join(&foreign, " or "));
    if (!op->n_rows)
        oph_draft_note(draft, op->place, op->place->text,
                       "the op picks its dtypes and formats in code, so the manifest takes any");
    return OPH_OK;
}
