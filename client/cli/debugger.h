/* Puts a private daemon's worker under gdb. Many systems let a process trace only its descendants,
 * so the command itself becomes gdb, and adopts the daemon that its child starts. */
#ifndef OPH_CLI_DEBUGGER_H
#define OPH_CLI_DEBUGGER_H

#include "command.h"

/* Before connecting. Returns OPH_OK only in the child, which owns *out_pipe. */
OPH_MUST_CHECK oph_status oph_debugger_fork(int *out_pipe, oph_error *err);

/* In the child. Returns once gdb holds the bound op's worker, and has let it continue. */
OPH_MUST_CHECK oph_status oph_debugger_attach(int pipe, oph_connection *connection, const char *op,
                                              oph_error *err);

#endif
