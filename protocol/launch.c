/* Parses and evaluates the size of a launch. */
#include "protocol/launch.h"

#include "protocol/expression.h"

#include <inttypes.h>

#define USUAL_BLOCK 256

struct sizes {
    const char *key;
    int count;
    struct oph_expression *items[OPH_LAUNCH_AXES];
};

struct oph_launch_rule {
    struct sizes grid, block, shared;
};

size_t oph_launch_arg_bytes(const struct oph_arg *arg)
{
    static const uint8_t sizes[] = {
        [OPH_C_BOOL] = 1,   [OPH_C_INT8] = 1,  [OPH_C_INT16] = 2,  [OPH_C_INT32] = 4,
        [OPH_C_INT64] = 8,  [OPH_C_UINT8] = 1, [OPH_C_UINT16] = 2, [OPH_C_UINT32] = 4,
        [OPH_C_UINT64] = 8, [OPH_C_FLOAT] = 4, [OPH_C_DOUBLE] = 8};
    return arg->kind == OPH_ARG_SCALAR ? sizes[arg->c_type] : sizeof(void *);
}

static oph_status check_callable(const struct oph_schema *schema, const struct oph_type_list *list,
                                 oph_error *err)
{
    if (list->abi != OPH_ABI_NATIVE || list->returns != OPH_RETURN_VOID)
        return oph_refuse(err, "a kernel with \"grid\" needs \"args\", and has no \"abi\" or "
                               "\"returns\"");
    if (schema->n_bounded)
        return oph_refuse(err, "a kernel with \"grid\" cannot set %s; a host function can",
                          oph_schema_bounded_name(schema, 0));
    for (size_t i = 0; i < list->n_args; i++) {
        const struct oph_arg *arg = &list->args[i];
        if (arg->by_reference ||
            (arg->kind != OPH_ARG_PTR && arg->kind != OPH_ARG_SCALAR && arg->kind != OPH_ARG_NULL &&
             arg->kind != OPH_ARG_SCRATCH && arg->kind != OPH_ARG_STATE))
            return oph_refuse(err,
                              "argument %zu: a kernel cannot read the host's memory, so it takes "
                              "only ptr of one tensor, scratch, state, null and scalars by value",
                              i + 1);
    }
    return OPH_OK;
}

static oph_status evaluate(const struct sizes *sizes, const struct oph_match *match, int64_t least,
                           size_t *out_values, oph_error *err)
{
    for (int i = 0; i < sizes->count; i++) {
        int64_t value;
        oph_status status = oph_expression_int(sizes->items[i], match, &value, NULL, err);
        if (status != OPH_OK)
            return oph_error_prefix(err, status, "\"%s\": ", sizes->key);
        if (value < least)
            return oph_refuse(err, "\"%s\": %s is %" PRId64 ", expected at least %" PRId64,
                              sizes->key, sizes->items[i]->text, value, least);
        out_values[i] = (size_t)value;
    }
    return OPH_OK;
}

/* sizes = expression {"," expression} */
static oph_status parse(const struct oph_schema *schema, const char *key, const char *text,
                        int most, struct sizes *sizes, oph_error *err)
{
    struct oph_scanner scanner = {text, err};
    sizes->key = key;
    if (!text)
        return OPH_OK;
    do {
        if (sizes->count == most)
            return oph_refuse(err, "\"%s\" has more than %d size%s", key, most,
                              most > 1 ? "s" : "");
        oph_status status = oph_expression_parse(schema, &scanner, OPH_FOR_INT_ARGUMENT,
                                                 &sizes->items[sizes->count++]);
        if (status != OPH_OK)
            return oph_error_prefix(err, status, "\"%s\": ", key);
    } while (oph_scan_take(&scanner, ","));
    oph_status status = oph_scan_end(&scanner);
    return status == OPH_OK ? OPH_OK : oph_error_prefix(err, status, "\"%s\": ", key);
}

void oph_launch_rule_free(struct oph_launch_rule *rule)
{
    for (int i = 0; rule && i < OPH_LAUNCH_AXES; i++) {
        free(rule->grid.items[i]);
        free(rule->block.items[i]);
        free(rule->shared.items[i]);
    }
    free(rule);
}

static void free_rule(struct oph_launch_rule **rule)
{
    oph_launch_rule_free(*rule);
}

oph_status oph_launch_rule_new(const struct oph_schema *schema, const struct oph_type_list *list,
                               const struct oph_launch_texts *texts,
                               struct oph_launch_rule **out_rule, oph_error *err)
{
    OPH_TRY(check_callable(schema, list, err));
    OPH_AUTO(free_rule) struct oph_launch_rule *rule = calloc(1, sizeof *rule);
    if (!rule)
        return oph_error_no_memory(err);
    OPH_TRY(parse(schema, "grid", texts->grid, OPH_LAUNCH_AXES, &rule->grid, err));
    OPH_TRY(parse(schema, "block", texts->block, rule->grid.count, &rule->block, err));
    OPH_TRY(parse(schema, "shared_bytes", texts->shared_bytes, 1, &rule->shared, err));
    *out_rule = oph_steal(&rule);
    return OPH_OK;
}

oph_status oph_launch_evaluate(const struct oph_launch_rule *rule, const struct oph_match *match,
                               struct oph_launch *out_launch, oph_error *err)
{
    size_t rest = rule->block.count > 0;
    *out_launch = (struct oph_launch){
        rule->grid.count, {1, 1, 1}, {rest, rest, rest}, .has_shared = rule->shared.count > 0};
    OPH_TRY(evaluate(&rule->grid, match, 0, out_launch->items, err));
    OPH_TRY(evaluate(&rule->block, match, 1, out_launch->block, err));
    return evaluate(&rule->shared, match, 0, &out_launch->shared_bytes, err);
}

/* An item may be a long loop, so a small launch has small blocks, which reach every core. There are
 * few shapes, since a driver may compile a kernel for each. */
static void spread(struct oph_launch *launch, size_t most)
{
    static const size_t widths[] = {USUAL_BLOCK, 32, 4, 1};
    size_t x = launch->items[0], count;
    if (__builtin_mul_overflow(x, launch->items[1], &count))
        count = SIZE_MAX;
    size_t size = count >= 32768 ? USUAL_BLOCK : count >= 128 ? 32 : 1;
    while (size > OPH_MAX(most, 1))
        size /= 2;
    /* The widest that leaves at most a third of the items idle. */
    const size_t *width = widths;
    while (*width > 1 && (*width > size || oph_round_up(x, *width) > x + x / 2))
        width++;
    launch->block[0] = *width;
    launch->block[1] = size / *width;
    launch->block[2] = 1;
}

/* The first axis gets the most, since its neighbours lie side by side in memory. */
void oph_launch_choose_block(struct oph_launch *launch, size_t most)
{
    if (launch->block[0])
        return;
    if (launch->is_spread) {
        spread(launch, most);
        return;
    }
    size_t room = OPH_MAX(OPH_MIN(most, USUAL_BLOCK), 1);
    for (int axis = 0; axis < OPH_LAUNCH_AXES; axis++) {
        /* No GPU takes more than 64 along the third. */
        size_t *block = &launch->block[axis], limit = axis == 2 ? OPH_MIN(room, 64) : room;
        for (*block = 1; *block < launch->items[axis] && *block * 2 <= limit;)
            *block *= 2;
        room /= *block;
    }
}
