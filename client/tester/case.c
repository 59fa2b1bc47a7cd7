/* Holds a case's values, and runs it. */
#include "case.h"

#include "protocol/scanner.h"

oph_status oph_argument_add(struct oph_argument *argument, const oph_spec *spec, size_t n_chars,
                            oph_error *err)
{
    size_t size;
    if (!oph_size_bytes(spec->dtype, spec->ndim, spec->shape, &size))
        return oph_error_no_memory(err);
    oph_tensor *items = reallocarray(argument->items, argument->count + 1, sizeof *items);
    if (!items)
        return oph_error_no_memory(err);
    argument->items = items;
    /* The shape, and then the data with the one more offset that strings have. */
    int64_t *block = calloc(1, sizeof spec->shape + size + sizeof(int64_t) + n_chars);
    if (!block)
        return oph_error_no_memory(err);
    memcpy(block, spec->shape, sizeof spec->shape);
    items[argument->count++] =
        oph_tensor_wrap(block + OPH_MAX_RANK, spec->dtype, spec->ndim, block);
    argument->is_present = true;
    return OPH_OK;
}

oph_status oph_argument_add_strings(struct oph_argument *argument, const oph_spec *spec,
                                    const msgpack_object_str *texts, size_t n_texts, oph_error *err)
{
    oph_tensor shaped = oph_tensor_wrap(NULL, spec->dtype, spec->ndim, spec->shape);
    size_t count = n_texts ? (size_t)oph_size(&shaped) : 0, n_chars = 0;
    for (size_t i = 0; i < count; i++)
        n_chars += texts[i % n_texts].size;
    OPH_TRY(oph_argument_add(argument, spec, n_chars, err));
    const oph_tensor *item = &argument->items[argument->count - 1];
    char *start = oph_bytes_chars(item), *end = start;
    for (size_t i = 0; i < count; i++) {
        end = mempcpy(end, texts[i % n_texts].ptr, texts[i % n_texts].size);
        ((int64_t *)item->data)[i + 1] = end - start;
    }
    return OPH_OK;
}

const oph_tensor *oph_argument_view(const struct oph_argument *argument,
                                    const struct oph_schema_tensor *declared, oph_tensor *room)
{
    *room = oph_tensor_list_wrap(argument->items, argument->count);
    return !argument->is_present ? NULL : declared->list ? room : argument->items;
}

void oph_tensors_fini(struct oph_tensors *tensors)
{
    for (struct oph_argument *at = tensors->at; at < tensors->at + OPH_MAX_TENSORS; at++) {
        for (size_t i = 0; i < at->count; i++)
            free(at->items[i].shape);
        free(at->items);
        *at = (struct oph_argument){0};
    }
}

oph_status oph_case_add_attr(struct oph_case *test, const char *name, const char *declaration,
                             oph_error *err)
{
    if (!test->holder)
        OPH_TRY(oph_schema_new("holder", NULL, &test->holder, err));
    /* A kernel's attribute may have a name that the holder would refuse. */
    char own_name[32];
    snprintf(own_name, sizeof own_name, "value%zu", test->n_attrs);
    OPH_TRY(oph_schema_add_attr(test->holder, own_name, declaration, err));
    const struct oph_schema_attr *held = &test->holder->attrs[test->n_attrs];
    test->attrs[test->n_attrs++] = (oph_attr){name, held->type, held->default_value};
    return OPH_OK;
}

oph_spec *oph_case_out_spec(struct oph_case *test, size_t output)
{
    for (size_t i = 0; !test->has_out_specs && i < OPH_MAX_TENSORS; i++)
        test->out_specs[i].ndim = OPH_UNKNOWN;
    test->has_out_specs = true;
    return &test->out_specs[output];
}

void oph_case_fini(struct oph_case *test)
{
    oph_tensors_fini(&test->inputs);
    oph_schema_free(test->holder);
    *test = (struct oph_case){.schema = test->schema};
}

static oph_status add_copies(oph_connection *connection, struct oph_argument *argument,
                             const oph_tensor *items, size_t count, oph_error *err)
{
    argument->is_present = true;
    for (const oph_tensor *item = items; item < items + count; item++) {
        oph_spec spec = {item->dtype, .ndim = item->ndim};
        for (int32_t i = 0; i < item->ndim; i++)
            spec.shape[i] = item->shape[i];
        size_t size = oph_tensor_size_bytes(item);
        OPH_TRY(oph_argument_add(argument, &spec, oph_dtype_is_bytes(item->dtype) ? size : 0, err));
        const oph_tensor *copy = &argument->items[argument->count - 1];
        if (size && oph_dtype_is_plain(item->dtype))
            OPH_TRY(oph_tensor_copy(connection, copy, item, NULL, err));
        else if (size)
            memcpy(copy->data, item->data, size);
    }
    return OPH_OK;
}

struct call {
    oph_op *op;
    oph_tensor lists[OPH_MAX_TENSORS], *outputs[OPH_MAX_TENSORS];
    const oph_tensor *inputs[OPH_MAX_TENSORS];
};

static void call_fini(struct call *call)
{
    for (size_t i = 0; i < OPH_MAX_TENSORS; i++)
        oph_tensor_free(call->outputs[i]);
    oph_op_free(call->op);
}

oph_status oph_case_run(const struct oph_case *test, struct oph_way way,
                        struct oph_tensors *results, oph_error *err)
{
    const struct oph_schema *schema = test->schema;
    OPH_AUTO(call_fini) struct call call = {0};
    oph_tensors_fini(results);
    for (size_t i = 0; i < schema->n_inputs; i++) {
        const struct oph_argument *input = &test->inputs.at[i];
        if (input->is_present && schema->tensors[i].mutable) {
            OPH_TRY(add_copies(way.connection, &results->at[i], input->items, input->count, err));
            input = &results->at[i];
        }
        call.inputs[i] = oph_argument_view(input, &schema->tensors[i], &call.lists[i]);
    }
    OPH_TRY(oph_bind_with(way.connection,
                          OPH_BIND_OPTIONS(.name = schema->name, .attrs = test->attrs,
                                           .n_attrs = test->n_attrs,
                                           .deterministic = way.deterministic),
                          &call.op, err));
    OPH_TRY(oph_execute(call.op, call.inputs, schema->n_inputs, call.outputs, schema->n_outputs,
                        OPH_CALL_OPTIONS(.device = way.device,
                                         .out_specs = test->has_out_specs ? test->out_specs : NULL),
                        err));
    for (size_t i = 0; i < schema->n_outputs; i++)
        if (call.outputs[i])
            OPH_TRY(add_copies(way.connection, &results->at[schema->n_inputs + i],
                               oph_tensor_items(call.outputs[i]),
                               oph_tensor_item_count(call.outputs[i]), err));
    return OPH_OK;
}
