/* The names of a version's files. A name is a path from the plugin's folder, with `..` only at its
 * start, or an absolute path that the plugin spelt so. The plugin's folder itself is "". */
#ifndef OPH_BUILDER_NAMES_H
#define OPH_BUILDER_NAMES_H

#include "words.h"

#include <limits.h>

/* The folders that the cache adds when it lays a version out. No part of a name starts so. */
#define OPH_RESERVED_PREFIX ".ophost-"

/* The name that `path` leads to from the folder with the name `folder`. */
const char *oph_name_join(const char *folder, const char *path);
/* The same for a real path, in which `..` stays where it follows a link. */
const char *oph_name_join_real(const char *folder, const char *path);
const char *oph_name_folder(const char *name);

/* How many folders the name goes up. */
size_t oph_name_ups(const char *name);
/* Whether a file may have this name in a pack. */
bool oph_name_is_valid(const char *name);

#endif
