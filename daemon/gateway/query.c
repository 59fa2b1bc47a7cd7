/* infer and supports, and the inference that comes before an execute. */
#include "execution.h"
#include "protocol/utf8.h"
#include "reply.h"

static bool states_a_type(const struct oph_peer_tensor *output)
{
    for (size_t i = 0; i < oph_peer_item_count(output); i++) {
        const oph_spec *spec = &oph_peer_items(output)[i].spec;
        if (spec->ndim != OPH_UNKNOWN || spec->dtype.bits)
            return true;
    }
    return false;
}

static void gather_specs(struct oph_execution *call, const oph_spec **out_inputs)
{
    const struct oph_peer_request *request = call->request;
    for (size_t i = 0; i < request->n_inputs; i++)
        out_inputs[i] = request->inputs[i].is_absent ? NULL : &request->inputs[i].spec;
    for (size_t i = 0; i < request->n_outputs; i++)
        if (states_a_type(&request->outputs[i]))
            call->options.out_specs = call->wanted;
    /* All of them, since oph_op_supports is not told how many there are. */
    for (size_t i = 0; call->options.out_specs && i < OPH_MAX_TENSORS; i++)
        call->wanted[i] = i < request->n_outputs && states_a_type(&request->outputs[i])
                              ? request->outputs[i].spec
                              : (oph_spec){.ndim = OPH_UNKNOWN};
}

oph_status oph_infer_outputs(struct oph_execution *call, oph_error *err)
{
    const struct oph_peer_request *request = call->request;
    const oph_spec *inputs[OPH_MAX_TENSORS];
    gather_specs(call, inputs);
    for (;;) {
        call->n_outputs = request->has_outputs ? request->n_outputs : oph_op_output_count(call->op);
        oph_status status = oph_infer(call->op, inputs, request->n_inputs, call->specs,
                                      call->n_outputs, &call->options, err);
        if (status == OPH_OK)
            call->n_specs = call->n_outputs;
        /* It may have met a new version, with another number of outputs. */
        if (status == OPH_OK || request->has_outputs ||
            call->n_outputs == oph_op_output_count(call->op))
            return status;
    }
}

static void put_spec(struct oph_writer *reply, const oph_spec *spec, bool stands_for_list)
{
    oph_put_map(reply, NULL);
    oph_reply_put_spec(reply, spec->dtype, spec->ndim, spec->shape);
    if (spec->format[0] && !oph_streq(spec->format, "ND"))
        oph_put_str(reply, "format", spec->format);
    if (stands_for_list)
        oph_put_bool(reply, "list", true);
    oph_put_end(reply);
}

static void put_output(struct oph_writer *reply, const oph_spec *spec)
{
    if (!spec->items || spec->n_items == OPH_UNKNOWN) {
        put_spec(reply, spec->items ?: spec, spec->items);
        return;
    }
    oph_put_array(reply, NULL);
    for (int64_t i = 0; i < spec->n_items; i++)
        put_spec(reply, &spec->items[i], false);
    oph_put_end(reply);
}

oph_status oph_answer_infer(struct oph_execution *call, struct oph_writer *reply, oph_error *err)
{
    OPH_TRY(oph_infer_outputs(call, err));
    oph_put_array(reply, "outputs");
    for (size_t i = 0; i < call->n_outputs; i++) {
        bool is_absent = !call->specs[i].items && !call->specs[i].dtype.bits;
        if (is_absent || oph_has_bit(call->request->skipped_outputs, i))
            oph_put_object(reply, NULL, NULL);
        else
            put_output(reply, &call->specs[i]);
    }
    oph_put_end(reply);
    return OPH_OK;
}

/* Spoils the text, which has lines such as "x=NHWC,y=NHWC". */
static void put_formats(struct oph_writer *reply, char *text)
{
    oph_put_array(reply, "formats");
    for (char *line; text && *text && (line = strsep(&text, "\n"));) {
        oph_put_map(reply, NULL);
        for (char *format; (format = strsep(&line, ","));) {
            const char *name = strsep(&format, "=");
            if (format)
                oph_put_str(reply, name, format);
        }
        oph_put_end(reply);
    }
    oph_put_end(reply);
}

oph_status oph_answer_supports(struct oph_execution *call, struct oph_writer *reply, oph_error *err)
{
    const oph_spec *inputs[OPH_MAX_TENSORS];
    gather_specs(call, inputs);
    OPH_AUTO_FREE char *formats = NULL;
    oph_status status =
        oph_op_supports(call->op, inputs, call->request->n_inputs, &call->options, &formats, err);
    if (status != OPH_OK && status != OPH_INVALID_ARGUMENT)
        return status;
    if (status != OPH_OK)
        oph_make_utf8(err->message);
    oph_put_bool(reply, "supported", status == OPH_OK);
    oph_put_str(reply, "reason", status == OPH_OK ? NULL : err->message);
    put_formats(reply, formats);
    return OPH_OK;
}
