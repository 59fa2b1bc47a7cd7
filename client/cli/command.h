/* The commands, and what they share. */
#ifndef OPH_CLI_COMMAND_H
#define OPH_CLI_COMMAND_H

#include "arguments.h"
#include "print.h"

#include <ophost/ophost.h>

/* A command gets as many words as main's table allows. It leaves its error for main to print. */
typedef oph_status oph_command_function(const struct oph_arguments *arguments, oph_error *err);
oph_command_function oph_command_run, oph_command_infer, oph_command_list, oph_command_describe,
    oph_command_source, oph_command_status, oph_command_stats, oph_command_events, oph_command_load,
    oph_command_unload, oph_command_check, oph_command_new, oph_command_header, oph_command_build,
    oph_command_import, oph_command_adapter;
oph_command_function oph_command_replay, oph_command_bench;
oph_command_function oph_command_rollback, oph_command_test;

static inline void oph_disconnectp(oph_connection **connection)
{
    oph_disconnect(*connection);
}
/* NOLINTNEXTLINE(bugprone-macro-parentheses): name is a name to declare */
#define OPH_CONNECTION(name) OPH_AUTO(oph_disconnectp) oph_connection *name = NULL

static inline void oph_op_freep(oph_op **op)
{
    oph_op_free(*op);
}

/* For commands that use ops: may start a private daemon. */
OPH_MUST_CHECK oph_status oph_connect_any(const struct oph_arguments *arguments,
                                          oph_connection **out_connection, oph_error *err);
/* Returns status. If an op was not found since no daemon runs, adds to err what to do about it. */
OPH_MUST_CHECK oph_status oph_explain_missing_op(const struct oph_arguments *arguments,
                                                 oph_connection *connection, oph_status status,
                                                 oph_error *err);
/* Binds the op that the first word names, or gives the id of, with the options' modes and formats.
 */
OPH_MUST_CHECK oph_status oph_bind_first_word(const struct oph_arguments *arguments,
                                              oph_connection *connection, oph_op **out_op,
                                              oph_error *err);
/* Describes the op that the first word stands for, or with no word lists all. */
OPH_MUST_CHECK oph_status oph_ask_catalogue(const struct oph_arguments *arguments,
                                            json_t **out_reply, oph_error *err);
/* {devices, absent}. The daemon's first answer waits for the drivers. */
OPH_MUST_CHECK oph_status oph_ask_devices(oph_connection *connection, json_t **out_reply,
                                          oph_error *err);
/* No name starts with a digit. */
static inline bool oph_word_is_id(const char *word)
{
    return !word[strspn(word, "0123456789")];
}
/* For commands that manage a daemon: never starts one, and waits for it only as --wait says. If
 * deadline_ns is not NULL, every wait of the connection ends then with OPH_CANCELLED. */
OPH_MUST_CHECK oph_status oph_connect_running(const struct oph_arguments *arguments,
                                              uint64_t *deadline_ns,
                                              oph_connection **out_connection, oph_error *err);

/* For what oph_find_plugins has found at path: false for a Python file without a kernel. */
OPH_MUST_CHECK oph_status oph_is_plugin(const char *path, const char *found, bool *out_is_plugin,
                                        oph_error *err);
/* As oph_find_plugins, but without such files, and a path with no plugin is an error. */
OPH_MUST_CHECK oph_status oph_need_plugins(const char *path, struct oph_strings *out_plugins,
                                           oph_error *err);

/* Consumes the text that libophost returned. */
OPH_MUST_CHECK oph_status oph_reply_parse(char *text, json_t **out_json, oph_error *err);
/* The kinds of device that a schema has forms for. The caller owns the array. */
json_t *oph_schema_kinds(const json_t *schema);

#endif
