/* ophost-builder: answers one request of contract.h. */
#include "daemon/pool/pool.h"
#include "jobs.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <sys/prctl.h>

/* False when the parent has gone already. */
static bool bind_to_parent(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    /* The sandbox lets it kill its own process group, which must not be a client's. */
    setsid();
    /* A parent that ignores this would leave no exit status to wait for. */
    signal(SIGCHLD, SIG_DFL);
    return poll(&(struct pollfd){.fd = OPH_PARENT_FD}, 1, 0) == 0;
}

static oph_status answer(const struct oph_message *request)
{
    oph_error err;
    OPH_AUTO_CLOSE int pin = -1;
    OPH_WRITER(reply);
    if (oph_job_run(request, &reply, &pin, &err) != OPH_OK)
        oph_put_error(&reply, &err);
    oph_status status = oph_message_send(OPH_PARENT_FD, &reply, &pin, pin >= 0, NULL, &err);
    if (status != OPH_LIMIT_EXCEEDED)
        return status;

    OPH_WRITER(refusal);
    oph_error_prepend(&err, OPH_BUILD_ERROR, "the plugin is too large to describe: ");
    oph_put_error(&refusal, &err);
    return oph_message_send(OPH_PARENT_FD, &refusal, NULL, 0, NULL, NULL);
}

int main(void)
{
    if (fcntl(OPH_PARENT_FD, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("ophost-builder is started by ophost, not by hand\n", stderr);
        return 2;
    }
    OPH_MESSAGE(request);
    if (!bind_to_parent() || sodium_init() < 0 ||
        oph_message_receive(OPH_PARENT_FD, -1, &request, NULL, NULL) != OPH_OK)
        return 1;
    oph_status status = answer(&request);
    oph_pool_release(NULL);
    return status != OPH_OK;
}
