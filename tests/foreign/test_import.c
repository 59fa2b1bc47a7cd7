/* ophost import writes plugins that build, and that say what their descriptions say. */
#include "foreign.h"

#include <glob.h>

static json_t *schema_of(oph_connection *connection, const char *op)
{
    char *text;
    REQUIRE_OK(oph_describe(connection, op, &text, &err));
    json_t *reply = test_parse(text), *schema = json_object_get(reply, "schema");
    REQUIRE(json_is_object(schema), "%s does not build: %s", op, text_at(reply, "error"));
    return schema;
}

/* Apostrophes in `expected` stand for quotes. */
static void require_json(const json_t *got, const char *expected)
{
    char *text = strdup(expected);
    for (char *c = text; (c = strchr(c, '\''));)
        *c = '"';
    REQUIRE(json_equal(got, test_parse(text)), "expected %s, got %s", expected,
            json_dumps(got, JSON_ENCODE_ANY));
}

static const char *notes_of(const json_t *report)
{
    const json_t *notes = json_object_get(report, "notes");
    const char *text = "";
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        text =
            test_format("%s%lld %s: %s\n", text, json_integer_value(json_object_get(note, "line")),
                        text_at(note, "op"), text_at(note, "message"));
    }
    return text;
}

static const oph_attr factor = {"factor", OPH_ATTR_FLOAT, {.f = 2}};

TEST(an_ini_file_gives_its_table_and_attributes_and_a_skeleton_that_fails)
{
    json_t *report = JSON("import", DESCRIPTION("ops-info.ini"), "-o", "new/plugin");
    require_json(json_object_get(report, "ops"), "['ScaleNCHWRows', 'KVCacheMgr', 'Tile']");
    require_json(json_object_get(report, "files"),
                 "['scale_nchw_rows.c', 'shared.c', 'ophost.yaml']");
    ck_assert_str_eq(
        notes_of(report),
        "2 ScaleNCHWRows: left out 1 of 5 combinations, since ophost has no hifloat8\n"
        "3 ScaleNCHWRows: no shape is given for \"y\", so it has the first input's\n"
        "8 ScaleNCHWRows: no shape is given for \"peak\", so it has the first input's\n"
        "20 ScaleNCHWRows: left out input0.needCompile, heavyOp.flag\n");
    REQUIRE_CONTAINS(
        test_read("new/plugin/ophost.yaml", NULL),
        "    signatures:\n"
        "      - {x: float32, bias: float32, y: float32, peak: int32}\n"
        "      - {x: float32 NHWC, bias: float32, y: float32 NHWC, peak: int32 ND}\n"
        "      - {x: float16 NC1HWC0, bias: bfloat16, y: float16 NC1HWC0, peak: int64 ND}\n"
        "  KVCacheMgr:\n");
    EXITS(0, "check", "new/plugin");
    REQUIRE_CONTAINS(
        OUTPUT("infer", "ScaleNCHWRows", "float16[2]", "factor=1", "--plugins", "new/plugin"),
        "y: float16[2] NC1HWC0\npeak: int64[2]\n");

    oph_connection *connection = test_connect_private("new/plugin");
    require_json(json_object_get(schema_of(connection, "ScaleNCHWRows"), "attrs"),
                 "[{'name': 'factor', 'type': 'float'},"
                 " {'name': 'mode', 'type': 'str', 'default': 'mean'},"
                 " {'name': 'pads', 'type': 'list[int]', 'default': [1, -2]},"
                 " {'name': 'exact', 'type': 'bool', 'default': false},"
                 " {'name': 'count', 'type': 'int', 'default': -100},"
                 " {'name': 'weights', 'type': 'list[float]', 'default': [0.5, 1.5]},"
                 " {'name': 'flags', 'type': 'list[bool]', 'default': [true, false]},"
                 " {'name': 'names', 'type': 'list[str]', 'default': []},"
                 " {'name': 'blocks', 'type': 'list[list[int]]', 'default': [[1, 2], [3]]}]");
    oph_tensor x = oph_tensor_wrap((float[]){1, 2}, OPH_FLOAT32, SHAPE(2)), *outputs[2] = {0};
    oph_tensor times = oph_tensor_wrap((int64_t[]){3}, OPH_INT64, SHAPE(1));
    oph_op *scale = test_bind(connection, "ScaleNCHWRows");
    const oph_call_options *options = OPH_CALL_OPTIONS(.attrs = &factor, .n_attrs = 1);
    REQUIRE_ERROR(oph_execute(scale, INPUTS(&x), outputs, 2, options, &err), OPH_OP_FAILED,
                  "scale_nchw_rows is not implemented");
    REQUIRE_ERROR(oph_execute(scale, INPUTS(&times), outputs, 2, options, &err),
                  OPH_INVALID_ARGUMENT, "int64");
    REQUIRE_ERROR(status_of(test_bind(connection, "Tile"), INPUTS(&x, &times)), OPH_OP_FAILED,
                  "tile_infer is not implemented");
}

