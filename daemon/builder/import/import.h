/* The job "import": turns another system's op description into a plugin's files.
 *
 * {job: "import", name} with the description as fd; `name` is its path in messages
 *  -> {format, ops: [name], files: [{name, text}], notes: [{line, op, message}]}
 * The manifest is the last of `files`. A note says what was not carried over. */
#ifndef OPH_BUILDER_IMPORT_H
#define OPH_BUILDER_IMPORT_H

#include "../disk.h"
#include "protocol/message.h"

#define OPH_MAX_DESCRIPTION_BYTES OPH_MIB

OPH_MUST_CHECK oph_status oph_import_run(const msgpack_object *request, int fd,
                                         struct oph_writer *reply, oph_error *err);
/* The same for text that has a NUL after its end, outside the sandbox. */
OPH_MUST_CHECK oph_status oph_import_text(const char *file, struct oph_bytes text,
                                          struct oph_writer *reply, oph_error *err);

#endif
