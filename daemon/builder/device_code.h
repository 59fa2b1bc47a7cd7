/* Compiles .cu, .ptx and .cl sources.
 *
 * nvcc hands its arguments to a shell, and OpenCL splits its options at spaces. So macros and the
 * sources' names go into a file that includes them, and folders of headers are reached by links. */
#ifndef OPH_BUILDER_DEVICE_CODE_H
#define OPH_BUILDER_DEVICE_CODE_H

#include "recipe.h"

/* Makes the links. Comes before the other two. */
OPH_MUST_CHECK oph_status oph_device_code_begin(const struct oph_workshop *workshop,
                                                const struct oph_recipe *recipe, oph_error *err);

/* PTX holds only kernels, so it gives no object. */
static inline bool oph_device_code_is_ptx(const char *source)
{
    return oph_text_ends_with(source, ".ptx");
}

/* A .cu source as an object, with the prologue before it. Writes inputs.d. */
OPH_MUST_CHECK oph_status oph_device_code_object(const struct oph_workshop *workshop,
                                                 const struct oph_recipe *recipe,
                                                 const char *source, const char *prologue,
                                                 const char *object, oph_error *err);

/* Writes the device's program to the scratch file OPH_PROGRAM_FILE, and for CUDA inputs.d. With
 * `grid`, checks the kernel against the type list and gives its symbol. Without, CUDA takes one
 * source. */
#define OPH_PROGRAM_FILE "program"
OPH_MUST_CHECK oph_status oph_device_code_program(const struct oph_workshop *workshop,
                                                  const struct oph_recipe *recipe,
                                                  const struct oph_words *sources,
                                                  const char **out_symbol, oph_error *err);

/* C source that puts what a worker looks for into the library. */
const char *oph_device_code_glue(bool has_program, bool may_use_cudart);

#endif
