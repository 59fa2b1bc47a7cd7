/* Tags values, and reads errors, as TVM-FFI's C ABI lays them out. */
#include "tvm_ffi.h"

#include "protocol/lane.h"

#include <dlfcn.h>

enum {
    TAG_NONE = 0,
    TAG_INT = 1,
    TAG_BOOL = 2,
    TAG_FLOAT = 3,
    TAG_TENSOR = 7,
    TAG_STRING = 8,
    FIRST_OBJECT_TAG = 64
};

struct error {
    uint64_t object_header[3];
    struct {
        const char *data;
        size_t size;
    } kind, message;
};

struct oph_tvm_ffi oph_tvm_ffi_find(void *library)
{
    return (struct oph_tvm_ffi){dlsym(library, "TVMFFIErrorMoveFromRaised"),
                                dlsym(library, "TVMFFIObjectDecRef"),
                                dlsym(library, "TVMFFIEnvSetStream")};
}

static struct oph_box box_scalar(enum oph_c_type type, const void *address)
{
    union {
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        float single;
        double wide;
    } value;
    memcpy(&value, address, sizeof value);
    if (type == OPH_C_FLOAT || type == OPH_C_DOUBLE)
        return (struct oph_box){TAG_FLOAT, .real = type == OPH_C_FLOAT ? value.single : value.wide};
    const int64_t integers[] = {[OPH_C_BOOL] = value.i8,
                                [OPH_C_INT8] = value.i8,
                                [OPH_C_INT16] = value.i16,
                                [OPH_C_INT32] = value.i32,
                                [OPH_C_INT64] = value.i64,
                                [OPH_C_UINT8] = (uint8_t)value.i8,
                                [OPH_C_UINT16] = (uint16_t)value.i16,
                                [OPH_C_UINT32] = (uint32_t)value.i32,
                                [OPH_C_UINT64] = value.i64};
    return (struct oph_box){type == OPH_C_BOOL ? TAG_BOOL : TAG_INT, .integer = integers[type]};
}

struct oph_box oph_tvm_ffi_box(const struct oph_schema *schema, const struct oph_arg *arg,
                               const void *address)
{
    static const enum oph_c_type attr_types[] = {[OPH_ATTR_BOOL] = OPH_C_BOOL,
                                                 [OPH_ATTR_INT] = OPH_C_INT64,
                                                 [OPH_ATTR_FLOAT] = OPH_C_DOUBLE};
    if (arg->kind == OPH_ARG_SCALAR)
        return box_scalar(arg->c_type, address);
    if (arg->kind == OPH_ARG_ATTR && schema->attrs[arg->index].type != OPH_ATTR_STR)
        return box_scalar(attr_types[schema->attrs[arg->index].type], address);
    const void *pointer = *(const void *const *)address;
    return (struct oph_box){!pointer                    ? TAG_NONE
                            : arg->kind == OPH_ARG_ATTR ? TAG_STRING
                                                        : TAG_TENSOR,
                            .pointer = pointer};
}

oph_status oph_tvm_ffi_finish(const struct oph_tvm_ffi *runtime, const struct oph_box *result,
                              oph_status status, oph_error *err)
{
    void *object =
        status == OPH_OK && result->tag >= FIRST_OBJECT_TAG ? (void *)result->pointer : NULL;
    if (status != OPH_OK && runtime->move_from_raised)
        runtime->move_from_raised(&object);
    const struct error *error = object;
    if (status != OPH_OK && error)
        oph_error_write(err, status, "%.*s: %.*s", (int)OPH_MIN(error->kind.size, OPH_MAX_NAME),
                        error->kind.data, (int)OPH_MIN(error->message.size, OPH_LANE_MESSAGE_SIZE),
                        error->message.data);
    if (object && runtime->release)
        runtime->release(object);
    return status;
}
