/* A failed call is saved as it was before the op ran, and `ophost replay` makes it again. */
#include "cli.h"
#include "protocol/saved_call.h"

#include <sys/stat.h>

/* `spoil` says all that it was given, and then ruins its inputs. */
static const char manifest[] =
    "sources: [op.c]\nops:\n"
    "  spoil:\n    inputs:\n"
    "      x: {type: 'int64[N]', mutable: true, strided: true}\n"
    "      gap: {type: 'int64[]', optional: true}\n"
    "      parts: {type: 'int64[]', list: true}\n"
    "      text: bytes[]\n"
    "    outputs: {y: 'int64[?]'}\n"
    "    attrs: {scale: float, names: 'list[str]', fails: bool = true}\n"
    "  fragile:\n    inputs: {x: 'int64[]'}\n    outputs: {y: 'int64[]'}\n";
static const char source[] =
    "#include <ophost/op.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
    "int fragile(oph_context *ctx, const oph_tensor *x, oph_tensor *y) {\n"
    "  int64_t kind = *(int64_t *)x->data;\n"
    "  if (kind == 1) abort();\n"
    "  if (kind == 2) pause();\n"
    "  *(int64_t *)y->data = kind + 41;\n"
    "  return 0;\n}\n"
    "int spoil(oph_context *ctx, oph_tensor *x, const oph_tensor *gap,\n"
    "          const oph_tensor_list *parts, const oph_tensor *text, oph_tensor *y, double scale,\n"
    "          const oph_str_list *names, bool fails) {\n"
    "  int64_t *first = x->data, *part = parts->data[1].data;\n"
    "  size_t size;\n"
    "  const char *chars = oph_bytes_get(text, 0, &size);\n"
    "  int code = !fails ? 0 : oph_fail(ctx, \"x=%ld,%ld by %ld gap=%d part=%ld text=%.*s y=%ld "
    "\"\n"
    "    \"scale=%a name=%s\", *first, first[x->strides[0]], x->strides[0], !!gap, *part,\n"
    "    (int)size, chars, y->shape[0], scale, names->data[1]);\n"
    "  *first += 100; *part += 100;\n"
    "  return code;\n}\n";

static void write_plugin(void)
{
    test_write("frail/ophost.yaml", manifest);
    test_write("frail/op.c", source);
    save_scalar("0.npy", 0);
    save_scalar("1.npy", 1);
    save_scalar("2.npy", 2);
}

static const char *saved_path(const char *error)
{
    static const char lead[] = "\nThe call is saved in ";
    REQUIRE_CONTAINS(error, lead);
    const char *path = strstr(error, lead) + strlen(lead);
    return test_format("%.*s", (int)strcspn(path, "\n"), path);
}

#define FRAGILE(input) "run", "fragile", input, "--plugins", "frail", "--save-failed", "saved"

static const char *save_crash(void)
{
    write_plugin();
    return saved_path(EXITS(1, FRAGILE("1.npy")).err);
}

TEST(a_crash_is_saved_and_replayed_until_the_op_is_mended)
{
    const char *path = save_crash();
    struct stat about;
    ck_assert(stat(path, &about) == 0 && (about.st_mode & 0777) == 0600);
    EXITS(0, FRAGILE("0.npy"));
    REQUIRE_FAILURE("int64", FRAGILE(NPY("float32")));
    ck_assert_uint_eq(test_count_files("saved/*"), 1);

    setenv("OPHOST_SAVE_FAILED", "saved", 1);
    struct test_run again = EXITS(1, "replay", path);
    REQUIRE_CONTAINS(again.out, "The saved error: op \"fragile\"");
    REQUIRE_CONTAINS(again.err, "SIGABRT");
    REQUIRE_CONTAINS(again.err, "frail/op.c:6)");
    ck_assert_uint_eq(test_count_files("saved/*"), 1);

    const char *late = saved_path(EXITS(1, FRAGILE("2.npy"), "--timeout", "1").err);
    REQUIRE_FAILURE("deadline of 1 s", "replay", late);

    edit("frail/op.c", "abort()", "(void)0");
    ck_assert_int_eq(rename("frail", "moved"), 0);
    REQUIRE_FAILURE("frail, which is not here; give --plugins", "replay", path);
    REQUIRE_CONTAINS(OUTPUT("replay", path, "--plugins", "moved"), "y: int64[]  min 42");
}

