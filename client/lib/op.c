/* Binds an op, at first and after each reload, crash, restart and fork. */
#include "op.h"

#include "graph.h"
#include "protocol/scanner.h"
#include "wake.h"

/* How long a call that is about to be refused may spend looking for a newer schema. */
#define SECOND_LOOK_NS (250 * OPH_MS)
/* Each try means that the worker was replaced just as it was handed out. */
#define MAX_WARM_TRIES 100

struct oph_binding *oph_op_binding(oph_op *op)
{
    OPH_HOLD(&op->connection->lock);
    op->binding->refs++;
    return op->binding;
}

void oph_binding_releasep(struct oph_binding **binding)
{
    OPH_HOLD(&(*binding)->session->link->connection->lock);
    oph_binding_unref(*binding);
}

oph_status oph_op_blame(const oph_op *op, const struct oph_binding *binding, oph_status status,
                        oph_error *err)
{
    return oph_error_prefix(err, status, "op \"%s\" (version %s): ", op->name, binding->version);
}

oph_status oph_attrs_copy(const oph_attr *attrs, size_t n_attrs, oph_attr **out_attrs,
                          oph_error *err)
{
    if (n_attrs > OPH_MAX_ATTRS)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "got %zu attributes; the limit is %d",
                             n_attrs, OPH_MAX_ATTRS);
    size_t size = n_attrs * sizeof *attrs, names_size = 0;
    for (size_t i = 0; i < n_attrs; i++) {
        if (!attrs || !attrs[i].name)
            return oph_error_null(err, "an attribute's name");
        OPH_TRY(oph_attr_check(&attrs[i], err));
        size += oph_value_room(attrs[i].type, oph_value_flat_size(attrs[i].type, &attrs[i].value));
        names_size += strlen(attrs[i].name) + 1;
    }
    oph_attr *copy = *out_attrs = n_attrs ? malloc(size + names_size) : NULL;
    if (!copy)
        return n_attrs ? oph_error_no_memory(err) : OPH_OK;
    char *room = (char *)(copy + n_attrs), *name = (char *)copy + size;
    for (size_t i = 0; i < n_attrs; i++) {
        oph_attr_type type = attrs[i].type;
        size_t flat_size = (size_t)(oph_value_flatten(type, &attrs[i].value, room) - room);
        copy[i] = (oph_attr){.name = name, .type = type};
        oph_value_revive(type, room, flat_size, &copy[i].value);
        name = stpcpy(name, attrs[i].name) + 1;
        room += oph_value_room(type, flat_size);
    }
    return OPH_OK;
}

void oph_op_put_variant(struct oph_writer *request, const oph_op *op,
                        const struct oph_binding *stale, const struct oph_variant *variant)
{
    /* Before the first bind there is no schema, and the name has only the modes. */
    static const struct oph_schema none;
    struct oph_variant wanted = variant ? *variant : (struct oph_variant){0};
    wanted.precise = op->precise;
    wanted.deterministic = op->deterministic;
    char name[OPH_VARIANT_NAME_SIZE];
    oph_variant_name(stale ? stale->schema : &none, &wanted, name);
    oph_put_str(request, "variant", stale || *name ? name : NULL);
}

