/* The .npy reader and writer, against files that NumPy wrote (npy/make.py). */
#include "npy.h"
#include "support/test.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

static oph_error err;

static const char *fixture(const char *name)
{
    return test_format("%s/tests/cli/npy/%s%s", TEST_SOURCE_DIR, name,
                       strchr(name, '.') ? "" : ".npy");
}

static oph_status copy(const char *from, const char *to)
{
    oph_spec spec;
    void *data;
    OPH_TRY(oph_npy_load(from, &spec, &data, &err));
    oph_tensor tensor = {.data = data, .dtype = spec.dtype, .ndim = spec.ndim, .shape = spec.shape};
    oph_status status = oph_npy_save(to, &tensor, &err);
    free(data);
    return status;
}

static void write_with_header(const char *path, const char *header, const void *data, size_t size)
{
    FILE *file = fopen(path, "we");
    REQUIRE(file, "cannot write %s", path);
    fprintf(file, "\x93NUMPY\x01%c%c%c%s", 0, (int)strlen(header), 0, header);
    fwrite(data, 1, size, file);
    fclose(file);
}

static const char *pipe_of(const void *bytes, size_t size)
{
    int ends[2];
    REQUIRE(pipe(ends) == 0 && write(ends[1], bytes, size) == (ssize_t)size, "no pipe");
    close(ends[1]);
    return test_format("/dev/fd/%d", ends[0]);
}

static bool has_litter(void)
{
    return test_count_files(".ophost-*") > 0;
}

TEST(values_dtype_and_shape_are_read)
{
    oph_spec spec;
    void *data;
    REQUIRE_OK(oph_npy_load(fixture("float32"), &spec, &data, &err));
    ck_assert_str_eq(oph_dtype_name(spec.dtype), "float32");
    REQUIRE(spec.ndim == 3 && spec.shape[0] == 2 && spec.shape[1] == 3 && spec.shape[2] == 4,
            "wrong shape");
    for (int i = 0; i < 24; i++)
        REQUIRE(((float *)data)[i] == (float)i, "element %d", i);
    free(data);
}

TEST(every_dtype_is_read_and_written_as_numpy_does)
{
    for (size_t i = 0; i < oph_dtype_count; i++) {
        const char *path = fixture(oph_dtypes[i].name);
        OPH_NPY_READER(reader);
        REQUIRE_OK(oph_npy_reader_init(&reader, path, &err));
        if (reader.is_untyped)
            oph_npy_set_dtype(&reader, oph_dtypes[i].dtype);
        oph_spec *spec = &reader.spec;
        ck_assert_str_eq(oph_dtype_name(spec->dtype), oph_dtypes[i].name);
        OPH_AUTO_FREE void *data = malloc(reader.size_bytes);
        REQUIRE_OK(oph_npy_read(&reader, data, &err));
        oph_tensor tensor = {
            .data = data, .dtype = spec->dtype, .ndim = spec->ndim, .shape = spec->shape};
        REQUIRE_OK(oph_npy_save("out.npy", &tensor, &err));
        /* numpy.load refuses the '<f1' that numpy.save writes for it. */
        bool is_e5m2 = oph_dtype_equal(spec->dtype, OPH_FLOAT8_E5M2);
        size_t size;
        char *expected = test_read(path, &size);
        if (is_e5m2)
            strstr(expected + 10, "<f1")[1] = 'V';
        test_write_bytes("expected.npy", expected, size);
        test_require_same_file("out.npy", "expected.npy");
    }
}

static const char *const forms[][2] = {
    {"scalar", "scalar"},           {"empty", "empty"},
    {"empty_rows", "empty_rows"},   {"vector", "vector"},
    {"rank32", "rank32"},           {"full_header", "full_header"},
    {"version2", "float32"},        {"version3", "float32"},
    {"fortran", "float32"},         {"big_float16", "float16"},
    {"big_float32", "float32"},     {"big_complex64", "complex64"},
    {"big_fortran_int64", "int64"}, {"loose_bool", "bool"},
    {"unicode", "bytes"},           {"big_fortran_unicode", "bytes"},
};

TEST_EACH(every_form_reads_as_the_plain_one_from_a_file_or_a_pipe, COUNT(forms))
{
    size_t size;
    const char *bytes = test_read(fixture(forms[_i][0]), &size);
    REQUIRE_OK(copy(fixture(forms[_i][0]), "file.npy"));
    REQUIRE_OK(copy(pipe_of(bytes, size), "pipe.npy"));
    test_require_same_file("file.npy", fixture(forms[_i][1]));
    test_require_same_file("pipe.npy", fixture(forms[_i][1]));
}

