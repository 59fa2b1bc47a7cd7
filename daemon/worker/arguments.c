/* Gives each kind of argument its value. */
#include "arguments.h"

#include "general.h"

struct oph_flat_form {
    const struct oph_entry *entry;
    struct oph_form *form;
    size_t n_inputs;
    int8_t ranks[]; /* of each input, with -1 for an absent one, and then of the output */
};

/* A type list can ask for the same array again and again. NULL when there is no room left. */
static void *take_array(struct oph_frame *frame, size_t n_words)
{
    size_t reserve =
        (size_t)4 * OPH_MAX_ARGS; /* for scalars by reference, and a hook's arguments */
    if ((size_t)(frame->top - frame->room) + n_words + reserve > OPH_FRAME_WORDS)
        return NULL;
    return OPH_TAKE_ROOM(frame->top, uint64_t, n_words);
}

/* The tensors [first, end) with their lists spliced in. An absent one is NULL, unless it is a list.
 */
static size_t splice(const struct oph_frame *frame, size_t first, size_t end,
                     const oph_tensor **out_tensors)
{
    const struct oph_schema_tensor *declared = frame->entry->schema->tensors;
    size_t count = 0;
    for (size_t i = first; i < end; i++) {
        const oph_tensor *tensor = frame->tensors[i];
        if (!tensor && !declared[i].list)
            out_tensors[count++] = NULL;
        for (size_t k = 0; tensor && k < oph_tensor_item_count(tensor); k++)
            out_tensors[count++] = &oph_tensor_items(tensor)[k];
    }
    return count;
}

static const void *facet(const oph_tensor *tensor, enum oph_arg_kind kind)
{
    if (kind == OPH_ARG_ALL_DTYPES)
        return tensor ? oph_dtype_name(tensor->dtype) : "";
    if (!tensor)
        return NULL;
    return kind == OPH_ARG_SHAPE || kind == OPH_ARG_ALL_SHAPES ? (void *)tensor->shape
           : kind == OPH_ARG_STRIDES                           ? (void *)tensor->strides
                                                               : tensor->data;
}

static oph_status place_array(struct oph_frame *frame, const struct oph_arg *arg,
                              const void **value, oph_error *err)
{
    /* An in-place output repeats its input's items. */
    OPH_AUTO_FREE const oph_tensor **many = NULL;
    const oph_tensor *few[OPH_MAX_TENSORS];
    bool is_all = arg->kind != OPH_ARG_LIST_PTRS;
    if (frame->request.form != OPH_REQUEST_PLAIN &&
        !(many =
              calloc(frame->entry->n_tensors * (frame->general.n_parts + 1) + 1, sizeof(void *))))
        return oph_error_no_memory(err);
    const oph_tensor **tensors = many ?: few;
    size_t count = splice(frame, is_all ? 0 : arg->index,
                          is_all ? frame->entry->n_tensors : arg->index + 1, tensors);
    if (arg->kind == OPH_ARG_ALL_COUNT) {
        memcpy(value, &(int){(int)count}, sizeof(int));
        return OPH_OK;
    }
    const void **array = take_array(frame, count);
    if (!array)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "the arrays in its arguments are too long");
    for (size_t i = 0; i < count; i++)
        if (arg->kind == OPH_ARG_ALL_RANKS)
            ((int *)array)[i] = tensors[i] ? tensors[i]->ndim : 0;
        else
            array[i] = facet(tensors[i], arg->kind);
    *value = count || is_all ? array : NULL;
    return OPH_OK;
}

static oph_status place_boxes(struct oph_frame *frame, const struct oph_type_list *boxed,
                              const struct oph_match *match, const void **value, oph_error *err)
{
    void **addresses;
    OPH_TRY(oph_arguments_place(frame, boxed, match, &addresses, err));
    struct oph_box *boxes = OPH_TAKE_ROOM(frame->top, struct oph_box, boxed->n_args);
    for (size_t i = 0; i < boxed->n_args; i++)
        boxes[i] = oph_tvm_ffi_box(frame->entry->schema, &boxed->args[i], addresses[i]);
    *value = boxes;
    return OPH_OK;
}

