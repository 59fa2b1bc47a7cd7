/* What the fuzzers share. */
#ifndef TEST_FUZZ_H
#define TEST_FUZZ_H

#include "protocol/base.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define MUST_HOLD(condition) ((condition) ? (void)0 : __builtin_trap())

/* A file with those bytes. The caller closes it. */
static inline int file_of(const uint8_t *bytes, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    MUST_HOLD(fd >= 0 && pwrite(fd, bytes, size, 0) == (ssize_t)size);
    return fd;
}

#endif
