/* What the builder makes of a manifest's text. */
#include "driver.h"

#define LIBRARY "library: libm.so.6\n"
/* An op whose next key is on line 6. */
#define OP LIBRARY "ops:\n  f:\n    outputs:\n      y: float32[]\n"
/* And on line 7. */
#define TYPED_OP LIBRARY "ops:\n  f:\n    types: {T: [float32, int8]}\n    inputs:\n      x: T[N]\n"
/* And on line 8. */
#define TABLE_OP                                                                                   \
    LIBRARY "ops:\n  f:\n    inputs: {x: 'any[N]'}\n    outputs: {y: 'any[N]'}\n    "              \
            "signatures:\n      - {x: float32, y: float32}\n"
#define SIMA_OP "code: x\nfunc_name: f\ndatatype: int8\n"
#define CODE_OP "code: x\n" ANSWER_OP

static const char clean[] = "version: 1.4.0\n" LIBRARY "ops:\n"
                            "  scale:\n"
                            "    doc: Scales.\n"
                            "    types:\n"
                            "      T: [float64, float32]\n"
                            "    inputs:\n"
                            "      x: T[..., D]\n"
                            "      bias:\n"
                            "        type: T[D]\n"
                            "        optional: true\n"
                            "    outputs:\n"
                            "      y: T[..., D]\n"
                            "    attrs:\n"
                            "      factor: float = 1.5\n"
                            "    reentrant: true\n"
                            "  root:\n"
                            "    function: cbrt\n"
                            "    outputs:\n"
                            "      y: float64[]\n"
                            "    args: double 8\n"
                            "    returns: double y\n";

TEST(a_manifest_gives_its_ops_and_version)
{
    write_plugin(clean, NULL);
    struct reply reply = GOOD(read_folder("plugin"));
    const char *hash = oph_get_str(reply.map, "hash");
    ck_assert_uint_eq(strspn(hash, "0123456789abcdef"), 64);
    ck_assert_str_eq(oph_get_str(reply.map, "version"), test_format("1.4.0+%.12s", hash));

    msgpack_object_array ops = oph_get_array(reply.map, "ops");
    ck_assert_uint_eq(ops.size, 2);
    const msgpack_object *scale = &ops.ptr[0], *root = &ops.ptr[1];
    ck_assert_str_eq(oph_get_str(scale, "name"), "scale");
    ck_assert_str_eq(oph_get_str(scale, "first_variant"), "T=float64");
    ck_assert(oph_get_bool(scale, "reentrant") && !oph_get_str(scale, "args"));
    const msgpack_object *schema = oph_get(scale, "schema");
    ck_assert_str_eq(oph_get_str(schema, "doc"), "Scales.");
    ck_assert(oph_get_bool(&oph_get_array(schema, "inputs").ptr[1], "optional"));
    ck_assert(oph_get_float(&oph_get_array(schema, "attrs").ptr[0], "default", 0) == 1.5);
    ck_assert_str_eq(oph_get_str(root, "args"), "double 8");
    ck_assert_str_eq(oph_get_str(root, "returns"), "double y");
    ck_assert_str_eq(oph_get_str(root, "first_variant"), "");
    ck_assert(!oph_get_bool(root, "reentrant"));
}

