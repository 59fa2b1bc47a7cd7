/* Sizes that the op decides: bounded dimensions and `bytes`. */
#include "model.h"

#include <unistd.h>

#define PLUGIN BUILT_OPS("sizes")

TEST_WAYS(outputs_get_the_dimension_that_the_op_sets)
{
    oph_tensor *x = t("float32[4] 5 -1 0 7");
    GIVES("float32[2] 5 7 | int64[2,2] 0 3 2 2", "positives", .in = {x});
    ((float *)x->data)[1] = 6; /* the same request, with another answer */
    GIVES("float32[3] 5 6 7 | int64[2,3] 0 1 3 3 3 3", "positives", .in = {x});
    GIVES("float32[0] | int64[2,0]", "positives", .in = {t("float32[2] 0 0")});
    GIVES("float32[0] | int64[2,0]", "positives", .in = {t("float32[0]")});
    x = t("float32[3000]");
    WORKS("positives", .in = {x});
    HOLDS(results[0], show(x));
    GIVES("float32[2,3] 1 2 3 4 5 6", "grid", .in = {t("int64[2] 2 3")});
    GIVES(show(t("float32[4,4]")), "grid", .in = {t("int64[2] 4 4")});
}

TEST_WAYS(a_loose_bound_costs_only_what_is_used)
{
    for (int i = 0; i < 20; i++)
        GIVES("float32[1,2] 1 2", "grid", .in = {t("int64[2] 1 2")}, .attrs = {INT("most", 8192)});
    const char *status = test_read("/proc/self/status", NULL);
    ck_assert_int_lt(strtol(strstr(status, "RssShmem:") + 9, NULL, 10), 32L * 1024);
    REQUIRE_STATUS(CALL("grid", .in = {t("int64[2]")}, .attrs = {INT("most", INT64_C(1) << 40)}),
                   OPH_LIMIT_EXCEEDED, "\"y\"");
    REFUSES("negative", "grid", .in = {t("int64[2]")}, .attrs = {INT("most", -1)});
}

TEST_WAYS(a_bound_may_be_past_the_machines_memory_but_a_result_may_not)
{
    const int64_t most = 1 << 18; /* 256 GiB */
    for (int i = 0; i < 3; i++)
        GIVES("float32[1,2] 1 2", "grid", .in = {t("int64[2] 1 2")}, .attrs = {INT("most", most)});
    int64_t memory = sysconf(_SC_PHYS_PAGES) * getpagesize();
    REQUIRE_STATUS(CALL("claim", .attrs = {INT("size", memory + 1)}), OPH_LIMIT_EXCEEDED, "");
}

TEST_WAYS(a_dimension_that_only_skipped_outputs_have_need_not_be_set)
{
    oph_tensor *x = t("float32[3]");
    GIVES("float32[1] 1 | - | -", "pick", .in = {x}, .skipped = 6);
    GIVES("- | float32[0] | -", "pick", .in = {x}, .skipped = 5);
    GIVES("- | - | -", "pick", .in = {x}, .skipped = 7);
    FAILS("without setting M", "pick", .in = {x}, .skipped = 2);
}

TEST_WAYS(an_output_whose_size_the_op_decides_cannot_be_given)
{
    REFUSES("values", "positives", .in = {t("float32[2]")}, .out = {t("float32[2]")});
    REFUSES("pairs", "positives", .in = {t("float32[2]")}, .out = {NULL, t("int64[2,2]")});
    REFUSES("repeated", "repeat_each", .in = {STRINGS("a")}, .out = {STRINGS("bb")});
    GIVES("float32[1] 1 | float32[2] 1 2", "misbehave", .in = {t("float32[2]")},
          .out = {NULL, t("float32[2] 0 0")}, .attrs = {STR("how", "first")});
}

TEST_WAYS(a_dimension_that_is_set_badly_or_never_fails_the_call)
{
    for (int size = 3; size <= 3000; size *= 1000) {
        oph_tensor *x = t("float32[%d]", size);
        const int64_t extents[] = {size + 1, -1, INT64_MAX, INT64_MIN + 1, (INT64_C(1) << 32) + 1};
        const char *const hows[] = {"set", "first set", "set last"};
        for (size_t i = 0; i < COUNT(extents) * COUNT(hows); i++)
            FAILS(test_format("K & %ld & %d", extents[i / COUNT(hows)], size), "misbehave",
                  .in = {x},
                  .attrs = {STR("how", hows[i % COUNT(hows)]), INT("k", extents[i / COUNT(hows)])});
        FAILS("K & -9223372036854775808", "misbehave", .in = {x},
              .attrs = {STR("how", "first set last"), INT("k", INT64_MIN)});
        WORKS("misbehave", .in = {x}, .attrs = {STR("how", "first")});
        FAILS("K", "misbehave", .in = {x}, .attrs = {STR("how", "never")});
        FAILS("N", "misbehave", .in = {x}, .attrs = {STR("how", "first fixed")});
        FAILS("", "misbehave", .in = {x}, .attrs = {STR("how", "first nameless")});
        WORKS("misbehave", .in = {x}, .attrs = {STR("how", "first set"), INT("k", size)});
        HOLDS(results[0], show(x));
    }
    FAILS("W & 5 & 4", "grid", .in = {t("int64[2] 1 5")});
}

