/* Writes statements, alike for the host, its threads and a device. */
#include "emitter.h"
#include "passes/passes.h"

#define MAX_QUOTED_BYTES 160
#define MAX_UNROLLED_COST 256
#define MAX_STORES_IN_A_ROW 24

/* The place, with the line's text, since the caller may not have the file at hand. */
static void list_fault(struct oph_emitter *emitter, struct oph_fault *fault, bool is_index)
{
    struct oph_spot spot = fault->spot;
    const char *line = spot.line_start + strspn(spot.line_start, " \t");
    size_t length = strcspn(line, "\n");
    const char *place =
        oph_pool_format("%s:%zu:%zu", basename(spot.file), spot.line, oph_spot_column(spot));
    oph_code_line(&emitter->faults, "{%s, %s, %s, %s},", oph_quoted(place),
                  oph_quoted(fault->cause),
                  oph_quoted(oph_pool_copy(line, length > MAX_QUOTED_BYTES ? 0 : length)),
                  is_index            ? "OPH_BAD_INDEX"
                  : fault->is_callers ? "OPH_REFUSED"
                                      : "OPH_FAILED");
    fault->number = (int)emitter->faults.count;
}

void oph_emit_fault(struct oph_emitter *emitter, const char *condition, struct oph_fault *fault,
                    const char *index, const struct oph_expr *extent)
{
    if (!fault->number)
        list_fault(emitter, fault, index);
    const char *facts = oph_pool_format("%d, %s, %s", fault->number, index ?: "0",
                                        extent ? oph_scalar(emitter, extent) : "0");
    oph_code_line(emitter->code, "if (OPH_RARELY(%s))", condition);
    if (emitter->place == OPH_IN_HOST)
        oph_code_line(emitter->code, "    return oph_raise(ctx, oph_faults, %s);", facts);
    else if (emitter->place == OPH_IN_THREAD)
        oph_code_line(emitter->code, "    return oph_note_fault(job, begin, %s);", facts);
    else
        oph_code_line(emitter->code, "    OPH_FAULT(%s);", facts);
}

void oph_emit_memory_check(struct oph_emitter *emitter, struct oph_array *array)
{
    const char *condition = oph_pool_format("!%s", oph_array_name(emitter, array));
    if (!array->spot.line || emitter->program->device_kind != OPH_DEVICE_CPU) {
        oph_code_line(emitter->code, "if (%s)", condition);
        oph_code_line(emitter->code, "    return oph_fail(ctx, \"out of memory\");");
        return;
    }
    struct oph_fault fault = {
        array->spot, .cause = oph_pool_format("there is no memory for \"%s\"", array->name)};
    oph_emit_fault(emitter, condition, &fault, NULL, NULL);
}

const char *oph_loop_value(struct oph_emitter *emitter, const struct oph_stmt *loop,
                           const char *iteration)
{
    if (!oph_is_integer(loop->step, 1))
        iteration = oph_pool_format("%s * %s", oph_bracketed(iteration),
                                    oph_scalar_operand(emitter, loop->step));
    return oph_is_integer(loop->begin, 0)
               ? iteration
               : oph_pool_format("%s + %s", oph_scalar_operand(emitter, loop->begin), iteration);
}

/* What it comes to when it is written out. */
static double unrolled_cost(const struct oph_stmt *stmt)
{
    double cost = 1;
    OPH_EACH_EXPR (expr, stmt)
        cost += oph_expr_cost(*expr);
    for (int side = 0; side < 2; side++)
        OPH_EACH (inner, side ? stmt->otherwise : stmt->body)
            cost += unrolled_cost(inner);
    const struct oph_expr *trips = stmt->kind == OPH_S_FOR ? oph_loop_trips(stmt) : oph_index(1);
    return cost * (oph_is_constant(trips) && trips->integer <= OPH_MAX_UNROLLED
                       ? (double)trips->integer
                       : MAX_UNROLLED_COST);
}

static void emit_woven_loop(struct oph_emitter *emitter, const struct oph_stmt *loop,
                            const char *first, const char *count)
{
    const char *name = oph_var_name(emitter, loop->var);
    oph_code_open(emitter->code, "for (i64 %s = %s, remaining = %s; remaining > 0;)", name,
                  first ? oph_loop_value(emitter, loop, first) : oph_scalar(emitter, loop->begin),
                  count ?: oph_scalar(emitter, oph_loop_trips(loop)));
    for (int n_strands = OPH_STRANDS; n_strands; n_strands /= OPH_STRANDS) {
        oph_code_open(emitter->code, "for (; remaining >= %d; remaining -= %d, %s += %d)",
                      n_strands, n_strands, name, n_strands);
        oph_emit_block(emitter, n_strands > 1 ? loop->loop.woven : loop->body);
        oph_code_close(emitter->code, "}");
    }
    oph_code_close(emitter->code, "}");
}

