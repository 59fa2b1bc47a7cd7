/* Compiles only if protocol/cuda_driver.h and the stand-in agree with the toolkit's <cuda.h>. It is
 * C++ because C cannot take a function's type apart. The test writes the two files that it reads.
 */
#include <cuda.h>
#include <driver_types.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "ours.h"

/* The type that we declare in place of one of the toolkit's. */
template <class T, class = void> struct ours {
    using type = T;
};
template <class T> using ours_t = typename ours<T>::type;
template <class T> struct ours<T, std::enable_if_t<std::is_enum_v<T> && !std::is_const_v<T>>> {
    using type = std::underlying_type_t<T>;
};
template <class T> struct ours<T *> {
    using type = ours_t<T> *;
};
template <class T> struct ours<const T> {
    using type = const ours_t<T>;
};
template <class R, class... A> struct ours<R(A...)> {
    using type = ours_t<R>(ours_t<A>...);
};

#define STRUCT(mine, theirs)                                                                       \
    template <> struct ours<theirs> {                                                              \
        using type = mine;                                                                         \
    };                                                                                             \
    static_assert(sizeof(mine) == sizeof(theirs) && alignof(mine) == alignof(theirs), #mine)
#define PLACE(mine, field, theirs, their_field)                                                    \
    static_assert(offsetof(mine, field) == offsetof(theirs, their_field) &&                        \
                      sizeof(mine::field) == sizeof(theirs::their_field),                          \
                  #mine "." #field)

STRUCT(oph_cu_location, CUmemLocation);
PLACE(oph_cu_location, type, CUmemLocation, type);
PLACE(oph_cu_location, id, CUmemLocation, id);
STRUCT(oph_cu_properties, CUmemAllocationProp);
PLACE(oph_cu_properties, type, CUmemAllocationProp, type);
PLACE(oph_cu_properties, handle_types, CUmemAllocationProp, requestedHandleTypes);
PLACE(oph_cu_properties, location, CUmemAllocationProp, location);
PLACE(oph_cu_properties, for_windows, CUmemAllocationProp, win32HandleMetaData);
PLACE(oph_cu_properties, flags, CUmemAllocationProp, allocFlags);
STRUCT(oph_cu_access, CUmemAccessDesc);
PLACE(oph_cu_access, location, CUmemAccessDesc, location);
PLACE(oph_cu_access, flags, CUmemAccessDesc, flags);
STRUCT(oph_cu_uuid, CUuuid);
STRUCT(oph_cu_ipc_handle, CUipcMemHandle);

/* A name without its _v2 is a macro in <cuda.h>, so expanding it changes it. */
#define EXPANDED(symbol) #symbol
#define FUNCTION(name, symbol, ...)                                                                \
    static_assert(std::string_view(#symbol) == EXPANDED(symbol), #symbol " is an old name");       \
    static_assert(std::is_same_v<ours_t<decltype(symbol)>, oph_cu_result(__VA_ARGS__)>,            \
                  #symbol " has other parameters");
OPH_CU_FUNCTIONS(FUNCTION)
STANDIN_MORE_FUNCTIONS(FUNCTION)

#define ERROR(name, code, runtime_name, text)                                                      \
    static_assert(CUDA_ERROR_##name == (code) && cudaError##runtime_name == (code), #name);
STANDIN_ERRORS(ERROR)

#define THEIR_OUT_OF_MEMORY CUDA_ERROR_OUT_OF_MEMORY
#define THEIR_NO_DEVICE CUDA_ERROR_NO_DEVICE
#define THEIR_NOT_READY CUDA_ERROR_NOT_READY
#define THEIR_CAPTURE_IMPLICIT CUDA_ERROR_STREAM_CAPTURE_IMPLICIT
#define THEIR_CAPABILITY_MAJOR CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
#define THEIR_CAPABILITY_MINOR CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
#define THEIR_FUNCTION_MAX_THREADS CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
#define THEIR_FUNCTION_MAX_SHARED_BYTES CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
#define THEIR_STREAM_NON_BLOCKING CU_STREAM_NON_BLOCKING
#define THEIR_STREAM_LEGACY CU_STREAM_LEGACY
#define THEIR_STREAM_PER_THREAD CU_STREAM_PER_THREAD
#define THEIR_EVENT_NO_TIMING CU_EVENT_DISABLE_TIMING
#define THEIR_ALLOCATION_PINNED CU_MEM_ALLOCATION_TYPE_PINNED
#define THEIR_HANDLE_FD CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
#define THEIR_LOCATION_DEVICE CU_MEM_LOCATION_TYPE_DEVICE
#define THEIR_ACCESS_READ_WRITE CU_MEM_ACCESS_FLAGS_PROT_READWRITE
#define THEIR_IPC_LAZY_PEER_ACCESS CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS

/* At run time, since two are pointers. A constant that has no line above does not compile. */
#define CONSTANT(name)                                                                             \
    if (uintptr_t(OPH_CU_##name) != uintptr_t(THEIR_##name))                                       \
        return __builtin_puts("OPH_CU_" #name " has another value"), 1;

int main()
{
#include "constants.h"
}
