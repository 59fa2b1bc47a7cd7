/* How large a device kernel's launch is: a manifest's `grid`, `block` and `shared_bytes`. */
#ifndef OPH_LAUNCH_H
#define OPH_LAUNCH_H

#include "protocol/type_list.h"

#define OPH_LAUNCH_AXES 3

/* Each as written: up to three expressions with commas between them, or NULL. */
struct oph_launch_texts {
    const char *grid, *block, *shared_bytes;
};

struct oph_launch {
    int n_axes;
    size_t items[OPH_LAUNCH_AXES]; /* work items, at least; 1 past n_axes */
    size_t block[OPH_LAUNCH_AXES]; /* all 0 where the device is to choose */
    bool has_shared;
    size_t shared_bytes;
    bool is_spread; /* over two axes, in blocks that suit a kernel of which nothing is known */
};

struct oph_launch_rule;

/* Also refuses a type list that no kernel can take. An error gives the cause but not the place. */
OPH_MUST_CHECK oph_status oph_launch_rule_new(const struct oph_schema *schema,
                                              const struct oph_type_list *list,
                                              const struct oph_launch_texts *texts,
                                              struct oph_launch_rule **out_rule, oph_error *err);
void oph_launch_rule_free(struct oph_launch_rule *rule);

/* The match has seen every output. */
OPH_MUST_CHECK oph_status oph_launch_evaluate(const struct oph_launch_rule *rule,
                                              const struct oph_match *match,
                                              struct oph_launch *out_launch, oph_error *err);

/* Where the manifest gives no block, chooses one of at most `most` work items. */
void oph_launch_choose_block(struct oph_launch *launch, size_t most);

static inline size_t oph_launch_blocks(const struct oph_launch *launch, int axis)
{
    return (launch->items[axis] + launch->block[axis] - 1) / launch->block[axis];
}

/* The bytes that an argument of such a list takes. */
size_t oph_launch_arg_bytes(const struct oph_arg *arg);

#endif
