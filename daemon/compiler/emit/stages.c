/* Writes a stage as a function for the worker's threads or as a device's kernel, and its call. */
#include "emitter.h"

/* Of one tensor in a thread's stack, or in a work item's own memory. */
#define MAX_THREAD_BYTES 2048
#define MAX_ITEM_BYTES 512
#define FAULT_WORDS 3

struct stage {
    struct oph_emitter *emitter;
    const struct oph_stmt *stmt, *last; /* of the loops that are spread */
    int number;
    uint64_t known;
    bool may_fault, has_slots;
    struct oph_code parameters, arguments;
    struct oph_array **privates;
    struct oph_var **results;
    size_t n_privates, n_results;
};

static int64_t constant_size(const struct oph_array *array)
{
    double size = 1;
    for (int axis = 0; axis < array->rank; axis++)
        size *= oph_is_constant(array->extents[axis]) ? (double)array->extents[axis]->integer : 1e9;
    return size >= 1 && size < 1e9 ? (int64_t)size : INT32_MAX;
}

bool oph_is_small(const struct oph_program *program, const struct oph_array *array)
{
    return constant_size(array) * oph_type_bytes(array->type) <=
           (program->device_kind == OPH_DEVICE_CPU ? MAX_THREAD_BYTES : MAX_ITEM_BYTES);
}

static bool is_on_device(const struct stage *stage)
{
    return stage->emitter->program->device_kind != OPH_DEVICE_CPU;
}

static void take(struct stage *stage, const char *type, const char *name, const char *argument)
{
    oph_code_line(&stage->parameters, "%s%s", type, name);
    oph_code_line(&stage->arguments, "%s", argument);
}

static void take_var(struct stage *stage, struct oph_var *var)
{
    if (var->stamp == stage->known)
        return;
    var->stamp = stage->known;
    /* OpenCL takes no bool as a parameter. */
    enum oph_type type = var->type == OPH_T_BOOL && is_on_device(stage) ? OPH_T_U8 : var->type;
    const char *name = oph_var_name(stage->emitter, var);
    take(stage, oph_pool_format("%s ", oph_value_type(type)), name, name);
}

static void take_extents(struct stage *stage, const struct oph_array *array, int first_axis)
{
    for (int axis = first_axis; axis < array->rank; axis++)
        if (array->extents[axis]->op == OPH_X_VARIABLE)
            take_var(stage, array->extents[axis]->var);
}

static const char *pointer_type(const struct stage *stage, const struct oph_array *array)
{
    return oph_pool_format("%s%s%s *restrict ", is_on_device(stage) ? "OPH_GLOBAL " : "",
                           array->is_written ? "" : "const ", oph_element_type(array->type));
}

static void note_use(void *arg, const struct oph_expr *expr)
{
    struct stage *stage = arg;
    if (expr->op == OPH_X_VARIABLE)
        take_var(stage, expr->var);
    if (expr->op != OPH_X_LOAD || expr->array->stamp == stage->known)
        return;
    const char *name = oph_array_name(stage->emitter, expr->array);
    expr->array->stamp = stage->known;
    take(stage, pointer_type(stage, expr->array), name, name);
    take_extents(stage, expr->array, 1);
}

static void note_private(struct stage *stage, struct oph_array *array)
{
    const char *name = oph_array_name(stage->emitter, array);
    bool is_small = oph_is_small(stage->emitter->program, array);
    array->stamp = stage->known;
    *OPH_APPEND(stage->privates, stage->n_privates) = array;
    take_extents(stage, array, 0);
    stage->may_fault |= !is_small && !is_on_device(stage);
    stage->has_slots |= !is_small && is_on_device(stage);
    if (!is_small && is_on_device(stage))
        take(stage, pointer_type(stage, array), oph_pool_format("%sslots", name), name);
}

static void note_statement(void *arg, struct oph_stmt *stmt)
{
    struct stage *stage = arg;
    stage->may_fault |= stmt->fault != NULL;
    if (oph_stmt_declares(stmt))
        stmt->var->stamp = stage->known;
    if (stmt->kind == OPH_S_SET && stmt->var->stamp != stage->known) {
        *OPH_APPEND(stage->results, stage->n_results) = stmt->var;
        take_var(stage, stmt->var);
    }
    if (stmt->kind == OPH_S_ALLOCATE && stage->stmt->n_spread && stmt->array->stamp != stage->known)
        note_private(stage, stmt->array);
}

