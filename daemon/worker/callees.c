/* An op gets from a graph what a general request would give it. On the graph's own device it works
 * on the tensors where they lie, and on any other they pass through the host. */
#include "callees.h"

#include "call.h"
#include "compute.h"
#include "general.h"
#include "graph_memory.h"
#include "late.h"
#include "protocol/value.h"

#include <dlfcn.h>
#include <sys/mman.h>

#define MAX_EXTENT (INT64_C(1) << 48) /* as generated code counts on */

struct oph_inner {
    struct oph_frame frame;
    struct oph_slot slot; /* for an answer that nobody reads */
    oph_error error;
};

static oph_status begin(struct oph_frame *outer, const struct oph_graph_call *call, bool runs,
                        oph_error *err)
{
    struct oph_frame *frame = &outer->inner->frame;
    const struct oph_entry *entry = frame->entry =
        oph_entry_find(outer->entry->callees[call->callee]);
    frame->request =
        (struct oph_lane_request){.entry = outer->entry->callees[call->callee],
                                  .form = runs ? OPH_REQUEST_GENERAL : OPH_REQUEST_INFERENCE};
    frame->general.state_key = outer->general.state_key;
    frame->general.state_number = call->state;
    frame->has_steps = true;
    frame->n_inputs = entry->schema->n_inputs;
    frame->top = frame->room;
    frame->tensors = OPH_TAKE_ROOM(frame->top, const oph_tensor *, entry->n_tensors);
    frame->attrs = OPH_TAKE_ROOM(frame->top, oph_value, entry->n_attrs);
    for (size_t i = 0; i < entry->n_attrs; i++) {
        oph_attr_type type = entry->schema->attrs[i].type;
        size_t size = call->attrs[i].size_bytes;
        void *room = oph_attr_is_indirect(type)
                         ? oph_scratch(&frame->context.table, oph_value_room(type, size))
                         : &frame->attrs[i];
        if (!room)
            return oph_error_no_memory(err);
        memcpy(room, call->attrs[i].bytes, size);
        if (oph_attr_is_indirect(type))
            oph_value_revive(type, room, size, &frame->attrs[i]);
    }
    return OPH_OK;
}

/* Whether the op gets a copy on the host of what the graph has on its device. */
static bool passes_through_host(const struct oph_frame *outer, const struct oph_graph_tensor *given)
{
    const struct oph_entry *callee = outer->inner->frame.entry;
    return oph_graph_place(outer, given->dtype, NULL).is_on_device &&
           (outer->entry->device != callee->device || callee->schema->tensors[given->slot].values);
}

/* Gives the part its data, and a late one its memory. */
static oph_status place_part(struct oph_frame *outer, struct oph_graph_tensor *given, size_t index,
                             oph_error *err)
{
    struct oph_frame *frame = &outer->inner->frame;
    struct oph_part *part = &frame->general.parts[index];
    void **data = &frame->general.tensors[index].data;
    struct oph_place place = oph_graph_place(outer, given->dtype, given->data);
    if (passes_through_host(outer, given)) {
        OPH_TRY(oph_graph_take(frame, false, part->room_bytes, data, err));
        return given->slot < frame->n_inputs
                   ? oph_graph_move(outer, (struct oph_place){*data, false}, place,
                                    part->room_bytes, err)
                   : OPH_OK;
    }
    part->is_on_gpu = place.is_on_device;
    if (given->is_late)
        OPH_TRY(oph_graph_take(outer, place.is_on_device, part->room_bytes, &given->data, err));
    *data = given->data;
    return OPH_OK;
}

static oph_status add_part(struct oph_frame *outer, struct oph_graph_tensor *given, oph_error *err)
{
    struct oph_frame *frame = &outer->inner->frame;
    struct oph_general *general = &frame->general;
    size_t index = general->n_parts++;
    oph_tensor *tensor = &general->tensors[index];
    struct oph_part *part = &general->parts[index];
    *part =
        (struct oph_part){.dtype = given->dtype, .wished_ndim = given->ndim, .wish = given->shape};
    memcpy(part->shape, given->shape, (size_t)given->ndim * sizeof *part->shape);
    *tensor = (oph_tensor){given->data,
                           frame->entry->device->id,
                           given->ndim,
                           given->dtype,
                           part->shape,
                           part->strides,
                           0};
    if (frame->entry->is_staged && oph_dtype_is_bytes(given->dtype))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "\"%s\" has dtype bytes, which only the CPU takes",
                             frame->entry->schema->tensors[given->slot].name);
    if (frame->request.form == OPH_REQUEST_INFERENCE || given->is_late)
        return OPH_OK;
    part->room_bytes = oph_tensor_size_bytes(tensor);
    return place_part(outer, given, index, err);
}

