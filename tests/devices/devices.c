/* Daemons, tensors and calls for the tests of devices. */
#include "devices.h"

#include "protocol/dtype.h"

#define STANDIN_FOLDER TEST_BUILD_DIR "/tests/cuda-standin"

oph_connection *host;
oph_error err;
void *cuda_library;

static oph_tensor *all_kept[1024];
static size_t n_kept;

__attribute__((destructor)) static void free_kept(void)
{
    while (n_kept)
        oph_tensor_free(all_kept[--n_kept]);
}

oph_tensor *kept(oph_tensor *tensor)
{
    REQUIRE(n_kept < COUNT(all_kept), "too many tensors");
    return all_kept[n_kept++] = tensor;
}

bool is_real_gpu(void)
{
    return getenv("OPHOST_TEST_GPU");
}

void use_cuda(void)
{
    if (!is_real_gpu()) {
        setenv("LD_LIBRARY_PATH", STANDIN_FOLDER, 1);
        unsetenv("CUDA_VISIBLE_DEVICES");
    }
    cuda_library =
        dlopen(is_real_gpu() ? "libcuda.so.1" : STANDIN_FOLDER "/libcuda.so.1", RTLD_NOW);
    REQUIRE(cuda_library, "%s", dlerror());
}

void start(const char *plugins)
{
    device_prepare();
    if (!plugins) {
        /* Devices' compilers are slow, so a program's tests share what they have built. */
        setenv("OPHOST_CACHE", test_path("../devices-cache"), 1);
        REQUIRE(RUN("cp", "-r", DEVICE_OPS, "ops").status == 0, "cannot copy the plugin");
    }
    /* NVIDIA's runtime works only with NVIDIA's driver. */
    if (!plugins && cuda_library && !is_real_gpu())
        test_write(
            "ops/ophost.yaml",
            test_format("%slink_dirs: '%s'\n", test_read("ops/ophost.yaml", NULL), STANDIN_FOLDER));
    host = test_connect_private(plugins ?: "ops");
}

int64_t many_rounds(void)
{
    return !cuda_library ? 30000000 : is_real_gpu() ? 5000000 : 200000;
}

static oph_tensor *empty(const char *where, oph_dtype dtype, int32_t ndim, const int64_t *shape)
{
    oph_tensor *tensor = NULL;
    REQUIRE_OK(oph_tensor_new_on(host, where, dtype, ndim, shape, &tensor, &err));
    return kept(tensor);
}

oph_tensor *copy_to(const char *where, const oph_tensor *tensor)
{
    oph_tensor *copy = empty(where, tensor->dtype, tensor->ndim, tensor->shape);
    REQUIRE_OK(oph_tensor_copy(host, copy, tensor, NULL, &err));
    return copy;
}

oph_tensor *numbers(const char *where, int64_t count, const int32_t *values)
{
    oph_tensor given = oph_tensor_wrap(values, OPH_INT32, 1, &count);
    return copy_to(where, &given);
}

oph_tensor *filled(const char *where, oph_dtype dtype, int32_t ndim, const int64_t *shape)
{
    static uint64_t seed = 1;
    oph_tensor *tensor = empty("cpu", dtype, ndim, shape);
    for (size_t i = 0, count = oph_tensor_size_bytes(tensor) * 8 / dtype.bits; i < count; i++) {
        int16_t value = (int16_t)(test_random(&seed) % 2000 + 1);
        if (dtype.code == OPH_CODE_FLOAT)
            ((float *)tensor->data)[i] = value;
        else if (dtype.bits == 16)
            ((int16_t *)tensor->data)[i] = value;
        else
            ((int32_t *)tensor->data)[i] = value;
    }
    return strcmp(where, "cpu") == 0 ? tensor : copy_to(where, tensor);
}

oph_status try_call(const char *op, const oph_tensor *const *inputs, size_t n_inputs,
                    const oph_call_options *options, oph_tensor **out_result)
{
    oph_tensor *result = out_result ? *out_result : NULL;
    bool is_new = !result;
    oph_status status =
        oph_execute(test_bind(host, op), inputs, n_inputs, &result, 1, options, &err);
    *(out_result ?: &result) = is_new ? kept(result) : result;
    return status;
}

oph_tensor *call(const char *op, const oph_tensor *const *inputs, size_t n_inputs,
                 const oph_call_options *options)
{
    oph_tensor *result = NULL;
    REQUIRE_OK(try_call(op, inputs, n_inputs, options, &result));
    return result;
}

const char *difference(const oph_tensor *got, const oph_tensor *expected)
{
    got = copy_to("cpu", got);
    expected = copy_to("cpu", expected);
    if (!oph_dtype_equal(got->dtype, expected->dtype) || got->ndim != expected->ndim)
        return "the dtype or the rank differs";
    for (int32_t i = 0; i < got->ndim; i++)
        if (got->shape[i] != expected->shape[i])
            return test_format("dimension %d is %ld, not %ld", i, got->shape[i],
                               expected->shape[i]);
    const unsigned char *a = got->data, *b = expected->data;
    for (size_t i = 0, size = oph_tensor_size_bytes(got); i < size; i++)
        if (a[i] != b[i])
            return test_format("byte %zu of %zu is %d, not %d", i, size, a[i], b[i]);
    return NULL;
}

double figure(const char *op, const char *name)
{
    /* A call is counted after its answer, but before the lane's next call. */
    call("on_cpu", INPUTS(filled("cpu", OPH_INT32, SHAPE(1))), NULL);
    char *json = NULL;
    REQUIRE_OK(oph_stats(host, &json, &err));
    json_t *rows = json_object_get(test_parse(json), "ops"), *row;
    double total = 0;
    size_t i;
    json_array_foreach (rows, i, row)
        if (strcmp(json_string_value(json_object_get(row, "op")), op) == 0) {
            REQUIRE(json_object_get(row, name), "stats has no %s", name);
            total += json_number_value(json_object_get(row, name));
        }
    return total;
}
