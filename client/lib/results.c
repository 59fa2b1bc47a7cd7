/* Turns the answer to a general call into its results. */
#include "inference.h"
#include "layout.h"
#include "plan.h"
#include "tensor.h"

/* A result that fills less of its block than this moves to one of its own size. */
#define LEAST_SHARE 4

static oph_connection *connection_of(const struct oph_trip *trip)
{
    return trip->binding->op->connection;
}

static oph_status copy_to_gpu(const struct oph_trip *trip, const struct oph_piece *piece,
                              const oph_tensor *tensor, oph_error *err)
{
    struct oph_gpu_use *gpu = trip->survey->arguments->gpu;
    return oph_gpu_finish(gpu, oph_gpu_copy(gpu, tensor, oph_piece_dense(trip, piece), true, err),
                          err);
}

static oph_status copy_back(const struct oph_trip *trip, oph_error *err)
{
    const struct oph_survey *survey = trip->survey;
    for (size_t i = 0; i < survey->n_pieces; i++) {
        const struct oph_piece *piece = &survey->pieces[i];
        if (!piece->is_written || !piece->is_staged || !piece->size_bytes)
            continue;
        if (oph_is_on_gpu(piece->tensor))
            OPH_TRY(copy_to_gpu(trip, piece, piece->tensor, err));
        else
            oph_layout_copy(piece->tensor, oph_piece_data(trip, piece), piece->size_bytes,
                            trip->binding->schema->tensors[piece->index].fortran, true);
    }
    return OPH_OK;
}

/* In private memory, since the caller will trust its offsets and an op could change them later. */
static oph_status take_strings(const struct oph_trip *trip, const struct oph_piece *piece,
                               oph_tensor **out_result, oph_error *err)
{
    oph_tensor view = oph_spec_view(&piece->spec);
    const char *data = oph_piece_data(trip, piece);
    size_t offsets_bytes = ((size_t)oph_size(&view) + 1) * sizeof(int64_t);
    uint64_t n_chars = *(const volatile uint64_t *)(data + offsets_bytes - sizeof n_chars);
    if (n_chars <= piece->room_bytes - offsets_bytes) {
        OPH_TRY(oph_tensor_make_private(&view, offsets_bytes + n_chars, out_result, err));
        memcpy((*out_result)->data, data, offsets_bytes + n_chars);
        if (oph_offsets_are_sound((*out_result)->data, oph_size(&view), n_chars))
            return OPH_OK;
    }
    return oph_error_set(err, OPH_OP_FAILED,
                         "it did not put every string of output \"%s\", or spoilt its offsets",
                         trip->binding->schema->tensors[piece->index].name);
}

/* The caller frees *out_result even after an error. */
static oph_status take_fresh(const struct oph_trip *trip, struct oph_piece *piece,
                             oph_tensor **out_result, oph_error *err)
{
    const struct oph_schema_tensor *declared = &trip->binding->schema->tensors[piece->index];
    const oph_spec *spec = &piece->spec;
    if (piece->size_bytes > piece->room_bytes)
        return oph_error_set(err, OPH_OP_FAILED, "it made output \"%s\" larger than its room",
                             declared->name);
    if (oph_dtype_is_bytes(spec->dtype))
        return take_strings(trip, piece, out_result, err);
    bool is_snug = piece->size_bytes >= piece->room_bytes / LEAST_SHARE;
    const struct oph_arguments *arguments = trip->survey->arguments;
    struct oph_gpu_use *gpu = arguments->gpu;
    bool moves = !piece->block || !is_snug || piece->block->region->is_alone ||
                 (gpu && !oph_piece_is_on_gpu(piece));
    oph_connection *connection = connection_of(trip);
    pthread_mutex_lock(&connection->lock);
    oph_tensor view = oph_spec_view(spec);
    view.data = oph_piece_data(trip, piece);
    view.device = arguments->home.device_type ? arguments->home : view.device;
    oph_status status =
        !moves ? oph_tensor_alias(connection, &view, piece->block, out_result, err)
        : arguments->home.device_type
            ? oph_tensor_make_on(connection, gpu, &view, out_result, err)
            : oph_tensor_make(connection, spec->dtype, spec->ndim, spec->shape, out_result, err);
    if (status == OPH_OK && gpu)
        oph_tensor_block(*out_result)->user = arguments->user;
    trip->binding->guesses[piece->index] /= is_snug ? 1 : 2;
    pthread_mutex_unlock(&connection->lock);
    OPH_TRY(status);
    if (declared->fortran)
        oph_fortran_strides(spec->ndim, spec->shape, (*out_result)->strides);
    if (gpu)
        return moves && piece->size_bytes ? copy_to_gpu(trip, piece, *out_result, err) : OPH_OK;
    if (moves)
        memcpy((*out_result)->data, view.data, piece->size_bytes);
    /* Equal results are then equal as bytes. */
    if (oph_dtype_is_packed(spec->dtype) && oph_size(&view) % 2)
        ((uint8_t *)(*out_result)->data)[piece->size_bytes - 1] &= 0xf;
    return OPH_OK;
}

