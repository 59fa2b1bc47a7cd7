/* A copy of a call from before it ran, which is saved if it fails. Call these without the lock. */
#ifndef OPH_KEEPSAKE_H
#define OPH_KEEPSAKE_H

#include "arguments.h"

struct oph_keepsake;

/* The binding must have accepted the arguments. Never harms the call: NULL when memory runs out. */
struct oph_keepsake *oph_keepsake_new(const struct oph_binding *binding,
                                      const struct oph_arguments *arguments);
void oph_keepsake_free(struct oph_keepsake *keepsake);

/* If the status is the op's own fault, writes the file, and adds a line on that to err. */
void oph_keepsake_save(struct oph_keepsake *keepsake, const oph_op *op, oph_status status,
                       oph_error *err);

#endif
