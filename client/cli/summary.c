/* Summarises a tensor of any dtype. */
#include "summary.h"

#include "element.h"
#include "npy.h"
#include "protocol/scanner.h"

#include <math.h>

#define FIRST_COUNT 8
#define SHOWN_DIGITS 7
#define SHOWN_STRING_BYTES ((size_t)64)

/* What JSON's numbers cannot hold becomes a string. */
static json_t *json_of_real(double value)
{
    return isfinite(value) ? json_real(value)
                           : json_string(isnan(value) ? "nan"
                                         : value > 0  ? "inf"
                                                      : "-inf");
}

static json_t *json_of_number(oph_dtype dtype, long double value)
{
    if (dtype.code == OPH_CODE_BOOL)
        return json_boolean(value != 0);
    if (dtype.code != OPH_CODE_INT && dtype.code != OPH_CODE_UINT)
        return json_of_real((double)value);
    return value > INT64_MAX ? json_sprintf("%.0Lf", value) : json_integer((json_int_t)value);
}

/* The start of a string. If that is not UTF-8 text, all that is not ASCII is spelt \xNN. */
static json_t *json_of_string(const oph_tensor *tensor, int64_t i)
{
    size_t size;
    const char *bytes = oph_bytes_get(tensor, i, &size);
    size_t shown = OPH_MIN(size, SHOWN_STRING_BYTES);
    for (int back = 0; back < 3 && shown < size && (bytes[shown] & 0xc0) == 0x80; back++)
        shown--;
    json_auto_t *text = json_stringn(bytes, shown);
    char spelt[4 * SHOWN_STRING_BYTES + sizeof "..."], *end = spelt;
    for (size_t at = 0; at < shown; at++) {
        unsigned char byte = (unsigned char)bytes[at];
        end += sprintf(end, byte >= ' ' && (text || byte < 0x7f) ? "%c" : "\\x%02x", byte);
    }
    stpcpy(end, shown < size ? "..." : "");
    return json_string(spelt);
}

/* Where the nth element, counted row by row, lies. */
static int64_t place_of(const oph_tensor *tensor, int64_t nth)
{
    if (!oph_is_column_major(tensor))
        return nth;
    int64_t place = 0;
    for (int32_t axis = tensor->ndim - 1; axis >= 0; nth /= tensor->shape[axis--])
        place += nth % tensor->shape[axis] * tensor->strides[axis];
    return place;
}

static json_t *json_of_element(const oph_tensor *tensor, int64_t i)
{
    if (oph_dtype_is_bytes(tensor->dtype))
        return json_of_string(tensor, i);
    if (tensor->dtype.code == OPH_CODE_COMPLEX)
        return json_sprintf("%.*Lg%+.*Lgj", SHOWN_DIGITS, oph_element_get(tensor, 2 * i),
                            SHOWN_DIGITS, oph_element_get(tensor, 2 * i + 1));
    return json_of_number(tensor->dtype, oph_element_get(tensor, i));
}

/* NaNs are counted, and left out of the rest. */
static json_t *statistics(const oph_tensor *tensor)
{
    if (oph_dtype_is_bytes(tensor->dtype))
        return json_pack("{s:I}", "bytes",
                         (json_int_t)((const int64_t *)tensor->data)[oph_size(tensor)]);
    int64_t size = tensor->dtype.code == OPH_CODE_COMPLEX ? 0 : oph_size(tensor), nans = 0;
    long double min = INFINITY, max = -INFINITY, sum = 0;
    for (int64_t i = 0; i < size; i++) {
        long double value = oph_element_get(tensor, i);
        if (isnan(value)) {
            nans++;
        } else {
            min = OPH_MIN(min, value);
            max = OPH_MAX(max, value);
            sum += value;
        }
    }
    if (nans == size)
        return size ? json_pack("{s:I}", "nans", (json_int_t)nans) : json_object();
    return json_pack("{s:o, s:o, s:o, s:I}", "min", json_of_number(tensor->dtype, min), "max",
                     json_of_number(tensor->dtype, max), "mean",
                     json_of_real((double)(sum / (size - nans))), "nans", (json_int_t)nans);
}

/* NULL when out of memory. */
static json_t *summary_new(const char *name, const oph_tensor *tensor)
{
    json_t *shape = json_array(), *first = json_array();
    int failed = 0;
    for (int32_t i = 0; i < tensor->ndim; i++)
        failed |= json_array_append_new(shape, json_integer(tensor->shape[i]));
    for (int64_t i = 0; i < OPH_MIN(oph_size(tensor), FIRST_COUNT); i++)
        failed |= json_array_append_new(first, json_of_element(tensor, place_of(tensor, i)));
    json_auto_t *summary = json_pack("{s:s, s:s, s:o, s:o}", "name", name, "dtype",
                                     oph_dtype_name(tensor->dtype), "shape", shape, "first", first);
    failed |= json_object_update_new(summary, statistics(tensor));
    return failed ? NULL : json_incref(summary);
}

void oph_summary_print(const json_t *summary, const char *note)
{
    oph_print(stdout, "%s%s: %s[", oph_json_text(summary, "name"), note,
              oph_json_text(summary, "dtype"));
    oph_print_values(json_object_get(summary, "shape"));
    putchar(']');
    static const char *const keys[] = {"bytes", "min", "max", "mean"};
    for (size_t i = 0; i < OPH_COUNT(keys); i++) {
        if (!json_object_get(summary, keys[i]))
            continue;
        printf("  %s ", keys[i]);
        oph_print_value(json_object_get(summary, keys[i]), SHOWN_DIGITS);
    }
    json_int_t nans = json_integer_value(json_object_get(summary, "nans"));
    if (nans)
        printf("  (%lld NaN)", nans);

    uint64_t size = 1;
    OPH_JSON_EACH (extent, summary, "shape")
        size *= (uint64_t)json_integer_value(extent);
    fputs(size ? "\n  " : "", stdout);
    const char *quote = oph_streq(oph_json_text(summary, "dtype"), "bytes") ? "\"" : "";
    OPH_JSON_EACH (value, summary, "first") {
        printf("%s%s", value_index ? ", " : "", quote);
        oph_print_value(value, SHOWN_DIGITS);
        fputs(quote, stdout);
    }
    puts(size > FIRST_COUNT ? ", ..." : "");
}

oph_status oph_summaries_add(json_t *summaries, const char *name, const oph_tensor *tensor,
                             oph_error *err)
{
    for (size_t i = 0; tensor && i < oph_tensor_item_count(tensor); i++) {
        char label[OPH_MAX_NAME + 32];
        snprintf(label, sizeof label, oph_tensor_is_list(tensor) ? "%s[%zu]" : "%s", name, i);
        if (json_array_append_new(summaries, summary_new(label, &oph_tensor_items(tensor)[i])))
            return oph_error_no_memory(err);
    }
    return OPH_OK;
}
