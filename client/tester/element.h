/* The elements of dense tensors in host memory. */
#ifndef OPH_TESTER_ELEMENT_H
#define OPH_TESTER_ELEMENT_H

#include "protocol/dtype.h"

#define OPH_ELEMENT_TEXT_SIZE 512

static inline int oph_dtype_parts(oph_dtype dtype)
{
    return dtype.code == OPH_CODE_COMPLEX ? 2 : 1;
}

static inline bool oph_dtype_is_whole(oph_dtype dtype)
{
    return dtype.code == OPH_CODE_INT || dtype.code == OPH_CODE_UINT || dtype.code == OPH_CODE_BOOL;
}

/* A long double holds every 64-bit integer exactly. For these two, a complex number counts as two
 * elements, and `bytes` will not do. */
long double oph_element_get(const oph_tensor *tensor, int64_t i);
void oph_element_set(const oph_tensor *tensor, int64_t i, long double value);

/* Rounds to a float dtype, and refuses what another cannot hold. Not for `bytes`. */
OPH_MUST_CHECK oph_status oph_element_parse(const oph_tensor *tensor, int64_t i, const char *text,
                                            oph_error *err);
void oph_element_spell(const oph_tensor *tensor, int64_t i, char out_text[OPH_ELEMENT_TEXT_SIZE]);

#endif
