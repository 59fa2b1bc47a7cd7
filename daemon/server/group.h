/* Which versions share a worker. Its sandbox cannot widen, so that is settled when it starts. */
#ifndef OPH_GROUP_H
#define OPH_GROUP_H

#include "catalogue.h"

/* The versions that a worker may load, each with a reference. The first is what it started for. */
struct oph_members {
    const char *group; /* NULL when that one is to stay alone */
    struct oph_version **versions;
    size_t count;
};

/* Takes in all that serve in the version's group, bound or not, so that a first bind of another
 * needs no new worker. A version that does not serve stays alone: it is on trial, or is kept for
 * ops that are still bound and must not meet its successor in one process. */
void oph_members_init(struct oph_members *members, struct oph_plugin *definitions,
                      struct oph_version *version);
void oph_members_fini(struct oph_members *members);

bool oph_members_have(const struct oph_members *members, const struct oph_version *version);
/* In any version. */
bool oph_members_have_plugin(const struct oph_members *members, uint64_t plugin_id);
bool oph_members_overlap(const struct oph_members *a, const struct oph_members *b);
/* False for NULL. */
bool oph_members_are_of(const struct oph_members *members, const char *group);

/* Whether a plugin of the group, which may be NULL, is in its first build. */
bool oph_group_is_forming(struct oph_plugin *definitions, const char *group);

#endif
