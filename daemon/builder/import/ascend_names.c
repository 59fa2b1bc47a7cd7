/* Gives an op's parts names that both a manifest and C accept. */
#include "ascend.h"

#include "protocol/scanner.h"

#include <ctype.h>

/* NLLLoss gives nll_loss: a word starts at a capital, but in a run of them only at the last. */
static const char *snake_case(const char *name)
{
    char *snake = oph_pool_alloc(2 * strlen(name) + 1), *end = snake;
    for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
        if (end > snake && isupper(*c) && c[-1] != '_' && (!isupper(c[-1]) || islower(c[1])))
            *end++ = '_';
        *end++ = (char)tolower(*c);
    }
    return snake;
}

static oph_status name_function(struct oph_draft *draft, struct oph_ascend_op *op, oph_error *err)
{
    const char *snake = snake_case(op->place->text), *wanted = snake;
    if (op->interface)
        OPH_TRY_AT(op->interface, oph_name_check(wanted = op->interface->text, err));
    op->function = wanted;
    if (!oph_c_may_define(wanted)) {
        op->function = oph_pool_format("run_%s", wanted);
        oph_draft_note(draft, op->interface ?: op->place, op->place->text,
                       "the function is %s, since C may have a use for the name %s", op->function,
                       wanted);
    }
    op->check = op->has_check ? oph_pool_format("%s_check", op->function) : NULL;
    for (size_t i = 0; i < op->n_tensors; i++)
        if (op->tensors[i].values)
            op->infer = oph_pool_format("%s_infer", op->function);

    const char *stem = op->stem ? op->stem->text : snake;
    if (op->stem && (oph_name_check(oph_text_replace(stem, "-", "_"), NULL) != OPH_OK))
        return oph_yaml_fail(op->stem, err,
                             "opFile.value is \"%.200s\", expected a file's name without folder or "
                             "ending, of letters, digits, _ and -",
                             stem);
    op->source = oph_pool_format("%s.c", stem);
    return OPH_OK;
}

/* A manifest has one set of names for tensors and attributes, and minds no case. */
static bool is_used(const struct oph_ascend_op *op, const char *name)
{
    for (size_t i = 0; i < op->n_tensors; i++)
        if (op->tensors[i].name && oph_same_in_capitals(op->tensors[i].name, name))
            return true;
    for (size_t i = 0; i < op->n_attrs; i++)
        if (op->attrs[i].name && oph_same_in_capitals(op->attrs[i].name, name))
            return true;
    return false;
}

static bool is_reserved_for_attrs(const char *name)
{
    OPH_AUTO(oph_schema_freep) struct oph_schema *schema = NULL;
    return oph_schema_new("op", "", &schema, NULL) == OPH_OK &&
           oph_schema_add_attr(schema, name, "int", NULL) != OPH_OK;
}

static const char *unused_name(const struct oph_ascend_op *op, const char *name)
{
    while (is_used(op, name))
        name = oph_pool_format("%s_", name);
    return name;
}

static const char *free_name(struct oph_draft *draft, const struct oph_ascend_op *op,
                             const struct oph_yaml *given, bool is_attr)
{
    bool reserved = is_attr ? is_reserved_for_attrs(given->text) : oph_c_is_keyword(given->text);
    const char *name = unused_name(op, oph_pool_format("%s%s", given->text, reserved ? "_" : ""));
    if (!oph_streq(name, given->text))
        oph_draft_note(draft, given, op->place->text, "\"%s\" is called %s, since its name is %s",
                       given->text, name, reserved ? "reserved" : "taken");
    return name;
}

static oph_status refuse_twin(const struct oph_yaml *name, const struct oph_yaml *earlier,
                              oph_error *err)
{
    if (!oph_streq(name->text, earlier->text))
        return OPH_OK;
    return oph_yaml_fail(name, err, "the name \"%s\" comes twice, first on line %zu", name->text,
                         earlier->line);
}

static oph_status name_tensor(struct oph_draft *draft, struct oph_ascend_op *op,
                              struct oph_ascend_tensor *tensor, oph_error *err)
{
    const struct oph_yaml *given = tensor->given_name;
    OPH_TRY_AT(given, oph_name_check(given->text, err));
    for (struct oph_ascend_tensor *other = op->tensors; other < tensor; other++) {
        if (other->is_output == tensor->is_output) {
            OPH_TRY(refuse_twin(given, other->given_name, err));
        } else if (oph_streq(given->text, other->given_name->text)) {
            other->mutable = true;
            tensor->inplace = other;
        }
    }
    /* Ascend's macros for an in-place output end in _REF. */
    tensor->name = tensor->inplace ? unused_name(op, oph_pool_format("%s_ref", given->text))
                                   : free_name(draft, op, given, false);
    return OPH_OK;
}

oph_status oph_ascend_settle_names(struct oph_draft *draft, struct oph_ascend_op *op,
                                   oph_error *err)
{
    for (size_t i = 0; i < op->n_tensors; i++)
        OPH_TRY(name_tensor(draft, op, &op->tensors[i], err));
    for (size_t i = 0; i < op->n_attrs; i++) {
        const struct oph_yaml *given = op->attrs[i].given_name;
        OPH_TRY_AT(given, oph_name_check(given->text, err));
        for (size_t k = 0; k < i; k++)
            OPH_TRY(refuse_twin(given, op->attrs[k].given_name, err));
        op->attrs[i].name = free_name(draft, op, given, true);
    }
    return name_function(draft, op, err);
}
