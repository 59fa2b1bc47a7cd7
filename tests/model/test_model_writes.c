/* Mutable, clobbered and in-place tensors, strides, Fortran's order, and outputs that start full.
 */
#include "model.h"

#define PLUGIN BUILT_OPS("writes")

TEST_WAYS(the_caller_sees_what_is_written_to_a_mutable_input)
{
    oph_tensor *total = t("float32[3]"), *x = t("float32[3] 10 20 30");
    for (int i = 0; i < 3; i++)
        GIVES("", "accumulate", .in = {total, x});
    HOLDS(total, "float32[3] 31 62 93");
    HOLDS(x, "float32[3] 10 20 30");
    GIVES("", "accumulate", .in = {t("float32[2,0]"), t("float32[2,0]")});
}

TEST_WAYS(a_read_only_input_is_refused_only_where_it_would_be_written)
{
    oph_tensor *total = t("float32[1]"), *x = t("float32[1]");
    WORKS("accumulate", .in = {total, x}, .read_only = 2);
    REFUSES("total & read-only", "accumulate", .in = {total, x}, .read_only = 1);
    GIVES("float32[1] 2", "drain", .in = {total}, .read_only = 1);
    HOLDS(total, "float32[1] 2");
}

TEST_WAYS(a_clobbered_input_is_a_copy)
{
    for (int size = 2; size < 5000; size *= 40) {
        oph_tensor *x = t("float32[%d,3]", size);
        const char *before = show(x);
        for (int twice = 0; twice < 2; twice++) {
            GIVES(before, "drain", .in = {x});
            GIVES(before, "drain_fortran", .in = {x});
        }
        HOLDS(x, before);
        GIVES(before, "drain", .in = {x}, .out = {x});
    }
}

TEST_WAYS(an_inplace_output_describes_the_callers_own_input)
{
    oph_tensor *base = t("float32[4]"), *odd = view(base, 0, SHAPE(2), STRIDES(2));
    GIVES("float32[2] 11 23", "accumulate_in_place", .in = {odd, t("float32[2] 10 20")});
    ck_assert_ptr_eq(results[0]->data, base->data);
    ck_assert_int_eq(oph_tensor_inplace_input(results[0]), 0);
    HOLDS(base, "float32[4] 11 2 23 4");

    GIVES("float32[2] 11 23 | int64[] 2 | float32[2] 5 6", "swap",
          .in = {odd, t("float32[2] 5 6")});
    ck_assert_int_eq(oph_tensor_inplace_input(results[0]), 1);
    ck_assert_int_eq(oph_tensor_inplace_input(results[1]), -1);
    ck_assert_int_eq(oph_tensor_inplace_input(results[2]), 0);
    REFUSES("\"sum\"", "accumulate_in_place", .in = {odd, t("float32[2]")},
            .out = {t("float32[2]")});
}

TEST_WAYS(written_tensors_may_interleave_but_not_share_an_element)
{
    oph_tensor *base = t("float32[6]");
    oph_tensor *odd = view(base, 0, SHAPE(3), STRIDES(2));
    WORKS("swap", .in = {odd, view(base, 1, SHAPE(3), STRIDES(2))});
    HOLDS(base, "float32[6] 2 1 4 3 6 5");
    WORKS("swap", .in = {view(base, 0, SHAPE(2, 1), STRIDES(3, 1)),
                         view(base, 5, SHAPE(2, 1), STRIDES(-3, 1))});
    HOLDS(base, "float32[6] 5 1 3 4 6 2");
    REFUSES("\"a\" & \"b\"", "swap", .in = {odd, odd});
    REFUSES("\"a\" & \"b\"", "swap", .in = {odd, view(base, 3, SHAPE(3), NULL)});
    REFUSES("\"a\" & overlap", "swap",
            .in = {view(base, 0, SHAPE(3), STRIDES(0)), t("float32[3]")});
    REFUSES("\"x\" & \"y\"", "drain_mutable", .in = {base}, .out = {base});
    HOLDS(base, "float32[6] 5 1 3 4 6 2");
}

