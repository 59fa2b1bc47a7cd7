/* Writes a loop whose neighbouring iterations are the lanes of vectors. A condition that differs
 * between lanes narrows the set that runs. What is the same in all lanes stays scalar, and is safe
 * under such a condition since that is skipped when no lane runs. */
#include "emitter.h"
#include "passes/lanes.h"
#include "passes/passes.h"

/* A light body waits for its reduction's last result, unless it has several under way. */
#define LIGHT_COST 16

static const struct oph_reduction *reduction_of(const struct oph_stmt *loop,
                                                const struct oph_var *var)
{
    for (size_t i = 0; !loop->loop.dependence && i < loop->loop.n_reductions; i++)
        if (loop->loop.reductions[i].var == var)
            return &loop->loop.reductions[i];
    return NULL;
}

/* What a reduction may do in its own way: keep more digits, and fuse a product. */
static const char *reduced_text(struct oph_emitter *emitter, const struct oph_stmt *set)
{
    const struct oph_expr *value = set->value;
    if (value->op != OPH_X_ADD || !oph_type_is_float(value->type) ||
        !reduction_of(emitter->loop, set->var))
        return oph_vector(emitter, value);
    int side = value->operands[0] == set->var->expr;
    const struct oph_expr *term = value->operands[side];
    const char *rest = oph_vector(emitter, value->operands[!side]);
    if (value->type == OPH_T_F16 && emitter->loop != emitter->vector_loop)
        return oph_vector(emitter, value);
    if (term->op != OPH_X_MULTIPLY || oph_spread_of(term) == OPH_UNIFORM)
        return oph_pool_format("%s + %s", oph_bracketed(rest),
                               oph_bracketed(oph_vector(emitter, term)));
    const char *first = oph_vector(emitter, term->operands[0]);
    return oph_pool_format("v_%s_fma(%s, %s, %s)", oph_value_type(value->type), first,
                           oph_vector(emitter, term->operands[1]), rest);
}

static void emit_set(struct oph_emitter *emitter, const struct oph_stmt *set)
{
    const char *name = oph_var_name(emitter, set->var), *value = reduced_text(emitter, set);
    if (set->var->depth == emitter->n_masks && !reduction_of(emitter->vector_loop, set->var))
        oph_code_line(emitter->code, "%s = %s;", name, value);
    else
        oph_code_line(emitter->code, "%s = v_where(%s, %s, %s);", name, emitter->on, value, name);
}

static void emit_store(struct oph_emitter *emitter, const struct oph_stmt *store)
{
    const char *value = oph_vector(emitter, store->value);
    if (store->value->type == OPH_T_BOOL)
        value = oph_pool_format("v_convert(u8v, -%s)", oph_bracketed(value));
    if (store->value->type == OPH_T_F16)
        value = oph_pool_format("v_pack_half(%s)", value);
    oph_code_line(emitter->code, "%s;", oph_vector_access(emitter, store->target, value));
}

static void emit_index(struct oph_emitter *emitter, const struct oph_stmt *index)
{
    const char *name = oph_var_name(emitter, index->var),
               *extent = oph_scalar(emitter, index->extent);
    const char *wrong = oph_pool_format("%s & v_outside(%s, %s)", emitter->on, name, extent);
    oph_code_line(emitter->code, "i64v %s = %s;", name, oph_vector(emitter, index->value));
    oph_emit_fault(emitter, wrong, index->fault, oph_pool_format("%s[v_first(%s)]", name, wrong),
                   index->extent);
    oph_code_line(emitter->code, "%s = v_wrap(%s, %s);", name, name, extent);
}

static void emit_if(struct oph_emitter *emitter, const struct oph_stmt *stmt)
{
    const char *outer = emitter->on, *sets[] = {oph_unique_name(emitter, "on"), NULL};
    oph_code_line(emitter->code, "const u32 %s = %s & v_bits(%s);", sets[0], outer,
                  oph_vector(emitter, stmt->value));
    if (stmt->otherwise)
        oph_code_line(emitter->code, "const u32 %s = %s & ~%s;",
                      sets[1] = oph_unique_name(emitter, "on"), outer, sets[0]);
    emitter->n_masks++;
    for (int i = 0; i < 2 && sets[i]; i++) {
        oph_code_open(emitter->code, "if (%s)", emitter->on = sets[i]);
        oph_emit_block(emitter, i ? stmt->otherwise : stmt->body);
        oph_code_close(emitter->code, stmt->ends_loop ? "} else break;" : "}");
    }
    emitter->n_masks--;
    emitter->on = outer;
}

