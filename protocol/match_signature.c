/* Chooses among a schema's signatures and formats. */
#include "protocol/match.h"

#define MAX_SHOWN_ROWS 8

static const char *asked_format(const struct oph_match *match, size_t index)
{
    return match->options->formats ? match->options->formats[index] : NULL;
}

/* Unless it is to be exact, ND takes every format. */
static bool has_format(const struct oph_match *match, uint32_t combination, size_t index,
                       bool is_exact)
{
    const char *asked = asked_format(match, index);
    if (!asked)
        return true;
    const char *format = oph_schema_format(match->schema, combination, index);
    return oph_streq(format, asked) || (!is_exact && oph_streq(format, "ND"));
}

/* Only the first n_typed tensors' dtypes count. */
static bool suits(const struct oph_match *match, uint32_t combination, size_t n_typed,
                  bool is_exact)
{
    const struct oph_schema *schema = match->schema;
    for (size_t i = 0; schema->n_signatures && i < n_typed; i++)
        if (!oph_dtype_is_zero(match->any_dtypes[i]) &&
            !oph_dtype_equal(match->any_dtypes[i], oph_schema_row(schema, combination)[i].dtype))
            return false;
    for (size_t i = 0; match->options->formats && i < oph_schema_tensor_count(schema); i++)
        if (!has_format(match, combination, i, is_exact))
            return false;
    return true;
}

bool oph_match_suits(const struct oph_match *match, uint32_t combination)
{
    return suits(match, combination, match->schema->n_inputs, false);
}

/* What the call has of each tensor that it says something about, or what a row has of those. */
static void print_cells(FILE *file, const struct oph_match *match, const uint32_t *row)
{
    const struct oph_schema *schema = match->schema;
    const char *separator = "";
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++) {
        const char *dtype = schema->n_signatures ? oph_dtype_name(match->any_dtypes[i]) : NULL;
        const char *format = asked_format(match, i);
        if (!dtype && !format)
            continue;
        dtype = row && dtype ? oph_dtype_name(oph_schema_dtype(schema, *row, i)) : dtype;
        format = row && format ? oph_schema_format(schema, *row, i) : format;
        fprintf(file, "%s%s: %s%s%s", separator, schema->tensors[i].name, dtype ?: "",
                dtype && format ? " " : "", format ?: "");
        separator = ", ";
    }
}

/* Whether two rows differ in nothing that print_cells shows. */
static bool look_alike(const struct oph_match *match, uint32_t a, uint32_t b)
{
    const struct oph_cell *first = oph_schema_row(match->schema, a);
    const struct oph_cell *second = oph_schema_row(match->schema, b);
    for (size_t i = 0; i < oph_schema_tensor_count(match->schema); i++)
        if ((!oph_dtype_is_zero(match->any_dtypes[i]) &&
             !oph_dtype_equal(first[i].dtype, second[i].dtype)) ||
            (asked_format(match, i) && first[i].format != second[i].format))
            return false;
    return true;
}

static OPH_COLD oph_status refuse(const struct oph_match *match, oph_error *err)
{
    char text[4096] = "";
    FILE *file = fmemopen(text, sizeof text - 1, "w");
    if (!file)
        return oph_error_no_memory(err);
    uint32_t n_rows = OPH_MAX(match->schema->n_signatures, 1);
    print_cells(file, match, NULL);
    uint32_t shown[MAX_SHOWN_ROWS], n_shown = 0, row;
    for (row = 0; row < n_rows && n_shown < MAX_SHOWN_ROWS; row++) {
        bool is_new = true;
        for (uint32_t i = 0; i < n_shown; i++)
            is_new &= !look_alike(match, shown[i], row);
        if (!is_new)
            continue;
        fputs(n_shown ? ") or (" : "), expected (", file);
        print_cells(file, match, &row);
        shown[n_shown++] = row;
    }
    fprintf(file, row < n_rows ? ") or one of %u more signatures" : ")", n_rows - row);
    fclose(file);
    return oph_refuse(err, "got (%s", text);
}

oph_status oph_match_signature(struct oph_match *match, oph_error *err)
{
    const struct oph_schema *schema = match->schema;
    size_t n_tensors = oph_schema_tensor_count(schema);
    if (!schema->n_signatures)
        return suits(match, 0, 0, false) ? OPH_OK : refuse(match, err);
    for (int is_exact = match->options->formats != NULL; is_exact >= 0; is_exact--)
        for (match->variant = 0; match->variant < schema->n_signatures; match->variant++)
            if (suits(match, match->variant, n_tensors, is_exact))
                return OPH_OK;
    match->variant = 0;
    return refuse(match, err);
}

const char *oph_match_format(const struct oph_match *match, size_t index, int32_t ndim)
{
    const struct oph_schema *schema = match->schema;
    const char *format = oph_schema_format(schema, match->variant, index);
    if (!oph_streq(format, "ND"))
        return format;
    if (asked_format(match, index))
        return asked_format(match, index);
    size_t source = schema->types[index].model;
    const oph_tensor *model =
        oph_schema_inherits_format(schema, index) ? oph_match_input(match, source) : NULL;
    /* A row that gives the input a format and the output none means just that. */
    if (!model || !oph_streq(oph_schema_format(schema, match->variant, source), "ND"))
        return format;
    int32_t rank = oph_tensor_items(model)->ndim;
    bool is_alike = rank == ndim || rank == OPH_UNKNOWN || ndim == OPH_UNKNOWN;
    return is_alike ? asked_format(match, source) ?: format : format;
}
