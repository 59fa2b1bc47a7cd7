/* Checks a general call, and works out its outputs. */
#include "survey.h"

#include "layout.h"

#define refuse(err, ...) oph_error_set(err, OPH_INVALID_ARGUMENT, __VA_ARGS__)

static const char *role(const struct oph_schema *schema, size_t index)
{
    return index < schema->n_inputs ? "input" : "output";
}

static oph_status add_piece(struct oph_survey *survey, size_t index, const oph_tensor *tensor,
                            struct oph_piece **out_piece, oph_error *err)
{
    if (survey->n_pieces == survey->capacity)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "a call has at most %d tensors, counting each item of a list",
                             OPH_MAX_CALL_TENSORS);
    struct oph_piece *piece = *out_piece = &survey->pieces[survey->n_pieces++];
    piece->tensor = tensor;
    piece->index = index;
    piece->size_bytes = 0;
    piece->block = NULL;
    piece->is_written = piece->needs_copy = piece->is_lent = false;
    return OPH_OK;
}

/* `infer` reads `values` on the host, so those may lie there whatever the others do. */
static oph_status check_device(const struct oph_survey *survey, const struct oph_piece *piece,
                               oph_error *err)
{
    const struct oph_schema *schema = survey->binding->schema;
    const struct oph_schema_tensor *declared = &schema->tensors[piece->index];
    oph_device home = survey->arguments->home;
    oph_dtype dtype = piece->tensor ? piece->tensor->dtype : piece->spec.dtype;
    if (oph_dtype_is_bytes(dtype) && (home.device_type || !oph_device_is_cpu(survey->device)))
        return refuse(err, "%s \"%s\" has dtype bytes, which only the CPU takes",
                      role(schema, piece->index), declared->name);
    oph_device device = piece->tensor ? piece->tensor->device : home;
    if (piece->tensor && device.device_type != OPH_DEVICE_CPU && !oph_device_is_valid(device))
        return refuse(err, "%s \"%s\" is on %s, which ophost cannot reach",
                      role(schema, piece->index), declared->name,
                      device.device_type ? OPH_DEVICE_TEXT(device) : "a device of type 0");
    if (!oph_device_equal(device, home) && !(declared->values && oph_device_is_cpu(device)))
        return refuse(err, "%s \"%s\" is on %s and another tensor on %s, expected one device",
                      role(schema, piece->index), declared->name, OPH_DEVICE_TEXT(device),
                      OPH_DEVICE_TEXT(home));
    return OPH_OK;
}

static oph_status measure(const struct oph_schema *schema, struct oph_piece *piece, oph_error *err)
{
    const oph_tensor *tensor = piece->tensor;
    const char *name = schema->tensors[piece->index].name;
    if (!oph_size_bytes(tensor->dtype, tensor->ndim, tensor->shape, &piece->size_bytes) ||
        (piece->size_bytes && !tensor->data))
        return oph_refuse_memory(schema, piece->index, tensor, err);
    size_t below, span;
    if (piece->size_bytes && tensor->strides && !oph_strided_span(tensor, &below, &span))
        return refuse(err, "the strides of %s \"%s\" overflow 64 bits", role(schema, piece->index),
                      name);
    if (!oph_dtype_is_plain(tensor->dtype) && piece->size_bytes && !oph_layout_is_dense(tensor))
        return refuse(err, "%s \"%s\" has dtype %s, so it must be dense",
                      role(schema, piece->index), name, oph_dtype_name(tensor->dtype));
    if (!oph_dtype_is_bytes(tensor->dtype))
        return OPH_OK;
    if (!tensor->data ||
        !oph_offsets_are_sound(oph_layout_data(tensor), oph_size(tensor), OPH_MAX_REGION_BYTES))
        return refuse(
            err, "the offsets of input \"%s\" must start at 0, never fall, and stay below 1 TiB",
            name);
    piece->size_bytes = oph_tensor_size_bytes(tensor);
    return OPH_OK;
}

/* For inference, where an input has no data and may have unknown extents. */
static oph_status check_size(const struct oph_schema *schema, struct oph_piece *piece,
                             oph_error *err)
{
    const oph_tensor *tensor = piece->tensor;
    int64_t shape[OPH_MAX_RANK];
    size_t size;
    for (int32_t i = 0; i < tensor->ndim; i++)
        shape[i] = OPH_MAX(tensor->shape[i], 0);
    return oph_size_bytes(tensor->dtype, tensor->ndim, shape, &size)
               ? OPH_OK
               : oph_refuse_memory(schema, piece->index, tensor, err);
}

