/* A name that is set before a loop, and is only scratch inside it, would tie its iterations
 * together. This gives the loop a variable of its own. */
#include "passes.h"

/* Statements that may be searched in all, which keeps the time linear. */
#define BUDGET 2000000

enum use {
    UNUSED,
    READ,
    OVERWRITTEN
};

/* A statement, and those that it is in. */
struct path {
    struct oph_stmt *stmt;
    const struct path *outer;
};

struct search {
    long budget;
    const struct path *path;
    uint64_t seen;
    struct oph_var **renamed;
    size_t n_renamed;
};

/* What may happen first to the variable's value. */
static enum use first_use(struct search *search, const struct oph_stmt *list,
                          const struct oph_var *var)
{
    OPH_EACH (stmt, list) {
        if (--search->budget < 0)
            return READ;
        OPH_EACH_EXPR (expr, stmt)
            if (!(*expr)->is_stable && oph_expr_contains(*expr, var->expr))
                return READ;
        if (stmt->var == var)
            return OVERWRITTEN;
        enum use yes = first_use(search, stmt->body, var);
        enum use no = first_use(search, stmt->otherwise, var);
        if (yes == READ || no == READ)
            return READ;
        if (yes == OVERWRITTEN && no == OVERWRITTEN)
            return OVERWRITTEN;
    }
    return UNUSED;
}

static bool is_needed(struct search *search, const struct oph_var *var)
{
    for (const struct path *path = search->path; path; path = path->outer) {
        if (path->stmt->kind == OPH_S_FOR && first_use(search, path->stmt->body, var) == READ)
            return true;
        enum use use = first_use(search, path->stmt->next, var);
        if (use != UNUSED)
            return use == READ;
    }
    return false;
}

static void consider(void *arg, struct oph_stmt *stmt)
{
    struct search *search = arg;
    struct oph_var *var = stmt->var;
    if (!var || var->stamp == search->seen)
        return;
    var->stamp = search->seen;
    if (stmt->kind == OPH_S_SET && !is_needed(search, var)) {
        var->replacement = oph_var_new(var->name, var->type, true, var->magnitude)->expr;
        *OPH_APPEND(search->renamed, search->n_renamed) = var;
    }
}

static void localize_in(struct search *search, struct oph_stmt *loop)
{
    search->seen = oph_fresh_stamp();
    search->n_renamed = 0;
    oph_stmt_visit(loop, consider, search);
    if (search->n_renamed)
        oph_stmt_replace(loop, NULL, NULL);
    for (size_t i = 0; i < search->n_renamed; i++) {
        struct oph_var *own = oph_steal(&search->renamed[i]->replacement)->var;
        oph_stmts_insert(&loop->body,
                         OPH_STMT(LET, .var = own, .value = oph_constant(own->type, 0)));
    }
}

static void walk(struct search *search, struct oph_stmt *list, const struct path *outer)
{
    OPH_EACH (stmt, list) {
        struct path path = {stmt, outer};
        walk(search, stmt->body, &path);
        walk(search, stmt->otherwise, &path);
        search->path = &path;
        if (stmt->kind == OPH_S_FOR)
            localize_in(search, stmt);
    }
    search->path = NULL;
}

void oph_pass_localize(struct oph_program *program)
{
    walk(&(struct search){.budget = BUDGET}, program->body, NULL);
}
