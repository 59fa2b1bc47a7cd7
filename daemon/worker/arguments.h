/* Lays out a frame's values as a type list wants them. */
#ifndef OPH_WORKER_ARGUMENTS_H
#define OPH_WORKER_ARGUMENTS_H

#include "frame.h"

/* Chooses the op's form, and places its arguments. Every shape must be settled. */
OPH_MUST_CHECK oph_status oph_arguments_prepare(struct oph_frame *frame, oph_error *err);
/* Fills in the state and the scratch memory, which may differ when a request is repeated. */
void oph_arguments_place_late(struct oph_frame *frame);

/* Takes room in the frame. `match` may be NULL unless the list needs one. */
OPH_MUST_CHECK oph_status oph_arguments_place(struct oph_frame *frame,
                                              const struct oph_type_list *list,
                                              const struct oph_match *match, void ***out_addresses,
                                              oph_error *err);

void oph_arguments_fini(struct oph_frame *frame);

#endif
