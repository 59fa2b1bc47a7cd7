/* Runs a node. Where the inputs settle the outputs' shapes, the op gets ONNX Runtime's own tensors,
 * and nothing here allocates or takes a lock. */
#include "node.h"
#include "protocol/hash.h"
#include "protocol/infer.h"

struct run {
    struct oph_ort_node *node;
    const struct oph_schema *schema;
    OrtKernelContext *context;
    size_t n_inputs; /* as the op counts them */
    const oph_tensor *inputs[OPH_MAX_TENSORS];
    oph_tensor *outputs[OPH_MAX_TENSORS];
    oph_tensor input_list, output_list;
    /* What is to be freed. */
    size_t n_strings, n_copies;
    void *strings[OPH_MAX_CALL_TENSORS];
    oph_tensor *copies[OPH_MAX_CALL_TENSORS];
    oph_tensor views[OPH_MAX_CALL_TENSORS]; /* the node's inputs, and then its outputs */
};

/* Other nodes may read the same tensor, so an op that writes to its input gets a copy. */
static OPH_COLD oph_status copy_input(struct run *run, oph_tensor *view, oph_error *err)
{
    oph_tensor **copy = &run->copies[run->n_copies];
    OPH_TRY(oph_tensor_new(run->node->connection, view->dtype, view->ndim, view->shape, copy, err));
    run->n_copies++;
    size_t size_bytes = oph_tensor_size_bytes(view);
    view->data = size_bytes ? memcpy((*copy)->data, view->data, size_bytes) : (*copy)->data;
    return OPH_OK;
}

static oph_status view_input(struct run *run, size_t place, const OrtValue *value,
                             bool renews_constants, oph_error *err)
{
    oph_tensor *view = &run->views[place], *constant = run->node->constants[place];
    OPH_TRY(oph_ort_view(value, view, err));
    if (OPH_UNLIKELY(oph_dtype_is_bytes(view->dtype))) {
        OPH_TRY(oph_ort_pack_strings(value, (size_t)oph_size(view), &view->data, err));
        run->strings[run->n_strings++] = view->data;
    } else if (OPH_UNLIKELY(run->schema->tensors[OPH_MIN(place, run->n_inputs - 1)].mutable)) {
        return copy_input(run, view, err);
    } else if (constant) {
        if (OPH_UNLIKELY(renews_constants)) /* other runs may write too, but only the same bytes */
            memcpy(constant->data, view->data, oph_tensor_size_bytes(view));
        view->data = constant->data;
    }
    return OPH_OK;
}

static oph_status gather_inputs(struct run *run, oph_error *err)
{
    struct oph_ort_node *node = run->node;
    uint64_t n_upsets = atomic_load_explicit(&node->client->n_upsets, memory_order_relaxed);
    /* Acquire pairs with the release below: a run that skips the copying sees it finished. */
    bool renews = atomic_load_explicit(&node->constants_age, memory_order_acquire) != n_upsets;
    run->n_inputs = OPH_MIN(node->n_inputs, run->schema->n_inputs);
    for (size_t i = 0; i < node->n_inputs; i++) {
        const OrtValue *value;
        OPH_ORT_TRY(KernelContext_GetInput(run->context, i, &value), err);
        if (value)
            OPH_TRY(view_input(run, i, value, renews, err));
        else if (run->schema->tensors[OPH_MIN(i, run->n_inputs - 1)].list)
            return oph_refuse(err, "input %zu is absent, but is an item of a list", i);
        if (i < run->n_inputs)
            run->inputs[i] = value ? &run->views[i] : NULL;
    }
    if (OPH_UNLIKELY(renews))
        atomic_store_explicit(&node->constants_age, n_upsets, memory_order_release);
    size_t last = run->n_inputs - 1;
    if (run->n_inputs && run->schema->tensors[last].list) {
        run->input_list = oph_tensor_list_wrap(&run->views[last], node->n_inputs - last);
        run->inputs[last] = &run->input_list;
    }
    return OPH_OK;
}

static oph_status make_output(struct run *run, size_t place, const oph_tensor *like,
                              OrtValue **out_value, oph_error *err)
{
    oph_tensor *view = &run->views[run->node->n_inputs + place];
    OPH_ORT_TRY(
        KernelContext_GetOutput(run->context, place, like->shape, (size_t)like->ndim, out_value),
        err);
    if (!*out_value)
        return oph_refuse(err, "output %zu is absent, but is an item of a list", place);
    OPH_TRY(oph_ort_view(*out_value, view, err));
    return oph_dtype_equal(view->dtype, like->dtype)
               ? OPH_OK
               : oph_refuse(err, "output %zu has dtype %s in the model, expected %s", place,
                            oph_dtype_name(view->dtype), oph_dtype_name(like->dtype));
}

static oph_status foresee_output(struct run *run, struct oph_match *match, size_t output,
                                 oph_error *err)
{
    const struct oph_ort_node *node = run->node;
    bool is_foreseen = node->foreseen >> output & 1;
    bool is_list = run->schema->tensors[run->schema->n_inputs + output].list;
    int64_t count;
    OPH_TRY(oph_match_output_count(match, output, &count, err));
    if (is_list && is_foreseen)
        OPH_TRY(oph_ort_node_check_items(node, output, (size_t)count, err));
    if (!count || node->options.skipped_outputs >> output & 1)
        return oph_match_skip_output(match, output, err);
    const oph_tensor wish = oph_ort_spec_view(&node->wishes[output]);
    for (int64_t i = 0; i < count; i++) {
        oph_spec spec;
        OPH_TRY(oph_match_output_item(match, output, i, &wish, &spec, err));
        oph_tensor like = oph_ort_spec_view(&spec);
        if (is_foreseen)
            OPH_TRY(make_output(run, output + (size_t)i, &like, &(OrtValue *){NULL}, err));
    }
    oph_tensor *first = &run->views[node->n_inputs + output];
    if (is_foreseen && is_list)
        run->output_list = oph_tensor_list_wrap(first, (size_t)count);
    if (is_foreseen)
        run->outputs[output] = is_list ? &run->output_list : first;
    return OPH_OK;
}