TEST(an_op_is_described_with_its_convention_hooks_and_rows)
{
    write_plugin("group: vision\n" TABLE_OP "      - {x: float16 NCHW, y: int64}\n"
                 "      - {x: float16 NCHW, y: int64 ND}\n"
                 "    args: ptr x, ptr y\n    check: look\n"
                 "  g: {sources: op.c, abi: flat, create: make, outputs: {y: int8}}\n",
                 "");
    struct reply reply = GOOD(read_folder("plugin"));
    ck_assert_str_eq(oph_get_str(reply.map, "group"), "vision");
    const msgpack_object *f = oph_get_array(reply.map, "ops").ptr, *g = f + 1;
    msgpack_object_array rows = oph_get_array(f, "signature_names");
    ck_assert_uint_eq(rows.size, 3);
    ck_assert_str_eq(oph_as_str(&rows.ptr[0]), oph_get_str(f, "first_variant"));
    ck_assert_str_eq(oph_as_str(&rows.ptr[1]), "float16:NCHW,int64:NCHW");
    ck_assert_str_eq(oph_as_str(&rows.ptr[2]), "float16:NCHW,int64:ND");
    ck_assert_str_eq(oph_get_str(oph_get(f, "hooks"), "check"), "look");
    ck_assert_str_eq(oph_get_str(oph_get(g, "hooks"), "create"), "oph_native_make");
    ck_assert_str_eq(oph_get_str(g, "abi"), "flat");
    ck_assert_uint_eq(oph_get_array(oph_get(g, "schema"), "inputs").size, 32);
}

static void require_same_ops(const char *bytes, size_t size)
{
    test_write_bytes("plugin/ophost.yaml", bytes, size);
    const msgpack_object *ops = oph_get(GOOD(read_folder("plugin")).map, "ops");
    REQUIRE(msgpack_object_equal(*ops, *oph_get(GOOD(read_text(clean)).map, "ops")),
            "other ops from:\n%s", bytes);
}

static void require_same_with(const char *start, const char *line_end, const char *end)
{
    const char *text = start;
    for (char *rest = test_format("%s", clean), *line; *(line = strsep(&rest, "\n"));)
        text = test_format("%s%s%s", text, line, *rest ? line_end : end);
    require_same_ops(text, strlen(text));
}

TEST(a_manifest_reads_alike_however_it_was_saved)
{
    require_same_with("", "\r\n", "\r\n");
    require_same_with("", "\r", "");
    require_same_with("\xef\xbb\xbf", "\n", "");
    require_same_with("# A comment\n---\n", "  \t\n\n", " # caf\xc3\xa9\n...\n");
    require_same_with("---\n", "\n", "\n---\n");

    char utf16[2 * sizeof clean] = "\xff\xfe";
    for (size_t i = 0; clean[i]; i++)
        utf16[2 + 2 * i] = clean[i];
    require_same_ops(utf16, sizeof utf16);
}

TEST(json_anchors_and_merges_spell_the_same_manifest)
{
    static const char *const spellings[] = {
        "{\"library\":\"libm.so.6\",\"flags\":[],\"code\":null,\n\t\"ops\":{\"scale\":{\"doc\":"
        "\"Scales.\",\"types\":{\"T\":[\"float64\",\"float32\"]},\"inputs\":{\"x\":\"T[..., D]\","
        "\"bias\":{\"type\":\"T[D]\",\"optional\":true}},\"outputs\":{\"y\":\"T[..., D]\"},"
        "\"attrs\":{\"factor\":\"float = 1.5\"},\"reentrant\":true},\"root\":{\"outputs\":{\"y\":"
        "\"float64[]\"},\"args\":\"double 8\",\"returns\":\"double y\"}}}",

        LIBRARY "ops:\n"
                "  scale:\n"
                "    <<: [{doc: Scales., reentrant: no}, {doc: Ignored.}]\n"
                "    reentrant: yes\n"
                "    attrs: {factor: float = 1.5}\n"
                "    inputs:\n"
                "      <<: {x: &rows 'T[..., D]'}\n"
                "      bias: {type: 'T[D]', optional: True}\n"
                "    outputs: {y: *rows}\n"
                "    types: {T: [float64, float32]}\n"
                "  root: {outputs: {y: {type: 'float64[]'}}, args: double 8, returns: double y}\n"};
    for (size_t i = 0; i < COUNT(spellings); i++)
        require_same_ops(spellings[i], strlen(spellings[i]));
}

