/* Reads an input that may be a type, such as float32[2, 3], in place of a file. */
#include "call.h"

/* dimensions: "*" "]" | [extent {"," extent}] "]"      extent: "?" | digits */
static oph_status parse_dimensions(struct oph_scanner *scanner, oph_spec *spec)
{
    spec->ndim = oph_scan_take(scanner, "*") ? OPH_UNKNOWN : 0;
    while (spec->ndim >= 0 && oph_scan_peek(scanner) != ']') {
        if (spec->ndim == OPH_MAX_RANK)
            return oph_over_limit(scanner->err, "a shape has at most %d dimensions", OPH_MAX_RANK);
        if (spec->ndim)
            OPH_TRY(oph_scan_expect(scanner, ","));
        int64_t *extent = &spec->shape[spec->ndim++];
        if (oph_scan_take(scanner, "?"))
            *extent = OPH_UNKNOWN;
        else if (oph_is_digit(oph_scan_peek(scanner)))
            OPH_TRY(oph_scan_int(scanner, extent));
        else
            return oph_scan_unexpected(scanner, "a size or ?");
    }
    return oph_scan_expect(scanner, "]") ?: oph_scan_end(scanner);
}

oph_status oph_input_read(const struct oph_cli_call *call, const json_t *input,
                          struct oph_input_file *file, bool needs_data, oph_error *err)
{
    struct oph_scanner scanner = {file->path, err};
    char dtype[OPH_MAX_NAME];
    if (access(file->path, F_OK) == 0 || oph_scan_name(&scanner, "a dtype", dtype) != OPH_OK ||
        !oph_scan_take(&scanner, "["))
        return oph_input_file_read(call, input, file, needs_data, err);
    oph_status status = oph_dtype_parse(dtype, &file->spec.dtype)
                            ? parse_dimensions(&scanner, &file->spec)
                            : oph_refuse(err, "the dtype \"%s\" is unknown", dtype);
    return status == OPH_OK ? OPH_OK : oph_error_prefix(err, status, "%s: ", file->path);
}
