/* What a client asks the daemon.
 *
 * On its connection a client sends {protocol, definitions: [manifest]} and gets {timeout, lanes,
 * shared_bytes} or {error}. After that it sends only empty maps, each with a socket of its own for
 * one request and its reply. So threads share no stream, and closing that socket withdraws the
 * request.
 *
 * {call: "bind", op, variant, again, from_user}
 *     Readies this connection's worker for the op. `variant` is a name, or nil for the first. A
 *     combination or shape that the version lacks stands for the first's, in the modes that the
 *     name has. `again` is for an op that is bound already, and `from_user` keeps it from falling
 *     back to a bundled op.
 *  -> {plugin, version, path, bundled, schema, worker, device, entries: [{variant, entry}]}
 *     with the worker's door and pidfd as fds. `device` is where the op runs on host tensors.
 * {call: "stop", worker, reason}           -> {cause, stopped, traced}, once that worker is dead
 * {call: "backtrace", worker}              -> {backtrace}, of one that is `traced`
 * {call: "status" | "list" | "stats" | "devices"} -> {json}
 * {call: "describe", op}                   -> {json}
 * {call: "source", op, variant}            -> {host, device}, the code of a kernel that is bound
 * {call: "source", op, plan: true}         -> {plan}, of a graph that is bound, as JSON
 * {call: "find", id}                       -> {op}, its name; an id that two names have is refused
 * {call: "schema", schema}                 -> {json}
 * {call: "load", name, path, packed}       -> {plugin, files}, both JSON, and perhaps {error}
 *     `packed` is the builder's reply to "pack", and the pack is the fd.
 * {call: "define", manifest}               -> the same, and {ops: [name], id}
 * {call: "forget", op, id}                 -> {}, and the definition is gone
 * {call: "unload", plugin}                 -> {}
 * {call: "rollback", plugin}               -> {json}, the plugin, once the version before serves
 * {call: "ping"}                           -> {}
 * {call: "events"}                         -> {}, and then {json} for each event
 */
#ifndef OPH_REQUESTS_H
#define OPH_REQUESTS_H

#include "protocol/message.h"

/* Of one connection, so that all of them fit in its first message. */
#define OPH_MAX_DEFINITIONS 1024
#define OPH_MAX_DEFINITION_BYTES (7 * OPH_MIB)

/* With its NUL. */
#define OPH_BACKTRACE_SIZE 4096

#endif
