/* Finds what a library's file says of an address in it. Nothing is freed: the tracer is brief. */
#ifndef OPH_TRACER_SYMBOLS_H
#define OPH_TRACER_SYMBOLS_H

#include "protocol/base.h"

#define OPH_MAX_INLINED 8

struct oph_place {
    const char *function; /* or NULL */
    const char *file;     /* or NULL */
    int line;
};

/* From its debugging information: the innermost function, and those that it was inlined into. */
size_t oph_symbols_find_places(const char *library, uint64_t address,
                               struct oph_place out_places[OPH_MAX_INLINED]);

/* From its symbol tables, or NULL. */
const char *oph_symbols_find_name(const char *library, uint64_t address);

#endif