static const struct {
    const char *text;
    int line;
    const char *cause;
} faults[] = {
    {"", 1, "the manifest is empty"},
    {"- a\n", 1, "a manifest is a map"},
    {LIBRARY, 1, "has no \"ops\""},
    {OP "---\n" OP, 7, "one YAML document"},
    {OP "sorces: [a.c]\n", 6, "unknown key \"sorces\"; did you mean \"sources\"?"},
    {OP "    imputs: {}\n", 6, "did you mean \"inputs\"?"},
    {OP "    zzzzzzzz: 1\n", 6, "the keys here are doc, types"},
    {OP "library: x\n", 6, "the key \"library\" comes twice, first on line 1"},
    {OP "      y: int8[]\n", 6, "comes twice, first on line 5"},
    {OP "    inputs: {x: float32[N, D]}\n", 6, "YAML splits {...} and [...] at commas"},
    {LIBRARY "ops:\n  f: {args: int 1, int 2}\n", 3, "\"int 2\"; YAML splits"},
    {CODE_OP "flags: [-Wl,-z,now]\n", 6, "YAML splits"},
    {OP "\tdoc: x\n", 6, "not tabs"},
    {OP "    doc: a: b\n", 6, "put quotes"},
    {OP "    doc: caf\xe9 au lait\n", 6, "UTF-8"},
    {OP "    doc: \"a\\0b\"\n", 6, "NUL"},
    {OP "    doc: !include other.yaml\n", 6, "the tag !include"},
    {OP "    doc: *nothing\n", 6, "*nothing"},
    {OP "data: &self [*self]\n", 6, "*self"},
    {OP "    <<: text\n", 6, "takes a map"},
    {OP "? [a]\n: b\n", 6, "a key must be text"},
    {OP "cuda_flags: a\n", 6, "\"cuda_flags\" is for the compiler, and a \"library\" is built"},
    {OP "    devices: {cdua: {}}\n", 6, "did you mean \"cuda\"?"},
    {OP "    gradient: a b\n", 6, "\"a b\""},
    {OP "    sources: [a.cu]\n", 6, "a.cu is for an op that has \"cuda\" under \"devices\""},
    {OP "    sources: [a.h]\n", 6, "does not end in .c"},
    {TYPED_OP "      w: {optional: true}\n", 7, "\"w\" has no \"type\""},
    {TYPED_OP "      w: {type: 'T[]', optional: maybe}\n", 7, "true or false, and got \"maybe\""},
    {TYPED_OP "      w: flaot32[N]\n", 7, "flaot32"},
    {TYPED_OP "      w:\n", 7, "\"w\" has no \"type\""},
    {TYPED_OP "      X: int8[]\n", 7, "differ only in case"},
    {OP "    inputs: [x]\n", 6, "\"inputs\" takes a map"},
    {OP "    types: {T: [float33]}\n", 6, "float33"},
    {OP "    attrs: {a: int = x}\n", 6, "x"},
    {OP "    args: ptr nothing\n    returns: void\n", 6, "nothing"},
    {OP "    args: ptr y\n    returns: whatever\n", 7, "whatever"},
    {OP "    args: [ptr y]\n", 6, "\"args\" takes text, and got a list"},
    {OP "    function: a(b)\n", 6, "not a name in C"},
    {OP "    function: {float32: a}\n", 6, "exactly one variable"},
    {TYPED_OP "    function: {float32: a}\n", 7, "no name for T = int8"},
    {TYPED_OP "    function: {float32: a, int8: b, int16: c}\n", 7,
     "\"int16\" is not a dtype of T"},
    {ANSWER_OP, 2, "op \"answer\" has no \"sources\", \"code\" or \"library\""},
    {OP "code: x\n", 1, "only one of"},
    {OP "link: [m]\n", 6, "\"link\" is for the compiler"},
    {OP "version: 1 beta\n", 6, "\"version\" takes 1 to 48"},
    {OP "version: 0123456789012345678901234567890123456789012345678\n", 6, "1 to 48"},
    {OP "data: [/etc/passwd]\n", 6, "must be named from the plugin's folder"},
    {OP "data: [gone.bin]\n", 6, "plugin/gone.bin: No such file"},
    {OP "data: [.]\n", 6, "is a folder"},
    {ANSWER_OP "sources:\n  - gone.c\n", 6, "plugin/gone.c: No such file"},
    {ANSWER_OP "library: ./gone.so\n", 5, "plugin/gone.so: No such file"},
    {CODE_OP "flags: -DA='b\n", 6, "not closed"},
    {CODE_OP "flags: [-DA=1 -DB=2]\n", 6, "would be one word"},
    {CODE_OP "flags:\n  - -DA=a - b\n  - -I inc\n", 8, "\"-I inc\" would be one word"},
    {OP "    doc:\u00a0x\n", 7, "line 6 has a no-break space"},
    {OP "\u00a0\u00a0\u00a0\u00a0"
        "doc: x\n",
     6, "line 6 has a no-break space"},
    {CODE_OP "link: [-lm]\n", 6, "takes names like \"m\""},
    {CODE_OP "pkg_config: [--version]\n", 6, "takes packages"},
    {CODE_OP "constants: {1A: 1}\n", 6, "not a name in C"},
    {CODE_OP "constants: {A: \"1\\n#error\"}\n", 6, "more than one line"},
    {CODE_OP "constants: {A: [1, {b: 2}]}\n", 6, "\"A\" takes text, and got a map"},
    {OP "group: a b\n", 6, "\"group\" takes 1 to 48"},

    {OP "      z: {type: 'int8[]', mutable: true}\n", 6, "\"mutable\" is only for inputs"},
    {TYPED_OP "      w: {type: 'T[]', init: 0}\n", 7, "\"init\" is only for outputs"},
    {TYPED_OP "      w: {type: 'T[]', stridded: true}\n", 7, "did you mean \"strided\"?"},
    {TYPED_OP "      w:\n        type: T[]\n        order: K\n", 9, "takes C or F, and got \"K\""},
    {TYPED_OP "    outputs:\n      y: [N]\n", 8, "put quotes around a type"},
    {TYPED_OP "    outputs:\n      y:\n        inplace: w\n", 9, "\"w\""},
    {TYPED_OP "    outputs:\n      y:\n        type: T[N]\n        init: zero\n", 10, "zero"},
    {TYPED_OP "    outputs:\n      y:\n        list: true\n        count: M\n", 10, "\"M\""},
    {TYPED_OP "    requires:\n      - N > 0\n      - M > 0\n", 9, "\"M\""},
    {TYPED_OP "    requires: [max(N, 2) > 0]\n", 7, "YAML splits"},
    {TYPED_OP "    scratch: M * 4\n", 7, "\"M\""},
    {TYPED_OP "    specialize: true\n", 7, "takes only \"shapes\""},
    {TYPED_OP "      w: T[n]\n    specialize: shapes\n", 8, "differ only in case"},
    {TYPED_OP "      w: {type: 'any[*]', list: true}\n    specialize: types\n", 8,
     "may differ in rank"},
    {TYPED_OP "      w: dtype(x)[N]\n", 7, "only an output can take its dtype"},
    {OP "      z: dtype(y)[]\n", 6, "\"y\" is an output"},
    {TYPED_OP "      w: {type: 'any[]', optional: true}\n    outputs:\n      y: dtype(w)[]\n", 9,
     "\"w\" is optional"},
    {OP "    devices: {cuda: {program: k.cl}}\n", 6, "takes a .cu or .ptx file"},
    {OP "    devices: {cuda: {program: k.cu, grid: 1, args: ptr y}}\n", 6,
     "is for a host function"},
    {OP "    specialize: shapes\n", 6, "\"specialize\" is for the compiler"},

    {TYPED_OP "    signatures:\n      - {x: int8}\n", 8, "types"},
    {TABLE_OP "      - {x: int8, why: int8}\n", 8, "unknown tensor \"why\""},
    {TABLE_OP "      - {x: int9, y: int8}\n", 8, "int9"},
    {TABLE_OP "      - {x: float32, y: float32 ND}\n", 8, "the same as number 1"},
    {TABLE_OP "      - [int8, int8]\n", 8, "is a map from tensors to dtypes"},
    {TABLE_OP "      - {x: int8, y: int8}\n    function: {int8: a}\n", 9,
     "no name for x = float32"},
    {OP "    signatures: []\n", 6, "one or more rows"},

    {OP "    stateful: true\n", 6, "\"stateful\" needs \"create\""},
    {OP "    destroy: g\n", 6, "\"destroy\" needs \"create\""},
    {OP "    infer: true\n", 6, "\"infer\" takes the name of a function"},
    {OP "    check: a-b\n", 6, "not a name in C"},
    {OP "    check: f\n", 6, "\"check\" needs a function of its own"},
    {OP "    infer: g\n    check: g\n", 7, "\"g\" has another use"},
    {"code: x\nops:\n  double: {}\n", 3, "\"double\" is a keyword of C, so \"function\" must"},
    {CODE_OP "    create: static\n", 6, "\"static\" is a keyword of C, so \"create\" must"},
    {OP "    abi: fiat\n", 6, "fiat"},
    {OP "    abi: flat\n    returns: void\n", 7, "returns"},
    {OP "    args: ptr y\n    abi: mindspore\n", 6, "args"},
    {OP "    args: ptr y\n    status: nothing\n", 7, "nothing"},

    {OP "    flags: -O2\n", 6, "\"flags\" is for the compiler"},
    {CODE_OP "targets: {x86_64-v3: {}}\n", 6, "did you mean \"x86-64-v3\"?"},
    {CODE_OP "targets: {-mavx2: {}}\n", 6, "a target is a CPU or a level"},
    {CODE_OP "targets: {flags: -O2}\n", 6, "\"flags\" is none"},
    {CODE_OP "    targets: {znver3: {link: m}}\n", 6, "unknown key \"link\""},
    {CODE_OP "built: index.json\n", 6, "has no \"sources\" or \"code\""},
    {ANSWER_OP "built: index.json\n", 5, "plugin/index.json: No such file"},
    {ANSWER_OP "built: ophost.yaml\n", 5, "the index is damaged"},

    {"code: x\ndatatype: int8\n", 1, "the SiMa op has no \"func_name\""},
    {"func_name: f\ndatatype: int8\n", 1, "the SiMa op has no \"code\""},
    {"code: x\nfunc_name: f\ndatatype: float\n", 3, "by its full name"},
    {"code: x\ndatatype: int8\nfunc_name: f g\n", 3, "not a C identifier"},
    {SIMA_OP "compiler_flag: -O2\n", 4, "did you mean \"compiler_flags\"?"},
    {SIMA_OP "compiler_flags: {a: b}\n", 4, "\"compiler_flags\" takes text"},
    {SIMA_OP "constant_attrs: [1]\n", 4, "\"constant_attrs\" takes a map"},
};

