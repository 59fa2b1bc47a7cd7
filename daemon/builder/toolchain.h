/* What this machine builds with: its compilers, and the flags of the plugin's packages. */
#ifndef OPH_BUILDER_TOOLCHAIN_H
#define OPH_BUILDER_TOOLCHAIN_H

#include "job_limits.h"
#include "manifest.h"

struct oph_compiler {
    struct oph_words command; /* empty until it is needed */
    const char *identity;     /* changes with its version, and with the CPU that it targets */
};

/* All zero at first, but for the target. */
struct oph_toolchain {
    const char *target;
    struct oph_words target_keys; /* those of `targets` that apply; empty until they are needed */
    struct oph_compiler compilers[OPH_LANGUAGE_COUNT];
    const char *include_folder;                            /* holds ophost/op.h */
    const char *cuda_include_folder, *cuda_library_folder; /* the toolkit's; either may be NULL */
    struct oph_words package_compile_flags, package_link_flags;
};

/* Finds what is not known yet of all that a source in this language needs. */
OPH_MUST_CHECK oph_status oph_toolchain_prepare(struct oph_toolchain *toolchain,
                                                const struct oph_manifest *manifest,
                                                enum oph_language language,
                                                const struct oph_limits *limits, oph_error *err);

/* As the environment names it; it need not be there. */
OPH_MUST_CHECK oph_status oph_toolchain_name_compiler(enum oph_language language,
                                                      struct oph_words *out_command,
                                                      oph_error *err);

/* Looks for CUDA's toolkit, which C sources may want too. */
OPH_MUST_CHECK oph_status oph_toolchain_find_cuda(struct oph_toolchain *toolchain, oph_error *err);
/* The same, and OPH_UNAVAILABLE where there is no nvcc. */
OPH_MUST_CHECK oph_status oph_toolchain_need_nvcc(struct oph_toolchain *toolchain, oph_error *err);

/* These two need a language that has been prepared. */
OPH_MUST_CHECK oph_status oph_toolchain_find_keys(struct oph_toolchain *toolchain,
                                                  enum oph_language language,
                                                  const struct oph_limits *limits, oph_error *err);
/* Adds the CPU's features that code needs when it is compiled with these flags too. */
OPH_MUST_CHECK oph_status oph_toolchain_add_features(const struct oph_toolchain *toolchain,
                                                     enum oph_language language,
                                                     const struct oph_words *flags,
                                                     const struct oph_limits *limits,
                                                     struct oph_words *features, oph_error *err);

#endif
