/* BLAKE2b-256, which names versions and builds. */
#ifndef OPH_BUILDER_HASH_H
#define OPH_BUILDER_HASH_H

#include "disk.h"

#include <sodium.h>

#define OPH_HASH_BYTES ((size_t)32)

struct oph_hash {
    unsigned char bytes[OPH_HASH_BYTES];
    char text[2 * OPH_HASH_BYTES + 1];
};

typedef crypto_generichash_blake2b_state oph_hasher;

void oph_hasher_init(oph_hasher *hasher);
void oph_hasher_add(oph_hasher *hasher, const void *bytes, size_t size_bytes);
/* These two mark their ends, so no two sequences of them look alike. */
void oph_hasher_add_text(oph_hasher *hasher, const char *text);
void oph_hasher_add_words(oph_hasher *hasher, const struct oph_words *words);
struct oph_hash oph_hasher_finish(oph_hasher *hasher);

struct oph_hash oph_hash_bytes(struct oph_bytes bytes);
/* False when the file cannot be read. */
bool oph_hash_file(const char *path, struct oph_hash *out_hash);
/* For a name that no other builder picks. */
struct oph_hash oph_hash_random(void);
bool oph_hash_is_text(const char *text);

#endif
