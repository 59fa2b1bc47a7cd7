/* Makes and frees tensors. */
#include "tensor.h"

#include "gpu.h"
#include "layout.h"

#include <fcntl.h>
#include <sys/stat.h>

static struct oph_owned *describe(oph_dtype dtype, int32_t ndim, const int64_t *shape,
                                  size_t private_bytes)
{
    _Static_assert(sizeof(struct oph_owned) % 16 == 0, "private data is aligned for any dtype");
    struct oph_owned *owned =
        malloc(sizeof *owned + 2 * (size_t)ndim * sizeof(int64_t) + private_bytes);
    if (!owned)
        return NULL;
    int64_t *strides = owned->dims + ndim;
    *owned = (struct oph_owned){
        .tensor = {strides + ndim, {OPH_DEVICE_CPU, 0}, ndim, dtype, owned->dims, strides, 0},
        .inplace_input = -1};
    for (int32_t i = 0; i < ndim; i++)
        owned->dims[i] = shape[i];
    oph_dense_strides(ndim, shape, strides);
    return owned;
}

static oph_tensor *put_on_block(struct oph_owned *owned, oph_connection *connection)
{
    owned->tensor.data = owned->block->data;
    owned->connection = connection;
    connection->refs++;
    return &owned->tensor;
}

static inline oph_status make(oph_connection *connection, const oph_tensor *like, size_t size,
                              bool is_private, oph_tensor **out_tensor, oph_error *err)
{
    OPH_AUTO_FREE struct oph_owned *owned =
        describe(like->dtype, like->ndim, like->shape, is_private ? size : 0);
    if (!owned)
        return oph_error_no_memory(err);
    if (!is_private) {
        OPH_TRY(oph_heap_take(&connection->heap, size, &owned->block, err));
        put_on_block(owned, connection);
    }
    *out_tensor = &oph_steal(&owned)->tensor;
    return OPH_OK;
}

oph_status oph_tensor_make(oph_connection *connection, oph_dtype dtype, int32_t ndim,
                           const int64_t *shape, oph_tensor **out_tensor, oph_error *err)
{
    size_t size = 0;
    oph_size_bytes(dtype, ndim, shape, &size);
    oph_tensor like = oph_tensor_wrap(NULL, dtype, ndim, shape);
    return make(connection, &like, size, size <= OPH_INLINE_BYTES, out_tensor, err);
}

oph_status oph_tensor_make_on(oph_connection *connection, struct oph_gpu_use *gpu,
                              const oph_tensor *like, oph_tensor **out_tensor, oph_error *err)
{
    OPH_AUTO_FREE struct oph_owned *owned = describe(like->dtype, like->ndim, like->shape, 0);
    if (!owned)
        return oph_error_no_memory(err);
    OPH_TRY(oph_heap_take(gpu ? &gpu->heap : &connection->heap, oph_tensor_size_bytes(like),
                          &owned->block, err));
    owned->tensor.device = like->device;
    *out_tensor = put_on_block(oph_steal(&owned), connection);
    return OPH_OK;
}

oph_status oph_tensor_make_sized(oph_connection *connection, const oph_tensor *like,
                                 size_t size_bytes, oph_tensor **out_tensor, oph_error *err)
{
    return make(connection, like, size_bytes, size_bytes <= OPH_INLINE_BYTES, out_tensor, err);
}

oph_status oph_tensor_make_private(const oph_tensor *like, size_t size_bytes,
                                   oph_tensor **out_tensor, oph_error *err)
{
    return make(NULL, like, size_bytes, true, out_tensor, err);
}

oph_status oph_tensor_make_list(size_t count, oph_tensor **out_list, oph_error *err)
{
    struct oph_owned *owned =
        calloc(1, sizeof *owned + count * (sizeof(oph_tensor) + sizeof(void *)));
    if (!owned)
        return oph_error_no_memory(err);
    owned->tensor = oph_tensor_list_wrap((oph_tensor *)owned->dims, count);
    owned->inplace_input = -1;
    *out_list = &owned->tensor;
    return OPH_OK;
}

void oph_tensor_finish_list(oph_tensor *list)
{
    for (size_t i = 0; i < oph_tensor_item_count(list); i++)
        ((oph_tensor *)list->data)[i] = *oph_tensor_owned_items(list)[i];
}

int oph_tensor_inplace_input(const oph_tensor *tensor)
{
    return tensor ? ((const struct oph_owned *)tensor)->inplace_input : -1;
}

oph_status oph_tensor_alias(oph_connection *connection, const oph_tensor *tensor,
                            struct oph_block *block, oph_tensor **out_tensor, oph_error *err)
{
    struct oph_owned *owned = describe(tensor->dtype, tensor->ndim, tensor->shape, 0);
    if (!owned)
        return oph_error_no_memory(err);
    owned->tensor.data = oph_layout_data(tensor);
    owned->tensor.device = tensor->device;
    for (int32_t i = 0; tensor->strides && i < tensor->ndim; i++)
        owned->tensor.strides[i] = tensor->strides[i];
    if (block) {
        owned->block = block;
        owned->connection = connection;
        block->refs++;
        connection->refs++;
    }
    *out_tensor = &owned->tensor;
    return OPH_OK;
}

