/* ophost list and ophost describe. */
#include "command.h"
#include "progress.h"

#include <float.h>

static int widest(const json_t *object, const char *array, const char *key)
{
    size_t width = 0;
    OPH_JSON_EACH (item, object, array)
        width = OPH_MAX(width, strlen(oph_json_text(item, key)));
    return (int)width;
}

#define KINDS_SIZE sizeof "cpu,cuda,opencl"

/* With no spaces, so that the column is one word. */
static const char *kinds_text(const json_t *op, char text[KINDS_SIZE])
{
    const json_t *schema = json_object_get(op, "schema");
    if (!json_is_object(schema))
        return "-";
    json_auto_t *kinds = oph_schema_kinds(schema);
    text[0] = '\0';
    for (size_t i = 0; i < json_array_size(kinds); i++)
        snprintf(text + strlen(text), KINDS_SIZE - strlen(text), "%s%s", i ? "," : "",
                 json_string_value(json_array_get(kinds, i)) ?: "");
    return text;
}

static void print_ops(const json_t *reply)
{
    int name_width = OPH_MAX(widest(reply, "ops", "name"), 2);
    int plugin_width = OPH_MAX(widest(reply, "ops", "plugin"), 6);
    int kinds_width = (int)strlen("DEVICES");
    char kinds[KINDS_SIZE];
    OPH_JSON_EACH (op, reply, "ops")
        kinds_width = OPH_MAX(kinds_width, (int)strlen(kinds_text(op, kinds)));
    printf("%-*s  %-*s  %-*s  %s\n", name_width, "OP", plugin_width, "PLUGIN", kinds_width,
           "DEVICES", "DESCRIPTION");
    OPH_JSON_EACH (op, reply, "ops") {
        const json_t *schema = json_object_get(op, "schema");
        const char *doc = json_is_object(schema) ? oph_json_text(schema, "doc") : "(not serving)";
        oph_print(stdout, "%-*s  %-*s  %-*s  %.*s\n", name_width, oph_json_text(op, "name"),
                  plugin_width, oph_json_text(op, "plugin"), kinds_width, kinds_text(op, kinds),
                  (int)strcspn(doc, "\r\n"), doc);
    }
    fflush(stdout);
    OPH_JSON_EACH (plugin, reply, "plugins") {
        const char *error = oph_json_text(plugin, "error");
        if (*error)
            oph_print(stderr, "ophost: plugin %s has an error:\n", oph_json_text(plugin, "name"));
        oph_print_indented(stderr, 2, error);
    }
}

/* As a manifest spells it. */
static void print_default(const json_t *value, bool is_text)
{
    const char *quote = is_text && json_is_string(value) ? "\"" : "";
    if (!json_is_array(value)) {
        fputs(quote, stdout);
        oph_print_value(value, DBL_DECIMAL_DIG);
        fputs(quote, stdout);
        return;
    }
    putchar('[');
    for (size_t i = 0; i < json_array_size(value); i++) {
        fputs(i ? ", " : "", stdout);
        print_default(json_array_get(value, i), is_text);
    }
    putchar(']');
}

/* The members that are set, other than those in `shown`. Returns how many there were. */
static int print_members(json_t *object, const char *const *shown, const char *opening)
{
    const char *key;
    json_t *value;
    int count = 0;
    json_object_foreach (object, key, value) {
        const char *const *other = shown;
        while (*other && !oph_streq(*other, key))
            other++;
        if (*other || json_is_false(value) || json_is_null(value))
            continue;
        oph_print(stdout, "%s%s%s", count++ ? ", " : opening, key, json_is_true(value) ? "" : ": ");
        if (!json_is_true(value))
            oph_print_value(value, DBL_DECIMAL_DIG);
    }
    return count;
}

static void print_section(const json_t *schema, const char *key, const char *title)
{
    int width = widest(schema, key, "name");
    if (width)
        printf("%s:\n", title);
    OPH_JSON_EACH (item, schema, key) {
        const char *type = oph_json_text(item, "type");
        const json_t *value = json_object_get(item, "default");
        bool is_inherited = !*type && !*oph_json_text(item, "inplace");
        oph_print(stdout, "  %-*s  %s", width, oph_json_text(item, "name"),
                  is_inherited ? "as the first input" : type);
        if (value) {
            fputs(" = ", stdout);
            print_default(value, strstr(type, "str"));
        } else if (oph_streq(key, "attrs")) {
            fputs(" (required)", stdout);
        }
        const char *const *shown = (const char *const[]){"name", "type", "default", NULL};
        puts(print_members(item, shown, *type || is_inherited ? " (" : "(") ? ")" : "");
    }
}

