/* A form is a type list with its prepared libffi interface. */
#ifndef OPH_WORKER_FORM_H
#define OPH_WORKER_FORM_H

#include "protocol/type_list.h"

#include <ffi.h>

struct oph_form {
    struct oph_type_list *list;
    ffi_cif interface;
    ffi_type *types[];
};

/* Consumes the list, whatever the result. */
OPH_MUST_CHECK oph_status oph_form_new(const struct oph_schema *schema, struct oph_type_list *list,
                                       struct oph_form **out_form, oph_error *err);
void oph_form_free(struct oph_form *form);

#endif
