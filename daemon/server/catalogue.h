/* Plugins, and which of them has an op. */
#ifndef OPH_CATALOGUE_H
#define OPH_CATALOGUE_H

#include "version.h"

struct oph_stamped_file {
    char *path;
    int64_t stamp;
};

struct oph_plugin {
    struct oph_plugin *next;
    uint64_t id;
    enum oph_origin origin;
    size_t rank; /* which --plugins flag it is from */
    char *name, *path;
    struct oph_version *serving;
    struct oph_version *previous; /* for a rollback, and so that it stays in the cache */
    char *error;                  /* of the newest edit */
    struct oph_strings op_names;  /* of the newest edit, as far as they can be told */
    bool is_read;                 /* its first edit has been read */
    bool is_settled;              /* and built, or found broken */
    bool is_tentative;            /* it goes, and hides nothing, unless it comes to serve */
    bool is_doubtful;             /* a Python file in a folder of plugins, which need not be one */
    bool is_dormant;              /* such a file that has shown no kernel, which nobody hears of */
    bool is_replayed;             /* a definition that its client made with an earlier daemon */
    bool has_sender;              /* a request waits for the edit that it sent */
    bool is_doomed;               /* the next sweep frees it */

    /* Its source, where that is not the folder at `path`. */
    char *manifest;
    int pack;

    /* Of a graph, by uses.c. */
    struct oph_uses uses;
    bool awaits_uses;
    uint64_t followed_serial;

    /* By the watch. */
    struct oph_stamped_file *files;
    size_t n_files;
    uint64_t files_serial; /* tells this list from every other, so an outdated scan is ignored */
    uint64_t missing_since_ns;

    /* By reload.c. */
    bool is_dirty;
    struct oph_job *reader, *storer;
    struct oph_version *candidate;
    bool is_loadable;     /* the candidate is, and has only its examples left to pass */
    uint64_t quiet_at_ns; /* when a data file that was being written counts as whole */
    uint64_t retry_ns;    /* not 0 after a failure that was not the edit's own fault */
    int failed_pin;       /* on the edit that failed to build or load, or -1 */
    bool is_falling_back; /* to the last good version, or in a rollback to the one before */
    bool is_rolling_back;
    char *rollback_error; /* why the last one failed, or NULL */
    char *source_hash;    /* of its newest edit that could be read, or NULL */
    char *held_hash;      /* of the edit that a rollback keeps from serving, or NULL */
};

/* A list of plugins is in the order in which they win an op's name. */
extern struct oph_catalogue {
    struct oph_plugin *first;
    uint64_t serial; /* grows when what serves changes, also among definitions */
    bool is_scanned;
} oph_catalogue;

/* It is read in the next pass. path may be NULL. */
struct oph_plugin *oph_plugin_new(enum oph_origin origin, const char *name, const char *path);
void oph_plugin_set_files(struct oph_plugin *plugin, msgpack_object_array files);
bool oph_plugin_is_busy(const struct oph_plugin *plugin);
/* Whether it serves the op, or would if its newest edit were good. */
bool oph_plugin_claims(const struct oph_plugin *plugin, const char *op);
/* Its error, or else that it loses an op's name to another. NULL, or for the caller to free. */
char *oph_plugin_trouble(const struct oph_plugin *plugin);
/* Whether another user's plugin in the catalogue has one of the version's ops; then err says so. */
bool oph_catalogue_clashes(const struct oph_version *version, oph_error *err);

void oph_catalogue_add(struct oph_plugin *plugin);
struct oph_plugin *oph_catalogue_find(enum oph_origin origin, const char *name);
void oph_catalogue_clear(void);
void oph_plugins_sweep(struct oph_plugin **first);

/* These look at a connection's definitions first. */
#define OPH_EACH_PLUGIN(plugin, definitions)                                                       \
    for (struct oph_plugin * (plugin) = (definitions) ?: oph_catalogue.first; plugin;              \
         (plugin) = oph_plugin_after(plugin))

static inline struct oph_plugin *oph_plugin_after(const struct oph_plugin *plugin)
{
    return plugin->next ?: plugin->origin == OPH_ORIGIN_DEFINED ? oph_catalogue.first : NULL;
}

struct oph_plugin *oph_catalogue_winner(struct oph_plugin *definitions, const char *op);
/* Until then, an op's winner may be a plugin that is not known yet. */
bool oph_catalogue_is_read(struct oph_plugin *definitions);
bool oph_catalogue_is_settled(struct oph_plugin *definitions);
bool oph_catalogue_is_ready(void);

/* Says that there is no such op, with the likeliest reason. */
oph_status oph_catalogue_not_found(struct oph_plugin *definitions, const char *op, oph_error *err);

#endif
