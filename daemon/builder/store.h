/* Keeps a pack for good, outside the cache. */
#ifndef OPH_BUILDER_STORE_H
#define OPH_BUILDER_STORE_H

#include "pack.h"

/* Makes an absolute folder and those on the way, durably. */
OPH_MUST_CHECK oph_status oph_store_make_folder(const char *folder, oph_error *err);

/* The path is absolute, in a folder that exists. After a kill or a power cut, it holds what it held
 * before, or the whole pack. */
OPH_MUST_CHECK oph_status oph_store_pack(const struct oph_pack *pack, const char *path,
                                         const char *held, oph_error *err);

#endif
