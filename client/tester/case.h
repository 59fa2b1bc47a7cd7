/* A case is one call of an op, with all that it takes. */
#ifndef OPH_TESTER_CASE_H
#define OPH_TESTER_CASE_H

#include "protocol/schema.h"

#include <ophost/ophost.h>

/* What stands for one of a schema's tensors. It owns its items, which are dense and row-major. */
struct oph_argument {
    bool is_present;
    oph_tensor *items;
    size_t count;
};

/* By their places in the schema. All zero is empty. */
struct oph_tensors {
    struct oph_argument at[OPH_MAX_TENSORS];
};

/* Appends a zeroed item, with room for n_chars if it is `bytes`. */
OPH_MUST_CHECK oph_status oph_argument_add(struct oph_argument *argument, const oph_spec *spec,
                                           size_t n_chars, oph_error *err);
/* Appends an item of strings, which starts over with the first text when they run out. */
OPH_MUST_CHECK oph_status oph_argument_add_strings(struct oph_argument *argument,
                                                   const oph_spec *spec,
                                                   const msgpack_object_str *texts, size_t n_texts,
                                                   oph_error *err);
/* As a call takes it: NULL, its one item, or the list, which is put into `room`. */
const oph_tensor *oph_argument_view(const struct oph_argument *argument,
                                    const struct oph_schema_tensor *declared, oph_tensor *room);
void oph_tensors_fini(struct oph_tensors *tensors);
#define OPH_TENSORS(name) OPH_AUTO(oph_tensors_fini) struct oph_tensors name = {0}

/* All zero, apart from the schema, has no inputs and no attributes. */
struct oph_case {
    const struct oph_schema *schema;
    struct oph_tensors inputs;
    oph_spec out_specs[OPH_MAX_TENSORS];
    bool has_out_specs;
    oph_attr attrs[OPH_MAX_ATTRS];
    size_t n_attrs;
    struct oph_schema *holder; /* of the attributes' values */
};

/* declaration is "TYPE = VALUE". Borrows the name. */
OPH_MUST_CHECK oph_status oph_case_add_attr(struct oph_case *test, const char *name,
                                            const char *declaration, oph_error *err);
/* What the caller wishes of an output. It starts out open. */
oph_spec *oph_case_out_spec(struct oph_case *test, size_t output);
void oph_case_fini(struct oph_case *test);
/* NOLINTNEXTLINE(bugprone-macro-parentheses): name is a name to declare */
#define OPH_CASE(name, of) OPH_AUTO(oph_case_fini) struct oph_case name = {.schema = (of)}

/* Where and how a case runs. */
struct oph_way {
    oph_connection *connection;
    const char *device;
    bool deterministic;
};

/* Binds the op anew, so a stateful one starts afresh. The results are the outputs, and what the
 * mutable inputs have become; the case stays as it is. */
OPH_MUST_CHECK oph_status oph_case_run(const struct oph_case *test, struct oph_way way,
                                       struct oph_tensors *results, oph_error *err);

#endif
