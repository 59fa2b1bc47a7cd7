/* Writes and reads the names of variants. */
#include "protocol/tensor_type.h"

#include <inttypes.h>

/* Large enough for the usual tiles and vectors to divide it. */
#define SAMPLE_EXTENT 64
#define LONGEST_DTYPE 20

_Static_assert(OPH_MAX_TENSORS *(LONGEST_DTYPE + OPH_FORMAT_SIZE + 1) + 48 +
                       OPH_MAX(OPH_MAX_SPECIALIZED * (OPH_MAX_NAME + 21),
                               OPH_MAX_TENSORS *(LONGEST_DTYPE + 5)) <=
                   OPH_VARIANT_NAME_SIZE,
               "the longest name fits");

const char *oph_schema_specialized(const struct oph_schema *schema, size_t index)
{
    for (size_t i = 0; (schema->traits & OPH_IS_SPECIALIZED) && i < schema->n_symbols; i++) {
        const struct oph_symbol *symbol = &schema->symbols[i];
        if (oph_is_name_start(symbol->name[0]) && symbol->bounded < 0 && !symbol->varies &&
            !index--)
            return symbol->name;
    }
    return NULL;
}

struct oph_variant oph_variant_first(const struct oph_schema *schema)
{
    struct oph_variant variant = {0};
    if (!(schema->devices & OPH_DEVICE_CPU))
        variant.device.device_type = schema->devices & -schema->devices;
    for (size_t i = 0; oph_schema_specialized(schema, i); i++)
        variant.extents[i] = SAMPLE_EXTENT;
    variant.n_types = schema->traits & OPH_IS_TYPED ? schema->n_inputs : 0;
    memcpy(variant.types, schema->sample, sizeof variant.types);
    return variant;
}

void oph_variant_name(const struct oph_schema *schema, const struct oph_variant *variant,
                      char out_name[OPH_VARIANT_NAME_SIZE])
{
    char *end = stpcpy(out_name, "");
    uint32_t combination = variant->combination;
    for (size_t i = 0; i < schema->n_variables; i++)
        end += sprintf(end, "%s%s=%s", i ? "," : "", schema->variables[i].name,
                       oph_dtype_name(oph_variable_choice(&schema->variables[i], combination)));
    for (size_t i = 0; schema->n_signatures && i < oph_schema_tensor_count(schema); i++)
        end += sprintf(end, "%s%s:%s", i ? "," : "",
                       oph_dtype_name(oph_schema_dtype(schema, combination, i)),
                       oph_schema_format(schema, combination, i));
    end = stpcpy(end, variant->precise ? ";precise" : "");
    end = stpcpy(end, variant->deterministic ? ";deterministic" : "");
    if (!oph_device_is_cpu(variant->device))
        end = stpcpy(stpcpy(end, ";@"), OPH_DEVICE_TEXT(variant->device));
    const char *name;
    for (size_t i = 0; (name = oph_schema_specialized(schema, i)); i++)
        end += sprintf(end, "%c%s=%" PRId64, i ? ',' : ';', name, variant->extents[i]);
    if (variant->n_types)
        oph_input_types_write(variant->types, variant->n_types, stpcpy(end, ";"));
}

/* choice = VARIABLE "=" DTYPE. Gives the variable's index, or -1. */
static int parse_choice(const struct oph_schema *schema, struct oph_scanner *scanner,
                        uint32_t *combination)
{
    char name[OPH_MAX_NAME];
    if (oph_scan_name(scanner, "", name) != OPH_OK || !oph_scan_take(scanner, "="))
        return -1;
    int index = oph_schema_find_variable(schema, name);
    for (uint32_t i = 0; index >= 0 && i < schema->variables[index].n_choices; i++) {
        if (oph_scan_take(scanner, oph_dtype_name(schema->variables[index].choices[i]))) {
            *combination += i * schema->variables[index].stride;
            return index;
        }
    }
    return -1;
}

