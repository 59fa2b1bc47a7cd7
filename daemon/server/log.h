/* The log, on stderr: one line for each event, as text or as JSON. */
#ifndef OPH_LOG_H
#define OPH_LOG_H

#include "protocol/base.h"

/* All but the event's name may be NULL. No text in them can end the line or pass for a field.
 * Lines that a stalled reader has no room for are counted and dropped. */
void oph_log_event(const char *event, const char *plugin, const char *version, const char *message);

/* A line that a child has printed. */
void oph_log_output(const char *label, const char *line);

/* A "warning" event. */
OPH_PRINTF(1) void oph_log_write(const char *format, ...);

#endif