TEST_WAYS(what_an_op_scribbles_on_its_tensors_never_reaches_the_caller_or_the_next_call)
{
    oph_tensor *x = t("float32[3]");
    oph_attr huge = INT("k", INT64_C(1) << 40);
    for (int twice = 0; twice < 2; twice++)
        GIVES("float32[1] 1 | float32[3] 1 2 3", "misbehave", .in = {x},
              .attrs = {STR("how", "first scribble"), huge});
    /* oph_set_dim works the shapes out again, and so comes upon the damage. */
    FAILS("\"x\"", "misbehave", .in = {x}, .attrs = {STR("how", "scribble last"), huge});
    FAILS("K", "misbehave", .in = {x}, .attrs = {STR("how", "scribble"), INT("k", 2)});
    HOLDS(x, "float32[3] 1 2 3");
}

TEST_WAYS(strings_go_in_and_come_out)
{
    oph_tensor *texts = STRINGS("ab", "", "c", "d");
    GIVES("bytes[4] 'abab' '' 'cc' 'dd'", "repeat_each", .in = {texts});
    ck_assert_uint_eq(oph_tensor_size_bytes(results[0]), 5 * 8 + 8);
    GIVES("bytes[4] 'abababab' '' 'cccc' 'dddd'", "repeat_each", .in = {results[0]});
    GIVES("bytes[2,2] '' '' '' ''", "repeat_each", .in = {view(texts, 0, SHAPE(2, 2), NULL)},
          .attrs = {INT("times", 0)});
    GIVES("bytes[0]", "repeat_each", .in = {strings_of(NULL, 0)});
    GIVES("int64[5] 2 0 1 1 3", "lengths", .in = {LIST(texts, STRINGS("xyz"))});

    oph_tensor *sentence = STRINGS("one two  three ");
    sentence->ndim = 0;
    for (int first = 0; first < 2; first++)
        GIVES("bytes[4] 'one' 'two' '' 'three'", "words", .in = {sentence},
              .attrs = {BOOL("count_first", first)});
}

TEST_WAYS(long_strings_keep_every_byte)
{
    const size_t size = 1 << 20;
    oph_tensor *texts = STRINGS("a", memset(test_memory(size), 'x', size));
    oph_bytes_chars(texts)[size / 2] = 0;
    WORKS("repeat_each", .in = {texts}, .attrs = {INT("times", 17)});
    size_t got;
    const char *chars = oph_bytes_get(results[0], 1, &got);
    ck_assert_uint_eq(got, 17 * size);
    ck_assert_mem_eq(chars + 16 * size, oph_bytes_chars(texts) + 1, size);
    FAILS("capacity", "repeat_each", .in = {texts}, .attrs = {INT("times", 21)});
}

TEST_WAYS(capacity_bounds_the_characters)
{
    GIVES("bytes[2] 'abcabc' 'dd'", "repeat_within", .in = {STRINGS("abc", "d")});
    FAILS("capacity & 8", "repeat_within", .in = {STRINGS("ab", "c")}, .attrs = {INT("times", 3)});
}

TEST_WAYS(an_input_with_bad_offsets_is_refused)
{
    const int64_t offsets[][3] = {{1, 2, 4}, {0, 5, 4}, {0, -1, 4}, {0, 2, -4}, {-8, 2, 4}};
    for (size_t i = 0; i < COUNT(offsets); i++) {
        oph_tensor *texts = STRINGS("ab", "cd");
        WORKS("repeat_each", .in = {texts});
        memcpy(texts->data, offsets[i], sizeof offsets[i]);
        REFUSES("texts & offset", "repeat_each", .in = {texts});
    }
    oph_tensor *texts = STRINGS("ab", "cd", "e", "f");
    REFUSES("texts", "repeat_each", .in = {view(texts, 0, SHAPE(2, 2), STRIDES(1, 2))});
    ((int64_t *)texts->data)[4] = INT64_MAX;
    ck_assert_int_ne(CALL("repeat_each", .in = {texts}), OPH_OK);
    REQUIRE_CONTAINS(err.message, "texts");
}

TEST_WAYS(an_output_with_bad_offsets_fails_the_call)
{
    GIVES("bytes[2] 'xxx' 'xxxxx'", "miswrite", .in = {t("int64[3] 0 3 8")});
    const char *const offsets[] = {"0 3 9", "0 9 8", "1 3 8", "0 -1 8", "0 3 1e18", "0 3 -1e18"};
    for (size_t i = 0; i < COUNT(offsets); i++)
        FAILS("texts", "miswrite", .in = {t("int64[3] %s", offsets[i])});
    WORKS("miswrite", .in = {t("int64[3] 0 3 8")});
    FAILS("texts", "miswrite", .in = {t("int64[3]")}, .attrs = {STR("how", "stop")});
    FAILS("out of order", "miswrite", .in = {t("int64[3]")}, .attrs = {STR("how", "skip")});
}

TEST_SOME_WAYS(each_queued_call_has_its_own_size, 1)
{
    struct request *requests = test_memory(150 * sizeof *requests);
    oph_call *calls[150];
    for (int i = 0; i < 150; i++) {
        requests[i] = (struct request){"grid", .in = {t("int64[2] %d %d", i % 6, i % 5)}};
        REQUIRE_OK(start_call(&requests[i], &calls[i]));
    }
    for (int i = 150; i--;) {
        REQUIRE_STATUS(finish_call(&requests[i], calls[i]), i % 6 > 4 ? OPH_OP_FAILED : OPH_OK, "");
        HOLDS(results[0], i % 6 > 4 ? "-" : show(t("float32[%d,%d]", i % 6, i % 5)));
    }
}