static oph_status take_output(const struct oph_trip *trip, size_t index, struct oph_piece *pieces,
                              oph_tensor **out_result, oph_error *err)
{
    const struct oph_schema *schema = trip->binding->schema;
    size_t count = (size_t)trip->survey->counts[index];
    int source = oph_schema_inplace_input(schema, index);
    bool is_list = schema->tensors[index].list;
    if (!count &&
        (source >= 0 || oph_is_skipped(trip->survey->arguments, index - schema->n_inputs)))
        return OPH_OK;
    if (is_list)
        OPH_TRY(oph_tensor_make_list(count, out_result, err));
    for (size_t i = 0; i < count; i++) {
        oph_tensor **item = is_list ? &oph_tensor_owned_items(*out_result)[i] : out_result;
        OPH_TRY(source < 0
                    ? take_fresh(trip, &pieces[i], item, err)
                    : oph_tensor_alias(
                          NULL, &oph_tensor_items(trip->survey->arguments->inputs[source])[i], NULL,
                          item, err));
    }
    if (is_list)
        oph_tensor_finish_list(*out_result);
    ((struct oph_owned *)*out_result)->inplace_input = source;
    return OPH_OK;
}

static oph_status take_outputs(const struct oph_trip *trip, oph_tensor **made, oph_error *err)
{
    const struct oph_schema *schema = trip->binding->schema;
    struct oph_survey *survey = trip->survey;
    struct oph_piece *pieces = &survey->pieces[survey->first_output];
    for (size_t i = 0, index = schema->n_inputs; i < schema->n_outputs; i++, index++) {
        if (!oph_given_output(survey->arguments, i))
            OPH_TRY(take_output(trip, index, pieces, &made[i], err));
        pieces += schema->tensors[index].inplace ? 0 : survey->counts[index];
    }
    return OPH_OK;
}

oph_status oph_plan_collect(struct oph_trip *trip, oph_tensor **results, oph_error *err)
{
    struct oph_survey *survey = trip->survey;
    const struct oph_schema *schema = trip->binding->schema;
    bool has_run = !survey->arguments->inference;
    if (schema->n_bounded || (schema->traits & OPH_HAS_INFER))
        OPH_TRY(oph_survey_take_answer(survey, trip->slot, has_run, err));
    if (!has_run)
        return oph_inference_report(survey, err);

    oph_tensor *made[OPH_MAX_TENSORS];
    memset(made, 0, schema->n_outputs * sizeof(void *));
    oph_status status = take_outputs(trip, made, err) ?: copy_back(trip, err);
    for (size_t i = 0; i < schema->n_outputs; i++)
        if (status != OPH_OK)
            oph_tensor_free(made[i]);
        else if (made[i])
            results[i] = made[i];
    return status;
}
