/* The op model through the gateway, inline and in files. */
#include "model.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>

static int start(void)
{
    await_ready(START_DAEMON("--plugins", MODEL_OPS));
    return peer_open();
}

static char *make_file(const char *name, const char *bytes, size_t size)
{
    return memcpy(memset(shm_make(name, 64), '.', 64), bytes, size);
}

static void check_lists(int peer)
{
    char *file = make_file("lists", "abcde", 5);
    require_outputs(
        ASK(peer, EXECUTE("join") "'inputs': [[" INLINE("1", "01") ", " INLINE("0", "") ", " SHARED(
                      "2", "lists", 1) "], " INLINE("", "ff") "]}"),
        "[" INLINE("4", "016263ff") "]");
    const char *cut = EXECUTE("cut") "'attrs': {'sizes': [2, 3]}, 'inputs': [" SHARED(
        "5", "lists", 0) "], 'outputs': [%s]}";
    require_outputs(ASK(peer, cut, "null"),
                    "[[" INLINE("2", "6162") ", " INLINE("3", "636465") "]]");
    require_outputs(ASK(peer, cut, "[{" PLACE("lists", 10) "}, {" PLACE("lists", 6) "}]"),
                    "[[" SHARED("2", "lists", 10) ", " SHARED("3", "lists", 6) "]]");
    require_outputs(ASK(peer, cut, "[{" PLACE("lists", 13) "}, null]"),
                    "[[" SHARED("2", "lists", 13) ", " INLINE("3", "636465") "]]");
    REQUIRE_BYTES(file, "abcde.cde.ab.ab.");
    require_refusal(ASK(peer, cut, "[null]"), "invalid_argument", "a list of 2");
    require_refusal(ASK(peer, cut, "{'shm': 'lists'}"), "invalid_argument", "a list of 2");
    require_refusal(ASK(peer, cut, "[{" PLACE("lists", 8) "}, {" PLACE("lists", 9) "}]"),
                    "invalid_argument", "outputs[0][1]: it overlaps outputs[0][0]");
    require_refusal(ASK(peer, EXECUTE("join") "'inputs': [[], " INLINE("", "ff") "]}"),
                    "invalid_argument", "xs");
    require_refusal(ASK(peer, EXECUTE("spoil") "'inputs': [[" INLINE("1", "ff") "]]}"),
                    "invalid_argument", "list");
}

static void check_open_lists(int peer)
{
    const char *blanks = EXECUTE("blanks") "'outputs': [%s]}";
    require_outputs(ASK(peer, blanks, "[{'shape': [1]}, {'shape': [2]}]"),
                    "[[" INLINE("1", "07") ", " INLINE("2", "0707") "]]");
    require_outputs(ASK(peer, blanks, "{'shape': [1]}"),
                    "[[" INLINE("1", "07") ", " INLINE("1", "07") "]]");
    require_refusal(ASK(peer, blanks, "null"), "invalid_argument",
                    "outputs[0][0]: the inputs do not settle");
}

static void check_optional_outputs(int peer)
{
    const char *weigh = EXECUTE("weigh") "'inputs': [[" INLINE("1", "01") "]], 'outputs': [%s]}";
    char *file = make_file("count", "", 0);
    require_outputs(ASK(peer, weigh, "null, {'skip': true}"), "[" INLINE("", "65") ", null]");
    require_outputs(ASK(peer, weigh, "null, {'shm': 'count'}"),
                    "[" INLINE("", "01") ", " SHARED("", "count", 0) "]");
    REQUIRE_BYTES(file, "\1.");
    require_refusal(ASK(peer, weigh, "{'skip': true}, null"), "invalid_argument", "total");
}

static void check_list_attributes(int peer)
{
    const char *tell = EXECUTE("tell") "'outputs': [{'shm': 'told'}], 'attrs': {%s}}";
    const char *told = (char *)shm_make("told", 256) + 16;
    ASK(peer, tell,
        "'flags': [false, true], 'ints': [], 'floats': [1, 2.5], 'words': ['a,b', ''], "
        "'rows': [[], [-1, 2]]");
    ck_assert_str_eq(told, "FT f1 f2.5 <a,b> <> r r-12");
    ASK(peer, tell, "'flags': [], 'floats': [3, 4], 'words': ['a longer word'], 'rows': []");
    ck_assert_str_eq(told, " i1 i2 f3 f4 <a longer word>");
    require_refusal(ASK(peer, tell, "'ints': [1.5]"), "invalid_argument", "ints");
}

TEST(lists_and_optional_outputs_go_both_ways)
{
    int peer = start();
    check_lists(peer);
    check_open_lists(peer);
    check_optional_outputs(peer);
    check_list_attributes(peer);
}