static oph_status add_input(struct oph_survey *survey, size_t index, oph_error *err)
{
    const struct oph_arguments *arguments = survey->arguments;
    const struct oph_schema *schema = survey->binding->schema;
    const struct oph_schema_tensor *declared = &schema->tensors[index];
    const oph_tensor *input = index < arguments->n_inputs ? arguments->inputs[index] : NULL;
    survey->counts[index] = input ? (int64_t)oph_tensor_item_count(input) : 0;
    bool is_written = declared->mutable && !arguments->inference;
    if (input && is_written && arguments->options->read_only_inputs >> index & 1)
        return refuse(err, "input \"%s\" is read-only, but the op writes to it", declared->name);
    if (input && is_written && !arguments->options->read_only_inputs &&
        !(survey->binding->op->mutable_inputs >> index & 1))
        return refuse(
            err, "a reload has made input \"%s\" mutable; bind the op again to let it write there",
            declared->name);
    for (int64_t i = 0; input && i < survey->counts[index]; i++) {
        struct oph_piece *piece;
        OPH_TRY(add_piece(survey, index, &oph_tensor_items(input)[i], &piece, err));
        piece->is_written = is_written;
        piece->needs_copy = declared->clobber;
        OPH_TRY(check_device(survey, piece, err));
        OPH_TRY((!arguments->inference || piece->tensor->data ? measure : check_size)(schema, piece,
                                                                                      err));
    }
    return OPH_OK;
}

static oph_status match_piece(struct oph_survey *survey, struct oph_piece *piece, int64_t item,
                              const oph_tensor *wanted, oph_error *err)
{
    const struct oph_schema *schema = survey->binding->schema;
    oph_spec *spec = &piece->spec;
    OPH_TRY(oph_match_output_item(&survey->fit.match, piece->index - schema->n_inputs,
                                  survey->counts[piece->index] < 0 ? OPH_UNKNOWN : item, wanted,
                                  spec, err));
    piece->size_bytes = 0;
    bool is_known = !survey->arguments->inference && spec->ndim != OPH_UNKNOWN;
    for (int32_t i = 0; i < spec->ndim; i++)
        is_known &= spec->shape[i] != OPH_UNKNOWN;
    oph_tensor view = oph_spec_view(spec);
    return is_known
               ? oph_match_room(&survey->fit.match, piece->index, &view, &piece->size_bytes, err)
               : OPH_OK;
}

static oph_status find_wish(const struct oph_survey *survey, struct oph_piece *piece, int64_t item,
                            oph_error *err)
{
    const struct oph_schema *schema = survey->binding->schema;
    const oph_spec *specs = survey->arguments->options->out_specs;
    const oph_spec *spec = specs ? &specs[piece->index - schema->n_inputs] : NULL;
    const char *name = schema->tensors[piece->index].name;
    if (spec && !piece->tensor && schema->tensors[piece->index].list && spec->items) {
        int64_t count = survey->counts[piece->index];
        if (count >= 0 && spec->n_items != count)
            return refuse(err, "got shapes for %lld items of output \"%s\", expected %lld",
                          (long long)spec->n_items, name, (long long)count);
        spec = count >= 0 ? &spec->items[item] : NULL;
    }
    piece->wish = piece->tensor ? *piece->tensor
                  : spec        ? oph_spec_view(spec)
                                : (oph_tensor){.ndim = OPH_UNKNOWN};
    if (piece->wish.ndim != OPH_UNKNOWN && oph_schema_is_bounded(schema, piece->index))
        return refuse(err,
                      "the op decides the size of output \"%s\", so neither that output nor its "
                      "shape can be given",
                      name);
    if (piece->tensor && oph_dtype_is_bytes(piece->tensor->dtype))
        return refuse(
            err, "output \"%s\" cannot be given, since the op decides how long its strings are",
            name);
    return OPH_OK;
}

