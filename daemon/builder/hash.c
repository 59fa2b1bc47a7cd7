/* Hashes through libsodium. */
#include "hash.h"

#include <fcntl.h>

void oph_hasher_init(oph_hasher *hasher)
{
    crypto_generichash_blake2b_init(hasher, NULL, 0, OPH_HASH_BYTES);
}

void oph_hasher_add(oph_hasher *hasher, const void *bytes, size_t size_bytes)
{
    crypto_generichash_blake2b_update(hasher, bytes, size_bytes);
}

void oph_hasher_add_text(oph_hasher *hasher, const char *text)
{
    oph_hasher_add(hasher, text, strlen(text) + 1);
}

void oph_hasher_add_words(oph_hasher *hasher, const struct oph_words *words)
{
    oph_hasher_add(hasher, &words->count, sizeof words->count);
    for (size_t i = 0; i < words->count; i++)
        oph_hasher_add_text(hasher, words->items[i]);
}

static struct oph_hash with_text(struct oph_hash hash)
{
    sodium_bin2hex(hash.text, sizeof hash.text, hash.bytes, sizeof hash.bytes);
    return hash;
}

struct oph_hash oph_hasher_finish(oph_hasher *hasher)
{
    struct oph_hash hash = {0};
    crypto_generichash_blake2b_final(hasher, hash.bytes, sizeof hash.bytes);
    return with_text(hash);
}

struct oph_hash oph_hash_bytes(struct oph_bytes bytes)
{
    oph_hasher hasher;
    oph_hasher_init(&hasher);
    oph_hasher_add(&hasher, bytes.data, bytes.size);
    return oph_hasher_finish(&hasher);
}

bool oph_hash_file(const char *path, struct oph_hash *out_hash)
{
    OPH_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    oph_hasher hasher;
    oph_hasher_init(&hasher);
    char chunk[64 * OPH_KIB];
    ssize_t got = -1;
    while (fd >= 0 && (got = read(fd, chunk, sizeof chunk)) > 0)
        oph_hasher_add(&hasher, chunk, (size_t)got);
    *out_hash = oph_hasher_finish(&hasher);
    return got == 0;
}

struct oph_hash oph_hash_random(void)
{
    struct oph_hash hash = {0};
    randombytes_buf(hash.bytes, sizeof hash.bytes);
    return with_text(hash);
}

bool oph_hash_is_text(const char *text)
{
    return strspn(text, "0123456789abcdef") == 2 * OPH_HASH_BYTES && !text[2 * OPH_HASH_BYTES];
}
