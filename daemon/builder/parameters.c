/* Reads a kernel's parameters, and compares them with its type list. */
#include "parameters.h"

#define SCALAR (OPH_CLASS_INTEGER | OPH_CLASS_FLOAT)
#define SPACES " \t\r\n"

/* Such as ".param .u64 .ptr .align 1 NAME", or for a struct ".param .align 4 .b8 NAME[8]". */
static struct oph_kernel_parameter read_ptx_parameter(char *text)
{
    const char *array = strchr(text, '[');
    struct oph_kernel_parameter parameter = {"unknown", SCALAR | OPH_CLASS_POINTER, 0};
    bool is_pointer = strstr(text, ".ptr");
    for (char *rest, *word = strtok_r(text, "." SPACES, &rest); word;
         word = strtok_r(NULL, "." SPACES, &rest)) {
        if (!strchr("usbf", word[0]) || !oph_text_is_among(word + 1, "8 16 32 64"))
            continue;
        size_t size = strtoul(word + 1, NULL, 10) / 8 * (array ? strtoul(array + 1, NULL, 10) : 1);
        parameter.size_bytes = size;
        parameter.classes = is_pointer       ? OPH_CLASS_POINTER
                            : word[0] == 'f' ? OPH_CLASS_FLOAT
                            : word[0] == 'b' ? parameter.classes
                                             : OPH_CLASS_INTEGER | OPH_CLASS_POINTER;
        parameter.type = is_pointer ? "a pointer"
                                    : oph_pool_format("%s of %zu bytes",
                                                      word[0] == 'f'   ? "a float"
                                                      : word[0] == 'b' ? "a value"
                                                      : size == 8      ? "an integer or a pointer"
                                                                       : "an integer",
                                                      size);
    }
    return parameter;
}

oph_status oph_parameters_of_ptx(struct oph_bytes fatbin, const char *name, const char **out_symbol,
                                 struct oph_parameters *out_parameters, oph_error *err)
{
    const char *mangled = oph_pool_format("_Z%zu%s", strlen(name), name), *found = NULL;
    const char *end = fatbin.data + fatbin.size;
    *out_symbol = NULL;
    for (const char *at = fatbin.data; (at = memmem(at, (size_t)(end - at), ".entry ", 7));) {
        at += 7;
        const char *symbol = oph_pool_copy(at, strcspn(at, "(" SPACES));
        const char *rest = oph_text_after(symbol, mangled);
        if (!oph_streq(symbol, name) && (!rest || *rest == 'I'))
            continue;
        if (found && !oph_streq(symbol, *out_symbol))
            return oph_error_set(
                err, OPH_BUILD_ERROR,
                "\"%s\" has overloads; give the kernel to launch a name of its own", name);
        found = at + strlen(symbol);
        *out_symbol = symbol;
    }
    if (!found)
        return OPH_OK;
    for (char *rest = oph_pool_copy(found, strcspn(found, "){")), *one; (one = strsep(&rest, ","));)
        if (strstr(one, ".param"))
            *OPH_APPEND(out_parameters->items, out_parameters->count) = read_ptx_parameter(one);
    return OPH_OK;
}

/* A name of the plugin's own may stand for anything. */
static struct oph_kernel_parameter read_opencl_value(const char *type)
{
    static const struct {
        const char *names;
        int classes;
        size_t size_bytes;
    } known[] = {{"char uchar int8_t uint8_t", OPH_CLASS_INTEGER, 1},
                 {"short ushort int16_t uint16_t", OPH_CLASS_INTEGER, 2},
                 {"int uint int32_t uint32_t", OPH_CLASS_INTEGER, 4},
                 {"long ulong int64_t uint64_t", OPH_CLASS_INTEGER, 8},
                 {"half", OPH_CLASS_FLOAT, 2},
                 {"float", OPH_CLASS_FLOAT, 4},
                 {"double", OPH_CLASS_FLOAT, 8}};
    for (size_t i = 0; i < OPH_COUNT(known); i++)
        if (oph_text_is_among(type, known[i].names))
            return (struct oph_kernel_parameter){type, known[i].classes, known[i].size_bytes};
    return (struct oph_kernel_parameter){type, SCALAR, 0};
}

struct oph_parameters oph_parameters_of_opencl(struct oph_bytes lines)
{
    struct oph_parameters parameters = {0};
    for (char *rest, *line = strtok_r(oph_pool_copy(lines.data, lines.size), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        const char *value = oph_text_after(line, "value ");
        *OPH_APPEND(parameters.items, parameters.count) =
            value
                ? read_opencl_value(value)
                : (struct oph_kernel_parameter){
                      line, oph_text_after(line, "local") ? OPH_CLASS_LOCAL : OPH_CLASS_POINTER, 0};
    }
    return parameters;
}

static struct oph_kernel_parameter given_at(const struct oph_type_list *list, size_t position)
{
    if (position == list->n_args)
        return (struct oph_kernel_parameter){"the local memory of \"shared_bytes\"",
                                             OPH_CLASS_LOCAL, 0};
    const struct oph_arg *arg = &list->args[position];
    size_t size = oph_launch_arg_bytes(arg);
    if (arg->kind != OPH_ARG_SCALAR)
        return (struct oph_kernel_parameter){"a pointer", OPH_CLASS_POINTER, size};
    bool is_float = arg->c_type == OPH_C_FLOAT || arg->c_type == OPH_C_DOUBLE;
    return (struct oph_kernel_parameter){
        oph_pool_format("%s of %zu bytes", is_float ? "a float" : "an integer", size),
        is_float ? OPH_CLASS_FLOAT : OPH_CLASS_INTEGER, size};
}

oph_status oph_parameters_check(const struct oph_parameters *parameters,
                                const struct oph_manifest_op *form, const char *name,
                                oph_error *err)
{
    const struct oph_yaml *place = oph_yaml_get(form->call, "args");
    OPH_AUTO(oph_type_list_freep) struct oph_type_list *list = NULL;
    OPH_TRY(oph_type_list_new(form->schema, &form->convention, &list, err));
    bool has_local = form->kind == OPH_DEVICE_OPENCL && form->launch.shared_bytes;
    if (parameters->count != list->n_args + has_local)
        return oph_yaml_fail(place, err,
                             "the kernel \"%s\" has %zu parameters, and \"args\" gives %zu%s", name,
                             parameters->count, list->n_args,
                             has_local ? ", after which \"shared_bytes\" gives one more" : "");
    for (size_t i = 0; i < parameters->count; i++) {
        struct oph_kernel_parameter wanted = parameters->items[i], given = given_at(list, i);
        if (!(wanted.classes & given.classes) ||
            (wanted.size_bytes && wanted.size_bytes != given.size_bytes))
            return oph_yaml_fail(place, err,
                                 "parameter %zu of the kernel \"%s\" is %s, and it would get %s",
                                 i + 1, name, wanted.type, given.type);
    }
    return OPH_OK;
}