static void fill_in(const char *source, const char *function, const char *body)
{
    edit(test_format("plugin/%s", source),
         test_format("return oph_fail(ctx, \"%s is not implemented: fill it in, in %s\");",
                     function, source),
         body);
}

TEST(a_skeleton_that_is_filled_in_gets_all_that_was_described)
{
    EXITS(0, "import", DESCRIPTION("ops-info.ini"), "-o", "plugin");
    edit("plugin/scale_nchw_rows.c", "return 0;",
         "return factor < 0 ? oph_invalid(ctx, \"no such factor\") : 0;");
    fill_in("scale_nchw_rows.c", "scale_nchw_rows",
            "((DTYPE_Y *)y->data)[0] = *(DTYPE_X *)x->data * factor + pads->data[1] + !bias;\n"
            "return peak || FORMAT_X != FORMAT_ND;");
    fill_in("shared.c", "update_cache",
            "*(DTYPE_CACHE_REF *)cache->data = *(DTYPE_PARTS *)parts->data[1].data; return 0;");
    fill_in("shared.c", "tile_infer", "return oph_set_shape(ctx, y, 1, times->data);");
    fill_in("shared.c", "tile", "*(DTYPE_Y *)y->data = *(DTYPE_X *)x->data; return 0;");
    oph_connection *connection = test_connect_private("plugin");

    float values[] = {10, 20};
    oph_tensor x = oph_tensor_wrap(values, OPH_FLOAT32, SHAPE(2)), *outputs[2] = {0};
    oph_op *scale = test_bind(connection, "ScaleNCHWRows");
    oph_attr attr = factor;
    oph_call_options *options =
        OPH_CALL_OPTIONS(.attrs = &attr, .n_attrs = 1, .skipped_outputs = 2);
    REQUIRE_OK(oph_execute(scale, INPUTS(&x), outputs, 2, options, &err));
    REQUIRE_VALUES(outputs[0], float, 19, 7);
    attr.value.f = -1;
    REQUIRE_ERROR(oph_execute(scale, INPUTS(&x), (oph_tensor *[2]){0}, 2, options, &err),
                  OPH_INVALID_ARGUMENT, "no such factor");

    oph_tensor times = oph_tensor_wrap((int64_t[]){3}, OPH_INT64, SHAPE(1));
    REQUIRE_VALUES(result_of(test_bind(connection, "Tile"), INPUTS(&x, &times), NULL), float, 10,
                   2.5F, 2.5F);

    oph_tensor items[] = {oph_tensor_wrap((float[]){1}, OPH_FLOAT32, SHAPE(1)),
                          oph_tensor_wrap((float[]){5}, OPH_FLOAT32, SHAPE(1))};
    oph_tensor parts = oph_tensor_list_wrap(items, 2);
    REQUIRE_VALUES(result_of(test_bind(connection, "KVCacheMgr"), INPUTS(&x, &parts), NULL), float,
                   5, 20);
    ck_assert_float_eq(values[0], 5);
}

