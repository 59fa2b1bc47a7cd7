/* Writes a tree as YAML that reads back as the same tree. */
#ifndef OPH_BUILDER_YAML_WRITE_H
#define OPH_BUILDER_YAML_WRITE_H

#include "yaml_tree.h"

OPH_MUST_CHECK oph_status oph_yaml_write(const struct oph_yaml *root, const char **out_text,
                                         oph_error *err);

#endif
