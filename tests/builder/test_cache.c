/* The cache is never stale or stuck, and compilers stay within their limits. */
#include "driver.h"

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Makes $CC a script that runs `on_compile` before it compiles a source. */
static void wrap_compiler(const char *on_compile)
{
    write_script("wrapper", test_format("case \" $* \" in *' -c '*) %s;; esac\n"
                                        "exec cc \"$@\" $MORE_FLAGS",
                                        on_compile));
    setenv("CC", test_path("wrapper"), 1);
}

static int read_answer(const char *value)
{
    write_plugin(ANSWER_MANIFEST, test_format(ANSWER("%s"), value));
    return GOOD(read_folder("plugin")).fd;
}

static void overwrite_keeping_time(const char *path, const char *text)
{
    struct stat before;
    ck_assert_int_eq(stat(path, &before), 0);
    test_write(path, text);
    struct timespec times[] = {before.st_atim, before.st_mtim};
    ck_assert_int_eq(utimensat(AT_FDCWD, path, times, 0), 0);
}

TEST(a_warm_cache_compiles_nothing)
{
    int pack = read_answer("1");
    struct reply cold = build(pack, "answer"), warm = build_plugin("answer");
    ck_assert(compiled(cold) && !compiled(warm));
    ck_assert_str_eq(built(cold, 0, "library"), built(warm, 0, "library"));
    ck_assert_int_eq(call(warm, 0), 1);
}

TEST_EACH(a_nested_header_that_keeps_its_time_and_size_is_still_seen, 2)
{
    /* In the version, or in a folder of the system's. */
    const char *folder = _i ? "sys tem" : "plugin", *inner = test_format("%s/inner.h", folder);
    setenv("C_INCLUDE_PATH", test_path("sys tem"), 1);
    write_plugin(ANSWER_MANIFEST, "#include \"outer.h\"\n" ANSWER("VALUE"));
    test_write(test_format("%s/outer.h", folder), "#include \"inner.h\"\n");
    test_write(inner, "#define VALUE 1\n");
    WAIT_UNTIL(oph_file_stamp(inner) != OPH_STAMP_UNSETTLED);
    ck_assert_int_eq(call(build_plugin("answer"), 0), 1);
    overwrite_keeping_time(inner, "#define VALUE 1\n");
    ck_assert(!compiled(build_plugin("answer")));
    overwrite_keeping_time(inner, "#define VALUE 2\n");
    ck_assert_int_eq(call(build_plugin("answer"), 0), 2);
}

TEST(a_changed_archive_of_the_system_is_linked_anew)
{
    write_plugin(
        test_format(ANSWER_MANIFEST "link: [part]\nlink_dirs: [%s]\n", test_path("sys tem")),
        "int part(void);\n" ANSWER("part()"));
    for (int value = 1; value <= 2; value++) {
        make_library("sys tem/part.o", test_format("int part(void) { return %d; }", value), "-c");
        ck_assert_int_eq(RUN("ar", "rcs", "sys tem/libpart.a", "sys tem/part.o").status, 0);
        ck_assert_int_eq(call(build_plugin("answer"), 0), value);
        ck_assert(!compiled(build_plugin("answer")));
    }
}

TEST(a_header_that_changes_under_the_compiler_is_not_trusted)
{
    setenv("C_INCLUDE_PATH", test_path("system"), 1);
    test_write("system/value.h", "#define VALUE 1\n");
    write_plugin(ANSWER_MANIFEST, "#include <value.h>\n" ANSWER("VALUE"));
    setenv("OPHOST_SANDBOX", "off", 1); /* so that the compiler can edit the header */
    wrap_compiler("cc \"$@\" && echo '#define VALUE 2' > \"$HOME/system/value.h\"; exit");
    ck_assert_int_eq(call(build_plugin("answer"), 0), 1);
    ck_assert_int_eq(call(build_plugin("answer"), 0), 2);
}

