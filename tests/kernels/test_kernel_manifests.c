/* Kernels that a manifest names or holds. */
#include "cli/cli.h"
#include "kernels.h"

#define C_OP                                                                                       \
    "  seven:\n    inputs: {x: 'float32[1]'}\n    outputs: {y: 'float32[1]'}\n    args: ptr y\n"

static oph_status define(oph_connection *host, json_t *kernels, oph_error *err)
{
    json_auto_t *manifest = json_pack("{s:o}", "kernels", kernels);
    char *text = json_dumps(manifest, 0);
    oph_status status = oph_define(host, text, NULL, err);
    free(text);
    return status;
}

TEST(kernels_sit_beside_ops_in_c_and_follow_edits)
{
    test_write("mine/ophost.yaml", "sources: [a.py, seven.c, more/b.py, ./a.py]\nflags: -DSEVEN=7\n"
                                   "ops:\n  three: {doc: Triples.}\n" C_OP);
    test_write("mine/a.py", TIMES("two", 2) TIMES("three", 3));
    test_write("mine/more/b.py", TIMES("four", 4));
    test_write("mine/seven.c", "void seven(float *y) { *y = SEVEN; }\n");
    pid_t daemon = SERVE("--plugins", "mine");
    oph_connection *host = test_connect();
    ck_assert_int_eq(factor_of(host, "two"), 2);
    ck_assert_int_eq(factor_of(host, "three"), 3);
    ck_assert_int_eq(factor_of(host, "seven"), 7);
    ck_assert_str_eq(text_at(json_object_get(JSON("describe", "three"), "schema"), "doc"),
                     "Triples.");
    save_by_rename("mine/more/b.py", TIMES("four", 40));
    WAIT_UNTIL(factor_of(host, "four") == 40);
    test_daemon_stop(daemon, SIGTERM);
}

TEST(a_definition_has_kernels_as_text_or_in_pieces)
{
    oph_connection *host = test_connect_private(TEST_OPS);
    oph_error err;
    REQUIRE_OK(define(host, json_string(TIMES("scale", 2)), &err));
    ck_assert_int_eq(factor_of(host, "scale"), 2);
    REQUIRE_OK(define(host,
                      json_pack("[{s:s}, {s:s, s:s, s:i}]", "text", TIMES("scale", 3), "text",
                                TIMES("other", 4), "file", "cell", "line", 10),
                      &err));
    ck_assert_int_eq(factor_of(host, "scale"), 3);
    ck_assert_int_eq(factor_of(host, "other"), 4);
    REQUIRE_ERROR(define(host, json_string(BROKEN("scale")), &err), OPH_BUILD_ERROR,
                  "<kernels>:5:");
    REQUIRE_ERROR(define(host,
                         json_pack("[{s:s, s:s, s:i}]", "text", BROKEN("scale"), "file",
                                   "/src/model.py", "line", 100),
                         &err),
                  OPH_BUILD_ERROR, "/src/model.py:104:");
    REQUIRE_ERROR(oph_define(host, "sources: k.py", NULL, &err), OPH_BUILD_ERROR,
                  "use \"kernels\"");
    ck_assert_int_eq(factor_of(host, "scale"), 3);
}

/* A manifest, beside k.py with the kernel `scale`, and a part of its error. */
static const char *const refusals[][2] = {
    {"sources: [k.py, absent.py]", "mine/ophost.yaml:1: "},
    {"sources: [k.py, sub/broken.py]", "mine/sub/broken.py:5:"},
    {"sources: [k.py, same.py]", "mine/same.py:2: there is a kernel \"scale\" already, at "},
    {"sources: option.py", "mine/option.py:2: kernel \"wait\": "},
    {"sources: k.py\nops:\n  scale:\n    inputs: {}",
     "ophost.yaml:4: op \"scale\" is the kernel at "},
    {"sources: k.py\nops:\n  scale: {dock: x}", "did you mean \"doc\"?"},
    {"sources: k.py\nops:\n  scale: {gradient: 2g}", "ophost.yaml:3: "},
    {"sources: k.py\nops:\n  scal: {doc: x}", "op \"scal\" has no \"sources\""},
    {"sources: k.py\nflags: -ffast-math", "ophost.yaml:2: \"flags\" has no effect on kernels"},
    {"sources: [k.py, idle.c]", "idle.c is for an op under \"ops\""},
    {"ops:\n  scale: {sources: k.py}", "belongs in the \"sources\" at the top"},
    {"version: x\nkernels: |\n  @kernel\n  def f(a):\n      while True: pass\n",
     "mine/ophost.yaml:5:"},
    {"kernels: []", "\"kernels\" takes Python text"},
    {"kernels: [x]", "\"kernels\" takes Python text"},
    {"kernels: [{text: x, lines: 1}]", "did you mean \"line\"?"},
    {"kernels: [{text: x, line: 0}]", "\"line\" takes 1 to"},
    {"kernels: [{text: x, line: -3}]", "\"line\" takes 1 to"},
};

TEST_EACH(a_fault_is_shown_where_it_lies, COUNT(refusals))
{
    test_write("mine/k.py", TIMES("scale", 2));
    test_write("mine/same.py", TIMES("scale", 3));
    test_write("mine/sub/broken.py", BROKEN("broken"));
    test_write("mine/option.py", KERNEL_OF("wait", "a, timeout=1", "y[g] = a[g] + timeout"));
    test_write("mine/ophost.yaml", refusals[_i][0]);
    REQUIRE_FAILURE(refusals[_i][1], "header", "mine");
}
