/* Writes plugins with CUDA code, and calls them through a daemon. */
#include "plugins.h"

#include <dlfcn.h>

/* Several blocks, and a part of one. */
#define LENGTH 1001

oph_error err;
static bool is_standin;

bool has_real_gpu(void)
{
    return getenv("OPHOST_TEST_GPU") && !is_standin;
}

/* This process has read LD_LIBRARY_PATH already, but a library that is loaded is found by name. */
void use_standin(void)
{
    is_standin = true;
    setenv("LD_LIBRARY_PATH", STANDIN_FOLDER, 1);
    setenv("STANDIN_DELAY_US", "2000", 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    REQUIRE(dlopen(STANDIN_FOLDER "/libcuda.so.1", RTLD_NOW), "%s", dlerror());
}

void choose_driver(void)
{
    if (!has_real_gpu())
        use_standin();
}

const char *runtime_keys(void)
{
    return has_real_gpu() ? "" : "link: [cudart]\nlink_dirs: ['" STANDIN_FOLDER "']\n";
}

void write_cuda_plugin(const char *manifest, const char *source)
{
    test_write("plugin/ophost.yaml", manifest);
    if (source)
        test_write("plugin/k.cu", source);
}

oph_connection *serve_cuda_plugin(const char *manifest, const char *source)
{
    choose_driver();
    write_cuda_plugin(manifest, source);
    return test_connect_private("plugin");
}

oph_status try_scaling(oph_connection *host, const char *name, const char *device, float factor)
{
    float in[LENGTH], out[LENGTH] = {0};
    for (int i = 0; i < LENGTH; i++)
        in[i] = (float)i + 1;
    const int64_t length = LENGTH;
    oph_tensor x = oph_tensor_wrap(in, OPH_FLOAT32, 1, &length);
    oph_tensor y = oph_tensor_wrap(out, OPH_FLOAT32, 1, &length);
    oph_op *op = NULL;
    oph_status status = oph_bind(host, name, NULL, 0, &op, &err)
                            ?: oph_execute(op, INPUTS(&x), (oph_tensor *[]){&y}, 1,
                                           OPH_CALL_OPTIONS(.device = device), &err);
    oph_op_free(op);
    for (int i = 0; status == OPH_OK && i < LENGTH; i++)
        REQUIRE(out[i] == factor * in[i], "%s gave %g at %d, not %g", name, out[i], i,
                factor * in[i]);
    return status;
}

void require_success(struct test_run run)
{
    REQUIRE(run.status == 0, "status %d: %s%s", run.status, run.out, run.err);
}