TEST(msopgen_lists_of_one_repeat_and_its_text_stays_text)
{
    const char *printed = OUTPUT("import", DESCRIPTION("msopgen.json"), "-o", "plugin");
    REQUIRE_CONTAINS(printed, "Imported from msopgen JSON: SplitCustom\n"
                              "Wrote into plugin: split_custom.c, ophost.yaml\n"
                              "Not carried over:\n");
    REQUIRE_CONTAINS(printed, "msopgen.json:4: SplitCustom: left out language\n");
    REQUIRE_CONTAINS(printed, "msopgen.json:10: SplitCustom: no count is given for the list");
    REQUIRE_CONTAINS(test_read("plugin/ophost.yaml", NULL),
                     "      - {x: float32, sizes: int64 NCHW, parts: float32 ND}\n"
                     "      - {x: float16, sizes: int64 NCHW, parts: float16 ND}\n"
                     "      - {x: bfloat16, sizes: int64 NCHW, parts: bfloat16 ND}\n");
    oph_connection *connection = test_connect_private("plugin");
    require_json(json_object_get(schema_of(connection, "SplitCustom"), "attrs"),
                 "[{'name': 'axis', 'type': 'int'},"
                 " {'name': 'label', 'type': 'str', 'default': 'a: \\'b\\' # \u00e9\U0001f600\\n'},"
                 " {'name': 'epsilon', 'type': 'float', 'default': 1e-5},"
                 " {'name': 'keep', 'type': 'bool', 'default': true},"
                 " {'name': 'words', 'type': 'list[str]', 'default': ['a, b', '\\']']},"
                 " {'name': 'crops', 'type': 'list[list[int]]', 'default': [[0, 1], []]}]");
    save("x.npy", oph_tensor_wrap((float[]){1, 2}, OPH_FLOAT32, SHAPE(2)));
    REQUIRE_FAILURE("split_custom is not implemented", "run", "SplitCustom", "x.npy", "axis=0",
                    "--plugins", "plugin");
}

TEST(a_sima_op_runs_at_once)
{
    edit((test_write("op.json", test_read(DESCRIPTION("sima.json"), NULL)), "op.json"), "{",
         "{\"author\": null,");
    ck_assert_str_eq(notes_of(JSON("import", "op.json", "-o", "plugin")),
                     "1 scaled_sum: left out author\n");
    json_t *dict = test_parse(strdup(test_read("op.json", NULL)));
    ck_assert_str_eq(test_read("plugin/scaled_sum.c", NULL), text_at(dict, "code"));
    save("a.npy", oph_tensor_wrap((float[]){0, 2, 4, 6}, OPH_FLOAT32, SHAPE(2, 2)));
    save("b.npy", oph_tensor_wrap((float[]){10, 20}, OPH_FLOAT32, SHAPE(2)));
    EXITS(0, "run", "scaled_sum", "a.npy", "b.npy", "-o", "y.npy", "--plugins", "plugin");
    require_floats("y.npy", (float[]){126, 156, 136, 166}, 4);
}

TEST(names_that_c_or_a_manifest_has_a_use_for_are_changed_and_reported)
{
    test_write("op.ini", "[Index]\n"
                         "input0.name=default\ninput0.dtype=float\n"
                         "input1.name=ctx\ninput1.dtype=float\n"
                         "input2.name=NULL\ninput2.dtype=float\n"
                         "input3.name=null\ninput3.dtype=float\n"
                         "input4.name=oph_fail\ninput4.dtype=float\n"
                         "input5.name=int64_t\ninput5.dtype=float\n"
                         "output0.name=out\noutput0.dtype=float\n"
                         "attr.list=device,ctx,linux\n"
                         "attr_device.type=int\nattr_ctx.type=int\nattr_linux.type=str\n"
                         "attr_linux.defaultValue=*/ \\ %s ${x} #\n"
                         "[While]\ninput0.name=x\ninput0.dtype=bool\n"
                         "[null]\noutput0.name=y\noutput0.dtype=string\n");
    const char *notes = notes_of(JSON("import", "op.ini", "-o", "plugin"));
    REQUIRE_CONTAINS(notes, "1 Index: the function is run_index");
    REQUIRE_CONTAINS(notes, "While: the function is run_while");
    REQUIRE_CONTAINS(notes, "2 Index: \"default\" is called default_, since its name is reserved");
    REQUIRE_CONTAINS(notes, "8 Index: \"null\" is called null_, since its name is taken");
    oph_connection *connection = test_connect_private("plugin");
    require_json(json_object_get(schema_of(connection, "Index"), "attrs"),
                 "[{'name': 'device_', 'type': 'int'}, {'name': 'ctx_', 'type': 'int'},"
                 " {'name': 'linux', 'type': 'str', 'default': '*/ \\\\ %s ${x} #'}]");
    ck_assert_str_eq(text_at(schema_of(connection, "null"), "name"), "null");
}

