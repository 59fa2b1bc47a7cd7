/* The members of a worker: one version, or those of a group. */
#include "group.h"

static bool is_of(const struct oph_version *version, const char *group)
{
    return group && version && oph_streq(version->group, group);
}

static void add_member(struct oph_members *members, struct oph_version *version)
{
    members->versions =
        oph_need(reallocarray(members->versions, members->count + 1, sizeof(struct oph_version *)));
    members->versions[members->count++] = oph_version_ref(version);
}

void oph_members_init(struct oph_members *members, struct oph_plugin *definitions,
                      struct oph_version *version)
{
    *members = (struct oph_members){0};
    add_member(members, version);
    OPH_EACH_PLUGIN (plugin, definitions)
        if (!plugin->is_doomed && plugin->serving == version)
            members->group = version->group;
    OPH_EACH_PLUGIN (plugin, definitions)
        if (!plugin->is_doomed && plugin->serving != version &&
            is_of(plugin->serving, members->group))
            add_member(members, plugin->serving);
}

void oph_members_fini(struct oph_members *members)
{
    for (size_t i = 0; i < members->count; i++)
        oph_version_unref(members->versions[i]);
    free(members->versions);
    *members = (struct oph_members){0};
}

bool oph_members_have(const struct oph_members *members, const struct oph_version *version)
{
    for (size_t i = 0; i < members->count; i++)
        if (members->versions[i] == version)
            return true;
    return false;
}

bool oph_members_have_plugin(const struct oph_members *members, uint64_t plugin_id)
{
    for (size_t i = 0; i < members->count; i++)
        if (members->versions[i]->plugin_id == plugin_id)
            return true;
    return false;
}

bool oph_members_overlap(const struct oph_members *a, const struct oph_members *b)
{
    for (size_t i = 0; i < a->count; i++)
        if (oph_members_have_plugin(b, a->versions[i]->plugin_id))
            return true;
    return oph_members_are_of(a, b->group);
}

bool oph_members_are_of(const struct oph_members *members, const char *group)
{
    return group && oph_streq(members->group, group);
}

bool oph_group_is_forming(struct oph_plugin *definitions, const char *group)
{
    OPH_EACH_PLUGIN (plugin, definitions)
        if (!plugin->is_settled && !plugin->is_tentative && is_of(plugin->candidate, group))
            return true;
    return false;
}
