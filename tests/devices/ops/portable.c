/* A host function that reaches its device only through its context. */
#include <ophost/op.h>

static int mark(oph_context *ctx, const char *kernel, void *from, void *to, int64_t rows,
                int64_t columns)
{
    return oph_launch_kernel(ctx, kernel, columns, rows, 4,
                             (const void *[]){&from, &to, &rows, &columns},
                             (size_t[]){sizeof from, sizeof to, sizeof rows, sizeof columns});
}

/* Each round adds 1 to every cell. */
int cover(oph_context *ctx, oph_tensor *y, int64_t rows, int64_t columns, int64_t rounds,
          int64_t spare, const char *kernel)
{
    size_t size = (size_t)(rows * columns) * sizeof(int32_t);
    void *last = oph_device_scratch(ctx, size + (size_t)spare);
    if (!last || oph_device_clear(ctx, last, size))
        return 1;
    for (int64_t round = 1; round < rounds; round++) {
        void *next = oph_device_scratch(ctx, size);
        if (!next || next == last || mark(ctx, kernel, last, next, rows, columns))
            return 1;
        last = next;
    }
    int32_t first = -1;
    if (oph_device_read(ctx, &first, last, size ? sizeof first : 0))
        return 1;
    if (size && first != rounds - 1)
        return oph_fail(ctx, "it read %d after %d rounds", first, (int)rounds - 1);
    return mark(ctx, kernel, last, y->data, rows, columns);
}
