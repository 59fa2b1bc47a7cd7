/* Writes the manifest for Ascend's ops. */
#include "ascend.h"

#include "protocol/scanner.h"
#include "skeleton.h"
#include "trees.h"

static oph_status settle_param_type(struct oph_ascend_tensor *tensor, oph_error *err)
{
    if (!tensor->param_type)
        return OPH_OK;
    const char *word = oph_text_in_small_letters(tensor->param_type->text);
    tensor->optional = oph_streq(word, "optional");
    tensor->list = oph_streq(word, "dynamic");
    if (tensor->optional || tensor->list || oph_streq(word, "required"))
        return OPH_OK;
    return oph_yaml_fail(tensor->param_type, err,
                         "\"%s\" is \"%.200s\", expected required, optional or dynamic",
                         tensor->given_name->text, tensor->param_type->text);
}

static oph_status settle(struct oph_draft *draft, struct oph_ascend_op *op, oph_error *err)
{
    const char *name = op->place->text;
    OPH_TRY_AT(op->place, oph_name_check(name, err));
    if (!op->n_tensors)
        return oph_yaml_fail(op->place, err, "op \"%s\" has no input and no output", name);
    if (op->n_tensors > OPH_MAX_TENSORS || op->n_attrs > OPH_MAX_ATTRS)
        return oph_yaml_fail(op->place, err,
                             "op \"%s\" has %zu tensors and %zu attributes, and the limits are %d "
                             "and %d",
                             name, op->n_tensors, op->n_attrs, OPH_MAX_TENSORS, OPH_MAX_ATTRS);
    OPH_TRY(oph_ascend_settle_names(draft, op, err));
    for (size_t i = 0; i < op->n_tensors; i++) {
        struct oph_ascend_tensor *tensor = &op->tensors[i];
        OPH_TRY(settle_param_type(tensor, err));
        if (tensor->inplace && tensor->inplace->list != tensor->list)
            return oph_yaml_fail(tensor->param_type ?: tensor->given_name, err,
                                 "output \"%s\" is the input of that name, but only one of them "
                                 "is dynamic",
                                 tensor->given_name->text);
    }
    for (size_t i = 0; i < op->n_attrs; i++)
        OPH_TRY(oph_ascend_settle_attr(draft, op, &op->attrs[i], err));
    return OPH_OK;
}

/* initValue is a number, or JSON with a "value" for the op or for each dtype. Gives NULL when the
 * values differ. */
static oph_status find_init(const struct oph_yaml *given, const char **out_number, oph_error *err)
{
    const struct oph_yaml *object;
    *out_number = given->text;
    if (given->text[0] != '{')
        return OPH_OK;
    if (oph_tree_of_json("", (struct oph_bytes){given->text, strlen(given->text)}, &object, NULL))
        return oph_yaml_fail(given, err, "initValue is neither a number nor JSON");
    const struct oph_yaml *value = oph_yaml_get(object, "value");
    bool agree = true;
    for (size_t i = 0; i < object->count; i++) {
        const struct oph_yaml *next = oph_yaml_get(object->entries[i].value, "value");
        value = value ?: next;
        agree = agree && (!next || oph_streq(next->text, value->text) ||
                          strtold(next->text, NULL) == strtold(value->text, NULL));
    }
    if (!value)
        return oph_yaml_fail(given, err, "initValue has no \"value\"");
    *out_number = agree ? value->text : NULL;
    return OPH_OK;
}

static oph_status write_init(struct oph_draft *draft, const struct oph_ascend_op *op,
                             const struct oph_ascend_tensor *tensor, oph_error *err)
{
    const char *number;
    OPH_TRY(find_init(tensor->init, &number, err));
    if (number && !tensor->inplace)
        oph_draft_line(draft, tensor->init, "        init: %s",
                       oph_streq(number, "0") ? number : oph_draft_scalar(number, false));
    else
        oph_draft_note(draft, tensor->init, op->place->text, "left out the initValue of \"%s\", %s",
                       tensor->given_name->text,
                       number ? "which is an input too" : "which differs by dtype");
    return OPH_OK;
}

static bool has_list_input(const struct oph_ascend_op *op)
{
    for (size_t i = 0; i < op->n_tensors; i++)
        if (!op->tensors[i].is_output && op->tensors[i].list)
            return true;
    return false;
}

static void note_output(struct oph_draft *draft, const struct oph_ascend_op *op,
                        const struct oph_ascend_tensor *output)
{
    const struct oph_yaml *place = output->given_name;
    const char *name = output->name;
    if (output->computed_shape)
        oph_draft_note(draft, place, op->place->text,
                       "the kernel decides the shape of \"%s\", but no bound is given: write one, "
                       "as in any[K <= 1024], and call oph_set_dim",
                       name);
    else if (!op->infer)
        oph_draft_note(draft, place, op->place->text, "no shape is given for \"%s\", so %s", name,
                       op->tensors[0].is_output ? "callers give it" : "it has the first input's");
    if (output->list)
        oph_draft_note(draft, place, op->place->text,
                       "no count is given for the list \"%s\", so %s", name,
                       has_list_input(op) ? "it has the first list input's" : "it has 1 item");
}

