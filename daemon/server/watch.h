/* Keeps the catalogue in step with the folders given by --plugins. */
#ifndef OPH_WATCH_H
#define OPH_WATCH_H

#include <stdbool.h>
#include <stdint.h>

void oph_watch_start(void);
void oph_watch_stop(void);

/* Scans soon, since a plugin's list of files has changed. */
void oph_watch_refresh(void);

/* Scans now. The ticket is done when all that was saved before this call has been noticed. */
uint64_t oph_watch_look(void);
bool oph_watch_has_looked(uint64_t ticket);

#endif
