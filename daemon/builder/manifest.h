/* A plugin's manifest, checked in full. It lives in the pool. */
#ifndef OPH_BUILDER_MANIFEST_H
#define OPH_BUILDER_MANIFEST_H

#include "contract.h"
#include "daemon/compiler/graph.h"
#include "protocol/launch.h"
#include "yaml_tree.h"

enum oph_language {
    OPH_LANGUAGE_C,
    OPH_LANGUAGE_CXX,
    OPH_LANGUAGE_CUDA,
    OPH_LANGUAGE_OPENCL,
    OPH_LANGUAGE_COUNT
};

enum oph_path_kind {
    OPH_PATH_HEADER_FOLDER,
    OPH_PATH_HEADER, /* one that is included by force */
    OPH_PATH_LIBRARY_FOLDER
};

/* A path from `include`, `link_dirs` or `flags`, which a build must find in the snapshot. */
struct oph_path_flag {
    enum oph_path_kind kind;
    const char *flag; /* such as "-I" */
    const char *path;
    const struct oph_yaml *place;
};

/* What a manifest tells the compiler and the linker. */
struct oph_flags {
    struct oph_words words;     /* with the constants; without paths and libraries */
    struct oph_words libraries; /* each as it follows -l */
    struct oph_path_flag *paths;
    size_t n_paths;
};

struct oph_target_flags {
    const char *target;
    struct oph_flags flags;
};

/* The flags of a plugin, or of one op. */
struct oph_scope {
    struct oph_flags flags;
    struct oph_target_flags *targets;
    size_t n_targets;
};

/* An op, which is also its form for the CPU. Its form for another device is a copy that differs in
 * `function`, `sources`, `convention` and all from `kind` on. */
struct oph_manifest_op {
    const struct oph_yaml *place, *body;
    struct oph_schema *schema;
    const struct oph_yaml *function;              /* NULL, a name, or a map from dtypes to names */
    const struct oph_yaml *hooks[OPH_HOOK_COUNT]; /* each a name, or NULL */
    const struct oph_yaml *sources;               /* a list of its own ones */
    struct oph_convention convention;
    struct oph_scope scope;
    bool reentrant;
    struct oph_manifest_example *examples;
    size_t n_examples;
    const struct oph_kernel *kernel; /* what it is compiled from, or NULL */
    size_t module;                   /* that has it */
    /* Of a graph, whose `kernel` is only a description. */
    const struct oph_graph_source *graph;
    const struct oph_graph_summary *summary;

    int kind;                       /* of device */
    const struct oph_yaml *call;    /* the map that has `function`, `args` and their like */
    const struct oph_yaml *code;    /* in the device's language, or NULL */
    const struct oph_yaml *program; /* the source of a host function's kernels, or NULL */
    struct oph_scope device_scope;
    struct oph_launch_texts launch;
    bool waits_for_device;
    struct oph_manifest_op *others[OPH_ANY_DEVICE]; /* by kind; only in the op itself */
};

/* Python text that holds kernels. */
struct oph_module {
    struct oph_kernel_source *pieces;
    size_t n_pieces;
};

/* How a manifest gets at its .py sources, which its ops come from. */
struct oph_manifest_files {
    oph_status (*read)(void *arg, const struct oph_yaml *name, struct oph_bytes *out_content,
                       oph_error *err);
    void *arg;
    bool is_definition;
    struct oph_bytes uses; /* what the daemon says of a graph's ops, as a message */
    bool is_lone;          /* the manifest stands for one such file, and has its path in messages */
};

struct oph_manifest {
    const struct oph_yaml *root;
    const char *label, *group;                     /* or NULL */
    const struct oph_yaml *code, *library, *built; /* texts, or NULL */
    const struct oph_yaml *sources, *data; /* lists; the .py sources are among the modules */
    const struct oph_yaml *pkg_config;     /* a list */
    struct oph_scope scope;
    struct oph_flags all_flags; /* of every op and target, for finding the files that they name */
    struct oph_manifest_op *ops;
    size_t n_ops;
    const struct oph_manifest_op **forms; /* of all ops but the kernels */
    size_t n_forms;
    struct oph_module *modules;
    size_t n_modules;
    const struct oph_graph_source *graph; /* or NULL */
    const char **needs;                   /* the ops that it calls, if the daemon must give them */
    struct oph_words cuda_flags;
};

/* The keys of a plugin and of an op that only a compiler needs. */
#define OPH_PLUGIN_COMPILER_KEYS                                                                   \
    "flags constants targets link link_dirs include pkg_config cuda_flags"
#define OPH_OP_COMPILER_KEYS "flags constants targets"

/* `file` is the manifest's path in messages. `files` may be NULL. */
OPH_MUST_CHECK oph_status oph_manifest_parse(const char *file, struct oph_bytes text,
                                             const struct oph_manifest_files *files,
                                             struct oph_manifest *out_manifest, oph_error *err);

/* The ops' names, as far as they can be told from a manifest that may be broken. */
struct oph_words oph_manifest_guess_op_names(struct oph_bytes text);

/* Adds those of its kernels, also after oph_manifest_parse has failed. */
void oph_manifest_guess_kernel_names(const struct oph_manifest *manifest, struct oph_words *names);
/* The kernels' text, which a graph that calls them needs. */
void oph_put_modules(struct oph_writer *reply, const struct oph_manifest *manifest);
/* NULL when there is none. */
const struct oph_manifest_op *oph_manifest_find(const struct oph_manifest *manifest,
                                                const char *name);

