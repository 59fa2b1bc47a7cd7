/* Writes the op's function, and puts the files together. */
#include "emitter.h"
#include "graph.h"

static const char *signature_text(const struct oph_program *program)
{
    struct oph_code inputs = {0};
    for (size_t i = 0; i < program->n_arrays && program->arrays[i]->role == OPH_INPUT; i++)
        oph_code_line(&inputs, "%s: %s of rank %d", program->arrays[i]->name,
                      oph_type_name(program->arrays[i]->type), program->arrays[i]->rank);
    return oph_code_join(&inputs, ", ");
}

static void emit_notes(struct oph_code *code, const struct oph_program *program)
{
    oph_code_line(code, "/* %s(%s), for %s%s.", program->name, signature_text(program),
                  oph_device_kind_name(program->device_kind), program->precise ? ", precise" : "");
    if (program->n_notes)
        oph_code_line(code, " *");
    for (size_t i = 0; i < program->n_notes; i++)
        oph_code_line(code, " * %s", program->notes[i]);
    oph_code_line(code, " */");
}

static void emit_heading(struct oph_emitter *emitter, struct oph_code *code, const char *symbol)
{
    const struct oph_program *program = emitter->program;
    struct oph_code parameters = {0};
    oph_code_line(&parameters, "oph_context *ctx");
    for (size_t i = 0; i < program->n_arrays && program->arrays[i]->role != OPH_TEMPORARY; i++)
        oph_code_line(&parameters, "%soph_tensor *%stensor",
                      program->arrays[i]->is_written ? "" : "const ",
                      oph_array_name(emitter, program->arrays[i]));
    for (size_t i = 0; i < program->n_attrs; i++) {
        enum oph_type type = program->attrs[i]->type;
        oph_code_line(&parameters, "%s %s", type == OPH_T_I64 ? "int64_t" : oph_value_type(type),
                      oph_var_name(emitter, program->attrs[i]));
    }
    oph_code_line(code, "int %s(\n    %s)\n{", symbol, oph_code_join(&parameters, ",\n    "));
}

const char *oph_array_declarator(struct oph_emitter *emitter, struct oph_array *array)
{
    const char *name = oph_array_name(emitter, array);
    return emitter->program->device_kind != OPH_DEVICE_CPU
               ? oph_pool_format("void *%s", name)
               : oph_pool_format("%s%s *restrict %s", array->is_written ? "" : "const ",
                                 oph_element_type(array->type), name);
}

/* The code's safety rests on the tensors being what it was made for, so it takes nobody's word. */
static void emit_tensors(struct oph_emitter *emitter, enum oph_array_role role)
{
    const struct oph_program *program = emitter->program;
    for (size_t i = 0; i < program->n_arrays; i++) {
        struct oph_array *array = program->arrays[i];
        if (array->role != role || oph_array_is_late(array))
            continue;
        const char *name = oph_array_name(emitter, array);
        struct oph_code extents = {0};
        for (int axis = 0; role == OPH_OUTPUT && axis < array->rank; axis++)
            oph_code_line(&extents, "%s", oph_scalar(emitter, array->extents[axis]));
        oph_dtype dtype = oph_type_dtype(array->type);
        oph_code_line(emitter->code, "if (oph_misfits(ctx, %s, %stensor, %d, %d, %d, %s))",
                      oph_quoted(array->name), name, dtype.code, dtype.bits, array->rank,
                      extents.count ? oph_pool_format("(i64[]){%s}", oph_code_join(&extents, ", "))
                                    : "NULL");
        oph_code_line(emitter->code, "    return 1;");
        oph_code_line(emitter->code, "%s = %stensor->data;", oph_array_declarator(emitter, array),
                      name);
        for (int axis = 0; role == OPH_INPUT && axis < array->rank; axis++)
            oph_code_line(emitter->code, "const i64 %s = %stensor->shape[%d];",
                          oph_var_name(emitter, array->extents[axis]->var), name, axis);
    }
}

/* Marks the temporaries that the host allocates whole, and those that it has slots for. */
static void find_temporaries(const struct oph_program *program, const struct oph_stmt *list,
                             bool is_spread, uint64_t whole, uint64_t slotted)
{
    OPH_EACH (stmt, list) {
        struct oph_array *array = stmt->kind == OPH_S_ALLOCATE ? stmt->array : NULL;
        if (array && array->role == OPH_TEMPORARY && !is_spread && array->stamp != slotted)
            array->stamp = whole;
        else if (array && is_spread && program->device_kind != OPH_DEVICE_CPU &&
                 !oph_is_small(program, array))
            array->stamp = slotted;
        find_temporaries(program, stmt->body, is_spread || stmt->n_spread, whole, slotted);
        find_temporaries(program, stmt->otherwise, is_spread, whole, slotted);
    }
}

static bool is_due(const struct oph_emitter *emitter, const struct oph_array *array)
{
    return !array->is_from_worker && oph_array_phase(array) == emitter->phase;
}

