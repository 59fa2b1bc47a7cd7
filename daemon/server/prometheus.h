/* The stats in Prometheus' text format. */
#ifndef OPH_PROMETHEUS_H
#define OPH_PROMETHEUS_H

#include <jansson.h>
#include <stdio.h>

void oph_prometheus_write(FILE *out, const json_t *stats);

#endif
