/* What ops need still works inside the sandbox: thread libraries, data, and declared libraries. */
#include "trial.h"

#define HEAD "#include <ophost/op.h>\n"
#define OP "int op(oph_context *ctx, const oph_tensor *x, oph_tensor *y)"
#define X "*(const int64_t *)x->data"
#define Y "*(int64_t *)y->data"

static void write_op(const char *keys, const char *file, const char *source)
{
    test_write(test_format("ops/p/%s", file), source);
    test_write("ops/p/ophost.yaml",
               test_format("%s\nsources: [%s]\nops: {op: {" SCALAR_SCHEMA "}}\n", keys, file));
}

static void require_result(int64_t argument, int64_t expected)
{
    struct trial trial = trial_start("on");
    int64_t got = test_result(test_bind(trial.connection, "op"), argument);
    REQUIRE(got == expected, "got %lld, expected %lld", (long long)got, (long long)expected);
    trial_stop(trial);
}

static bool lacks_library(const char *soname)
{
    test_write("empty.c", "int main(void) { return 0; }\n");
    bool lacks = RUN("cc", "empty.c", test_format("-l:%s", soname)).status != 0;
    if (lacks)
        test_skip(test_format("%s is not installed", soname));
    return lacks;
}

/* Each of three threads adds its number, and the loop is shared among them. */
static const char openmp_source[] =
    HEAD "#include <omp.h>\n" OP " {\n"
         "int64_t sum = 0, n = " X ";\n"
         "#pragma omp parallel num_threads(3) reduction(+:sum)\n"
         "{ sum += 1000000 * (omp_get_thread_num() + 1);\n"
         "#pragma omp for\n"
         "for (int64_t i = 0; i < n; i++) sum += i; }\n" Y " = sum; return 0; }\n";

TEST(gnu_openmp_runs_with_bound_threads)
{
    setenv("OMP_PROC_BIND", "true", 1);
    write_op("flags: [-fopenmp]", "op.c", openmp_source);
    require_result(100, 6004950);
}

TEST_EACH(openmp_follows_the_daemons_threads_unless_told_otherwise, 2)
{
    write_op("flags: [-fopenmp]", "op.c",
             HEAD "#include <omp.h>\n" OP " { " Y " = omp_get_max_threads(); return 0; }");
    ck_assert_int_eq(_i ? setenv("OMP_NUM_THREADS", "5", 1) : unsetenv("OMP_NUM_THREADS"), 0);
    START_DAEMON("--plugins", "ops", "--threads", "37");
    ck_assert_int_eq(test_result(test_bind(test_connect(), "op"), 0), _i ? 5 : 37);
}

TEST(llvm_openmp_runs)
{
    if (lacks_library("libomp.so.5"))
        return;
    write_op("flags: [-fopenmp]\nlink: [libomp.so.5]", "op.c", openmp_source);
    require_result(100, 6004950);
}

TEST(openblas_multiplies_on_its_threads)
{
    if (lacks_library("libopenblas.so.0"))
        return;
    setenv("OPENBLAS_NUM_THREADS", "2", 1);
    START_DAEMON("--plugins", TEST_SOURCE_DIR "/examples/plugins/gemm", "--sandbox", "on");
    oph_connection *connection = test_connect();
    const int size = 256;
    oph_tensor *a = test_shared(connection, OPH_FLOAT32, SHAPE(size, size));
    oph_tensor *c = test_shared(connection, OPH_FLOAT32, SHAPE(size, size));
    for (int i = 0; i < size * size; i++)
        ((float *)a->data)[i] = (float)(i % size);
    oph_error err;
    REQUIRE_OK(oph_execute(test_bind(connection, "gemm"), INPUTS(a, a), &c, 1, NULL, &err));
    const int row_sum = size * (size - 1) / 2;
    for (int i = 0; i < size * size; i++)
        REQUIRE(((float *)c->data)[i] == (float)(row_sum * (i % size)), "element %d is wrong", i);
}

TEST(cxx_threads_and_exceptions_work)
{
    write_op("", "op.cpp",
             HEAD "#include <future>\n#include <random>\nextern \"C\" " OP " {\n"
                  "std::random_device()();\n"
                  "auto later = std::async(std::launch::async, [&] { throw " X " + 1; });\n"
                  "try { later.get(); } catch (int64_t thrown) { " Y " = thrown; }\n"
                  "return 0; }\n");
    require_result(41, 42);
}

TEST(data_files_are_read)
{
    test_write("ops/p/table", "abc");
    write_op("data: [table]", "op.c",
             HEAD OP " { " Y " = ((const char *)oph_data(ctx, \"table\", 0))[" X "]; return 0; }");
    require_result(2, 'c');
}

