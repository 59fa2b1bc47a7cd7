/* Reads and checks the entries whose keys start with "ophost.". */
#include "settings.h"

#include "protocol/address.h"
#include "protocol/files.h"

#include <locale.h>

#define PREFIX "ophost."
#define PIECE PREFIX "definitions."
#define NO_WAIT (-1)

static oph_status read_seconds(const char *text, double *out_s, oph_error *err)
{
    /* The caller's own locale may want a decimal comma. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return oph_error_no_memory(err);
    char *end;
    *out_s = strtod_l(text, &end, plain);
    freelocale(plain);
    return end != text && !*end && *out_s >= 0
               ? OPH_OK
               : oph_refuse(err, "got \"%s\", expected 0 or more seconds", text);
}

static oph_status read_path(const char *text, char **out_path, oph_error *err)
{
    char path[PATH_MAX];
    if (!*text)
        return oph_refuse(err, "it is empty, expected a path");
    if (!oph_address_is_private(text))
        OPH_TRY(oph_path_absolute(path, text, err));
    *out_path = strdup(oph_address_is_private(text) ? text : path);
    return *out_path ? OPH_OK : oph_error_no_memory(err);
}

static oph_status read_entry(struct oph_ort_settings *settings, const char *key, const char *value,
                             oph_error *err)
{
    if (oph_streq(key, PREFIX "timeout"))
        return read_seconds(value, &settings->timeout_s, err);
    if (json_object_set_new_nocheck(settings->entries, key, json_string_nocheck(value)) != 0)
        return oph_error_no_memory(err);
    if (oph_streq(key, PREFIX "address"))
        return read_path(value, &settings->address, err);
    if (oph_streq(key, PREFIX "plugins"))
        return read_path(value, &settings->plugins, err);
    if (oph_streq(key, PREFIX "wait")) {
        OPH_TRY(read_seconds(value, &settings->wait_s, err));
        settings->wait_s = settings->wait_s > 0 ? settings->wait_s : NO_WAIT;
        return OPH_OK;
    }
    if (oph_streq(key, PREFIX "shared_memory")) {
        settings->shares_memory = oph_streq(value, "1");
        return settings->shares_memory || oph_streq(value, "0")
                   ? OPH_OK
                   : oph_refuse(err, "got \"%s\", expected 0 or 1", value);
    }
    return strncmp(key, PIECE, strlen(PIECE)) == 0
               ? OPH_OK
               : oph_refuse(err, "the bridge has only address, plugins, wait, timeout, "
                                 "shared_memory and definitions.N");
}

/* ONNX Runtime limits a value to a few KiB, so the text comes in numbered pieces. */
static oph_status read_definitions(struct oph_ort_settings *settings, oph_error *err)
{
    OPH_AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    for (size_t i = 0; file; i++) {
        char key[sizeof PIECE + 24];
        snprintf(key, sizeof key, PIECE "%zu", i);
        const char *piece = json_string_value(json_object_get(settings->entries, key));
        if (!piece)
            break;
        fputs(piece, file);
    }
    if (!file || fclose(file) != 0 || !text)
        return oph_error_no_memory(err);
    settings->definitions = json_loads(size ? text : "[]", 0, NULL);
    bool is_sound = json_is_array(settings->definitions);
    for (size_t i = 0; i < json_array_size(settings->definitions); i++)
        is_sound &= json_is_string(json_array_get(settings->definitions, i));
    return is_sound ? OPH_OK
                    : oph_refuse(err, "the entries " PIECE "N make no JSON array of strings");
}

oph_status oph_ort_settings_read(struct oph_ort_settings *settings, OrtKeyValuePairs *configuration,
                                 oph_error *err)
{
    const char *const *keys, *const *values;
    size_t count;
    oph_ort->GetKeyValuePairs(configuration, &keys, &values, &count);
    settings->entries = json_object();
    oph_status status = settings->entries ? OPH_OK : oph_error_no_memory(err);
    for (size_t i = 0; i < count && status == OPH_OK; i++)
        if (strncmp(keys[i], PREFIX, strlen(PREFIX)) == 0 &&
            (status = read_entry(settings, keys[i], values[i], err)) != OPH_OK)
            oph_error_prepend(err, status, "the entry \"%s\": ", keys[i]);
    oph_ort->ReleaseKeyValuePairs(configuration);
    OPH_TRY(status);
    /* Read now, since it decides which sessions may share a connection. */
    const char *inherited = secure_getenv("OPHOST_ADDRESS");
    if (!settings->address && !settings->plugins && inherited && *inherited)
        OPH_TRY(read_path(inherited, &settings->address, err));
    return read_definitions(settings, err);
}

void oph_ort_settings_fini(struct oph_ort_settings *settings)
{
    json_decref(settings->entries);
    json_decref(settings->definitions);
    free(settings->address);
    free(settings->plugins);
}

bool oph_ort_settings_agree(const struct oph_ort_settings *a, const struct oph_ort_settings *b)
{
    return json_equal(a->entries, b->entries) && oph_streq(a->address ?: "", b->address ?: "") &&
           oph_streq(a->plugins ?: "", b->plugins ?: "");
}
