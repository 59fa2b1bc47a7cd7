/* A general trip, from its survey to its results. trip.h's functions lead here. */
#ifndef OPH_PLAN_H
#define OPH_PLAN_H

#include "gpu.h"
#include "survey.h"
#include "trip.h"

/* These three need the lock. */
OPH_MUST_CHECK oph_status oph_plan_make(struct oph_trip *trip,
                                        const struct oph_arguments *arguments, oph_error *err);
/* After OPH_NEEDS_ROOM: makes the trip ready to be posted again, with its inputs where they are. */
OPH_MUST_CHECK oph_status oph_plan_widen(struct oph_trip *trip, oph_error *err);
void oph_plan_clear(struct oph_trip *trip);

/* Copies the inputs that are on a GPU, once and before the trip is first posted. */
OPH_MUST_CHECK oph_status oph_plan_send(struct oph_trip *trip, oph_error *err);
/* Copies the others. */
void oph_plan_fill(struct oph_trip *trip);
/* After an answer of OPH_OK. */
OPH_MUST_CHECK oph_status oph_plan_collect(struct oph_trip *trip, oph_tensor **results,
                                           oph_error *err);

/* For one that is given up or goes elsewhere, though it is not running. */
static inline bool oph_trip_may_have_run(const struct oph_trip *trip)
{
    return trip->survey && oph_may_run_before_room(trip->binding->schema) &&
           (trip->survey->n_widenings || (oph_trip_is_answered(trip) && oph_trip_needs_room(trip)));
}

static inline char *oph_piece_data(const struct oph_trip *trip, const struct oph_piece *piece)
{
    return (piece->region ? piece->region->base : trip->slot->data) + piece->offset;
}

static inline bool oph_piece_is_on_gpu(const struct oph_piece *piece)
{
    return piece->region && piece->region->heap->gpu;
}

static inline struct oph_dense oph_piece_dense(const struct oph_trip *trip,
                                               const struct oph_piece *piece)
{
    return (struct oph_dense){oph_piece_data(trip, piece), piece->size_bytes,
                              oph_piece_is_on_gpu(piece),
                              trip->binding->schema->tensors[piece->index].fortran};
}

#endif
