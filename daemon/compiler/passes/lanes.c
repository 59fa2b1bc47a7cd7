/* Finds which variables are the same in all lanes. */
#include "lanes.h"

#define MAX_ROUNDS 16

enum oph_spread oph_spread_of(const struct oph_expr *expr)
{
    if (expr->op == OPH_X_VARIABLE)
        return expr->var->spread;
    int n_spread = 0;
    enum oph_spread spread = OPH_UNIFORM;
    for (int i = 0; i < expr->n_operands; i++) {
        enum oph_spread operand = oph_spread_of(expr->operands[i]);
        if (operand == OPH_UNIFORM)
            continue;
        bool keeps = expr->op == OPH_X_ADD || (expr->op == OPH_X_SUBTRACT && i == 0);
        spread = keeps && !n_spread++ ? operand : OPH_VARYING;
    }
    return spread;
}

enum oph_access_kind oph_access_kind_of(const struct oph_expr *element)
{
    enum oph_access_kind kind = OPH_GATHERED;
    for (int axis = element->n_operands; axis-- > 0;) {
        enum oph_spread spread = oph_spread_of(element->operands[axis]);
        if (spread == OPH_VARYING)
            return OPH_GATHERED;
        if (spread == OPH_CONSECUTIVE)
            kind = axis == element->n_operands - 1 ? OPH_CONTIGUOUS : OPH_STRIDED;
    }
    return kind;
}

bool oph_has_vector_form(const struct oph_expr *expr, bool precise)
{
    enum oph_operator op = expr->op;
    if (op == OPH_X_CAST)
        return expr->type != OPH_T_F16 || expr->operands[0]->type != OPH_T_F64;
    if (op >= OPH_X_FLOOR_DIV && op <= OPH_X_MODULO)
        return op != OPH_X_CEIL_DIV && oph_type_is_integer(expr->type) &&
               oph_is_constant(expr->operands[1]) && oph_integer_of(expr->operands[1]) > 0;
    if (op < OPH_X_POWER)
        return true;
    return !precise && op != OPH_X_POWER && op != OPH_X_ATAN2 &&
           (expr->type != OPH_T_F64 || op <= OPH_X_SIGMOID);
}

struct round {
    bool has_changed;
    const char *obstacle;
};

static void raise_to(struct round *round, struct oph_var *var, enum oph_spread spread)
{
    round->has_changed |= spread > var->spread;
    var->spread = OPH_MAX(var->spread, spread);
}

/* `n_masks` counts the conditions around that differ between lanes. */
static void walk(struct round *round, struct oph_stmt *list, int n_masks)
{
    OPH_EACH (stmt, list) {
        enum oph_spread spread = stmt->value ? oph_spread_of(stmt->value) : OPH_UNIFORM;
        if (oph_stmt_declares(stmt))
            stmt->var->depth = n_masks;
        if (stmt->kind == OPH_S_LET && !stmt->var->is_mutable)
            raise_to(round, stmt->var, spread);
        else if (stmt->var && stmt->kind != OPH_S_FOR && (spread || n_masks > stmt->var->depth))
            raise_to(round, stmt->var, OPH_VARYING);
        if (stmt->kind == OPH_S_FOR &&
            (spread || oph_spread_of(stmt->end) || oph_spread_of(stmt->step)))
            round->obstacle = "the bounds of a loop in it vary";
        if (stmt->kind == OPH_S_ALLOCATE)
            round->obstacle = "it allocates a tensor";
        int inner = n_masks + (stmt->kind == OPH_S_IF && spread);
        walk(round, stmt->body, inner);
        walk(round, stmt->otherwise, inner);
    }
}

const char *oph_lanes_begin(struct oph_stmt *loop)
{
    if (!oph_is_integer(loop->step, 1))
        return "its step is not 1";
    loop->var->spread = OPH_CONSECUTIVE;
    for (size_t i = 0; i < loop->loop.n_reductions; i++)
        loop->loop.reductions[i].var->spread = OPH_VARYING;
    for (int i = 0; i < MAX_ROUNDS; i++) {
        struct round round = {0};
        walk(&round, loop->body, 0);
        if (round.obstacle || !round.has_changed)
            return round.obstacle;
    }
    return "it is too tangled";
}

static void forget(__attribute__((unused)) void *arg, struct oph_stmt *stmt)
{
    if (stmt->var)
        stmt->var->spread = OPH_UNIFORM;
}

void oph_lanes_end(struct oph_stmt *loop)
{
    oph_stmt_visit(loop, forget, NULL);
}