TEST_WAYS(an_input_that_overlaps_a_written_tensor_is_read_as_it_was)
{
    const char *const names[] = {"accumulate", "accumulate_strided"};
    for (size_t i = 0; i < COUNT(names); i++) {
        oph_tensor *base = t("float32[4]");
        WORKS(names[i], .in = {view(base, 1, SHAPE(3), NULL), view(base, 0, SHAPE(3), NULL)});
        HOLDS(base, "float32[4] 1 3 5 7");
    }
    oph_tensor *base = t("float32[4]");
    WORKS("copy_strided", .in = {view(base, 3, SHAPE(4), STRIDES(-1))}, .out = {base});
    HOLDS(base, "float32[4] 4 3 2 1");
}

TEST_WAYS(a_strided_input_in_shared_memory_is_not_copied)
{
    oph_tensor *base = test_shared(connection, OPH_FLOAT32, SHAPE(24));
    memcpy(base->data, t("float32[24]")->data, 24 * sizeof(float));
    GIVES("int64[2] 1 6 | float32[2] 3 4", "strides_seen",
          .in = {view(base, 2, SHAPE(3, 4), STRIDES(1, 6))});
    GIVES("int64[2] -6 2 | float32[2] 19 20", "strides_seen",
          .in = {view(base, 18, SHAPE(3, 2), STRIDES(-6, 2))});
    GIVES("int64[2] 0 2 | float32[2] 19 20", "strides_seen",
          .in = {view(base, 18, SHAPE(3, 2), STRIDES(0, 2))});
    GIVES("int64[2] 2 1 | float32[2] 19 20", "strides_seen",
          .in = {view(base, 18, SHAPE(3, 2), NULL)});
}

TEST_WAYS(fortrans_order_puts_the_first_index_fastest)
{
    oph_tensor *x = t("float32[2,3]");
    GIVES("int64[2] 1 2 | float32[2] 1 4", "fortran_seen", .in = {x});
    GIVES("int64[2] 1 2 | float32[2] 1 2", "fortran_seen",
          .in = {view(x, 0, SHAPE(2, 3), STRIDES(1, 2))});
    GIVES("float32[2,3] 1 2 3 4 5 6", "drain_fortran", .in = {x});
    HOLDS(view(results[0], 0, SHAPE(6), NULL), "float32[6] 1 4 2 5 3 6");
    GIVES("float32[2,3] 1 2 3 4 5 6", "drain_fortran", .in = {x},
          .out = {t("float32[2,3] 0 0 0 0 0 0")});
}

/* A view of [rows, rows + 1] in a base that has room for any of these. */
enum layout {
    DENSE,
    TRANSPOSED,
    SLICED,
    REVERSED,
    WITH_BYTE_OFFSET,
    UNALIGNED,
    N_WRITABLE,
    BROADCAST = N_WRITABLE,
    N_LAYOUTS
};

struct placed {
    oph_tensor *base, *tensor;
    float *expected; /* for the whole base, from the view's first byte on */
    int64_t first, strides[2];
    size_t shift_bytes, size_bytes;
};

static struct placed place(enum layout layout, int64_t rows)
{
    int64_t columns = rows + 1, size = rows * columns;
    const int64_t ways[N_LAYOUTS][3] = {[DENSE] = {0, columns, 1},
                                        [TRANSPOSED] = {0, 1, rows},
                                        [SLICED] = {3, 3 * columns, 2},
                                        [REVERSED] = {size, -columns, -1},
                                        [WITH_BYTE_OFFSET] = {5, columns, 1},
                                        [UNALIGNED] = {0, columns, 1},
                                        [BROADCAST] = {2, 0, 1}};
    struct placed made = {.base = t("float32[%ld]", 3 * size + 8),
                          .first = ways[layout][0],
                          .strides = {ways[layout][1], ways[layout][2]},
                          .shift_bytes = layout == UNALIGNED,
                          .size_bytes = (size_t)(3 * size + 7) * sizeof(float)};
    made.expected = memcpy(test_memory(made.size_bytes), made.base->data, made.size_bytes);
    memcpy((char *)made.base->data + made.shift_bytes, made.expected, made.size_bytes);
    made.tensor = view(made.base, made.first, SHAPE(rows, columns), made.strides);
    made.tensor->data = (char *)made.tensor->data + made.shift_bytes;
    if (layout == WITH_BYTE_OFFSET) {
        made.tensor->data = made.base->data;
        made.tensor->byte_offset = (uint64_t)made.first * sizeof(float);
    }
    return made;
}

