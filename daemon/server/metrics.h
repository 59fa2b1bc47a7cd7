/* The daemon's only TCP listener, which is optional and read-only: /metrics and /ready. */
#ifndef OPH_METRICS_H
#define OPH_METRICS_H

#include "protocol/base.h"

/* Logs the address that it has bound. Does nothing without --metrics. */
OPH_MUST_CHECK oph_status oph_metrics_listen(oph_error *err);

#endif
