/* Attribute values as flat bytes, which is how they are copied, compared and sent. */
#ifndef OPH_VALUE_H
#define OPH_VALUE_H

#include "protocol/base.h"

#define OPH_MAX_VALUE_BYTES (32 * OPH_KIB) /* of all strings and lists in one call */

static inline bool oph_attr_is_list(oph_attr_type type)
{
    return type >= OPH_ATTR_BOOL_LIST;
}

/* Whether the value points to memory of its own. */
static inline bool oph_attr_is_indirect(oph_attr_type type)
{
    return type >= OPH_ATTR_STR;
}

/* What a list holds. */
static inline oph_attr_type oph_attr_element_type(oph_attr_type type)
{
    return type == OPH_ATTR_INT_LIST_LIST ? OPH_ATTR_INT_LIST
                                          : (oph_attr_type)(type - OPH_ATTR_BOOL_LIST);
}

oph_value oph_value_element(oph_attr_type type, const oph_value *list, int64_t index);

/* Refuses NULLs, negative counts and what is past the limit. The others take only checked values.
 */
OPH_MUST_CHECK oph_status oph_attr_check(const oph_attr *attr, oph_error *err);

size_t oph_value_flat_size(oph_attr_type type, const oph_value *value);
/* Gives the end of what it wrote. */
char *oph_value_flatten(oph_attr_type type, const oph_value *value, char *flat);

/* The room that oph_value_revive needs, which is a multiple of 8. */
size_t oph_value_room(oph_attr_type type, size_t flat_size);
/* `room` is aligned to 8 and starts with the flat bytes; the value points into it. False when they
 * are malformed. */
bool oph_value_revive(oph_attr_type type, char *room, size_t flat_size, oph_value *out_value);

/* As a manifest would have it, and so that different values never look alike. */
void oph_value_print(FILE *file, oph_attr_type type, const oph_value *value);

#endif
