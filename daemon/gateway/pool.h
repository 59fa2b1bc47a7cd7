/* Takes requests, and runs each on a caller of its own. */
#ifndef OPH_GATEWAY_POOL_H
#define OPH_GATEWAY_POOL_H

#include "protocol/base.h"

OPH_MUST_CHECK oph_status oph_pool_start(oph_error *err);

/* Refuses the calls that have waited too long, and says whether others still wait. */
bool oph_pool_expire(void);
/* Lets go of files that have been removed. */
void oph_pool_sweep(void);
/* From now on no call starts. True once none runs, and the last reply has had time to leave. */
bool oph_pool_drain(void);

#endif