static oph_status add_tensors(struct oph_frame *outer, const struct oph_graph_call *call,
                              oph_error *err)
{
    struct oph_frame *frame = &outer->inner->frame;
    struct oph_general *general = &frame->general;
    const struct oph_schema *schema = frame->entry->schema;
    general->n_parts = general->first_output = 0;
    general->is_settled = false;
    for (size_t slot = 0; slot < frame->entry->n_tensors; slot++) {
        size_t first = general->n_parts;
        while (general->n_parts < call->n_tensors && call->tensors[general->n_parts].slot == slot)
            OPH_TRY(add_part(outer, &call->tensors[general->n_parts], err));
        size_t count = general->n_parts - first;
        oph_tensor *items = &general->tensors[first];
        general->lists[slot] =
            (struct oph_frame_list){oph_tensor_list_wrap(items, count), {items, (int64_t)count}};
        int input = oph_schema_inplace_input(schema, slot);
        frame->tensors[slot] = input >= 0                   ? frame->tensors[input]
                               : !count                     ? NULL
                               : schema->tensors[slot].list ? &general->lists[slot].wrapper
                                                            : items;
        if (slot < schema->n_inputs)
            general->first_output = general->n_parts;
    }
    return OPH_OK;
}

static oph_status take_shapes(const struct oph_general *general, const struct oph_graph_call *call,
                              oph_error *err)
{
    for (size_t i = general->first_output; i < general->n_parts; i++) {
        for (int32_t axis = 0; axis < call->tensors[i].ndim; axis++) {
            int64_t extent = call->tensors[i].shape[axis] = general->tensors[i].shape[axis];
            if (extent < 0 || extent > MAX_EXTENT)
                return oph_error_set(err, OPH_INVALID_ARGUMENT,
                                     "an output's extent is left open, or is over 2^48");
        }
    }
    return OPH_OK;
}

/* Asks the op for its late outputs' shapes, now that its inputs have their values. */
static oph_status make_room(struct oph_frame *outer, const struct oph_graph_call *call,
                            oph_error *err)
{
    struct oph_frame *frame = &outer->inner->frame;
    struct oph_general *general = &frame->general;
    bool has_late = false;
    for (size_t i = general->first_output; i < general->n_parts; i++)
        has_late |= call->tensors[i].is_late;
    if (!has_late)
        return OPH_OK;
    if (frame->entry->schema->traits & OPH_HAS_INFER) {
        frame->request.form = OPH_REQUEST_INFERENCE;
        OPH_TRY(oph_frame_call(frame, &outer->inner->slot, err)
                    ?: oph_device_activate(outer->entry->device, err));
        frame->request.form = OPH_REQUEST_GENERAL;
    }
    struct oph_match match;
    OPH_TRY(oph_general_match(frame, &match, err));
    for (size_t i = general->first_output; i < general->n_parts; i++)
        if (call->tensors[i].is_late)
            OPH_TRY(oph_match_room(&match, call->tensors[i].slot, &general->tensors[i],
                                   &general->parts[i].room_bytes, err)
                        ?: place_part(outer, &call->tensors[i], i, err));
    return OPH_OK;
}

static oph_status take_result(struct oph_frame *outer, struct oph_graph_tensor *given, size_t index,
                              oph_error *err)
{
    const struct oph_frame *frame = &outer->inner->frame;
    const oph_tensor *tensor = &frame->general.tensors[index];
    const struct oph_part *part = &frame->general.parts[index];
    /* The next op will trust them. */
    if (oph_dtype_is_bytes(tensor->dtype) &&
        !oph_offsets_are_sound(tensor->data, oph_size(tensor), (uint64_t)part->capacity))
        return oph_error_set(err, OPH_OP_FAILED,
                             "it did not put every string of output \"%s\", or spoilt its offsets",
                             frame->entry->schema->tensors[given->slot].name);
    size_t size = oph_tensor_size_bytes(tensor);
    if (size > part->room_bytes)
        return oph_error_set(err, OPH_OP_FAILED, "it made \"%s\" larger than its room",
                             frame->entry->schema->tensors[given->slot].name);
    if (!passes_through_host(outer, given))
        return OPH_OK;
    if (given->is_late)
        OPH_TRY(oph_graph_take(outer, true, size, &given->data, err));
    return oph_graph_move(outer, (struct oph_place){given->data, true},
                          (struct oph_place){tensor->data, false}, size, err);
}

static oph_status call_op(struct oph_frame *outer, const struct oph_graph_call *call, bool runs,
                          oph_error *err)
{
    struct oph_frame *frame = &outer->inner->frame;
    OPH_TRY(begin(outer, call, runs, err) ?: add_tensors(outer, call, err));
    if (runs)
        OPH_TRY(make_room(outer, call, err));
    oph_status status = oph_frame_call(frame, &outer->inner->slot, err);
    oph_cpu_reset_float_mode();
    if (status == OPH_NEEDS_ROOM)
        return oph_error_prefix(err, OPH_OP_FAILED, "its infer gave two answers, so ");
    OPH_TRY(status ?: oph_device_activate(outer->entry->device, err));
    OPH_TRY(take_shapes(&frame->general, call, err));
    for (size_t i = 0; runs && i < call->n_tensors; i++)
        if (i >= frame->general.first_output ||
            frame->entry->schema->tensors[call->tensors[i].slot].mutable)
            OPH_TRY(take_result(outer, &call->tensors[i], i, err));
    return OPH_OK;
}

