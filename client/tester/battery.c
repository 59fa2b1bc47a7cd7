/* Runs each case several times on each device, and compares the results. */
#include "battery.h"

#include "example.h"
#include "invent.h"
#include "protocol/testing.h"

/* The heap is looked at as a call begins, and the first calls may fill caches. */
#define RUNS (OPH_LEAKING_CALLS + 3)
/* Devices sum in other orders, and have their own versions of the math functions. */
#define DEVICE_TOLERANCE_SCALE 10

struct outcome {
    oph_error refusal; /* its status is OPH_OK where the op gave results */
    struct oph_tensors results;
};

static void outcome_fini(struct outcome *outcome)
{
    oph_tensors_fini(&outcome->results);
}
/* NOLINTNEXTLINE(bugprone-macro-parentheses): name is a name to declare */
#define OUTCOME(name) OPH_AUTO(outcome_fini) struct outcome name = {.refusal.status = OPH_OK}

/* An op may turn down what it cannot compute, such as a singular matrix. */
static oph_status run_once(const struct oph_case *test, struct oph_way way, struct outcome *outcome,
                           oph_error *err)
{
    oph_status status = oph_case_run(test, way, &outcome->results, err);
    outcome->refusal.status = OPH_OK;
    if (status != OPH_INVALID_ARGUMENT && status != OPH_OP_FAILED)
        return status;
    outcome->refusal = *err;
    return OPH_OK;
}

static oph_status compare_runs(const struct oph_schema *schema, const struct outcome *first,
                               const struct outcome *later, bool *out_varies, oph_error *err)
{
    struct oph_difference found;
    if (!first->refusal.status != !later->refusal.status)
        return oph_error_set(err, OPH_OP_FAILED, "only some runs fail: %s",
                             (first->refusal.status ? first : later)->refusal.message);
    if (first->refusal.status ||
        !oph_tensors_differ(schema, &first->results, &later->results,
                            (struct oph_tolerance){.is_bitwise = true}, &found))
        return OPH_OK;
    if (found.is_poison)
        return oph_error_set(err, OPH_OP_FAILED, "%s is left unwritten", found.place);
    *out_varies = true;
    return oph_error_set(err, OPH_OP_FAILED,
                         "%s differs between runs, as %s and %s; does the op read memory that it "
                         "has not written?",
                         found.place, found.first, found.second);
}

static oph_status repeat(const struct oph_case *test, struct oph_way way, struct outcome *first,
                         bool *out_varies, oph_error *err)
{
    OPH_TRY(run_once(test, way, first, err));
    OUTCOME(later);
    for (int run = 1; run < RUNS; run++)
        OPH_TRY(run_once(test, way, &later, err)
                    ?: compare_runs(test->schema, first, &later, out_varies, err));
    return OPH_OK;
}

/* Only in the deterministic mode must results repeat exactly. Elsewhere they may differ by the
 * order of a sum, but no more. */
static oph_status scrutinise(const struct oph_case *test, struct oph_way way,
                             struct oph_tolerance tolerance, struct outcome *outcome,
                             oph_error *err)
{
    bool varies = false;
    oph_status status = repeat(test, way, outcome, &varies, err);
    if (!varies)
        return status;
    OUTCOME(steady);
    OUTCOME(again);
    oph_error unused;
    struct oph_difference found;
    bool is_rounding = run_once(test, way, &again, &unused) == OPH_OK;
    way.deterministic = true;
    is_rounding =
        is_rounding && repeat(test, way, &steady, &varies, &unused) == OPH_OK &&
        !oph_tensors_differ(test->schema, &outcome->results, &steady.results, tolerance, &found) &&
        !oph_tensors_differ(test->schema, &again.results, &steady.results, tolerance, &found);
    return is_rounding ? OPH_OK : status;
}

static struct oph_tolerance loose_tolerance(const msgpack_object *example)
{
    struct oph_tolerance tolerance = oph_example_tolerance(example);
    tolerance.floor = DEVICE_TOLERANCE_SCALE;
    return tolerance;
}

