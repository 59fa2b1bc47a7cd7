/* Any bytes as a .npy file. What is read must come back the same once it is saved. */
#include "fuzz.h"
#include "npy.h"

#include <ophost/types.h>

static oph_status load(int fd, oph_spec *spec, void **data, char path[64])
{
    oph_error err;
    snprintf(path, 64, "/dev/fd/%d", fd);
    return oph_npy_load(path, spec, data, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    char path[64];
    oph_spec spec, again;
    OPH_AUTO_FREE void *data = NULL;
    OPH_AUTO_FREE void *data_again = NULL;
    OPH_AUTO_CLOSE int fd = file_of(bytes, size);
    if (load(fd, &spec, &data, path) != OPH_OK)
        return 0;
    oph_tensor tensor = {.data = data, .ndim = spec.ndim, .dtype = spec.dtype, .shape = spec.shape};
    size_t size_bytes = oph_tensor_size_bytes(&tensor);
    MUST_HOLD(oph_dtype_is_bytes(spec.dtype) ? oph_offsets_are_sound(data, oph_size(&tensor), size)
                                             : size_bytes <= size);
    if (oph_npy_is_untyped(spec.dtype)) /* what is saved does not name it */
        return 0;
    MUST_HOLD(ftruncate(fd, 0) == 0 && oph_npy_save(path, &tensor, NULL) == OPH_OK);
    MUST_HOLD(load(fd, &again, &data_again, path) == OPH_OK && again.ndim == spec.ndim);
    MUST_HOLD(!size_bytes || memcmp(data, data_again, size_bytes) == 0);
    return 0;
}