/* The second submitted call reads what the first has written. */
TEST_EACH(all_arguments_are_saved_as_they_were_when_the_op_began, 2)
{
    write_plugin();
    START_DAEMON("--plugins", "frail");
    setenv("OPHOST_SAVE_FAILED", "saved", 1);
    oph_connection *connection = test_connect();
    int64_t *shared = test_shared(connection, OPH_INT64, SHAPE(8))->data;
    for (int64_t i = 0; i < 8; i++)
        shared[i] = i;
    oph_tensor x = oph_tensor_wrap(shared + 5, OPH_INT64, SHAPE(2));
    x.strides = (int64_t[]){-3};
    oph_tensor items[] = {oph_tensor_wrap(&(int64_t){9}, OPH_INT64, 0, NULL),
                          oph_tensor_wrap(shared + 7, OPH_INT64, 0, NULL)};
    struct {
        int64_t offsets[2];
        char chars[8];
    } word = {{0, 5}, "hello"};
    oph_tensor parts = oph_tensor_list_wrap(items, 2),
               text = oph_tensor_wrap(&word, OPH_BYTES, 0, NULL);
    oph_attr attrs[] = {{"names", OPH_ATTR_STR_LIST, {.strs = {(const char *[]){"a", "b c"}, 2}}},
                        {"scale", OPH_ATTR_FLOAT, {.f = 0.1}},
                        {"fails", OPH_ATTR_BOOL, {.b = false}}};
    oph_error err;
    oph_op *op;
    REQUIRE_OK(oph_bind(connection, "spoil", attrs, 1, &op, &err));
    oph_call_options *options = OPH_CALL_OPTIONS(.attrs = attrs + 1, .n_attrs = 2,
                                                 .out_specs = &(oph_spec){.ndim = 1, .shape = {3}});
    oph_call *calls[2];
    oph_tensor *y = NULL;
    for (int i = 0; i < 2; i++, options->n_attrs--) {
        if (_i)
            REQUIRE_OK(
                oph_submit(op, INPUTS(&x, NULL, &parts, &text), NULL, 1, options, &calls[i], &err));
        else
            ck_assert_int_eq(oph_execute(op, INPUTS(&x, NULL, &parts, &text), &y, 1, options, &err),
                             i ? OPH_OP_FAILED : OPH_OK);
        oph_tensor_free(oph_steal(&y));
    }
    if (_i) {
        REQUIRE_OK(oph_wait(calls[0], NULL, &err));
        ck_assert_int_eq(oph_wait(calls[1], NULL, &err), OPH_OP_FAILED);
    }
    oph_op_free(op);
    const char *seen =
        "x=105,2 by -3 gap=0 part=107 text=hello y=3 scale=0x1.999999999999ap-4 name=b c\n";
    REQUIRE_CONTAINS(err.message, seen);
    ck_assert_int_eq(shared[5], 205);
    ck_assert_uint_eq(test_count_files("saved/*"), 1);
    REQUIRE_FAILURE(seen, "replay", saved_path(err.message));
}

