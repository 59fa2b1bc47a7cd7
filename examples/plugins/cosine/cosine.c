/* Scores every row of a against every row of b. The demo edits a copy of this file. */
#include <math.h>
#include <ophost/op.h>

static double dot(const float *a, const float *b, int64_t width)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum) /* allows the additions to be reordered, and so vectorised */
    for (int64_t i = 0; i < width; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static double score(const float *a, const float *b, int64_t width)
{
    double lengths = sqrt(dot(a, a, width) * dot(b, b, width));
    double cosine = lengths == 0 ? 0 : dot(a, b, width) / lengths;
    return cosine;
}

int cosine_scores(oph_context *ctx, const oph_tensor *a, const oph_tensor *b, oph_tensor *scores)
{
    (void)ctx;
    const float *a_rows = a->data, *b_rows = b->data;
    float *out = scores->data;
    int64_t width = a->shape[1];
    for (int64_t i = 0; i < a->shape[0]; i++)
        for (int64_t j = 0; j < b->shape[0]; j++)
            *out++ = (float)score(a_rows + i * width, b_rows + j * width, width);
    return 0;
}