bool oph_emit_vector_statement(struct oph_emitter *emitter, const struct oph_stmt *stmt)
{
    if (stmt->kind == OPH_S_FOR || stmt->kind == OPH_S_PREFETCH ||
        (stmt->kind <= OPH_S_SET || stmt->kind == OPH_S_INDEX
             ? stmt->var->spread != OPH_VARYING
             : stmt->kind != OPH_S_STORE && oph_spread_of(stmt->value) == OPH_UNIFORM))
        return false;
    if (stmt->kind == OPH_S_LET)
        oph_code_line(emitter->code, "%s%s %s = %s;", stmt->var->is_mutable ? "" : "const ",
                      oph_vector_type(emitter, stmt->var->type), oph_var_name(emitter, stmt->var),
                      oph_vector(emitter, stmt->value));
    else if (stmt->kind == OPH_S_CHECK)
        oph_emit_fault(
            emitter,
            oph_pool_format("%s & ~v_bits(%s)", emitter->on, oph_vector(emitter, stmt->value)),
            stmt->fault, NULL, NULL);
    else
        (stmt->kind == OPH_S_SET     ? emit_set
         : stmt->kind == OPH_S_STORE ? emit_store
         : stmt->kind == OPH_S_INDEX ? emit_index
                                     : emit_if)(emitter, stmt);
    return true;
}

static int ways_of(const struct oph_stmt *loop)
{
    double cost = 0;
    OPH_EACH (stmt, loop->body) {
        cost += stmt->body || loop->loop.has_one_way ? LIGHT_COST : 0;
        OPH_EACH_EXPR (expr, stmt)
            cost += oph_expr_cost(*expr);
    }
    return loop->loop.n_reductions && cost < LIGHT_COST ? 4 : 1;
}

/* Gives each reduction its lanes, and writes how they begin and how they come together again. */
static void split_reductions(struct oph_emitter *emitter, const struct oph_stmt *loop, int n_ways,
                             struct oph_code *before, struct oph_code *after)
{
    for (size_t i = 0; i < loop->loop.n_reductions; i++) {
        struct oph_reduction reduction = loop->loop.reductions[i];
        struct oph_var *var = reduction.var;
        const char *lanes = oph_unique_name(emitter, oph_pool_format("%s_lanes", var->name));
        oph_code_line(before, "V_ACCUMULATORS(%s, %d, %s);", lanes, n_ways,
                      oph_vector(emitter, oph_first_value(reduction)));
        /* The fold's two operands, under the names that its macro gives them. */
        enum oph_type type = var->type == OPH_T_F16 ? OPH_T_F32 : var->type;
        struct oph_var *sides[2];
        for (int k = 0; k < 2; k++) {
            sides[k] = oph_var_new("", type, false, var->magnitude);
            sides[k]->c_name = k ? "right" : "left";
            sides[k]->spread = OPH_VARYING;
        }
        struct oph_var *folded = oph_var_new("", var->type, false, var->magnitude);
        folded->c_name = oph_pool_format(
            "v_fold(%s, %s)%s", lanes,
            oph_vector(emitter, oph_binary(reduction.op, sides[0]->expr, sides[1]->expr)),
            type == OPH_T_BOOL ? " != 0" : "");
        oph_code_line(after, "%s = %s;", oph_var_name(emitter, var),
                      oph_scalar(emitter, oph_binary(reduction.op, var->expr, folded->expr)));
        var->c_name = oph_pool_format("%s[way]", lanes);
    }
}

void oph_emit_vector_loop(struct oph_emitter *emitter, const struct oph_stmt *loop,
                          const char *first, const char *count)
{
    struct oph_code *code = emitter->code, inner = {0}, after = {0};
    const char **names = oph_pool_alloc(loop->loop.n_reductions * sizeof *names);
    for (size_t i = 0; i < loop->loop.n_reductions; i++)
        names[i] = oph_var_name(emitter, loop->loop.reductions[i].var);
    int n_ways = ways_of(loop);
    emitter->is_wide = false;
    split_reductions(emitter, loop, n_ways, &inner, &after);
    oph_code_open(&inner, "V_FOR(%s, %s, %s, %d,", oph_var_name(emitter, loop->var),
                  first ? oph_loop_value(emitter, loop, first) : oph_scalar(emitter, loop->begin),
                  count ?: oph_scalar(emitter, oph_loop_trips(loop)), n_ways);
    oph_lanes_begin((struct oph_stmt *)loop);
    emitter->code = &inner;
    emitter->has_vectors = true;
    emitter->vector_loop = loop;
    emitter->on = "on";
    oph_emit_block(emitter, loop->body);
    emitter->vector_loop = NULL;
    emitter->code = code;
    oph_lanes_end((struct oph_stmt *)loop);
    oph_code_close(&inner, "});");
    for (size_t i = 0; i < loop->loop.n_reductions; i++)
        loop->loop.reductions[i].var->c_name = names[i];

    oph_code_open(code, "%s", "");
    oph_code_line(code, "V_LANES_OF(%d);", emitter->is_wide ? 64 : 32);
    oph_code_append(code, &inner);
    oph_code_append(code, &after);
    oph_code_close(code, "}");
}