static oph_status place_rare(struct oph_frame *frame, const struct oph_type_list *list,
                             size_t position, const struct oph_match *match, const void **value,
                             oph_error *err)
{
    const struct oph_arg *arg = &list->args[position];
    *value = NULL;
    switch (arg->kind) {
    case OPH_ARG_PTR ... OPH_ARG_STRIDES:
        *value = facet(frame->tensors[arg->index], arg->kind);
        return OPH_OK;
    case OPH_ARG_LIST:
        /* An output that is not optional is there even with a count of 0. */
        if (frame->tensors[arg->index] || (arg->index >= frame->entry->schema->n_inputs &&
                                           !frame->entry->schema->tensors[arg->index].optional))
            *value = &frame->general.lists[arg->index].list;
        return OPH_OK;
    case OPH_ARG_STREAM:
        *value = oph_frame_stream(frame);
        return OPH_OK;
    case OPH_ARG_ATTR_LIST:
        *value = &frame->attrs[arg->index];
        return OPH_OK;
    case OPH_ARG_ATTR_DATA:
        *value = frame->attrs[arg->index].ints.data;
        return OPH_OK;
    case OPH_ARG_SCALAR:
        if (arg->by_reference)
            *value = frame->top++;
        return oph_type_list_evaluate(list, position, match,
                                      arg->by_reference ? (void *)*value : value, err);
    case OPH_ARG_CONSTANT: /* the low bytes come first, so this serves a narrower type too */
        memcpy(value, &arg->index, sizeof *value);
        return OPH_OK;
    case OPH_ARG_EXTENT:
        memcpy(value, &frame->tensors[arg->index]->shape[arg->dimension], sizeof *value);
        return OPH_OK;
    case OPH_ARG_LIST_PTRS:
    case OPH_ARG_ALL_COUNT ... OPH_ARG_ALL_DTYPES:
        return place_array(frame, arg, value, err);
    case OPH_ARG_BOXES:
        return place_boxes(frame, list->boxed, match, value, err);
    case OPH_ARG_RESULT_BOX:
        *value = frame->result_box = OPH_TAKE_ROOM(frame->top, struct oph_box, 1);
        *frame->result_box = (struct oph_box){0};
        return OPH_OK;
    default:
        return OPH_OK;
    }
}

oph_status oph_arguments_place(struct oph_frame *frame, const struct oph_type_list *list,
                               const struct oph_match *match, void ***out_addresses, oph_error *err)
{
    const size_t n_args = list->n_args;
    void **addresses = *out_addresses = OPH_TAKE_ROOM(frame->top, void *, n_args);
    const void **values = OPH_TAKE_ROOM(frame->top, const void *, n_args);
    for (size_t i = 0; i < n_args; i++) {
        const struct oph_arg *arg = &list->args[i];
        addresses[i] = &values[i];
        if (OPH_LIKELY(arg->kind == OPH_ARG_TENSOR))
            values[i] = frame->tensors[arg->index];
        else if (arg->kind == OPH_ARG_CONTEXT)
            values[i] = &frame->context.table;
        else if (arg->kind == OPH_ARG_ATTR)
            addresses[i] = &frame->attrs[arg->index];
        else
            OPH_TRY(place_rare(frame, list, i, match, &values[i], err));
    }
    return OPH_OK;
}

void oph_arguments_place_late(struct oph_frame *frame)
{
    const struct oph_type_list *list = frame->form->list;
    for (size_t i = 0; i < list->n_args; i++) {
        enum oph_arg_kind kind = list->args[i].kind;
        if (kind == OPH_ARG_STATE || kind == OPH_ARG_SCRATCH)
            *(void **)frame->arg_addresses[i] =
                kind == OPH_ARG_STATE ? frame->state : frame->scratch;
    }
}

