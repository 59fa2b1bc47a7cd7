/* Finds plugins and ophost's own files, and tells when a file has changed. */
#ifndef OPH_FILES_H
#define OPH_FILES_H

#include "protocol/string_list.h"

#include <limits.h>

#define OPH_MANIFEST_NAME "ophost.yaml"
#define OPH_KERNEL_SUFFIX ".py"
#define OPH_MAX_PLUGINS 4096

/* Places under the prefix, in the build folder and when installed. */
#define OPH_DAEMON_PATH "bin/ophostd"
#define OPH_WORKER_PATH "libexec/ophost/ophost-worker"
#define OPH_BUILDER_PATH "libexec/ophost/ophost-builder"
#define OPH_DEVICE_PATH "libexec/ophost/ophost-device"
#define OPH_TRACER_PATH "libexec/ophost/ophost-tracer"
#define OPH_BUNDLED_PATH "libexec/ophost/bundled"
#define OPH_INCLUDE_PATH "include"

OPH_MUST_CHECK oph_status oph_path_join(char out_path[PATH_MAX], const char *folder,
                                        const char *name, oph_error *err);
/* Keeps the links in the path, since a deployment may swap them. The result ends in a name. */
OPH_MUST_CHECK oph_status oph_path_absolute(char out_path[PATH_MAX], const char *path,
                                            oph_error *err);
/* mkdir -p; what it makes has mode 0700. */
OPH_MUST_CHECK oph_status oph_make_folders(const char *path, oph_error *err);

/* The folder that holds `relative`, searched upwards from the running program. */
OPH_MUST_CHECK oph_status oph_find_prefix(char out_prefix[PATH_MAX], const char *relative,
                                          oph_error *err);
/* The same, from the file `start`. */
bool oph_find_prefix_from(char out_prefix[PATH_MAX], const char *start, const char *relative);

/* The length of a name or path before OPH_KERNEL_SUFFIX; 0 when it ends otherwise. */
size_t oph_kernel_stem_length(const char *path);
/* Whether a plugin's path is that of one kernel file, and not of a folder. */
bool oph_plugin_is_file(const char *path);
/* The last part of its path, which for a kernel file is without the suffix. */
void oph_plugin_name(char out_name[NAME_MAX + 1], const char *path, bool is_file);

/* Appends path if it is a plugin, and else the plugins directly in it, sorted by name. Only a
 * builder can tell whether a Python file has a kernel, so all are among them. If out_others is not
 * NULL, it gets the subfolders that are not plugins yet. */
OPH_MUST_CHECK oph_status oph_find_plugins(const char *path, struct oph_strings *out_plugins,
                                           struct oph_strings *out_others, oph_error *err);

/* Whether `found`, which oph_find_plugins gave for `path`, is a plugin only if it has a kernel. */
bool oph_plugin_is_doubtful(const char *path, const char *found);
/* For a path that has none. */
oph_status oph_no_plugins(const char *path, oph_error *err);

/* Two writes in one tick of the file system's clock look alike, so a file that changed a moment ago
 * has this stamp, which must be taken as unequal to every other and to itself. */
#define OPH_STAMP_UNSETTLED 1
#define OPH_STAMP_MISSING 0

/* Changes when the file at path does. Follows links. Take it before reading the file. */
int64_t oph_file_stamp(const char *path);

#endif
