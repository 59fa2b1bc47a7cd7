/* Hashes of names, for ids and tables. libophost links no library that has one. */
#ifndef OPH_PROTOCOL_HASH_H
#define OPH_PROTOCOL_HASH_H

#include <stdint.h>
#include <string.h>

/* FNV-1a. */
static inline uint64_t oph_bytes_hash(const void *bytes, size_t size)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static inline uint64_t oph_text_hash(const char *text)
{
    return oph_bytes_hash(text, strlen(text));
}

/* Of 53 bits, so that every reader of JSON keeps it whole. */
static inline uint64_t oph_id_of_op(const char *name)
{
    return oph_text_hash(name) >> 11;
}

#endif
