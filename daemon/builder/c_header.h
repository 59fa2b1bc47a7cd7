/* The C header for a plugin with a build of its own. */
#ifndef OPH_BUILDER_C_HEADER_H
#define OPH_BUILDER_C_HEADER_H

#include "manifest.h"

OPH_MUST_CHECK oph_status oph_c_header(const struct oph_manifest *manifest, const char *plugin,
                                       const char **out_text, oph_error *err);

#endif
