/* Seeded random schemas, calls and texts, checked against what they were made from. */
#include "notation.h"
#include "protocol/type_list.h"

#include <math.h>

#define N_SYMBOLS 3

/* The values are drawn first; types and shapes are then written from them. */
struct world {
    uint64_t seed;
    oph_spec names[N_SYMBOLS], runs[N_SYMBOLS];
    bool name_used[N_SYMBOLS], run_used[N_SYMBOLS];
    char attrs[256], tensors[1024];
};

static int draw(struct world *world, int count)
{
    return (int)(test_random(&world->seed) % (uint64_t)count);
}

#define APPEND(text, ...) snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)

static void extend(oph_spec *spec, const oph_spec *part)
{
    for (int32_t i = 0; i < part->ndim; i++)
        spec->shape[spec->ndim++] = part->shape[i];
}

/* An output, and an optional input, use only what an earlier input has. */
static void add_single(struct world *world, oph_spec *spec, bool may_introduce, bool is_output)
{
    int name = draw(world, N_SYMBOLS);
    if (draw(world, 4) == 0 || !(may_introduce || world->name_used[name])) {
        spec->shape[spec->ndim] = draw(world, 4);
        APPEND(world->tensors, "%d", (int)spec->shape[spec->ndim++]);
        return;
    }
    world->name_used[name] = true;
    extend(spec, &world->names[name]);
    bool doubled = is_output && draw(world, 4) == 0;
    spec->shape[spec->ndim - 1] *= 1 + doubled;
    APPEND(world->tensors, "%sN%d", doubled ? "2 * " : "", name);
}

static void add_side(struct world *world, oph_spec *spec, int run, bool may_introduce,
                     bool is_output)
{
    for (int i = 0; i < 3; i++) {
        if (i != 1 && draw(world, 3) == 0) {
            add_single(world, spec, may_introduce, is_output);
            APPEND(world->tensors, ",");
        } else if (i == 1 && draw(world, 4) && (may_introduce || world->run_used[run])) {
            world->run_used[run] = true;
            extend(spec, &world->runs[run]);
            APPEND(world->tensors, "*R%d,", run);
        }
    }
}

static oph_spec add_tensor(struct world *world, const char *kind, int number, oph_dtype dtype)
{
    bool may_introduce = oph_streq(kind, "in"), is_output = oph_streq(kind, "out");
    oph_spec spec = {.dtype = dtype};
    int run = draw(world, N_SYMBOLS);
    APPEND(world->tensors, "%s t%d T[", kind, number);
    add_side(world, &spec, run, may_introduce, is_output);
    if (draw(world, 3) == 0) {
        int axis = spec.ndim;
        add_single(world, &spec, may_introduce, is_output);
        APPEND(world->tensors, "@axis%d,", number);
        add_side(world, &spec, (run + 1) % N_SYMBOLS, may_introduce, is_output);
        APPEND(world->attrs, "attr axis%d int = %d;", number, axis - draw(world, 2) * spec.ndim);
    }
    APPEND(world->tensors, "];");
    return spec;
}

struct example {
    char *schema, *call;
    oph_spec output;
};

static struct example draw_example(struct world *world)
{
    *world = (struct world){.seed = world->seed};
    for (int i = 0; i < N_SYMBOLS; i++) {
        world->names[i] = (oph_spec){.ndim = 1, .shape = {draw(world, 5)}};
        for (int rank = draw(world, 4); world->runs[i].ndim < rank;)
            world->runs[i].shape[world->runs[i].ndim++] = draw(world, 5);
    }
    oph_dtype dtype = draw(world, 2) ? OPH_FLOAT32 : OPH_INT8;
    char call[1024] = "";
    int n_inputs = 1 + draw(world, 3);
    for (int i = 0; i < n_inputs; i++) {
        bool optional = i && draw(world, 4) == 0;
        oph_spec input = add_tensor(world, optional ? "opt" : "in", i, dtype);
        APPEND(call, "%s ", optional && draw(world, 2) ? "-" : format_spec(&input));
    }
    oph_spec output = add_tensor(world, "out", n_inputs, dtype);
    if (draw(world, 2))
        APPEND(call, "-> %s", format_spec(&output));
    return (struct example){test_format("type T float32 int8;%s%s", world->attrs, world->tensors),
                            test_format("%s", call), output};
}

static void spoil(struct world *world, struct call *call)
{
    int index = draw(world, (int)(call->n_inputs + call->n_wanted));
    oph_tensor *tensor = &call->tensors[index];
    int how = draw(world, 8);
    if (!tensor->shape)
        return;
    if (how == 0)
        tensor->dtype = draw(world, 2) ? OPH_INT8 : OPH_BOOL;
    else if (how == 1 || tensor->ndim == 0)
        tensor->shape[tensor->ndim++] = draw(world, 3);
    else if (how == 2)
        tensor->ndim--;
    else
        tensor->shape[draw(world, tensor->ndim)] = how == 3 ? -2 : draw(world, 5);
}

