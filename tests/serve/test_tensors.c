/* Tensors of every layout and edge size, in every position, in ordinary and in shared memory. */
#include "support/daemon.h"

#include <sys/mman.h>

#define ARENA_BYTES (1 << 20)
#define MAX_RANK 4

static oph_error err;

struct view {
    oph_tensor tensor;
    int64_t strides[MAX_RANK];
};

/* Any order of dimensions, with gaps, reversed, and for an input also broadcast. */
static void make_view(struct view *view, char *arena, oph_dtype dtype, int32_t ndim, int64_t *shape,
                      bool may_repeat, uint64_t *seed)
{
    int32_t order[MAX_RANK] = {3, 2, 1, 0}, *used = order + MAX_RANK - ndim;
    bool dense = test_random(seed) % 3 == 0;
    for (int32_t i = ndim - 1; i > 0 && !dense; i--) {
        int32_t other = (int32_t)(test_random(seed) % (uint64_t)(i + 1)), held = used[i];
        used[i] = used[other];
        used[other] = held;
    }
    int64_t size = dtype.bits / 8, step = 1, first = 0;
    for (int32_t i = 0; i < ndim; i++) {
        int32_t at = used[i];
        uint64_t kind = dense ? 0 : test_random(seed) % 6;
        step *= kind == 3 ? 2 : 1;
        view->strides[at] = kind == 4 ? -step : kind == 5 && may_repeat ? 0 : step;
        first += kind == 4 && shape[at] ? step * (shape[at] - 1) : 0;
        step *= shape[at] ?: 1;
    }
    uint64_t offset = test_random(seed) % 4 ? 16 * (test_random(seed) % 8) : test_random(seed) % 64;
    view->tensor = oph_tensor_wrap(arena + first * size, dtype, ndim, shape);
    view->tensor.byte_offset = offset;
    view->tensor.strides = dense && test_random(seed) % 2 ? NULL : view->strides;
}

static size_t offset_of(const struct view *view, const char *arena, int64_t index)
{
    const oph_tensor *tensor = &view->tensor;
    int64_t offset = 0;
    for (int32_t i = tensor->ndim; i-- > 0; index /= tensor->shape[i])
        offset += index % tensor->shape[i] * view->strides[i];
    return (size_t)((char *)tensor->data - arena + offset * (tensor->dtype.bits / 8)) +
           tensor->byte_offset;
}

static oph_status call(oph_op *op, const oph_tensor *x, oph_tensor **y, bool submit)
{
    oph_call *pending;
    if (!submit)
        return oph_execute(op, &x, 1, y, 1, NULL, &err);
    return oph_submit(op, &x, 1, y, 1, NULL, &pending, &err) ?: oph_wait(pending, y, &err);
}

/* The whole arena is compared, so every byte around the output is a guard. */
TEST_EACH(any_layout_gives_the_plain_answer, 2)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *op = test_bind(connection, "reverse");
    static char ordinary[2][ARENA_BYTES], expected[ARENA_BYTES], noise[ARENA_BYTES];
    char *arenas[] = {ordinary[0], ordinary[1],
                      test_shared(connection, OPH_UINT8, SHAPE(ARENA_BYTES))->data,
                      test_shared(connection, OPH_UINT8, SHAPE(ARENA_BYTES))->data};
    const oph_dtype dtypes[] = {OPH_UINT8, OPH_INT16, OPH_FLOAT32, OPH_INT64, OPH_COMPLEX128};
    uint64_t seed = 7 + (uint64_t)_i;
    for (size_t i = 0; i < ARENA_BYTES; i++)
        noise[i] = (char)test_random(&seed);

    for (int round = 0; round < 1500; round++) {
        oph_dtype dtype = dtypes[test_random(&seed) % COUNT(dtypes)];
        int32_t ndim = (int32_t)(test_random(&seed) % (MAX_RANK + 1));
        int64_t shape[MAX_RANK];
        for (int32_t i = 0; i < ndim; i++)
            shape[i] = (int64_t)(test_random(&seed) % (ndim <= 2 ? 70 : 7));
        size_t size = dtype.bits / 8, extent = ARENA_BYTES / 2;
        char *from = arenas[test_random(&seed) % 4], *to = arenas[test_random(&seed) % 4];
        memcpy(to, noise + 1, extent);
        memcpy(from, noise + round, extent); /* a quarter of the time, they overlap */
        struct view x, y;
        make_view(&x, from, dtype, ndim, shape, true, &seed);
        make_view(&y, to, dtype, ndim, shape, false, &seed);
        memcpy(expected, to, extent);
        for (int64_t count = oph_size(&x.tensor), i = 0; i < count; i++)
            memcpy(expected + offset_of(&y, to, i), from + offset_of(&x, from, count - 1 - i),
                   size);

        REQUIRE_OK(call(op, &x.tensor, &(oph_tensor *){&y.tensor}, _i));
        REQUIRE(memcmp(to, expected, extent) == 0, "round %d gave wrong bytes", round);
    }
}

