// Ops as TVM-FFI's users write them. They know nothing of ophost.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/error.h>
#include <tvm/ffi/function.h>
#include <tvm/ffi/optional.h>
#include <tvm/ffi/string.h>

#include <cstdio>
#include <string>

using tvm::ffi::Optional;
using tvm::ffi::String;
using tvm::ffi::TensorView;

static void axpy(TensorView x, Optional<TensorView> bias, TensorView y, double alpha)
{
    if (alpha == 0)
        TVM_FFI_THROW(ValueError) << "alpha must not be " << alpha;
    TVM_FFI_ICHECK(x.IsContiguous() && y.IsContiguous());
    const float *in = static_cast<const float *>(x.data_ptr());
    const float *add = bias.has_value() ? static_cast<float *>(bias.value().data_ptr()) : nullptr;
    for (int64_t i = 0; i < x.numel(); i++)
        static_cast<float *>(y.data_ptr())[i] = alpha * in[i] + (add ? add[i] : 0);
}

static void show(TensorView x, TensorView text, bool flag, int64_t count, double real, String word)
{
    std::snprintf(static_cast<char *>(text.data_ptr()), text.numel(), "%d:%d %d %d %d %lld %g %s",
                  x.dtype().code, x.dtype().bits, x.ndim(), x.device().device_type, flag,
                  static_cast<long long>(count), real, word.c_str());
}

// The output comes first, and the result is an object that its caller must release.
static String fill(TensorView y, int64_t count, double value)
{
    for (int64_t i = 0; i < count; i++)
        static_cast<double *>(y.data_ptr())[i] = value;
    return std::string(1 << 20, 'x');
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(axpy, axpy);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(show, show);
TVM_FFI_DLL_EXPORT_TYPED_FUNC(fill, fill);
