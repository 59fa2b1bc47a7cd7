/* Draws shapes and attributes until the schema takes them, and then fills the tensors. */
#include "invent.h"

#include "example.h"
#include "protocol/infer.h"
#include "protocol/value.h"

#define MAX_DTYPE_SETS 64
#define MAX_ELEMENTS (1 << 16)
#define TRIES 192
#define LIST_ITEMS 2

static const struct sizes {
    int64_t extents[4];
    size_t count;
    int empty_at; /* the dimension, counted from 1 as they come, that is 0 */
    bool lacks_optional, is_examples;
} size_sets[] = {{{1}, .count = 1},          {{3}, 1, .lacks_optional = true},
                 {{3, 5, 7}, .count = 3},    {{3, 17, 67, 131}, .count = 4},
                 {{0}, .count = 1},          {{3, 5}, 2, .empty_at = 1},
                 {{3, 5}, 2, .empty_at = 2}, {{3, 5}, 2, .empty_at = 3},
                 {.is_examples = true}};

/* In place of the floats among inputs that take any dtype. The first leaves them as they are. */
static const char *const other_dtypes[] = {"", "float64", "float16", "int32"};

struct draw {
    const struct oph_case *model; /* the example, or an empty case */
    const struct sizes *sizes;
    size_t dtype_set;
    uint64_t seed;
    int attempt;
    int rank; /* what a run must make of the input that is being shaped, or -1 */
    size_t slots[OPH_MAX_RANK], n_slots;
};

static uint64_t mix(uint64_t seed, uint64_t value)
{
    uint64_t bits = (seed + value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 31) * UINT64_C(0xd6e8feb86659fd93);
    return bits ^ bits >> 32;
}

static bool takes_any_dtype(const struct oph_schema *schema, size_t index)
{
    return oph_dtype_is_zero(oph_schema_dtype(schema, 0, index));
}

size_t oph_invent_dtype_sets(const struct oph_schema *schema)
{
    size_t count = OPH_MIN(oph_schema_variant_count(schema), MAX_DTYPE_SETS);
    for (size_t i = 0; i < schema->n_inputs; i++)
        if (takes_any_dtype(schema, i))
            return OPH_MAX(count, OPH_COUNT(other_dtypes));
    return count;
}

size_t oph_invent_size_sets(void)
{
    return OPH_COUNT(size_sets);
}

static uint32_t combination_of(const struct oph_schema *schema, size_t dtype_set)
{
    size_t count = oph_schema_variant_count(schema);
    return (uint32_t)(count <= MAX_DTYPE_SETS ? dtype_set % count
                      : dtype_set             ? mix(0, dtype_set) % count
                                              : 0);
}

static oph_dtype choose_dtype(const struct draw *draw, size_t index)
{
    const struct oph_schema *schema = draw->model->schema;
    if (!takes_any_dtype(schema, index))
        return oph_schema_dtype(schema, combination_of(schema, draw->dtype_set), index);
    const struct oph_argument *shown = &draw->model->inputs.at[index];
    oph_dtype dtype = shown->count ? shown->items[0].dtype
                      : schema->sample[index].dtype
                          ? oph_dtype_numbered(schema->sample[index].dtype)
                          : OPH_FLOAT32;
    if (!oph_dtype_is_whole(dtype))
        oph_dtype_parse(other_dtypes[draw->dtype_set % OPH_COUNT(other_dtypes)], &dtype);
    return dtype;
}

/* The later attempts are for conditions such as D % 2 == 0, which rule the set's own sizes out. */
static int64_t draw_extent(void *arg, size_t slot)
{
    struct draw *draw = arg;
    size_t position = 0;
    while (position < draw->n_slots && draw->slots[position] != slot)
        position++;
    if (position == draw->n_slots && position < OPH_COUNT(draw->slots))
        draw->slots[draw->n_slots++] = slot;
    if ((int)position + 1 == draw->sizes->empty_at)
        return 0;
    uint64_t bits = mix(draw->seed, slot);
    /* In turn, so that no two dimensions are the same by chance. */
    int64_t extent = draw->sizes->extents[(position + draw->seed % 12) % draw->sizes->count];
    return draw->attempt < TRIES / 3 ? extent : extent << bits % 3;
}

static int draw_length(void *arg, size_t slot)
{
    const struct draw *draw = arg;
    return draw->rank >= 0 ? draw->rank : (int)(mix(~draw->seed, slot) % 3);
}

