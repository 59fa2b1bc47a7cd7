/* The kernel compiler, as the builder sees it. All that it gives lives in the pool. A fault in a
 * source is OPH_BUILD_ERROR, with "FILE:LINE:COLUMN: cause", the line and a caret. */
#ifndef OPH_COMPILER_H
#define OPH_COMPILER_H

#include "protocol/schema.h"

#define OPH_MAX_KERNEL_SOURCE_BYTES (256 * OPH_KIB) /* of a module */
#define OPH_MAX_KERNELS 1024

/* A module is one file, or pieces that were cut out of files. A piece may be indented. */
struct oph_kernel_source {
    const char *file; /* as messages show it; generated code has only its last part */
    size_t first_line;
    const char *text; /* need not end in NUL */
    size_t size_bytes;
};

/* What a variant knows about one input. */
struct oph_kernel_input {
    oph_dtype dtype;
    int32_t rank;
};

struct oph_kernel_attr {
    const char *name;
    const char *declaration; /* "float = 1.5" */
};

struct oph_kernel {
    const char *name, *doc;
    const char *file;
    size_t line;
    /* Inputs, then outputs, with `name`, `type`, `mutable` and `inplace` as a manifest has them.
     * An input is typed like "any[a_0, a_1]" or "any[*a]", and an output like "float32[a_0 + 1]"
     * or "dtype(a)[*a]". */
    struct oph_schema_tensor *tensors;
    size_t n_inputs, n_outputs;
    struct oph_kernel_attr *attrs;
    size_t n_attrs;
    struct oph_kernel_input *sample; /* inputs that it compiles for */
    struct oph_function *function;   /* the compiler's own */
};

/* Whether some line starts with a kernel's decorator. Any other Python file is no plugin. */
bool oph_kernel_source_is_marked(const struct oph_kernel_source *source);
/* The names of its kernels, as far as they can be told from a source that may be broken. The list
 * ends in NULL. */
const char **oph_kernel_guess_names(const struct oph_kernel_source *source);

/* Checks every kernel of a module. A module with none is an error. */
OPH_MUST_CHECK oph_status oph_kernels_read(const struct oph_kernel_source *sources,
                                           size_t n_sources, struct oph_kernel **out_kernels,
                                           size_t *out_count, oph_error *err);

/* The host's code is C. It defines this function in the native form, includes only <ophost/...>
 * and the C library's headers, and needs these flags and -lm. The loops are tuned already, so more
 * than -O1 only takes longer. Tuned for AMD's CPUs, gcc keeps hot counters in vector registers. */
#define OPH_KERNEL_SYMBOL "oph_kernel_main"
#define OPH_KERNEL_FLAGS                                                                           \
    "-O1 -mtune=generic -fwrapv -ffp-contract=off -fno-math-errno -fno-trapping-math -w"

struct oph_generated {
    /* It opens with a comment that says what became of each loop. */
    const char *host;
    /* NULL for the CPU, and where there is nothing to launch. Else OpenCL C or CUDA, whose kernels
     * the host's code starts with oph_launch_kernel. It includes only <ophost/...>, and needs no
     * macros. nvcc must be given -fmad=false. */
    const char *device;
};

/* Refuses inputs that the kernel cannot take, such as a float that it uses as an index, with
 * OPH_INVALID_ARGUMENT and the place. */
OPH_MUST_CHECK oph_status oph_kernel_generate(const struct oph_kernel *kernel,
                                              const struct oph_kernel_input *inputs,
                                              int device_kind, bool precise,
                                              struct oph_generated *out_generated, oph_error *err);

#endif
