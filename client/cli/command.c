/* Reaches the daemon that a command line means, and reads its replies. */
#include "command.h"

#include "builder_job.h"
#include "progress.h"

#define RETRY_US 20000

oph_status oph_connect_any(const struct oph_arguments *arguments, oph_connection **out_connection,
                           oph_error *err)
{
    /* Whoever asks to wait means a running daemon, and must not get a private one in its place. */
    if (arguments->given & OPH_OPTION_WAIT)
        return oph_connect_running(arguments, NULL, out_connection, err);
    OPH_STRINGS(plugins);
    for (size_t i = 0; i < arguments->plugins.count; i++)
        OPH_TRY(oph_need_plugins(arguments->plugins.items[i], &plugins, err));
    return oph_connect(OPH_CONNECT_OPTIONS(.address = arguments->address,
                                           .plugins = (const char *const *)arguments->plugins.items,
                                           .n_plugins = arguments->plugins.count,
                                           .save_failed = arguments->save_failed),
                       out_connection, err);
}

oph_status oph_explain_missing_op(const struct oph_arguments *arguments, oph_connection *connection,
                                  oph_status status, oph_error *err)
{
    char address[2];
    oph_connection_address(connection, address, sizeof address);
    const char *named = arguments->address ?: getenv("OPHOST_ADDRESS");
    bool chosen = arguments->plugins.count || (named && *named);
    if (status == OPH_NOT_FOUND && address[0] == '@' && !chosen) {
        size_t length = strlen(err->message);
        snprintf(err->message + length, sizeof err->message - length,
                 "\nOnly the bundled ops were looked at. --plugins PATH adds yours, and "
                 "--address DIR names a running daemon.");
    }
    return status;
}

oph_status oph_bind_first_word(const struct oph_arguments *arguments, oph_connection *connection,
                               oph_op **out_op, oph_error *err)
{
    const char *word = arguments->words.items[0];
    bool is_id = oph_word_is_id(word);
    OPH_PROGRESS(connection);
    oph_status status = oph_bind_with(
        connection,
        OPH_BIND_OPTIONS(.name = is_id ? NULL : word, .id = is_id ? strtoull(word, NULL, 10) : 0,
                         .precise = arguments->given & OPH_OPTION_PRECISE,
                         .deterministic = arguments->given & OPH_OPTION_DETERMINISTIC,
                         .formats = arguments->formats),
        out_op, err);
    return oph_explain_missing_op(arguments, connection, status, err);
}

static bool has_passed(void *deadline_ns)
{
    return deadline_ns && oph_now_ns() > *(uint64_t *)deadline_ns;
}

oph_status oph_connect_running(const struct oph_arguments *arguments, uint64_t *deadline_ns,
                               oph_connection **out_connection, oph_error *err)
{
    const oph_connect_options *options =
        OPH_CONNECT_OPTIONS(.address = arguments->address, .wait_s = -1, .never_start = true,
                            .interrupt = has_passed, .interrupt_arg = deadline_ns,
                            .save_failed = arguments->save_failed);
    /* libophost waits only for an address that is named, not for one of the default two. */
    for (uint64_t give_up_ns = oph_deadline_in(arguments->wait_s);; usleep(RETRY_US)) {
        oph_status status = oph_connect(options, out_connection, err);
        if (status != OPH_UNAVAILABLE || oph_now_ns() >= give_up_ns)
            return status;
    }
}

oph_status oph_is_plugin(const char *path, const char *found, bool *out_is_plugin, oph_error *err)
{
    *out_is_plugin = !oph_plugin_is_doubtful(path, found);
    if (*out_is_plugin)
        return OPH_OK;
    OPH_WRITER(request);
    OPH_MESSAGE(reply);
    oph_put_str(&request, "job", "mark");
    oph_put_str(&request, "path", found);
    OPH_TRY(oph_builder_ask(&request, -1, &reply, err));
    *out_is_plugin = !oph_get_bool(&reply.root, "unmarked");
    return OPH_OK;
}

oph_status oph_need_plugins(const char *path, struct oph_strings *out_plugins, oph_error *err)
{
    size_t before = out_plugins->count;
    OPH_STRINGS(found);
    OPH_TRY(oph_find_plugins(path, &found, NULL, err));
    for (size_t i = 0; i < found.count; i++) {
        bool is_plugin;
        OPH_TRY(oph_is_plugin(path, found.items[i], &is_plugin, err));
        if (is_plugin)
            OPH_TRY(oph_strings_add(out_plugins, found.items[i], err));
    }
    return out_plugins->count > before ? OPH_OK : oph_no_plugins(path, err);
}

oph_status oph_reply_parse(char *text, json_t **out_json, oph_error *err)
{
    json_error_t error;
    *out_json = json_loads(text, 0, &error);
    free(text);
    return *out_json ? OPH_OK
                     : oph_error_set(err, OPH_UNAVAILABLE, "cannot read the daemon's reply: %s",
                                     error.text);
}

oph_status oph_ask_devices(oph_connection *connection, json_t **out_reply, oph_error *err)
{
    char *text;
    OPH_TRY(oph_devices(connection, &text, err));
    return oph_reply_parse(text, out_reply, err);
}

json_t *oph_schema_kinds(const json_t *schema)
{
    return json_incref(json_object_get(schema, "devices")) ?: json_pack("[s]", "cpu");
}