static void emit_scalar_loop(struct oph_emitter *emitter, const struct oph_stmt *loop,
                             const char *first, const char *count)
{
    const char *name = oph_var_name(emitter, loop->var);
    if (!first && unrolled_cost(loop) < MAX_UNROLLED_COST)
        oph_code_line(emitter->code, "OPH_UNROLL");
    if (!first && oph_is_integer(loop->step, 1)) {
        oph_code_open(emitter->code, "for (i64 %s = %s; %s < %s; %s++)", name,
                      oph_scalar(emitter, loop->begin), name,
                      oph_scalar_operand(emitter, loop->end), name);
    } else {
        oph_code_open(emitter->code, "for (i64 trip = %s, trips = %s; trip < trips; trip++)",
                      first ?: "0",
                      first ? oph_pool_format("trip + %s", oph_bracketed(count))
                            : oph_scalar(emitter, oph_loop_trips(loop)));
        oph_code_line(emitter->code, "const i64 %s = %s;", name,
                      oph_loop_value(emitter, loop, "trip"));
    }
    oph_emit_block(emitter, loop->body);
    oph_code_close(emitter->code, "}");
}

void oph_emit_loop(struct oph_emitter *emitter, const struct oph_stmt *loop, const char *first,
                   const char *count)
{
    const struct oph_stmt *outer = emitter->loop;
    emitter->loop = loop;
    (loop->loop.is_vector ? oph_emit_vector_loop
     : loop->loop.woven   ? emit_woven_loop
                          : emit_scalar_loop)(emitter, loop, first, count);
    emitter->loop = outer;
}

static void emit_if(struct oph_emitter *emitter, const struct oph_stmt *stmt)
{
    const char *condition = oph_scalar(emitter, stmt->value);
    bool is_usual = stmt->has_fallback || stmt->ends_loop;
    oph_code_open(emitter->code, is_usual ? "if (OPH_USUALLY(%s))" : "if (%s)", condition);
    oph_emit_block(emitter, stmt->body);
    if (stmt->otherwise) {
        emitter->code->indent--;
        oph_code_open(emitter->code, "} else");
        oph_emit_block(emitter, stmt->otherwise);
    }
    oph_code_close(emitter->code, stmt->ends_loop ? "} else break;" : "}");
}

static void emit_store(struct oph_emitter *emitter, const struct oph_stmt *stmt)
{
    const char *value = oph_scalar(emitter, stmt->value);
    oph_code_line(emitter->code,
                  stmt->target->type == OPH_T_F16 ? "%s[%s] = oph_pack_half(%s);" : "%s[%s] = %s;",
                  oph_array_name(emitter, stmt->target->array),
                  oph_offset(emitter, stmt->target, oph_scalar), value);
}

static void emit_statement(struct oph_emitter *emitter, const struct oph_stmt *stmt)
{
    struct oph_code *code = emitter->code;
    bool has_var = stmt->kind <= OPH_S_SET || stmt->kind == OPH_S_INDEX;
    const char *name = has_var ? oph_var_name(emitter, stmt->var) : NULL;
    switch (stmt->kind) {
    case OPH_S_LET:
        oph_code_line(code, "%s%s %s = %s;", stmt->var->is_mutable ? "" : "const ",
                      oph_value_type(stmt->var->type), name, oph_scalar(emitter, stmt->value));
        break;
    case OPH_S_SET:
        oph_code_line(code, "%s = %s;", name, oph_scalar(emitter, stmt->value));
        break;
    case OPH_S_STORE:
        emit_store(emitter, stmt);
        break;
    case OPH_S_INDEX:
        oph_code_line(code, "i64 %s = %s;", name, oph_scalar(emitter, stmt->value));
        oph_emit_fault(
            emitter, oph_pool_format("!oph_wrap(&%s, %s)", name, oph_scalar(emitter, stmt->extent)),
            stmt->fault, name, stmt->extent);
        break;
    case OPH_S_CHECK:
        oph_emit_fault(emitter, oph_scalar(emitter, oph_unary(OPH_X_NOT, stmt->value)), stmt->fault,
                       NULL, NULL);
        break;
    case OPH_S_PREFETCH:
        oph_code_line(code, "v_prefetch(%s + %s);", oph_array_name(emitter, stmt->value->array),
                      oph_bracketed(oph_offset(emitter, stmt->value, oph_scalar)));
        break;
    case OPH_S_IF:
        emit_if(emitter, stmt);
        break;
    case OPH_S_FOR:
        oph_emit_loop(emitter, stmt, NULL, NULL);
        break;
    case OPH_S_STAGE:
        oph_emit_stage(emitter, stmt);
        break;
    case OPH_S_INFER:
    case OPH_S_CALL:
    case OPH_S_CLOCK:
        oph_emit_call(emitter, stmt);
        break;
    case OPH_S_PHASE:
        emitter->phase++;
        oph_emit_memory(emitter);
        break;
    default: /* memory is taken at the start of a phase */
        break;
    }
}

void oph_emit_block(struct oph_emitter *emitter, const struct oph_stmt *list)
{
    size_t count = 0;
    OPH_EACH (stmt, list) {
        if (!emitter->vector_loop || !oph_emit_vector_statement(emitter, stmt))
            emit_statement(emitter, stmt);
        if (stmt->kind == OPH_S_STORE && ++count % MAX_STORES_IN_A_ROW == 0 &&
            emitter->place != OPH_IN_DEVICE)
            oph_code_line(emitter->code, "OPH_CUT;");
    }
}
