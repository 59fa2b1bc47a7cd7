/* Takes a plugin's edit through reading, building, its trial and storing, until it serves. */
#ifndef OPH_RELOAD_H
#define OPH_RELOAD_H

#include "catalogue.h"

void oph_plugin_advance(struct oph_plugin *plugin);
/* A file is being written in place. If it is one of the data files, the reload waits. */
void oph_plugin_note_write(struct oph_plugin *plugin, const char *path);
void oph_catalogue_advance(void);

/* Ends the newest edit with an error. What serves goes on serving. */
void oph_plugin_fail(struct oph_plugin *plugin, const char *error);
void oph_plugin_remove(struct oph_plugin *plugin);

/* Only while it is not busy. Borrows the pack. It is over when is_rolling_back is false again. */
void oph_plugin_roll_back(struct oph_plugin *plugin, int pack);

#endif
