/* infer, check, create and destroy, stateful ops, and scratch memory. */
#include "model.h"

#include <pthread.h>

#define PLUGIN BUILT_OPS("hooks")
#define KEPT_STATES 64

static int64_t tally(const char *what)
{
    WORKS("tally", .attrs = {STR("what", what)});
    return *(int64_t *)results[0]->data;
}

TEST_WAYS(infer_gives_the_shape_of_each_call)
{
    oph_tensor *x = t("float32[2]");
    for (int twice = 0; twice < 2; twice++) {
        GIVES("float32[2,2] 1 2 1 2", "tile", .in = {x});
        GIVES("float32[1,2] 1 2", "tile", .in = {x}, .attrs = {INT("extra", -1)});
        GIVES("float32[1,1] 1", "tile", .in = {t("float32[1]")});
        GIVES("float32[0,0]", "tile", .in = {t("float32[0]")});
    }
    WORKS("tile", .in = {t("float32[300]")});
    HOLDS(view(results[0], 300L * 299, SHAPE(300), NULL), show(t("float32[300]")));
    GIVES("float32[2,2] 1 2 1 2", "tile", .in = {x}, .out = {t("float32[2,2]")});
    REFUSES("\"y\" & 3 & 2", "tile", .in = {x}, .out = {t("float32[3,2]")});
    REFUSES("\"y\" & 1 & 2", "tile", .in = {x}, .out = {t("float32[1,2]")});
    ck_assert_int_eq(tally("tiles"), 10);
}

TEST_WAYS(infer_reads_the_values_that_it_asks_for)
{
    oph_tensor *x = t("float32[6]"), *shape = t("int64[2] 2 3");
    GIVES("float32[2,3] 1 2 3 4 5 6", "reshape", .in = {x, shape});
    memcpy(shape->data, (int64_t[]){6, 1}, 16); /* the same request, with other values */
    GIVES("float32[6,1] 1 2 3 4 5 6", "reshape", .in = {x, shape});
    GIVES("float32[1,6] 1 2 3 4 5 6", "reshape", .in = {x, view(shape, 1, SHAPE(2), STRIDES(-1))});
    GIVES("float32[] 1", "reshape", .in = {t("float32[1,1]"), t("int64[0]")});
    REFUSES("the sizes differ", "reshape", .in = {x, t("int64[1] 7")});
    FAILS("33", "reshape", .in = {x, t("int64[33]")});
    GIVES("(float32[1] 1; float32[0]; float32[4] 2 3 4 5)", "chunks",
          .in = {x, t("int64[3] 1 0 4")});
    FAILS("parts", "chunks", .in = {x, t("int64[4] 1 1 1 1")});
}

TEST_WAYS(a_wrong_answer_from_infer_fails_the_call_before_the_op_runs)
{
    oph_tensor *x = t("float32[2]");
    const char *const hows[] = {"negative", "contrary", "lower", "rank", "no rank"};
    for (size_t i = 0; i < COUNT(hows); i++)
        FAILS("\"y\"", "misinfer", .in = {x}, .attrs = {STR("how", hows[i])});
    REFUSES("\"y\" & out_shape", "misinfer", .in = {x}, .attrs = {STR("how", "silent")});
    FAILS("4", "misinfer", .in = {x}, .attrs = {STR("how", "status")});
    REQUIRE_STATUS(CALL("misinfer", .in = {x}, .attrs = {STR("how", "huge")}), OPH_LIMIT_EXCEEDED,
                   "\"y\"");
    ck_assert_int_eq(tally("tiles"), 0);
    REQUIRE_STATUS(CALL("misinfer", .in = {x}, .attrs = {STR("how", "crash")}), OPH_OP_CRASHED,
                   "misinfer");
    GIVES("float32[1,2] 1 2", "misinfer", .in = {x}, .attrs = {STR("how", "well")});
}

TEST_WAYS(infer_may_copy_a_whole_input_to_an_output)
{
    oph_tensor *x = view(t("float32[6]"), 0, SHAPE(2, 3), STRIDES(1, 2));
    GIVES("float32[2,3] 1 3 5 2 4 6", "take_after", .in = {x}, .attrs = {STR("how", "struct")});
    HOLDS(view(results[0], 0, SHAPE(6), NULL), "float32[6] 1 3 5 2 4 6");
}

TEST_WAYS(infer_cannot_change_a_dtype)
{
    FAILS("\"y\" & float32 & int32", "take_after", .in = {t("float32[2]")},
          .attrs = {STR("how", "dtype")});
}

TEST_WAYS(an_extent_that_infer_leaves_is_unknown_and_not_the_last_calls)
{
    WORKS("take_after", .in = {t("float32[9]")}, .attrs = {STR("how", "well")});
    REFUSES("\"y\" & out_shape", "take_after", .in = {t("float32[2]")},
            .attrs = {STR("how", "rank")});
}