static oph_status write_tensor(struct oph_draft *draft, const struct oph_ascend_op *op,
                               const struct oph_ascend_tensor *tensor, oph_error *err)
{
    bool is_new = tensor->is_output && !tensor->inplace;
    const char *type = !is_new || op->tensors[0].is_output ? "any[*]" : "any";
    struct oph_words keys = {0};
    if (tensor->inplace)
        oph_words_add(
            &keys, oph_pool_format("inplace: %s", oph_draft_scalar(tensor->inplace->name, false)));
    else
        oph_words_add(&keys, oph_pool_format("type: %s", type));
    if (tensor->optional && !tensor->inplace)
        oph_words_add(&keys, "optional: true");
    if (tensor->list && !tensor->inplace)
        oph_words_add(&keys, "list: true");
    if (tensor->list && is_new && !has_list_input(op))
        oph_words_add(&keys, "count: 1");
    if (tensor->mutable)
        oph_words_add(&keys, "mutable: true");
    if (tensor->values)
        oph_words_add(&keys, "values: true");
    if (is_new)
        note_output(draft, op, tensor);

    bool is_short = keys.count == 1 && !tensor->inplace && !tensor->init;
    oph_draft_line(draft, tensor->given_name, "      %s:%s%s",
                   oph_draft_scalar(tensor->name, false), is_short ? " " : "",
                   is_short ? type : "");
    for (size_t i = 0; !is_short && i < keys.count; i++)
        oph_draft_line(draft, tensor->given_name, "        %s", keys.items[i]);
    return tensor->init ? write_init(draft, op, tensor, err) : OPH_OK;
}

static void write_key(struct oph_draft *draft, const struct oph_ascend_op *op, const char *key,
                      const char *value)
{
    if (value)
        oph_draft_line(draft, op->place, "    %s: %s", key, oph_draft_scalar(value, false));
}

static oph_status write_op(struct oph_draft *draft, const struct oph_ascend_op *op,
                           const struct oph_words *rows, oph_error *err)
{
    oph_draft_line(draft, op->place, "  %s:", oph_draft_scalar(op->place->text, false));
    oph_draft_line(draft, op->place, "    sources: [%s]", oph_draft_scalar(op->source, true));
    write_key(draft, op, "function", op->function);
    write_key(draft, op, "check", op->check);
    write_key(draft, op, "infer", op->infer);
    for (size_t i = 0; i < op->n_tensors; i++) {
        const struct oph_ascend_tensor *tensor = &op->tensors[i];
        if (!i || tensor->is_output != tensor[-1].is_output)
            oph_draft_line(draft, op->place, "    %s:", tensor->is_output ? "outputs" : "inputs");
        OPH_TRY(write_tensor(draft, op, tensor, err));
    }
    if (op->n_attrs)
        oph_draft_line(draft, op->place, "    attrs:");
    for (const struct oph_ascend_attr *attr = op->attrs; attr && attr->name; attr++)
        oph_draft_line(draft, attr->default_value ?: attr->given_name, "      %s: %s",
                       oph_draft_scalar(attr->name, false),
                       oph_draft_scalar(attr->declaration, false));
    if (rows->count)
        oph_draft_line(draft, op->place, "    signatures:");
    for (size_t i = 0; i < rows->count; i++)
        oph_draft_line(draft, op->tensors[0].dtypes, "      - {%s}", rows->items[i]);
    return oph_draft_check_size(draft, err);
}

/* The macro OPH_OP_<NAME> would not tell two such ops apart. */
static oph_status refuse_twin(const struct oph_ascend_op *ops, size_t index, oph_error *err)
{
    const struct oph_yaml *name = ops[index].place;
    for (size_t i = 0; i < index; i++)
        if (oph_same_in_capitals(ops[i].place->text, name->text))
            return oph_yaml_fail(name, err, "op \"%.200s\" comes twice, first on line %zu",
                                 name->text, ops[i].place->line);
    return OPH_OK;
}

oph_status oph_ascend_import(struct oph_draft *draft, const struct oph_yaml *root,
                             oph_ascend_reader *read, oph_error *err)
{
    if (!root->count)
        return oph_yaml_fail(root, err, "the file describes no op");
    if (root->count > OPH_YAML_MAX_ENTRIES)
        return oph_yaml_fail(root, err, "there are more than %d ops", OPH_YAML_MAX_ENTRIES);
    struct oph_ascend_op *ops = oph_pool_alloc(root->count * sizeof *ops);
    size_t n_written = 0;
    oph_draft_line(draft, root, "ops:");
    for (size_t i = 0; i < root->count; i++) {
        struct oph_words rows = {0};
        OPH_TRY(read(draft, root->entries[i], &ops[i], err));
        OPH_TRY(refuse_twin(ops, i, err));
        OPH_TRY(settle(draft, &ops[i], err));
        OPH_TRY(oph_ascend_make_rows(draft, &ops[i], &rows, err));
        if (!rows.count && ops[i].n_rows)
            continue;
        OPH_TRY(write_op(draft, &ops[i], &rows, err));
        n_written++;
    }
    if (!n_written)
        return oph_yaml_fail(ops[root->count - 1].place, err, "no op remains: %s",
                             draft->notes[draft->n_notes - 1].message);
    OPH_TRY(oph_draft_check(draft, err));
    oph_draft_add_skeletons(draft);
    return OPH_OK;
}
