/* Which files make a version, and what the daemon is told to watch. */
#include "driver.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

static void require_part_of_version(const char *path)
{
    const char *before = hash_of("plugin");
    REQUIRE(stamp_in(read_folder("plugin"), path) > OPH_STAMP_MISSING, "%s is not watched", path);
    test_write(path, test_format("%s\n", test_read(path, NULL)));
    REQUIRE(!oph_streq(before, hash_of("plugin")), "%s is not in the version", path);
}

static void link_to(const char *target, const char *path)
{
    REQUIRE(symlink(target, "new-link") == 0 && rename("new-link", path) == 0, "%s: %m", path);
}

TEST(the_hash_depends_on_the_files_and_not_on_where_they_lie)
{
    static const char *const homes[] = {"plugin", "some/where else/renamed"};
    for (size_t i = 0; i < COUNT(homes); i++) {
        test_write(test_format("%s/ophost.yaml", homes[i]), ANSWER_MANIFEST);
        test_write(test_format("%s/op.c", homes[i]), "#include \"../common/a.h\"\n");
        test_write(test_format("%s/../common/a.h", homes[i]), "");
    }
    static const char *const unrelated[] = {".op.c.swp", "op.c~", "#op.c#", "notes.txt",
                                            "unused.h"};
    for (size_t i = 0; i < COUNT(unrelated); i++)
        test_write(test_format("plugin/%s", unrelated[i]), "x");
    ck_assert_str_eq(hash_of(homes[0]), hash_of(homes[1]));
}

TEST(every_header_that_a_source_may_reach_is_in_the_version)
{
    write_plugin(test_format(ANSWER_MANIFEST "data: [table.bin]\ninclude: [inc, ../common, %s]\n"
                                             "flags: -Ijoined -isystem apart -include forced.h\n",
                             test_path("far")),
                 "\xef\xbb\xbf#include \"beside.h\"\r\n"
                 "  #  include<a.h>\r"
                 "#include \\\r\n <b.h>\n"
                 "/* one */ # /* two */ include /* three */ <c.h> // four\n"
                 "/* five\n six */ #include <d.h>\n"
                 "#if 0\n#include \"e.h\"\n#endif\n"
                 "#if defined(X) && __has_include(\"maybe.h\")\n#endif\n" ANSWER("A+B+C+D+F+G"));
    static const char *const files[][2] = {
        {"plugin/beside.h", "#include \"sub/nested.h\"\n"},
        {"plugin/sub/nested.h", "#pragma once\n#include \"../beside.h\"\n#include \"deep.h\"\n"},
        {"plugin/sub/deep.h", "#define F 10000\n"},
        {"plugin/inc/a.h", "#include_next <a.h>\n"},
        {"common/a.h", "#define A 1\n"},
        {"far/b.h", "#define B 20\n"},
        {"plugin/joined/c.h", "#define C 300\n"},
        {"plugin/apart/d.h", "#define D 4000\n"},
        {"plugin/forced.h", "#define G 200000\n"},
        {"plugin/e.h", ""},
        {"plugin/maybe.h", ""},
        {"plugin/table.bin", "bytes"}};
    for (size_t i = 0; i < COUNT(files); i++)
        test_write(files[i][0], files[i][1]);
    for (size_t i = 0; i < COUNT(files); i++)
        require_part_of_version(files[i][0]);

    int pack = GOOD(read_folder("plugin")).fd;
    test_remove_tree("plugin");
    test_remove_tree("common");
    test_remove_tree("far");
    ck_assert_int_eq(call(build(pack, "answer"), 0), 214321);
}

TEST(a_computed_include_takes_every_header_of_the_folders)
{
    write_plugin(ANSWER_MANIFEST "include: [../inc]\nconstants: {CHOICE: '\"arch/x.h\"'}\n",
                 "#include CHOICE\n" ANSWER("X"));
    test_write("inc/arch/x.h", "#define X 7\n");
    test_write("plugin/other.hpp", "");
    link_to(".", "inc/circle");
    link_to("..", "inc/arch/circle");
    ck_assert_int_eq(call(build_plugin("answer"), 0), 7);
    require_part_of_version("plugin/other.hpp");
    ck_assert_int_gt(stamp_in(read_folder("plugin"), "inc/arch"), OPH_STAMP_MISSING);

    const char *before = hash_of("plugin");
    test_write("inc/.x.h.swp", "x");
    test_write("inc/.#x.h", "x");
    test_write("inc/notes.txt", "x");
    ck_assert_str_eq(hash_of("plugin"), before);
}

TEST(prose_about_includes_is_no_computed_include)
{
    write_plugin(ANSWER_MANIFEST, "/*\n#include lines are scanned\n*/\n// #include FOO\n");
    test_write("plugin/unused.h", "");
    ck_assert_int_eq(stamp_in(read_folder("plugin"), "plugin/unused.h"), -1);
}

TEST(what_is_missing_is_watched_and_counts_when_it_comes)
{
    ck_assert_int_eq(stamp_in(read_folder("plugin"), "plugin/ophost.yaml"), OPH_STAMP_MISSING);
    write_plugin(ANSWER_MANIFEST "include: [first, second]\n", NULL);
    ck_assert_int_eq(stamp_in(read_folder("plugin"), "plugin/op.c"), OPH_STAMP_MISSING);

    test_write("plugin/op.c", "#include <x.h>\n" ANSWER("X"));
    test_write("plugin/second/x.h", "#define X 2\n");
    ck_assert_int_eq(stamp_in(read_folder("plugin"), "plugin/first/x.h"), OPH_STAMP_MISSING);
    ck_assert_int_eq(call(build_plugin("answer"), 0), 2);
    test_write("plugin/first/x.h", "#define X 1\n");
    ck_assert_int_eq(call(build_plugin("answer"), 0), 1);
}

