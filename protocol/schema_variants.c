/* A schema's dtype variables, and the combinations that they make. */
#include "protocol/tensor_type.h"

int oph_schema_find_variable(const struct oph_schema *schema, const char *name)
{
    for (size_t i = 0; i < schema->n_variables; i++)
        if (oph_streq(schema->variables[i].name, name))
            return (int)i;
    return -1;
}

oph_status oph_schema_need_dtype(const struct oph_schema *schema, const char *name,
                                 oph_dtype *out_dtype, oph_error *err)
{
    if (oph_dtype_parse(name, out_dtype))
        return OPH_OK;
    struct oph_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < oph_dtype_count; i++) {
        /* Spelling alone would lead from "int" to int8, and from "double" nowhere. */
        if (oph_streq(name, oph_dtypes[i].c_type))
            suggestion = (struct oph_suggestion){.word = name, .nearest = oph_dtypes[i].name};
        oph_suggestion_add(&suggestion, oph_dtypes[i].name);
    }
    if (oph_streq(name, "int"))
        suggestion.nearest = "int32";
    for (size_t i = 0; i < schema->n_variables; i++)
        oph_suggestion_add(&suggestion, schema->variables[i].name);
    return oph_unknown_word(err, &suggestion, "dtype",
                            "use a NumPy name such as float32, or a variable from \"types\"");
}

static oph_status check_variable(const struct oph_schema *schema, const char *name, size_t count,
                                 oph_error *err)
{
    oph_dtype dtype;
    OPH_TRY(oph_name_check(name, err));
    if (oph_dtype_parse(name, &dtype) || oph_streq(name, "any"))
        return oph_refuse(err, "\"%s\" is a dtype, so it cannot name a variable", name);
    if (oph_schema_find_variable(schema, name) >= 0)
        return oph_refuse(err, "the name \"%s\" is used twice", name);
    if (schema->n_variables == OPH_MAX_TYPE_VARIABLES)
        return oph_over_limit(err, "an op can have at most %d dtype variables",
                              OPH_MAX_TYPE_VARIABLES);
    if (count == 0)
        return oph_refuse(err, "the variable \"%s\" lists no dtype", name);
    if (count > OPH_MAX_TYPE_CHOICES)
        return oph_over_limit(err, "a variable can list at most %d dtypes", OPH_MAX_TYPE_CHOICES);
    if (schema->n_variants * count > OPH_MAX_VARIANTS)
        return oph_over_limit(err, "the dtype variables make %zu variants, over the limit of %d",
                              schema->n_variants * count, OPH_MAX_VARIANTS);
    return OPH_OK;
}

oph_status oph_schema_add_type(struct oph_schema *schema, const char *name,
                               const char *const *dtype_names, size_t count, oph_error *err)
{
    OPH_TRY(check_variable(schema, name, count, err));
    struct oph_type_variable variable = {.n_choices = (uint32_t)count,
                                         .stride = schema->n_variants};
    for (size_t i = 0; i < count; i++) {
        if (oph_schema_find_variable(schema, dtype_names[i]) >= 0)
            return oph_refuse(err, "a variable lists dtypes, but \"%s\" is another variable",
                              dtype_names[i]);
        OPH_TRY(oph_schema_need_dtype(schema, dtype_names[i], &variable.choices[i], err));
        for (size_t j = 0; j < i; j++)
            if (oph_dtype_equal(variable.choices[j], variable.choices[i]))
                return oph_refuse(err, "the variable \"%s\" lists %s twice", name, dtype_names[i]);
    }
    variable.name = strdup(name);
    if (!variable.name)
        return oph_error_no_memory(err);
    schema->variables[schema->n_variables++] = variable;
    schema->n_variants *= variable.n_choices;
    return OPH_OK;
}

uint32_t oph_schema_variant_count(const struct oph_schema *schema)
{
    return schema->n_variants;
}

oph_dtype oph_schema_dtype(const struct oph_schema *schema, uint32_t combination, size_t index)
{
    const struct oph_tensor_type *type = &schema->types[index];
    if (schema->n_signatures)
        return oph_schema_row(schema, combination)[index].dtype;
    return type->variable < 0
               ? type->dtype
               : oph_variable_choice(&schema->variables[type->variable], combination);
}
