/* ophost replay: makes a saved call again. */
#include "debugger.h"
#include "progress.h"
#include "protocol/saved_call.h"
#include "saved_call.h"
#include "summary.h"

#include <math.h>

struct replay {
    const struct oph_arguments *arguments;
    struct oph_saved_call saved;
    oph_connection *connection;
    oph_op *op;
    oph_tensor *outputs[OPH_MAX_TENSORS];
    char version[OPH_VERSION_SIZE];
};

static void replay_fini(struct replay *replay)
{
    for (size_t i = 0; i < OPH_MAX_TENSORS; i++)
        oph_tensor_free(replay->outputs[i]);
    oph_op_free(replay->op);
    oph_saved_call_fini(&replay->saved);
    oph_disconnect(replay->connection);
}

/* Only a client that is given plugins is sure to get a private daemon. */
static oph_status connect_to_bundled(oph_connection **out_connection, oph_error *err)
{
    char prefix[PATH_MAX], empty[PATH_MAX];
    OPH_TRY(oph_find_prefix(prefix, OPH_WORKER_PATH, err));
    OPH_TRY(oph_path_join(empty, prefix, OPH_INCLUDE_PATH "/ophost", err)); /* it has no plugin */
    return oph_connect(OPH_CONNECT_OPTIONS(.plugins = (const char *[]){empty}, .n_plugins = 1),
                       out_connection, err);
}

static oph_status connect_daemon(struct replay *replay, oph_error *err)
{
    if (replay->arguments->given & (OPH_OPTION_PLUGINS | OPH_OPTION_ADDRESS | OPH_OPTION_WAIT))
        return oph_connect_any(replay->arguments, &replay->connection, err);
    msgpack_object_array paths = oph_get_array(&replay->saved.frame.root, "plugins");
    OPH_STRINGS(plugins);
    for (uint32_t i = 0; i < paths.size; i++) {
        const char *path = oph_as_str(&paths.ptr[i]) ?: "";
        if (access(path, F_OK) != 0)
            return oph_error_set(err, OPH_NOT_FOUND,
                                 "the call's plugin was at %s, which is not here; give --plugins "
                                 "PATH or --address DIR",
                                 path);
        OPH_TRY(oph_strings_add(&plugins, path, err));
    }
    if (!plugins.count)
        return connect_to_bundled(&replay->connection, err);
    return oph_connect(OPH_CONNECT_OPTIONS(.plugins = (const char *const *)plugins.items,
                                           .n_plugins = plugins.count),
                       &replay->connection, err);
}

static const char *device_of(const struct replay *replay)
{
    return replay->arguments->device ?: oph_get_str(&replay->saved.frame.root, "device");
}

static oph_status bind_op(struct replay *replay, oph_error *err)
{
    const struct oph_saved_call *saved = &replay->saved;
    const msgpack_object *root = &saved->frame.root;
    OPH_PROGRESS(replay->connection);
    msgpack_object_array definitions = oph_get_array(root, "definitions");
    for (uint32_t i = 0; i < definitions.size; i++)
        OPH_TRY(oph_define(replay->connection, oph_as_str(&definitions.ptr[i]), NULL, err));
    OPH_TRY(oph_bind_with(replay->connection,
                          OPH_BIND_OPTIONS(.name = oph_get_str(root, "op"),
                                           .attrs = saved->bound_attrs.items,
                                           .n_attrs = saved->bound_attrs.count,
                                           .precise = oph_get_bool(root, "precise"),
                                           .deterministic = oph_get_bool(root, "deterministic"),
                                           .formats = oph_get_str(root, "formats")),
                          &replay->op, err));
    if (!(replay->arguments->given & OPH_OPTION_GDB))
        return OPH_OK;
    /* For breakpoints. A variant that does not build matters only if the call needs it. */
    oph_status status = oph_op_warm_on(replay->op, device_of(replay), err);
    return status == OPH_BUILD_ERROR ? OPH_OK : status;
}

static oph_status call_op(struct replay *replay, oph_error *err)
{
    const struct oph_saved_call *saved = &replay->saved;
    const msgpack_object *root = &saved->frame.root;
    double timeout_s =
        replay->arguments->given & OPH_OPTION_GDB ? INFINITY : oph_get_float(root, "timeout", 0);
    if (replay->arguments->given & OPH_OPTION_TIMEOUT)
        timeout_s = replay->arguments->timeout_s;
    OPH_PROGRESS(replay->connection);
    return oph_execute(
        replay->op, saved->inputs, saved->n_inputs, replay->outputs, saved->n_outputs,
        OPH_CALL_OPTIONS(.timeout_s = timeout_s, .attrs = saved->call_attrs.items,
                         .n_attrs = saved->call_attrs.count, .out_specs = saved->out_specs,
                         .device = device_of(replay), .version = replay->version,
                         .skipped_outputs = (uint64_t)oph_get_int(root, "skipped_outputs", 0)),
        err);
}

static oph_status print_outputs(const struct replay *replay, oph_error *err)
{
    char *text;
    json_auto_t *schema = NULL, *summaries = json_array();
    OPH_TRY(oph_op_schema(replay->op, &text, err));
    OPH_TRY(oph_reply_parse(text, &schema, err));
    OPH_JSON_EACH (output, schema, "outputs")
        OPH_TRY(oph_summaries_add(summaries, oph_json_text(output, "name"),
                                  replay->outputs[output_index], err));
    oph_print(stdout, "It succeeds now, in version %s.\n", replay->version);
    for (size_t i = 0; i < json_array_size(summaries); i++)
        oph_summary_print(json_array_get(summaries, i), "");
    return OPH_OK;
}

oph_status oph_command_replay(const struct oph_arguments *arguments, oph_error *err)
{
    unsetenv(OPH_SAVE_VARIABLE);
    OPH_AUTO(replay_fini) struct replay replay = {.arguments = arguments};
    OPH_TRY(oph_saved_call_read(&replay.saved, arguments->words.items[0], err));
    const char *error = oph_get_str(&replay.saved.frame.root, "error") ?: "";
    oph_print(stdout, "The saved error: %.*s\n", (int)strcspn(error, "\n"), error);
    OPH_TRY(oph_print_flush(err));
    OPH_AUTO_CLOSE int debugger = -1;
    if (arguments->given & OPH_OPTION_GDB)
        OPH_TRY(oph_debugger_fork(&debugger, err));
    OPH_TRY(connect_daemon(&replay, err));
    OPH_TRY(oph_saved_call_unpack(&replay.saved, replay.connection, err));
    OPH_TRY(bind_op(&replay, err));
    if (debugger >= 0)
        OPH_TRY(oph_debugger_attach(debugger, replay.connection, oph_op_name(replay.op), err));
    return call_op(&replay, err) ?: print_outputs(&replay, err);
}