/* A repeated call takes a short cut, so each call here differs from the last in at most one way. */
TEST(a_call_that_is_nearly_the_last_one_gets_its_own_answer)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *op = test_bind(connection, "reverse");
    static char ordinary[1024], expected[256];
    char *shared = test_shared(connection, OPH_UINT8, SHAPE(1024))->data;
    char *places[] = {ordinary, shared, ordinary + 512, shared + 8, shared + 512, NULL};
    const oph_dtype dtypes[] = {OPH_INT16, OPH_FLOAT32, OPH_INT64};
    enum {
        FROM,
        TO,
        DTYPE,
        RANK,
        ROWS,
        TRANSPOSED,
        OFFSET,
        N_WAYS
    };
    const uint64_t n_choices[N_WAYS] = {5, 6, 3, 3, 4, 2, 2};
    uint64_t seed = 11, way[N_WAYS] = {0};
    for (int round = 0; round < 20000; round++) {
        size_t changed = test_random(&seed) % (N_WAYS + 3);
        if (changed < N_WAYS)
            way[changed] = test_random(&seed) % n_choices[changed];
        char *from = places[way[FROM]], *to = places[way[TO]];
        int64_t shape[] = {(int64_t)way[ROWS], 3};
        struct view x = {oph_tensor_wrap(from, dtypes[way[DTYPE]], (int32_t)way[RANK], shape),
                         {way[RANK] == 2 ? 3 : 1, 1}};
        if (way[TRANSPOSED])
            memcpy(x.strides, (int64_t[]){2, 8}, sizeof(int64_t[2]));
        x.tensor.strides = x.strides;
        x.tensor.byte_offset = way[OFFSET] * 8;
        for (size_t i = 0; i < 256; i++)
            from[i] = (char)test_random(&seed);
        size_t size = x.tensor.dtype.bits / 8, count = (size_t)oph_size(&x.tensor);
        for (size_t i = 0; i < count; i++)
            memcpy(expected + i * size, from + offset_of(&x, from, (int64_t)(count - 1 - i)), size);

        oph_tensor given = oph_tensor_wrap(to, x.tensor.dtype, x.tensor.ndim, shape);
        oph_tensor *y = to ? &given : NULL;
        REQUIRE_OK(call(op, &x.tensor, &y, false));
        REQUIRE((size_t)oph_size(y) == count && y->ndim == x.tensor.ndim &&
                    memcmp(y->data, expected, count * size) == 0,
                "round %d gave a wrong result", round);
        oph_tensor_free(to ? NULL : y);
    }
}

TEST(a_repeated_call_follows_its_tensor_into_a_new_region)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *op = test_bind(connection, "count");
    for (int64_t round = 1; round <= 5; round++) {
        oph_tensor *x, *y = NULL;
        REQUIRE_OK(oph_tensor_new(connection, OPH_INT64, 0, NULL, &x, &err));
        *(int64_t *)x->data = round;
        REQUIRE_OK(call(op, x, &y, false));
        ck_assert_int_eq(*(int64_t *)y->data, round * (round + 1) / 2);
        oph_tensor_free(x);
        oph_tensor_free(y);
        oph_trim(
            connection); /* the next region gets the same number, and mostly the same address */
    }
}

TEST(an_op_that_spoils_its_arguments_gets_them_anew)
{
    oph_op *op = test_bind(test_connect_private(TEST_OPS), "scribble");
    for (int64_t i = 0; i < 5; i++)
        ck_assert_int_eq(test_result(op, i), i);
}

TEST_EACH(outputs_that_overlap_are_refused, 2)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *op = test_bind(connection, "two");
    float ordinary[16] = {0};
    float *memory = _i ? test_shared(connection, OPH_FLOAT32, SHAPE(16))->data : ordinary;
    oph_tensor x = oph_tensor_wrap(ordinary + 8, OPH_FLOAT32, SHAPE(4));
    oph_tensor a = oph_tensor_wrap(memory, OPH_FLOAT32, SHAPE(4)), b = a, *outputs[] = {&a, &b};
    b.data = memory + 3;
    REQUIRE_ERROR(oph_execute(op, INPUTS(&x), outputs, 2, NULL, &err), OPH_INVALID_ARGUMENT,
                  "\"a\" and \"b\" overlap");
    oph_call *pending;
    REQUIRE_ERROR(oph_submit(op, INPUTS(&x), outputs, 2, NULL, &pending, &err),
                  OPH_INVALID_ARGUMENT, "\"a\" and \"b\" overlap");
    b.data = memory + 4;
    REQUIRE_OK(oph_execute(op, INPUTS(&x), outputs, 2, NULL, &err));
    a.strides = (int64_t[]){0};
    REQUIRE_ERROR(oph_execute(op, INPUTS(&x), outputs, 2, NULL, &err), OPH_INVALID_ARGUMENT,
                  "elements of output \"a\" overlap");
}

