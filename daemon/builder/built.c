/* Reads a built plugin's index, and finds the build for this CPU in it. */
#include "built.h"

#include "hash.h"
#include "names.h"
#include "prototype.h"
#include "target.h"

#define FORM_DIGITS 16
#define BUILD_AGAIN "run \"ophost build\" again"

static void release(void *json)
{
    json_decref(json);
}

json_t *oph_built_keep(json_t *json)
{
    return oph_pool_adopt(json, release);
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

struct oph_words oph_built_words(const json_t *object, const char *key)
{
    struct oph_words words = {0};
    const json_t *array = json_object_get(object, key);
    for (size_t i = 0; i < json_array_size(array); i++)
        oph_words_add(&words, json_string_value(json_array_get(array, i)) ?: "");
    return words;
}

static bool has_only_known_files(json_t *target, const json_t *files)
{
    const char *op, *variant;
    json_t *builds, *build;
    json_object_foreach (json_object_get(target, "ops"), op, builds)
        json_object_foreach (builds, variant, build)
            if (!json_object_get(files, text_at(build, "library")) ||
                !oph_text_after(text_at(build, "library"), OPH_BUILT_FOLDER "/"))
                return false;
    return true;
}

static bool is_sound(json_t *index)
{
    json_t *files = json_object_get(index, "files"), *targets = json_object_get(index, "targets");
    json_t *value;
    const char *name;
    json_object_foreach (files, name, value)
        if (!oph_name_is_valid(name) || name[0] == '/' || oph_name_ups(name))
            return false;
    for (size_t i = 0; i < json_array_size(targets); i++) {
        json_t *target = json_array_get(targets, i);
        if (!json_is_array(json_object_get(target, "needs")) ||
            !has_only_known_files(target, files))
            return false;
    }
    return json_is_object(files) && json_array_size(targets);
}

oph_status oph_built_parse(const char *shown, struct oph_bytes text, json_t **out_index,
                           oph_error *err)
{
    size_t mark = text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t error;
    json_t *index = json_loadb(text.data + mark, text.size - mark, JSON_REJECT_DUPLICATES, &error);
    if (!index)
        return oph_error_set(err, OPH_BUILD_ERROR, "%s:%d: the index is damaged: %s", shown,
                             error.line, error.text);
    *out_index = oph_built_keep(index);
    const json_t *format = json_object_get(index, "format");
    if (json_is_integer(format) && json_integer_value(format) != OPH_BUILT_FORMAT)
        return oph_error_set(err, OPH_BUILD_ERROR,
                             "%s has format %lld, and this release reads format %d", shown,
                             json_integer_value(format), OPH_BUILT_FORMAT);
    if (!json_is_integer(format) || !is_sound(index))
        return oph_error_set(err, OPH_BUILD_ERROR,
                             "%s is not an index as \"ophost build\" writes it", shown);
    return OPH_OK;
}

struct oph_words oph_built_libraries(json_t *index)
{
    struct oph_words names = {0};
    const char *name;
    json_t *hash;
    json_object_foreach (json_object_get(index, "files"), name, hash)
        if (oph_text_after(name, OPH_BUILT_FOLDER "/"))
            oph_words_add(&names, name);
    return names;
}

oph_status oph_built_check_file(const json_t *index, const char *name, struct oph_bytes content,
                                oph_error *err)
{
    if (oph_streq(text_at(json_object_get(index, "files"), name), oph_hash_bytes(content).text))
        return OPH_OK;
    return oph_error_set(
        err, OPH_BUILD_ERROR,
        "%s has changed since it was built; copy the plugin again, or " BUILD_AGAIN, name);
}

const char *oph_built_form(const struct oph_manifest_op *op, uint32_t combination)
{
    oph_hasher hasher;
    oph_hasher_init(&hasher);
    struct oph_prototype prototype = oph_prototype_of_function(op, "");
    oph_hasher_add_text(&hasher, oph_prototype_text(&prototype, OPH_PROTOTYPE_NAMED, SIZE_MAX));
    oph_hasher_add_text(&hasher, oph_manifest_is_native(op) ? "" : op->convention.abi ?: "args");
    if (op->launch.grid) /* its type list was compared with the kernel */
        oph_hasher_add_text(&hasher, op->convention.args);
    for (size_t i = 0; i < oph_schema_tensor_count(op->schema); i++) {
        oph_hasher_add_text(&hasher,
                            oph_dtype_name(oph_schema_dtype(op->schema, combination, i)) ?: "");
        oph_hasher_add_text(&hasher, oph_schema_format(op->schema, combination, i));
    }
    return oph_pool_copy(oph_hasher_finish(&hasher).text, FORM_DIGITS);
}

/* Wider vectors count for more than any number of special instructions. */
static bool is_better(const json_t *target, const json_t *other)
{
    struct oph_words ours = oph_built_words(target, "needs");
    struct oph_words theirs = oph_built_words(other, "needs");
    size_t our_level = oph_target_levels(&ours).count,
           their_level = oph_target_levels(&theirs).count;
    return our_level != their_level ? our_level > their_level : ours.count > theirs.count;
}

oph_status oph_built_choose(const json_t *index, const json_t **out_target, oph_error *err)
{
    const json_t *targets = json_object_get(index, "targets"), *best = NULL;
    struct oph_words reasons = {0};
    for (size_t i = 0; i < json_array_size(targets); i++) {
        const json_t *target = json_array_get(targets, i);
        struct oph_words needs = oph_built_words(target, "needs"), missing;
        OPH_TRY(oph_target_find_missing(&needs, &missing, err));
        if (missing.count)
            oph_words_add(&reasons, oph_pool_format("for %s it lacks %s", text_at(target, "name"),
                                                    oph_words_join(&missing, ", ")));
        else if (!best || is_better(target, best))
            best = target;
    }
    *out_target = best;
    return best ? OPH_OK
                : oph_error_set(err, OPH_BUILD_ERROR,
                                "this CPU can run none of the targets that the plugin is built "
                                "for: %s; " BUILD_AGAIN " with a --target for it",
                                oph_words_join(&reasons, "; "));
}

static const json_t *builds_of(const json_t *target, const struct oph_manifest_op *op)
{
    return json_object_get(json_object_get(target, "ops"), op->schema->name);
}

bool oph_built_has(const json_t *index, const struct oph_manifest_op *op)
{
    const char *name, *mark = oph_pool_format(";@%s", oph_device_kind_name(op->kind));
    json_t *build,
        *builds = (json_t *)builds_of(json_array_get(json_object_get(index, "targets"), 0), op);
    json_object_foreach (builds, name, build)
        if (op->kind == OPH_DEVICE_CPU ? !strstr(name, ";@") : strstr(name, mark) != NULL)
            return true;
    return false;
}

static const json_t *build_of(const json_t *target, const struct oph_manifest_op *op,
                              const struct oph_variant *variant)
{
    char name[OPH_VARIANT_NAME_SIZE];
    /* One build serves each device of a kind, and the driver says if it does not fit. */
    struct oph_variant built = *variant;
    built.device.device_id = 0;
    oph_variant_name(op->schema, &built, name);
    return json_object_get(builds_of(target, op), name);
}

oph_status oph_built_find(const json_t *target, const struct oph_manifest_op *op,
                          const struct oph_variant *variant, const char **out_library,
                          const char **out_symbol, oph_error *err)
{
    const json_t *build = build_of(target, op, variant);
    if (!build && build_of(target, op,
                           &(struct oph_variant){.combination = variant->combination,
                                                 .device = variant->device}))
        return oph_error_set(
            err, OPH_BUILD_ERROR, "this mode was not built; " BUILD_AGAIN " with%s%s",
            variant->precise ? " --precise" : "", variant->deterministic ? " --deterministic" : "");
    if (!build)
        return oph_yaml_fail(op->place, err,
                             "this variant was not built; add it to the plugin's own manifest, "
                             "and " BUILD_AGAIN);
    if (!oph_streq(text_at(build, "form"), oph_built_form(op, variant->combination)))
        return oph_yaml_fail(op->place, err,
                             "the op had other arguments or dtypes when it was built; change the "
                             "plugin's own manifest, and " BUILD_AGAIN);
    *out_library = text_at(build, "library");
    *out_symbol = text_at(build, "symbol");
    return OPH_OK;
}
