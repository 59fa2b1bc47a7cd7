/* Reads the VALUE of NAME=VALUE. */
#include "call.h"

static bool parse_bool(const char *text, bool *out_value)
{
    *out_value = strcasecmp(text, "true") == 0 || oph_streq(text, "1");
    return *out_value || strcasecmp(text, "false") == 0 || oph_streq(text, "0");
}

/* Returns NULL, or what it expected. An attribute that the schema lacks stays a str, and the call
 * then names the nearest. */
static const char *parse_scalar(const char *type, const char *text, oph_attr *attr)
{
    struct oph_scanner scanner = {text, NULL};
    if (oph_streq(type, "bool")) {
        attr->type = OPH_ATTR_BOOL;
        return parse_bool(text, &attr->value.b) ? NULL : "true or false";
    }
    if (oph_streq(type, "int")) {
        attr->type = OPH_ATTR_INT;
        bool good = oph_scan_int(&scanner, &attr->value.i) == OPH_OK && !oph_scan_peek(&scanner);
        return good ? NULL : "a 64-bit int, such as 3 or -1";
    }
    if (oph_streq(type, "float")) {
        attr->type = OPH_ATTR_FLOAT;
        bool good = oph_scan_float(&scanner, &attr->value.f) == OPH_OK && !oph_scan_peek(&scanner);
        return good ? NULL : "a 64-bit float, such as 0.5 or 1e-6";
    }
    attr->type = OPH_ATTR_STR;
    attr->value.s = text;
    return NULL;
}

/* A list is spelt like a default in a manifest, and is read as one. Its outer brackets may be left
 * out, to spare the shell's quotes. */
static oph_status parse_list(const char *type, const char *text, struct oph_schema **out_holder,
                             oph_attr *attr, oph_error *err)
{
    bool is_bare = oph_scan_peek(&(struct oph_scanner){text, NULL}) != '[';
    char *declaration;
    if (asprintf(&declaration, is_bare ? "%s = [%s]" : "%s = %s", type, text) < 0)
        return oph_error_no_memory(err);
    oph_status status = oph_schema_new("holder", NULL, out_holder, err)
                            ?: oph_schema_add_attr(*out_holder, attr->name, declaration, err);
    free(declaration);
    if (status != OPH_OK)
        return oph_error_prefix(
            err, status, "attribute \"%s\" is \"%.200s\", expected a %s: ", attr->name, text, type);
    attr->type = (*out_holder)->attrs[0].type;
    attr->value = (*out_holder)->attrs[0].default_value;
    return OPH_OK;
}

oph_status oph_add_attribute(struct oph_cli_call *call, const char *name, const char *type,
                             const char *text, oph_error *err)
{
    if (call->n_attrs == OPH_MAX_ATTRS)
        return oph_over_limit(err, "a call has at most %d attributes", OPH_MAX_ATTRS);
    size_t index = call->n_attrs++;
    oph_attr *attr = &call->attrs[index];
    attr->name = memcpy(call->attr_names[index], name, strlen(name) + 1);
    if (strchr(type, '['))
        return parse_list(type, text, &call->lists[index], attr, err);
    const char *expected = parse_scalar(type, text, attr);
    if (expected)
        return oph_refuse(err, "attribute \"%s\" is \"%.200s\", expected %s", name, text, expected);
    return OPH_OK;
}
