/* The bundled ops' formulas, written plainly in float64. */
#ifndef REFERENCE_H
#define REFERENCE_H

#include "cases.h"

/* call->y must have NaN and infinity where the reference has them, and be close elsewhere. */
void require_reference_result(const struct call *call);

#endif