TEST(room_that_infer_does_not_want_takes_no_call_past_the_quota)
{
    START_DAEMON("--plugins", PLUGIN, "--max-shared-memory", "8");
    model_use(test_connect(), 0);
    const int64_t large = 1 << 19;
    oph_tensor *x = t("float32[%ld]", large), *sizes = t("int64[3] 1 1 %ld", large - 2);
    for (int i = 0; i < 3; i++)
        WORKS("chunks", .in = {x, sizes});
    GIVES("float32[0]", "nothing_of", .in = {test_shared(connection, OPH_FLOAT32, SHAPE(1 << 20))});
}

TEST_WAYS(check_runs_before_every_call_and_refuses_with_its_reason)
{
    oph_tensor *x = t("float32[2]");
    for (int64_t i = 0, before = 0; i < 3; i++, before = tally("checks")) {
        WORKS("tile", .in = {x});
        ck_assert_int_gt(tally("checks"), before);
    }
    REFUSES("13 rows are unlucky", "tile", .in = {x}, .attrs = {INT("extra", 11)});
    ck_assert_int_eq(tally("tiles"), 3);

    oph_tensor *value = t("float32[] 9"), *y = t("float32[]");
    GIVES("float32[] 3", "root", .in = {value}, .out = {y});
    *(float *)value->data = -4;
    REFUSES("-4 has no root", "root", .in = {value}, .out = {y});
}

TEST_SOME_WAYS(queued_calls_run_once_and_in_order_while_their_shapes_change, 1)
{
    enum {
        N_CALLS = 300
    };
    struct request *requests = test_memory(N_CALLS * sizeof *requests);
    oph_call *calls[N_CALLS];
    for (int i = 0; i < N_CALLS; i += 2) {
        way = i % 4 ? SHARED : 0;
        requests[i] = (struct request){"tile", .in = {t("float32[%d]", i / 6 % 12 + 1)}};
        requests[i + 1] = (struct request){"tally", .attrs = {STR("what", "tiles")}};
        REQUIRE_OK(start_call(&requests[i], &calls[i]));
        REQUIRE_OK(start_call(&requests[i + 1], &calls[i + 1]));
    }
    for (int i = 0; i < N_CALLS; i += 2) {
        int64_t size = requests[i].in[0]->shape[0];
        REQUIRE_OK(finish_call(&requests[i], calls[i]));
        HOLDS(results[0], show(view(requests[i].in[0], 0, SHAPE(size, size), STRIDES(0, 1))));
        REQUIRE_OK(finish_call(&requests[i + 1], calls[i + 1]));
        HOLDS(results[0], test_format("int64[] %d", i / 2 + 1));
    }
}

TEST_SOME_WAYS(a_queued_call_infers_from_the_values_that_it_was_given, 1)
{
    struct request request = {"reshape", .in = {t("float32[12]"), t("int64[2]")}};
    int64_t *shape = request.in[1]->data;
    oph_call *calls[100];
    for (int i = 0; i < 100; i++) {
        shape[0] = i % 5 + 1;
        shape[1] = 12 / shape[0];
        REQUIRE_OK(start_call(&request, &calls[i]));
    }
    for (int i = 0; i < 100; i++) {
        int rows = i % 5 + 1;
        REQUIRE_STATUS(finish_call(&request, calls[i]), rows == 5 ? OPH_INVALID_ARGUMENT : OPH_OK,
                       "");
        HOLDS(results[0], rows == 5 ? "-" : show(t("float32[%d,%d]", rows, 12 / rows)));
    }
}

static void *tile_many(void *op)
{
    static const float values[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    uint64_t seed = (uint64_t)pthread_self();
    for (int i = 0; i < 200; i++) {
        int64_t size = (int64_t)(test_random(&seed) % COUNT(values)) + 1;
        oph_tensor x = oph_tensor_wrap(values, OPH_FLOAT32, 1, &size), *y = NULL;
        oph_error own;
        REQUIRE(oph_execute(op, INPUTS(&x), &y, 1, NULL, &own) == OPH_OK, "%s", own.message);
        REQUIRE(y->shape[0] == size && ((float *)y->data)[size * size - 1] == (float)size,
                "a call got another's shape");
        oph_tensor_free(y);
    }
    return NULL;
}

TEST_SOME_WAYS(threads_share_an_op_that_infers, 1)
{
    oph_op *op = BIND("tile");
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, tile_many, op), 0);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert_int_eq(tally("tiles"), 800);
}

