/* The parts of DLPack 1.2's ABI that the extension uses; distributions ship an older header. */
#ifndef OPH_PY_DLPACK_ABI_H
#define OPH_PY_DLPACK_ABI_H

#include <ophost/op.h>

#define OPH_DL_MAJOR 1
#define OPH_DL_MINOR 2
#define OPH_DL_READ_ONLY 1U
#define OPH_DL_IS_COPY 2U
#define OPH_DL_PINNED_CPU 3

#define OPH_DL_CAPSULE "dltensor_versioned"
#define OPH_DL_OLD_CAPSULE "dltensor"
#define OPH_DL_EXCHANGE_CAPSULE "dlpack_exchange_api"

/* DLManagedTensor, from before DLPack had versions and flags. */
struct oph_dl_old_tensor {
    oph_tensor tensor;
    void *context;
    void (*release)(struct oph_dl_old_tensor *self);
};

/* DLManagedTensorVersioned. */
struct oph_dl_tensor {
    uint32_t major, minor;
    void *context;
    void (*release)(struct oph_dl_tensor *self);
    uint64_t flags;
    oph_tensor tensor;
};

/* DLPackExchangeAPI. A function returns 0, or -1 with a Python exception. */
struct oph_dl_exchange {
    uint32_t major, minor;
    const struct oph_dl_exchange *older;
    void (*unused[2])(void);
    int (*to_object)(struct oph_dl_tensor *consumed, void **out_object);
    int (*describe)(void *object, oph_tensor *out_tensor); /* may be NULL */
};

#endif
