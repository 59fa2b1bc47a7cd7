/* Takes a module from its text to its kernels' schemas, and a kernel from there to code. */
#include "compiler.h"

#include "emit/emitter.h"
#include "front/lower.h"
#include "passes/passes.h"

#define MAX_MODULE_OPERATIONS (10 * OPH_MAX_OPERATIONS)

static oph_status check_size(const struct oph_kernel_source *sources, size_t n_sources,
                             oph_error *err)
{
    size_t size_bytes = 0;
    for (size_t i = 0; i < n_sources; i++)
        if ((size_bytes += sources[i].size_bytes) > OPH_MAX_KERNEL_SOURCE_BYTES)
            return oph_error_set(err, OPH_BUILD_ERROR,
                                 "%s is over the limit of %zu KiB for kernels", sources[i].file,
                                 OPH_MAX_KERNEL_SOURCE_BYTES / OPH_KIB);
    return OPH_OK;
}

static const char *read_kernel(struct oph_function *function, size_t n_before,
                               struct oph_kernel *out_kernel, size_t *n_operations)
{
    struct oph_failure failure = {0};
    if (n_before == OPH_MAX_KERNELS || *n_operations > (size_t)MAX_MODULE_OPERATIONS)
        oph_fail_at(&failure, function->name->spot,
                    "a file has at most %d kernels, with %d operations in all", OPH_MAX_KERNELS,
                    MAX_MODULE_OPERATIONS);
    oph_read_reg_info(function, &failure);
    oph_parse_function(function, &failure);
    return failure.message ?: oph_describe_kernel(function, out_kernel, n_operations);
}

oph_status oph_kernels_read(const struct oph_kernel_source *sources, size_t n_sources,
                            struct oph_kernel **out_kernels, size_t *out_count, oph_error *err)
{
    OPH_TRY(check_size(sources, n_sources, err));
    struct oph_failure failure = {0};
    struct oph_function **functions =
        oph_read_module(oph_tokenize(sources, n_sources, &failure), &failure);
    *out_kernels = NULL;
    *out_count = 0;
    for (size_t i = 0, n_operations = 0; functions[i] && !failure.message; i++)
        failure.message =
            read_kernel(functions[i], i, OPH_APPEND(*out_kernels, *out_count), &n_operations);
    if (failure.message)
        return oph_error_set(err, OPH_BUILD_ERROR, "%s", failure.message);
    if (!*out_count)
        return oph_error_set(err, OPH_BUILD_ERROR, "%s has no function with the decorator @kernel",
                             n_sources ? sources->file : "the source");
    return OPH_OK;
}

static const char *check_reg_info(const struct oph_kernel *kernel,
                                  const struct oph_kernel_input *inputs)
{
    const struct oph_function *function = kernel->function;
    struct oph_code rows = {0};
    for (size_t row = 0; row < function->n_rows; row++) {
        struct oph_code names = {0};
        bool fits = true;
        for (size_t i = 0; i < kernel->n_inputs; i++) {
            enum oph_type type = function->rows[row][i];
            fits &= type == OPH_T_COUNT || type == oph_type_of_dtype(inputs[i].dtype);
            oph_code_line(&names, "%s", type == OPH_T_COUNT ? "any" : oph_type_name(type));
        }
        if (fits)
            return NULL;
        oph_code_line(&rows, "(%s)", oph_code_join(&names, ", "));
    }
    return rows.count ? oph_spot_show(function->mark->spot,
                                      oph_pool_format("reg_info allows only the dtypes %.2000s",
                                                      oph_code_join(&rows, " or ")))
                      : NULL;
}

const char *oph_lower_checked(const struct oph_kernel *kernel,
                              const struct oph_kernel_input *inputs, bool precise,
                              struct oph_lowered *out_lowered)
{
    return check_reg_info(kernel, inputs)
               ?: oph_lower(kernel->function, inputs, precise, NULL, out_lowered);
}

oph_status oph_kernel_generate(const struct oph_kernel *kernel,
                               const struct oph_kernel_input *inputs, int device_kind, bool precise,
                               struct oph_generated *out_generated, oph_error *err)
{
    struct oph_lowered lowered;
    const char *failure = oph_lower_checked(kernel, inputs, precise, &lowered);
    if (failure)
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "%s", failure);
    lowered.program->device_kind = device_kind;
    oph_run_passes(lowered.program);
    *out_generated = oph_emit(lowered.program);
    return OPH_OK;
}