TEST_WAYS(a_state_is_made_once_for_each_set_of_attributes)
{
    oph_tensor *x = t("float32[]");
    GIVES("int64[2] 0 1", "table", .in = {x});
    GIVES("int64[2] 3 1", "table", .in = {x}, .attrs = {INTS("more", 1, 2)});
    GIVES("int64[2] 4 1", "table", .in = {x}, .attrs = {INTS("more", 1, 3)});
    GIVES("int64[2] 0 2", "table", .in = {x}, .attrs = {INT("start", 0)});
    GIVES("int64[2] 3 2", .op = BIND("table", ATTRS(INTS("more", 1, 2))), .in = {x});
    ck_assert_int_eq(tally("created"), 3);
}

TEST_SOME_WAYS(a_worker_keeps_64_states_and_destroys_the_least_recently_used, 2)
{
    oph_tensor *x = t("float32[]");
    GIVES("int64[2] 0 1", "counter", .in = {x});
    for (int i = 1; i <= 3 * KEPT_STATES; i++) {
        GIVES(test_format("int64[2] %d 1", i), "table", .in = {x}, .attrs = {INT("start", i)});
        GIVES(test_format("int64[2] 0 %d", i), "table", .in = {x});
    }
    ck_assert_int_eq(tally("alive"), KEPT_STATES + 1);
    GIVES("int64[2] 1 1", "table", .in = {x}, .attrs = {INT("start", 1)});
    GIVES("int64[2] 0 2", "counter", .in = {x});
}

TEST_WAYS(a_failure_of_create_fails_the_call_and_is_not_kept)
{
    oph_tensor *x = t("float32[]");
    const char *const names[] = {"table", "counter"};
    for (size_t i = 0; i < COUNT(names); i++) {
        for (int twice = 0; twice < 2; twice++)
            REFUSES("start must not be -1", names[i], .in = {x}, .attrs = {INT("start", -1)});
        FAILS("create", names[i], .in = {x}, .attrs = {INT("start", -2)});
        GIVES("int64[2] 5 1", names[i], .in = {x}, .attrs = {INT("start", 5)});
    }
    ck_assert_int_eq(tally("alive"), 2);
}

TEST_WAYS(each_bound_stateful_op_has_its_own_state)
{
    oph_tensor *x = t("float32[]");
    oph_op *ops[2 * KEPT_STATES];
    for (size_t i = 0; i < COUNT(ops); i++) {
        ops[i] = BIND("counter", ATTRS(INT("start", 7)));
        GIVES("int64[2] 7 1", .op = ops[i], .in = {x});
    }
    way ^= SUBMITTED;
    for (size_t i = 0; i < COUNT(ops); i++)
        GIVES("int64[2] 7 2", .op = ops[i], .in = {x});
    GIVES("int64[2] 7 3", .op = ops[0], .in = {x}, .attrs = {INT("start", 7)});
    REFUSES("state & attributes", .op = ops[0], .in = {x}, .attrs = {INT("start", 8)});
    REFUSES("state & dtype", .op = ops[0], .in = {t("int64[]")});
    GIVES("int64[2] 7 4", .op = ops[0], .in = {x});
}

TEST_SOME_WAYS(a_stateful_ops_state_goes_with_it_but_not_before_its_queued_calls, 1)
{
    struct request request = {.in = {t("float32[]")}};
    for (int i = 0; i < 200; i++) {
        REQUIRE_OK(oph_bind(connection, "counter", NULL, 0, &request.op, &err));
        GIVES("int64[2] 0 1", .op = request.op, .in = {request.in[0]});
        oph_op_free(request.op);
    }
    oph_call *calls[100];
    REQUIRE_OK(oph_bind(connection, "counter", NULL, 0, &request.op, &err));
    for (size_t i = 0; i < COUNT(calls); i++)
        REQUIRE_OK(start_call(&request, &calls[i]));
    oph_op_free(request.op);
    request = (struct request){.name = "counter"};
    for (size_t i = 0; i < COUNT(calls); i++) {
        REQUIRE_OK(finish_call(&request, calls[i]));
        HOLDS(results[0], test_format("int64[2] 0 %zu", i + 1));
    }
    WAIT_UNTIL(tally("alive") == 0);
    ck_assert_int_eq(tally("created"), 201);
}

TEST_WAYS(scratch_has_the_size_that_the_manifest_works_out)
{
    oph_tensor *x = t("float32[3]");
    GIVES("int64[] 12", "workspace", .in = {x});
    GIVES("int64[] 12582912", "workspace", .in = {x}, .attrs = {INT("each", 4 << 20)});
    GIVES("int64[] 0", "workspace", .in = {t("float32[0]")});
    REFUSES("N * each & -3", "workspace", .in = {x}, .attrs = {INT("each", -1)});
    REQUIRE_STATUS(CALL("workspace", .in = {x}, .attrs = {INT("each", INT64_C(1) << 58)}),
                   OPH_LIMIT_EXCEEDED, "scratch");
    GIVES("int64[] 12", "workspace", .in = {x});
}
