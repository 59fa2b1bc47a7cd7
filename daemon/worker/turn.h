/* The turn that each call of an op which is not reentrant takes. */
#ifndef OPH_TURN_H
#define OPH_TURN_H

#include <stdbool.h>

/* True when it had to wait. */
bool oph_turn_take(void);
void oph_turn_give(void);

#endif
