/* A tensor with several holders: a list, which libophost frees as a whole, and whose items each
 * become an array; or an ophost.Tensor, and what has been exported of it. */
#ifndef OPH_PY_SHARE_H
#define OPH_PY_SHARE_H

#include "native.h"
#include <stdatomic.h>

struct oph_py_share {
    oph_tensor *list;
    atomic_size_t refs; /* PyTorch may drop an item on any thread, without the GIL */
};

/* Consumes the list. */
static inline struct oph_py_share *oph_py_share_new(oph_tensor *list)
{
    struct oph_py_share *share = malloc(sizeof *share);
    if (!share) {
        oph_tensor_free(list);
        return (void *)PyErr_NoMemory();
    }
    share->list = list;
    atomic_init(&share->refs, 1);
    return share;
}

static inline struct oph_py_share *oph_py_share_ref(struct oph_py_share *share)
{
    atomic_fetch_add_explicit(&share->refs, 1, memory_order_relaxed);
    return share;
}

/* Lets go of a result: of the share if it has one, else of the tensor. Needs no GIL. */
static inline void oph_py_share_release(oph_tensor *tensor, struct oph_py_share *share)
{
    if (OPH_LIKELY(!share)) {
        oph_tensor_free(tensor);
        return;
    }
    /* Pairs with itself: each holder's use of the memory is over before the last frees it. */
    if (atomic_fetch_sub_explicit(&share->refs, 1, memory_order_acq_rel) == 1) {
        oph_tensor_free(share->list);
        free(share);
    }
}

#endif
