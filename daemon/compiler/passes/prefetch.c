/* A row that is gone over several times is in the cache after the first, and memory then idles. So
 * the later loops ask for the rows that come next. */
#include "passes.h"

#define MAX_STREAMS 4

struct rows {
    const struct oph_stmt *outer, *inner;
    uint64_t own;
    const struct oph_expr *elements[MAX_STREAMS];
    size_t count;
};

static void note_row(void *arg, const struct oph_expr *expr)
{
    struct rows *rows = arg;
    int rank = expr->n_operands;
    bool is_row = expr->op == OPH_X_LOAD && rank >= 2 && rows->count < MAX_STREAMS &&
                  expr->operands[rank - 1] == rows->inner->var->expr &&
                  expr->operands[rank - 2] == rows->outer->var->expr;
    for (int axis = 0; is_row && axis < rank - 2; axis++)
        is_row = !oph_expr_has_stamp(expr->operands[axis], rows->own);
    for (size_t i = 0; is_row && i < rows->count; i++)
        is_row = rows->elements[i]->array != expr->array;
    if (is_row)
        rows->elements[rows->count++] = expr;
}

static void add_prefetches(__attribute__((unused)) void *arg, struct oph_stmt *outer)
{
    if (outer->kind != OPH_S_FOR)
        return;
    struct rows rows = {outer, .own = oph_stmt_stamp(outer)};
    OPH_EACH (inner, outer->body)
        if ((rows.inner = inner)->loop.is_vector)
            oph_stmt_visit_exprs(inner, note_row, &rows);
    bool is_first = true;
    OPH_EACH (inner, outer->body) {
        for (size_t i = 0; inner->loop.is_vector && !is_first && i < rows.count; i++) {
            const struct oph_expr *element = rows.elements[i];
            oph_stmts_insert(
                &inner->body,
                OPH_STMT(PREFETCH, .value = oph_expr_replace(
                                       element, element->operands[element->n_operands - 1],
                                       inner->var->expr)));
        }
        is_first &= !inner->loop.is_vector;
    }
}

void oph_pass_prefetch(struct oph_program *program)
{
    if (program->device_kind != OPH_DEVICE_CPU)
        return;
    OPH_EACH (stmt, program->body)
        oph_stmt_visit(stmt, add_prefetches, NULL);
}
