/* ophost build: has one builder compile a plugin ahead, and another write it into its folder. */
#include "builder_job.h"
#include "command.h"
#include "progress.h"
#include "protocol/scanner.h"

#include <errno.h>
#include <pwd.h>
#include <sys/mman.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The one that a daemon of this user has. */
static oph_status find_cache(char out_cache[PATH_MAX], oph_error *err)
{
    if (variable("OPHOST_CACHE"))
        return oph_path_absolute(out_cache, variable("OPHOST_CACHE"), err);
    if (variable("XDG_CACHE_HOME"))
        return oph_path_join(out_cache, variable("XDG_CACHE_HOME"), "ophost", err);
    const struct passwd *user = getpwuid(geteuid());
    const char *home = variable("HOME") ?: user ? user->pw_dir : NULL;
    if (!home)
        return oph_error_set(err, OPH_NOT_FOUND, "there is no home folder; set $OPHOST_CACHE");
    return oph_path_join(out_cache, home, ".cache/ophost", err);
}

static oph_status prebuild(const struct oph_arguments *arguments, const char *plugin,
                           const char *destination, int pack, struct oph_message *reply,
                           oph_error *err)
{
    char cache[PATH_MAX];
    OPH_TRY(find_cache(cache, err));
    OPH_WRITER(request);
    oph_put_str(&request, "job", "prebuild");
    oph_put_str(&request, "path", plugin);
    oph_put_str(&request, "origin", plugin);
    oph_put_str(&request, "destination", destination);
    oph_put_str(&request, "cache", cache);
    oph_put_bool(&request, "precise", arguments->given & OPH_OPTION_PRECISE);
    oph_put_bool(&request, "deterministic", arguments->given & OPH_OPTION_DETERMINISTIC);
    oph_put_array(&request, "targets");
    for (size_t i = 0; i < arguments->targets.count; i++)
        oph_put_str(&request, NULL, arguments->targets.items[i]);
    oph_put_end(&request);
    OPH_PROGRESS(NULL, .subject = basename(plugin));
    return oph_builder_ask(&request, pack, reply, err);
}

static oph_status unpack(const char *destination, int pack, oph_error *err)
{
    OPH_WRITER(request);
    OPH_MESSAGE(reply);
    oph_put_str(&request, "job", "unpack");
    oph_put_str(&request, "destination", destination);
    return oph_builder_ask(&request, pack, &reply, err);
}

static void print_built(const char *name, const char *destination, const msgpack_object *reply)
{
    long long count = oph_get_int(reply, "builds", 0);
    msgpack_object_array targets = oph_get_array(reply, "targets");
    oph_print(stdout, "Built %s into %s: %lld build%s", name, destination, count,
              count == 1 ? "" : "s");
    for (uint32_t i = 0; count && i < targets.size; i++)
        oph_print(stdout, "%s %s", i ? "," : " for", oph_as_str(&targets.ptr[i]));
    msgpack_object_array kinds = oph_get_array(reply, "devices");
    for (uint32_t i = 0; i < kinds.size; i++)
        oph_print(stdout, "%s %s", i ? " and" : ", with", oph_as_str(&kinds.ptr[i]));
    putchar('\n');
    fflush(stdout);
}

static json_t *names_at(const msgpack_object *reply, const char *key)
{
    msgpack_object_array texts = oph_get_array(reply, key);
    json_t *names = json_array();
    for (uint32_t i = 0; i < texts.size; i++)
        json_array_append_new(names, json_string(oph_as_str(&texts.ptr[i])));
    return names;
}

static oph_status report_built(json_t *report, const char *name, const char *destination,
                               const msgpack_object *reply, oph_error *err)
{
    json_t *entry = json_pack("{s:s,s:s,s:o,s:o,s:I}", "name", name, "path", destination, "targets",
                              names_at(reply, "targets"), "devices", names_at(reply, "devices"),
                              "builds", (json_int_t)oph_get_int(reply, "builds", 0));
    if (json_array_append_new(json_object_get(report, "plugins"), entry) != 0)
        return oph_refuse(err, "%s is written, but JSON takes only paths in UTF-8", destination);
    return OPH_OK;
}

static oph_status build_one(const struct oph_arguments *arguments, const char *plugin,
                            const char *destination, json_t *report, oph_error *err)
{
    OPH_AUTO_CLOSE int pack = memfd_create("ophost-built", MFD_CLOEXEC);
    if (pack < 0)
        return oph_error_errno(err, OPH_LIMIT_EXCEEDED, "cannot build %s", plugin);
    OPH_MESSAGE(reply);
    OPH_TRY(prebuild(arguments, plugin, destination, pack, &reply, err));
    OPH_TRY(unpack(destination, pack, err));
    if (arguments->given & OPH_OPTION_JSON)
        return report_built(report, basename(plugin), destination, &reply.root, err);
    print_built(basename(plugin), destination, &reply.root);
    return OPH_OK;
}

oph_status oph_command_build(const struct oph_arguments *arguments, oph_error *err)
{
    if (!*arguments->outputs.items[0])
        return oph_refuse(err, "-o needs the name of a folder");
    char path[PATH_MAX], inner[PATH_MAX], destination[PATH_MAX];
    OPH_STRINGS(plugins);
    OPH_TRY(oph_need_plugins(arguments->words.items[0], &plugins, err));
    OPH_TRY(oph_path_absolute(path, arguments->words.items[0], err));
    const char *folder = arguments->outputs.items[0];
    json_auto_t *report = json_pack("{s:[]}", "plugins");
    for (size_t i = 0; i < plugins.count; i++) {
        const char *plugin = plugins.items[i];
        /* A folder of plugins gives a folder of plugins. */
        OPH_TRY(oph_path_join(inner, path, basename(plugin), err));
        OPH_TRY(oph_path_join(destination, folder, basename(plugin), err));
        OPH_TRY(build_one(arguments, plugin, oph_streq(plugin, inner) ? destination : folder,
                          report, err));
    }
    if (arguments->given & OPH_OPTION_JSON)
        oph_print_json(report);
    return OPH_OK;
}