static void check_mutable_inputs(int peer)
{
    char *file = make_file("mutable", "abc", 3);
    json_t *reply = ASK(peer, EXECUTE("bump") "'inputs': [" INLINE("2", "0107") "]}");
    require_outputs(reply, "[" INLINE("", "01") "]");
    require_member(reply, "inputs", "[" INLINE("2", "0208") "]");
    reply = ASK(peer, EXECUTE("bump") "'inputs': [" SHARED("2", "mutable", 1) "]}");
    require_member(reply, "inputs", "[" SHARED("2", "mutable", 1) "]");
    REQUIRE_BYTES(file, "acd.");

    /* A change that could not come back is not made. */
    char *zeros = memset(test_format("%40000s", ""), '0', 40000);
    require_refusal(
        ASK(peer, EXECUTE("bump") "'max_reply': 16384, 'inputs': [" INLINE("20000", "%s") "]}",
            zeros),
        "limit_exceeded", "inputs[0]: its 20000 bytes");
}

static void check_in_place(int peer)
{
    char *file = make_file("both", "aaaaaa", 6);
    const char *both = EXECUTE("bump_both") "'inputs': [%s, %s], 'outputs': [%s]}";
    json_t *reply = ASK(peer, both, INLINE("1", "10"), INLINE("1", "20"), "null");
    require_outputs(reply, "[{" U8("1") ", 'input': 1, 'data': 'x:22'}]");
    require_member(reply, "inputs", "[" INLINE("1", "11") ", null]");

    const char *even = "{" U8("3") ", " PLACE("both", 0) ", 'strides': [2]}";
    require_outputs(
        ASK(peer, both, even, "{" U8("3") ", " PLACE("both", 1) ", 'strides': [2]}", "null"),
        "[{" U8("3") ", 'input': 1, " PLACE("both", 1) ", 'strides': [2]}]");
    require_refusal(ASK(peer, both, even, even, "null"), "invalid_argument", "overlap");
    require_refusal(ASK(peer, both, even, SHARED("3", "both", 4), "null"), "invalid_argument",
                    "inputs[1]: it overlaps inputs[0]");
    require_refusal(
        ASK(peer, both, even, "{" U8("3") ", " PLACE("both", 60) ", 'strides': [2]}", "null"),
        "invalid_argument", "takes 5 bytes from offset 60");
    require_refusal(ASK(peer, both, even, INLINE("3", "000000"), "{" PLACE("both", 9) "}"),
                    "invalid_argument", "changed in place");
    require_refusal(ASK(peer, EXECUTE("bump") "'inputs': [%s]}", even), "invalid_argument",
                    "only dense");
    REQUIRE_BYTES(file, "bcbcbc.");
}

static void check_copied_tensors(int peer)
{
    char *file = make_file("copied", "abcdef", 6);
    json_t *reply = ASK(peer, EXECUTE("number") "'inputs': [" INLINE("2, 3", "616263646566") "]}");
    require_outputs(reply, "[" INLINE("2, 3", "616263646566") "]");
    require_member(reply, "inputs", "[" INLINE("2, 3", "000204010305") "]");
    ASK(peer, EXECUTE("number") "'inputs': [" SHARED("2, 3", "copied", 0) "], 'outputs': [{" PLACE(
                  "copied", 7) "}]}");
    reply = ASK(peer, EXECUTE("spoil") "'inputs': [" SHARED("2", "copied", 7) "]}");
    require_outputs(reply, "[" INLINE("2", "6162") "]");
    ck_assert_ptr_null(json_object_get(reply, "inputs"));
    REQUIRE_BYTES(file, "\0\2\4\1\3\5.abcdef.");
}

TEST(what_an_op_does_to_its_inputs_comes_back_row_major)
{
    int peer = start();
    check_mutable_inputs(peer);
    check_in_place(peer);
    check_copied_tensors(peer);
}

