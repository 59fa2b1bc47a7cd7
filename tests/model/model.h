/* Calls in a short notation. A tensor is written `float32[2,2] 1 2 3 4` or `bytes[2] 'a' 'bc'`, a
 * list `(A; B)` and an absent one `-`; a call's outputs are joined by ` | `. */
#ifndef TEST_MODEL_H
#define TEST_MODEL_H

#include "support/daemon.h"

#define BUILT_OPS(name) TEST_BUILD_DIR "/tests/model/ops/" name

/* A way is a sum of these. */
enum {
    SUBMITTED = 1,
    SHARED = 2,
    N_WAYS = 4
};

extern oph_error err;
extern oph_connection *connection;
extern int way;

void model_use(oph_connection *chosen, int chosen_way);
/* The same, with a private daemon. */
void model_start(const char *plugins, int chosen_way);

/* Runs the body on the plugin PLUGIN, by oph_execute and by oph_submit, with the test's tensors in
 * private and in shared memory. */
#define TEST_WAYS(name) TEST_SOME_WAYS(name, N_WAYS)
#define TEST_SOME_WAYS(name, count)                                                                \
    static void name##_in_one_way(void);                                                           \
    TEST_EACH(name, count)                                                                         \
    {                                                                                              \
        model_start(PLUGIN, _i);                                                                   \
        name##_in_one_way();                                                                       \
    }                                                                                              \
    static void name##_in_one_way(void)

/* ---- Tensors. They last until the test ends, and lie between guard bytes. ---- */

/* With no values, the elements count up from 1. A dtype of 8 bits or fewer is written as bytes. */
__attribute__((format(printf, 1, 2))) oph_tensor *t(const char *format, ...);
oph_tensor *strings_of(const char *const *texts, size_t count);
#define STRINGS(...)                                                                               \
    strings_of((const char *[]){__VA_ARGS__}, COUNT(((const char *[]){__VA_ARGS__})))
oph_tensor *list_of(const oph_tensor *const *items, size_t count);
#define LIST(...) list_of(INPUTS(__VA_ARGS__))
/* first and strides count elements. */
oph_tensor *view(const oph_tensor *base, int64_t first, int32_t ndim, const int64_t *shape,
                 const int64_t *strides);
#define STRIDES(...) ((int64_t[]){__VA_ARGS__})
char *show(const oph_tensor *tensor);
void require_guards(void);
/* Zeroed, and lasts until the test ends. */
void *test_memory(size_t size_bytes);

/* `float32[2,?]`, `float32[*]` or `float32[2] NHWC`. */
oph_spec *spec(const char *text);
char *show_spec(const oph_spec *described);

/* ---- Attributes ---- */

#define ARRAY(type, ...) (type[]){__VA_ARGS__}, COUNT(((type[]){__VA_ARGS__}))
#define BOOL(name, x) ((oph_attr){name, OPH_ATTR_BOOL, {.b = (x)}})
#define INT(name, x) ((oph_attr){name, OPH_ATTR_INT, {.i = (x)}})
#define FLOAT(name, x) ((oph_attr){name, OPH_ATTR_FLOAT, {.f = (x)}})
#define STR(name, x) ((oph_attr){name, OPH_ATTR_STR, {.s = (x)}})
#define BOOLS(name, ...)                                                                           \
    ((oph_attr){name, OPH_ATTR_BOOL_LIST, {.bools = {ARRAY(bool, __VA_ARGS__)}}})
#define INTS(name, ...)                                                                            \
    ((oph_attr){name, OPH_ATTR_INT_LIST, {.ints = {ARRAY(int64_t, __VA_ARGS__)}}})
#define FLOATS(name, ...)                                                                          \
    ((oph_attr){name, OPH_ATTR_FLOAT_LIST, {.floats = {ARRAY(double, __VA_ARGS__)}}})
#define STRS(name, ...)                                                                            \
    ((oph_attr){name, OPH_ATTR_STR_LIST, {.strs = {ARRAY(const char *, __VA_ARGS__)}}})
#define NO_INTS(name) ((oph_attr){name, OPH_ATTR_INT_LIST, {.ints = {NULL, 0}}})

/* ---- Calls ---- */

#define MOST 8

struct request {
    const char *name; /* bound at its first use, unless there is an `op` */
    oph_op *op;
    const oph_tensor *in[MOST];
    oph_tensor *out[MOST];
    oph_attr attrs[MOST + 1];
    const oph_spec *out_specs;
    uint64_t read_only, skipped;
};

/* The outputs of the last call, which the next one frees. */
extern oph_tensor *results[MOST];

oph_status call(const struct request *request);
/* The two halves of a submitted call. The request lasts until it is finished. */
oph_status start_call(const struct request *request, oph_call **out_call);
oph_status finish_call(const struct request *request, oph_call *started);
char *show_results(void);

/* Lasts until the test ends. */
oph_op *bind_with(const oph_bind_options *options);
#define BIND(...) bind_with(OPH_BIND_OPTIONS(.name = __VA_ARGS__))
#define ATTRS(...) .attrs = (oph_attr[]){__VA_ARGS__}, .n_attrs = COUNT(((oph_attr[]){__VA_ARGS__}))

void require_text(const char *file, int line, const char *got, const char *expected);
/* parts are joined by " & ". */
void require_status(const char *file, int line, oph_status got, oph_status expected,
                    const char *parts);
#define REQUIRE_TEXT(got, expected) require_text(__FILE__, __LINE__, got, expected)
#define REQUIRE_STATUS(got, expected, parts)                                                       \
    require_status(__FILE__, __LINE__, got, expected, parts)

#define CALL(...) call(&(struct request){__VA_ARGS__})
#define WORKS(...) REQUIRE_STATUS(CALL(__VA_ARGS__), OPH_OK, "")
#define GIVES(expected, ...) (WORKS(__VA_ARGS__), REQUIRE_TEXT(show_results(), expected))
#define REFUSES(parts, ...) REQUIRE_STATUS(CALL(__VA_ARGS__), OPH_INVALID_ARGUMENT, parts)
#define FAILS(parts, ...) REQUIRE_STATUS(CALL(__VA_ARGS__), OPH_OP_FAILED, parts)
#define HOLDS(tensor, expected) REQUIRE_TEXT(show(tensor), expected)

#endif
