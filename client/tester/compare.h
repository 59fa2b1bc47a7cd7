/* Finds the first place where two sets of results differ. */
#ifndef OPH_TESTER_COMPARE_H
#define OPH_TESTER_COMPARE_H

#include "case.h"
#include "element.h"

/* Two numbers agree when they are at most absolute + relative * |second| apart. */
struct oph_tolerance {
    double absolute, relative; /* below 0 for the dtype's own */
    double floor;              /* neither is less than this many times the dtype's own */
    bool is_bitwise;
};

struct oph_difference {
    char place[OPH_MAX_NAME + 2 * OPH_ELEMENT_TEXT_SIZE]; /* "y[1, 0]" or "the shape of y" */
    char first[OPH_ELEMENT_TEXT_SIZE], second[OPH_ELEMENT_TEXT_SIZE];
    bool is_poison; /* each still holds what a checking worker filled it with */
};

/* Looks only at the tensors that `second` has. */
bool oph_tensors_differ(const struct oph_schema *schema, const struct oph_tensors *first,
                        const struct oph_tensors *second, struct oph_tolerance tolerance,
                        struct oph_difference *out_difference);

/* "[2, 3]", cut short where it must be. */
void oph_spell_extents(const int64_t *extents, int32_t count, char out_text[OPH_ELEMENT_TEXT_SIZE]);

#endif
