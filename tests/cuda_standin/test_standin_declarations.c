/* Our declarations of the driver agree with the toolkit's. declarations.cpp does the comparing. */
#include "support.h"

#include <ctype.h>

static char *without(const char *text, const char *from, const char *up_to)
{
    const char *start = strstr(text, from), *end = start ? strstr(start, up_to) : NULL;
    REQUIRE(end, "the header has no \"%s\" before \"%s\"", from, up_to);
    return test_format("%.*s%s", (int)(start - text), text, end);
}

/* A line for each enumerator, so that a new one cannot go unchecked. */
static const char *list_constants(const char *header)
{
    const char *list = "";
    for (const char *at = header; (at = strstr(at, "OPH_CU_"));) {
        const char *name = at += strlen("OPH_CU_");
        while (isalnum((unsigned char)*at) || *at == '_')
            at++;
        if (strncmp(at, " = ", 3) == 0)
            list = test_format("%sCONSTANT(%.*s)\n", list, (int)(at - name), name);
    }
    return list;
}

/* Compares the header with one piece of text replaced. The parts that are only C are cut out. */
static struct test_run compare(const char *old, const char *new)
{
    const char *header = test_read(TEST_SOURCE_DIR "/protocol/cuda_driver.h", NULL);
    const char *at = strstr(header, old);
    REQUIRE(at, "the header has no \"%s\"", old);
    header = test_format("%.*s%s%s@", (int)(at - header), header, new, at + strlen(old));
    header = without(without(header, "#include", "typedef"), "#define OPH_CU_MEMBER", "#endif\n@");
    const char *standin = without(test_read(STANDIN_SOURCES "/standin.h", NULL), "#include", "\n");
    test_write("ours.h", test_format("%.*s%s", (int)strlen(header) - 1, header, standin));
    test_write("constants.h", list_constants(header));
    struct test_run run = RUN("nvcc", "-std=c++17", "--cudart=none", "--no-device-link", "-I.",
                              STANDIN_SOURCES "/declarations.cpp", "-o", "compare");
    return run.status ? run : RUN("./compare");
}

TEST(the_header_agrees_with_the_toolkit)
{
    if (has_nvcc())
        require_success(compare("", ""));
}

static const char *const mistakes[][3] = {
    {"OPH_CU_STREAM_PER_THREAD = 2", "OPH_CU_STREAM_PER_THREAD = 3", "has another value"},
    {"unsigned type, handle_types", "unsigned handle_types, type", "oph_cu_properties.type"},
    {"cuMemFree_v2", "cuMemFree", "cuMemFree is an old name"},
    {"cuDeviceTotalMem_v2, size_t *", "cuDeviceTotalMem_v2, unsigned *", "has other parameters"},
};

TEST_EACH(a_mistake_in_the_header_is_found, COUNT(mistakes))
{
    if (!has_nvcc())
        return;
    struct test_run run = compare(mistakes[_i][0], mistakes[_i][1]);
    REQUIRE(run.status != 0, "it passed");
    REQUIRE_CONTAINS(test_format("%s%s", run.out, run.err), mistakes[_i][2]);
}
