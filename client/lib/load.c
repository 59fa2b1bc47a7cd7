/* Sends the daemon plugins and definitions, and remembers the definitions for replay. */
#include "link.h"
#include "programs.h"

#include <sys/mman.h>

/* The daemon words each plugin's part; this only puts them together. */
struct report {
    char *plugins, *files;
};

static void report_fini(struct report *report)
{
    free(report->plugins);
    free(report->files);
}

static bool append(char **list, const char *items, size_t length)
{
    size_t old = *list ? strlen(*list) : 0;
    char *longer = realloc(*list, old + length + sizeof ", ");
    if (longer)
        sprintf((*list = longer) + old, "%s%.*s", old && length ? ", " : "", (int)length, items);
    return longer != NULL;
}

static oph_status report_add(struct report *report, const msgpack_object *reply, oph_error *err)
{
    const char *plugin = oph_get_str(reply, "plugin") ?: "", *files = oph_get_str(reply, "files");
    files = files && strlen(files) >= 2 ? files : "[]";
    return append(&report->plugins, plugin, strlen(plugin)) &&
                   append(&report->files, files + 1, strlen(files) - 2)
               ? OPH_OK
               : oph_error_no_memory(err);
}

static oph_status report_give(const struct report *report, char **out_json, oph_error *err)
{
    char *json;
    if (!out_json)
        return OPH_OK;
    if (asprintf(&json, "{\"plugins\": [%s], \"files\": [%s]}", report->plugins, report->files) < 0)
        return oph_error_no_memory(err);
    *out_json = json;
    return OPH_OK;
}

/* A plugin that cannot be packed is no failure here: `packed` then has its error. */
static oph_status pack_one(oph_connection *connection, const char *path, int *out_pack,
                           struct oph_message *packed, oph_error *err)
{
    *out_pack = memfd_create("ophost-pack", MFD_CLOEXEC);
    if (*out_pack < 0)
        return oph_error_errno(err, OPH_LIMIT_EXCEEDED, "cannot pack %s", path);
    return oph_spawn_packer(connection, path, *out_pack, packed, err);
}

static oph_status send_pack(oph_connection *connection, const char *path, const char *name,
                            int pack, const msgpack_object *packed, struct report *report,
                            oph_error *err)
{
    OPH_WRITER(request);
    oph_put_str(&request, "call", "load");
    oph_put_str(&request, "name", name);
    oph_put_str(&request, "path", path);
    if (packed)
        oph_put_object(&request, "packed", packed);
    OPH_ANSWER(answer);
    oph_status status = oph_ask(connection, &request, pack, NULL, &answer, err);
    pthread_mutex_lock(&connection->lock);
    connection->n_edits++;
    pthread_mutex_unlock(&connection->lock);
    if (status == OPH_OK || status == OPH_BUILD_ERROR)
        OPH_TRY(report_add(report, &answer.reply.root, err));
    return status;
}

static oph_status load_one(oph_connection *connection, const char *path, bool is_doubtful,
                           struct report *report, oph_error *err)
{
    OPH_AUTO_CLOSE int pack = -1;
    OPH_MESSAGE(packed);
    OPH_TRY(pack_one(connection, path, &pack, &packed, err));
    if (is_doubtful && oph_get_bool(&packed.root, "unmarked"))
        return OPH_OK;
    char name[NAME_MAX + 1];
    oph_plugin_name(name, path, oph_plugin_is_file(path));
    return send_pack(connection, path, name, pack, &packed.root, report, err);
}

oph_status oph_load(oph_connection *connection, const char *path, char **out_json, oph_error *err)
{
    if (!connection || !path)
        return oph_error_null(err, "the connection or the path");
    OPH_STRINGS(plugins);
    OPH_TRY(oph_find_plugins(path, &plugins, NULL, err));
    /* One that is broken does not keep the others out; the first such is the error. */
    OPH_AUTO(report_fini) struct report report = {0};
    oph_status result = OPH_OK;
    for (size_t i = 0; i < plugins.count; i++) {
        oph_error failure;
        oph_status status =
            load_one(connection, plugins.items[i], oph_plugin_is_doubtful(path, plugins.items[i]),
                     &report, &failure);
        if (status != OPH_OK && (result == OPH_OK || status != OPH_BUILD_ERROR))
            result = oph_error_set(err, status, "%s", failure.message);
        if (status != OPH_OK && status != OPH_BUILD_ERROR)
            return result;
    }
    if (!report.plugins)
        return oph_no_plugins(path, err);
    return report_give(&report, out_json, err) ?: result;
}