oph_status oph_op_rebind(oph_op *op, const struct oph_binding *stale,
                         const struct oph_variant *variant, struct oph_wait *wait, oph_error *err)
{
    OPH_WRITER(request);
    oph_put_str(&request, "call", "bind");
    oph_put_str(&request, "op", op->name);
    oph_op_put_variant(&request, op, stale, variant);
    if (stale) {
        oph_put_bool(&request, "again", true);
        oph_put_bool(&request, "from_user", !stale->is_bundled);
    }
    pthread_mutex_lock(&op->connection->lock);
    uint64_t n_edits = op->connection->n_edits;
    pthread_mutex_unlock(&op->connection->lock);
    OPH_ANSWER(answer);
    oph_status status = oph_ask(op->connection, &request, -1, wait, &answer, err);
    /* The daemon's own errors name the op already. */
    if (status != OPH_OK)
        return answer.reply.zone ? status : oph_error_prefix(err, status, "op \"%s\": ", op->name);

    OPH_AUTO(oph_binding_free_unbound) struct oph_binding *binding = NULL;
    const msgpack_object *reply = &answer.reply.root;
    status = oph_binding_read(op, reply, &binding, err);
    if (status != OPH_OK)
        return oph_error_prefix(err, status, "op \"%s\" (version %s): ", op->name,
                                oph_get_str(reply, "version"));

    OPH_HOLD(&op->connection->lock);
    OPH_TRY(oph_session_get(&answer, &binding->session, err));
    if (op->binding)
        oph_binding_unref(op->binding);
    binding->refs = 1;
    binding->n_edits = n_edits;
    binding->serial = ++binding->session->n_bindings;
    op->binding = oph_steal(&binding);
    return OPH_OK;
}

oph_status oph_op_refresh(oph_op *op, struct oph_wait *wait, oph_error *err)
{
    OPH_BINDING(binding, op);
    return oph_op_rebind(op, binding, &binding->loaded, wait, err);
}

static oph_status look_again(oph_op *op, uint64_t deadline_ns, oph_error *err)
{
    /* As if the daemon had been away for ever, so that one which is away is not waited for. */
    struct oph_wait wait = {.patience.deadline_ns =
                                OPH_MIN(deadline_ns, oph_now_ns() + SECOND_LOOK_NS),
                            .absent_since_ns = 1};
    return oph_op_refresh(op, &wait, err);
}

static bool has_another_version(oph_op *op, const struct oph_binding *stale)
{
    OPH_BINDING(binding, op);
    return !oph_streq(binding->version, stale->version);
}

oph_status oph_op_reconsider(oph_op *op, const struct oph_binding *refuser, oph_status status,
                             oph_error *err)
{
    oph_error newer;
    oph_status found = look_again(op, OPH_NEVER, &newer);
    /* The version that serves now refuses what was bound, so the old one's reason is moot. */
    if (found == OPH_INVALID_ARGUMENT)
        return oph_error_set(err, found, "%s", newer.message);
    return found == OPH_OK && has_another_version(op, refuser)
               ? OPH_OK
               : oph_op_blame(op, refuser, status, err);
}

bool oph_op_had_moved_on(oph_op *op, struct oph_binding *binding, uint64_t deadline_ns)
{
    pthread_mutex_lock(&op->connection->lock);
    bool doubts = !binding->was_doubted && oph_session_has_moved_on(binding->session);
    binding->was_doubted |= doubts;
    /* A lane tells of a reload only once its running call has ended. */
    doubts |= binding->n_edits != op->connection->n_edits;
    binding->n_edits = op->connection->n_edits;
    pthread_mutex_unlock(&op->connection->lock);
    return OPH_UNLIKELY(doubts) && look_again(op, deadline_ns, NULL) == OPH_OK &&
           has_another_version(op, binding);
}

void oph_op_free(oph_op *op)
{
    if (!op)
        return;
    oph_connection *connection = op->connection;
    pthread_mutex_lock(&connection->lock);
    if (--op->refs) {
        pthread_mutex_unlock(&connection->lock);
        return;
    }
    if (op->awake_for)
        oph_wake_end(op);
    if (op->binding)
        oph_binding_unref(op->binding);
    oph_op_forget_state(op);
    if (op->is_graph)
        oph_graph_release(connection, op->name);
    free(op->attrs);
    free(op->formats);
    free(op->text);
    free(op);
    oph_connection_unref_and_unlock(connection);
}

