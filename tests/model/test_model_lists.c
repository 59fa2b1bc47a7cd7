/* Lists of tensors, optional outputs, broadcasts, and outputs that take after the first input. */
#include "model.h"

#define PLUGIN BUILT_OPS("lists")

static oph_tensor *repeat(const oph_tensor *item, size_t count)
{
    const oph_tensor **items = test_memory(count * sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = item;
    return list_of(items, count);
}

TEST_WAYS(a_list_is_joined_along_any_axis)
{
    oph_tensor *square = t("float32[2,2]");
    GIVES("float32[3,2] 1 2 3 4 8 9", "concat", .in = {LIST(square, t("float32[1,2] 8 9"))});
    GIVES("float32[2,3] 1 2 8 3 4 9", "concat", .attrs = {INT("axis", -1)},
          .in = {LIST(square, t("float32[2,0]"), t("float32[2,1] 8 9"))});
    GIVES("float32[2,2] 1 2 3 4", "concat", .in = {LIST(square)});
    GIVES("float32[4,2] 1 2 3 4 1 3 2 4", "concat",
          .in = {LIST(square, view(square, 0, SHAPE(2, 2), STRIDES(1, 2)))});
    GIVES("int64[2,2] 1 2 5 6", "stack", .in = {LIST(t("int64[2]"), t("int64[2] 5 6"))});
}

TEST_WAYS(a_list_of_large_and_small_items_is_joined_and_split_again)
{
    oph_tensor *whole = t("float32[5000]");
    oph_tensor *parts = LIST(view(whole, 0, SHAPE(3000), NULL), view(whole, 3000, SHAPE(3), NULL),
                             view(whole, 3003, SHAPE(1997), NULL));
    GIVES(show(whole), "concat", .in = {parts});
    GIVES(show(parts), "split", .in = {whole}, .attrs = {INTS("sizes", 3000, 3, 1997)});
}

TEST_WAYS(the_items_of_a_list_must_agree)
{
    oph_tensor *square = t("float32[2,2]");
    REFUSES("xs & 3 & expected", "concat", .in = {LIST(square, t("float32[2,3]"))});
    REFUSES("xs & rank", "concat", .in = {LIST(square, t("float32[2]"))});
    REFUSES("xs & int64 & float32", "stack", .in = {LIST(square, t("int64[2,2]"))});
    REFUSES("xs & 1 & expected", "stack", .in = {LIST(square, t("float32[1,2]"))});
    REFUSES("xs", "concat", .in = {list_of(NULL, 0)});
    REFUSES("xs", "concat", .in = {LIST(square, LIST(square))});
    REFUSES("\"a\" & list", "add", .in = {LIST(square), square});
    REFUSES("axis & 2", "concat", .in = {LIST(square)}, .attrs = {INT("axis", 2)});
}

TEST_WAYS(a_call_takes_up_to_256_tensors)
{
    WORKS("concat", .in = {repeat(t("float32[64]"), OPH_MAX_CALL_TENSORS - 1)});
    ck_assert_int_eq(results[0]->shape[0], 64L * 255);
    for (int64_t i = 0; i < results[0]->shape[0]; i++)
        REQUIRE(((float *)results[0]->data)[i] == (float)(i % 64 + 1), "element %ld is wrong", i);
    REQUIRE_STATUS(CALL("concat", .in = {repeat(t("float32[1]"), OPH_MAX_CALL_TENSORS)}),
                   OPH_LIMIT_EXCEEDED, "256");
    REQUIRE_STATUS(CALL("concat", .in = {repeat(t("float32[1]"), 5000)}), OPH_LIMIT_EXCEEDED,
                   "256");
    REQUIRE_STATUS(CALL("prefixes", .in = {t("float32[256]")}), OPH_LIMIT_EXCEEDED, "256");
    WORKS("prefixes", .in = {t("float32[255]")});
    HOLDS(&oph_tensor_items(results[0])[254], show(t("float32[254]")));
}

TEST_WAYS(a_call_takes_about_2048_dimensions_together)
{
    int64_t shape[OPH_MAX_RANK];
    for (size_t i = 0; i < OPH_MAX_RANK; i++)
        shape[i] = 1;
    oph_tensor *highest = view(t("float32[1] 7"), 0, OPH_MAX_RANK, shape, NULL);
    WORKS("negate_each", .in = {repeat(highest, 30)});
    const oph_tensor *last = &oph_tensor_items(results[0])[29];
    ck_assert(last->ndim == OPH_MAX_RANK && *(float *)last->data == -7);
    REQUIRE_STATUS(CALL("negate_each", .in = {repeat(highest, 31)}), OPH_LIMIT_EXCEEDED, "2048");
    WORKS("negate_each",
          .in = {repeat(view(highest, 0, 5, shape, NULL), OPH_MAX_CALL_TENSORS / 2)});
}

TEST_WAYS(a_list_output_has_the_count_and_shapes_that_its_type_gives)
{
    oph_tensor *x = t("float32[2,3]");
    GIVES("(float32[2,1] 1 4; float32[2,0]; float32[2,2] 2 3 5 6)", "split", .in = {x},
          .attrs = {INTS("sizes", 1, 0, 2), INT("axis", 1)});
    GIVES("(float32[2,3] 1 2 3 4 5 6)", "split", .in = {x}, .attrs = {INTS("sizes", 2)});
    GIVES("(float32[0]; float32[1] 1; float32[2] 1 2)", "prefixes", .in = {t("float32[3]")});
    GIVES("()", "prefixes", .in = {t("float32[0]")});
    GIVES("(float32[2] -1 -2; float32[] -1; float32[1,1] -1)", "negate_each",
          .in = {LIST(t("float32[2]"), t("float32[]"), t("float32[1,1]"))});
    REFUSES("sum(sizes) == N", "split", .in = {x}, .attrs = {INTS("sizes", 1, 2)});
    REFUSES("negative", "split", .in = {x}, .attrs = {INTS("sizes", 3, -1)});
}

TEST_WAYS(a_list_output_can_be_given)
{
    oph_tensor *x = t("float32[3] 7 8 9"), *wide = t("float32[4]"), *one = t("float32[1]");
    oph_tensor *every_other = view(wide, 3, SHAPE(2), STRIDES(-2));
    WORKS("split", .in = {x}, .out = {LIST(one, every_other)}, .attrs = {INTS("sizes", 1, 2)});
    HOLDS(LIST(one, wide), "(float32[1] 7; float32[4] 1 9 3 8)");
    REFUSES("parts & 1 & 2", "split", .in = {x}, .out = {LIST(one)},
            .attrs = {INTS("sizes", 1, 2)});
    REFUSES("parts & 4", "split", .in = {x}, .out = {LIST(one, wide)},
            .attrs = {INTS("sizes", 1, 2)});
    REFUSES("parts", "split", .in = {x}, .out = {LIST(view(wide, 1, SHAPE(1), NULL), every_other)},
            .attrs = {INTS("sizes", 1, 2)});
}

TEST_WAYS(each_item_of_a_mutable_list_is_written)
{
    oph_tensor *small = t("float32[2]"), *large = t("float32[1000]"), *step = t("float32[] 10");
    GIVES("", "add_to_each", .in = {step, LIST(small, view(large, 1, SHAPE(500), STRIDES(2)))});
    HOLDS(small, "float32[2] 11 12");
    HOLDS(view(large, 996, SHAPE(4), NULL), "float32[4] 997 1008 999 1010");
    REFUSES("xs", "add_to_each", .in = {step, LIST(small, large, small)});
    HOLDS(small, "float32[2] 11 12");
}

TEST_WAYS(an_optional_list_is_null_when_absent_or_empty)
{
    oph_tensor *x = t("float32[] 5");
    GIVES("int64[3] -1 -1 -1", "count_items", .in = {NULL});
    GIVES("int64[3] -1 5 3", "count_items", .in = {list_of(NULL, 0), x, LIST(x, x, x)});
    GIVES("int64[3] 3 5 -1", "count_items", .in = {LIST(x, x, x), x});
    GIVES("int64[3] 1 -1 2", "count_items", .in = {LIST(x), NULL, LIST(x, x)});
    GIVES("int64[3] 2 -1 1", "count_items", .in = {LIST(x, x), NULL, LIST(x)});
}

TEST_WAYS(optional_outputs_are_made_unless_they_are_skipped)
{
    oph_tensor *x = t("float32[2] 3 8");
    const char *all = "float32[] 3 | int64[] 111 | (float32[2] 3 8; float32[2] 3 8) | float32[] 8";
    GIVES(all, "extremes", .in = {x});
    GIVES("- | int64[] 1 | - | float32[] 8", "extremes", .in = {x}, .skipped = 5);
    GIVES("float32[] 3 | int64[] 100 | - | -", "extremes", .in = {x}, .skipped = 12);
    GIVES("- | int64[] 0 | - | -", "extremes", .in = {x}, .skipped = 13);
    GIVES(all, "extremes", .in = {x});
    REFUSES("made", "extremes", .in = {x}, .skipped = 2);
    REFUSES("\"y\"", "add", .in = {x, x}, .skipped = 1);
}

TEST_WAYS(shapes_broadcast_as_in_numpy)
{
    oph_tensor *column = t("float32[2,1] 10 20"), *row = t("float32[3]");
    GIVES("float32[2,3] 11 12 13 21 22 23", "add", .in = {column, row});
    GIVES("float32[3] 2 3 4", "add", .in = {t("float32[]"), row});
    GIVES("float32[2,0]", "add", .in = {column, t("float32[0]")});
    REFUSES("\"b\" & 3 & 2", "add", .in = {t("float32[2]"), row});
    REFUSES("\"y\"", "add", .in = {column, row}, .out = {t("float32[3]")});
}

TEST_WAYS(inputs_must_broadcast_even_when_the_output_is_skipped)
{
    GIVES("-", "maybe_add", .in = {t("float32[2,1]"), t("float32[3]")}, .skipped = 1);
    REFUSES("\"b\" & broadcast", "maybe_add", .in = {t("float32[2]"), t("float32[3]")},
            .skipped = 1);
}

TEST_WAYS(a_given_output_has_a_rank_and_a_dtype)
{
    const char *const names[] = {"add", "maybe_add"};
    for (size_t i = 0; i < COUNT(names); i++) {
        oph_tensor *x = t("float32[]"), no_rank = *t("float32[]"), no_dtype = no_rank;
        no_rank.ndim = OPH_UNKNOWN;
        no_dtype.dtype = (oph_dtype){0};
        REFUSES("\"y\" & dtype", names[i], .in = {x, x}, .out = {&no_dtype});
        REFUSES("\"y\" & rank", names[i], .in = {x, x}, .out = {&no_rank});
    }
}

TEST_WAYS(what_an_output_leaves_out_comes_from_the_first_input)
{
    GIVES("int64[1,3] 0 0 0 | bool[1,3] 0 0 0 | int64[2] 0 0", "like_first",
          .in = {t("int64[1,3]")});
    GIVES("float32[] 0 | bool[] 0 | float32[2] 0 0", "like_first", .in = {t("float32[]")});
    oph_spec specs[] = {*spec("float32[2,1]"), *spec("bool[*]"), *spec("float32[2]")};
    GIVES("float32[2,1] 0 0 | bool[1] 0 | float32[2] 0 0", "like_first", .in = {t("float32[1]")},
          .out_specs = specs);
}

TEST_WAYS(a_free_dtype_is_the_callers_or_the_first_inputs_or_the_first_choice)
{
    GIVES("int64[1] 0", "zeros_as", .in = {t("int64[1]")});
    GIVES("int32[1] 0", "zeros_as", .in = {t("uint8[1]")});
    GIVES("int64[1] 0", "zeros_as", .in = {t("uint8[1]")}, .out_specs = spec("int64[*]"));
    GIVES("int32[1] 0", "zeros_as", .in = {t("int64[1]")}, .out = {t("int32[1]")});
    REFUSES("\"y\" & uint8", "zeros_as", .in = {t("uint8[1]")}, .out_specs = spec("uint8[*]"));
}

TEST_WAYS(each_call_brings_the_dtype_of_an_any_tensor)
{
    /* The same bytes and shape under another dtype must not pass for the same call. */
    oph_tensor *x = t("int32[2]"), *y = t("int32[2]");
    GIVES("int32[2] 1 2", "copy_any", .in = {x}, .out = {y});
    x->dtype = y->dtype = OPH_UINT8;
    *(int32_t *)x->data = 0x04030201;
    GIVES("uint8[2] 1 2", "copy_any", .in = {x}, .out = {y});
    ck_assert_int_eq(*(int32_t *)y->data, 0x0201);
    const char *const texts[] = {"float64[2,1] 1 2", "bfloat16[1] 9", "float8_e5m2[3] 1 2 3"};
    for (size_t i = 0; i < COUNT(texts); i++)
        GIVES(texts[i], "copy_any", .in = {t("%s", texts[i])});
    REFUSES("\"x\" & bytes", "copy_any", .in = {STRINGS("a")});
    REFUSES("\"x\" & int4", "copy_any", .in = {t("int4[2]")});
}