/* allow_unknown takes the full path, so this also holds the quick path against it. */
TEST(inference_gives_the_shapes_that_a_call_was_made_from)
{
    struct world world = {.seed = 1};
    int n_refused = 0, n_rounds = 5000;
    for (int round = 0; round < n_rounds; round++) {
        struct example example = draw_example(&world);
        SCHEMA(schema) = make_schema(example.schema);
        struct call call = {0};
        parse_call(&call, example.call);
        for (int full = 0; full < 2; full++) {
            const char *got = run_call(&call, schema, full);
            REQUIRE(oph_streq(got, format_spec(&example.output)), "%s\n%s\ngave %s", example.schema,
                    example.call, got);
        }
        spoil(&world, &call);
        const char *quick = run_call(&call, schema, false), *full = run_call(&call, schema, true);
        REQUIRE(oph_streq(quick, full), "%s\nround %d: %s\n%s", example.schema, round, quick, full);
        n_refused += strchr(quick, ':') != NULL;
    }
    ck_assert(n_refused > n_rounds / 3 && n_refused < n_rounds);
}

TEST(hiding_extents_never_gives_an_error_or_a_wrong_extent)
{
    struct world world = {.seed = 2};
    for (int round = 0; round < 5000; round++) {
        struct example example = draw_example(&world);
        SCHEMA(schema) = make_schema(example.schema);
        struct call call = {0};
        parse_call(&call, example.call);
        for (size_t i = 0; i < call.n_inputs + call.n_wanted; i++) {
            call.tensors[i].ndim = draw(&world, 5) ? call.tensors[i].ndim : OPH_UNKNOWN;
            for (int32_t j = 0; j < call.tensors[i].ndim; j++)
                call.specs[i].shape[j] = draw(&world, 3) ? call.specs[i].shape[j] : OPH_UNKNOWN;
        }
        const char *got = run_call(&call, schema, true), *truth = format_spec(&example.output);
        /* Every extent here has one digit. */
        bool fits = strstr(got, "[*]") || strlen(got) == strlen(truth);
        for (size_t i = 0; fits && got[i] && got[i] != '*'; i++)
            fits = got[i] == '?' || got[i] == truth[i];
        REQUIRE(fits, "%s\nround %d: %s is not %s", example.schema, round, got, truth);
    }
}

TEST(division_rounds_as_floor_and_ceil_do)
{
    SCHEMA(schema) = make_schema("attr a int; attr b int;"
                                 "out y float32[99 + a // b, 99 + a % b, 99 + ceil_div(a, b)]");
    for (int a = -20; a <= 20; a++) {
        for (int b = -7; b <= 7; b += b == -1 ? 2 : 1) {
            int down = (int)floor((double)a / b), up = (int)ceil((double)a / b);
            const char *got = infer(schema, test_format("a=%d b=%d", a, b), false);
            REQUIRE(
                oph_streq(got, test_format("[%d,%d,%d]", 99 + down, 99 + a - down * b, 99 + up)),
                "%d and %d gave %s", a, b, got);
        }
    }
}

static char *garble(struct world *world, const char *text)
{
    static const char signs[] = "[](),.*?@+-/%<= 019NAkxe\xff";
    char *copy = test_format("%s", text);
    for (int edits = 1 + draw(world, 2); edits--;)
        copy[draw(world, (int)strlen(text))] = signs[draw(world, sizeof signs)];
    return copy;
}

TEST(garbled_text_is_refused_or_works)
{
    struct world world = {.seed = 3};
    int n_accepted = 0;
    for (int round = 0; round < 20000; round++) {
        oph_error err;
        SCHEMA(schema) = make_schema("attr k int = 1; in x float32[*A, N@k, ...]");
        OPH_AUTO(oph_type_list_freep) struct oph_type_list *list = NULL;
        const char *type = "int8[*A, min(N, 9 // k)@k, broadcast(x, x), ?, -(1 - size(x))]";
        const char *args = "ref float -1.5e1 * max(N, k), ptr x, int ceil_div(N, 9) % 10";
        oph_status status =
            round % 2
                ? oph_schema_add_output(
                      schema,
                      &(struct oph_schema_tensor){.name = "y", .type = garble(&world, type)}, &err)
                : oph_type_list_new(schema, CONVENTION(garble(&world, args), NULL), &list, &err);
        REQUIRE(status == OPH_OK || (status == OPH_INVALID_ARGUMENT && err.message[0]), "round %d",
                round);
        if (status != OPH_OK)
            continue;
        const char *got = infer(schema, "[2,3,4]", true);
        const char *start = !list && !*schema->tensors[1].type ? "[2,3,4]" : "int8[";
        REQUIRE(list || strstr(got, start) == got || strstr(got, "output \"y\""), "%s", got);
        n_accepted++;
    }
    ck_assert(n_accepted > 100);
}
