/* An op's schema: what it takes and gives. Read-only once it is made. */
#ifndef OPH_SCHEMA_H
#define OPH_SCHEMA_H

#include "protocol/device.h"
#include "protocol/dtype.h"
#include "protocol/message.h"

#define OPH_MAX_NAME 128 /* with its NUL */
/* In the kernel language. It leaves room for a suffix. */
#define OPH_MAX_KERNEL_NAME (OPH_MAX_NAME - 28)
#define OPH_MAX_TYPE_VARIABLES 8
#define OPH_MAX_TYPE_CHOICES 32
#define OPH_MAX_VARIANTS 4096
#define OPH_MAX_DIMENSION_NAMES 128
#define OPH_MAX_RUN_NAMES 16
#define OPH_MAX_BOUNDED 8
#define OPH_MAX_CONDITIONS 64
#define OPH_MAX_FORMATS 64
#define OPH_MAX_SPECIALIZED 16
#define OPH_MAX_DECLARATION_BYTES 4096 /* of one tensor type, attribute or expression */

/* A tensor's long form. Each text is as written, or NULL. */
struct oph_schema_tensor {
    const char *name;
    const char *type; /* "T[..., D]"; in a schema never NULL, and "" for an output that has none */
    bool optional, list, strided, fortran;
    bool values, mutable, clobber; /* inputs only */
    const char *format;
    const char *init, *inplace, *count, *capacity; /* outputs only */
};

struct oph_schema_attr {
    char *name;
    oph_attr_type type;
    bool has_default;
    oph_value default_value;
    char *default_room; /* what the default points into */
};

struct oph_type_variable {
    char *name;
    uint32_t n_choices;
    uint32_t stride; /* a variant's number is the sum of each variable's choice times its stride */
    bool used;
    oph_dtype choices[OPH_MAX_TYPE_CHOICES];
};

/* One tensor in one row of `signatures`. */
struct oph_cell {
    oph_dtype dtype;
    uint32_t format; /* an index into the schema's formats */
};

enum oph_trait {
    OPH_HAS_INFER = 1 << 0,
    OPH_HAS_CHECK = 1 << 1,
    OPH_HAS_CREATE = 1 << 2,
    OPH_IS_STATEFUL = 1 << 3,
    OPH_IS_SPECIALIZED = 1 << 4, /* built for each shape */
    OPH_IS_TYPED = 1 << 5,       /* built for each set of its inputs' dtypes and ranks */
    OPH_IS_KERNEL = 1 << 6       /* added before any name, since it allows more of them */
};

#define OPH_NO_RANK (-1)

/* What a variant of a typed op knows about one input. */
struct oph_input_type {
    uint8_t dtype; /* as oph_dtype_number gives it; 0 where the combination settles it */
    int8_t rank;   /* OPH_NO_RANK, with no dtype, for an absent input */
};

struct oph_schema {
    char *name;
    char *doc;
    char *gradient; /* the name of another op, or NULL */
    size_t n_inputs, n_outputs, n_attrs;
    struct oph_schema_tensor *tensors; /* inputs, then outputs */
    struct oph_schema_attr *attrs;
    size_t min_inputs; /* all after these are optional */
    unsigned traits;
    int devices; /* the kinds that it runs on, and never none */
    /* Its calls need more than dense tensors whose shapes the client knows, so they take the
     * general path. Only ops that use such a feature pay for it. */
    bool is_general;
    bool has_any_dtype; /* each call brings the dtype of some tensor */
    size_t n_bounded;   /* dimensions that the op sets */
    uint32_t n_signatures;
    size_t n_formats;
    char (*formats)[OPH_FORMAT_SIZE];              /* each that the op names, with "ND" first */
    struct oph_input_type sample[OPH_MAX_TENSORS]; /* of a typed op: what a check builds */

    /* Private to protocol/. */
    struct oph_tensor_type *types; /* one for each tensor */
    struct oph_symbol *symbols;
    size_t n_symbols, n_runs, n_sums;
    bool quick; /* the inputs can be matched by the quick path */
    uint32_t n_variants;
    size_t n_variables;
    struct oph_type_variable variables[OPH_MAX_TYPE_VARIABLES];
    struct oph_cell *cells; /* row by row */
    uint16_t *row_table;    /* by hash, each row's number from 1 */
    size_t n_conditions;
    struct oph_expression *conditions[OPH_MAX_CONDITIONS], *scratch;
};

/* Make a schema in this order: types, attributes, inputs, outputs, and then the rest. An error
 * gives the cause but not the place, which only the caller knows; after one, the schema is only
 * good for freeing. Texts are copied. */
