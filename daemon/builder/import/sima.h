/* A SiMa op as a plugin with `abi: flat`. */
#ifndef OPH_BUILDER_IMPORT_SIMA_H
#define OPH_BUILDER_IMPORT_SIMA_H

#include "draft.h"

OPH_MUST_CHECK oph_status oph_sima_import(struct oph_draft *draft, const struct oph_yaml *root,
                                          oph_error *err);

#endif