/* A later phase may lower the number of slots, which leaves earlier arrays some to spare. */
static void emit_slots(struct oph_emitter *emitter)
{
    const struct oph_program *program = emitter->program;
    for (size_t i = 0; i < program->n_arrays; i++) {
        if (program->arrays[i]->stamp != emitter->slotted || !is_due(emitter, program->arrays[i]))
            continue;
        oph_code_line(emitter->code, "%sslots = oph_slots(%s, %s);",
                      emitter->has_slots ? "" : "i64 ",
                      emitter->has_slots ? "slots" : "OPH_NO_LIMIT",
                      oph_array_bytes(emitter, program->arrays[i]));
        emitter->has_slots = true;
    }
}

void oph_emit_memory(struct oph_emitter *emitter)
{
    const struct oph_program *program = emitter->program;
    emit_slots(emitter);
    for (size_t i = 0; i < program->n_arrays; i++) {
        struct oph_array *array = program->arrays[i];
        bool is_slotted = array->stamp == emitter->slotted;
        bool is_result = array->role == OPH_OUTPUT && emitter->phase;
        if ((array->stamp != emitter->whole && !is_slotted && !is_result) ||
            !is_due(emitter, array))
            continue;
        const char *declarator = oph_array_declarator(emitter, array);
        if (is_result)
            oph_code_line(emitter->code, "%s = oph_graph_services.place(ctx, %stensor, %s);",
                          declarator, array->c_name, oph_array_bytes(emitter, array));
        else
            oph_code_line(emitter->code, "%s = oph_%sscratch(ctx, %s%s);", declarator,
                          program->device_kind == OPH_DEVICE_CPU ? "" : "device_",
                          is_slotted ? "slots * " : "", oph_array_bytes(emitter, array));
        oph_emit_memory_check(emitter, array);
    }
}

static void emit_inference(struct oph_emitter *emitter)
{
    const struct oph_program *program = emitter->program;
    struct oph_code heading = {0};
    emit_heading(emitter, &heading, OPH_GRAPH_INFER_SYMBOL);
    emitter->code->indent--;
    oph_code_append(emitter->code, &heading);
    emitter->code->indent++;
    emit_tensors(emitter, OPH_INPUT);
    oph_emit_block(emitter, program->prologue);
    for (size_t i = 0; i < program->n_arrays; i++) {
        struct oph_array *array = program->arrays[i];
        for (int axis = 0; array->role == OPH_OUTPUT && axis < array->rank; axis++)
            if (!oph_expr_phase(array->extents[axis]))
                oph_code_line(emitter->code, "%stensor->shape[%d] = %s;",
                              oph_array_name(emitter, array), axis,
                              oph_scalar(emitter, array->extents[axis]));
    }
    oph_code_line(emitter->code, "return 0;\n}\n");
}

static const char *device_text(const struct oph_emitter *emitter)
{
    if (emitter->program->device_kind == OPH_DEVICE_CPU || !emitter->n_stages)
        return NULL;
    return oph_pool_format("#include <ophost/kernel/device.h>\n\n%s",
                           oph_code_join(&emitter->stages, "\n"));
}

struct oph_generated oph_emit(const struct oph_program *program)
{
    struct oph_code file = {0}, heading = {0}, body = {.indent = 1};
    struct oph_emitter emitter = {program, .code = &body};
    emit_heading(&emitter, &heading, OPH_KERNEL_SYMBOL);
    emit_tensors(&emitter, OPH_INPUT);
    oph_emit_block(&emitter, program->prologue);
    emit_tensors(&emitter, OPH_OUTPUT);
    emitter.whole = oph_fresh_stamp();
    emitter.slotted = oph_fresh_stamp();
    find_temporaries(program, program->body, false, emitter.whole, emitter.slotted);
    oph_emit_memory(&emitter);
    oph_code_line(&body, "%s", "");
    oph_emit_block(&emitter, program->body);
    oph_code_line(&body, "return 0;\n}\n");
    if (program->infers)
        emit_inference(&emitter);
    oph_forget_names(&emitter);

    emit_notes(&file, program);
    oph_code_line(&file, "#include <ophost/kernel/host.h>%s\n",
                  emitter.has_vectors ? "\n#include <ophost/kernel/lanes.h>" : "");
    if (emitter.has_services)
        oph_code_line(&file, "#include <ophost/kernel/graph.h>\n\n"
                             "struct oph_graph_services oph_graph_services;\n");
    oph_code_open(&file, "static const struct oph_fault oph_faults[] =");
    oph_code_line(&file, "{0},");
    oph_code_append(&file, &emitter.faults);
    oph_code_close(&file, "};\n");
    const char *device = device_text(&emitter);
    if (device)
        oph_code_line(&heading, "    OPH_REPORT(%zu);", emitter.n_report_words);
    else
        oph_code_append(&file, &emitter.stages);
    oph_code_append(&file, &heading);
    oph_code_append(&file, &body);
    return (struct oph_generated){oph_code_join(&file, "\n"), device};
}