static void check_decided_sizes(int peer)
{
    char *file = make_file("room", "\0a\0b", 4);
    const char *nonzero =
        EXECUTE("nonzero") "'inputs': [" SHARED("4", "room", 0) "], 'outputs': [%s]}";
    require_outputs(ASK(peer, nonzero, "null"), "[" INLINE("2, 2", "01610362") "]");
    require_outputs(ASK(peer, nonzero, "{" PLACE("room", 5) ", 'size': 4}"),
                    "[" SHARED("2, 2", "room", 5) "]");
    require_refusal(ASK(peer, nonzero, "{" PLACE("room", 10) ", 'size': 3}"), "limit_exceeded",
                    "the call was made, but outputs[0]: it takes 4 bytes, but size is 3");
    require_refusal(ASK(peer, nonzero, "{" PLACE("room", 62) "}"), "limit_exceeded", "has 64");
    require_refusal(ASK(peer, nonzero, "{" PLACE("room", 2) "}"), "limit_exceeded",
                    "overlaps inputs[0]");
    require_refusal(ASK(peer, nonzero, "{" PLACE("room", 65) "}"), "invalid_argument", "has 64");
    REQUIRE_BYTES(file, "\0a\0b.\1a\3b.....");
    require_outputs(ASK(peer, EXECUTE("nonzero") "'inputs': [" INLINE("1", "00") "]}"),
                    "[" INLINE("0, 2", "") "]");

    require_outputs(ASK(peer, EXECUTE("ones") "'inputs': [" SHARED(
                                  "", "room", 7) "], 'outputs': [{" PLACE("room", 10) "}]}"),
                    "[" SHARED("3", "room", 10) "]");
    REQUIRE_BYTES(file + 9, ".\1\1\1.");
    require_refusal(ASK(peer, EXECUTE("ones") "'inputs': [" INLINE("", "0d") "]}"),
                    "invalid_argument", "13 is unlucky");
}

#define STRINGS(shape) "'dtype': 'bytes', 'shape': [" shape "], "

static void check_strings(int peer)
{
    require_outputs(
        ASK(peer, EXECUTE("shout") "'inputs': [{" STRINGS("3") "'data': ['ab', '', 'x:0061ff']}]}"),
        "[{" STRINGS("3") "'data': ['x:4142', 'x:', 'x:0041ff']}]");
    require_outputs(ASK(peer, EXECUTE("shout") "'inputs': [{" STRINGS("0") "'data': []}]}"),
                    "[{" STRINGS("0") "'data': []}]");
    int64_t *file = memcpy(shm_make("text", 64), (int64_t[]){0, 1, 3}, 24);
    stpcpy((char *)&file[3], "abc");
    const char *shout = EXECUTE("shout") "'inputs': [{" STRINGS(
        "2") "'shm': 'text'}], 'outputs': [{" PLACE("text", 32) "}]}";
    require_outputs(ASK(peer, "%s", shout), "[{" STRINGS("2") PLACE("text", 32) ", 'size': 27}]");
    ck_assert(file[4] == 0 && file[5] == 1 && file[6] == 3);
    ck_assert_str_eq((char *)&file[7], "ABC");
    static const struct {
        int64_t offsets[3];
        const char *cause;
    } unsound[] = {{{1, 1, 3}, "start at 0"},
                   {{0, 4, 3}, "never fall"},
                   {{0, 1, -1}, "negative"},
                   {{0, 1, 41}, "has 64"},
                   {{0, 1, INT64_MAX}, "has 64"}};
    for (size_t i = 0; i < COUNT(unsound); i++) {
        memcpy(file, unsound[i].offsets, sizeof unsound[i].offsets);
        require_refusal(ASK(peer, "%s", shout), "invalid_argument", unsound[i].cause);
    }
}

TEST(sizes_that_the_op_decides_fit_their_room_or_are_refused)
{
    int peer = start();
    check_decided_sizes(peer);
    check_strings(peer);
    make_file("packed", ".\xf1\x08", 3);
    const char *widen = EXECUTE("widen") "'inputs': [{'dtype': 'int4', 'shape': [3], %s}]}";
    const char *wide = "[{'dtype': 'int8', 'shape': [3], 'data': 'x:01fff8'}]";
    require_outputs(ASK(peer, widen, "'data': 'x:f108'"), wide);
    require_outputs(ASK(peer, widen, PLACE("packed", 1)), wide);
}

static void check_choices(int peer)
{
    static const char *const variants[][2] = {
        {"'precise': true", "010000"},
        {"'deterministic': true, 'formats': {'x': 'NHWC'}", "000101"},
        {"'formats': {'y': 'NHWC'}", "000001"},
        {"'precise': false, 'formats': {}", "000000"}};
    const char *build = "{'call': 'execute', 'op': %s, 'inputs': [" INLINE("0", "") "], %s}";
    json_t *schema = json_object_get(ASK(peer, "{'call': 'describe', 'op': 'build'}"), "schema");
    const char *id = show(json_object_get(schema, "id"));
    for (size_t i = 0; i < 2 * COUNT(variants); i++)
        require_outputs(ASK(peer, build, i % 3 ? "'build'" : id, variants[i % COUNT(variants)][0]),
                        test_format("[" INLINE("3", "%s") "]", variants[i % COUNT(variants)][1]));
    require_refusal(ASK(peer, build, id, "'formats': {'x': 'HWCN'}"), "invalid_argument", "HWCN");
    ck_assert_str_eq(text_of(ASK(peer, "{'call': 'describe', 'op': %s}", id), "name"), "build");
    require_refusal(ASK(peer, "{'call': 'describe', 'op': 7}"), "not_found", "7");
    require_refusal(ASK(peer, "{'call': 'execute', 'op': 7}"), "not_found", "7");
}