/* Each rank of a typed op is a build, and a kernel takes only some. */
static int wanted_rank(const struct draw *draw, size_t index)
{
    const struct oph_schema *schema = draw->model->schema;
    const struct oph_argument *shown = &draw->model->inputs.at[index];
    if (!(schema->traits & OPH_IS_TYPED))
        return -1;
    return shown->count ? shown->items[0].ndim : schema->sample[index].rank;
}

static bool draw_shape(struct draw *draw, size_t index, oph_spec *spec)
{
    const struct oph_schema *schema = draw->model->schema;
    struct oph_shape_maker maker = {draw_extent, draw_length, draw};
    int rank = wanted_rank(draw, index);
    draw->rank = rank < 0 ? -1 : 0;
    if (rank >= 0 && oph_schema_make_shape(schema, index, &maker, spec))
        draw->rank = OPH_MAX(rank - spec->ndim, 0);
    size_t size;
    return oph_schema_make_shape(schema, index, &maker, spec) &&
           oph_size_bytes(OPH_UINT8, spec->ndim, spec->shape, &size) && size <= MAX_ELEMENTS;
}

/* Integers are small, since they may be indices or lengths. Floats are sixty-fourths from -2 to 2,
 * which a 16-bit float holds exactly. */
static oph_status add_item(struct oph_argument *argument, const oph_spec *spec, uint64_t seed,
                           oph_error *err)
{
    static const msgpack_object_str texts[] = {
        {7, "one two"}, {0, ""}, {1, "a"}, {9, "\xc3\x89t\xc3\xa9, 4!"}};
    if (oph_dtype_is_bytes(spec->dtype))
        return oph_argument_add_strings(argument, spec, texts, OPH_COUNT(texts), err);
    OPH_TRY(oph_argument_add(argument, spec, 0, err));
    const oph_tensor *item = &argument->items[argument->count - 1];
    uint64_t n_wholes = item->dtype.code == OPH_CODE_BOOL ? 2 : 3;
    for (int64_t i = 0, size = oph_size(item) * oph_dtype_parts(item->dtype); i < size; i++) {
        uint64_t bits = mix(seed, (uint64_t)i);
        oph_element_set(item, i,
                        oph_dtype_is_whole(item->dtype) ? (double)(bits % n_wholes)
                                                        : (double)(bits % 257) / 64 - 2);
    }
    return OPH_OK;
}

static oph_status add_input(struct draw *draw, size_t index, struct oph_case *test, oph_error *err)
{
    const struct oph_schema_tensor *declared = &test->schema->tensors[index];
    const struct oph_argument *shown = &draw->model->inputs.at[index];
    size_t count = draw->sizes->is_examples                            ? shown->count
                   : declared->optional && draw->sizes->lacks_optional ? 0
                   : declared->list                                    ? LIST_ITEMS
                                                                       : 1;
    for (size_t i = 0; i < count; i++) {
        oph_spec spec = {.dtype = choose_dtype(draw, index)};
        if (draw->sizes->is_examples) {
            spec.ndim = shown->items[i].ndim;
            memcpy(spec.shape, shown->items[i].shape, (size_t)spec.ndim * sizeof *spec.shape);
        } else if (!draw_shape(draw, index, &spec)) {
            return OPH_NOT_FOUND;
        }
        OPH_TRY(add_item(&test->inputs.at[index], &spec, mix(mix(draw->seed, index), i), err));
    }
    return OPH_OK;
}

static oph_status draw_attr(const struct oph_schema_attr *attr, uint64_t bits,
                            struct oph_case *test, oph_error *err)
{
    static const char *const formats[] = {
        [OPH_ATTR_BOOL] = "true",           [OPH_ATTR_INT] = "%d",
        [OPH_ATTR_FLOAT] = "0.5",           [OPH_ATTR_STR] = "a",
        [OPH_ATTR_BOOL_LIST] = "[true]",    [OPH_ATTR_INT_LIST] = "[%d]",
        [OPH_ATTR_FLOAT_LIST] = "[0.5]",    [OPH_ATTR_STR_LIST] = "[a]",
        [OPH_ATTR_INT_LIST_LIST] = "[[%d]]"};
    char value[32], declaration[64];
    snprintf(value, sizeof value, formats[attr->type], (int)(bits % 4));
    snprintf(declaration, sizeof declaration, "%s = %s", oph_attr_type_name(attr->type), value);
    return oph_case_add_attr(test, attr->name, declaration, err);
}

/* The example's come first. Later attempts do without its integers, which may not suit the sizes.
 */