oph_status oph_pack_plugins(oph_connection *connection, const char *path, oph_pack_taker take,
                            void *arg, oph_error *err)
{
    if (!connection || !path || !take)
        return oph_error_null(err, "the connection, the path or take");
    OPH_STRINGS(plugins);
    OPH_TRY(oph_find_plugins(path, &plugins, NULL, err));
    bool has_any = false;
    for (size_t i = 0; i < plugins.count; i++) {
        const char *found = plugins.items[i];
        OPH_AUTO_CLOSE int pack = -1;
        OPH_MESSAGE(packed);
        OPH_TRY(pack_one(connection, found, &pack, &packed, err));
        if (oph_plugin_is_doubtful(path, found) && oph_get_bool(&packed.root, "unmarked"))
            continue;
        OPH_TRY(oph_get_error(&packed.root, err));
        char name[NAME_MAX + 1];
        oph_plugin_name(name, found, oph_plugin_is_file(found));
        if (!take(arg, name, found, pack))
            return oph_error_set(err, OPH_CANCELLED, "the pack of %s was not taken", found);
        has_any = true;
    }
    return has_any ? OPH_OK : oph_no_plugins(path, err);
}

oph_status oph_load_pack(oph_connection *connection, const char *name, const char *path, int pack,
                         char **out_json, oph_error *err)
{
    if (!connection || !name || !path)
        return oph_error_null(err, "the connection, the name or the path");
    if (pack < 0)
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "the pack is %d, expected an fd", pack);
    OPH_AUTO(report_fini) struct report report = {0};
    oph_status status = send_pack(connection, path, name, pack, NULL, &report, err);
    return report.plugins ? report_give(&report, out_json, err) ?: status : status;
}

bool oph_definition_has(const struct oph_definition *definition, const char *op)
{
    msgpack_object_array ops = oph_get_array(&definition->reply.root, "ops");
    for (uint32_t i = 0; i < ops.size; i++)
        if (oph_streq(oph_as_str(&ops.ptr[i]), op))
            return true;
    return false;
}

static bool is_outdated(const struct oph_definition *definition)
{
    msgpack_object_array ops = oph_get_array(&definition->reply.root, "ops");
    for (uint32_t i = 0; i < ops.size; i++) {
        const struct oph_definition *later = definition->next;
        while (later && !oph_definition_has(later, oph_as_str(&ops.ptr[i])))
            later = later->next;
        if (!later)
            return false;
    }
    return true;
}

/* False when the link has been replaced meanwhile, by one that has not heard of it. */
static bool remember(struct oph_answer *answer, struct oph_definition *definition)
{
    oph_connection *connection = answer->link->connection;
    OPH_HOLD(&connection->lock);
    if (connection->link != answer->link)
        return false;
    connection->n_edits++;
    definition->reply = answer->reply;
    answer->reply = (struct oph_message){0};
    struct oph_definition **link = &connection->definitions;
    while (*link)
        link = &(*link)->next;
    *link = definition;
    for (link = &connection->definitions; *link != definition;) {
        struct oph_definition *old = *link;
        if (is_outdated(old)) {
            *link = old->next;
            definition->n_users += old->n_users;
            oph_definition_free(old);
        } else {
            link = &old->next;
        }
    }
    return true;
}

oph_status oph_define(oph_connection *connection, const char *manifest, char **out_json,
                      oph_error *err)
{
    if (!connection || !manifest)
        return oph_error_null(err, "the connection or the manifest");
    OPH_AUTO_FREE struct oph_definition *definition =
        calloc(1, sizeof *definition + strlen(manifest) + 1);
    if (!definition)
        return oph_error_no_memory(err);
    stpcpy(definition->manifest, manifest);
    OPH_WRITER(request);
    oph_put_str(&request, "call", "define");
    oph_put_str(&request, "manifest", manifest);
    for (;;) {
        OPH_ANSWER(answer);
        OPH_TRY(oph_ask(connection, &request, -1, NULL, &answer, err));
        OPH_AUTO(report_fini) struct report report = {0};
        oph_status status = report_add(&report, &answer.reply.root, err);
        if (remember(&answer, definition)) {
            definition = NULL;
            return status ?: report_give(&report, out_json, err);
        }
    }
}
