/* Reads the arguments of a kernel's decorator, for the dtypes that MindSpore's reg_info allows. */
#include "syntax.h"

#define MAX_ROWS 1024

/* The comma, closing bracket or line end after the value that starts here. */
static const struct oph_token *end_of_value(const struct oph_token *token)
{
    for (int depth = 0; token->kind < OPH_TOKEN_NEWLINE; token++) {
        depth += oph_token_nesting(token);
        if (depth < 0 || (!depth && oph_token_is(token, ",")))
            break;
    }
    return token;
}

#define EACH_ITEM(item, opening)                                                                   \
    for (const struct oph_token *(item) = (opening) + 1; oph_token_nesting(item) >= 0;             \
         (item) = end_of_value(item), (item) += oph_token_is(item, ","))

/* DataType.F32_Default, or ("float32", "DefaultFormat"). False for a dtype that kernels lack. */
static bool read_cell(const struct oph_token *cell, enum oph_type *out_type)
{
    static const char *const codes[] = {"BOOL_", "I8_",  "I16_", "I32_", "I64_", "U8_",  "U16_",
                                        "U32_",  "U64_", "F16_", "F32_", "F64_", "None_"};
    const struct oph_token *last = end_of_value(cell) - 1;
    if (oph_token_nesting(cell) > 0 && cell[1].kind == OPH_TOKEN_STRING) {
        const char *name = oph_string_value(cell + 1);
        *out_type = oph_streq(name, "float") ? OPH_T_F32 : oph_type_named(name);
        return *out_type != OPH_T_COUNT || !*name;
    }
    for (*out_type = 0; *out_type < OPH_COUNT(codes); ++*out_type)
        if (strncmp(last->text, codes[*out_type], strlen(codes[*out_type])) == 0)
            return true;
    return false;
}

static void read_row(struct oph_function *kernel, const struct oph_token *opening)
{
    enum oph_type row[OPH_MAX_TENSORS];
    size_t count = 0;
    for (size_t i = 0; i < OPH_COUNT(row); i++)
        row[i] = OPH_T_COUNT;
    EACH_ITEM (cell, opening)
        if (count == OPH_COUNT(row) || !read_cell(cell, &row[count++]))
            return;
    memcpy(OPH_APPEND(kernel->rows, kernel->n_rows), row, sizeof row);
}

/* What the file does not spell out restricts nothing. */
static void read_rows(struct oph_function *kernel, const struct oph_token *token,
                      struct oph_failure *failure)
{
    if (token->word && end_of_value(token) == token + 1 && token->word->n_bindings == 1)
        token = token->word->assigned ?: token;
    for (const struct oph_token *end = end_of_value(token); token < end; token++) {
        if (oph_token_is(token, "dtype_format") && oph_token_is(token + 1, "(")) {
            read_row(kernel, token + 1);
            token = end_of_value(token + 2) - 1;
        } else if (token->kind == OPH_TOKEN_STRING && oph_token_is(token + 1, ":") &&
                   oph_token_nesting(token + 2) > 0 &&
                   oph_streq(oph_string_value(token), "dtype_format")) {
            EACH_ITEM (row, token + 2)
                if (oph_token_nesting(row) > 0)
                    read_row(kernel, row);
        }
    }
    if (kernel->n_rows > MAX_ROWS)
        oph_fail_at(failure, kernel->mark->spot, "reg_info has over %d rows", MAX_ROWS);
}

void oph_read_reg_info(struct oph_function *kernel, struct oph_failure *failure)
{
    if (!oph_token_is(kernel->mark + 1, "("))
        return;
    EACH_ITEM (argument, kernel->mark + 1) {
        if (!oph_token_is_among(argument, "reg_info compile_attrs") ||
            !oph_token_is(argument + 1, "="))
            oph_fail_at(failure, argument->spot,
                        "the decorator takes only reg_info= and compile_attrs=");
        else if (oph_token_is(argument, "reg_info"))
            read_rows(kernel, argument + 2, failure);
    }
}