void oph_tensor_free_locked(oph_tensor *tensor)
{
    struct oph_owned *owned = (struct oph_owned *)tensor;
    if (!owned)
        return;
    for (size_t i = 0; oph_tensor_is_list(tensor) && i < oph_tensor_item_count(tensor); i++)
        oph_tensor_free_locked(oph_tensor_owned_items(tensor)[i]);
    if (owned->block) {
        oph_heap_give(owned->block);
        owned->connection->refs--;
    }
    if (!owned->is_embedded)
        free(owned);
}

void oph_tensor_free(oph_tensor *tensor)
{
    struct oph_owned *owned = (struct oph_owned *)tensor;
    for (size_t i = 0; tensor && oph_tensor_is_list(tensor) && i < oph_tensor_item_count(tensor);
         i++)
        oph_tensor_free(oph_tensor_owned_items(tensor)[i]);
    if (owned && owned->block) {
        pthread_mutex_lock(&owned->connection->lock);
        oph_heap_give(owned->block);
        oph_connection_unref_and_unlock(owned->connection);
    }
    free(owned);
}

static oph_status make_shared(oph_connection *connection, const oph_tensor *like,
                              oph_tensor **out_tensor, oph_error *err)
{
    struct oph_gpu_use *gpu = NULL;
    if (oph_is_on_gpu(like))
        OPH_TRY(oph_gpu_use(connection, like->device.device_id, &gpu, err));
    OPH_HOLD(&connection->lock);
    if (connection->is_closed)
        return oph_error_closed(err);
    OPH_TRY(oph_tensor_make_on(connection, gpu, like, out_tensor, err));
    oph_tensor_block(*out_tensor)->user = gpu ? OPH_ANY_USER : 0;
    return OPH_OK;
}

oph_status oph_tensor_new(oph_connection *connection, oph_dtype dtype, int32_t ndim,
                          const int64_t *shape, oph_tensor **out_tensor, oph_error *err)
{
    return oph_tensor_new_on(connection, NULL, dtype, ndim, shape, out_tensor, err);
}

oph_status oph_tensor_new_on(oph_connection *connection, const char *device, oph_dtype dtype,
                             int32_t ndim, const int64_t *shape, oph_tensor **out_tensor,
                             oph_error *err)
{
    if (!connection || !out_tensor || (!shape && ndim))
        return oph_error_null(err, "the connection, the shape or out_tensor");
    if (!oph_dtype_find(dtype))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "no dtype has code %u, %u bits and %u lanes", dtype.code, dtype.bits,
                             dtype.lanes);
    if (oph_dtype_is_bytes(dtype))
        return oph_error_set(
            err, OPH_INVALID_ARGUMENT,
            "a shape does not give the size of bytes; make a uint8 tensor and wrap its data");
    if (ndim < 0 || ndim > OPH_MAX_RANK)
        return oph_error_set(err, ndim < 0 ? OPH_INVALID_ARGUMENT : OPH_LIMIT_EXCEEDED,
                             "got rank %d, expected 0 to %d", ndim, OPH_MAX_RANK);
    for (int32_t i = 0; i < ndim; i++)
        if (shape[i] < 0)
            return oph_error_set(err, OPH_INVALID_ARGUMENT, "dimension %d is negative: %lld", i,
                                 (long long)shape[i]);
    size_t size;
    if (!oph_size_bytes(dtype, ndim, shape, &size))
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "the tensor's size overflows 64 bits");
    oph_tensor like = oph_tensor_wrap(NULL, dtype, ndim, shape);
    if (device)
        OPH_TRY(oph_device_need(device, &like.device, err));
    OPH_TRY(make_shared(connection, &like, out_tensor, err));
    oph_block_warm(oph_tensor_block(*out_tensor), size);
    return OPH_OK;
}

oph_status oph_tensor_map_file(oph_connection *connection, int fd, oph_tensor **out_tensor,
                               oph_error *err)
{
    if (!connection || !out_tensor)
        return oph_error_null(err, "the connection or out_tensor");
    struct stat about;
    if (fstat(fd, &about) != 0 || !S_ISREG(about.st_mode) || !about.st_size ||
        (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDWR)
        return oph_error_set(
            err, OPH_INVALID_ARGUMENT,
            "expected a plain file that is not empty, open for reading and writing");
    OPH_AUTO_FREE struct oph_owned *owned = describe(OPH_UINT8, 1, &(int64_t){about.st_size}, 0);
    if (!owned)
        return oph_error_no_memory(err);
    OPH_HOLD(&connection->lock);
    if (connection->is_closed)
        return oph_error_closed(err);
    OPH_TRY(oph_heap_take_file(&connection->heap, fd, (size_t)about.st_size, &owned->block, err));
    *out_tensor = put_on_block(oph_steal(&owned), connection);
    return OPH_OK;
}