TEST_EACH(a_fault_is_named_with_its_file_and_line, COUNT(faults))
{
    write_plugin(faults[_i].text, NULL);
    struct reply reply = read_folder("plugin");
    REQUIRE_REFUSED(reply, faults[_i].cause);
    REQUIRE_CONTAINS(reply.message,
                     test_format("%s:%d: ", test_path("plugin/ophost.yaml"), faults[_i].line));
    ck_assert_int_gt(stamp_in(reply, "plugin/ophost.yaml"), OPH_STAMP_MISSING);
    ck_assert_int_eq(reply.fd, -1);
}

static const char *repeated(const char *part, size_t times)
{
    char *text = test_format("%*s", (int)(strlen(part) * times), "");
    for (char *at = text; times--;)
        at = stpcpy(at, part);
    return text;
}

TEST(a_manifest_past_a_limit_is_refused)
{
    REQUIRE_REFUSED(read_text(repeated("[", 500000)), "nests more than 16 deep");
    REQUIRE_REFUSED(read_text(test_format("[%s]", repeated("a,", 1025))), "more than 1024 entries");

    const char *bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n";
    for (int i = 1; i < 12; i++)
        bomb =
            test_format("%sa%d: &a%d [%s]\n", bomb, i, i, repeated(test_format("*a%d,", i - 1), 9));
    REQUIRE_REFUSED(read_text(bomb), "aliases spelt out");

    const char *largest = test_format("%s%s", OP, repeated("#", OPH_MIB - strlen(OP)));
    GOOD(read_text(largest));
    REQUIRE_REFUSED(read_text(test_format("%s\n", largest)), "over the limit of 1048576");
    write_plugin(test_format("%s\n", largest), NULL);
    REQUIRE_REFUSED(read_folder("plugin"), "ophost.yaml has 1048577 bytes, over the limit");
}