/* For the commands that start from a plugin's own manifest. */
OPH_MUST_CHECK oph_status oph_manifest_refuse_built(const struct oph_manifest *manifest,
                                                    oph_error *err);

/* NULL when the op does not run on that kind of device. */
const struct oph_manifest_op *oph_manifest_form(const struct oph_manifest_op *op, int kind);

/* From here on, an op is one of its forms. */

/* Whether the op is built from source, or else found in `library` or `built`. */
bool oph_manifest_compiles(const struct oph_manifest *manifest, const struct oph_manifest_op *op);
/* Whether the op's function has the native form. Its hooks always do. */
bool oph_manifest_is_native(const struct oph_manifest_op *op);
/* The function's name in C, with the prefix that its `abi` gives it. */
const char *oph_manifest_function(const struct oph_manifest_op *op, uint32_t combination);
/* Each name that this gives, once. */
struct oph_words oph_manifest_functions(const struct oph_manifest_op *op);
/* Refuses functions that C cannot declare, though a library from another language may have them. */
OPH_MUST_CHECK oph_status oph_manifest_check_c_names(const struct oph_manifest_op *op,
                                                     oph_error *err);
/* A combination as the name of a variant starts with it. */
const char *oph_manifest_combination(const struct oph_manifest_op *op, uint32_t combination);

/* The folders of libraries that are named by absolute paths, and so are no part of a version. */
struct oph_words oph_manifest_system_folders(const struct oph_manifest *manifest);
/* Whether the op's flags depend on the target. */
bool oph_manifest_has_targets(const struct oph_manifest *manifest,
                              const struct oph_manifest_op *op);
/* The op's flags where these keys of `targets` apply, which go from general to particular. */
struct oph_flags oph_manifest_flags(const struct oph_manifest *manifest,
                                    const struct oph_manifest_op *op, const struct oph_words *keys);

/* OPH_LANGUAGE_COUNT for a file that is no source. */
enum oph_language oph_language_of(const char *path);

/* The kinds of device whose builds take a source in this language. */
static inline int oph_language_devices(enum oph_language language)
{
    return language == OPH_LANGUAGE_CUDA     ? OPH_DEVICE_CUDA
           : language == OPH_LANGUAGE_OPENCL ? OPH_DEVICE_OPENCL
                                             : OPH_ANY_DEVICE;
}

/* That of a device's kernels; OPH_LANGUAGE_COUNT for the CPU. */
static inline enum oph_language oph_language_for(int kind)
{
    return kind == OPH_DEVICE_CUDA     ? OPH_LANGUAGE_CUDA
           : kind == OPH_DEVICE_OPENCL ? OPH_LANGUAGE_OPENCL
                                       : OPH_LANGUAGE_COUNT;
}

/* ---- The parts of oph_manifest_parse ---- */

/* Without the .py ones, which only the top of a manifest may have. */
OPH_MUST_CHECK oph_status oph_manifest_read_sources(const struct oph_yaml *map, bool is_top,
                                                    const struct oph_yaml **out_list,
                                                    oph_error *err);
OPH_MUST_CHECK oph_status oph_manifest_read_op(struct oph_yaml_entry entry,
                                               struct oph_manifest_op *out_op, oph_error *err);
/* The .py sources and `kernels`. */
OPH_MUST_CHECK oph_status oph_manifest_read_modules(struct oph_manifest *manifest,
                                                    const struct oph_manifest_files *files,
                                                    oph_error *err);
/* Adds an op for each kernel, with what `ops` says of it. */
OPH_MUST_CHECK oph_status oph_manifest_read_kernels(struct oph_manifest *manifest, oph_error *err);
/* The op has its place, body and what it is generated from. */
OPH_MUST_CHECK oph_status oph_manifest_add_generated(struct oph_manifest *manifest,
                                                     struct oph_manifest_op op, oph_error *err);
OPH_MUST_CHECK oph_status oph_manifest_read_graph(struct oph_manifest *manifest,
                                                  const struct oph_manifest_files *files,
                                                  oph_error *err);
OPH_MUST_CHECK oph_status oph_manifest_check_op_keys(const struct oph_yaml *body, oph_error *err);
/* An empty schema for the op, which the pool owns. */
OPH_MUST_CHECK oph_status oph_manifest_begin_schema(struct oph_manifest_op *op,
                                                    const char *usual_doc, oph_error *err);
OPH_MUST_CHECK oph_status oph_manifest_read_schema(struct oph_manifest_op *op, oph_error *err);
OPH_MUST_CHECK oph_status oph_manifest_read_scope(const struct oph_yaml *map,
                                                  struct oph_scope *out_scope, oph_error *err);
/* The same with `link`. */
OPH_MUST_CHECK oph_status oph_manifest_read_device_scope(const struct oph_yaml *map,
                                                         struct oph_scope *out_scope,
                                                         oph_error *err);
/* What form->call says. */
OPH_MUST_CHECK oph_status oph_manifest_read_call(struct oph_manifest_op *form, oph_error *err);
/* Comes last, since it copies the op. */
OPH_MUST_CHECK oph_status oph_manifest_read_devices(struct oph_manifest_op *op, oph_error *err);
/* All but the flags of the ops, which must have been read. */
OPH_MUST_CHECK oph_status oph_manifest_read_flags(struct oph_manifest *manifest, oph_error *err);
/* If the map is a SiMa dict, replaces it by the manifest that it stands for. */
OPH_MUST_CHECK oph_status oph_manifest_expand_sima(const struct oph_yaml **root, oph_error *err);

#endif
