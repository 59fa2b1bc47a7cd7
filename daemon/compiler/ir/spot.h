/* A place in a kernel's source. */
#ifndef OPH_SPOT_H
#define OPH_SPOT_H

#include "daemon/pool/pool.h"

/* All zero for what the compiler made up. */
struct oph_spot {
    const char *file;
    const char *line_start, *at; /* in text whose lines end in \n */
    size_t line;
};

/* In characters, from 1. */
size_t oph_spot_column(struct oph_spot spot);
/* "FILE:LINE:COLUMN: cause", the line, and a caret under the place. */
const char *oph_spot_show(struct oph_spot spot, const char *cause);

#endif