TEST(what_cannot_be_held_is_reported_and_the_rest_is_kept)
{
    test_write("op.ini", "[Quantize]\ninput0.name=x\ninput0.dtype=qint8,uint1\n"
                         "[Any]\ndynamicFormat.flag=true\ninput0.name=x\noutput0.name=y\n"
                         "output0.outputShapeDependOnCompute=true\n"
                         "output0.initValue={\"int8\": {\"value\": 1}, \"bool\": {\"value\": 0}}\n"
                         "attr.list=a,b\n"
                         "attr_a.type=int\nattr_a.paramType=required\nattr_a.defaultValue=1\n"
                         "attr_b.type=str\nattr_b.defaultValue=\"it's\"\n"
                         "attr_b.value=x,y\nattr_c.type=int\ndynamicShapeSupport.flag=false\n");
    json_t *report = JSON("import", "op.ini", "-o", "plugin");
    require_json(json_object_get(report, "ops"), "['Any']");
    ck_assert_str_eq(
        notes_of(report),
        "1 Quantize: left out the op, with 2 of 2 combinations, since ophost has no qint8 or "
        "uint1\n"
        "4 Any: the op picks its dtypes and formats in code, so the manifest takes any\n"
        "7 Any: the kernel decides the shape of \"y\", but no bound is given: write one, as in "
        "any[K <= 1024], and call oph_set_dim\n"
        "9 Any: left out the initValue of \"y\", which differs by dtype\n"
        "13 Any: left out the default of \"a\", which is required\n"
        "15 Any: left out the default of \"b\", which has both kinds of quote; calls must give it\n"
        "16 Any: left out attr_b.value, attr_c.type, dynamicShapeSupport.flag\n");
    EXITS(0, "check", "plugin");
}

TEST_EACH(line_ends_spacing_and_a_bom_change_nothing, 3)
{
    const char *const paths[] = {DESCRIPTION("ops-info.ini"), DESCRIPTION("msopgen.json"),
                                 DESCRIPTION("sima.json")};
    const char *clean = test_read(paths[_i], NULL);
    const char *const copies[] = {
        test_replace(clean, "\n", "\r\n"), test_replace(clean, "\n", " \t\n\t "),
        test_format("\xef\xbb\xbf%.*s", (int)strlen(clean) - 1, clean),
        _i == 0 ? test_replace(clean, "name=", "name = ") : test_replace(clean, "\": ", "\"\t:")};
    const char *expected = OUTPUT("import", paths[_i], "-o", "clean", "--json");
    for (size_t i = 0; i < COUNT(copies); i++) {
        test_write("copy", copies[i]);
        ck_assert_str_eq(OUTPUT("import", "copy", "-o", "plugin", "--json"), expected);
        ck_assert_str_eq(test_read("plugin/ophost.yaml", NULL),
                         test_read("clean/ophost.yaml", NULL));
        test_remove_tree("plugin");
    }
}

