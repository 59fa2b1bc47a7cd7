/* Reads one op of an msopgen JSON file. */
#include "ascend.h"

static oph_status get_text(const struct oph_yaml *object, const char *key,
                           const struct oph_yaml **out_node, oph_error *err)
{
    *out_node = oph_yaml_get(object, key);
    if (*out_node && ((*out_node)->kind != OPH_YAML_TEXT || (*out_node)->plain))
        return oph_yaml_fail(*out_node, err, "\"%s\" must be a string", key);
    return OPH_OK;
}

static oph_status need_text(const struct oph_yaml *object, const char *what, const char *key,
                            const struct oph_yaml **out_node, oph_error *err)
{
    OPH_TRY(get_text(object, key, out_node, err));
    return *out_node ? OPH_OK
                     : oph_yaml_fail(object, err, "%s is an object with \"%s\"", what, key);
}

/* An absent list is empty. */
static oph_status get_list(const struct oph_yaml *object, const char *key,
                           const struct oph_yaml **out_list, oph_error *err)
{
    static const struct oph_yaml empty = {.kind = OPH_YAML_LIST};
    *out_list = oph_yaml_get(object, key) ?: &empty;
    if ((*out_list)->kind != OPH_YAML_LIST)
        return oph_yaml_fail(*out_list, err, "\"%s\" must be a list", key);
    return OPH_OK;
}

static oph_status get_column(const struct oph_yaml *object, const char *key,
                             const struct oph_yaml **out_list, oph_error *err)
{
    const struct oph_yaml *node = oph_yaml_get(object, key);
    if (!node || node->kind == OPH_YAML_TEXT)
        return oph_ascend_split(node, out_list, err);
    OPH_TRY(oph_yaml_texts(node, key, out_list, err));
    return node->count ? OPH_OK : oph_yaml_fail(node, err, "\"%s\" is empty", key);
}

static oph_status read_tensors(struct oph_draft *draft, const struct oph_yaml *object,
                               bool are_outputs, struct oph_ascend_op *op, oph_error *err)
{
    const struct oph_yaml *list;
    OPH_TRY(get_list(object, are_outputs ? "output_desc" : "input_desc", &list, err));
    for (size_t i = 0; i < list->count; i++) {
        const struct oph_yaml *item = list->entries[i].value;
        struct oph_ascend_tensor *tensor = OPH_APPEND(op->tensors, op->n_tensors);
        tensor->is_output = are_outputs;
        OPH_TRY(need_text(item, "a tensor", "name", &tensor->given_name, err));
        OPH_TRY(get_text(item, "param_type", &tensor->param_type, err));
        OPH_TRY(get_column(item, "type", &tensor->dtypes, err));
        OPH_TRY(get_column(item, "format", &tensor->formats, err));
        oph_draft_note_keys(draft, op->place->text, item, "name param_type type format");
    }
    return OPH_OK;
}

oph_status oph_ascend_read_msopgen(struct oph_draft *draft, struct oph_yaml_entry entry,
                                   struct oph_ascend_op *out_op, oph_error *err)
{
    const struct oph_yaml *object = entry.value, *attrs;
    OPH_TRY(need_text(object, "each item of an msopgen file", "op", &out_op->place, err));
    OPH_TRY(read_tensors(draft, object, false, out_op, err));
    OPH_TRY(read_tensors(draft, object, true, out_op, err));
    OPH_TRY(get_list(object, "attr", &attrs, err));
    for (size_t i = 0; i < attrs->count; i++) {
        const struct oph_yaml *item = attrs->entries[i].value;
        struct oph_ascend_attr *attr = OPH_APPEND(out_op->attrs, out_op->n_attrs);
        OPH_TRY(need_text(item, "an attribute", "name", &attr->given_name, err));
        OPH_TRY(need_text(item, "an attribute", "type", &attr->given_type, err));
        OPH_TRY(get_text(item, "param_type", &attr->param_type, err));
        attr->default_value = oph_yaml_get(item, "default_value");
        oph_draft_note_keys(draft, out_op->place->text, item, "name type param_type default_value");
    }
    oph_draft_note_keys(draft, out_op->place->text, object, "op input_desc output_desc attr");
    return OPH_OK;
}