static int fail(oph_context *ctx, const oph_error *err)
{
    return ctx->fail(ctx,
                     err->status == OPH_INVALID_ARGUMENT ? OPH_FAULT_CALLER
                     : err->status == OPH_LIMIT_EXCEEDED ? OPH_FAULT_LIMIT
                                                         : OPH_FAULT_OP,
                     err->message);
}

static int serve(oph_context *ctx, const struct oph_graph_call *call, bool runs)
{
    struct oph_frame *outer = oph_frame_of(ctx);
    if (!outer->inner) {
        /* Mapped, as a lane is. */
        void *memory = mmap(NULL, sizeof *outer->inner, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return ctx->fail(ctx, OPH_FAULT_LIMIT, "out of memory");
        outer->inner = memory;
        oph_context_init(&outer->inner->frame.context, outer->context.lane,
                         outer->inner->frame.message);
    }
    oph_error *err = &outer->inner->error;
    /* The op has a stream of its own, and is not to be blamed for what came before it. */
    if (runs && oph_compute_wait(outer, err) != OPH_OK)
        return fail(ctx, err);
    char *callee = outer->context.lane->callee;
    memccpy(callee, call->label, '\0', sizeof outer->context.lane->callee);
    oph_status status = call_op(outer, call, runs, err);
    *callee = '\0';
    oph_context_free_scratch(&outer->inner->frame.context);
    if (status == OPH_OK)
        return 0;
    oph_error_prepend(err, status, "%s: ", call->label);
    return fail(ctx, err);
}

static int infer(oph_context *ctx, const struct oph_graph_call *call)
{
    return serve(ctx, call, false);
}

static int run(oph_context *ctx, const struct oph_graph_call *call)
{
    return serve(ctx, call, true);
}

static int copy(oph_context *ctx, const struct oph_graph_call *call)
{
    oph_error err;
    return oph_graph_copy(oph_frame_of(ctx), call, &err) == OPH_OK ? 0 : fail(ctx, &err);
}

static int reverse(oph_context *ctx, const struct oph_graph_call *call)
{
    oph_error err;
    return oph_graph_reverse(oph_frame_of(ctx), call, &err) == OPH_OK ? 0 : fail(ctx, &err);
}

static void *place(oph_context *ctx, const oph_tensor *output, size_t size_bytes)
{
    oph_error err;
    void *data;
    if (oph_late_place(oph_frame_of(ctx), output, size_bytes, &data, &err) == OPH_OK)
        return data;
    fail(ctx, &err);
    return NULL;
}

static int deliver(oph_context *ctx, const struct oph_graph_call *call)
{
    oph_error err;
    return oph_late_deliver(oph_frame_of(ctx), call, &err) == OPH_OK ? 0 : fail(ctx, &err);
}

static int read_clock(oph_context *ctx, double *out_seconds)
{
    oph_error err;
    if (oph_compute_wait(oph_frame_of(ctx), &err) != OPH_OK)
        return fail(ctx, &err);
    *out_seconds = (double)oph_now_ns() / OPH_SECOND;
    return 0;
}

oph_status oph_callees_link(struct oph_entry *entry, void *library, const msgpack_object *request,
                            oph_error *err)
{
    struct oph_graph_services *services = dlsym(library, OPH_GRAPH_SERVICES_SYMBOL);
    msgpack_object_array callees = oph_get_array(request, "callees");
    if (!services)
        return OPH_OK;
    if (!services->run) /* else another device's entry may be using them */
        *services =
            (struct oph_graph_services){infer, run, copy, reverse, place, deliver, read_clock};
    if (!(entry->callees = calloc(callees.size + 1, sizeof *entry->callees)))
        return oph_error_no_memory(err);
    for (size_t i = 0; i < callees.size; i++) {
        entry->callees[i] = (uint16_t)oph_get_int(&callees.ptr[i], "entry", 0);
        if (!oph_entry_find(entry->callees[i]))
            return oph_error_set(err, OPH_BUILD_ERROR, "op \"%s\" could not be loaded",
                                 oph_get_str(&callees.ptr[i], "op"));
    }
    return OPH_OK;
}

void oph_callees_fini(struct oph_frame *frame)
{
    if (!frame->inner)
        return;
    oph_frame_fini(&frame->inner->frame);
    munmap(frame->inner, sizeof *frame->inner);
}