static void print_rules(json_t *schema)
{
    if (json_array_size(json_object_get(schema, "signatures")))
        puts("signatures:");
    OPH_JSON_EACH (row, schema, "signatures") {
        print_members(row, (const char *const[]){NULL}, "  ");
        putchar('\n');
    }
    if (json_array_size(json_object_get(schema, "requires")))
        puts("requires:");
    OPH_JSON_EACH (condition, schema, "requires")
        oph_print_indented(stdout, 2, json_string_value(condition) ?: "");
    const char *const shown[] = {"name",  "id",         "doc",      "types",   "inputs", "outputs",
                                 "attrs", "signatures", "requires", "devices", NULL};
    if (print_members(schema, shown, "also:\n  "))
        putchar('\n');
    if (json_object_get(schema, "id"))
        printf("id: %lld\n", json_integer_value(json_object_get(schema, "id")));
}

static void print_kinds(const json_t *schema)
{
    if (!json_is_object(schema))
        return;
    json_auto_t *kinds = oph_schema_kinds(schema);
    fputs("devices:\n  ", stdout);
    oph_print_values(kinds);
    putchar('\n');
}

static void print_op(const json_t *op)
{
    json_t *schema = json_object_get(op, "schema");
    oph_print(stdout, "%s, from plugin %s%s%s\n", oph_json_text(op, "name"),
              oph_json_text(op, "plugin"), json_is_object(schema) ? " " : ", is not serving",
              oph_json_text(op, "version"));
    oph_print_indented(stdout, 2, oph_json_text(schema, "doc"));

    json_t *types = json_object_get(schema, "types"), *dtypes;
    const char *name;
    if (json_object_size(types))
        puts("types:");
    json_object_foreach (types, name, dtypes) {
        oph_print(stdout, "  %s  ", name);
        oph_print_values(dtypes);
        putchar('\n');
    }
    print_section(schema, "inputs", "inputs");
    print_section(schema, "outputs", "outputs");
    print_section(schema, "attrs", "attributes");
    print_kinds(schema);
    print_rules(schema);
    if (*oph_json_text(op, "error"))
        puts("error:");
    oph_print_indented(stdout, 2, oph_json_text(op, "error"));
}

oph_status oph_ask_catalogue(const struct oph_arguments *arguments, json_t **out_reply,
                             oph_error *err)
{
    const char *name = arguments->words.count ? arguments->words.items[0] : NULL;
    OPH_CONNECTION(connection);
    OPH_TRY(oph_connect_any(arguments, &connection, err));
    OPH_AUTO(oph_op_freep) oph_op *op = NULL;
    if (name && oph_word_is_id(name)) {
        OPH_TRY(oph_bind_first_word(arguments, connection, &op, err));
        name = oph_op_name(op);
    }
    OPH_PROGRESS(connection);
    char *text;
    oph_status status =
        name ? oph_describe(connection, name, &text, err) : oph_list(connection, &text, err);
    OPH_TRY(oph_explain_missing_op(arguments, connection, status, err));
    return oph_reply_parse(text, out_reply, err);
}

oph_status oph_command_list(const struct oph_arguments *arguments, oph_error *err)
{
    json_auto_t *reply = NULL;
    OPH_TRY(oph_ask_catalogue(arguments, &reply, err));
    (arguments->given & OPH_OPTION_JSON ? oph_print_json : print_ops)(reply);
    return OPH_OK;
}

oph_status oph_command_describe(const struct oph_arguments *arguments, oph_error *err)
{
    if (arguments->given & OPH_OPTION_SOURCE)
        return oph_command_source(arguments, err);
    json_auto_t *reply = NULL;
    OPH_TRY(oph_ask_catalogue(arguments, &reply, err));
    (arguments->given & OPH_OPTION_JSON ? oph_print_json : print_op)(reply);
    if (!json_is_object(json_object_get(reply, "schema")))
        return oph_error_set(err, OPH_BUILD_ERROR, "op \"%s\" has no version that works",
                             oph_json_text(reply, "name"));
    return OPH_OK;
}
