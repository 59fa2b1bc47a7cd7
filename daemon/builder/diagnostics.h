/* Makes an error of what a compiler printed. */
#ifndef OPH_BUILDER_DIAGNOSTICS_H
#define OPH_BUILDER_DIAGNOSTICS_H

#include "build.h"

/* The message is the heading, then the output with the user's paths for the cache's. Never OPH_OK.
 */
OPH_MUST_CHECK oph_status oph_diagnostics_report(const struct oph_workshop *workshop,
                                                 const char *heading, const char *output,
                                                 oph_error *err);

#endif
