/* Acts on --group and --sandbox. */
#include "trust.h"

#include "daemon/sandbox/sandbox.h"
#include "log.h"

#include <ctype.h>
#include <grp.h>
#include <sys/stat.h>

static enum oph_sandbox_mode mode;
static struct oph_sandbox_support support;
static gid_t group;

static oph_status choose_sandbox(oph_error *err)
{
    OPH_TRY(oph_settings.sandbox
                ? oph_sandbox_mode_parse("--sandbox", oph_settings.sandbox, &mode, err)
                : oph_sandbox_mode(&mode, err));
    if (setenv(OPH_SANDBOX_VARIABLE, oph_sandbox_mode_name(mode), 1) != 0)
        return oph_error_no_memory(err);
    support = oph_sandbox_probe();
    if (mode == OPH_SANDBOX_OFF || oph_sandbox_check(&support, err) == OPH_OK)
        return OPH_OK;
    if (mode == OPH_SANDBOX_REQUIRED)
        return oph_error_prefix(err, OPH_UNAVAILABLE, "the sandbox is required, but ");
    /* A private daemon's log is its client's stderr. */
    if (!oph_settings.is_private)
        oph_log_write("the sandbox is partial: %s", err->message);
    return OPH_OK;
}

/* A number serves too, since a container may have no names for its groups. */
static oph_status find_group(const char *name, oph_error *err)
{
    const struct group *entry = getgrnam(name);
    char *end;
    unsigned long long number = strtoull(name, &end, 10);
    if (!entry && (!isdigit((unsigned char)*name) || *end || number >= (gid_t)-1))
        return oph_error_set(err, OPH_NOT_FOUND, "--group got \"%s\", and there is no such group",
                             name);
    group = entry ? entry->gr_gid : (gid_t)number;
    return OPH_OK;
}

oph_status oph_trust_init(oph_error *err)
{
    OPH_TRY(choose_sandbox(err));
    return oph_settings.group ? find_group(oph_settings.group, err) : OPH_OK;
}

/* The group must be able to pass through those that are new. */
static void make_way_to(const char *address)
{
    OPH_AUTO_FREE char *path = oph_format("%s", address);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0700) == 0)
            chmod(path, 0711);
    }
}

oph_status oph_trust_make_address(const char *address, oph_error *err)
{
    if (!oph_settings.group)
        return oph_make_folders(address, err);
    make_way_to(address);
    OPH_TRY(oph_make_folders(address, err));
    const mode_t wanted = S_ISGID | 0770;
    struct stat about;
    /* A volume that someone else has prepared may suit, and yet not be ours to change. */
    if (stat(address, &about) == 0 && about.st_uid != geteuid() && about.st_gid == group &&
        (about.st_mode & wanted) == wanted)
        return OPH_OK;
    if (chown(address, (uid_t)-1, group) != 0 || chmod(address, wanted) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot give %s to the group %s", address,
                               oph_settings.group);
    /* chmod drops the bit in silence for a user outside the group. */
    if (stat(address, &about) != 0 || !(about.st_mode & S_ISGID))
        return oph_error_set(err, OPH_UNAVAILABLE,
                             "cannot give %s to the group %s: this user is not in it", address,
                             oph_settings.group);
    return OPH_OK;
}

mode_t oph_trust_socket_mode(void)
{
    return oph_settings.group ? 0660 : 0600;
}

json_t *oph_trust_sandbox_json(void)
{
    json_t *in_force = json_array(), *lacking = json_array();
    for (int i = 0; i < OPH_FEATURE_COUNT; i++)
        if (!support.has[i] || mode != OPH_SANDBOX_OFF)
            json_array_append_new(support.has[i] ? in_force : lacking,
                                  json_string(oph_sandbox_feature_name(i)));
    return json_pack("{s:s, s:o, s:o, s:i}", "mode", oph_sandbox_mode_name(mode), "in_force",
                     in_force, "lacking", lacking, "landlock_abi", support.landlock_abi);
}
