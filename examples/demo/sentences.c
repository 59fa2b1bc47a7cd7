/* Turns a model's hidden states into sentence similarities, and times the calls. */
#include "demo.h"

#include "npy.h"

#include <math.h>

#define DATA EXAMPLES_DIR "/minilm"
#define TOLERANCE 1e-5

enum {
    BUSY_CALLS = 2001,
    RESTED_CALLS = 21,
    REST_MS = 10
};

/* Reads straight into shared memory, so that no call copies it. */
static oph_tensor *load(oph_connection *host, const char *path)
{
    OPH_NPY_READER(reader);
    oph_tensor *tensor;
    oph_error err;
    CHECK_OK(oph_npy_reader_init(&reader, path, &err));
    CHECK_OK(oph_tensor_new(host, reader.spec.dtype, reader.spec.ndim, reader.spec.shape, &tensor,
                            &err));
    CHECK_OK(oph_npy_read(&reader, tensor->data, &err));
    return tensor;
}

struct step {
    const char *name;
    const oph_tensor *inputs[2];
    oph_op *op;
    oph_tensor *output; /* made by the first call, and filled again by the others */
};

static void step_call(struct step *step)
{
    oph_error err;
    CHECK_OK(oph_execute(step->op, step->inputs, 2, &step->output, 1, NULL, &err));
}

static struct step step_run(oph_connection *host, const char *name, const oph_tensor *first,
                            const oph_tensor *second)
{
    struct step step = {.name = name, .inputs = {first, second}};
    oph_error err;
    CHECK_OK(oph_bind(host, name, NULL, 0, &step.op, &err));
    step_call(&step);
    return step;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_call_us(struct step *step, size_t calls, unsigned rest_ms)
{
    static double times_us[BUSY_CALLS];
    for (size_t i = 0; i < calls; i++) {
        if (rest_ms)
            usleep(rest_ms * 1000);
        uint64_t start_ns = oph_now_ns();
        step_call(step);
        times_us[i] = (double)(oph_now_ns() - start_ns) / 1000;
    }
    qsort(times_us, calls, sizeof *times_us, compare_times);
    return times_us[calls / 2];
}

static void print_cost(struct step *step)
{
    double busy_us = median_call_us(step, BUSY_CALLS, 0);
    double rested_us = median_call_us(step, RESTED_CALLS, REST_MS);
    printf("   %-14s %6.1f us back to back, %4.0f us after %d ms of rest\n", step->name, busy_us,
           rested_us, REST_MS);
}

/* The model's own embeddings have unit length, so their dot products are the cosines. */
static void check_results(const oph_tensor *pooled, const oph_tensor *scores,
                          const oph_tensor *reference)
{
    const float *ours = pooled->data, *theirs = reference->data, *score = scores->data;
    int64_t count = pooled->shape[0], width = pooled->shape[1];
    CHECK(oph_size(reference) == count * width, "embeddings.npy does not go with hidden.npy");
    for (int64_t i = 0; i < count * width; i++)
        CHECK(fabsf(ours[i] - theirs[i]) < TOLERANCE, "mean_pool gave %g, not %g", ours[i],
              theirs[i]);
    for (int64_t pair = 0; pair < count * count; pair++) {
        double dot = 0;
        for (int64_t i = 0; i < width; i++)
            dot += theirs[pair / count * width + i] * theirs[pair % count * width + i];
        CHECK(fabs(score[pair] - dot) < TOLERANCE, "cosine_scores gave %g, not %g", score[pair],
              dot);
    }
}

static void print_scores(const oph_tensor *scores)
{
    FILE *sentences = fopen(DATA "/sentences.txt", "re");
    CHECK(sentences, "cannot read " DATA "/sentences.txt");
    int count = (int)scores->shape[0];
    printf("%53s", "");
    for (int column = 0; column < count; column++)
        printf("%6c", 'A' + column);
    for (int row = 0; row < count; row++) {
        char line[256];
        CHECK(fgets(line, sizeof line, sentences), "sentences.txt does not go with hidden.npy");
        printf("\n   %c  %-47.*s", 'A' + row, (int)strcspn(line, "\r\n"), line);
        for (int column = 0; column < count; column++)
            printf("%6.2f", ((float *)scores->data)[row * count + column]);
    }
    printf("\n");
    fclose(sentences);
}

oph_tensor *show_sentences(oph_connection *host)
{
    printf(
        "1. Sentence similarity from all-MiniLM-L6-v2's hidden states. Two ops run in other\n"
        "   processes: mean_pool (bundled) and cosine_scores (C, which the daemon compiles).\n\n");
    oph_tensor *hidden = load(host, DATA "/hidden.npy"), *mask = load(host, DATA "/mask.npy");
    oph_tensor *reference = load(host, DATA "/embeddings.npy");
    struct step pool = step_run(host, "mean_pool", hidden, mask);
    struct step score = step_run(host, "cosine_scores", pool.output, pool.output);
    check_results(pool.output, score.output, reference);
    print_scores(score.output);
    printf("\n   These match the model's own pipeline to %g.\n", TOLERANCE);

    printf("\n2. What a call costs, with the op's own work (median).\n\n");
    print_cost(&pool);
    print_cost(&score);

    oph_op_free(pool.op);
    oph_op_free(score.op);
    oph_tensor_free(score.output);
    oph_tensor_free(reference);
    oph_tensor_free(mask);
    oph_tensor_free(hidden);
    return pool.output;
}
