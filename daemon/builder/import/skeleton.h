/* The C that an op's author fills in. */
#ifndef OPH_BUILDER_IMPORT_SKELETON_H
#define OPH_BUILDER_IMPORT_SKELETON_H

#include "draft.h"

/* Writes the one source of each op of a checked manifest. Its calls fail with "not implemented". */
void oph_draft_add_skeletons(struct oph_draft *draft);

#endif