TEST(another_compiler_or_cpu_gets_a_build_of_its_own)
{
    int pack = read_answer("1");
    wrap_compiler(":");
    const char *first = built(build(pack, "answer"), 0, "library");
    /* The same command, but the driver tells of another target, as it would on another machine. */
    setenv("MORE_FLAGS", "-mtune=generic --param l2-cache-size=7", 1);
    const char *second = built(build(pack, "answer"), 0, "library");
    unsetenv("MORE_FLAGS");
    ck_assert(!compiled(build(pack, "answer")));
    write_script("wrapper", "echo 'cc version 99' >&2; exec cc \"$@\"");
    const char *third = built(build(pack, "answer"), 0, "library");
    ck_assert(!oph_streq(first, second) && !oph_streq(first, third) && !oph_streq(second, third));
}

static bool is_pinned(const char *hash)
{
    OPH_AUTO_CLOSE int fd = open(test_format("cache/versions/%s/pack", hash), O_RDONLY | O_CLOEXEC);
    REQUIRE(fd >= 0, "the version %s is gone", hash);
    return flock(fd, LOCK_EX | LOCK_NB) != 0;
}

TEST(a_deleted_or_damaged_cache_is_mended)
{
    int pack = read_answer("7");
    const char *hash = hash_of("plugin"), *version = test_format("cache/versions/%s", hash);
    test_remove_tree("plugin");
    test_remove_tree("cache");
    struct reply reply = GOOD(build(pack, "answer"));
    ck_assert(is_pinned(hash));

    const char *library = built(reply, 0, "library");
    ck_assert_int_eq(truncate(library, 4096), 0);
    test_write(test_format("%s/files/op.c", version), ANSWER("8"));
    test_write(test_format("%s/pack", version), "");
    reply = build(pack, "answer");
    ck_assert_int_eq(call(reply, 0), 7);
    GOOD(read_pack(reply.fd));

    test_write(test_format("%.*srecord", (int)(basename(library) - library), library), "\x81");
    ck_assert(compiled(build(pack, "answer")));
}

/* A version of a little over 100 KiB. */
static struct reply read_numbered(int number)
{
    write_plugin("library: libm.so.6\ndata: [table]\n" ANSWER_OP, NULL);
    test_write("plugin/table", test_format("%100000d", number));
    return GOOD(read_folder("plugin"));
}

static const char *use_once(int number)
{
    struct reply reply = read_numbered(number);
    close(reply.fd);
    return oph_get_str(reply.map, "hash");
}

static bool is_cached(const char *hash)
{
    return access(test_format("cache/versions/%s", hash), F_OK) == 0;
}

TEST(eviction_takes_the_least_recently_used_and_spares_what_is_pinned)
{
    /* Each version is there twice, packed and unpacked. */
    settings.cache_limit_bytes = 4 * INT64_C(240000);
    struct reply pinned = read_numbered(0);
    const char *oldest = oph_get_str(pinned.map, "hash");
    ck_assert(is_pinned(oldest) && (fcntl(pinned.fd, F_GETFL) & O_ACCMODE) == O_RDONLY);
    test_write("cache/versions/not ours", "");
    const char *one = use_once(1), *two = use_once(2), *three = use_once(3);
    use_once(1);
    const char *four = use_once(4);
    ck_assert(is_cached(oldest) && is_cached(one) && !is_cached(two) && is_cached(three));

    settings.cache_limit_bytes = 1;
    use_once(4);
    ck_assert(is_cached(one));
    close(pinned.fd);
    const char *five = use_once(5);
    ck_assert(is_cached(five) && !is_cached(four) && !is_cached(oldest));
    ck_assert_uint_eq(count_entries("cache/versions"), 2);
}

TEST_EACH(builds_count_against_the_limit_even_if_their_builder_noted_no_size, 2)
{
    write_plugin(ANSWER_MANIFEST, "volatile char big[500000] = {1};\n" ANSWER("big[0]"));
    const char *hash = hash_of("plugin");
    close(GOOD(build_plugin("answer")).fd);
    if (_i)
        ck_assert_int_eq(unlink(test_format("cache/versions/%s/size", hash)), 0);
    settings.cache_limit_bytes = 600000;
    use_once(1);
    ck_assert(!is_cached(hash));
}