TEST_EACH(edge_shapes_keep_rank_dtype_and_values, 2)
{
    oph_op *op = test_bind(test_connect_private(TEST_OPS), "reverse");
    bool values[] = {true, false};
    int64_t ones[OPH_MAX_RANK + 1];
    for (size_t i = 0; i < COUNT(ones); i++)
        ones[i] = i ? 1 : 2;
    const oph_tensor cases[] = {oph_tensor_wrap(values, OPH_BOOL, 0, NULL),
                                oph_tensor_wrap(NULL, OPH_BOOL, SHAPE(0)),
                                oph_tensor_wrap(NULL, OPH_FLOAT32, SHAPE(2, 0)),
                                oph_tensor_wrap(values, OPH_BOOL, OPH_MAX_RANK, ones)};
    for (const oph_tensor *x = cases; x < cases + COUNT(cases); x++) {
        oph_tensor *y = NULL;
        REQUIRE_OK(call(op, x, &y, _i));
        ck_assert_int_eq(y->ndim, x->ndim);
        ck_assert_str_eq(oph_dtype_name(y->dtype), oph_dtype_name(x->dtype));
        for (int32_t i = 0; i < x->ndim; i++)
            ck_assert_int_eq(y->shape[i], x->shape[i]);
        ck_assert(!oph_size(x) || ((bool *)y->data)[oph_size(x) - 1]);
        oph_tensor_free(y);
    }
    oph_tensor deep = oph_tensor_wrap(values, OPH_BOOL, OPH_MAX_RANK + 1, ones), *y = NULL;
    REQUIRE_ERROR(call(op, &deep, &y, _i), OPH_LIMIT_EXCEEDED, "32");
}

TEST_EACH(sizes_past_the_limits_are_refused, 2)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *op = test_bind(connection, "reverse");
    int64_t one = 1, huge = INT64_C(1) << 31;
    oph_tensor x = oph_tensor_wrap(&one, OPH_INT64, SHAPE(huge, huge)), *y = NULL;
    x.strides = (int64_t[]){0, 0};
    REQUIRE_ERROR(call(op, &x, &y, _i), OPH_LIMIT_EXCEEDED, "64 bits");
    x.shape[1] = 1 << 20;
    REQUIRE_ERROR(call(op, &x, &y, _i), OPH_LIMIT_EXCEEDED, "this machine's memory");
    x.shape[1] = -1;
    REQUIRE_ERROR(call(op, &x, &y, _i), OPH_INVALID_ARGUMENT, "-1");

    REQUIRE_ERROR(oph_tensor_new(connection, OPH_INT64, SHAPE(huge, huge), &y, &err),
                  OPH_LIMIT_EXCEEDED, "64 bits");
    REQUIRE_ERROR(oph_tensor_new(connection, OPH_UINT8, SHAPE(huge, huge), &y, &err),
                  OPH_LIMIT_EXCEEDED, "this machine's memory");
    REQUIRE_ERROR(oph_tensor_new(connection, OPH_UINT8, SHAPE(-2), &y, &err), OPH_INVALID_ARGUMENT,
                  "negative");
    REQUIRE_ERROR(oph_tensor_new(connection, OPH_DTYPE(9, 7), SHAPE(2), &y, &err),
                  OPH_INVALID_ARGUMENT, "no dtype");
}

TEST(more_than_two_to_the_31_elements)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    int64_t count = (INT64_C(1) << 31) + 16;
    oph_tensor *x = test_shared(connection, OPH_UINT8, 1, &count), *outputs[3] = {0};
    ((uint8_t *)x->data)[0] = 11;
    ((uint8_t *)x->data)[count - 1] = 22;
    REQUIRE_OK(oph_execute(test_bind(connection, "ends"), INPUTS(x), outputs, 3, NULL, &err));
    ck_assert(*(uint8_t *)outputs[0]->data == 11 && *(uint8_t *)outputs[1]->data == 22);
    ck_assert_int_eq(*(int64_t *)outputs[2]->data, count);
    for (size_t i = 0; i < COUNT(outputs); i++)
        oph_tensor_free(outputs[i]);
}

TEST(an_input_may_be_read_only)
{
    oph_op *op = test_bind(test_connect_private(TEST_OPS), "reverse");
    int64_t *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page[0] = 9;
    ck_assert_int_eq(mprotect(page, 4096, PROT_READ), 0);
    oph_tensor x = oph_tensor_wrap(page, OPH_INT64, SHAPE(512)), *y = NULL;
    REQUIRE_OK(call(op, &x, &y, false));
    ck_assert_int_eq(((int64_t *)y->data)[511], 9);
    oph_tensor_free(y);
}