OPH_MUST_CHECK oph_status oph_schema_new(const char *name, const char *doc,
                                         struct oph_schema **out_schema, oph_error *err);
OPH_MUST_CHECK oph_status oph_schema_add_type(struct oph_schema *schema, const char *name,
                                              const char *const *dtype_names, size_t count,
                                              oph_error *err);
/* declaration is "float", "float = 1.0" or "list[int] = [1, 1]". */
OPH_MUST_CHECK oph_status oph_schema_add_attr(struct oph_schema *schema, const char *name,
                                              const char *declaration, oph_error *err);
OPH_MUST_CHECK oph_status oph_schema_add_input(struct oph_schema *schema,
                                               const struct oph_schema_tensor *input,
                                               oph_error *err);
OPH_MUST_CHECK oph_status oph_schema_add_output(struct oph_schema *schema,
                                                const struct oph_schema_tensor *output,
                                                oph_error *err);
/* A row of `signatures`: for each of the schema's tensors "DTYPE", "DTYPE FORMAT", or NULL where
 * its type says the dtype. */
OPH_MUST_CHECK oph_status oph_schema_add_signature(struct oph_schema *schema,
                                                   const char *const *cells, oph_error *err);
/* One condition of `requires`. */
OPH_MUST_CHECK oph_status oph_schema_add_condition(struct oph_schema *schema, const char *text,
                                                   oph_error *err);
OPH_MUST_CHECK oph_status oph_schema_set_scratch(struct oph_schema *schema, const char *text,
                                                 oph_error *err);
OPH_MUST_CHECK oph_status oph_schema_set_gradient(struct oph_schema *schema, const char *op_name,
                                                  oph_error *err);
/* OPH_IS_TYPED comes after the signatures, and makes up a sample, which the caller may replace. */
OPH_MUST_CHECK oph_status oph_schema_add_trait(struct oph_schema *schema, enum oph_trait trait,
                                               oph_error *err);
void oph_schema_free(struct oph_schema *schema);

static inline void oph_schema_freep(struct oph_schema **schema)
{
    oph_schema_free(*schema);
}

static inline size_t oph_schema_tensor_count(const struct oph_schema *schema)
{
    return schema->n_inputs + schema->n_outputs;
}

/* The index of the tensor or attribute with this name, or -1. */
int oph_schema_find_tensor(const struct oph_schema *schema, const char *name);
int oph_schema_find_attr(const struct oph_schema *schema, const char *name);

/* For schema->tensors[index]: the input that it is, or -1 unless it is `inplace`. */
int oph_schema_inplace_input(const struct oph_schema *schema, size_t index);
/* Whether its type has no dimensions written, so that by default it has an input's. */
bool oph_schema_inherits_shape(const struct oph_schema *schema, size_t index);
/* The input whose dtype it has in every call, as with `dtype(x)` or `inplace`; or -1. */
int oph_schema_dtype_source(const struct oph_schema *schema, size_t index);
/* Whether its shape depends on a dimension that the op sets. */
bool oph_schema_is_bounded(const struct oph_schema *schema, size_t index);
/* The same for the one with this number. */
bool oph_schema_depends_on(const struct oph_schema *schema, size_t index, size_t number);
/* The number of the bounded dimension with this name, or -1; and the other way round. */
int oph_schema_find_bounded(const struct oph_schema *schema, const char *name);
const char *oph_schema_bounded_name(const struct oph_schema *schema, size_t number);
/* Writes the output's `init` as one element of dtype. Refuses a value that it cannot hold. */
OPH_MUST_CHECK oph_status oph_schema_init_element(const struct oph_schema *schema, size_t index,
                                                  oph_dtype dtype, char out_element[16],
                                                  oph_error *err);

/* Chooses for oph_schema_make_shape. A key stands for a dimension or a run, in whichever input, and
 * must always get the same answer. */
struct oph_shape_maker {
    int64_t (*extent)(void *arg, size_t key);
    int (*length)(void *arg, size_t key);
    void *arg;
};

/* Gives the spec a shape of an input's type, with no regard to `@` or to conditions. False past the
 * highest rank. */
bool oph_schema_make_shape(const struct oph_schema *schema, size_t index,
                           const struct oph_shape_maker *maker, oph_spec *spec);

/* As a manifest spells it: "float", "list[int]". */
const char *oph_attr_type_name(oph_attr_type type);

