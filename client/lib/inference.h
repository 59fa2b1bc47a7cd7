/* What oph_infer and oph_op_supports share with a trip. */
#ifndef OPH_INFERENCE_H
#define OPH_INFERENCE_H

#include "survey.h"

/* Gives the survey's findings to whoever asked. */
OPH_MUST_CHECK oph_status oph_inference_report(struct oph_survey *survey, oph_error *err);

#endif