static void emit_privates(const struct stage *stage)
{
    struct oph_emitter *emitter = stage->emitter;
    for (size_t i = 0; i < stage->n_privates; i++) {
        struct oph_array *array = stage->privates[i];
        const char *name = oph_array_name(emitter, array), *type = oph_element_type(array->type);
        if (oph_is_small(emitter->program, array)) {
            oph_code_line(emitter->code, "%s %s[%d];", type, name, (int)constant_size(array));
        } else if (is_on_device(stage)) {
            oph_code_line(emitter->code, "%s%s = %sslots + OPH_SLOT * (%s / sizeof(%s));",
                          pointer_type(stage, array), name, name, oph_array_bytes(emitter, array),
                          type);
        } else {
            oph_code_line(emitter->code, "OPH_PRIVATE(%s, %s, %s);", type, name,
                          oph_array_bytes(emitter, array));
            oph_emit_memory_check(emitter, array);
        }
    }
}

static const char *trips_text(const struct stage *stage, const struct oph_stmt *loop)
{
    return oph_scalar(stage->emitter, oph_loop_trips(loop));
}

/* `row` counts the iterations of the loops down to this one. */
static void emit_outer_variables(const struct stage *stage, const struct oph_stmt *loop,
                                 const char **row)
{
    if (loop == stage->last)
        return;
    emit_outer_variables(stage, loop->body, row);
    const char *trips = trips_text(stage, loop);
    const char *trip = loop == stage->stmt->body ? *row : oph_pool_format("%s %% %s", *row, trips);
    oph_code_line(stage->emitter->code, "const i64 %s = %s;",
                  oph_var_name(stage->emitter, loop->var),
                  oph_loop_value(stage->emitter, loop, trip));
    *row = oph_pool_format("%s / %s", *row, trips);
}

/* The iterations of all the spread loops but the last. */
static const char *rows_text(const struct stage *stage)
{
    const char *rows = NULL;
    for (const struct oph_stmt *loop = stage->stmt->body; loop != stage->last; loop = loop->body)
        rows = rows ? oph_pool_format("oph_product(%s, %s)", rows, trips_text(stage, loop))
                    : trips_text(stage, loop);
    return rows ?: "1";
}

static void emit_heading(const struct stage *stage, const char *start, const char *more)
{
    struct oph_code *code = stage->emitter->code;
    if (stage->stmt->spot.line)
        oph_code_line(code, "/* The loop on line %zu. */", stage->stmt->spot.line);
    oph_code_line(code, "%s oph_stage%d(", start, stage->number);
    for (size_t i = 0; i < stage->parameters.count; i++)
        oph_code_line(code, "    %s,", stage->parameters.lines[i]);
    oph_code_line(code, "    %s)", more);
    oph_code_open(code, "%s", "");
}

/* Where a thread has enough whole rows ahead of it. */
static void emit_woven_rows(const struct stage *stage)
{
    struct oph_code *code = stage->emitter->code;
    const struct oph_stmt *rows = stage->stmt->body;
    while (rows->body != stage->last)
        rows = rows->body;
    if (!rows->loop.woven)
        return;
    oph_code_open(code, "if (OPH_TAKES_ROWS(%d, %s - %s))", OPH_STRANDS,
                  oph_scalar_operand(stage->emitter, rows->end),
                  oph_var_name(stage->emitter, rows->var));
    oph_emit_block(stage->emitter, rows->loop.woven);
    oph_code_line(code, "continue;");
    oph_code_close(code, "}");
}

static void emit_thread_function(const struct stage *stage)
{
    struct oph_emitter *emitter = stage->emitter;
    struct oph_code *code = emitter->code;
    emit_heading(stage, "static void", "struct oph_job *job, i64 begin, i64 end");
    emit_privates(stage);
    if (stage->last == stage->stmt->body) {
        oph_emit_loop(emitter, stage->last, "begin", "end - begin");
    } else {
        oph_code_open(code, "OPH_EACH_ROW(%s)", trips_text(stage, stage->last));
        emit_outer_variables(stage, stage->stmt->body, &(const char *){"row"});
        emit_woven_rows(stage);
        oph_emit_loop(emitter, stage->last, "first", "count");
        oph_code_close(code, "}");
    }
    oph_code_close(code, "}\n");

    struct oph_code fields = {0};
    oph_code_open(code, "struct oph_job%d", stage->number);
    oph_code_line(code, "struct oph_job job;");
    for (size_t i = 0; i < stage->parameters.count; i++) {
        oph_code_line(code, "%s;", stage->parameters.lines[i]);
        oph_code_line(&fields, "given->%s, ", stage->arguments.lines[i]);
    }
    oph_code_close(code, "};\n");
    oph_code_line(code, "static void oph_run%d(struct oph_job *job, i64 begin, i64 end)\n{",
                  stage->number);
    oph_code_line(code, "    const struct oph_job%d *given = (void *)job;", stage->number);
    oph_code_line(code, "    oph_stage%d(%sjob, begin, end);\n}\n", stage->number,
                  oph_code_join(&fields, ""));
}