/* As a map, which users also see as JSON:
 *   {name, id, doc, types: {T: [dtype]}, inputs: [{name, type, optional}], outputs: [{name, type}],
 *    attrs: [{name, type, default}]}        default is left out for a required attribute
 * A tensor also has those keys of its long form that are set. Where the op has them, there are also
 *   signatures: [{TENSOR: "DTYPE FORMAT"}], requires: [text], scratch: text, gradient: name,
 *   infer, check, create, stateful, specialize, kernel: true, sample: TYPES if it is typed, and
 *   unless it is only the CPU devices: [kind]
 */
void oph_put_schema(struct oph_writer *writer, const char *key, const struct oph_schema *schema);
OPH_MUST_CHECK oph_status oph_schema_unpack(const msgpack_object *map,
                                            struct oph_schema **out_schema, oph_error *err);

/* Its `devices`, without unpacking the rest. */
int oph_schema_devices_in(const msgpack_object *map);

/* A combination is a choice of dtype for each variable, or a row of `signatures`. Its number holds
 * for one schema, and 0 is the first. */
uint32_t oph_schema_variant_count(const struct oph_schema *schema);
/* The dtype of schema->tensors[index] in a combination. All zero where each call brings its own. */
oph_dtype oph_schema_dtype(const struct oph_schema *schema, uint32_t combination, size_t index);
/* Its format, which is "ND" unless the schema gives one. */
const char *oph_schema_format(const struct oph_schema *schema, uint32_t combination, size_t index);

/* A variant's name holds across versions:
 *     COMBINATION [";precise"] [";deterministic"] [";@" DEVICE] [";" (SHAPE | TYPES)]
 *
 * COMBINATION is "", "T=float32,U=int64", or for a row "float16:NCHW,int64:ND". DEVICE is such as
 * "cuda:0", and never the CPU. SHAPE, such as "N=3,D=64", is there exactly when the op is
 * specialized and its inputs name dimensions. TYPES, such as "float32:2d,1d,none", is there exactly
 * when the op is typed and has inputs, and spells an oph_input_type for each. */
#define OPH_VARIANT_NAME_SIZE 6144

struct oph_variant {
    uint32_t combination;
    bool precise, deterministic;
    int64_t extents[OPH_MAX_SPECIALIZED]; /* 0 past the last, and for an absent input's */
    oph_device device;                    /* or all zero, for the CPU */
    /* One for each input of a typed op. With none, the name asks the daemon for the sample. */
    size_t n_types;
    struct oph_input_type types[OPH_MAX_TENSORS];
};

/* Reads TYPES in its one spelling, with no regard to a schema. Gives their number, or -1. */
int oph_input_types_parse(const char *text, struct oph_input_type out_types[OPH_MAX_TENSORS]);
/* Gives the end of the text. */
char *oph_input_types_write(const struct oph_input_type *types, size_t count, char *out_text);
/* Refuses types that no call of the op has, as those of an earlier version may be. */
OPH_MUST_CHECK oph_status oph_variant_check_types(const struct oph_schema *schema,
                                                  const struct oph_variant *variant,
                                                  oph_error *err);
/* As oph_schema_dtype, with what the variant's types settle. */
oph_dtype oph_variant_dtype(const struct oph_schema *schema, const struct oph_variant *variant,
                            size_t index);

/* The name of extents[index], or NULL past the last. */
const char *oph_schema_specialized(const struct oph_schema *schema, size_t index);
/* The one that is built at load, for the first kind of device that the op has. */
struct oph_variant oph_variant_first(const struct oph_schema *schema);
void oph_variant_name(const struct oph_schema *schema, const struct oph_variant *variant,
                      char out_name[OPH_VARIANT_NAME_SIZE]);
bool oph_variant_parse(const struct oph_schema *schema, const char *name,
                       struct oph_variant *out_variant);

/* Attribute values in schema order. Strings and lists are borrowed. */
struct oph_attr_values {
    uint64_t missing; /* a bit for each required attribute that has no value yet */
    size_t n_converted;
    oph_value values[OPH_MAX_ATTRS];
    double converted[256]; /* where a list[float] was given as integers */
};

void oph_attr_values_init(struct oph_attr_values *values, const struct oph_schema *schema);
/* Refuses a misspelt (naming the nearest), mistyped or repeated attribute. */
OPH_MUST_CHECK oph_status oph_attr_values_apply(struct oph_attr_values *values,
                                                const struct oph_schema *schema,
                                                const oph_attr *attrs, size_t n_attrs,
                                                oph_error *err);
/* Refuses when a required attribute has no value. */
OPH_MUST_CHECK oph_status oph_attr_values_check(const struct oph_attr_values *values,
                                                const struct oph_schema *schema, oph_error *err);

/* The candidate that `word` is most likely a misspelling of, or NULL when none is close. */
const char *oph_nearest_word(const char *word, const char *const *candidates, size_t count);

#endif