static float *expected_at(const struct placed *placed, int64_t nth)
{
    int64_t columns = placed->tensor->shape[1];
    return placed->expected + placed->first + nth / columns * placed->strides[0] +
           nth % columns * placed->strides[1];
}

static bool is_as_expected(const struct placed *placed)
{
    return memcmp((char *)placed->base->data + placed->shift_bytes, (char *)placed->expected,
                  placed->size_bytes) == 0;
}

static void try_layouts(const char *name, int64_t rows, enum layout written, enum layout read)
{
    struct placed target = place(written, rows), source = place(read, rows);
    bool adds = strstr(name, "accumulate");
    for (int twice = 0; twice < 2; twice++) {
        if (adds)
            WORKS(name, .in = {target.tensor, source.tensor});
        else
            WORKS(name, .in = {source.tensor}, .out = {target.tensor});
        for (int64_t i = 0; i < oph_size(source.tensor); i++)
            *expected_at(&target, i) =
                *expected_at(&source, i) + (adds ? *expected_at(&target, i) : 0);
        REQUIRE(is_as_expected(&target) && is_as_expected(&source),
                "%s is wrong on %ld rows, from layout %d to layout %d", name, rows, read, written);
    }
}

TEST_WAYS(every_layout_works_in_every_position_and_nothing_beside_it_changes)
{
    const char *const names[] = {
        "accumulate", "accumulate_strided", "accumulate_fortran", "copy_strided",
        "drain",      "drain_fortran"};
    for (size_t i = 0; i < COUNT(names); i++)
        for (int64_t rows = 2; rows <= 11; rows += 9) /* the first fits in the lane */
            for (int pair = 0; pair < N_WRITABLE * N_LAYOUTS; pair++)
                try_layouts(names[i], rows, pair / N_LAYOUTS, pair % N_LAYOUTS);
}

TEST_WAYS(strides_that_overflow_are_refused)
{
    oph_tensor *wild = view(t("float32[4]"), 0, SHAPE(3, 2), STRIDES(INT64_MAX / 2, 1));
    ck_assert_int_ne(CALL("copy_strided", .in = {wild}), OPH_OK);
    REQUIRE_CONTAINS(err.message, "\"x\"");
}

TEST_WAYS(init_fills_an_output_before_every_call)
{
    oph_tensor *x = t("int64[4] 0 2 2 5"), *given = t("int64[6]");
    const char *expected = "int64[3] 1 0 3 | float32[3] -1.5 -1.5 -1.5 | float16[1] 15360 | "
                           "int4[4] 238 238";
    for (int i = 0; i < 3; i++)
        GIVES(expected, "histogram", .in = {x}, .attrs = {INT("bins", 3)});
    for (int i = 0; i < 3; i++)
        GIVES(expected, "histogram", .in = {x}, .attrs = {INT("bins", 3)},
              .out = {view(given, 0, SHAPE(3), STRIDES(2))});
    HOLDS(given, "int64[6] 1 2 0 4 3 6");

    oph_tensor *large = t("int64[1000]");
    for (int i = 0; i < 3; i++) {
        WORKS("histogram", .in = {large}, .attrs = {INT("bins", 1000)}, .out = {i ? large : NULL});
        HOLDS(view(results[0], 0, SHAPE(3), NULL), i < 2 ? "int64[3] 1 1 1" : "int64[3] 0 1000 0");
        HOLDS(view(results[1], 998, SHAPE(2), NULL), "float32[2] -1.5 -1.5");
    }
}

/* Every other one needs a copy of the total, even when that is shared. */
TEST_WAYS(queued_calls_see_what_those_before_them_wrote)
{
    oph_tensor *total = t("float32[2,2] 0 0 0 0"), *ones = t("float32[2,2] 1 1 1 1");
    const struct request requests[] = {
        {"accumulate", .in = {total, ones}},
        {"accumulate_fortran", .in = {total, ones}},
        {"accumulate", .in = {total, ones}},
        {"accumulate", .in = {view(total, 3, SHAPE(2, 2), STRIDES(-2, -1)), ones}},
        {"accumulate", .in = {total, ones}},
        {"drain", .in = {total}}};
    oph_call *calls[20 * COUNT(requests)];
    for (size_t i = 0; i < COUNT(calls); i++)
        REQUIRE_OK(start_call(&requests[i % COUNT(requests)], &calls[i]));
    for (size_t i = 0; i < COUNT(calls); i++)
        REQUIRE_OK(finish_call(&requests[i % COUNT(requests)], calls[i]));
    HOLDS(total, "float32[2,2] 100 100 100 100");
    if (way & SHARED) /* any other input is copied when it is submitted */
        HOLDS(results[0], show(total));
}