TEST(a_fortran_array_larger_than_a_chunk_is_transposed)
{
    static int32_t values[7 * 101 * 53];
    for (int i = 0; i < 7 * 101 * 53; i++)
        values[i] = i % 7 * 101 * 53 + i / 7 % 101 * 53 + i / (7 * 101);
    write_with_header("in.npy", "{'descr': '=i4', 'fortran_order': True, 'shape': (7, 1, 101, 53)}",
                      values, sizeof values);
    OPH_NPY_READER(reader);
    REQUIRE_OK(oph_npy_reader_init(&reader, "in.npy", &err));
    REQUIRE_OK(oph_npy_read(&reader, values, &err));
    for (int i = 0; i < 7 * 101 * 53; i++)
        REQUIRE(values[i] == i, "element %d is %d", i, values[i]);
}

static const char *const spellings[] = {
    "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L, 4L), }   \n",
    "{u'descr': u'<f4', u'fortran_order': False, u'shape': (2, 3, 4)}\r\n",
    "{\"shape\":(2,3,4,),\"fortran_order\":False,\"descr\":\"<f4\"}",
    " { 'descr' :\t'<f4' ,\n 'fortran_order' : False , 'shape' : ( 2 , 3 , 4 ) }\n",
};

TEST_EACH(headers_of_python_2_and_of_other_writers_are_read, COUNT(spellings))
{
    write_with_header("in.npy", spellings[_i], test_read(fixture("float32"), NULL) + 128, 96);
    REQUIRE_OK(copy("in.npy", "out.npy"));
    test_require_same_file("out.npy", fixture("float32"));
}

static const char *const unusable[][2] = {
    {"object", "Python objects"},
    {"structured", "structured"},
    {"surrogate", "no Unicode character"},
    {"int4", "which dtype"},
    {"dates", "dates"},
    {"void", "raw bytes"},
    {"longdouble", "'<f16'"},
    {"rank33", "32 dimensions"},
    {"archive.npz", "zip archive"},
    {"make.py", "not a .npy"},
    {"absent", "No such file"},
    {".", "Is a directory"},
};

TEST_EACH(what_is_no_tensor_is_refused_with_the_cause, COUNT(unusable))
{
    REQUIRE(copy(fixture(unusable[_i][0]), "out.npy") != OPH_OK, "it was read");
    REQUIRE_CONTAINS(err.message, fixture(unusable[_i][0]));
    REQUIRE_CONTAINS(err.message, unusable[_i][1]);
}

#define SHAPED(shape) "{'descr': '<f4', 'fortran_order': False, 'shape': " shape "}"
static const char *const damaged[][2] = {
    {SHAPED("(4294967296, 4294967296)"), "overflows"},
    {SHAPED("(99999999999999999999,)"), "overflows"},
    {SHAPED("(1000000000000000,)"), "truncated"},
    {SHAPED("(-1,)"), "expected a size"},
    {SHAPED("(1.5,)"), "expected ',' or ')'"},
    {SHAPED("(1,), 'shape': (1,)"), "once each"},
    {SHAPED("(1,), 'colour': 1"), "once each"},
    {SHAPED("(1,)") "}", "expected its end"},
    {"{'descr': '<f4', 'shape': (1,)}", "no 'fortran_order'"},
    {"{'descr': '<f4", "quoted string"},
    {"{'descr': '|S0', 'fortran_order': False, 'shape': (9,)}", "'|S0'"},
    {"{'descr': '<U2147483647', 'fortran_order': False, 'shape': (2147483647,)}", "overflows"},
    {"", "expected '{'"},
};

TEST_EACH(a_damaged_header_is_refused_with_the_cause, COUNT(damaged))
{
    write_with_header("in.npy", damaged[_i][0], "1234", 4);
    REQUIRE(copy("in.npy", "out.npy") != OPH_OK, "it was read");
    REQUIRE_CONTAINS(err.message, damaged[_i][1]);
}

TEST(an_unknown_version_and_a_huge_header_are_refused)
{
    REQUIRE_ERROR(copy(pipe_of("\x93NUMPY\4\0", 8), "out.npy"), OPH_INVALID_ARGUMENT, "is 4.0");
    REQUIRE_ERROR(copy(pipe_of("\x93NUMPY\2\0\xff\xff\xff\xff", 12), "out.npy"), OPH_LIMIT_EXCEEDED,
                  "4294967295 bytes");
}

