/* Runs the command line, and checks how it ends. */
#ifndef TEST_CLI_H
#define TEST_CLI_H

#include "npy.h"
#include "support/daemon.h"

#include <signal.h>

static const char ophost[] = TEST_OPHOST, testing[] = TEST_OPS;

#define NPY(name) (TEST_SOURCE_DIR "/tests/cli/npy/" name ".npy")
#define OPHOST(...) RUN(ophost, __VA_ARGS__)

static inline struct test_run require_status(struct test_run run, int status, const char *what)
{
    REQUIRE(run.status == status, "ophost %s exited with %d, not %d:\n%s%s", what, run.status,
            status, run.out, run.err);
    return run;
}

#define EXITS(status, ...) require_status(OPHOST(__VA_ARGS__), status, #__VA_ARGS__)
#define OUTPUT(...) EXITS(0, __VA_ARGS__).out
#define REQUIRE_FAILURE(part, ...) REQUIRE_CONTAINS(EXITS(1, __VA_ARGS__).err, part)
#define JSON(...) test_parse(strdup(OUTPUT(__VA_ARGS__, "--json")))

static inline const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "(none)";
}

static inline json_t *first_of(const json_t *object, const char *key)
{
    return json_array_get(json_object_get(object, key), 0);
}

/* Later commands go to this daemon. */
#define SERVE(...) (setenv("OPHOST_ADDRESS", test_address(), 1), START_DAEMON(__VA_ARGS__))

/* Commands that are given no daemon look for the system's, which tests must leave alone. */
static inline bool has_no_default_daemon(void)
{
    if (access("/run/ophost", F_OK) != 0)
        return true;
    test_skip("this machine has a /run/ophost");
    return false;
}

/* Replaces the first `old` in a file. */
static inline void edit(const char *path, const char *old, const char *new)
{
    const char *text = test_read(path, NULL), *place = strstr(text, old);
    REQUIRE(place, "%s has no \"%s\"", path, old);
    const char *draft = test_path(".draft");
    test_write(draft, test_format("%.*s%s%s", (int)(place - text), text, new, place + strlen(old)));
    REQUIRE(rename(draft, path) == 0, "cannot replace %s", path);
}

#define VERSION_DIGITS 12

/* A version changes with every byte of a plugin, so any will do. */
static inline char *without_versions(char *text)
{
    for (char *at = text; *at; at++)
        if (strspn(at, "0123456789abcdef") == VERSION_DIGITS)
            memset(at, '#', VERSION_DIGITS);
    return text;
}

static inline void save(const char *path, oph_tensor tensor)
{
    oph_error err;
    REQUIRE_OK(oph_npy_save(path, &tensor, &err));
}

static inline void save_scalar(const char *path, int64_t value)
{
    save(path, oph_tensor_wrap(&value, OPH_INT64, 0, NULL));
}

static inline void require_floats(const char *path, const float *expected, int64_t count)
{
    oph_spec spec;
    void *data;
    oph_error err;
    REQUIRE_OK(oph_npy_load(path, &spec, &data, &err));
    ck_assert_str_eq(oph_dtype_name(spec.dtype), "float32");
    oph_tensor tensor = oph_tensor_wrap(data, spec.dtype, spec.ndim, spec.shape);
    ck_assert_int_eq(oph_size(&tensor), count);
    for (int64_t i = 0; i < count; i++)
        ck_assert_float_eq(((float *)data)[i], expected[i]);
    free(data);
}

#endif
