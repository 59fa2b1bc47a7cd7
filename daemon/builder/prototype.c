/* Works out prototypes from a schema, and spells them. */
#include "prototype.h"

#define STRUCTS                                                                                    \
    "oph_context oph_tensor oph_tensor_list oph_bool_list oph_int_list oph_float_list "            \
    "oph_str_list oph_int_list_list"

static void add(struct oph_prototype *prototype, const char *type, const char *name)
{
    *OPH_APPEND(prototype->parameters, prototype->n_parameters) =
        (struct oph_parameter){type, name};
}

static void add_tensors(struct oph_prototype *prototype, const struct oph_schema *schema)
{
    for (size_t i = 0; i < oph_schema_tensor_count(schema); i++) {
        const struct oph_schema_tensor *tensor = &schema->tensors[i];
        bool is_written = i >= schema->n_inputs || tensor->mutable || tensor->clobber;
        if (!tensor->inplace)
            add(prototype,
                oph_pool_format("%soph_tensor%s *", is_written ? "" : "const ",
                                tensor->list ? "_list" : ""),
                tensor->name);
    }
}

static void add_attrs(struct oph_prototype *prototype, const struct oph_schema *schema)
{
    static const char *const types[] = {[OPH_ATTR_BOOL] = "bool ",
                                        [OPH_ATTR_INT] = "int64_t ",
                                        [OPH_ATTR_FLOAT] = "double ",
                                        [OPH_ATTR_STR] = "const char *",
                                        [OPH_ATTR_BOOL_LIST] = "const oph_bool_list *",
                                        [OPH_ATTR_INT_LIST] = "const oph_int_list *",
                                        [OPH_ATTR_FLOAT_LIST] = "const oph_float_list *",
                                        [OPH_ATTR_STR_LIST] = "const oph_str_list *",
                                        [OPH_ATTR_INT_LIST_LIST] = "const oph_int_list_list *"};
    for (size_t i = 0; i < schema->n_attrs; i++)
        add(prototype, types[schema->attrs[i].type], schema->attrs[i].name);
}

struct oph_prototype oph_prototype_of_function(const struct oph_manifest_op *op, const char *name)
{
    struct oph_prototype prototype = {"function", op->place, "int ", .name = name};
    add(&prototype, "oph_context *", "ctx");
    add_tensors(&prototype, op->schema);
    add_attrs(&prototype, op->schema);
    return prototype;
}

struct oph_prototype oph_prototype_of_hook(const struct oph_manifest_op *op, enum oph_hook hook)
{
    struct oph_prototype prototype = {.name = op->hooks[hook]->text};
    if (hook == OPH_HOOK_CREATE) {
        prototype.returns = "void *";
        add(&prototype, "oph_context *", "ctx");
        add_attrs(&prototype, op->schema);
    } else if (hook == OPH_HOOK_DESTROY) {
        prototype.returns = "void ";
        add(&prototype, "void *", "state");
    } else {
        prototype = oph_prototype_of_function(op, prototype.name);
    }
    prototype.key = oph_hook_key(hook);
    prototype.place = op->hooks[hook];
    return prototype;
}

static const char *spell(struct oph_parameter parameter, enum oph_prototype_style style)
{
    bool is_pointer = oph_text_ends_with(parameter.type, "*");
    if (style == OPH_PROTOTYPE_NAMED)
        return oph_pool_format("%s%s", parameter.type, parameter.name);
    if (style == OPH_PROTOTYPE_COMMENTED)
        return oph_pool_format("%s%s/* %s */", parameter.type, is_pointer ? " " : "",
                               parameter.name);
    return oph_pool_copy(parameter.type, strlen(parameter.type) - !is_pointer);
}

const char *oph_prototype_text(const struct oph_prototype *prototype,
                               enum oph_prototype_style style, size_t columns)
{
    struct oph_words parameters = {0};
    for (size_t i = 0; i < prototype->n_parameters; i++)
        oph_words_add(&parameters, spell(prototype->parameters[i], style));
    const char *start = oph_pool_format("%s%s(", prototype->returns, prototype->name);
    const char *line = oph_pool_format("%s%s)", start, oph_words_join(&parameters, ", "));
    if (strlen(line) <= columns)
        return line;
    return oph_pool_format("%s\n    %s)", start, oph_words_join(&parameters, ",\n    "));
}

static const char *raw_type(const char *type, enum oph_language language)
{
    if (oph_streq(type, "int64_t "))
        return "__INT64_TYPE__ ";
    if (oph_streq(type, "bool ") && language == OPH_LANGUAGE_C)
        return "_Bool ";
    return oph_text_replace(type, "oph_", "struct oph_");
}

const char *oph_prototype_raw(const struct oph_prototype *prototype, enum oph_language language)
{
    struct oph_prototype raw = {.returns = prototype->returns, .name = prototype->name};
    for (size_t i = 0; i < prototype->n_parameters; i++)
        add(&raw, raw_type(prototype->parameters[i].type, language), "");
    return oph_prototype_text(&raw, OPH_PROTOTYPE_BARE, SIZE_MAX);
}

const char *oph_prototype_preamble(void)
{
    return oph_pool_format("struct %s;\n", oph_text_replace(STRUCTS, " ", ";\nstruct "));
}
