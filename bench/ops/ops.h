/* The ops that are measured. */
#ifndef BENCH_OPS_H
#define BENCH_OPS_H

#include <ophost/op.h>

enum {
    ORDER_CRASH = -1,
    ORDER_HANG = -2
};

int nothing(oph_context *ctx, const oph_tensor *a, const oph_tensor *b, oph_tensor *c);
/* Echoes any other order. */
int obey(oph_context *ctx, const oph_tensor *order, oph_tensor *echo);

#endif
