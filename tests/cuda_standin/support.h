/* What the tests of the stand-in share. */
#ifndef STANDIN_SUPPORT_H
#define STANDIN_SUPPORT_H

#include "standin.h"
#include "support/test.h"

#define STANDIN_SOURCES TEST_SOURCE_DIR "/tests/cuda_standin"
#define STANDIN_FOLDER TEST_BUILD_DIR "/tests/cuda-standin"

#define GIVES(call, expected)                                                                      \
    do {                                                                                           \
        oph_cu_result got_ = (call);                                                               \
        REQUIRE(got_ == (expected), "%s gave %u, expected %s", #call, got_, #expected);            \
    } while (0)
#define OK(call) GIVES(call, 0)

/* Starts the driver, and makes that device's context current. */
oph_cu_context use_device(int device);
oph_cu_stream new_stream(unsigned flags);
oph_cu_pointer new_memory(size_t size_bytes);
/* Waits for the whole context first. */
uint32_t read_word(oph_cu_pointer pointer);
/* The result of loading a kernel "k" with that body. It has one parameter, loaded into %a. */
oph_cu_result load_kernel(const char *body, oph_cu_function *out_function);
oph_cu_result launch(oph_cu_function function, unsigned threads, unsigned dynamic_bytes,
                     oph_cu_stream stream, oph_cu_pointer argument);

/* Skips the test if there is none. */
bool has_nvcc(void);
void require_success(struct test_run run);

#endif
