/* What the parts that read a graph's text share. */
#ifndef OPH_GRAPH_READER_H
#define OPH_GRAPH_READER_H

#include "nodes.h"

/* What a name or a number in the text stands for. */
struct oph_operand {
    struct oph_graph_value *value;
    const struct oph_expr *scalar; /* a weak one, where there is no value */
};

struct oph_reader {
    struct oph_graph *graph;
    json_t *names;  /* the number of each one's meaning */
    json_t *marked; /* names that a gradient is taken by */
    struct oph_operand *meanings;
    size_t n_meanings, n_calls;
    json_t *node; /* the one that is being read */
};

/* ---- read.c ---- */

void oph_graph_read_text(struct oph_graph *graph, const char *text);

/* ---- fields.c ---- */

/* `keys` are apart by spaces. */
void oph_read_keys(struct oph_reader *reader, json_t *map, const char *keys);
/* The list under that key, with `least` to `most` items. A missing one is empty. */
json_t *oph_read_list(struct oph_reader *reader, json_t *map, const char *key, size_t least,
                      size_t most);
bool oph_read_flag(struct oph_reader *reader, json_t *map, const char *key, bool missing);
int64_t oph_read_extent(struct oph_reader *reader, json_t *number);
int oph_read_axis(struct oph_reader *reader, json_t *number, int rank);
enum oph_type oph_read_dtype(struct oph_reader *reader, json_t *map);
const char *oph_read_new_name(struct oph_reader *reader, json_t *name);
struct oph_operand oph_read_operand(struct oph_reader *reader, json_t *name);
struct oph_graph_value *oph_read_value(struct oph_reader *reader, json_t *name);
struct oph_graph_value **oph_read_values(struct oph_reader *reader, json_t *names);
/* Requires the extents that `shape` has, where null is any. */
void oph_read_shape(struct oph_reader *reader, json_t *shape, struct oph_graph_value *value);
void oph_read_define(struct oph_reader *reader, json_t *name, struct oph_operand meaning);
/* Gives the node's "outputs" these values. */
void oph_read_results(struct oph_reader *reader, struct oph_graph_value *const *values,
                      size_t count);

/* ---- standard.c ---- */

void oph_read_standard(struct oph_reader *reader, const char *op);

/* ---- calls.c, and what it hands on to ---- */

/* A node that calls an op of the catalogue. Items are tensors: inputs, then outputs, and last
 * each input that it changes and does not return, as it is afterwards. */
struct oph_call_site {
    const struct oph_graph_use *use;
    struct oph_attr_values attrs;
    struct oph_graph_value *items[OPH_MAX_CALL_TENSORS];
    size_t slots[OPH_MAX_CALL_TENSORS];   /* each one's place among the schema's tensors */
    json_t *wishes[OPH_MAX_CALL_TENSORS]; /* an output's dtype and shape, or NULL */
    size_t n_inputs, n_items;
    size_t state; /* from 1, or 0 for none */
};

void oph_read_call(struct oph_reader *reader);
/* The input whose memory that output has, or -1. */
int oph_call_source(const struct oph_call_site *site, size_t item);
/* These fill in the outputs. */
void oph_call_kernel(struct oph_graph *graph, struct oph_call_site *site);
void oph_call_foreign(struct oph_reader *reader, struct oph_call_site *site);

/* Makes a map of a kernel whose every result is computed element by element, and else gives NULL.
 * `kernel` is its node as it would otherwise be. */
struct oph_node *oph_kernel_as_map(struct oph_graph *graph, struct oph_node *kernel);
/* From constants and the graph's own extents alone, or NULL. */
const struct oph_expr *oph_in_extents(const struct oph_expr *expr);

#endif