TEST(a_settled_file_has_the_stamp_that_the_daemon_will_take)
{
    write_plugin(ANSWER_MANIFEST, "");
    WAIT_UNTIL(oph_file_stamp("plugin/op.c") != OPH_STAMP_UNSETTLED);
    ck_assert_int_eq(stamp_in(read_folder("plugin"), "plugin/op.c"), oph_file_stamp("plugin/op.c"));
}

TEST(links_are_followed_as_the_compiler_would)
{
    test_write("releases/1/ophost.yaml", ANSWER_MANIFEST "include: [empty]\n");
    test_write("releases/1/op.c", "#include \"../a.h\"\n#include <../b.h>\n" ANSWER("A + B"));
    test_write("releases/1/empty/unrelated", "");
    test_write("releases/1/b.h", "#define B 20\n");
    test_write("releases/a.h", "#define A 1\n");
    test_write("a.h", "#define A 5\n");
    link_to("releases/1", "plugin");
    ck_assert_int_eq(call(build_plugin("answer"), 0), 21);
}

TEST(two_files_that_would_get_one_name_are_refused)
{
    write_plugin(ANSWER_MANIFEST, "#include \"x.h\"\n#include \"inc/a.h\"\n");
    test_write("plugin/x.h", "// ours\n");
    test_write("other/x.h", "// theirs\n");
    test_write("other/inc/a.h", "#include \"../x.h\"\n");
    link_to("../other/inc", "plugin/inc");
    REQUIRE_REFUSED(read_folder("plugin"), "are different files, but both are \"x.h\"");
}

TEST(data_files_lie_under_the_folder_by_their_names)
{
    write_plugin("library: libm.so.6\ndata: [./a.bin, ../shared/b.bin]\n" ANSWER_OP, NULL);
    test_write("plugin/a.bin", "./a.bin");
    test_write("shared/b.bin", "../shared/b.bin");
    struct reply version = GOOD(read_folder("plugin"));
    test_remove_tree("plugin");
    test_remove_tree("shared");
    const char *folder = oph_get_str(GOOD(build(version.fd, "answer")).map, "folder");
    msgpack_object_array names = oph_get_array(version.map, "data");
    ck_assert_uint_eq(names.size, 2);
    for (uint32_t i = 0; i < names.size; i++) {
        const char *name = oph_as_str(&names.ptr[i]);
        ck_assert_str_eq(test_read(test_format("%s/%s", folder, name), NULL), name);
    }
}

TEST(a_fifo_or_an_oversized_file_is_refused_at_once)
{
    write_plugin(ANSWER_MANIFEST, NULL);
    ck_assert_int_eq(mkfifo("plugin/op.c", 0600), 0);
    REQUIRE_REFUSED(read_folder("plugin"), "op.c is not a plain file");
    unlink("plugin/op.c");
    test_write("plugin/op.c", "");
    ck_assert_int_eq(truncate("plugin/op.c", 3 * OPH_GIB), 0);
    REQUIRE_REFUSED(read_folder("plugin"), "op.c has 3221225472 bytes, over the limit");
}

/* Each turn is a new folder, as with a ConfigMap, in which all files hold the turn's number. */
static void swap_in(int turn)
{
    const char *folder = test_format("plugin/..%d", turn);
    static const char *const names[] = {"a", "b", "c"};
    for (size_t i = 0; i < COUNT(names); i++)
        test_write(test_format("%s/%s", folder, names[i]), test_format("%-100000d", turn));
    link_to(basename(folder), "plugin/..data");
    test_remove_tree(test_format("plugin/..%d", turn - 1));
}

TEST(a_swap_in_mid_read_never_tears_a_version)
{
    write_plugin("library: libm.so.6\ndata: [a, b, c]\n" ANSWER_OP, NULL);
    swap_in(0);
    link_to("..data/a", "plugin/a");
    link_to("..data/b", "plugin/b");
    link_to("..data/c", "plugin/c");
    uint64_t seed = 7;
    for (int turn = 1; turn <= 150; turn++) {
        OPH_WRITER(request);
        oph_put_str(&request, "path", test_path("plugin"));
        struct running builder = builder_start(&request, "read", -1);
        /* Stops the builder at some point of its work, so that a busy machine tests as much. */
        usleep((useconds_t)(test_random(&seed) % 2500));
        kill(builder.pid, SIGSTOP);
        swap_in(turn);
        kill(builder.pid, SIGCONT);
        struct reply reply = GOOD(builder_finish(builder));
        const char *files = test_format("cache/versions/%s/files", oph_get_str(reply.map, "hash"));
        const char *a = test_read(test_format("%s/a", files), NULL);
        REQUIRE(oph_streq(a, test_read(test_format("%s/b", files), NULL)) &&
                    oph_streq(a, test_read(test_format("%s/c", files), NULL)),
                "turn %d is torn", turn);
        close(reply.fd);
        test_remove_tree("cache");
    }
}
