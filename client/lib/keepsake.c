/* Writes the file of protocol/saved_call.h. All is copied, since a wild op can spoil any input. */
#include "keepsake.h"

#include "gpu.h"
#include "layout.h"
#include "protocol/saved_call.h"

#include <errno.h>
#include <fcntl.h>

/* Of one connection, so that an op which fails in every call does not fill the disk. */
#define MAX_FILES 100

struct oph_keepsake {
    oph_connection *connection;
    struct oph_writer frame;
    char *parts;
    size_t size_bytes;
    oph_error failure; /* of the copy */
};

static oph_status add_part(struct oph_keepsake *keepsake, size_t size_bytes, char **out_part)
{
    char *parts = realloc(keepsake->parts, keepsake->size_bytes + size_bytes + 1);
    if (!parts)
        return oph_error_no_memory(&keepsake->failure);
    keepsake->parts = parts;
    *out_part = parts + keepsake->size_bytes;
    keepsake->size_bytes += size_bytes;
    oph_put_int(&keepsake->frame, "size", (int64_t)size_bytes);
    return OPH_OK;
}

static oph_status put_attrs(struct oph_keepsake *keepsake, const char *key, const oph_attr *attrs,
                            size_t count)
{
    oph_put_array(&keepsake->frame, key);
    for (const oph_attr *attr = attrs; count--; attr++) {
        char *part;
        oph_put_map(&keepsake->frame, NULL);
        oph_put_str(&keepsake->frame, "name", attr->name);
        oph_put_int(&keepsake->frame, "type", attr->type);
        OPH_TRY(add_part(keepsake, oph_value_flat_size(attr->type, &attr->value), &part));
        oph_value_flatten(attr->type, &attr->value, part);
        oph_put_end(&keepsake->frame);
    }
    oph_put_end(&keepsake->frame);
    return OPH_OK;
}

static void put_numbers(struct oph_writer *frame, const char *key, const int64_t *numbers,
                        int32_t count)
{
    oph_put_array(frame, key);
    for (int32_t i = 0; i < count; i++)
        oph_put_int(frame, NULL, numbers[i]);
    oph_put_end(frame);
}

static void put_type(struct oph_writer *frame, const oph_tensor *tensor)
{
    oph_put_str(frame, "dtype", oph_dtype_name(tensor->dtype));
    if (tensor->ndim >= 0 && tensor->ndim <= OPH_MAX_RANK)
        put_numbers(frame, "shape", tensor->shape, tensor->ndim);
}

static bool is_shared_view(oph_connection *connection, const oph_tensor *tensor)
{
    if (oph_is_on_gpu(tensor) || oph_layout_is_dense(tensor))
        return false;
    struct oph_span span = oph_layout_span(tensor);
    OPH_HOLD(&connection->lock);
    return oph_heap_find(&connection->heap, span.start, span.size_bytes);
}

static oph_status put_data(struct oph_keepsake *keepsake, const oph_tensor *tensor,
                           bool sees_strides, void *stream)
{
    size_t size = oph_tensor_size_bytes(tensor);
    char *part;
    put_type(&keepsake->frame, tensor);
    if (size && sees_strides && is_shared_view(keepsake->connection, tensor)) {
        struct oph_span span = oph_layout_span(tensor);
        put_numbers(&keepsake->frame, "strides", tensor->strides, tensor->ndim);
        OPH_TRY(add_part(keepsake, span.size_bytes, &part));
        memcpy(part, span.start, span.size_bytes);
        return OPH_OK;
    }
    OPH_TRY(add_part(keepsake, size, &part));
    oph_tensor copy = oph_tensor_wrap(part, tensor->dtype, tensor->ndim, tensor->shape);
    if (oph_is_on_gpu(tensor))
        return oph_tensor_copy(keepsake->connection, &copy, tensor, stream, &keepsake->failure);
    if (size)
        oph_layout_copy(tensor, part, size, false, false);
    return OPH_OK;
}

