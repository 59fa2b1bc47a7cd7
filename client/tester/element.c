/* Reads, writes and spells the elements of any dtype. */
#include "element.h"

#include "protocol/scanner.h"

#include <math.h>

#define SHOWN_STRING_BYTES 100

long double oph_element_get(const oph_tensor *tensor, int64_t i)
{
#define AT(type) (((const type *)tensor->data)[i])
#define SMALL(code, dtype)                                                                         \
    case code:                                                                                     \
        return oph_##dtype##_to_float(AT(oph_##dtype))
    int bits = tensor->dtype.bits;
    switch (tensor->dtype.code) {
    case OPH_CODE_INT:
        return bits == 4    ? oph_int4_get(tensor->data, i)
               : bits == 8  ? AT(int8_t)
               : bits == 16 ? AT(int16_t)
               : bits == 32 ? AT(int32_t)
                            : AT(int64_t);
    case OPH_CODE_UINT:
        return bits == 4    ? (unsigned)oph_uint4_get(tensor->data, i)
               : bits == 8  ? AT(uint8_t)
               : bits == 16 ? AT(uint16_t)
               : bits == 32 ? AT(uint32_t)
                            : AT(uint64_t);
    case OPH_CODE_BOOL:
        return AT(uint8_t) != 0;
    case OPH_CODE_FLOAT4_E2M1FN:
        return oph_float4_e2m1fn_get(tensor->data, i);
        SMALL(OPH_CODE_BFLOAT, bfloat16);
        SMALL(OPH_CODE_FLOAT8_E3M4, float8_e3m4);
        SMALL(OPH_CODE_FLOAT8_E4M3, float8_e4m3);
        SMALL(OPH_CODE_FLOAT8_E4M3B11FNUZ, float8_e4m3b11fnuz);
        SMALL(OPH_CODE_FLOAT8_E4M3FN, float8_e4m3fn);
        SMALL(OPH_CODE_FLOAT8_E4M3FNUZ, float8_e4m3fnuz);
        SMALL(OPH_CODE_FLOAT8_E5M2, float8_e5m2);
        SMALL(OPH_CODE_FLOAT8_E5M2FNUZ, float8_e5m2fnuz);
        SMALL(OPH_CODE_FLOAT8_E8M0FNU, float8_e8m0fnu);
    case OPH_CODE_COMPLEX:
        return bits == 64 ? AT(float) : AT(double);
    default:
        return bits == 16   ? oph_float16_to_float(AT(oph_float16))
               : bits == 32 ? AT(float)
                            : AT(double);
    }
#undef SMALL
#undef AT
}

static void set_integer(const oph_tensor *tensor, int64_t i, long double value)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes come first");
    uint64_t bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
    size_t size = oph_dtype_size(tensor->dtype);
    if (oph_dtype_is_packed(tensor->dtype))
        oph_uint4_set(tensor->data, i, (int)(bits & 15));
    else
        memcpy((char *)tensor->data + (size_t)i * size, &bits, size);
}