TEST(keys_and_formats_may_be_in_any_case)
{
    test_write("op.ini", "[Op]\nINPUT0.NAME=x\nInput0.dtype=FLOAT\ninput0.format=nchw\n"
                         "input0.paramtype=Optional\nopfile.value=mine\nattr.list=A,a,on\n"
                         "attr_a.type=int\nattr_A.type=str\nattr_on.type=bool\n"
                         "attr_on.defaultvalue=1\n");
    EXITS(0, "import", "op.ini", "-o", "plugin");
    REQUIRE_CONTAINS(test_read("plugin/ophost.yaml", NULL), "    sources: [mine.c]\n");
    REQUIRE_CONTAINS(test_read("plugin/ophost.yaml", NULL),
                     "        optional: true\n"
                     "    attrs:\n      A: str\n      a_: int\n      on: bool = true\n"
                     "    signatures:\n      - {x: float32 NCHW}\n");
}

TEST(a_default_that_looks_quoted_or_commented_is_kept_and_reported)
{
    test_write("op.ini", "[Op]\ninput0.name=x\ninput0.dtype=float\nattr.list=a,b\n"
                         "attr_a.type=str\nattr_a.defaultValue=\"SAME\"\n"
                         "attr_b.type=str\nattr_b.defaultValue=mean # or sum\n");
    const char *notes = notes_of(JSON("import", "op.ini", "-o", "plugin"));
    REQUIRE_CONTAINS(notes, "6 Op: the default of \"a\" is all of the text \"SAME\", since");
    REQUIRE_CONTAINS(notes, "8 Op: the default of \"b\" is all of the text mean # or sum, since");
}

/* Vendors' files are not ours to copy, so a folder of them is named from outside. */
TEST(real_descriptions_give_plugins_that_build)
{
    const char *folder = getenv("OPHOST_TEST_DESCRIPTIONS");
    if (!folder) {
        test_skip("$OPHOST_TEST_DESCRIPTIONS names no folder of .ini and .json files");
        return;
    }
    OPH_AUTO(globfree) glob_t found;
    ck_assert_int_eq(glob(test_format("%s/*.{ini,json}", folder), GLOB_BRACE, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        EXITS(0, "import", found.gl_pathv[i], "-o", test_format("plugin%zu", i));
        EXITS(0, "check", test_format("plugin%zu", i));
    }
}

TEST(long_lines_and_long_names_are_not_cut)
{
    const char *name = test_format("Long%090dName", 0), *dtypes = "int8", *formats = "LAST";
    for (int i = 0; i < 599; i++) {
        dtypes = test_format("float16,%s", dtypes);
        formats = test_format("F%d,%s", i / 10, formats);
    }
    test_write("op.ini", test_format("[%s]\ninput0.name=x\ninput0.dtype=%s\ninput0.format=%s", name,
                                     dtypes, formats));
    ck_assert_str_eq(json_string_value(first_of(JSON("import", "op.ini", "-o", "plugin"), "ops")),
                     name);
    REQUIRE_CONTAINS(test_read("plugin/ophost.yaml", NULL),
                     "      - {x: float16 F0}\n      - {x: int8 LAST}\n");
}

TEST(nothing_is_overwritten)
{
    test_write("plugin/notes.txt", "mine");
    test_write("plugin/shared.c", "my work");
    REQUIRE_FAILURE("plugin/shared.c already exists", "import", DESCRIPTION("ops-info.ini"), "-o",
                    "plugin");
    ck_assert_str_eq(test_read("plugin/shared.c", NULL), "my work");
    ck_assert_int_ne(access("plugin/scale_nchw_rows.c", F_OK), 0);

    ck_assert_int_eq(symlink("../elsewhere", "plugin/ophost.yaml"), 0);
    REQUIRE_FAILURE("plugin/ophost.yaml already exists", "import", DESCRIPTION("sima.json"), "-o",
                    "plugin");
    ck_assert_int_ne(access("elsewhere", F_OK), 0);
    unlink("plugin/ophost.yaml");
    EXITS(0, "import", DESCRIPTION("sima.json"), "-o", "plugin");
    REQUIRE_FAILURE("plugin/notes.txt", "import", DESCRIPTION("sima.json"), "-o",
                    "plugin/notes.txt");
    ck_assert_str_eq(test_read("plugin/notes.txt", NULL), "mine");
}
