/* Keeps every allocation on one list. */
#include "pool.h"

struct block {
    struct block *next;
    void *object;
    void (*destroy)(void *);
};

static struct block *newest;

static void *or_exit(void *memory)
{
    if (!memory) {
        fputs("ophost-builder: out of memory\n", stderr);
        _exit(1);
    }
    return memory;
}

void *oph_pool_adopt(void *object, void (*destroy)(void *))
{
    struct block *block = or_exit(malloc(sizeof *block));
    *block = (struct block){newest, or_exit(object), destroy};
    newest = block;
    return object;
}

void *oph_pool_alloc(size_t size_bytes)
{
    return oph_pool_adopt(calloc(1, OPH_MAX(size_bytes, 1)), free);
}

char *oph_pool_copy(const char *bytes, size_t size_bytes)
{
    return memcpy(oph_pool_alloc(size_bytes + 1), bytes, size_bytes);
}

char *oph_pool_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return oph_pool_adopt(length < 0 ? NULL : text, free);
}

const void *oph_pool_mark(void)
{
    return newest;
}

void oph_pool_release(const void *mark)
{
    while (newest != mark) {
        struct block *block = newest;
        newest = block->next;
        block->destroy(block->object);
        free(block);
    }
}

void *oph_pool_grow(void *items, size_t count, size_t item_bytes)
{
    if (count & (count - 1))
        return items;
    void *larger = oph_pool_alloc((2 * count + 2) * item_bytes);
    return count ? memcpy(larger, items, count * item_bytes) : larger;
}
