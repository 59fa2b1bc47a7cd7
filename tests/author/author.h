/* The helpers for the command line, together with those for a daemon's scene. */
#ifndef TEST_AUTHOR_H
#define TEST_AUTHOR_H

/* Both have these two names, and the scene keeps them. */
#define save save_tensor
#include "cli/cli.h"
#undef save
#undef REQUIRE_FAILURE

#include "recovery/scene.h"
#include "support/drivers.h"

#endif
