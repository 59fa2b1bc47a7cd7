/* The state folder: loaded plugins, and the last good version of each watched one. */
#ifndef OPH_STATE_H
#define OPH_STATE_H

#include "catalogue.h"

/* Holds the lock until the daemon ends. */
OPH_MUST_CHECK oph_status oph_lock_folder(const char *folder, const char *name, oph_error *err);

/* Makes or checks the folder, and locks it. */
OPH_MUST_CHECK oph_status oph_state_open(oph_error *err);
/* Adds the loaded plugins to the catalogue. */
void oph_state_restore(void);

/* Where the plugin's pack is kept, for the caller to free; NULL when it is not kept. */
char *oph_state_path(const struct oph_plugin *plugin);
/* -1 when there is none. */
int oph_state_open_last_good(const struct oph_plugin *plugin);
/* The same for the version that served before the stored one. */
int oph_state_open_before(const struct oph_plugin *plugin);
/* The hash that a rollback holds back, for the caller to free; or NULL. */
char *oph_state_read_held(const struct oph_plugin *plugin);
/* Ends that hold. */
void oph_state_release(const struct oph_plugin *plugin);

/* The removal reaches the disk in the background. */
void oph_state_forget(const struct oph_plugin *plugin);
bool oph_state_is_synced(void);

#endif
