/* The tensors that the library makes. Each is freed by oph_tensor_free. */
#ifndef OPH_TENSOR_H
#define OPH_TENSOR_H

#include "connection.h"

struct oph_owned {
    oph_tensor tensor;
    oph_connection *connection; /* with block, unless the data is private or another's */
    struct oph_block *block;
    int inplace_input;
    bool is_embedded; /* in a submitted call's own allocation */
    /* Shape and strides, and then private data. In a list: its items, and the tensors that own
     * them. */
    _Alignas(16) int64_t dims[];
};

/* These need the connection's lock. The shape must have passed oph_size_bytes. */

/* Dense and uncleared. A tiny one is not put in a region. */
OPH_MUST_CHECK oph_status oph_tensor_make(oph_connection *connection, oph_dtype dtype, int32_t ndim,
                                          const int64_t *shape, oph_tensor **out_tensor,
                                          oph_error *err);
/* In a region on like's device. `gpu` is that of a CUDA device, and else NULL. */
OPH_MUST_CHECK oph_status oph_tensor_make_on(oph_connection *connection, struct oph_gpu_use *gpu,
                                             const oph_tensor *like, oph_tensor **out_tensor,
                                             oph_error *err);
/* Of like's dtype and shape, and private if it is tiny. */
OPH_MUST_CHECK oph_status oph_tensor_make_sized(oph_connection *connection, const oph_tensor *like,
                                                size_t size_bytes, oph_tensor **out_tensor,
                                                oph_error *err);
/* A copy of the description alone, which keeps `block` alive unless that is NULL. */
OPH_MUST_CHECK oph_status oph_tensor_alias(oph_connection *connection, const oph_tensor *tensor,
                                           struct oph_block *block, oph_tensor **out_tensor,
                                           oph_error *err);

static inline size_t oph_embedded_size(int32_t ndim)
{
    return oph_round_up(sizeof(struct oph_owned) + (size_t)ndim * sizeof(int64_t), 16);
}

/* The same for a dense one, in oph_embedded_size bytes of `room`. Only the next may free it. */
static inline oph_tensor *oph_tensor_embed(oph_connection *connection, const oph_tensor *tensor,
                                           struct oph_block *block, void *room)
{
    struct oph_owned *owned = room;
    *owned = (struct oph_owned){*tensor, connection, block, -1, true};
    owned->tensor.shape = owned->dims;
    owned->tensor.strides = NULL;
    for (int32_t i = 0; i < tensor->ndim; i++)
        owned->dims[i] = tensor->shape[i];
    block->refs++;
    connection->refs++;
    return &owned->tensor;
}

/* Never the connection's last reference. */
void oph_tensor_free_locked(oph_tensor *tensor);

/* The rest needs no lock. */

OPH_MUST_CHECK oph_status oph_tensor_make_private(const oph_tensor *like, size_t size_bytes,
                                                  oph_tensor **out_tensor, oph_error *err);

/* Put a tensor in each place of oph_tensor_owned_items, and then finish it. It can be freed at any
 * stage. */
OPH_MUST_CHECK oph_status oph_tensor_make_list(size_t count, oph_tensor **out_list, oph_error *err);
void oph_tensor_finish_list(oph_tensor *list);

static inline oph_tensor **oph_tensor_owned_items(oph_tensor *list)
{
    return (oph_tensor **)((oph_tensor *)list->data + oph_tensor_item_count(list));
}

static inline struct oph_block *oph_tensor_block(const oph_tensor *tensor)
{
    return ((const struct oph_owned *)tensor)->block;
}

#endif