static oph_status bind_name(oph_connection *connection, const char *name,
                            const oph_bind_options *options, oph_op **out_op, oph_error *err)
{
    oph_op *op = calloc(1, sizeof *op + strlen(name) + 1);
    if (!op)
        return oph_error_no_memory(err);
    stpcpy(op->name, name);
    op->connection = connection;
    op->refs = 1;
    op->n_attrs = options->n_attrs;
    op->is_graph = options->graph;
    op->precise = options->precise;
    op->deterministic = options->deterministic;
    pthread_mutex_lock(&connection->lock);
    connection->refs++;
    pthread_mutex_unlock(&connection->lock);

    oph_status status = options->formats && !(op->formats = strdup(options->formats))
                            ? oph_error_no_memory(err)
                            : oph_attrs_copy(options->attrs, options->n_attrs, &op->attrs, err);
    status = status ?: oph_op_rebind(op, NULL, NULL, NULL, err) ?: oph_op_write_text(op, err);
    for (size_t i = 0; status == OPH_OK && i < op->binding->schema->n_inputs; i++)
        op->mutable_inputs |= (uint64_t)op->binding->schema->tensors[i].mutable << i;
    if (status == OPH_OK)
        *out_op = op;
    else
        oph_op_free(op);
    return status;
}

oph_status oph_bind_with(oph_connection *connection, const oph_bind_options *options,
                         oph_op **out_op, oph_error *err)
{
    if (!connection || !options || !out_op)
        return oph_error_null(err, "the connection, the options or out_op");
    oph_bind_options ours;
    OPH_TRY(oph_options_copy(&ours, sizeof ours, options, err));
    if (ours.graph && (ours.name || ours.id))
        return oph_refuse(err, "a graph is bound without a name or an id");
    if (!ours.graph && !ours.name == !ours.id)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "give an op's name or its id, and not both");
    char name[OPH_MAX_NAME];
    if (ours.graph)
        OPH_TRY(oph_graph_hold(connection, ours.graph, name, err));
    if (!ours.id)
        return bind_name(connection, ours.name ?: name, &ours, out_op, err);
    OPH_WRITER(request);
    oph_put_str(&request, "call", "find");
    oph_put_int(&request, "id", (int64_t)ours.id);
    OPH_ANSWER(answer);
    OPH_TRY(oph_ask(connection, &request, -1, NULL, &answer, err));
    return bind_name(connection, oph_get_str(&answer.reply.root, "op") ?: "", &ours, out_op, err);
}

oph_status oph_bind(oph_connection *connection, const char *name, const oph_attr *attrs,
                    size_t n_attrs, oph_op **out_op, oph_error *err)
{
    if (!connection || !name || !out_op)
        return oph_error_null(err, "the connection, the name or out_op");
    return bind_name(connection, name, OPH_BIND_OPTIONS(.attrs = attrs, .n_attrs = n_attrs), out_op,
                     err);
}

oph_status oph_op_warm_on(oph_op *op, const char *device, oph_error *err)
{
    if (!op)
        return oph_error_null(err, "the op");
    oph_device named = {0};
    if (device)
        OPH_TRY(oph_device_need(device, &named, err));
    for (uint32_t tries = 0; tries < OPH_MAX_VARIANTS + MAX_WARM_TRIES; tries++) {
        OPH_BINDING(binding, op);
        uint32_t count = oph_schema_variant_count(binding->schema);
        struct oph_variant variant = oph_variant_first(binding->schema);
        variant.device = device ? named : binding->device;
        if (device && !(binding->schema->devices & named.device_type))
            return oph_op_blame(op, binding,
                                oph_refuse(err, "it has no implementation for %s",
                                           oph_device_kind_name(named.device_type)),
                                err);
        while (variant.combination < count &&
               oph_binding_has(binding, variant.combination, variant.device))
            variant.combination++;
        if (variant.combination == count && tries)
            break;
        OPH_TRY(oph_op_rebind(
            op, binding, variant.combination < count ? &variant : &binding->loaded, NULL, err));
    }
    return OPH_OK;
}

oph_status oph_op_warm(oph_op *op, oph_error *err)
{
    return oph_op_warm_on(op, NULL, err);
}

size_t oph_op_input_count(oph_op *op)
{
    OPH_HOLD(&op->connection->lock);
    return op->binding->schema->n_inputs;
}

size_t oph_op_output_count(oph_op *op)
{
    OPH_HOLD(&op->connection->lock);
    return op->binding->schema->n_outputs;
}