void oph_element_set(const oph_tensor *tensor, int64_t i, long double value)
{
#define AT(type) (((type *)tensor->data)[i])
#define SMALL(code, dtype)                                                                         \
    case code:                                                                                     \
        AT(oph_##dtype) = oph_##dtype##_from_float((float)value);                                  \
        return
    int bits = tensor->dtype.bits / oph_dtype_parts(tensor->dtype);
    switch (tensor->dtype.code) {
    case OPH_CODE_INT:
    case OPH_CODE_UINT:
    case OPH_CODE_BOOL:
        set_integer(tensor, i, value);
        return;
    case OPH_CODE_FLOAT4_E2M1FN:
        oph_float4_e2m1fn_set(tensor->data, i, (float)value);
        return;
        SMALL(OPH_CODE_BFLOAT, bfloat16);
        SMALL(OPH_CODE_FLOAT8_E3M4, float8_e3m4);
        SMALL(OPH_CODE_FLOAT8_E4M3, float8_e4m3);
        SMALL(OPH_CODE_FLOAT8_E4M3B11FNUZ, float8_e4m3b11fnuz);
        SMALL(OPH_CODE_FLOAT8_E4M3FN, float8_e4m3fn);
        SMALL(OPH_CODE_FLOAT8_E4M3FNUZ, float8_e4m3fnuz);
        SMALL(OPH_CODE_FLOAT8_E5M2, float8_e5m2);
        SMALL(OPH_CODE_FLOAT8_E5M2FNUZ, float8_e5m2fnuz);
        SMALL(OPH_CODE_FLOAT8_E8M0FNU, float8_e8m0fnu);
    default:
        if (bits == 16)
            AT(oph_float16) = oph_float16_from_float((float)value);
        else if (bits == 32)
            AT(float) = (float)value;
        else
            AT(double) = (double)value;
    }
#undef SMALL
#undef AT
}

/* number = real | real "j" | real real "j", where the second has a sign */
static bool parse_number(const char *text, long double parts[2])
{
    parts[0] = strcasecmp(text, "true") == 0;
    parts[1] = 0;
    if (parts[0] || strcasecmp(text, "false") == 0)
        return true;
    const char *bare = text + (*text == '-' || *text == '+');
    if (strcasecmp(bare, ".inf") == 0 || strcasecmp(bare, ".nan") == 0) { /* as YAML has them */
        parts[0] = strtold(bare + 1, NULL) * (*text == '-' ? -1 : 1);
        return true;
    }
    char *end;
    long double first = strtold(text, &end);
    if (end == text)
        return false;
    parts[oph_streq(end, "j")] = first;
    if (*end == '+' || *end == '-') {
        parts[1] = strtold(end, &end);
        return oph_streq(end, "j");
    }
    return !*end || oph_streq(end, "j");
}

oph_status oph_element_parse(const oph_tensor *tensor, int64_t i, const char *text, oph_error *err)
{
    long double parts[2];
    int count = oph_dtype_parts(tensor->dtype);
    bool is_whole = oph_dtype_is_whole(tensor->dtype);
    bool fits = parse_number(text, parts) && (count == 2 || parts[1] == 0) &&
                (!is_whole || (parts[0] >= INT64_MIN && parts[0] <= UINT64_MAX));
    for (int k = 0; fits && k < count; k++)
        oph_element_set(tensor, i * count + k, is_whole ? parts[k] : (double)parts[k]);
    if (!fits || (is_whole && oph_element_get(tensor, i) != parts[0]))
        return oph_refuse(err, "\"%.200s\" is no %s", text, oph_dtype_name(tensor->dtype));
    return OPH_OK;
}

/* With the fewest digits that tell it from the dtype's other values. */
static int spell_real(char *text, const oph_tensor *tensor, int64_t i, const char *format)
{
    long double value = oph_element_get(tensor, i);
    double room[2];
    oph_tensor back = {.data = room, .dtype = tensor->dtype};
    int length = 0;
    for (int digits = 4; digits <= 17; digits++) {
        length = sprintf(text, format, digits, value);
        oph_element_set(&back, 0, strtod(text, NULL));
        if (oph_element_get(&back, 0) == value)
            break;
    }
    return length;
}

void oph_element_spell(const oph_tensor *tensor, int64_t i, char out_text[OPH_ELEMENT_TEXT_SIZE])
{
    if (oph_dtype_is_bytes(tensor->dtype)) {
        size_t size;
        const char *bytes = oph_bytes_get(tensor, i, &size);
        sprintf(out_text, "\"%.*s%s\"", (int)OPH_MIN(size, SHOWN_STRING_BYTES), bytes,
                size > SHOWN_STRING_BYTES ? "..." : "");
    } else if (tensor->dtype.code == OPH_CODE_BOOL) {
        stpcpy(out_text, oph_element_get(tensor, i) ? "true" : "false");
    } else if (oph_dtype_is_whole(tensor->dtype)) {
        snprintf(out_text, OPH_ELEMENT_TEXT_SIZE, "%.0Lf", oph_element_get(tensor, i));
    } else if (tensor->dtype.code == OPH_CODE_COMPLEX) {
        out_text += spell_real(out_text, tensor, 2 * i, "%.*Lg");
        spell_real(out_text, tensor, 2 * i + 1, "%+.*Lgj");
    } else {
        spell_real(out_text, tensor, i, "%.*Lg");
    }
}
