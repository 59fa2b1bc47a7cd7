/* Shorthand for calls on the ops in model/. */
#ifndef TEST_GATEWAY_MODEL_H
#define TEST_GATEWAY_MODEL_H

#include "peer.h"

#define MODEL_OPS TEST_SOURCE_DIR "/tests/gateway/model"

#define EXECUTE(op) "{'call': 'execute', 'op': '" op "', "
#define U8(shape) "'dtype': 'uint8', 'shape': [" shape "]"
#define INLINE(shape, hex) "{" U8(shape) ", 'data': 'x:" hex "'}"
#define PLACE(file, offset) "'shm': '" file "', 'offset': " #offset
#define SHARED(shape, file, offset) "{" U8(shape) ", " PLACE(file, offset) "}"

#define REQUIRE_BYTES(memory, text)                                                                \
    REQUIRE(memcmp(memory, text, sizeof(text) - 1) == 0, "the file does not hold %s", #text)

#endif
