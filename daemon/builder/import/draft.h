/* A plugin while it is being written, and the notes for its author. It lives in the pool. */
#ifndef OPH_BUILDER_IMPORT_DRAFT_H
#define OPH_BUILDER_IMPORT_DRAFT_H

#include "../manifest.h"
#include "protocol/message.h"

struct oph_draft_file {
    const char *name;
    struct oph_words pieces;
};

struct oph_draft_note {
    size_t line;
    const char *op, *message;
};

/* Set `file` and zero the rest. */
struct oph_draft {
    const char *file;             /* the description */
    struct oph_manifest manifest; /* once it is checked */
    struct oph_words lines;
    size_t manifest_bytes;
    size_t *origins, n_origins; /* for each line of the manifest, the description's line */
    struct oph_draft_file *sources;
    size_t n_sources;
    struct oph_draft_note *notes;
    size_t n_notes;
};

/* Adds one line to the manifest. What the manifest's reader finds wrong with it is reported at
 * `origin`. */
#define oph_draft_line(draft, origin, ...)                                                         \
    oph_draft_add_line(draft, origin, oph_pool_format(__VA_ARGS__))
void oph_draft_add_line(struct oph_draft *draft, const struct oph_yaml *origin, const char *line);
/* Refuses a manifest that has outgrown its limit. */
OPH_MUST_CHECK oph_status oph_draft_check_size(const struct oph_draft *draft, oph_error *err);

/* The pieces of the source with that name, which is added if it is new. Valid until the next call.
 */
struct oph_words *oph_draft_source(struct oph_draft *draft, const char *name);

/* Says what was not carried over. */
#define oph_draft_note(draft, origin, op, ...)                                                     \
    oph_draft_add_note(draft, origin, op, oph_pool_format(__VA_ARGS__))
void oph_draft_add_note(struct oph_draft *draft, const struct oph_yaml *origin, const char *op,
                        const char *message);
/* One note for the keys of a map that are not in `used`, a list like "one two". */
void oph_draft_note_keys(struct oph_draft *draft, const char *op, const struct oph_yaml *map,
                         const char *used);

/* Reads the manifest as a build would. */
OPH_MUST_CHECK oph_status oph_draft_check(struct oph_draft *draft, oph_error *err);
/* Writes the reply's ops, files and notes. */
void oph_draft_put(struct oph_draft *draft, struct oph_writer *reply);

/* UTF-8 text as a YAML scalar on one line. `in_brackets` is for inside [...] or {...}. */
const char *oph_draft_scalar(const char *text, bool in_brackets);

#endif
