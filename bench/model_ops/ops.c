/* c = a + b, in each of the ways that are measured. */
#include <ophost/op.h>

static int sum(float *c, const float *a, const float *b, int64_t size)
{
    for (int64_t i = 0; i < size; i++)
        c[i] = a[i] + b[i];
    return 0;
}

int nothing_beside(oph_context *ctx, const oph_tensor *a, const oph_tensor *b, oph_tensor *c)
{
    (void)ctx, (void)a, (void)b, (void)c;
    return 0;
}

int add(oph_context *ctx, const oph_tensor *a, const oph_tensor *b, oph_tensor *c)
{
    (void)ctx;
    return sum(c->data, a->data, b->data, oph_size(c));
}

/* For ranks 1 and 2. The inputs' ranks and extents follow. */
void add_flat(float *c, const float *a, const float *b, int64_t rank, int64_t rows, int64_t columns)
{
    sum(c, a, b, rank == 1 ? rows : rows * columns);
}

int add_list(oph_context *ctx, const oph_tensor_list *terms, oph_tensor *c)
{
    return add(ctx, &terms->data[0], &terms->data[1], c);
}

int take_after_a(oph_context *ctx, const oph_tensor *a, const oph_tensor *b, oph_tensor *c)
{
    (void)b;
    return oph_set_shape(ctx, c, a->ndim, a->shape);
}

void *make_count(oph_context *ctx)
{
    static int64_t n_calls;
    (void)ctx;
    return &n_calls;
}

int add_stateful(oph_context *ctx, const oph_tensor *a, const oph_tensor *b, oph_tensor *c)
{
    ++*(int64_t *)oph_state(ctx);
    return add(ctx, a, b, c);
}