static void free_flat_form(struct oph_flat_form *flat)
{
    if (flat)
        oph_form_free(flat->form);
    free(flat);
}

static int8_t flat_rank(const struct oph_frame *frame, size_t position)
{
    const oph_tensor *tensor =
        frame->tensors[position < frame->n_inputs ? position : frame->entry->n_tensors - 1U];
    return (int8_t)(tensor ? tensor->ndim : -1);
}

static OPH_COLD oph_status make_flat_form(const struct oph_frame *frame,
                                          struct oph_flat_form **out_flat, oph_error *err)
{
    struct oph_type_list *list;
    struct oph_form *form;
    OPH_TRY(oph_type_list_new_flat(frame->entry->schema, frame->tensors, &list, err));
    OPH_TRY(oph_form_new(frame->entry->schema, list, &form, err));
    struct oph_flat_form *flat = *out_flat = malloc(sizeof *flat + frame->n_inputs + 1);
    if (!flat) {
        oph_form_free(form);
        return oph_error_no_memory(err);
    }
    *flat = (struct oph_flat_form){frame->entry, form, frame->n_inputs};
    for (size_t i = 0; i <= frame->n_inputs; i++)
        flat->ranks[i] = flat_rank(frame, i);
    return OPH_OK;
}

/* Each lane has a table of its own, so there is no lock. A collision replaces the older form. */
static oph_status choose_flat_form(struct oph_frame *frame, oph_error *err)
{
    uint32_t hash = frame->request.entry;
    for (size_t i = 0; i <= frame->n_inputs; i++)
        hash = hash * 5 + (uint32_t)(flat_rank(frame, i) + 1);
    struct oph_flat_form **known = &frame->flat_forms[hash % OPH_FLAT_FORMS];
    bool fits = *known && (*known)->entry == frame->entry && (*known)->n_inputs == frame->n_inputs;
    for (size_t i = 0; fits && i <= frame->n_inputs; i++)
        fits = (*known)->ranks[i] == flat_rank(frame, i);
    if (!fits) {
        free_flat_form(oph_steal(known));
        OPH_TRY(make_flat_form(frame, known, err));
    }
    frame->form = (*known)->form;
    return OPH_OK;
}

/* Expressions use the schema's names, which the shapes give values to. */
static __attribute__((noinline)) oph_status place_with_match(struct oph_frame *frame,
                                                             oph_error *err)
{
    const struct oph_schema *schema = frame->entry->schema;
    struct oph_match match;
    if (frame->request.form != OPH_REQUEST_PLAIN) {
        OPH_TRY(oph_general_match(frame, &match, err));
    } else {
        oph_spec spec;
        OPH_TRY(oph_match_inputs(&match, schema, frame->tensors, schema->n_inputs, frame->attrs,
                                 false, err));
        for (size_t i = 0; i < schema->n_outputs; i++)
            OPH_TRY(oph_match_output(&match, schema, i, frame->tensors[schema->n_inputs + i], &spec,
                                     err));
    }
    if (schema->scratch)
        OPH_TRY(oph_match_scratch(&match, &frame->scratch_bytes, err));
    if (frame->entry->launch_rule)
        OPH_TRY(oph_launch_evaluate(frame->entry->launch_rule, &match, &frame->launch, err));
    return oph_arguments_place(frame, frame->form->list, &match, &frame->arg_addresses, err);
}

oph_status oph_arguments_prepare(struct oph_frame *frame, oph_error *err)
{
    const struct oph_entry *entry = frame->entry;
    frame->form = entry->form;
    if (OPH_UNLIKELY(entry->form->list->abi == OPH_ABI_FLAT))
        OPH_TRY(choose_flat_form(frame, err));
    return entry->needs_match
               ? place_with_match(frame, err)
               : oph_arguments_place(frame, frame->form->list, NULL, &frame->arg_addresses, err);
}

void oph_arguments_fini(struct oph_frame *frame)
{
    for (size_t i = 0; i < OPH_FLAT_FORMS; i++)
        free_flat_form(frame->flat_forms[i]);
}