/* vendor/libouter.so needs deep/libinner.so, and finds it by its run path. Both have a neighbour
 * that is none of the op's business. */
static void make_vendor_libraries(void)
{
    test_write("deep/inner.c", "long inner(long x) { return x * 2; }\n");
    test_write("vendor/outer.c",
               "#include <fcntl.h>\nlong inner(long);\n"
               "long outer(const long *x) { return *x ? inner(*x) + 1 :\n"
               "  (open(\"vendor/outer.c\", 0) >= 0) + 2 * (open(\"deep/inner.c\", 0) >= 0); }\n");
    REQUIRE(RUN("cc", "-shared", "-fPIC", "deep/inner.c", "-o", "deep/libinner.so").status == 0 &&
                RUN("cc", "-shared", "-fPIC", "vendor/outer.c", "-o", "vendor/libouter.so",
                    "-Ldeep", "-linner", test_format("-Wl,-rpath,%s", test_path("deep")))
                        .status == 0,
            "cannot make the libraries");
    test_write("pc/outer.pc",
               test_format("Name: outer\nDescription: outer\nVersion: 1\nLibs: -L%s -louter\n",
                           test_path("vendor")));
}

#define OUTER_OP "ops: {op: {" SCALAR_SCHEMA ", function: outer, args: ptr x, returns: int64 y}}"
#define OUTER_CODE                                                                                 \
    "code: |\n  " HEAD "  long outer(void *);\n  " OP " { " Y " = outer(x->data); return 0; }\n"   \
    "ops: {op: {" SCALAR_SCHEMA "}}"

static const struct {
    const char *manifest; /* with the vendor's folder for %s */
    const char *variable, *folder;
    bool opens_folder;
} declarations[] = {
    {"library: %s/libouter.so\n" OUTER_OP, NULL, NULL, false},
    {"library: libouter.so\n" OUTER_OP, "LD_LIBRARY_PATH", "vendor", true},
    {"link: [outer]\nlink_dirs: [%s]\n" OUTER_CODE, NULL, NULL, true},
    {"pkg_config: [outer]\n" OUTER_CODE, "PKG_CONFIG_PATH", "pc", true},
};

TEST_EACH(a_declared_library_loads_with_its_dependencies_and_no_more, COUNT(declarations))
{
    make_vendor_libraries();
    write_attempts();
    /* An empty entry stands for the working folder, which must stay closed. */
    if (declarations[_i].variable)
        setenv(declarations[_i].variable, test_format("%s:", test_path(declarations[_i].folder)),
               1);
    struct trial trial = trial_start("on");
    oph_error err;
    REQUIRE_OK(oph_define(trial.connection,
                          test_format(declarations[_i].manifest, test_path("vendor")), NULL, &err));
    oph_op *op = test_bind(trial.connection, "op");
    REQUIRE(test_result(op, 20) == 41, "wrong result");
    if (!skips_for_kernel(trial.connection))
        REQUIRE(test_result(op, 0) == declarations[_i].opens_folder, "it read %lld",
                (long long)test_result(op, 0));
    trial_stop(trial);
}

static int64_t size_of_variant(oph_op *op, oph_dtype dtype, int64_t *out_pid)
{
    int64_t zero = 0, result[2];
    oph_tensor x = oph_tensor_wrap(&zero, dtype, 0, NULL);
    oph_tensor y = oph_tensor_wrap(result, OPH_INT64, SHAPE(2));
    oph_error err;
    REQUIRE_OK(oph_execute(op, INPUTS(&x), (oph_tensor *[]){&y}, 1, NULL, &err));
    *out_pid = result[1];
    return result[0];
}

TEST(later_variants_load_also_after_the_cache_was_deleted)
{
    test_write("ops/p/ophost.yaml",
               "code: |\n  " HEAD "  #include <unistd.h>\n  " OP " { int64_t *out = y->data;\n"
               "  out[0] = sizeof(DTYPE_X); out[1] = getpid(); return 0; }\n"
               "ops: {op: {types: {T: [int8, int16, int32]}, inputs: {x: \"T[]\"},\n"
               "           outputs: {y: \"int64[2]\"}}}\n");
    struct trial trial = trial_start("on");
    oph_op *op = test_bind(trial.connection, "op");
    int64_t first, second;
    REQUIRE(size_of_variant(op, OPH_INT8, &first) == 1, "wrong variant");
    REQUIRE(size_of_variant(op, OPH_INT16, &second) == 2, "wrong variant");
    REQUIRE(first == second, "a new variant cost the worker its life");
    test_remove_tree("cache");
    REQUIRE(size_of_variant(op, OPH_INT32, &second) == 4, "wrong variant");
    REQUIRE(size_of_variant(op, OPH_INT8, &second) == 1, "wrong variant");
    trial_stop(trial);
}
