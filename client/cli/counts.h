/* The daemon's counts, and what they have gained between two looks. */
#ifndef OPH_CLI_COUNTS_H
#define OPH_CLI_COUNTS_H

#include "command.h"

OPH_MUST_CHECK oph_status oph_counts_ask(oph_connection *connection, json_t **out_stats,
                                         oph_error *err);

/* A row of "ops", less the same op's and version's in the earlier stats. The caller owns it. */
json_t *oph_counts_since(const json_t *row, const json_t *earlier);

/* Of a row. */
double oph_counts_answered(const json_t *row);

#endif