static oph_status check_given(const struct oph_survey *survey, size_t index,
                              const oph_tensor *given, oph_error *err)
{
    const struct oph_schema *schema = survey->binding->schema;
    const struct oph_schema_tensor *declared = &schema->tensors[index];
    size_t count = (size_t)survey->counts[index];
    if (oph_tensor_is_list(given) != declared->list)
        return refuse(err, "output \"%s\" is %s", declared->name,
                      declared->list ? "one tensor, expected a list"
                                     : "a list, expected one tensor");
    if (oph_tensor_item_count(given) != count || (count && !oph_tensor_items(given)))
        return refuse(err, "output \"%s\" has %zu tensors, expected %zu", declared->name,
                      oph_tensor_items(given) ? oph_tensor_item_count(given) : 0, count);
    int source = oph_schema_inplace_input(schema, index);
    for (size_t i = 0; source >= 0 && i < count; i++)
        if (!oph_layout_is_same(&oph_tensor_items(survey->arguments->inputs[source])[i],
                                &oph_tensor_items(given)[i]))
            return refuse(
                err,
                "output \"%s\" is input \"%s\" in place, so no other tensor can be given for it",
                declared->name, schema->tensors[source].name);
    return OPH_OK;
}

/* An in-place output has no piece, but its type may still ask something of its input. */
static oph_status match_inplace(struct oph_survey *survey, size_t output, oph_error *err)
{
    oph_spec spec;
    for (int64_t i = 0; i < survey->counts[survey->binding->schema->n_inputs + output]; i++)
        OPH_TRY(oph_match_output_item(&survey->fit.match, output, i, NULL, &spec, err));
    return OPH_OK;
}

static oph_status add_output(struct oph_survey *survey, size_t output, oph_error *err)
{
    const struct oph_schema *schema = survey->binding->schema;
    const size_t index = schema->n_inputs + output;
    const oph_tensor *given = oph_given_output(survey->arguments, output);
    int64_t *count = &survey->counts[index];
    OPH_TRY(oph_match_output_count(&survey->fit.match, output, count, err));
    if (oph_is_skipped(survey->arguments, output)) {
        if (given || !schema->tensors[index].optional)
            return refuse(err, "output \"%s\" cannot be skipped, since it is %s",
                          schema->tensors[index].name, given ? "given" : "not optional");
        *count = 0;
    }
    if (given)
        OPH_TRY(check_given(survey, index, given, err));
    if (!*count)
        return oph_match_skip_output(&survey->fit.match, output, err);
    if (schema->tensors[index].inplace)
        return match_inplace(survey, output, err);
    for (int64_t i = 0; i < OPH_MAX(*count, 1); i++) {
        struct oph_piece *piece;
        OPH_TRY(add_piece(survey, index, given ? &oph_tensor_items(given)[i] : NULL, &piece, err));
        if (given)
            OPH_TRY(oph_match_check_given(&survey->fit.match, output, piece->tensor, err));
        OPH_TRY(find_wish(survey, piece, i, err));
        OPH_TRY(match_piece(survey, piece, i, &piece->wish, err));
        piece->is_written = given;
        OPH_TRY(check_device(survey, piece, err));
        if (given)
            OPH_TRY(measure(schema, piece, err));
    }
    return OPH_OK;
}

/* An op may write before it has read, so it gets a copy of an input that it also writes to. */
static oph_status check_overlaps(struct oph_survey *survey, oph_error *err)
{
    const struct oph_schema *schema = survey->binding->schema;
    struct oph_piece *end = survey->pieces + survey->n_pieces;
    for (struct oph_piece *piece = survey->pieces; piece < end; piece++) {
        if (!piece->is_written || !piece->size_bytes)
            continue;
        const char *name = schema->tensors[piece->index].name;
        if (oph_layout_overlaps_itself(piece->tensor))
            return refuse(err, "the elements of %s \"%s\" overlap", role(schema, piece->index),
                          name);
        for (struct oph_piece *other = survey->pieces; other < end; other++) {
            if ((other->is_written && other >= piece) || !other->tensor || !other->size_bytes ||
                !oph_layout_overlaps(other->tensor, piece->tensor))
                continue;
            if (other->is_written)
                return refuse(err, "%s \"%s\" and %s \"%s\" overlap, and the op writes to both",
                              role(schema, other->index), schema->tensors[other->index].name,
                              role(schema, piece->index), name);
            other->needs_copy = true;
            /* It may be refused half way, and a refused call leaves its inputs whole. */
            piece->needs_copy |= oph_may_run_before_room(schema);
        }
    }
    return OPH_OK;
}

