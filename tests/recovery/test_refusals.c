/* Plugins that will not build or load are refused with the cause, and others go on serving. */
#include "scene.h"

#define BAD_OP "ops:\n  bad: " SCALAR_SCHEMA "\n"
#define WITH_CONSTRUCTOR(body)                                                                     \
    "code: |\n  #include <ophost/op.h>\n  #include <stdlib.h>\n  #include <unistd.h>\n"            \
    "  __attribute__((constructor)) static void start(void) { " body " }\n"                        \
    "  int bad(oph_context *ctx, const oph_tensor *x, oph_tensor *y) { return 0; }\n" BAD_OP

static const struct {
    const char *manifest, *cause;
} faults[] = {
    {"code: this is not C\n" BAD_OP, "this is not C"},
    {"library: libnowhere.so.7\n" BAD_OP, "libnowhere.so.7"},
    {"library: libm.so.6\n" BAD_OP, "has no function \"bad\""},
    {WITH_CONSTRUCTOR("void absent(void); absent();"), "absent"},
    {WITH_CONSTRUCTOR("abort();"), "SIGABRT"},
    {WITH_CONSTRUCTOR("exit(0);"), "exited with status 0"},
    {WITH_CONSTRUCTOR("for (;;) pause();"), "loading the op took over 2 s"},
};

TEST_EACH(a_fault_is_refused_at_the_first_load_and_in_an_edit, COUNT(faults))
{
    save("ops/bad/ophost.yaml", faults[_i].manifest);
    struct scene scene = START_SCENE(EXECUTE, "--load-timeout", "2", NULL);
    struct caller tally = scene_caller(&scene, "tally");
    oph_op *op;
    oph_error err;
    REQUIRE_ERROR(oph_bind(scene.connection, "bad", NULL, 0, &op, &err), OPH_BUILD_ERROR,
                  faults[_i].cause);
    ck_assert_str_eq(text_of(plugin_status(scene.connection, "bad"), "state"), "failed");
    await_log(faults[_i].cause);
    WAIT_UNTIL(is_ready(scene.connection));
    ck_assert_int_eq(call_for_number(&tally, 0), 1);

    save("ops/bad/ophost.yaml", op_manifest("bad", "2"));
    struct caller bad = caller_new(scene.connection, "bad", SUBMIT, NULL);
    ck_assert_int_eq(call_for_number(&bad, 0), 2);
    save("ops/bad/ophost.yaml", faults[_i].manifest);
    await_error(scene.connection, "bad", faults[_i].cause);
    ck_assert_int_eq(call_for_number(&bad, 0), 2);
    WAIT_UNTIL(count_children(scene.daemon) == 2);
}

TEST(a_missing_compiler_is_named)
{
    setenv("CC", "no-such-compiler", 1);
    write_plugin("ops/mine", "mine", "1");
    struct scene scene = START_SCENE(EXECUTE, NULL);
    await_error(scene.connection, "mine", "no-such-compiler");
    struct caller tally = scene_caller(&scene, "tally");
    ck_assert_int_eq(call_for_number(&tally, 0), 1);
}

TEST(a_newer_edit_overtakes_a_constructor_that_hangs)
{
    leave_sandbox();
    struct scene scene = START_SCENE(EXECUTE, "--load-timeout", "1000", NULL);
    struct caller tally = scene_caller(&scene, "tally");
    test_write(HOLD_FILE, "");
    set_number("ops/trouble", 2);
    pid_t hung = await_start(2);
    save("ops/trouble/ophost.yaml", op_manifest("tally", "3"));
    WAIT_UNTIL(has_ended(hung));
    tally.board = NULL;
    WAIT_UNTIL(call(&tally, 0) == OPH_OK);
    ck_assert_int_eq(number_of(&tally), 3);
}

TEST(a_strict_daemon_is_ready_once_every_plugin_has_loaded)
{
    write_plugin("ops/mine", "mine", "misspelt");
    struct scene scene = START_SCENE(EXECUTE, "--strict", NULL);
    oph_error err;
    REQUIRE_OK(oph_list(scene.connection, NULL, &err));
    ck_assert(!is_ready(scene.connection));
    struct caller tally = scene_caller(&scene, "tally");
    ck_assert_int_eq(call_for_number(&tally, 0), 1);

    oph_events *events = subscribe(scene.connection);
    write_plugin("ops/mine", "mine", "1");
    await_event(events, "ready");
    oph_events_close(events);
    /* A later mistake must not take every replica out of service at once. */
    write_plugin("ops/mine", "mine", "misspelt");
    await_error(scene.connection, "mine", "misspelt");
    ck_assert(is_ready(scene.connection));
}
