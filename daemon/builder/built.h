/* The index of a built plugin, which its manifest names under `built`. It is JSON:
 *
 *     {format, targets: [{name, needs: [feature], ops: {OP: {VARIANT: {library, symbol, form}}}}],
 *      link_dirs: [absolute path], files: {NAME: hash}}
 *
 * `files` has all that was written with it. Those under OPH_BUILT_FOLDER are shared libraries. */
#ifndef OPH_BUILDER_BUILT_H
#define OPH_BUILDER_BUILT_H

#include "manifest.h"

#include <jansson.h>

#define OPH_BUILT_FORMAT 1
#define OPH_BUILT_FOLDER "ophost-built"
#define OPH_BUILT_INDEX OPH_BUILT_FOLDER "/index.json"
#define OPH_MAX_INDEX_BYTES (64 * OPH_MIB)

/* Hands a new reference to the pool. */
json_t *oph_built_keep(json_t *json);

/* Checks the format, and that no file lies outside the plugin. `shown` is for messages. */
OPH_MUST_CHECK oph_status oph_built_parse(const char *shown, struct oph_bytes text,
                                          json_t **out_index, oph_error *err);
struct oph_words oph_built_libraries(json_t *index);
/* Refuses a file that is not as it was written. */
OPH_MUST_CHECK oph_status oph_built_check_file(const json_t *index, const char *name,
                                               struct oph_bytes content, oph_error *err);
/* The texts in an array. */
struct oph_words oph_built_words(const json_t *object, const char *key);

/* Changes with what a variant's code takes for granted about its arguments. */
const char *oph_built_form(const struct oph_manifest_op *op, uint32_t combination);

/* The most capable target that this machine's CPU can run. */
OPH_MUST_CHECK oph_status oph_built_choose(const json_t *index, const json_t **out_target,
                                           oph_error *err);
/* Whether the op was compiled, or else is in `library`. */
bool oph_built_has(const json_t *index, const struct oph_manifest_op *op);
/* The library is one of the index's files. */
OPH_MUST_CHECK oph_status oph_built_find(const json_t *target, const struct oph_manifest_op *op,
                                         const struct oph_variant *variant,
                                         const char **out_library, const char **out_symbol,
                                         oph_error *err);

#endif
