/* Writes what a graph asks of its worker: calls of other ops, and the time. */
#include "emitter.h"

#include "protocol/value.h"

static const char *attr_text(oph_attr_type type, const oph_value *value)
{
    size_t size = oph_value_flat_size(type, value);
    unsigned char *flat = oph_pool_alloc(size);
    oph_value_flatten(type, value, (char *)flat);
    char *text = oph_pool_alloc(4 * size + 1);
    for (size_t i = 0; i < size; i++)
        sprintf(text + 4 * i, "\\%03o", flat[i]);
    return oph_pool_format("{\"%s\", %zu}", text, size);
}

/* Whether that statement is the one to learn it from the worker. */
static bool learns_extent(const struct oph_stmt *stmt, size_t index, int axis)
{
    const struct oph_call_item *item = &stmt->call->items[index];
    return stmt->call->schema && index >= stmt->call->n_inputs &&
           item->is_late == (stmt->kind == OPH_S_CALL) && !oph_is_constant(item->extents[axis]);
}

static void emit_tensors(struct oph_emitter *emitter, const struct oph_stmt *stmt, const char *name)
{
    oph_code_open(emitter->code, "struct oph_graph_tensor %s[] =", name);
    for (size_t i = 0; i < stmt->call->n_items; i++) {
        const struct oph_call_item *item = &stmt->call->items[i];
        struct oph_code extents = {0};
        for (int axis = 0; axis < item->rank; axis++) {
            bool is_open =
                learns_extent(stmt, i, axis) || (stmt->kind == OPH_S_INFER && item->is_late &&
                                                 !oph_is_constant(item->extents[axis]));
            oph_code_line(&extents, "%s",
                          is_open ? "-1" : oph_scalar(emitter, item->extents[axis]));
        }
        oph_dtype dtype = oph_type_dtype(item->type);
        bool has_data = stmt->kind == OPH_S_CALL && !item->is_late;
        oph_code_line(emitter->code, "{%zu, {%d, %d, 1}, %d, (i64[]){%s}, (void *)%s, %d},",
                      item->slot, dtype.code, dtype.bits, item->rank,
                      item->rank ? oph_code_join(&extents, ", ") : "0",
                      has_data ? oph_array_name(emitter, item->array) : "0", item->is_late);
    }
    oph_code_close(emitter->code, "};");
}

static void emit_answers(struct oph_emitter *emitter, const struct oph_stmt *stmt,
                         const char *tensors)
{
    for (size_t i = 0; i < stmt->call->n_items; i++) {
        const struct oph_call_item *item = &stmt->call->items[i];
        for (int axis = 0; axis < item->rank; axis++)
            if (learns_extent(stmt, i, axis))
                oph_code_line(emitter->code, "const i64 %s = %s[%zu].shape[%d];",
                              oph_var_name(emitter, item->extents[axis]->var), tensors, i, axis);
        if (stmt->kind == OPH_S_CALL && item->is_late)
            oph_code_line(emitter->code, "%s = %s[%zu].data;",
                          oph_array_declarator(emitter, item->array), tensors, i);
    }
}

void oph_emit_call(struct oph_emitter *emitter, const struct oph_stmt *stmt)
{
    struct oph_code *code = emitter->code, attrs = {0};
    emitter->has_services = true;
    if (stmt->kind == OPH_S_CLOCK) {
        oph_code_line(code, "f64 %s;", oph_var_name(emitter, stmt->var));
        oph_code_line(code, "if (oph_graph_services.read_clock(ctx, &%s))", stmt->var->c_name);
        oph_code_line(code, "    return 1;");
        return;
    }
    const struct oph_call *call = stmt->call;
    const char *tensors = call->n_items ? oph_unique_name(emitter, "tensors") : "NULL";
    if (call->n_items)
        emit_tensors(emitter, stmt, tensors);
    for (size_t i = 0; call->schema && i < call->schema->n_attrs; i++)
        oph_code_line(&attrs, "%s", attr_text(call->schema->attrs[i].type, &call->attrs[i]));
    oph_code_line(code, "if (oph_graph_services.%s(ctx, &(struct oph_graph_call){%s, %zu, %zu,",
                  stmt->kind == OPH_S_CALL ? call->service : "infer", oph_quoted(call->label),
                  call->callee, call->state);
    oph_code_line(code, "        (struct oph_graph_attr[]){%s}, %zu, %s}))",
                  attrs.count ? oph_code_join(&attrs, ", ") : "{0}", call->n_items, tensors);
    oph_code_line(code, "    return 1;");
    emit_answers(emitter, stmt, tensors);
}