/* Every output is matched, since a later one may rest on an earlier. */
static oph_status foresee_outputs(struct run *run, oph_error *err)
{
    if (!run->node->foreseen)
        return OPH_OK;
    struct oph_match match;
    OPH_TRY(oph_match_inputs(&match, run->schema, run->inputs, run->n_inputs,
                             run->node->attrs.values.values, false, err));
    for (size_t i = 0; i < run->schema->n_outputs; i++)
        OPH_TRY(foresee_output(run, &match, i, err));
    return OPH_OK;
}

static oph_status copy_result(struct run *run, size_t place, const oph_tensor *result,
                              oph_error *err)
{
    OrtValue *value;
    OPH_TRY(make_output(run, place, result, &value, err));
    if (oph_dtype_is_bytes(result->dtype))
        return oph_ort_unpack_strings(result, value, err);
    return oph_tensor_copy(run->node->connection, &run->views[run->node->n_inputs + place], result,
                           NULL, err);
}

static oph_status copy_results(struct run *run, oph_error *err)
{
    const struct oph_ort_node *node = run->node;
    for (uint64_t left = node->wanted & ~node->foreseen; left; left &= left - 1) {
        size_t output = (size_t)__builtin_ctzll(left);
        const struct oph_schema_tensor *declared =
            &run->schema->tensors[run->schema->n_inputs + output];
        const oph_tensor *result = run->outputs[output];
        if (!result || oph_tensor_is_list(result) != declared->list)
            return oph_refuse(err, "the op gave no output \"%s\"", declared->name);
        if (declared->list)
            OPH_TRY(oph_ort_node_check_items(node, output, oph_tensor_item_count(result), err));
        for (size_t i = 0; i < oph_tensor_item_count(result); i++)
            OPH_TRY(copy_result(run, output + i, &oph_tensor_items(result)[i], err));
    }
    return OPH_OK;
}

static void note_upset(const struct oph_ort_node *node)
{
    atomic_fetch_add_explicit(&node->client->n_upsets, 1, memory_order_relaxed);
}

static OPH_COLD oph_status check_schema(struct oph_ort_node *node, oph_error *err)
{
    oph_status status = oph_ort_operator_check(node->owner, node->op, err);
    if (status == OPH_OK || status == OPH_INVALID_ARGUMENT)
        atomic_store_explicit(&node->is_outdated, status != OPH_OK, memory_order_relaxed);
    return status;
}

static OPH_COLD oph_status explain(struct oph_ort_node *node, oph_status status, oph_error *err)
{
    oph_error change;
    if (status != OPH_INVALID_ARGUMENT)
        note_upset(node);
    else if (check_schema(node, &change) == OPH_INVALID_ARGUMENT)
        *err = change;
    return status;
}

/* Only a call shows that a reload has come, so its results wait for a look at the new schema. */
static oph_status execute(struct run *run, oph_error *err)
{
    struct oph_ort_node *node = run->node;
    char version[OPH_VERSION_SIZE];
    oph_call_options options = node->options;
    options.version = version;
    if (OPH_UNLIKELY(atomic_load_explicit(&node->is_outdated, memory_order_relaxed)))
        OPH_TRY(check_schema(node, err));
    oph_status status = oph_execute(node->op, run->inputs, run->n_inputs, run->outputs,
                                    run->schema->n_outputs, &options, err);
    if (OPH_UNLIKELY(status != OPH_OK))
        return explain(node, status, err);
    uint64_t hash = oph_text_hash(version);
    if (OPH_LIKELY(atomic_load_explicit(&node->good_version, memory_order_relaxed) == hash))
        return OPH_OK;
    OPH_TRY(check_schema(node, err));
    if (atomic_exchange_explicit(&node->good_version, hash, memory_order_relaxed))
        note_upset(node);
    return OPH_OK;
}

static oph_status name_op(const struct run *run, oph_status status, oph_error *err)
{
    return OPH_LIKELY(status == OPH_OK)
               ? OPH_OK
               : oph_error_prefix(err, status, "op \"%s\": ", run->schema->name);
}

OrtStatus *oph_ort_node_run(void *node, OrtKernelContext *context)
{
    oph_error err;
    struct run run; /* too large to clear */
    run.node = node;
    run.schema = run.node->owner->schema;
    run.context = context;
    run.n_strings = run.n_copies = 0;
    memset(run.outputs, 0, run.schema->n_outputs * sizeof(void *));

    oph_status status =
        name_op(&run, gather_inputs(&run, &err) ?: foresee_outputs(&run, &err), &err);
    status = status ?: execute(&run, &err) ?: name_op(&run, copy_results(&run, &err), &err);

    for (size_t i = 0; i < run.schema->n_outputs; i++)
        if (!(run.node->foreseen >> i & 1))
            oph_tensor_free(run.outputs[i]);
    while (run.n_copies)
        oph_tensor_free(run.copies[--run.n_copies]);
    while (run.n_strings)
        free(run.strings[--run.n_strings]);
    return OPH_LIKELY(status == OPH_OK) ? NULL : oph_ort_failure(status, &err);
}
