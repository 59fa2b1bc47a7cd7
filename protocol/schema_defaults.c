/* Parses an attribute's declaration. */
#include "protocol/tensor_type.h"
#include "protocol/value.h"

bool oph_flat_add(struct oph_flat *flat, const void *bytes, size_t size)
{
    if (size > sizeof flat->bytes - flat->size)
        return false;
    memcpy(flat->bytes + flat->size, bytes, size);
    flat->size += size;
    return true;
}

/* str = what stands between two like quotes, or else all up to one of `ends`. No escapes. */
static oph_status parse_str(struct oph_scanner *scanner, const char *ends, struct oph_flat *flat)
{
    char first = oph_scan_peek(scanner);
    if (strchr(ends, first))
        return oph_scan_unexpected(scanner, "a default, or \"\" for an empty one,");
    bool quoted = first == '"' || first == '\'';
    const char *start = scanner->at + quoted;
    const char *end =
        quoted ? strchr(start, first) : start + oph_trimmed_length(start, strcspn(start, ends));
    if (!end)
        return oph_refuse(scanner->err, "the default has no closing %c", first);
    oph_flat_add(flat, start, (size_t)(end - start));
    scanner->at = end + quoted;
    return OPH_OK;
}

static oph_status parse_scalar(struct oph_scanner *scanner, oph_attr_type type,
                               struct oph_flat *flat)
{
    oph_value value = {.reserved = {0}};
    if (type == OPH_ATTR_INT)
        OPH_TRY(oph_scan_int(scanner, &value.i));
    else if (type == OPH_ATTR_FLOAT)
        OPH_TRY(oph_scan_float(scanner, &value.f));
    else if (oph_scan_take(scanner, "true") || oph_scan_take(scanner, "True"))
        value.b = true;
    else if (!oph_scan_take(scanner, "false") && !oph_scan_take(scanner, "False"))
        return oph_scan_unexpected(scanner, "true or false");
    oph_flat_add(flat, &value, oph_value_flat_size(type, &value));
    return OPH_OK;
}

/* value = scalar | str | "[" [value {"," value} [","]] "]" */
static oph_status parse_value(struct oph_scanner *scanner, oph_attr_type type, bool is_element,
                              struct oph_flat *flat)
{
    if (type == OPH_ATTR_STR) {
        OPH_TRY(parse_str(scanner, is_element ? ",]" : "", flat));
        oph_flat_add(flat, "", is_element);
        return OPH_OK;
    }
    if (!oph_attr_is_list(type))
        return parse_scalar(scanner, type, flat);
    int64_t count = 0;
    char *place_of_count = flat->bytes + flat->size;
    oph_flat_add(flat, &count, is_element ? sizeof count : 0);
    OPH_TRY(oph_scan_expect(scanner, "["));
    for (; !oph_scan_take(scanner, "]"); count++) {
        OPH_TRY(parse_value(scanner, oph_attr_element_type(type), true, flat));
        if (!oph_scan_take(scanner, ",") && oph_scan_peek(scanner) != ']')
            return oph_scan_unexpected(scanner, "\",\" or \"]\"");
    }
    memcpy(place_of_count, &count, is_element ? sizeof count : 0);
    return OPH_OK;
}

/* type = NAME | "list" "[" type "]" */
static oph_status parse_type(struct oph_scanner *scanner, int depth, oph_attr_type *out_type)
{
    char name[OPH_MAX_NAME];
    OPH_TRY(oph_scan_name(scanner, "a type, as in \"float\" or \"float = 1.0\",", name));
    if (!oph_streq(name, "list") || depth == 2 || !oph_scan_take(scanner, "["))
        return oph_attr_type_parse(name, out_type, scanner->err);
    OPH_TRY(parse_type(scanner, depth + 1, out_type));
    if (oph_attr_is_list(*out_type) && *out_type != OPH_ATTR_INT_LIST)
        return oph_refuse(scanner->err, "the only list of lists is list[list[int]]");
    *out_type = oph_attr_is_list(*out_type) ? OPH_ATTR_INT_LIST_LIST
                                            : (oph_attr_type)(*out_type + OPH_ATTR_BOOL_LIST);
    return oph_scan_expect(scanner, "]");
}

/* declaration = type ["=" value] */
oph_status oph_schema_add_attr(struct oph_schema *schema, const char *name, const char *declaration,
                               oph_error *err)
{
    if (strlen(declaration) > OPH_MAX_DECLARATION_BYTES)
        return oph_over_limit(err, "an attribute's type and default can have at most %d bytes",
                              OPH_MAX_DECLARATION_BYTES);
    struct oph_scanner scanner = {declaration, err};
    oph_attr_type type;
    OPH_TRY(parse_type(&scanner, 0, &type));
    if (!oph_scan_peek(&scanner))
        return oph_schema_append_attr(schema, name, type, NULL, err);

    struct oph_flat flat;
    flat.size = 0;
    OPH_TRY(oph_scan_expect(&scanner, "="));
    OPH_TRY(parse_value(&scanner, type, false, &flat));
    OPH_TRY(oph_scan_end(&scanner));
    return oph_schema_append_attr(schema, name, type, &flat, err);
}