/* In any order, since a new version may have moved its variables. */
static bool parse_choices(const struct oph_schema *schema, struct oph_scanner *scanner,
                          uint32_t *combination)
{
    uint32_t seen = 0;
    for (size_t i = 0; i < schema->n_variables; i++) {
        if (i && !oph_scan_take(scanner, ","))
            return false;
        int index = parse_choice(schema, scanner, combination);
        if (index < 0 || seen >> index & 1)
            return false;
        seen |= 1U << index;
    }
    return true;
}

/* cell = DTYPE ":" FORMAT */
static bool parse_cell(const struct oph_schema *schema, struct oph_scanner *scanner,
                       struct oph_cell *cell)
{
    char name[OPH_MAX_NAME];
    if (oph_scan_name(scanner, "", name) != OPH_OK || !oph_dtype_parse(name, &cell->dtype) ||
        !oph_scan_take(scanner, ":"))
        return false;
    for (cell->format = 0; cell->format < schema->n_formats; cell->format++)
        if (oph_scan_take(scanner, schema->formats[cell->format]))
            return true;
    return false;
}

static bool parse_row(const struct oph_schema *schema, struct oph_scanner *scanner,
                      uint32_t *out_row)
{
    struct oph_cell cells[OPH_MAX_TENSORS];
    size_t width = oph_schema_tensor_count(schema);
    for (size_t i = 0; i < width; i++)
        if ((i && !oph_scan_take(scanner, ",")) || !parse_cell(schema, scanner, &cells[i]))
            return false;
    for (*out_row = 0; *out_row < schema->n_signatures; ++*out_row)
        if (memcmp(oph_schema_row(schema, *out_row), cells, width * sizeof *cells) == 0)
            return true;
    return false;
}

/* A dimension may have a mode's name, but then an = follows. */
static bool take_mode(struct oph_scanner *scanner, const char *mode)
{
    struct oph_scanner ahead = *scanner;
    if (!oph_scan_take(&ahead, ";") || !oph_scan_take(&ahead, mode) || oph_scan_peek(&ahead) == '=')
        return false;
    *scanner = ahead;
    return true;
}

/* Leaves the device at zero where the name has none. */
static bool parse_device(struct oph_scanner *scanner, oph_device *device)
{
    if (strncmp(scanner->at, ";@", 2) != 0)
        return true;
    char name[OPH_DEVICE_NAME_SIZE];
    size_t length = strcspn(scanner->at += 2, ";");
    snprintf(name, sizeof name, "%.*s", (int)OPH_MIN(length, sizeof name), scanner->at);
    scanner->at += length;
    return oph_device_parse(name, device) && !oph_device_is_cpu(*device);
}

bool oph_variant_parse(const struct oph_schema *schema, const char *name,
                       struct oph_variant *out_variant)
{
    struct oph_scanner scanner = {name, NULL};
    struct oph_variant variant = {0};
    if (!name ||
        !(schema->n_signatures ? parse_row : parse_choices)(schema, &scanner, &variant.combination))
        return false;
    variant.precise = take_mode(&scanner, "precise");
    variant.deterministic = take_mode(&scanner, "deterministic");
    if (!parse_device(&scanner, &variant.device) ||
        !(schema->devices & oph_device_kind(variant.device)))
        return false;
    const char *dimension;
    for (size_t i = 0; (dimension = oph_schema_specialized(schema, i)); i++)
        if (!oph_scan_take(&scanner, i ? "," : ";") || !oph_scan_take(&scanner, dimension) ||
            !oph_scan_take(&scanner, "=") ||
            oph_scan_int(&scanner, &variant.extents[i]) != OPH_OK || variant.extents[i] < 0)
            return false;
    variant.n_types = schema->traits & OPH_IS_TYPED ? schema->n_inputs : 0;
    if (variant.n_types
            ? !oph_scan_take(&scanner, ";") ||
                  oph_input_types_parse(scanner.at, variant.types) != (int)variant.n_types
            : oph_scan_peek(&scanner) != '\0')
        return false;
    *out_variant = variant;
    return true;
}
