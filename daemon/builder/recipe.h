/* All that is known about a variant's build before the compiler runs. */
#ifndef OPH_BUILDER_RECIPE_H
#define OPH_BUILDER_RECIPE_H

#include "build.h"
#include "prototype.h"

#define OPH_MAX_PROTOTYPES (1 + OPH_HOOK_COUNT)

struct oph_recipe {
    const struct oph_manifest_op *op;
    const char *function; /* its name in the source */
    const char *symbol;
    bool may_be_linked; /* the function may come from a shared library */
    /* Of the hooks, and before them of the function if it has the native form. */
    struct oph_prototype prototypes[OPH_MAX_PROTOTYPES];
    size_t n_prototypes;
    struct oph_flags flags;
    struct oph_words sources;

    /* Commands without their files. A language that is not used has none. */
    struct oph_words compile[OPH_LANGUAGE_COUNT];
    struct oph_words linker, link_flags;
    struct oph_generated generated; /* of a kernel */
    struct oph_hash hash;

    /* Not for the CPU. */
    oph_device device;
    const char *target; /* "" where the build does not depend on the device that is present */
    struct oph_words definitions; /* lines of macros */
    struct oph_words header_folders, forced_headers;
};

/* Whether the library has code of the plugin's for the host, beside a program. */
static inline bool oph_recipe_has_host_code(const struct oph_recipe *recipe)
{
    return !recipe->op->launch.grid || recipe->n_prototypes;
}

OPH_MUST_CHECK oph_status oph_recipe_make(struct oph_workshop *workshop,
                                          const struct oph_manifest_op *op,
                                          const struct oph_variant *variant,
                                          struct oph_recipe *out_recipe, oph_error *err);

/* OPH_UNAVAILABLE where this machine lacks the device, or the nvcc that the op needs for it. That
 * is no fault of the plugin's, whose other forms can still serve. */
OPH_MUST_CHECK oph_status oph_recipe_check_machine(struct oph_workshop *workshop,
                                                   const struct oph_manifest_op *op,
                                                   oph_device device, oph_error *err);

/* ---- The parts of oph_recipe_make ---- */

struct oph_hash oph_recipe_hash(const struct oph_recipe *recipe,
                                const struct oph_toolchain *toolchain);
/* Each flag is followed by its path. */
void oph_recipe_add_header_paths(struct oph_words *flags, const struct oph_workshop *workshop,
                                 const struct oph_flags *given);
OPH_MUST_CHECK oph_status oph_recipe_find_target(struct oph_recipe *recipe,
                                                 const struct oph_workshop *workshop,
                                                 bool uses_nvcc, oph_error *err);
void oph_recipe_plan_device(struct oph_recipe *recipe, const struct oph_workshop *workshop,
                            const struct oph_variant *variant, enum oph_language language);
void oph_recipe_link_device(struct oph_recipe *recipe, const struct oph_toolchain *toolchain);

#endif