/* `input` is NULL for an output, of which only the type counts. */
static oph_status put_tensor(struct oph_keepsake *keepsake, const oph_tensor *tensor,
                             const struct oph_schema_tensor *input, void *stream)
{
    oph_put_map(&keepsake->frame, NULL);
    if (tensor && oph_tensor_is_list(tensor)) {
        oph_put_array(&keepsake->frame, "items");
        for (size_t i = 0; i < oph_tensor_item_count(tensor); i++)
            OPH_TRY(put_tensor(keepsake, &oph_tensor_items(tensor)[i], input, stream));
        oph_put_end(&keepsake->frame);
    } else if (tensor && input) {
        OPH_TRY(put_data(keepsake, tensor, input->strided, stream));
    } else if (tensor) {
        put_type(&keepsake->frame, tensor);
    }
    oph_put_end(&keepsake->frame);
    return OPH_OK;
}

static void put_wish(struct oph_writer *frame, const oph_spec *spec, bool is_list)
{
    oph_put_map(frame, NULL);
    if (is_list && spec->items && spec->n_items <= OPH_MAX_CALL_TENSORS) {
        oph_put_array(frame, "items");
        for (int64_t i = 0; i < spec->n_items; i++)
            put_wish(frame, &spec->items[i], false);
        oph_put_end(frame);
    } else {
        oph_tensor view = oph_spec_view(spec);
        put_type(frame, &view);
    }
    oph_put_end(frame);
}

static oph_status put_tensors(struct oph_keepsake *keepsake, const struct oph_schema *schema,
                              const struct oph_arguments *arguments)
{
    const oph_call_options *options = arguments->options;
    oph_put_array(&keepsake->frame, "inputs");
    for (size_t i = 0; i < arguments->n_inputs; i++)
        OPH_TRY(put_tensor(keepsake, arguments->inputs[i], &schema->tensors[i], options->stream));
    oph_put_end(&keepsake->frame);
    oph_put_array(&keepsake->frame, "outputs");
    for (size_t i = 0; i < arguments->n_outputs; i++) {
        const struct oph_schema_tensor *output = &schema->tensors[schema->n_inputs + i];
        const oph_tensor *given = output->inplace ? NULL : oph_given_output(arguments, i);
        if (!given && options->out_specs)
            put_wish(&keepsake->frame, &options->out_specs[i], output->list);
        else
            OPH_TRY(put_tensor(keepsake, given, NULL, NULL));
    }
    oph_put_end(&keepsake->frame);
    return OPH_OK;
}

/* What a replay needs to find the op. A graph may call any definition that is no graph. */
static void put_origins(struct oph_writer *frame, const struct oph_binding *binding)
{
    const oph_op *op = binding->op;
    oph_connection *connection = op->connection;
    oph_put_array(frame, "plugins");
    for (size_t i = 0; i < connection->plugins.count; i++)
        oph_put_str(frame, NULL, connection->plugins.items[i]);
    if (!connection->plugins.count && binding->path)
        oph_put_str(frame, NULL, binding->path);
    oph_put_end(frame);
    oph_put_array(frame, "definitions");
    OPH_HOLD(&connection->lock);
    OPH_EACH (definition, connection->definitions)
        if (oph_definition_has(definition, op->name) || (op->is_graph && !definition->last_use))
            oph_put_str(frame, NULL, definition->manifest);
    oph_put_end(frame);
}

