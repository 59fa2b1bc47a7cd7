/* Says in a few numbers what a tensor holds. */
#ifndef OPH_CLI_SUMMARY_H
#define OPH_CLI_SUMMARY_H

#include "print.h"

/* Appends {name, dtype, shape, first, min, max, mean, nans, bytes} for a dense tensor, one for each
 * item of a list, or none for NULL. */
OPH_MUST_CHECK oph_status oph_summaries_add(json_t *summaries, const char *name,
                                            const oph_tensor *tensor, oph_error *err);
/* note follows the name. */
void oph_summary_print(const json_t *summary, const char *note);

#endif
