/* Allocation and text helpers for the daemon. */
#include "server.h"

#include <sodium.h>

void *oph_need(void *allocated)
{
    if (!allocated) {
        fputs("ophostd: out of memory\n", stderr);
        _exit(1);
    }
    return allocated;
}

char *oph_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text;
    int length = vasprintf(&text, format, args);
    va_end(args);
    return oph_need(length < 0 ? NULL : text);
}

void oph_replace(char **slot, const char *text)
{
    char *copy = text ? oph_need(strdup(text)) : NULL;
    free(*slot);
    *slot = copy;
}

void oph_append(struct oph_strings *strings, const char *text)
{
    oph_need(oph_strings_add(strings, text, NULL) == OPH_OK ? strings : NULL);
}

void oph_free_handle(uv_handle_t *handle)
{
    free(handle);
}

void oph_tag(const char *text, char out_tag[OPH_TAG_SIZE])
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
    sodium_bin2hex(out_tag, OPH_TAG_SIZE, hash, OPH_TAG_SIZE / 2);
}