#define QUERY "{'call': '%s', 'op': '%s', 'inputs': [%s]}"

static void check_infer(int peer)
{
    static const char *const cases[][3] = {
        {"join", "[{" U8("2") "}, {" U8("3") "}], {" U8("") "}", "[{" U8("6") "}]"},
        {"join", "[{" U8("2") "}, {" U8("null") "}], {'dtype': 'uint8'}", "[{" U8("null") "}]"},
        {"nonzero", "{" U8("9") "}", "[{" U8("null, 2") "}]"},
        {"ones", INLINE("", "05"), "[{" U8("5") "}]"},
        {"ones", SHARED("", "seven", 0), "[{" U8("7") "}]"},
        {"ones", "{" U8("") "}", "[{" U8("null") "}]"},
        {"build", "{" U8("1") ", 'format': 'NHWC'}", "[{" U8("3") ", 'format': 'NHWC'}]"},
        {"tally", "{" U8("") "}", "[{" U8("") "}]"}};
    make_file("seven", "\7", 1);
    for (size_t i = 0; i < COUNT(cases); i++)
        require_outputs(ASK(peer, QUERY, "infer", cases[i][0], cases[i][1]), cases[i][2]);
    require_outputs(ASK(peer, "{'call': 'infer', 'op': 'cut', 'attrs': {'sizes': [1, 4]}, "
                              "'inputs': [{'dtype': 'uint8'}]}"),
                    "[[{" U8("1") "}, {" U8("4") "}]]");
}

static void check_supports(int peer)
{
    json_t *reply = ASK(peer, QUERY, "supports", "build", "{'dtype': 'uint8'}");
    require_member(reply, "supported", "true");
    require_member(reply, "reason", "null");
    require_member(reply, "formats", "[{'x': 'NCHW', 'y': 'NCHW'}, {'x': 'NHWC', 'y': 'NHWC'}]");
    reply = ASK(peer, QUERY, "supports", "build", "{'dtype': 'int8'}");
    require_member(reply, "supported", "false");
    require_member(reply, "formats", "[]");
    REQUIRE_CONTAINS(text_of(reply, "reason"), "int8");
    REQUIRE_CONTAINS(text_of(ASK(peer, QUERY, "supports", "ones", INLINE("", "0d")), "reason"),
                     "unlucky");
    require_refusal(ASK(peer, QUERY, "supports", "nothing", ""), "not_found", "nothing");
}

TEST(ops_are_chosen_by_id_mode_and_format_and_can_be_asked_ahead)
{
    int peer = start();
    check_choices(peer);
    check_infer(peer);
    check_supports(peer);
}

#define LARGE "1048576"

static atomic_bool stops;

static void *keep_cutting(void *path)
{
    int fd = open(path, O_RDWR);
    for (uint64_t seed = 1, round = 0; !stops && ftruncate(fd, round++ % 2 ? 0 : 4 << 20) == 0;)
        usleep(test_random(&seed) % 2000);
    close(fd);
    return NULL;
}

/* These are the tensors that libophost would read or write itself. */
TEST(a_file_that_keeps_shrinking_never_ends_the_gateway)
{
    int peer = start();
    pid_t gateway = gateway_pid();
    shm_make("f", 4 << 20);
    /* The strings come first, while their offsets are all 0. */
    static const char *const requests[] = {
        EXECUTE("shout") "'inputs': [{" STRINGS("131072") "'shm': 'f'}], 'outputs': [{" PLACE(
            "f", 2097152) "}]}",
        EXECUTE("spoil") "'inputs': [" SHARED(LARGE, "f", 0) "], 'outputs': [{'shm': 'safe'}]}",
        EXECUTE("number") "'inputs': [" SHARED("1024, 1024", "f",
                                               0) "], 'outputs': [{" PLACE("f", 1048576) "}]}",
        EXECUTE("ones") "'inputs': [" SHARED("", "f", 0) "]}"};
    shm_make("safe", 1 << 20);
    for (size_t i = 0; i < COUNT(requests); i++)
        REQUIRE_CONTAINS(show(ASK(peer, "%s", requests[i])), "outputs");
    pthread_t cutter;
    ck_assert_int_eq(pthread_create(&cutter, NULL, keep_cutting, address_path("shm/f")), 0);
    for (size_t i = 0; i < 10 * COUNT(requests); i++) {
        const char *reply;
        do /* until the file was whole when the call began */
            reply = show(ASK(peer, "%s", requests[i % COUNT(requests)]));
        while (strstr(reply, "but the file"));
    }
    stops = true;
    pthread_join(cutter, NULL);
    ck_assert_int_eq(gateway_pid(), gateway);
}
