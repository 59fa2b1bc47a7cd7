/* Looks for attributes that a node should not have. ONNX Runtime gives them by name and cannot list
 * them, so this asks for the likely mistakes: one slip in a name, its start alone, other capitals,
 * and the names that other ops have. */
#include "attrs.h"

#include <ctype.h>

#define SHORTEST_START 3

struct search {
    const struct oph_schema *schema;
    const OrtKernelInfo *info;
    oph_error *err;
};

static const char *const call_options[] = {"timeout", "device"};

static oph_status try_name(const struct search *search, const char *name)
{
    if (!oph_ort_has_attr(search->info, name) || oph_schema_find_attr(search->schema, name) >= 0)
        return OPH_OK;
    for (size_t i = 0; i < OPH_COUNT(call_options); i++)
        if (oph_streq(name, call_options[i]))
            return OPH_OK;
    /* For the words in which every other caller is refused. */
    struct oph_attr_values unused = {0};
    return oph_attr_values_apply(&unused, search->schema, &(oph_attr){.name = name}, 1,
                                 search->err);
}

/* With `n_cut` characters at `at` replaced by `filling`. */
static oph_status try_edit(const struct search *search, const char *name, size_t at, size_t n_cut,
                           const char *filling)
{
    char edited[OPH_MAX_NAME + 2];
    stpcpy(stpcpy(mempcpy(edited, name, at), filling), name + at + n_cut);
    return try_name(search, edited);
}

static oph_status try_slips(const struct search *search, const char *name)
{
    for (size_t at = 0, length = strlen(name); at <= length; at++) {
        for (const char *letter = "abcdefghijklmnopqrstuvwxyz_"; *letter; letter++) {
            OPH_TRY(try_edit(search, name, at, 0, (char[]){*letter, 0}));
            OPH_TRY(try_edit(search, name, at, at < length, (char[]){*letter, 0}));
        }
        if (at < length)
            OPH_TRY(try_edit(search, name, at, 1, ""));
        if (at + 1 < length)
            OPH_TRY(try_edit(search, name, at, 2, (char[]){name[at + 1], name[at], 0}));
        if (at >= SHORTEST_START)
            OPH_TRY(try_edit(search, name, at, length - at, ""));
    }
    return OPH_OK;
}

static oph_status try_capitals(const struct search *search, const char *name)
{
    char upper[OPH_MAX_NAME] = "", lower[OPH_MAX_NAME] = "", camel[OPH_MAX_NAME] = "";
    for (size_t i = 0, n_kept = 0; name[i]; i++) {
        upper[i] = (char)toupper(name[i]);
        lower[i] = (char)tolower(name[i]);
        if (name[i] != '_')
            camel[n_kept++] = (i && name[i - 1] == '_' ? upper : name)[i];
    }
    OPH_TRY(try_name(search, upper) ?: try_name(search, lower) ?: try_name(search, camel));
    camel[0] = (char)toupper(camel[0]);
    return try_name(search, camel) ?: try_edit(search, name, 0, 1, (char[]){upper[0], 0});
}

/* A name that the node has spelt right is not one that it has also misspelt. */
static oph_status try_mistakes(const struct search *search, const char *name)
{
    return oph_ort_has_attr(search->info, name) ? OPH_OK
                                                : try_slips(search, name) ?: try_capitals(search, name);
}

oph_status oph_ort_refuse_strays(const struct oph_ort_operator *owner, const OrtKernelInfo *info,
                                 oph_error *err)
{
    const struct search search = {owner->schema, info, err};
    for (size_t i = 0; i < owner->schema->n_attrs; i++)
        OPH_TRY(try_mistakes(&search, owner->schema->attrs[i].name));
    for (size_t i = 0; i < OPH_COUNT(call_options); i++)
        OPH_TRY(try_mistakes(&search, call_options[i]));
    for (size_t i = 0; i < owner->domain->n_operators; i++) {
        const struct oph_schema *other = owner->domain->operators[i].schema;
        for (size_t k = 0; other && k < other->n_attrs; k++)
            OPH_TRY(try_name(&search, other->attrs[k].name));
    }
    return OPH_OK;
}