static void emit_thread_call(const struct stage *stage)
{
    struct oph_code *code = stage->emitter->code;
    oph_code_open(code, "%s", "");
    oph_code_line(code, "struct oph_job%d job = {{oph_run%d}, %s};", stage->number, stage->number,
                  oph_code_join(&stage->arguments, ", "));
    oph_code_line(code, "const f64 work = %s;", oph_scalar(stage->emitter, stage->stmt->value));
    oph_code_line(code, "if (oph_spread(ctx, oph_faults, &job.job, %s, %s, work))",
                  rows_text(stage), trips_text(stage, stage->last));
    oph_code_line(code, "    return 1;");
    oph_code_close(code, "}");
}

static void emit_kernel(const struct stage *stage)
{
    struct oph_emitter *emitter = stage->emitter;
    emit_heading(stage, "OPH_KERNEL void", "OPH_LAUNCH_PARAMETERS");
    oph_code_line(emitter->code, "OPH_TAKE_ITEM(column, row);");
    emit_privates(stage);
    if (stage->last) {
        emit_outer_variables(stage, stage->stmt->body, &(const char *){"row"});
        oph_code_line(emitter->code, "const i64 %s = %s;", oph_var_name(emitter, stage->last->var),
                      oph_loop_value(emitter, stage->last, "column"));
    }
    oph_emit_block(emitter, (stage->last ?: stage->stmt)->body);
    for (size_t i = 0; i < stage->n_results; i++) {
        struct oph_var *var = stage->results[i];
        oph_code_line(emitter->code, "OPH_RESULT(%zu, %s) = %s;", i,
                      oph_value_type(var->type == OPH_T_BOOL ? OPH_T_U8 : var->type),
                      oph_var_name(emitter, var));
    }
    oph_code_close(emitter->code, "}\n");
}

static void emit_launch(const struct stage *stage)
{
    struct oph_emitter *emitter = stage->emitter;
    size_t n_words = stage->may_fault || stage->n_results ? FAULT_WORDS + stage->n_results : 0;
    emitter->n_report_words = OPH_MAX(emitter->n_report_words, n_words);
    struct oph_code arguments = {0};
    for (size_t i = 0; i < stage->arguments.count; i++)
        oph_code_line(&arguments, "OPH_ARGUMENT(%s)", stage->arguments.lines[i]);
    oph_code_line(emitter->code, "if (OPH_LAUNCH(\"oph_stage%d\", %s, %s, %s, %zu,", stage->number,
                  stage->last ? rows_text(stage) : "1",
                  stage->last ? trips_text(stage, stage->last) : "1",
                  stage->has_slots ? "slots" : "OPH_NO_LIMIT", n_words);
    oph_code_line(emitter->code, "               %s))", oph_code_join(&arguments, ", "));
    oph_code_line(emitter->code, "    return 1;");
    for (size_t i = 0; i < stage->n_results; i++)
        oph_code_line(emitter->code, "OPH_TAKE_RESULT(%zu, %s);", i,
                      oph_var_name(emitter, stage->results[i]));
}

void oph_emit_stage(struct oph_emitter *emitter, const struct oph_stmt *stmt)
{
    struct stage stage = {emitter, stmt, .number = ++emitter->n_stages, .known = oph_fresh_stamp()};
    stage.last = stmt->n_spread ? stmt->body : NULL;
    for (int i = 1; i < stmt->n_spread; i++)
        stage.last = stage.last->body;
    OPH_EACH (inner, stmt->body)
        oph_stmt_visit(inner, note_statement, &stage);
    OPH_EACH (inner, stmt->body)
        oph_stmt_visit_exprs(inner, note_use, &stage);

    bool has_threads = stage.last && !is_on_device(&stage);
    struct oph_code *host = emitter->code;
    emitter->code = &emitter->stages;
    emitter->place = has_threads ? OPH_IN_THREAD : OPH_IN_DEVICE;
    (has_threads ? emit_thread_function : emit_kernel)(&stage);
    emitter->place = OPH_IN_HOST;
    emitter->code = host;
    (has_threads ? emit_thread_call : emit_launch)(&stage);
}
