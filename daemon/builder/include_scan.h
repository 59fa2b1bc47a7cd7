/* Finds the files that C or C++ text may include, without a compiler. It weighs no #if, so that the
 * answer holds for every variant and machine. */
#ifndef OPH_BUILDER_INCLUDE_SCAN_H
#define OPH_BUILDER_INCLUDE_SCAN_H

#include "disk.h"

struct oph_includes {
    struct oph_words quoted, angled;
    bool computed; /* some file is named by a macro */
};

struct oph_includes oph_includes_scan(struct oph_bytes text);

#endif
