/* INI and JSON as the tree that YAML gives, so that every value knows its line. */
#ifndef OPH_BUILDER_IMPORT_TREES_H
#define OPH_BUILDER_IMPORT_TREES_H

#include "../yaml_tree.h"

/* A map of sections, each a map of texts. */
OPH_MUST_CHECK oph_status oph_tree_of_ini(const char *file, struct oph_bytes text,
                                          const struct oph_yaml **out_root, oph_error *err);
/* Numbers, true and false are `plain` texts, spelt as in the file. */
OPH_MUST_CHECK oph_status oph_tree_of_json(const char *file, struct oph_bytes text,
                                           const struct oph_yaml **out_root, oph_error *err);

#endif
