/* Writes plugins, and looks at the daemon and its processes. */
#ifndef TEST_SCENE_H
#define TEST_SCENE_H

#include "caller.h"

#include <signal.h>

#define SCALAR_SCHEMA "{inputs: {x: \"int64[]\"}, outputs: {y: \"int64[]\"}}"

/* Writes beside the file and renames, as editors do. */
void save(const char *path, const char *text);

/* A plugin with the ops of trouble.c. `hold_beside` and `crash_beside` are their reentrant forms.
 */
void write_trouble(const char *folder, int number);
/* The same ops under the names NAME_tally, NAME_hold, NAME_crash and, stateful, NAME_count. NAME is
 * the last part of the folder's path, and group may be NULL. A plugin that is there gets only a new
 * manifest. */
void write_member(const char *folder, const char *group, int number);
void set_number(const char *folder, int number);

/* C for an op of SCALAR_SCHEMA whose number is that C expression, and a manifest with such code. */
const char *op_source(const char *op, const char *number);
const char *op_manifest(const char *op, const char *number);
/* A plugin of one such op, in op.c. */
void write_plugin(const char *folder, const char *op, const char *number);

/* A daemon that serves write_trouble("ops/trouble", 1), a connection to it, and a board. */
struct scene {
    pid_t daemon;
    oph_connection *connection;
    const oph_tensor *tensor;
    struct board *board;
    enum way way;
};

struct scene scene_start(enum way way, const char *const *flags);
/* Serves what is in "ops", without writing anything there. */
struct scene scene_serve(enum way way, const char *const *flags);
#define SERVE_SCENE(way, ...)                                                                      \
    scene_serve(way, (const char *const[]){"--plugins", "ops", __VA_ARGS__})
#define START_SCENE(way, ...)                                                                      \
    scene_start(way, (const char *const[]){"--plugins", "ops", __VA_ARGS__})
struct caller scene_caller(const struct scene *scene, const char *op);

/* "" where the object has no such text. */
const char *text_of(const json_t *object, const char *key);
/* Its part of the status, or NULL. */
json_t *plugin_status(oph_connection *connection, const char *plugin);
/* Waits until the plugin's error has that part, and gives all of it. */
const char *await_error(oph_connection *connection, const char *plugin, const char *part);
bool is_ready(oph_connection *connection);
json_t *describe(oph_connection *connection, const char *op);
void await_log(const char *part);

oph_events *subscribe(oph_connection *connection);
/* Skips events of other kinds. */
json_t *await_event(oph_events *events, const char *kind);

/* A zombie has ended, since its parent may be slow to reap it. */
bool has_ended(pid_t pid);
/* Both return once the signal has had its effect. */
void kill_worker(pid_t pid);
void suspend(pid_t pid);
/* Workers and builders. */
size_t count_children(pid_t parent);
size_t count_in(const char *text, const char *part);
size_t count_mappings(pid_t pid, const char *part);

/* Before a daemon starts whose ops must reach the test's files, or fork. */
void leave_sandbox(void);

/* These two need leave_sandbox. How often trouble.c has been loaded. */
size_t count_starts(void);
/* Waits for the load with that index, and gives its worker. */
pid_t await_start(size_t index);

#endif
