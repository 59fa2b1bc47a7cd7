/* Writes a built plugin into a folder: a new or empty one, or one that holds an earlier build. */
#ifndef OPH_BUILDER_UNPACK_H
#define OPH_BUILDER_UNPACK_H

#include "pack.h"

/* Refuses if writing the pack's files would replace anything but an earlier build's. The pack need
 * not be sealed. */
OPH_MUST_CHECK oph_status oph_unpack_check(const struct oph_pack *pack, const char *folder,
                                           oph_error *err);
/* mkdir -p with the mode that the umask leaves, since another user's daemon may read the plugin. */
OPH_MUST_CHECK oph_status oph_unpack_make_folder(const char *folder, oph_error *err);
/* Checks, writes, and removes what only the earlier build had. The folder exists. */
OPH_MUST_CHECK oph_status oph_unpack(const struct oph_pack *pack, const char *folder,
                                     oph_error *err);

#endif
