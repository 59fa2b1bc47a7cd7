/* The daemon's side of protocol/testing.h. A tester is a client, but is served only its version. */
#include "examples.h"

#include "child.h"
#include "connection.h"
#include "protocol/testing.h"

struct oph_tester {
    struct oph_tester *next;
    struct oph_version *version; /* NULL once it is stopped */
    struct oph_child *child;     /* NULL once that has ended */
    enum oph_progress progress;
    oph_error err;
};

static struct oph_tester *testers;

static void on_reply(void *owner, struct oph_message *reply)
{
    struct oph_tester *tester = owner;
    if (!reply || tester->progress != OPH_PENDING)
        return;
    tester->progress = oph_get_error(&reply->root, &tester->err) == OPH_OK ? OPH_READY : OPH_FAILED;
    /* Only these may be no fault of the plugin's, and so deserve another try. */
    if (tester->err.status != OPH_UNAVAILABLE && tester->err.status != OPH_LIMIT_EXCEEDED)
        tester->err.status = OPH_BUILD_ERROR;
    oph_advance();
}

static void free_if_done(struct oph_tester *tester)
{
    if (tester->version || tester->child)
        return;
    OPH_UNLINK(testers, tester);
    free(tester);
}

static void on_tester_exit(void *owner, const struct oph_exit *exit)
{
    struct oph_tester *tester = owner;
    tester->child = NULL;
    if (tester->progress == OPH_PENDING) {
        OPH_AUTO_FREE char *how = oph_exit_describe(exit);
        oph_error_write(&tester->err, OPH_UNAVAILABLE, "the tester of the examples %s", how);
        tester->progress = OPH_FAILED;
    }
    free_if_done(tester);
}

static bool is_first_on_its_device(const struct oph_build *build)
{
    for (const struct oph_build *other = build->version->builds; other != build;
         other = other->next)
        if (other->op == build->op && !oph_build_is_excused(other) &&
            memcmp(&other->device, &build->device, sizeof build->device) == 0)
            return false;
    return true;
}

static void send_request(const struct oph_tester *tester)
{
    const msgpack_object *root = &tester->version->read.root;
    OPH_WRITER(request);
    oph_put_str(&request, "address", oph_settings.address);
    oph_put_object(&request, "examples", oph_get(root, "examples"));
    oph_put_object(&request, "ops", oph_get(root, "ops"));
    oph_put_array(&request, "tried");
    OPH_EACH (build, tester->version->builds) {
        if (oph_build_is_excused(build) || !is_first_on_its_device(build))
            continue;
        char name[OPH_DEVICE_NAME_SIZE];
        oph_put_map(&request, NULL);
        oph_put_str(&request, "op", oph_build_op(build));
        oph_put_str(&request, "device", oph_device_name(build->device, name));
        oph_put_end(&request);
    }
    oph_put_end(&request);
    oph_channel_send(tester->child->channel, &request, NULL, 0);
}

static struct oph_tester *start_tester(struct oph_version *version)
{
    struct oph_tester *tester = OPH_NEW(struct oph_tester);
    tester->next = testers;
    tester->version = version;
    testers = tester;
    struct oph_child_options options = {OPH_TESTER_PATH, "tester", on_reply, on_tester_exit,
                                        tester};
    if (oph_child_start(&options, &tester->child, &tester->err) == OPH_OK)
        send_request(tester);
    else
        tester->progress = OPH_FAILED;
    return tester;
}

static struct oph_tester *tester_of(const struct oph_version *version)
{
    OPH_EACH (tester, testers)
        if (tester->version == version)
            return tester;
    return NULL;
}

/* `ophost test` runs them itself, and can say more about one that fails. */
static bool needs_tester(const struct oph_version *version)
{
    return oph_get_array(&version->read.root, "examples").size &&
           version->origin != OPH_ORIGIN_BUNDLED &&
           !(oph_settings.is_private && getenv(OPH_TESTING_VARIABLE));
}

enum oph_progress oph_examples_run(struct oph_version *version, oph_error *err)
{
    if (!needs_tester(version))
        return OPH_READY;
    const struct oph_tester *tester = tester_of(version) ?: start_tester(version);
    if (tester->progress == OPH_FAILED)
        *err = tester->err;
    return tester->progress;
}

void oph_examples_stop(struct oph_version *version)
{
    struct oph_tester *tester = version ? tester_of(version) : NULL;
    if (!tester)
        return;
    OPH_EACH (connection, oph_connections)
        connection->has_ended |= connection->tested == version;
    if (tester->child && tester->progress == OPH_PENDING)
        oph_child_kill(tester->child);
    tester->version = NULL;
    free_if_done(tester);
    oph_advance();
}

struct oph_version *oph_examples_tested_on(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (!testers || getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return NULL;
    OPH_EACH (tester, testers)
        if (tester->child && tester->child->process.pid == peer.pid)
            return tester->version;
    return NULL;
}