TEST(a_broken_manifest_still_tells_the_names_of_its_ops)
{
    static const char *const broken[] = {"sorces: a.c\nops: {softmax: {}, gelu: {}}\n",
                                         "sources: [gone.c]\nops:\n  softmax: {outputs: {y: "
                                         "'int8[]'}}\n  gelu: {outputs: {y: 'int8[]'}}",
                                         "sources: [a.c\r\nops:\r\n  softmax:\r\n    inputs:\r\n  "
                                         "# no: op\r\n  gelu:\r\nx:\r\n  y:"};
    for (size_t i = 0; i < COUNT(broken); i++) {
        write_plugin(broken[i], NULL);
        struct reply reply = read_folder("plugin");
        ck_assert_int_eq(reply.status, OPH_BUILD_ERROR);
        msgpack_object_array names = oph_get_array(reply.map, "op_names");
        ck_assert_uint_eq(names.size, 2);
        ck_assert_str_eq(oph_as_str(&names.ptr[0]), "softmax");
        ck_assert_str_eq(oph_as_str(&names.ptr[1]), "gelu");
    }
}

TEST(a_definition_cannot_name_files_from_a_folder)
{
    test_write("op.c", ANSWER("1"));
    REQUIRE_REFUSED(read_text(ANSWER_MANIFEST), "plugin/ophost.yaml:1: a definition has no folder");
    REQUIRE_REFUSED(read_text(CODE_OP "data: [op.c]\n"), "has no folder");
    REQUIRE_REFUSED(read_text(CODE_OP "include: [.]\n"), "has no folder");
    REQUIRE_REFUSED(read_text(ANSWER_OP "library: ./op.so\n"), "has no folder");
}

TEST(a_mangled_manifest_never_harms_the_builder)
{
    static const char signs[] = "[]{}:,*&<|\"'\n -#?!0T\xff";
    uint64_t seed = 1;
    int refused = 0;
    for (int i = 0; i < 150; i++) {
        char *text = test_format("%s", clean);
        for (int k = 0; k <= i % 3; k++)
            text[test_random(&seed) % strlen(clean)] = signs[test_random(&seed) % strlen(signs)];
        struct reply reply = read_text(text);
        if (reply.status != OPH_OK)
            REQUIRE_REFUSED(reply, "plugin/ophost.yaml:");
        refused += reply.status != OPH_OK;
    }
    ck_assert(refused > 50 && refused < 150);
}

TEST(a_request_that_breaks_the_contract_is_refused)
{
    static const char *const jobs[] = {"read", "build", "store", "pack", "dance"};
    for (size_t i = 0; i < COUNT(jobs); i++) {
        OPH_WRITER(request);
        struct reply reply = builder_finish(builder_start(&request, jobs[i], -1));
        ck_assert_int_eq(reply.status, OPH_INVALID_ARGUMENT);
    }
}
