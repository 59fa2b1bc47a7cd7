/* Reads a fatbin's table. The format has no documentation; this is what nvcc writes. */
#include "driver/image.h"

#define FATBIN_MAGIC "\x50\xed\x55\xba"

enum {
    KIND_PTX = 1,
    COMPRESSED = 0x2000 | 0x8000,
    FOR_ONE_ARCH = 0x100000
};

struct header {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t body_bytes;
};

struct entry {
    uint16_t kind, version;
    uint32_t header_bytes;
    uint64_t body_bytes;
    uint32_t unused[3], arch, name[2];
    uint64_t flags;
};

static oph_cu_result search_fatbin(const char *image, uint32_t arch, const char **out_text,
                                   size_t *out_length)
{
    struct header header;
    struct entry entry, best = {0};
    memcpy(&header, image, sizeof header);
    const char *at = image + header.header_bytes;
    for (uint64_t left = header.body_bytes; left;) {
        NEED(left >= sizeof entry, CU_INVALID_IMAGE);
        memcpy(&entry, at, sizeof entry);
        NEED(entry.header_bytes >= sizeof entry && entry.header_bytes <= left &&
                 entry.body_bytes <= left - entry.header_bytes,
             CU_INVALID_IMAGE);
        bool fits = entry.flags & FOR_ONE_ARCH ? entry.arch == arch : entry.arch <= arch;
        if (entry.kind == KIND_PTX && fits && entry.arch > best.arch) {
            best = entry;
            *out_text = at + entry.header_bytes;
        }
        at += entry.header_bytes + entry.body_bytes;
        left -= entry.header_bytes + entry.body_bytes;
    }
    NEED(best.kind, CU_NO_BINARY_FOR_GPU);
    if (best.flags & COMPRESSED) {
        COMPLAIN("the PTX for compute_%u is compressed; give nvcc --no-compress", best.arch);
        return CU_NOT_SUPPORTED;
    }
    *out_length = strnlen(*out_text, best.body_bytes);
    return 0;
}

oph_cu_result image_find_ptx(const void *image, int arch, const char **out_text, size_t *out_length)
{
    if (strncmp(image, FATBIN_MAGIC, 4) == 0)
        return search_fatbin(image, (uint32_t)arch, out_text, out_length);
    NEED(strncmp(image, "\177ELF", 4) != 0, CU_NO_BINARY_FOR_GPU);
    NEED(strstr(image, ".version"), CU_INVALID_IMAGE);
    *out_text = image;
    *out_length = strlen(image);
    return 0;
}
