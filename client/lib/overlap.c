/* Tells whether tensors share memory. Slices of one tensor, such as the queries and keys of an
 * attention layer, interleave and yet share nothing. */
#include "layout.h"

#define MAX_STEPS 100000

struct oph_span oph_layout_span(const oph_tensor *tensor)
{
    size_t below = 0, size = 0;
    if (!tensor->strides || !oph_dtype_is_plain(tensor->dtype))
        size = oph_tensor_size_bytes(tensor);
    else if (!oph_strided_span(tensor, &below, &size))
        return (struct oph_span){NULL, INT64_MAX};
    return (struct oph_span){(const char *)((uintptr_t)oph_layout_data(tensor) - below), size};
}

/* A byte of one, counted up from its start, is a byte of the other, counted down from its end, when
 * the two counts add up to the distance between those. Each count is a sum of steps. */
struct sum {
    int n_terms, steps_left;
    struct term {
        uint64_t step, most; /* it can be taken from 0 to `most` times */
        uint64_t reach;      /* of all later terms together */
    } terms[2 * OPH_MAX_RANK + 2];
};

/* Keeps the terms in falling order of step. */
static void add_term(struct sum *sum, uint64_t step, uint64_t most)
{
    struct term *term = sum->terms, *end = term + sum->n_terms;
    if (!step || !most)
        return;
    while (term < end && term->step > step)
        term++;
    if (term == end || term->step != step) {
        memmove(term + 1, term, (size_t)(end - term) * sizeof *term);
        *term = (struct term){.step = step};
        sum->n_terms++;
    }
    term->most += most;
}

static void add_tensor(struct sum *sum, const oph_tensor *tensor, struct oph_span span)
{
    bool is_solid = !oph_dtype_is_plain(tensor->dtype) || oph_layout_is_dense(tensor);
    size_t size = is_solid ? span.size_bytes : oph_dtype_size(tensor->dtype);
    add_term(sum, 1, size - 1);
    for (int32_t i = 0; !is_solid && i < tensor->ndim; i++)
        if (tensor->shape[i] > 1)
            add_term(sum, (uint64_t)labs(tensor->strides[i]) * size,
                     (uint64_t)tensor->shape[i] - 1);
}

static bool can_reach(struct sum *sum, int first, uint64_t target)
{
    if (first == sum->n_terms)
        return target == 0;
    const struct term *term = &sum->terms[first];
    uint64_t least = target > term->reach ? (target - term->reach - 1) / term->step + 1 : 0;
    for (uint64_t count = least; count <= OPH_MIN(term->most, target / term->step); count++)
        if (--sum->steps_left < 0 || can_reach(sum, first + 1, target - count * term->step))
            return true;
    return false;
}

bool oph_layout_overlaps(const oph_tensor *a, const oph_tensor *b)
{
    struct oph_span first = oph_layout_span(a), second = oph_layout_span(b);
    uintptr_t first_start = (uintptr_t)first.start, second_start = (uintptr_t)second.start;
    if (first_start >= second_start + second.size_bytes ||
        second_start >= first_start + first.size_bytes)
        return false;
    if (!first.start || !second.start)
        return true;
    struct sum sum = {.steps_left = MAX_STEPS};
    add_tensor(&sum, a, first);
    add_tensor(&sum, b, second);
    for (int i = sum.n_terms - 1; i > 0; i--)
        sum.terms[i - 1].reach = sum.terms[i].reach + sum.terms[i].step * sum.terms[i].most;
    return can_reach(&sum, 0, second_start + second.size_bytes - 1 - first_start);
}

/* There is none if each dimension steps over all that the finer ones cover. */
bool oph_layout_overlaps_itself(const oph_tensor *tensor)
{
    for (int32_t i = 0; tensor->strides && i < tensor->ndim; i++) {
        if (tensor->shape[i] == 1)
            continue;
        uint64_t step = (uint64_t)labs(tensor->strides[i]), covered = 1;
        for (int32_t k = 0; k < tensor->ndim; k++)
            if (k != i && tensor->shape[k] > 1 && (uint64_t)labs(tensor->strides[k]) <= step)
                covered += (uint64_t)labs(tensor->strides[k]) * (uint64_t)(tensor->shape[k] - 1);
        if (step < covered)
            return true;
    }
    return false;
}
