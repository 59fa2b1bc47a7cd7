/* What the tests of other systems' ops share. */
#ifndef TEST_FOREIGN_H
#define TEST_FOREIGN_H

#include "cli/cli.h"

#define DESCRIPTION(name) (TEST_SOURCE_DIR "/tests/foreign/descriptions/" name)

static oph_error err;

static inline oph_connection *define(const char *manifest)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    REQUIRE_OK(oph_define(connection, manifest, NULL, &err));
    return connection;
}

/* Frees the tensor. */
#define REQUIRE_VALUES(tensor, type, ...)                                                          \
    require_bytes(tensor, (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__}))

static inline void require_bytes(oph_tensor *tensor, const void *expected, size_t size_bytes)
{
    ck_assert_uint_eq(oph_tensor_size_bytes(tensor), size_bytes);
    for (size_t i = 0; i < size_bytes; i++)
        REQUIRE(memcmp((char *)tensor->data + i, (const char *)expected + i, 1) == 0,
                "byte %zu of the result is wrong", i);
    oph_tensor_free(tensor);
}

/* For an op with one output. options may be NULL. */
static inline oph_tensor *result_of(oph_op *op, const oph_tensor *const *inputs, size_t n_inputs,
                                    const oph_call_options *options)
{
    oph_tensor *output = NULL;
    REQUIRE_OK(oph_execute(op, inputs, n_inputs, &output, 1, options, &err));
    return output;
}

static inline oph_status status_of(oph_op *op, const oph_tensor *const *inputs, size_t n_inputs)
{
    oph_tensor *output = NULL;
    oph_status status = oph_execute(op, inputs, n_inputs, &output, 1, NULL, &err);
    oph_tensor_free(output);
    return status;
}

#endif
