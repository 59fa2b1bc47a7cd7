/* Runs the bundled ops in this process, through the path that a test chooses. */
#include "paths.h"

/* AVX-512's vector width in plain C, so that its loops and tails are tested on every CPU. */
extern const struct oph_path oph_path_sixteen_lanes;

static const struct choice choices[N_PATHS] = {
    {"portable", &oph_path_portable, probe_portable},
    {"sixteen lanes", &oph_path_sixteen_lanes, probe_sixteen_lanes},
#ifdef __x86_64__
    {"AVX2", &oph_path_avx2, probe_avx2},
    {"AVX-512", &oph_path_avx512, probe_avx512},
#endif
};

const struct choice *chosen;

/* Takes the place of choose.c. */
const struct oph_path *oph_path_choose(void)
{
    return chosen->path;
}

bool choose(int index)
{
    chosen = &choices[index];
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if ((chosen->path == &oph_path_avx2 && !avx2) ||
        (chosen->path == &oph_path_avx512 && !__builtin_cpu_supports("avx512f"))) {
        test_skip(test_format("this CPU has no %s", chosen->name));
        return false;
    }
#endif
    return true;
}

int most_ranges;
int64_t set_extent;

static int three_threads(oph_context *ctx)
{
    (void)ctx;
    return 3;
}

/* The shortest ranges allowed, last first, so that one that writes past its end is caught. */
static void split_finely(oph_context *ctx, int64_t count, int64_t grain, oph_range_function body,
                         void *arg)
{
    (void)ctx;
    REQUIRE(count > 0 && grain > 0, "count %ld, grain %ld", count, grain);
    int ranges = 0;
    for (int64_t begin = (count - 1) / grain * grain; begin >= 0; begin -= grain, ranges++)
        body(arg, begin, begin + grain < count ? begin + grain : count);
    most_ranges = ranges > most_ranges ? ranges : most_ranges;
}

/* The ops ask once in a call, so each request can take the place of the last. */
static void *scratch(__attribute__((unused)) oph_context *ctx, size_t size_bytes)
{
    static void *last;
    free(last);
    return last = malloc(size_bytes);
}

static int set_dim(__attribute__((unused)) oph_context *ctx, const char *name, int64_t extent)
{
    REQUIRE(strcmp(name, "K") == 0, "the dimension %s was set", name);
    set_extent = extent;
    return 0;
}

oph_context context = {
    .threads = three_threads, .parallel_for = split_finely, .scratch = scratch, .set_dim = set_dim};

int call_op(const struct call *call)
{
    const oph_tensor *const *in = call->inputs;
    switch (call->op) {
    case SOFTMAX:
        return oph_softmax(&context, in[0], call->output, call->axis);
    case LAYER_NORM:
        return oph_layer_norm(&context, in[0], in[1], in[2], call->output, -1, call->epsilon);
    case RMS_NORM:
        return oph_rms_norm(&context, in[0], in[1], call->output, -1, call->epsilon);
    case BIAS_GELU:
        return oph_bias_gelu(&context, in[0], in[1], call->output);
    default:
        return oph_mean_pool(&context, in[0], in[1], call->output, call->normalize);
    }
}
