/* add() for TVM-FFI: checks its arguments, and returns a tensor from the caller's allocator. */
#include <stdbool.h>
#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>

void add(const float *a, const float *b, float *c, int64_t count);

static DLTensor *tensor_of(TVMFFIObjectHandle object)
{
    return (DLTensor *)((TVMFFIObject *)object + 1);
}

static DLTensor *float_vector(const TVMFFIAny *value)
{
    DLTensor *tensor = value->type_index == kTVMFFITensor        ? tensor_of(value->v_obj)
                       : value->type_index == kTVMFFIDLTensorPtr ? value->v_ptr
                                                                 : 0;
    bool fits = tensor && tensor->ndim == 1 && tensor->dtype.code == kDLFloat &&
                tensor->dtype.bits == 32 && (!tensor->strides || tensor->strides[0] == 1);
    return fits ? tensor : 0;
}

int __tvm_ffi_add(void *handle, const TVMFFIAny *args, int32_t count, TVMFFIAny *result)
{
    (void)handle;
    DLTensor *a = count == 2 ? float_vector(&args[0]) : 0, *b = a ? float_vector(&args[1]) : 0;
    if (!b || a->shape[0] != b->shape[0]) {
        TVMFFIErrorSetRaisedFromCStr("ValueError", "expected two float32 vectors of one size");
        return -1;
    }
    TVMFFIObjectHandle c;
    if (TVMFFIEnvTensorAlloc(a, &c) != 0)
        return -1;
    add(a->data, b->data, tensor_of(c)->data, a->shape[0]);
    *result = (TVMFFIAny){.type_index = kTVMFFITensor, .v_obj = c};
    return 0;
}