TEST(the_number_of_idle_versions_levels_off)
{
    for (int i = 0; i < 300; i++)
        test_write(test_format("cache/versions/%064d/pack", i), "");
    use_once(1);
    ck_assert_uint_eq(count_entries("cache/versions"), 256);
}

TEST(builders_that_evict_each_other_all_get_their_version)
{
    settings.cache_limit_bytes = 1;
    for (int round = 0; round < 8; round++) {
        struct running builders[6];
        for (size_t i = 0; i < COUNT(builders); i++) {
            OPH_WRITER(request);
            oph_put_str(&request, "manifest",
                        test_format("library: lib%zu.so\n" ANSWER_OP, (i + (size_t)round) % 8 / 2));
            builders[i] = builder_start(&request, "read", -1);
        }
        for (size_t i = 0; i < COUNT(builders); i++) {
            struct reply reply = GOOD(builder_finish(builders[i]));
            const char *hash = oph_get_str(reply.map, "hash");
            ck_assert(is_pinned(hash));
            REQUIRE_CONTAINS(
                test_read(test_format("cache/versions/%s/files/ophost.yaml", hash), NULL),
                "answer");
            close(reply.fd);
        }
    }
}

/* Makes the compiler hang, in a child of its own, while the file "hang" exists. */
static void make_compiler_hang(void)
{
    test_write("hang", "");
    wrap_compiler("if [ -e \"$HOME/hang\" ]; then sleep 1000 & echo $! > \"$TMPDIR/pid\"; "
                  "mv \"$TMPDIR/pid\" \"$TMPDIR/hanging\"; wait; fi; "
                  "echo >> \"$HOME/compilations\"");
}

/* Waits until it hangs, and gives a pidfd of that child. */
static int await_hanging_compiler(void)
{
    glob_t found;
    while (glob("cache/scratch/*/hanging", 0, NULL, &found) != 0)
        usleep(1000);
    long pid = strtol(test_read(found.gl_pathv[0], NULL), NULL, 10);
    globfree(&found);
    int process = (int)syscall(SYS_pidfd_open, pid, 0);
    REQUIRE(process >= 0, "pidfd_open: %m");
    return process;
}

static void await_death(int process)
{
    REQUIRE(poll(&(struct pollfd){.fd = process, .events = POLLIN}, 1, 30000) == 1, "it lives on");
}

TEST(after_a_killed_build_eight_at_once_compile_once)
{
    setenv("OPHOST_SANDBOX", "off", 1); /* so that the compiler can count its runs */
    int pack = read_answer("3");
    make_compiler_hang();
    struct running killed = build_start(pack, "answer"), others[8];
    int compiler = await_hanging_compiler();
    unlink("hang");
    for (size_t i = 0; i < COUNT(others); i++)
        others[i] = build_start(pack, "answer");
    kill(killed.pid, SIGKILL);
    await_death(compiler);

    for (size_t i = 0; i < COUNT(others); i++)
        ck_assert_int_eq(call(builder_finish(others[i]), 0), 3);
    ck_assert_str_eq(test_read("compilations", NULL), "\n");
    ck_assert_uint_eq(count_entries("cache/scratch"), 0);
}

TEST_EACH(a_builder_and_its_compiler_die_with_their_parent_or_its_group, 2)
{
    int pack = read_answer("3");
    make_compiler_hang();
    pid_t parent = fork();
    if (parent == 0) {
        if (_i)
            setpgid(0, 0);
        build_start(pack, "answer");
        pause();
    }
    ck_assert_int_gt(parent, 1);
    int compiler = await_hanging_compiler();
    kill(_i ? -parent : parent, SIGKILL);
    await_death(compiler);
}

TEST(a_compiler_is_stopped_at_the_time_limit_and_so_is_the_wait_for_one)
{
    int pack = read_answer("3");
    make_compiler_hang();
    struct running patient = build_start(pack, "answer");
    await_hanging_compiler();
    settings.build_seconds = 1;
    REQUIRE_REFUSED(build(pack, "answer"), "time limit of 1 s");
    kill(patient.pid, SIGKILL);

    wrap_compiler("yes");
    REQUIRE_REFUSED(build(pack, "answer"), "wrapper\" was stopped at the time limit of 1 s");
}

