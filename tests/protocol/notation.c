/* Reads and writes the notation of notation.h. */
#include "notation.h"

/* "T[N] |list |count=3": a type, and then the keys of its long form. */
static struct oph_schema_tensor read_tensor(const char *name, char *text, bool optional)
{
    struct oph_schema_tensor tensor = {
        .name = name, .type = strsep(&text, "|"), .optional = optional};
    for (char *value; (value = strsep(&text, "|"));) {
        const char *key = strsep(&value, "= ");
#define FLAG(field) tensor.field |= oph_streq(key, #field)
#define TEXT(field) tensor.field = oph_streq(key, #field) ? value : tensor.field
        FLAG(optional), FLAG(list), FLAG(strided), FLAG(fortran), FLAG(values), FLAG(mutable),
            FLAG(clobber);
        TEXT(format), TEXT(init), TEXT(inplace), TEXT(count), TEXT(capacity);
    }
    return tensor;
}

/* "float32 NCHW, -, int8" */
static oph_status add_row(struct oph_schema *schema, char *text, oph_error *err)
{
    const char *cells[OPH_MAX_TENSORS] = {0};
    for (size_t i = 0; text; i++) {
        const char *cell = strsep(&text, ",");
        cells[i] = strchr(cell, '-') ? NULL : cell;
    }
    return oph_schema_add_signature(schema, cells, err);
}

static oph_status add_entry(struct oph_schema *schema, char *entry, oph_error *err)
{
    const char *kind = strtok_r(entry, " ", &entry);
    if (oph_streq(kind, "row"))
        return add_row(schema, entry, err);
    if (oph_streq(kind, "requires"))
        return oph_schema_add_condition(schema, entry, err);
    if (oph_streq(kind, "scratch"))
        return oph_schema_set_scratch(schema, entry, err);
    if (oph_streq(kind, "specialize"))
        return oph_schema_add_trait(schema, OPH_IS_SPECIALIZED, err);
    const char *name = strtok_r(NULL, " ", &entry);
    if (oph_streq(kind, "attr"))
        return oph_schema_add_attr(schema, name, entry, err);
    if (!oph_streq(kind, "type")) {
        struct oph_schema_tensor tensor = read_tensor(name, entry, oph_streq(kind, "opt"));
        return (oph_streq(kind, "out") ? oph_schema_add_output
                                       : oph_schema_add_input)(schema, &tensor, err);
    }
    const char *dtypes[64];
    size_t count = 0;
    while ((dtypes[count] = strtok_r(NULL, " ", &entry)))
        count++;
    return oph_schema_add_type(schema, name, dtypes, count, err);
}

oph_status try_schema(const char *text, struct oph_schema **out_schema, oph_error *err)
{
    OPH_TRY(oph_schema_new("op", "Does a thing.", out_schema, err));
    char *rest = test_format("%s", text);
    for (char *entry; (entry = strtok_r(rest, ";", &rest));)
        OPH_TRY(add_entry(*out_schema, entry, err));
    return OPH_OK;
}

struct oph_schema *make_schema(const char *text)
{
    oph_error err;
    struct oph_schema *schema = NULL;
    REQUIRE(try_schema(text, &schema, &err) == OPH_OK, "%s: %s", text, err.message);
    return schema;
}

char *repeat(const char *format, int count)
{
    char *text = test_format("%*s", count * ((int)strlen(format) + 8), ""), *end = text;
    for (int i = 0; i < count; i++)
        end += sprintf(end, format, i, i);
    return text;
}

static oph_attr parse_attr(char *word)
{
    oph_attr attr = {.name = strsep(&word, "="), .type = OPH_ATTR_INT};
    char *end;
    if (word[0] == '[') {
        int64_t *ints = (int64_t *)test_format("%*s", 8 * (int)strlen(word), "");
        attr = (oph_attr){attr.name, OPH_ATTR_INT_LIST, {.ints = {ints, 0}}};
        for (char *number; (number = strtok_r(word, "[,]", &word));)
            ints[attr.value.ints.count++] = strtoll(number, NULL, 10);
        return attr;
    }
    attr.value.i = strtoll(word, &end, 10);
    if (!*end)
        return attr;
    double real = strtod(word, &end);
    if (!*end)
        return (oph_attr){attr.name, OPH_ATTR_FLOAT, {.f = real}};
    if (oph_streq(word, "true") || oph_streq(word, "false"))
        return (oph_attr){attr.name, OPH_ATTR_BOOL, {.b = word[0] == 't'}};
    return (oph_attr){attr.name, OPH_ATTR_STR, {.s = word}};
}