TEST_EACH(every_other_length_of_a_file_is_refused, 2)
{
    size_t size;
    const char *bytes = test_read(fixture(_i ? "fortran" : "float32"), &size);
    for (size_t length = 0; length <= size + 1; length += length == size - 1 ? 2 : 1) {
        const char *cause = length == 0 ? "empty" : length < size ? "truncated" : "bytes after";
        test_write_bytes("in.npy", bytes, length);
        REQUIRE_ERROR(copy("in.npy", "out.npy"), OPH_INVALID_ARGUMENT, cause);
        REQUIRE_ERROR(copy(pipe_of(bytes, length), "out.npy"), OPH_INVALID_ARGUMENT, cause);
    }
}

TEST(a_mutated_header_is_refused_or_fits_the_data)
{
    uint64_t seed = 1;
    size_t size;
    const char *original = test_read(fixture("float32"), &size);
    for (int round = 0; round < 2000; round++) {
        char bytes[256];
        memcpy(bytes, original, size);
        for (int i = 0; i <= round % 3; i++)
            bytes[test_random(&seed) % 76] = "'\"(),{}:L09 \0\xff"[test_random(&seed) % 14];
        test_write_bytes("in.npy", bytes, size);
        OPH_NPY_READER(reader);
        if (oph_npy_reader_init(&reader, "in.npy", &err) == OPH_OK)
            REQUIRE(reader.size_bytes == 96, "round %d: %zu bytes", round, reader.size_bytes);
        else
            REQUIRE_CONTAINS(err.message, "in.npy: ");
    }
}

TEST(a_failed_write_leaves_the_old_file_and_no_litter)
{
    test_write("out.npy", "precious");
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit old;
    getrlimit(RLIMIT_FSIZE, &old);
    const char *path = fixture("float32");
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){150, old.rlim_max});
    oph_status status = copy(path, "out.npy");
    setrlimit(RLIMIT_FSIZE, &old);
    REQUIRE_ERROR(status, OPH_INVALID_ARGUMENT, "cannot write out.npy: File too large");
    ck_assert_str_eq(test_read("out.npy", NULL), "precious");
    REQUIRE(!has_litter(), "a temporary file is left");
}

TEST(an_unwritable_target_is_refused_at_the_start)
{
    test_write("locked.npy", "precious");
    REQUIRE(chmod("locked.npy", 0444) == 0 && symlink("loop", "loop") == 0, "no set-up");
    const char *const targets[][2] = {
        {"locked.npy", "read-only"},         {"absent/out.npy", "No such file"},
        {"locked.npy/x", "Not a directory"}, {".", "it is a folder"},
        {"loop", "symbolic links"},          {pipe_of("", 0), "reading only"},
    };
    struct oph_npy_writer writer;
    for (size_t i = 0; i < COUNT(targets); i++)
        REQUIRE_ERROR(oph_npy_writer_init(&writer, targets[i][0], &err), OPH_INVALID_ARGUMENT,
                      targets[i][1]);
    REQUIRE_OK(oph_npy_writer_init(&writer, "out.npy", &err));
    REQUIRE(access("out.npy", F_OK) != 0 && !has_litter(), "the check left a file");
}

TEST(replacing_a_file_keeps_its_mode_and_the_links_to_it)
{
    test_write("store/old.npy", "old");
    REQUIRE(chmod("store/old.npy", 0600) == 0 && symlink("store/old.npy", "link") == 0 &&
                symlink("new.npy", "store/dangling") == 0,
            "no set-up");
    REQUIRE_OK(copy(fixture("int8"), "link"));
    REQUIRE_OK(copy(fixture("int8"), "store/dangling"));
    test_require_same_file("store/old.npy", fixture("int8"));
    test_require_same_file("store/new.npy", fixture("int8"));
    struct stat about;
    REQUIRE(stat("store/old.npy", &about) == 0 && (about.st_mode & 0777) == 0600, "another mode");
}

TEST(a_path_to_one_of_our_fds_is_written_through_that_fd)
{
    int fd = open("held.npy", O_WRONLY | O_CREAT, 0600);
    REQUIRE_OK(copy(fixture("int8"), test_format("/dev/fd/%d", fd)));
    ck_assert_int_eq(lseek(fd, 0, SEEK_CUR), 128 + 24);
    test_require_same_file("held.npy", fixture("int8"));
}
