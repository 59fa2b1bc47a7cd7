/* Says what a plan does, in the names of the graph's text. */
#include "emit/emitter.h"
#include "plan.h"

#define MAX_NAMES_NOTED 12

/* In the order in which they are computed. The list ends in NULL. */
static struct oph_origin **origins_of(const struct oph_graph_step *step)
{
    struct oph_origin **origins =
                          oph_pool_alloc((step->n_instances + 2) * sizeof(struct oph_origin *)),
                      **next = origins;
    uint64_t seen = oph_fresh_stamp();
    if (step->whole)
        *next = step->origin;
    for (size_t i = step->n_instances; i-- > 0;) {
        struct oph_origin *origin = step->instances[i]->node->origin;
        if (origin->stamp != seen)
            *next++ = origin;
        origin->stamp = seen;
    }
    return origins;
}

const char *oph_step_names(const struct oph_graph_step *step)
{
    struct oph_code names = {0};
    for (struct oph_origin **origin = origins_of(step); *origin && names.count <= MAX_NAMES_NOTED;
         origin++)
        oph_code_line(&names, "%s", names.count < MAX_NAMES_NOTED ? (*origin)->name : "and more");
    return oph_code_join(&names, ", ");
}

static json_t *step_json(const struct oph_graph_step *step)
{
    json_t *names = json_array();
    for (struct oph_origin **origin = origins_of(step); *origin; origin++)
        json_array_append_new(names, json_string((*origin)->name));
    return json_pack("{ssso}", "kind",
                     !step->whole        ? "loop"
                     : step->whole->call ? "call"
                                         : "kernel",
                     "nodes", names);
}

static json_t *edges_json(struct oph_nodes nodes)
{
    json_t *sources = json_object();
    for (size_t i = 0; i < nodes.count; i++) {
        const struct oph_node *node = nodes.items[i];
        const char *name = node->origin->name;
        if (!json_object_get(sources, name))
            json_object_set_new(sources, name, json_array());
        json_t *list = json_object_get(sources, name);
        for (size_t k = 0; !oph_node_is_view(node) && k < node->n_operands; k++) {
            const struct oph_node *source = node->operands[k]->node;
            while (oph_node_is_view(source))
                source = source->operands[0]->node;
            if (source->origin != node->origin)
                json_array_append_new(list, json_string(source->origin->name));
        }
    }
    return sources;
}

const char *oph_plan_json(const struct oph_plan *plan, struct oph_nodes nodes)
{
    json_t *steps = json_array(), *stored = json_array();
    for (size_t i = plan->n_steps; i-- > 0;)
        json_array_append_new(steps, step_json(plan->steps[i]));
    for (size_t i = plan->n_reasons; i-- > 0;)
        json_array_append_new(stored,
                              json_pack("{ssss}", "node", plan->reasons[i].node->origin->name,
                                        "reason", plan->reasons[i].text));
    json_t *all = oph_graph_keep(
        json_pack("{sososo}", "steps", steps, "stored", stored, "sources", edges_json(nodes)));
    return oph_pool_adopt(json_dumps(all, JSON_COMPACT), free);
}