static const oph_tensor *parse_tensor(char *word, oph_spec *spec, oph_tensor *tensor)
{
    if (oph_streq(word, "-"))
        return NULL;
    const char *dtype = strsep(&word, "[");
    *tensor = (oph_tensor){.shape = spec->shape, .ndim = word[0] == '*' ? OPH_UNKNOWN : 0};
    if (!oph_streq(dtype, "_"))
        REQUIRE(oph_dtype_parse(dtype[0] ? dtype : "float32", &tensor->dtype), "dtype %s", dtype);
    for (char *extent; (extent = strtok_r(word, ",*]", &word));)
        spec->shape[tensor->ndim++] = extent[0] == '?' ? OPH_UNKNOWN : strtoll(extent, NULL, 10);
    return tensor;
}

static const oph_tensor *parse_list(char *word, oph_tensor *list)
{
    size_t count = 0, most = strlen(word);
    oph_tensor *items = (oph_tensor *)test_format("%*s", (int)(most * sizeof *items), "");
    oph_spec *specs = (oph_spec *)test_format("%*s", (int)(most * sizeof *specs), "");
    for (char *item; (item = strtok_r(word, "(+)", &word)); count++)
        parse_tensor(item, &specs[count], &items[count]);
    *list = oph_tensor_list_wrap(items, count);
    return list;
}

void parse_call(struct call *call, const char *text)
{
    /* Junk, since a match needs no set-up. */
    memset(&call->match, 0x5a, sizeof call->match);
    call->n_inputs = call->n_wanted = call->n_attrs = 0;
    bool past_arrow = false;
    char *rest = test_format("%s", text);
    for (char *word; (word = strtok_r(rest, " ", &rest));) {
        size_t at = call->n_inputs + call->n_wanted;
        if (oph_streq(word, "->"))
            past_arrow = true;
        else if (strchr(word, '='))
            call->attrs[call->n_attrs++] = parse_attr(word);
        else
            *(past_arrow ? &call->wanted[call->n_wanted++] : &call->inputs[call->n_inputs++]) =
                word[0] == '(' ? parse_list(word, &call->tensors[at])
                               : parse_tensor(word, &call->specs[at], &call->tensors[at]);
    }
}

char *format_spec(const oph_spec *spec)
{
    char dimensions[OPH_MAX_RANK * 24] = "*", *end = dimensions;
    if (spec->ndim == 0)
        *end = '\0';
    for (int32_t i = 0; i < spec->ndim; i++)
        end += spec->shape[i] == OPH_UNKNOWN
                   ? sprintf(end, "%s?", i ? "," : "")
                   : sprintf(end, "%s%lld", i ? "," : "", (long long)spec->shape[i]);
    bool plain = oph_dtype_equal(spec->dtype, OPH_FLOAT32);
    return test_format("%s[%s]", plain ? "" : oph_dtype_name(spec->dtype), dimensions);
}

static oph_status match_list(struct oph_match *match, size_t index, char **text, oph_error *err)
{
    int64_t count;
    OPH_TRY(oph_match_output_count(match, index, &count, err));
    *text = test_format("%s%s(", *text, index ? " " : "");
    for (int64_t i = 0; i < count; i++) {
        oph_spec spec;
        OPH_TRY(oph_match_output_item(match, index, i, NULL, &spec, err));
        *text = test_format("%s%s%s", *text, i ? "+" : "", format_spec(&spec));
    }
    *text = test_format("%s%s)", *text, count < 0 ? "?" : "");
    return OPH_OK;
}

static oph_status match_call(struct call *call, const struct oph_schema *schema, bool allow_unknown,
                             char **text, oph_error *err)
{
    oph_attr_values_init(&call->values, schema);
    OPH_TRY(oph_attr_values_apply(&call->values, schema, call->attrs, call->n_attrs, err));
    OPH_TRY(oph_attr_values_check(&call->values, schema, err));
    OPH_TRY(oph_match_inputs(&call->match, schema, call->inputs, call->n_inputs,
                             call->values.values, allow_unknown, err));
    for (size_t i = 0; i < schema->n_outputs; i++) {
        if (schema->tensors[schema->n_inputs + i].list) {
            OPH_TRY(match_list(&call->match, i, text, err));
            continue;
        }
        oph_spec spec;
        const oph_tensor *wanted = i < call->n_wanted ? call->wanted[i] : NULL;
        OPH_TRY(oph_match_output(&call->match, schema, i, wanted, &spec, err));
        *text = test_format("%s%s%s", *text, i ? " " : "", format_spec(&spec));
    }
    return OPH_OK;
}

char *run_call(struct call *call, const struct oph_schema *schema, bool allow_unknown)
{
    oph_error err;
    char *text = "";
    oph_status status = match_call(call, schema, allow_unknown, &text, &err);
    return status == OPH_OK ? text : test_format("%s: %s", oph_status_name(status), err.message);
}

char *infer(const struct oph_schema *schema, const char *call_text, bool allow_unknown)
{
    struct call call;
    parse_call(&call, call_text);
    return run_call(&call, schema, allow_unknown);
}
