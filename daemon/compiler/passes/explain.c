/* Words what the other passes decided. */
#include "passes.h"

struct explainer {
    struct oph_program *program;
    size_t last_checked_line;
};

static void note(struct oph_program *program, size_t line, const char *text)
{
    *OPH_APPEND(program->notes, program->n_notes) = oph_pool_format("line %zu: %s", line, text);
}

static const char *verdict(const struct oph_program *program, const struct oph_stmt *stmt,
                           bool is_in_stage)
{
    const struct oph_loop *loop = &stmt->loop;
    if (loop->dependence)
        return oph_pool_format("serial, since %s", loop->dependence);
    const char *text = loop->is_spread ? program->device_kind == OPH_DEVICE_CPU
                                             ? "parallel, over threads"
                                             : "parallel, over work items"
                       : is_in_stage   ? "independent, but an outer loop is spread already"
                       : loop->n_reductions && !oph_is_integer(stmt->step, 1)
                           ? "independent, but a reduction is spread only with a step of 1"
                           : "independent, but too short to spread";
    for (size_t i = 0; i < loop->n_reductions; i++)
        text =
            oph_pool_format("%s%s%s", text, i ? ", " : "; reduces ", loop->reductions[i].var->name);
    return loop->is_vector    ? oph_pool_format("%s; vector code", text)
           : loop->not_vector ? oph_pool_format("%s; scalar, since %s", text, loop->not_vector)
                              : text;
}

static void explain(struct explainer *explainer, const struct oph_stmt *list, bool is_in_stage,
                    bool is_in_loop)
{
    struct oph_program *program = explainer->program;
    OPH_EACH (stmt, list) {
        size_t line = stmt->spot.line;
        if (stmt->kind == OPH_S_FOR && line)
            note(program, line,
                 oph_pool_format("for %s: %s", stmt->var->name,
                                 verdict(program, stmt, is_in_stage)));
        if (stmt->has_fallback && line)
            note(program, line,
                 "indices are tested once, before the loop; if that fails, a serial copy checks "
                 "each");
        if (stmt->kind == OPH_S_INDEX && is_in_loop && line != explainer->last_checked_line)
            note(program, explainer->last_checked_line = line,
                 oph_pool_format("the index for %s is checked each time", stmt->fault->cause));
        explain(explainer, stmt->body, is_in_stage || stmt->n_spread,
                is_in_loop || stmt->kind == OPH_S_FOR);
        if (!stmt->has_fallback)
            explain(explainer, stmt->otherwise, is_in_stage, is_in_loop);
    }
}

void oph_pass_explain(struct oph_program *program)
{
    explain(&(struct explainer){.program = program}, program->body, false, false);
}
