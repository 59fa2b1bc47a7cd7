/* A short notation for schemas and calls, so that tests can be tables. */
#ifndef TEST_NOTATION_H
#define TEST_NOTATION_H

#include "protocol/infer.h"
#include "support/test.h"

#define SCHEMA(name) OPH_AUTO(oph_schema_freep) struct oph_schema *name

#define CONVENTION(arguments, result)                                                              \
    (&(struct oph_convention){.args = (arguments), .returns = (result)})

/* Beside those of this example, entries are `row`, `requires`, `scratch` and `specialize`.
 * "type T float32 int8; attr k int = 1; in x T[N]; opt b T[N]; out y T[N]" */
oph_status try_schema(const char *text, struct oph_schema **out_schema, oph_error *err);
struct oph_schema *make_schema(const char *text);

/* `count` copies of `format`, in which %d is the copy's number. */
char *repeat(const char *format, int count);

/* "int8[2,?] - [*] k=3 -> _[4]": inputs and attributes, then what the caller wants. A tensor is
 * float32 unless it says otherwise; _ is no dtype, - is no tensor, ? and * are unknown, and
 * ([2]+[3]) is a list. */
struct call {
    oph_spec specs[OPH_MAX_TENSORS];
    oph_tensor tensors[OPH_MAX_TENSORS];
    const oph_tensor *inputs[OPH_MAX_TENSORS], *wanted[OPH_MAX_TENSORS];
    size_t n_inputs, n_wanted, n_attrs;
    oph_attr attrs[OPH_MAX_ATTRS];
    struct oph_attr_values values;
    struct oph_match match;
};

void parse_call(struct call *call, const char *text);
/* The outputs in the same notation, or the error as "STATUS: MESSAGE". */
char *run_call(struct call *call, const struct oph_schema *schema, bool allow_unknown);
char *infer(const struct oph_schema *schema, const char *call_text, bool allow_unknown);
char *format_spec(const oph_spec *spec);

#endif
