/* What the parts of the demo share. */
#ifndef DEMO_H
#define DEMO_H

#include "protocol/base.h"

#include <ophost/ophost.h>

/* Prints the reason and exits with 1. */
__attribute__((noreturn)) OPH_PRINTF(1) void demo_fail(const char *format, ...);

#define CHECK(condition, ...) ((condition) ? (void)0 : demo_fail(__VA_ARGS__))
/* Uses an `oph_error err` that is in scope. */
#define CHECK_OK(call) CHECK((call) == OPH_OK, "%s", err.message)

/* Makes a temporary folder, removed at exit, for the build cache and a copy of the example plugin.
 * Returns the copy's path. */
const char *workspace_open(void);
/* Saves the copy's source, with `statement` for the example's `return cosine;`. */
void workspace_edit(const char *statement);

/* Pools and scores the sentences, and returns their embeddings for oph_tensor_free. */
oph_tensor *show_sentences(oph_connection *host);
void show_reloads(oph_connection *host, const oph_tensor *embeddings);

#endif