TEST(a_compiler_is_stopped_at_the_memory_limit)
{
    write_plugin(ANSWER_MANIFEST, "#include \"/dev/zero\"\n");
    settings.build_memory_bytes = 128 * OPH_MIB;
    REQUIRE_REFUSED(build_plugin("answer"), "under a memory limit of 128 MiB");
}

TEST(a_compiler_that_crashes_is_reported)
{
    test_write("crash.c", "int main(void) { return *(volatile int *)8; }\n");
    ck_assert_int_eq(RUN("cc", "crash.c", "-o", "crash").status, 0);
    wrap_compiler("exec \"$HOME/crash\"");
    REQUIRE_REFUSED(build(read_answer("1"), "answer"), "died: Segmentation fault");
}

static bool mount_small_disk(const char *folder)
{
    uid_t user = getuid();
    gid_t group = getgid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0 || mkdir(folder, 0700) != 0)
        return false;
    const char *const maps[][2] = {{"/proc/self/setgroups", "deny"},
                                   {"/proc/self/uid_map", test_format("%u %u 1", user, user)},
                                   {"/proc/self/gid_map", test_format("%u %u 1", group, group)}};
    for (size_t i = 0; i < COUNT(maps); i++) {
        OPH_AUTO_CLOSE int fd = open(maps[i][0], O_WRONLY | O_CLOEXEC);
        if (fd < 0 || write(fd, maps[i][1], strlen(maps[i][1])) < 0)
            return false;
    }
    return mount("tmpfs", folder, "tmpfs", 0, "size=1m") == 0;
}

static void fill_disk(void)
{
    OPH_AUTO_CLOSE int fd = open("disk/filler", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    static const char page[4096];
    while (write(fd, page, sizeof page) > 0)
        continue;
}

TEST(a_version_that_cannot_be_stored_leaves_the_way_back)
{
    int packs[] = {read_answer("1"), read_answer("2"), read_answer("3")};
    if (!mount_small_disk("disk")) {
        test_skip("mounting a tmpfs in a user namespace is not permitted");
        return;
    }
    GOOD(store_pack(packs[0], "disk/state/pack"));
    REQUIRE(RUN("cp", "disk/state/pack", "first").status == 0, "cannot copy the pack");
    GOOD(store_pack(packs[1], "disk/state/pack"));
    fill_disk();
    ck_assert_int_eq(store_pack(packs[2], "disk/state/pack").status, OPH_LIMIT_EXCEEDED);
    ck_assert_uint_eq(count_entries("disk/state"), 2);
    ck_assert_int_eq(RUN("cmp", "first", "disk/state/pack.before").status, 0);
}

TEST(a_disk_that_fills_at_any_step_gives_an_error_and_no_partial_file)
{
    int pack = read_answer("9");
    if (!mount_small_disk("disk")) {
        test_skip("mounting a tmpfs in a user namespace is not permitted");
        return;
    }
    int stored = GOOD(read_text("library: a\n" ANSWER_OP)).fd;
    GOOD(store_pack(stored, "disk/state/pack"));
    fill_disk();
    ck_assert_int_eq(store_pack(pack, "disk/state/pack").status, OPH_LIMIT_EXCEEDED);
    ck_assert_uint_eq(count_entries("disk/state"), 1);
    GOOD(read_pack(open("disk/state/pack", O_RDONLY | O_CLOEXEC)));

    settings.cache = "disk/cache";
    struct reply reply;
    int refusals = 0;
    for (; (reply = build(pack, "answer")).status != OPH_OK; refusals++) {
        REQUIRE(reply.status == OPH_LIMIT_EXCEEDED, "%s", reply.message);
        ck_assert_uint_eq(count_entries("disk/cache/scratch"), 0);
        struct stat filler;
        ck_assert(stat("disk/filler", &filler) == 0 &&
                  truncate("disk/filler", filler.st_size - 4096) == 0);
    }
    ck_assert_int_gt(refusals, 5);
    ck_assert_int_eq(call(reply, 0), 9);
}
