/* A schema's formats, and its table of signatures. */
#include "protocol/hash.h"
#include "protocol/tensor_type.h"

oph_status oph_schema_need_format(struct oph_schema *schema, const char *name, uint32_t *out_index,
                                  oph_error *err)
{
    for (*out_index = 0; *out_index < schema->n_formats; ++*out_index)
        if (oph_streq(schema->formats[*out_index], name))
            return OPH_OK;
    OPH_TRY(oph_name_check(name, err));
    if (strlen(name) >= OPH_FORMAT_SIZE)
        return oph_over_limit(err, "a format can have at most %d characters", OPH_FORMAT_SIZE - 1);
    if (schema->n_formats == OPH_MAX_FORMATS)
        return oph_over_limit(err, "an op can name at most %d formats", OPH_MAX_FORMATS);
    void *formats = reallocarray(schema->formats, schema->n_formats + 1, sizeof *schema->formats);
    if (!formats)
        return oph_error_no_memory(err);
    schema->formats = formats;
    stpcpy(schema->formats[schema->n_formats++], name);
    return OPH_OK;
}

bool oph_schema_inherits_format(const struct oph_schema *schema, size_t index)
{
    if (index < schema->n_inputs || !schema->n_inputs || schema->tensors[index].format)
        return false;
    const struct oph_tensor_type *type = &schema->types[index],
                                 *model = &schema->types[type->model];
    bool is_scalar = type->min_rank + type->max_spare == 0;
    return !is_scalar && type->min_rank <= model->min_rank + model->max_spare &&
           model->min_rank <= type->min_rank + type->max_spare;
}

/* cell = DTYPE [FORMAT] */
static oph_status parse_cell(struct oph_schema *schema, const char *text, struct oph_cell *cell,
                             oph_error *err)
{
    struct oph_scanner scanner = {text, err};
    char name[OPH_MAX_NAME];
    OPH_TRY(oph_scan_name(&scanner, "a dtype, and perhaps a format,", name));
    OPH_TRY(oph_schema_need_dtype(schema, name, &cell->dtype, err));
    if (!oph_scan_peek(&scanner))
        return OPH_OK;
    OPH_TRY(oph_scan_name(&scanner, "a format", name));
    OPH_TRY(oph_schema_need_format(schema, name, &cell->format, err));
    return oph_scan_end(&scanner);
}

static oph_status fill_cell(struct oph_schema *schema, struct oph_cell *row, size_t index,
                            const char *text, oph_error *err)
{
    const struct oph_tensor_type *type = &schema->types[index];
    struct oph_cell *cell = &row[index];
    *cell = (struct oph_cell){type->dtype, type->format};
    if (oph_schema_inherits_format(schema, index))
        cell->format = row[type->model].format;
    if (text)
        OPH_TRY(parse_cell(schema, text, cell, err));
    else if (type->is_any && index >= schema->n_inputs && schema->n_inputs)
        cell->dtype = row[type->model].dtype;
    else if (type->is_any)
        return oph_refuse(err, "the row gives it no dtype");
    if (!type->is_any && !oph_dtype_equal(cell->dtype, type->dtype))
        return oph_refuse(err,
                          "the row has %s, but its type is %s; write \"any\" as the dtype there",
                          oph_dtype_name(cell->dtype), schema->tensors[index].type);
    if (schema->tensors[index].format && cell->format != type->format)
        return oph_refuse(err, "the row has %s, but its format is %s",
                          schema->formats[cell->format], schema->tensors[index].format);
    if (schema->tensors[index].inplace && !oph_dtype_equal(cell->dtype, row[type->model].dtype))
        return oph_refuse(err, "it is \"inplace\", so it has its input's dtype");
    if (type->is_tied && !oph_dtype_equal(cell->dtype, row[type->model].dtype))
        return oph_refuse(err, "the row has %s, but its type is %s", oph_dtype_name(cell->dtype),
                          schema->tensors[index].type);
    return oph_schema_admit_dtype(schema, index, cell->dtype, err);
}

/* Every process that meets the op reads the table, so a search of all rows would slow its load. */
static oph_status enter_row(struct oph_schema *schema, const struct oph_cell *row, oph_error *err)
{
    const size_t n_places = 2 * (size_t)OPH_MAX_VARIANTS;
    size_t size = oph_schema_tensor_count(schema) * sizeof *row;
    uint16_t *table = schema->row_table = schema->row_table ?: calloc(n_places, sizeof *table);
    if (!table)
        return oph_error_no_memory(err);
    size_t place = oph_bytes_hash(row, size) % n_places;
    for (; table[place]; place = (place + 1) % n_places)
        if (memcmp(oph_schema_row(schema, table[place] - 1U), row, size) == 0)
            return oph_refuse(err, "this signature is the same as number %d", table[place]);
    table[place] = (uint16_t)(schema->n_signatures + 1);
    return OPH_OK;
}

oph_status oph_schema_add_signature(struct oph_schema *schema, const char *const *cells,
                                    oph_error *err)
{
    size_t width = oph_schema_tensor_count(schema), n_rows = schema->n_signatures;
    if (schema->n_variables)
        return oph_refuse(err, "an op has \"types\" or \"signatures\", not both; write \"any\" as "
                               "the dtype of a tensor that the table settles");
    if (!width)
        return oph_refuse(err, "an op with no tensors has no signatures");
    if (n_rows == OPH_MAX_VARIANTS)
        return oph_over_limit(err, "an op can have at most %d signatures", OPH_MAX_VARIANTS);
    if ((n_rows & (n_rows - 1)) == 0) {
        void *grown =
            reallocarray(schema->cells, OPH_MAX(2 * n_rows, 1) * width, sizeof *schema->cells);
        if (!grown)
            return oph_error_no_memory(err);
        schema->cells = grown;
    }
    struct oph_cell *row = &schema->cells[n_rows * width];
    for (size_t i = 0; i < width; i++) {
        oph_status status = fill_cell(schema, row, i, cells[i], err);
        if (status != OPH_OK)
            return oph_error_prefix(err, status, "\"%s\": ", schema->tensors[i].name);
    }
    OPH_TRY(enter_row(schema, row, err));
    schema->n_variants = ++schema->n_signatures;
    schema->quick = schema->has_any_dtype = false;
    return OPH_OK;
}

const char *oph_schema_format(const struct oph_schema *schema, uint32_t combination, size_t index)
{
    return schema->formats[schema->n_signatures ? oph_schema_row(schema, combination)[index].format
                                                : schema->types[index].format];
}