static size_t most_pieces(const struct oph_schema *schema, const struct oph_arguments *arguments)
{
    size_t count = schema->n_outputs;
    for (size_t i = 0; i < OPH_MIN(arguments->n_inputs, schema->n_inputs); i++)
        count += arguments->inputs[i]
                     ? OPH_MIN(oph_tensor_item_count(arguments->inputs[i]), OPH_MAX_CALL_TENSORS)
                     : 0;
    for (size_t i = schema->n_inputs; i < oph_schema_tensor_count(schema); i++)
        count += schema->tensors[i].list ? OPH_MAX_CALL_TENSORS : 0;
    return OPH_MIN(count, OPH_MAX_CALL_TENSORS);
}

oph_status oph_survey_new(struct oph_binding *binding, const struct oph_arguments *arguments,
                          struct oph_survey **out_survey, oph_error *err)
{
    const struct oph_schema *schema = binding->schema;
    size_t capacity = most_pieces(schema, arguments);
    struct oph_survey *survey = *out_survey =
        malloc(sizeof *survey + capacity * sizeof survey->pieces[0]);
    if (!survey)
        return oph_error_no_memory(err);
    survey->binding = binding;
    survey->arguments = arguments;
    survey->device = oph_arguments_device(binding, arguments);
    survey->copy_ns = arguments->copy_ns;
    survey->options = (struct oph_match_options){.allow_unknown = arguments->inference,
                                                 .allow_open = schema->traits & OPH_HAS_INFER,
                                                 .formats = arguments->inference
                                                                ? arguments->inference->formats
                                                                : binding->match_options.formats};
    survey->n_pieces = survey->inline_bytes = survey->n_widenings = survey->state_key = 0;
    survey->may_have_state = survey->reads_early = survey->is_lost = false;
    survey->capacity = capacity;
    OPH_TRY(oph_fit_begin(&survey->fit, binding, arguments, err));
    if (schema->n_outputs < 64 && arguments->options->skipped_outputs >> schema->n_outputs)
        return refuse(err, "an output is skipped that the op does not have");
    OPH_TRY(oph_match_inputs_with(&survey->fit.match, schema, arguments->inputs,
                                  arguments->n_inputs, survey->fit.attr_values, &survey->options,
                                  err));
    for (size_t i = 0; i < schema->n_inputs; i++)
        OPH_TRY(add_input(survey, i, err));
    survey->first_output = survey->n_pieces;
    for (size_t i = 0; i < schema->n_outputs; i++)
        OPH_TRY(add_output(survey, i, err));
    return check_overlaps(survey, err);
}

/* Volatile, so that nothing which was checked is read again. */
static bool read_shape(const volatile uint64_t **word, const volatile uint64_t *end, oph_spec *spec)
{
    int64_t ndim = *word < end ? (int64_t) * (*word)++ : INT64_MAX;
    if (ndim < OPH_UNKNOWN || ndim > OPH_MAX_RANK || ndim > end - *word)
        return false;
    spec->ndim = (int32_t)ndim;
    for (int64_t i = 0; i < ndim; i++)
        spec->shape[i] = (int64_t) * (*word)++;
    return true;
}

oph_status oph_survey_take_answer(struct oph_survey *survey, const struct oph_slot *slot,
                                  bool has_run, oph_error *err)
{
    const struct oph_schema *schema = survey->binding->schema;
    const volatile uint64_t *word = slot->words;
    for (size_t i = 0; i < schema->n_bounded; i++)
        survey->decided[i] = (int64_t)*word++;
    survey->options.decided = has_run ? survey->decided : NULL;
    survey->options.allow_open = false;
    struct oph_piece *piece = &survey->pieces[survey->first_output];
    for (size_t output = 0; output < schema->n_outputs; output++) {
        size_t index = schema->n_inputs + output;
        oph_status status =
            survey->counts[index] ? OPH_OK : oph_match_skip_output(&survey->fit.match, output, err);
        for (int64_t i = 0;
             piece < survey->pieces + survey->n_pieces && piece->index == index && !status;
             i++, piece++) {
            if ((schema->traits & OPH_HAS_INFER) &&
                !read_shape(&word, slot->words + OPH_MAX_WORDS, &piece->spec))
                return oph_error_set(err, OPH_OP_FAILED, "the answer in the lane is malformed");
            oph_tensor answered = oph_spec_view(&piece->spec);
            status = match_piece(survey, piece, i, piece->tensor ?: &answered, err);
        }
        if (status != OPH_OK)
            return oph_error_prefix(err, OPH_OP_FAILED, "in its answer, ");
    }
    return OPH_OK;
}