TEST(a_view_of_shared_memory_carries_results_from_one_queued_call_to_the_next)
{
    model_start(PLUGIN, SHARED);
    oph_tensor *total = t("float32[4] 0 0 0 0"), *odd = view(total, 0, SHAPE(2), STRIDES(2));
    oph_tensor *even = view(total, 1, SHAPE(2), STRIDES(2));
    const struct request requests[] = {{"accumulate", .in = {total, t("float32[4]")}},
                                       {"copy", .in = {odd}, .out = {even}},
                                       {"copy", .in = {total}}};
    oph_call *calls[40 * COUNT(requests)];
    for (size_t i = 0; i < COUNT(calls); i++)
        REQUIRE_OK(start_call(&requests[i % COUNT(requests)], &calls[i]));
    for (size_t i = 0, round = 1; i < COUNT(calls); i++) {
        REQUIRE_OK(finish_call(&requests[i % COUNT(requests)], calls[i]));
        if (i % COUNT(requests) != 2)
            continue;
        HOLDS(results[0],
              test_format("float32[4] %zu %zu %zu %zu", round, round, 3 * round, 3 * round));
        round++;
    }
}

TEST_WAYS(the_spare_bits_of_a_new_packed_output_are_zero)
{
    GIVES("int4[3] 17 1", "ones4", .attrs = {INT("n", 3)});
    WORKS("ones4", .attrs = {INT("n", 2001)});
    ck_assert_int_eq(((uint8_t *)results[0]->data)[1000], 1);
}

#define BASE_SIZE 600

static oph_tensor *random_view(const oph_tensor *base, int64_t rows, uint64_t *seed)
{
    const int64_t strides[][2] = {{rows, 1}, {1, rows}, {2 * rows, 2}, {-rows, -1}};
    int64_t first = 100 + (int64_t)(test_random(seed) % 300);
    return view(base, first, SHAPE(rows, rows), strides[test_random(seed) % COUNT(strides)]);
}

static float *place_in(float *copy, const oph_tensor *base, const oph_tensor *part, int64_t nth)
{
    return copy + ((float *)part->data - (float *)base->data) +
           nth / part->shape[1] * part->strides[0] + nth % part->shape[1] * part->strides[1];
}

TEST(random_queued_calls_on_views_of_one_tensor_act_as_if_one_by_one)
{
    enum {
        N_CALLS = 1000
    };
    model_start(PLUGIN, SHARED);
    const char *const names[] = {"copy",       "copy_strided",       "drain_fortran",
                                 "accumulate", "accumulate_strided", "accumulate_fortran"};
    oph_tensor *base = t("float32[%d]", BASE_SIZE);
    float expected[BASE_SIZE], read[100];
    memcpy(expected, base->data, sizeof expected);
    struct request *requests = test_memory(N_CALLS * sizeof *requests);
    oph_call *calls[N_CALLS];
    uint64_t seed = 1;
    for (int i = 0; i < N_CALLS; i++) {
        const char *name = names[test_random(&seed) % COUNT(names)];
        int64_t rows = i % 3 ? 3 : 10; /* the first fits in the lane */
        oph_tensor *source = random_view(base, rows, &seed),
                   *target = random_view(base, rows, &seed);
        bool adds = strstr(name, "accumulate");
        for (int64_t k = 0; k < rows * rows; k++)
            read[k] = *place_in(expected, base, source, k) +
                      (adds ? *place_in(expected, base, target, k) : 0);
        for (int64_t k = 0; k < rows * rows; k++)
            *place_in(expected, base, target, k) = read[k];
        requests[i] = adds ? (struct request){name, .in = {target, source}}
                           : (struct request){name, .in = {source}, .out = {target}};
        REQUIRE_OK(start_call(&requests[i], &calls[i]));
    }
    for (int i = N_CALLS; i--;)
        REQUIRE_OK(finish_call(&requests[i], calls[i]));
    for (int i = 0; i < BASE_SIZE; i++)
        REQUIRE(((float *)base->data)[i] == expected[i], "element %d is wrong", i);
}
