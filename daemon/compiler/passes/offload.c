/* On a device, scalars live on the host, which runs the loops and conditions around stages. Each
 * run of other statements that touches a tensor becomes a stage of one work item, and the host
 * reads back what that assigns. */
#include "passes.h"

/* What it declares for later statements is declared before it, and assigned in it. */
static void add_stage(struct oph_block *block, struct oph_stmt *list)
{
    OPH_EACH (stmt, list)
        oph_uncount_reads(stmt);
    OPH_EACH (stmt, list) {
        struct oph_var *var = stmt->var;
        if ((stmt->kind != OPH_S_LET && stmt->kind != OPH_S_INDEX) ||
            (!var->n_reads && !var->is_mutable))
            continue;
        oph_block_add(block, OPH_STMT(LET, .var = var, .value = oph_constant(var->type, 0)));
        var->is_mutable = true;
        if (stmt->kind == OPH_S_LET) {
            stmt->kind = OPH_S_SET;
        } else {
            stmt->var = oph_var_new(var->name, var->type, false, var->magnitude);
            oph_stmts_insert(&stmt->next, OPH_STMT(SET, .var = var, .value = stmt->var->expr));
        }
    }
    oph_block_add(block, OPH_STMT(STAGE, .body = list));
}

static struct oph_stmt *offload(struct oph_stmt *list)
{
    OPH_BLOCK(block);
    for (struct oph_stmt *stmt; (stmt = list);) {
        bool launches = oph_stmt_has(stmt, OPH_S_STAGE);
        if (launches && stmt->kind == OPH_S_IF && stmt->value->has_load) {
            list = OPH_STMT(LET, .next = stmt, .var = oph_var_of("condition", stmt->value),
                            .value = stmt->value);
            list->var->n_reads = 1;
            stmt->value = list->var->expr;
        } else if (launches || !oph_stmt_touches(stmt, NULL)) {
            list = oph_steal(&stmt->next);
            if (launches && stmt->kind != OPH_S_STAGE) {
                stmt->body = offload(stmt->body);
                stmt->otherwise = offload(stmt->otherwise);
            }
            oph_block_add(&block, stmt);
        } else {
            struct oph_stmt *last = stmt;
            for (struct oph_stmt *at = stmt; at && !oph_stmt_has(at, OPH_S_STAGE); at = at->next)
                last = oph_stmt_touches(at, NULL) ? at : last;
            list = oph_steal(&last->next);
            add_stage(&block, stmt);
        }
    }
    return block.first;
}

void oph_pass_offload(struct oph_program *program)
{
    if (program->device_kind == OPH_DEVICE_CPU)
        return;
    oph_count_reads(program);
    program->body = offload(program->body);
}