static oph_status run_example(const struct oph_battery *battery, const msgpack_object *example,
                              oph_error *err)
{
    OPH_CASE(test, battery->schema);
    OPH_TRY(oph_example_blame(example, NULL, oph_example_read(example, &test, err), err));
    for (size_t i = 0; i < battery->n_devices; i++) {
        struct oph_way way = {battery->connection, .device = battery->devices[i]};
        OUTCOME(outcome);
        oph_status status = scrutinise(&test, way, loose_tolerance(example), &outcome, err);
        if (status == OPH_OK && outcome.refusal.status)
            status = (*err = outcome.refusal).status;
        status = status ?: oph_example_check(example, test.schema, &outcome.results, err);
        OPH_TRY(oph_example_blame(example, way.device, status, err));
    }
    return OPH_OK;
}

/* A device may refuse more, such as a dtype that it lacks. */
static oph_status compare_devices(const struct oph_battery *battery, const struct outcome *first,
                                  const struct outcome *other, struct oph_tolerance tolerance,
                                  oph_error *err)
{
    struct oph_difference found;
    if (other->refusal.status == OPH_OP_FAILED)
        return (*err = other->refusal).status;
    if (other->refusal.status ||
        !oph_tensors_differ(battery->schema, &other->results, &first->results, tolerance, &found))
        return OPH_OK;
    return oph_error_set(err, OPH_OP_FAILED, "%s is %s, and on %s it is %s", found.place,
                         found.first, battery->devices[0], found.second);
}

static oph_status blame_case(const struct oph_case *test, const char *device, oph_status status,
                             oph_error *err)
{
    if (status == OPH_OK)
        return OPH_OK;
    OPH_AUTO_FREE char *text = oph_case_spell(test);
    return oph_error_prefix(err, status, "%s(%s) fails on %s: ", test->schema->name, text ?: "",
                            device);
}

static oph_status run_invented(struct oph_battery *battery, const struct oph_case *test,
                               struct oph_tolerance tolerance, oph_error *err)
{
    OUTCOME(first);
    struct oph_way way = {battery->connection, .device = battery->devices[0]};
    OPH_TRY(blame_case(test, way.device, scrutinise(test, way, tolerance, &first, err), err));
    if (first.refusal.status) {
        battery->n_refused++;
        blame_case(test, way.device, first.refusal.status, &first.refusal);
        if (battery->refusal.status != OPH_OP_FAILED)
            battery->refusal = first.refusal;
        return OPH_OK;
    }
    for (size_t i = 1; i < battery->n_devices; i++) {
        OUTCOME(other);
        way.device = battery->devices[i];
        oph_status status = scrutinise(test, way, tolerance, &other, err)
                                ?: compare_devices(battery, &first, &other, tolerance, err);
        OPH_TRY(blame_case(test, way.device, status, err));
    }
    battery->n_cases++;
    return OPH_OK;
}

oph_status oph_battery_run(struct oph_battery *battery, oph_error *err)
{
    const msgpack_object *model = NULL;
    for (uint32_t i = 0; i < battery->examples.size; i++) {
        const msgpack_object *example = &battery->examples.ptr[i];
        if (!oph_streq(oph_get_str(example, "op"), battery->schema->name))
            continue;
        OPH_TRY(run_example(battery, example, err));
        model = model ?: example;
        battery->n_examples++;
    }
    for (size_t dtypes = 0; dtypes < oph_invent_dtype_sets(battery->schema); dtypes++) {
        for (size_t sizes = 0; sizes < oph_invent_size_sets(); sizes++) {
            OPH_CASE(test, battery->schema);
            oph_status status = oph_invent_case(model, dtypes, sizes, &test, err);
            if (status != OPH_NOT_FOUND)
                OPH_TRY(status ?: run_invented(battery, &test, loose_tolerance(model), err));
        }
    }
    return OPH_OK;
}
