/* Reads an op's form from its schema. */
#include "form.h"

#include <jansson.h>

static const char *text_of(const json_t *tensor, const char *key)
{
    return json_string_value(json_object_get(tensor, key)) ?: "";
}

static uint64_t flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static uint64_t is_column_major(const json_t *tensor)
{
    return oph_streq(text_of(tensor, "order"), "F");
}

static void read_input(struct oph_form *form, const json_t *input, size_t index)
{
    uint64_t is_copied = is_column_major(input) | flag(input, "clobber");
    form->mutable_inputs |= flag(input, "mutable") << index;
    /* A spec's values are dense. */
    form->strided_inputs |= (flag(input, "strided") & !is_copied & !flag(input, "values")) << index;
    form->copied_inputs |= is_copied << index;
    form->read_by_infer |= flag(input, "values") << index;
}

static void read_output(struct oph_form *form, const json_t *output, size_t index,
                        const json_t *inputs)
{
    form->copied_outputs |= is_column_major(output) << index;
    form->decides_sizes |= strstr(text_of(output, "type"), "<=") != NULL;
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        if (oph_streq(text_of(json_array_get(inputs, i), "name"), text_of(output, "inplace"))) {
            form->inplace_outputs |= UINT64_C(1) << index;
            form->inplace_input[index] = (uint8_t)i;
        }
    }
}

oph_status oph_form_read(oph_op *op, struct oph_form *out_form, oph_error *err)
{
    OPH_AUTO_FREE char *text = NULL;
    OPH_TRY(oph_op_schema(op, &text, err));
    json_auto_t *schema = json_loads(text, 0, NULL);
    if (!schema)
        return oph_error_no_memory(err);
    const json_t *inputs = json_object_get(schema, "inputs");
    const json_t *outputs = json_object_get(schema, "outputs");
    *out_form = (struct oph_form){.is_stateful = flag(schema, "stateful")};
    /* A graph's may rest on those that its ops decide. */
    out_form->decides_sizes = flag(schema, "kernel") && flag(schema, "infer");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        read_input(out_form, json_array_get(inputs, i), i);
    for (size_t i = 0; i < json_array_size(outputs); i++)
        read_output(out_form, json_array_get(outputs, i), i, inputs);
    return OPH_OK;
}
