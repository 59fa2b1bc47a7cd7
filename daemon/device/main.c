/* ophost-device: does for a builder what needs a driver, so that no builder loads one.
 *
 * ophost-device list KIND
 *     Prints {devices: [{device, model, memory_bytes, target}]} or {error}.
 * ophost-device compile NUMBER SOURCE OUTPUT OPTIONS [KERNEL]
 *     Builds an OpenCL program for that device, or fails and prints the build's log. With KERNEL,
 *     OUTPUT.parameters gets a line "SPACE TYPE" for each of its parameters, unless there is no
 *     such kernel. SPACE is "global", "local" or "value". */
#include "device.h"
#include "opencl_driver.h"

#include <jansson.h>
#include <limits.h>

static oph_status add_devices(int kind, json_t *devices, oph_error *err)
{
    const struct oph_device_ops *ops = oph_device_ops_of(kind);
    int count;
    OPH_TRY(ops->count(&count, err));
    for (int i = 0; i < count; i++) {
        struct oph_device_facts facts;
        OPH_TRY(ops->describe(i, &facts, err));
        if (json_array_append_new(devices, json_pack("{s:s, s:s, s:I, s:s}", "device",
                                                     OPH_DEVICE_TEXT(((oph_device){kind, i})),
                                                     "model", facts.model, "memory_bytes",
                                                     (json_int_t)facts.memory_bytes, "target",
                                                     facts.target)) != 0)
            return oph_error_set(err, OPH_UNAVAILABLE, "a device's name is not UTF-8");
    }
    return OPH_OK;
}

static int list(int kind)
{
    oph_error err;
    json_auto_t *devices = json_array();
    json_auto_t *reply = add_devices(kind, devices, &err) == OPH_OK
                             ? json_pack("{s:O}", "devices", devices)
                             : json_pack("{s:s}", "error", err.message);
    /* On a line of its own, since a driver may print too. */
    return putchar('\n') < 0 || json_dumpf(reply, stdout, 0) != 0;
}

static oph_status write_binary(cl_program program, const char *path, oph_error *err)
{
    static const char what[] = "cannot get the program's binary";
    size_t size;
    OPH_CL_TRY(GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL), what);
    OPH_AUTO_FREE unsigned char *binary = malloc(size + 1);
    if (!binary)
        return oph_error_no_memory(err);
    OPH_CL_TRY(GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL), what);
    FILE *file = fopen(path, "we");
    bool is_written = file && fwrite(binary, 1, size, file) == size;
    return file && fclose(file) == 0 && is_written
               ? OPH_OK
               : oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", path);
}

static oph_status write_parameters(cl_program program, const char *name, const char *output,
                                   oph_error *err)
{
    cl_kernel kernel = oph_cl.CreateKernel(program, name, NULL);
    cl_uint count;
    if (!kernel)
        return OPH_OK;
    OPH_CL_TRY(GetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL),
               "cannot ask about the kernel");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s.parameters", output);
    FILE *file = fopen(path, "we");
    for (cl_uint i = 0; file && i < count; i++) {
        cl_kernel_arg_address_qualifier space = 0;
        char type[256] = "";
        oph_cl.GetKernelArgInfo(kernel, i, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space,
                                NULL);
        oph_cl.GetKernelArgInfo(kernel, i, CL_KERNEL_ARG_TYPE_NAME, sizeof type, type, NULL);
        fprintf(file, "%s %s\n",
                space == CL_KERNEL_ARG_ADDRESS_PRIVATE ? "value"
                : space == CL_KERNEL_ARG_ADDRESS_LOCAL ? "local"
                                                       : "global",
                type);
    }
    return file && fclose(file) == 0
               ? OPH_OK
               : oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", path);
}

static oph_status compile(char **words, oph_error *err)
{
    cl_device_id device;
    OPH_TRY(oph_opencl_find((int)strtoul(words[0], NULL, 10) % OPH_MAX_DEVICES, &device, err));
    FILE *file = fopen(words[1], "re");
    OPH_AUTO_FREE char *source = NULL;
    bool is_read = file && getdelim(&source, &(size_t){0}, '\0', file) > 0;
    if (!file || fclose(file) != 0 || !is_read)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot read %s", words[1]);
    cl_int code;
    cl_context context = oph_cl.CreateContext(NULL, 1, &device, NULL, NULL, &code);
    OPH_TRY(oph_cl_check(code, "cannot make an OpenCL context", err));
    cl_program program =
        oph_cl.CreateProgramWithSource(context, 1, &(const char *){source}, NULL, &code);
    OPH_TRY(oph_cl_check(code, "cannot make a program", err));
    if ((code = oph_cl.BuildProgram(program, 1, &device, words[3], NULL, NULL)) != CL_SUCCESS)
        return oph_opencl_build_error(program, device, code, err);
    OPH_TRY(write_binary(program, words[2], err));
    return words[4] ? write_parameters(program, words[4], words[2], err) : OPH_OK;
}

static int run(int argc, char **argv)
{
    int kind = argc == 3 && oph_streq(argv[1], "list") ? oph_device_kind_parse(argv[2]) : 0;
    if (kind > OPH_DEVICE_CPU)
        return list(kind);
    if ((argc != 6 && argc != 7) || !oph_streq(argv[1], "compile")) {
        fputs("ophost-device is started by ophost, not by hand\n", stderr);
        return 2;
    }
    oph_error err;
    if (compile(argv + 2, &err) == OPH_OK)
        return 0;
    puts(err.message);
    return 1;
}

int main(int argc, char **argv)
{
    oph_opencl_configure(getenv("TMPDIR"), 1);
    int status = run(argc, argv);
    /* A driver's own clean-up takes time, and the builder removes what it leaves. */
    _exit(fflush(stdout) != 0 ? 1 : status);
}
