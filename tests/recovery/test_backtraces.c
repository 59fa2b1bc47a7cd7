/* A crash's error says where in the op's source it happened. */
#include "scene.h"

#define MANIFEST "sources: [%s]\nflags: %s\nops:\n  faulty: " SCALAR_SCHEMA

/* The comments mark the lines that a backtrace must name. */
static const char c_source[] =
    "#include <ophost/op.h>\n#include <pthread.h>\n#include <signal.h>\n"
    "#include <stdlib.h>\n#include <unistd.h>\n"
    "#define APART __attribute__((noinline)) static\n"
    "static int64_t *volatile nowhere;\n"
    "static void (*volatile no_function)(void);\n"
    "static pthread_t caller;\n"
    "static inline int64_t peek(void) { return *nowhere; } // peek\n"
    "APART int sink(int depth) { volatile char room[64] = {1}; "
    "return sink(depth + room[0]) + room[1]; } // sink\n"
    "APART void trample(void) { void **volatile frame = __builtin_frame_address(0); "
    "frame[0] = frame[1] = (void *)8; abort(); } // trample\n"
    "static void share(void *kind, int64_t begin, int64_t end) {\n"
    "  while (*(int64_t *)kind != 6 && pthread_equal(caller, pthread_self())) pause();\n"
    "  *nowhere = *(int64_t *)kind == 5 ? sink(0) : 1; // share\n"
    "}\n"
    "static void *stray(void *arg) { *nowhere = 1; return arg; } // stray\n"
    "static void (*chained)(int);\n"
    "static void chain(int number) { ((void (*)(int, long, long))chained)(number, 0, 8); }\n"
    "int faulty(oph_context *ctx, const oph_tensor *x, oph_tensor *y) {\n"
    "  int64_t kind = *(int64_t *)x->data, *out = y->data;\n"
    "  pthread_t thread;\n"
    "  caller = pthread_self();\n"
    "  *out = 0;\n"
    "  if (kind == 1) *out = peek(); // faulty reads\n"
    "  if (kind == 2) abort(); // faulty aborts\n"
    "  if (kind == 3) *out = sink(0);\n"
    "  if (kind >= 4 && kind <= 6) oph_parallel_for(ctx, 2, 1, share, &kind);\n"
    "  if (kind == 7) no_function(); // faulty jumps\n"
    "  if (kind == 8) trample();\n"
    "  if (kind == 9 && !pthread_create(&thread, NULL, stray, NULL)) pause();\n"
    "  if (kind == 10) { chained = signal(SIGSEGV, chain); *out = peek(); }\n"
    "  return 0;\n}\n";

static const char cxx_source[] =
    "#include <ophost/op.h>\n#include <stdexcept>\n"
    "namespace deep { struct Checker { __attribute__((noinline)) static void check(int64_t x) {\n"
    "  if (x) throw std::runtime_error(\"out of luck\"); // check\n"
    "} }; }\n"
    "int faulty(oph_context *ctx, const oph_tensor *x, oph_tensor *y) {\n"
    "  deep::Checker::check(*(int64_t *)x->data); // faulty\n"
    "  *(int64_t *)y->data = 0;\n"
    "  return 0;\n}\n";

static struct caller serve(const char *file, const char *source, const char *flags, enum way way)
{
    save(test_format("ops/faulty/%s", file), source);
    save("ops/faulty/ophost.yaml", test_format(MANIFEST, file, flags));
    START_DAEMON("--plugins", "ops", "--threads", "2");
    return caller_new(test_connect(), "faulty", way, NULL);
}

/* The mark starts with the function's name. */
static const char *frame_at(const char *file, const char *source, const char *mark)
{
    int line = 1;
    for (const char *at = strstr(source, test_format("// %s\n", mark)); at > source; at--)
        line += at[-1] == '\n';
    return test_format("\n  at %.*s (%s/%s:%d)", (int)strcspn(mark, " "), mark,
                       test_path("ops/faulty"), file, line);
}

static const char *c_frame(const char *mark)
{
    return frame_at("op.c", c_source, mark);
}

/* Gives what follows the first line. */
static const char *crash(struct caller *caller, int64_t kind, const char *cause)
{
    call_for_number(caller, 0);
    const char *first_line = test_format("op \"faulty\" (version %s): its worker was killed by %s",
                                         caller->version, cause);
    REQUIRE_FAILURE(*caller, call(caller, kind), OPH_OP_CRASHED, first_line);
    return test_format("%s", strstr(caller->err.message, first_line) + strlen(first_line));
}

#define SEGFAULT "SIGSEGV (Segmentation fault)"
#define ABORT "SIGABRT (Aborted)"

TEST_BOTH_WAYS(each_kind_of_crash_names_its_lines)
{
    struct caller op = serve("op.c", c_source, "-w", WAY);
    ck_assert_str_eq(crash(&op, 1, SEGFAULT),
                     test_format("%s%s", c_frame("peek"), c_frame("faulty reads")));
    const char *aborted = crash(&op, 2, ABORT);
    REQUIRE_CONTAINS(aborted, "\n  at abort (libc.so.6+0x");
    ck_assert_str_eq(strrchr(aborted, '\n'), c_frame("faulty aborts"));
    REQUIRE_CONTAINS(crash(&op, 9, SEGFAULT), c_frame("stray"));
#if defined(__x86_64__)
    ck_assert_str_eq(crash(&op, 7, SEGFAULT), c_frame("faulty jumps"));
#endif

    /* On the pool's thread alone, and on both at once. */
    ck_assert_str_eq(crash(&op, 4, SEGFAULT), c_frame("share"));
    REQUIRE_CONTAINS(crash(&op, 6, SEGFAULT), c_frame("share"));

    /* An overflow, on the lane's thread and on the pool's. */
    for (int kind = 3; kind <= 5; kind += 2) {
        const char *overflow = crash(&op, kind, SEGFAULT);
        REQUIRE_CONTAINS(overflow, test_format("%s, ", c_frame("sink")));
        REQUIRE_CONTAINS(overflow, " times\n  ...");
    }

    /* The walk itself faults, which changes neither the cause nor the frames before. */
    REQUIRE_CONTAINS(crash(&op, 8, ABORT), c_frame("trample"));
    /* The op's own handler calls the worker's with no context. */
    crash(&op, 10, SEGFAULT);
}

TEST(an_exception_shows_where_it_was_thrown)
{
    struct caller op = serve("op.cc", cxx_source, "-w", EXECUTE);
    const char *rest = crash(&op, 1, ABORT " after printing: what():  out of luck");
    REQUIRE_CONTAINS(rest, "\n  at __cxa_throw (libstdc++");
    REQUIRE_CONTAINS(rest, test_format("%s%s", frame_at("op.cc", cxx_source, "check"),
                                       frame_at("op.cc", cxx_source, "faulty")));
}

TEST(a_library_without_lines_still_names_functions)
{
    struct caller op = serve("op.cc", cxx_source, "-g0", EXECUTE);
    REQUIRE_CONTAINS(crash(&op, 1, ABORT), "\n  at deep::Checker::check(long)");
}

TEST(a_library_that_is_gone_leaves_its_addresses)
{
    struct caller op = serve("op.c", c_source, "-w", EXECUTE);
    call_for_number(&op, 0);
    test_remove_tree(getenv("OPHOST_CACHE"));
    REQUIRE_FAILURE(op, call(&op, 1), OPH_OP_CRASHED, SEGFAULT "\n  at ?? (");
}