struct oph_keepsake *oph_keepsake_new(const struct oph_binding *binding,
                                      const struct oph_arguments *arguments)
{
    const oph_op *op = binding->op;
    const oph_call_options *options = arguments->options;
    struct oph_keepsake *keepsake = calloc(1, sizeof *keepsake);
    if (!keepsake)
        return NULL;
    keepsake->connection = op->connection;
    struct oph_writer *frame = &keepsake->frame;
    oph_writer_init(frame);
    oph_put_int(frame, "format", OPH_SAVED_CALL_FORMAT);
    oph_put_str(frame, "op", op->name);
    oph_put_str(frame, "version", binding->version);
    put_origins(frame, binding);
    oph_put_bool(frame, "precise", op->precise);
    oph_put_bool(frame, "deterministic", op->deterministic);
    oph_put_str(frame, "formats", op->formats);
    oph_put_str(frame, "device", OPH_DEVICE_TEXT(oph_arguments_device(binding, arguments)));
    oph_put_float(frame, "timeout", options->timeout_s);
    oph_put_int(frame, "skipped_outputs", (int64_t)options->skipped_outputs);
    keepsake->failure.status = put_attrs(keepsake, "bound_attrs", op->attrs, op->n_attrs)
        ?: put_attrs(keepsake, "call_attrs", options->attrs, options->n_attrs)
        ?: put_tensors(keepsake, binding->schema, arguments);
    return keepsake;
}

void oph_keepsake_free(struct oph_keepsake *keepsake)
{
    if (!keepsake)
        return;
    oph_writer_fini(&keepsake->frame);
    free(keepsake->parts);
    free(keepsake);
}

static bool write_all(int fd, const char *bytes, size_t size)
{
    for (ssize_t wrote; size; bytes += wrote, size -= (size_t)wrote)
        if ((wrote = TEMP_FAILURE_RETRY(write(fd, bytes, size))) <= 0)
            return false;
    return true;
}

static oph_status write_file(const struct oph_keepsake *keepsake, const oph_op *op,
                             char out_path[PATH_MAX], oph_error *err)
{
    const char *folder = op->connection->save_folder;
    char name[OPH_MAX_NAME + 16];
    snprintf(name, sizeof name, "%s-XXXXXX.call", op->name);
    OPH_TRY(oph_make_folders(folder, err) ?: oph_path_join(out_path, folder, name, err));
    OPH_AUTO_CLOSE int fd = mkostemps(out_path, (int)strlen(".call"), O_CLOEXEC);
    if (fd < 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot make a file in %s", folder);
    uint64_t seal = oph_saved_call_seal(keepsake->frame.buffer.data, keepsake->frame.buffer.size,
                                        keepsake->parts, keepsake->size_bytes);
    if (write_all(fd, OPH_SAVED_CALL_MAGIC, strlen(OPH_SAVED_CALL_MAGIC)) &&
        write_all(fd, keepsake->frame.buffer.data, keepsake->frame.buffer.size) &&
        write_all(fd, keepsake->parts, keepsake->size_bytes) &&
        write_all(fd, (const char *)&seal, sizeof seal))
        return OPH_OK;
    oph_status status = oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", out_path);
    unlink(out_path);
    return status;
}

static oph_status save(struct oph_keepsake *keepsake, const oph_op *op, const char *error,
                       char out_path[PATH_MAX], oph_error *err)
{
    if (!keepsake)
        return oph_error_no_memory(err);
    if (keepsake->failure.status != OPH_OK)
        return oph_error_set(err, keepsake->failure.status, "%s", keepsake->failure.message);
    if (__atomic_fetch_add(&op->connection->n_saved, 1, __ATOMIC_RELAXED) >= MAX_FILES)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "a connection saves at most %d", MAX_FILES);
    oph_put_str(&keepsake->frame, "error", error);
    return oph_writer_finish(&keepsake->frame, err) ?: write_file(keepsake, op, out_path, err);
}

void oph_keepsake_save(struct oph_keepsake *keepsake, const oph_op *op, oph_status status,
                       oph_error *err)
{
    if (status != OPH_OP_CRASHED && status != OPH_OP_FAILED && status != OPH_TIMEOUT)
        return;
    char path[PATH_MAX];
    oph_error failure;
    bool is_saved =
        save(keepsake, op, err ? err->message : oph_status_name(status), path, &failure) == OPH_OK;
    size_t length = err ? strlen(err->message) : 0;
    if (err)
        snprintf(err->message + length, sizeof err->message - length,
                 is_saved ? "\nThe call is saved in %.4000s" : "\nThe call was not saved: %.4000s",
                 is_saved ? path : failure.message);
}