TEST(a_defined_op_travels_in_the_file_and_saving_has_bounds)
{
    START_DAEMON(NULL);
    oph_error err;
    oph_connection *connection;
    REQUIRE_OK(oph_connect(OPH_CONNECT_OPTIONS(.address = test_address(), .save_failed = "saved"),
                           &connection, &err));
    REQUIRE_OK(
        oph_define(connection,
                   "code: 'int no(long *x) { return *x; }'\n"
                   "ops: {'no': {inputs: {x: 'int64[]'}, outputs: {y: 'int64[]'}, args: ptr x, "
                   "returns: status}}",
                   NULL, &err));
    oph_op *op;
    REQUIRE_OK(oph_bind(connection, "no", NULL, 0, &op, &err));
    int64_t result;
    test_write("saved", "in the way");
    REQUIRE_ERROR(test_call(op, 7, &result, NULL, &err), OPH_OP_FAILED,
                  "status 7\nThe call was not saved: ");
    unlink("saved");
    REQUIRE_ERROR(test_call(op, 8, &result, NULL, &err), OPH_OP_FAILED, "status 8");
    REQUIRE_FAILURE("returned the status 8", "replay", saved_path(err.message));
    for (int i = 0; i < 100; i++)
        REQUIRE_ERROR(test_call(op, 9, &result, NULL, &err), OPH_OP_FAILED, "status 9");
    REQUIRE_CONTAINS(err.message, "a connection saves at most 100");
    ck_assert_uint_le(test_count_files("saved/*"), 100);
    oph_op_free(op);
    oph_disconnect(connection);
}

static void refuse_changed(const char *path, const char *old, const char *new, bool is_sealed,
                           const char *cause)
{
    size_t size;
    char *bytes = test_read(path, &size), *place = memmem(bytes, size, old, strlen(old));
    REQUIRE(place, "the file has no %s", old);
    for (; *new; new ++)
        *place++ = *new;
    /* After the magic come the frame, the one input and the seal. */
    uint64_t seal = oph_saved_call_seal(bytes + 8, size - 24, bytes + size - 16, 8);
    if (is_sealed)
        memcpy(bytes + size - 8, &seal, 8);
    test_write_bytes("changed", bytes, size);
    REQUIRE_FAILURE(cause, "replay", "changed");
}

TEST(a_damaged_file_is_refused_with_its_name)
{
    const char *path = save_crash();
    size_t size;
    const char *bytes = test_read(path, &size);
    const size_t cuts[] = {8, 10, 12, size / 2, size - 1, size + 1};
    for (size_t i = 0; i < COUNT(cuts); i++) {
        test_write_bytes("cut", bytes, cuts[i]);
        REQUIRE_FAILURE("cut: the file is damaged", "replay", "cut");
    }
    refuse_changed(path, "format\1", "format\2", true,
                   "it is of format 2, and this ophost reads 1");
    refuse_changed(path, "int64", "int32", true, "an input does not fit its data");
    refuse_changed(path, "size\10", "size\11", true, "an input has no data");
    refuse_changed(path, "cpu", "gpu", false, "it is cut short or changed");
    REQUIRE_FAILURE("1.npy: this is not a file that --save-failed wrote", "replay", "1.npy");
    REQUIRE_FAILURE("cannot read nothing", "replay", "nothing");
    REQUIRE_FAILURE("cannot read frail", "replay", "frail");
}

TEST(gdb_stops_in_the_op)
{
    const char *path = save_crash();
    test_write("commands", "break op.c:5\ncontinue\nprint *(long *)x->data\ncontinue\nquit\n");
    struct test_run run =
        RUN("sh", "-c", "exec \"$0\" replay \"$1\" --gdb <commands", ophost, path);
    if (strstr(run.err, "ptrace: Operation not permitted")) {
        test_skip("this machine allows no debugger");
        return;
    }
    REQUIRE(strstr(run.out, "Breakpoint 1, "), "%s%s", run.out, run.err);
    REQUIRE_CONTAINS(run.out, "$1 = 1\n");
    REQUIRE_CONTAINS(run.out, "received signal SIGABRT");

    test_write("frail/ophost.yaml", "ops: [");
    REQUIRE_FAILURE("ophost.yaml", "replay", path, "--gdb");
}
