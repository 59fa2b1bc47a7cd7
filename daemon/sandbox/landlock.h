/* The part of the sandbox that limits files. */
#ifndef OPH_SANDBOX_LANDLOCK_H
#define OPH_SANDBOX_LANDLOCK_H

#include "sandbox.h"

/* 0 when the kernel has no Landlock. */
int oph_landlock_abi(void);

OPH_MUST_CHECK oph_status oph_landlock_enter(const struct oph_rights *rights, int abi,
                                             oph_error *err);

#endif
