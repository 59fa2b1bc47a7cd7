/* YAML as a tree of bounded size, in which every node knows its line. */
#ifndef OPH_BUILDER_YAML_TREE_H
#define OPH_BUILDER_YAML_TREE_H

#include "disk.h"

#define OPH_YAML_MAX_DEPTH 16
#define OPH_YAML_MAX_ENTRIES 1024 /* of one map or list; also the most anchors */

#define OPH_YAML_COMMA_HINT "YAML splits {...} and [...] at commas, so put quotes around"

enum oph_yaml_kind {
    OPH_YAML_NULL,
    OPH_YAML_TEXT,
    OPH_YAML_LIST,
    OPH_YAML_MAP
};

struct oph_yaml_entry {
    const struct oph_yaml *key; /* NULL in a list */
    const struct oph_yaml *value;
};

struct oph_yaml {
    enum oph_yaml_kind kind;
    const char *file;
    size_t line;
    const char *text; /* "" for a list or a map */
    bool plain;       /* text without quotes */
    bool literal;     /* text after `|`, which starts on the next line and keeps its lines */
    bool flow;        /* a list or map in brackets */
    struct oph_yaml_entry *entries;
    size_t count;
    size_t weight; /* about its size in bytes with the aliases spelt out */
};

/* Aliases and `<<` are resolved, and a key that comes twice is refused. `file` is for messages. */
OPH_MUST_CHECK oph_status oph_yaml_parse(const char *file, struct oph_bytes text,
                                         const struct oph_yaml **out_root, oph_error *err);

/* NULL when `map` is NULL or no map, or when the key is missing or has no value. */
const struct oph_yaml *oph_yaml_get(const struct oph_yaml *map, const char *key);

/* These make nodes that messages will put at `place`. A NULL key adds to a list, and a NULL value
 * adds nothing. */
struct oph_yaml *oph_yaml_new(const struct oph_yaml *place, enum oph_yaml_kind kind);
struct oph_yaml *oph_yaml_new_text(const struct oph_yaml *place, const char *text);
void oph_yaml_add(struct oph_yaml *node, const char *key, const struct oph_yaml *value);

/* A build error that starts with the node's place. */
#define oph_yaml_fail(node, err, ...)                                                              \
    (oph_error_write(err, OPH_BUILD_ERROR, __VA_ARGS__), oph_yaml_place(node, err))
/* Puts the node's place before a callee's message. */
#define oph_yaml_place(node, err)                                                                  \
    oph_error_prefix(err, OPH_BUILD_ERROR, "%s:%zu: ", (node)->file, (node)->line)
#define OPH_TRY_AT(node, call)                                                                     \
    do {                                                                                           \
        if ((call) != OPH_OK)                                                                      \
            return oph_yaml_place(node, err);                                                      \
    } while (0)

/* Each of these checks the kind of the value of the key `what`. A NULL node passes as absent. */
OPH_MUST_CHECK oph_status oph_yaml_text(const struct oph_yaml *node, const char *what,
                                        const char **out_text, oph_error *err);
OPH_MUST_CHECK oph_status oph_yaml_bool(const struct oph_yaml *node, const char *what,
                                        bool *out_value, oph_error *err);
/* An absent map is empty. */
OPH_MUST_CHECK oph_status oph_yaml_map(const struct oph_yaml *node, const char *what,
                                       const struct oph_yaml **out_map, oph_error *err);
/* A list of texts, none empty. One text stands for a list of one. */
OPH_MUST_CHECK oph_status oph_yaml_texts(const struct oph_yaml *node, const char *what,
                                         const struct oph_yaml **out_list, oph_error *err);

/* Refuses a key that is not in `known`, which is like "one two three". */
OPH_MUST_CHECK oph_status oph_yaml_check_keys(const struct oph_yaml *map, const char *known,
                                              oph_error *err);

/* The line that a byte is on. */
size_t oph_yaml_line_at(struct oph_bytes text, size_t offset);

#endif
