/* Works out which files and folders a sandboxed worker needs to load a version's builds. */
#ifndef OPH_BUILDER_READABLE_H
#define OPH_BUILDER_READABLE_H

#include "build.h"

/* Absolute paths: the version's folder, the folders that the plugin declares and that the system's
 * loader is set to search, and each library elsewhere that one of `libraries` needs. */
struct oph_words oph_readable_paths(const struct oph_workshop *workshop,
                                    const struct oph_words *libraries);

#endif
