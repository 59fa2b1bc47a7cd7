/* A tensor type such as T[..., D], compiled into a flat list of items. Private to protocol/. */
#ifndef OPH_TENSOR_TYPE_H
#define OPH_TENSOR_TYPE_H

#include "protocol/infer.h"
#include "protocol/scanner.h"

#define OPH_MAX_ITEMS (OPH_MAX_RANK + OPH_MAX_RUN_NAMES)

/* The name of a dimension or a run. */
struct oph_symbol {
    char *name; /* as written: "N", "*A" or "..." */
    uint16_t slot;
    uint8_t input;  /* the first that has it */
    bool required;  /* an input that is not optional has it */
    bool has_sum;   /* it comes from a list, and the next slot holds its sum */
    bool varies;    /* the schema uses that sum, so the items may differ in it */
    int8_t bounded; /* its number if the op sets it, and else -1 */
};

enum oph_item_kind {
    OPH_ITEM_NAME,
    OPH_ITEM_FIXED,
    OPH_ITEM_ANY,
    OPH_ITEM_EXPRESSION,
    OPH_ITEM_BOUND, /* K <= expression */
    /* From here on, any number of dimensions. */
    OPH_ITEM_RUN,
    OPH_ITEM_ANY_RUN,
    OPH_ITEM_BROADCAST
};

/* What stands between two commas. */
struct oph_item {
    uint8_t kind;
    bool first;      /* nothing before it fills its slot */
    bool is_bounded; /* it depends on a dimension that the op sets */
    uint16_t slot;   /* in a match; ? and * have the spare one, 0 */
    union {
        int64_t extent;
        struct oph_expression *expression;
        uint64_t inputs; /* a bit for each input to broadcast */
    };
};

struct oph_tensor_type {
    struct oph_item *items;
    uint32_t n_items;
    uint32_t min_rank;
    uint32_t max_spare; /* the most dimensions that its runs can hold */
    oph_dtype dtype;
    int8_t variable;  /* -1 when dtype holds */
    bool first;       /* no tensor before it has the variable */
    bool quick;       /* the quick path can match it */
    int8_t axis_attr; /* -1 without @ */
    uint8_t axis_item;
    bool is_any;     /* a signature or the call gives the dtype */
    bool is_tied;    /* it has the dtype of `model`, whatever the caller wishes */
    bool is_like;    /* it has no dimensions written, and by default those of `model` */
    bool is_bounded; /* some item is */
    uint8_t model;   /* the input that an output takes its defaults from */
    uint32_t format; /* an index into the schema's formats */
    struct oph_expression *count, *capacity;
};

/* Parses the type of the schema's next tensor, and adds an input's new names to the schema. The
 * caller finishes *out_type even after an error. */
OPH_MUST_CHECK oph_status oph_tensor_type_parse(struct oph_schema *schema,
                                                const struct oph_schema_tensor *tensor,
                                                bool is_input, struct oph_tensor_type *out_type,
                                                oph_error *err);
void oph_tensor_type_fini(struct oph_tensor_type *type);

static inline bool oph_item_is_run(const struct oph_item *item)
{
    return item->kind >= OPH_ITEM_RUN;
}

static inline bool oph_item_is_symbol(const struct oph_item *item)
{
    return item->kind == OPH_ITEM_NAME || item->kind == OPH_ITEM_RUN;
}

static inline const struct oph_cell *oph_schema_row(const struct oph_schema *schema, uint32_t row)
{
    return &schema->cells[row * oph_schema_tensor_count(schema)];
}

static inline oph_dtype oph_variable_choice(const struct oph_type_variable *variable,
                                            uint32_t combination)
{
    return variable->choices[combination / variable->stride % variable->n_choices];
}

static inline bool oph_schema_call_brings_dtype(const struct oph_schema *schema, size_t index)
{
    return schema->types[index].is_any && !schema->n_signatures;
}

/* Also refuses a schema that cannot be typed. */
OPH_MUST_CHECK oph_status oph_schema_make_sample(struct oph_schema *schema, oph_error *err);

/* These give NULL or -1 for what the schema lacks. */
const struct oph_symbol *oph_schema_find_symbol(const struct oph_schema *schema, const char *name);
const struct oph_symbol *oph_schema_symbol_at(const struct oph_schema *schema, size_t slot);
int oph_schema_find_variable(const struct oph_schema *schema, const char *name);

/* These refuse an unknown name, and give the nearest. */
OPH_MUST_CHECK oph_status oph_schema_need_dtype(const struct oph_schema *schema, const char *name,
                                                oph_dtype *out_dtype, oph_error *err);
OPH_MUST_CHECK oph_status oph_schema_scan_tensor(const struct oph_schema *schema,
                                                 struct oph_scanner *scanner, size_t *out_index);
OPH_MUST_CHECK oph_status oph_schema_scan_attr(const struct oph_schema *schema,
                                               struct oph_scanner *scanner, oph_attr_type type,
                                               size_t *out_index);

/* Refuses a name that a new tensor or attribute cannot have. */
OPH_MUST_CHECK oph_status oph_schema_check_new_name(const struct oph_schema *schema,
                                                    const char *name, oph_error *err);
/* The index of a format in the schema, to which it is added if it is new. */
OPH_MUST_CHECK oph_status oph_schema_need_format(struct oph_schema *schema, const char *name,
                                                 uint32_t *out_index, oph_error *err);
/* Whether an output that states no format has that of its model. */
bool oph_schema_inherits_format(const struct oph_schema *schema, size_t index);
/* Checks what the long form says of the schema's newest tensor, which is not counted yet. */
OPH_MUST_CHECK oph_status oph_schema_apply_long_form(struct oph_schema *schema, bool is_input,
                                                     oph_error *err);
/* Notes that the tensor can have this dtype, and refuses what its long form cannot do with it. */
OPH_MUST_CHECK oph_status oph_schema_admit_dtype(struct oph_schema *schema, size_t index,
                                                 oph_dtype dtype, oph_error *err);

/* A default in the form of value.h. Each number takes two characters of a declaration or more. */
struct oph_flat {
    size_t size;
    char bytes[OPH_MAX_DECLARATION_BYTES / 2 * sizeof(int64_t)];
};

/* False when there is no room. */
bool oph_flat_add(struct oph_flat *flat, const void *bytes, size_t size);

/* Copies the name, and the default unless it is NULL. */
OPH_MUST_CHECK oph_status oph_schema_append_attr(struct oph_schema *schema, const char *name,
                                                 oph_attr_type type,
                                                 const struct oph_flat *default_value,
                                                 oph_error *err);
OPH_MUST_CHECK oph_status oph_attr_type_parse(const char *name, oph_attr_type *out_type,
                                              oph_error *err);

#endif