static oph_status add_attrs(const struct draw *draw, const msgpack_object *example,
                            struct oph_case *test, oph_error *err)
{
    for (size_t i = 0; i < test->schema->n_attrs; i++) {
        const struct oph_schema_attr *attr = &test->schema->attrs[i];
        const char *shown = oph_get_str(oph_get(example, "attrs"), attr->name);
        if (shown && (attr->type != OPH_ATTR_INT || draw->attempt < TRIES / 6))
            OPH_TRY(oph_case_add_attr(test, attr->name, shown, err));
        else if (!attr->has_default)
            OPH_TRY(draw_attr(attr, draw->attempt < TRIES / 6 ? 2 : mix(draw->seed, i), test, err));
    }
    return OPH_OK;
}

static bool is_taken(const struct oph_case *test)
{
    const struct oph_schema *schema = test->schema;
    oph_tensor lists[OPH_MAX_TENSORS];
    const oph_tensor *inputs[OPH_MAX_TENSORS] = {0};
    for (size_t i = 0; i < schema->n_inputs; i++)
        inputs[i] = oph_argument_view(&test->inputs.at[i], &schema->tensors[i], &lists[i]);
    struct oph_attr_values values;
    oph_attr_values_init(&values, schema);
    struct oph_match match;
    return oph_attr_values_apply(&values, schema, test->attrs, test->n_attrs, NULL) == OPH_OK &&
           oph_match_inputs(&match, schema, inputs, schema->n_inputs, values.values, false, NULL) ==
               OPH_OK;
}

/* The inputs alone may not tell one combination from another. */
static void wish_for_outputs(const struct draw *draw, struct oph_case *test)
{
    const struct oph_schema *schema = test->schema;
    for (size_t i = 0; i < schema->n_outputs; i++) {
        oph_spec *spec = oph_case_out_spec(test, i);
        if (draw->sizes->is_examples && draw->model->has_out_specs)
            *spec = draw->model->out_specs[i];
        spec->dtype = schema->tensors[schema->n_inputs + i].inplace
                          ? (oph_dtype){0}
                          : oph_schema_dtype(schema, combination_of(schema, draw->dtype_set),
                                             schema->n_inputs + i);
    }
}

static bool has_empty_input(const struct oph_case *test)
{
    for (size_t i = 0; i < test->schema->n_inputs; i++)
        if (test->inputs.at[i].count && !oph_size(test->inputs.at[i].items))
            return true;
    return false;
}

oph_status oph_invent_case(const msgpack_object *example, size_t dtype_set, size_t size_set,
                           struct oph_case *test, oph_error *err)
{
    const struct sizes *sizes = &size_sets[size_set];
    OPH_CASE(model, test->schema);
    if (example)
        OPH_TRY(oph_example_read(example, &model, err));
    int n_tries = !sizes->is_examples ? TRIES : example ? 1 : 0;
    for (int attempt = 0; attempt < n_tries; attempt++) {
        struct draw draw = {&model, sizes, dtype_set, mix(size_set, (uint64_t)attempt << 8),
                            .attempt = attempt};
        oph_case_fini(test);
        oph_status status = add_attrs(&draw, example, test, err);
        for (size_t i = 0; status == OPH_OK && i < test->schema->n_inputs; i++)
            status = add_input(&draw, i, test, err);
        if (status != OPH_OK && status != OPH_NOT_FOUND)
            return status;
        if (status == OPH_OK && is_taken(test) && (!sizes->empty_at || has_empty_input(test))) {
            wish_for_outputs(&draw, test);
            return OPH_OK;
        }
    }
    return oph_error_set(err, OPH_NOT_FOUND, "the schema takes no such case");
}

char *oph_case_spell(const struct oph_case *test)
{
    char *text = NULL, extents[OPH_ELEMENT_TEXT_SIZE];
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file)
        return NULL;
    for (size_t i = 0; i < test->schema->n_inputs; i++) {
        const struct oph_argument *input = &test->inputs.at[i];
        for (const oph_tensor *item = input->items; item && item < input->items + input->count;
             item++) {
            oph_spell_extents(item->shape, item->ndim, extents);
            fprintf(file, "%s%s: %s%s", ftell(file) ? ", " : "", test->schema->tensors[i].name,
                    oph_dtype_name(item->dtype), extents);
        }
    }
    for (const oph_attr *attr = test->attrs; attr < test->attrs + test->n_attrs; attr++) {
        fprintf(file, "%s%s=", ftell(file) ? ", " : "", attr->name);
        oph_value_print(file, attr->type, &attr->value);
    }
    fclose(file);
    return text;
}
