/* ophost-worker: serves the daemon's side of contract.h. Op code loads on this thread alone. */
#include "checks.h"
#include "confine.h"
#include "contract.h"
#include "daemon/device/opencl_driver.h"
#include "daemon/device/thread_pool.h"
#include "door.h"
#include "entry.h"
#include "guard.h"
#include "lane.h"
#include "protocol/region.h"
#include "state.h"
#include "tally.h"
#include "workspace.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* For a plugin's destructors. */
#define EXIT_SECONDS 5

static oph_status start(oph_error *err)
{
    OPH_MESSAGE(message);
    OPH_TRY(oph_message_receive(OPH_PARENT_FD, -1, &message, NULL, err));
    const msgpack_object *root = &message.root;
    OPH_TRY(oph_guard_init(root, err));
    oph_checks_catch_faults();
    OPH_AUTO_CLOSE int tallies = oph_message_take_fd(&message, 1);
    if (tallies >= 0)
        OPH_TRY(oph_region_map(tallies, OPH_TALLIES_BYTES, (void **)&oph_tallies, err));
    int n_threads = (int)oph_get_int(root, "threads", 1);
    const char *folder = NULL;
    if (oph_get_int(root, "devices", 0) & OPH_DEVICE_OPENCL) {
        folder = oph_workspace_make(oph_get_str(root, "cache"));
        oph_opencl_configure(folder, n_threads);
    }
    OPH_TRY(oph_confine_worker(root, folder, err));
    /* OpenMP and BLAS libraries would count the machine's CPUs, whatever the quota. */
    char count[16];
    snprintf(count, sizeof count, "%d", n_threads);
    setenv("OMP_NUM_THREADS", count, 0);
    oph_pool_set_size(n_threads);
    return oph_door_open(oph_message_take_fd(&message, 0), err);
}

static oph_status load_next(void)
{
    OPH_MESSAGE(request);
    OPH_TRY(oph_message_receive(OPH_PARENT_FD, -1, &request, NULL, NULL));
    oph_error err;
    OPH_WRITER(reply);
    /* A new worker always tries, so that the daemon never starts one after another. */
    static bool has_tried;
    bool is_outdated = has_tried && oph_confine_is_outdated(&request.root);
    has_tried = true;
    if (is_outdated)
        oph_put_bool(&reply, "outdated", true);
    else if (oph_entry_load(&request.root, &err) != OPH_OK)
        oph_put_error(&reply, &err);
    return oph_message_send(OPH_PARENT_FD, &reply, NULL, 0, NULL, NULL);
}

int main(__attribute__((unused)) int argc, char **argv)
{
    oph_checks_start(argv);
    if (fcntl(OPH_PARENT_FD, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("ophost-worker is started by ophostd, not by hand\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (poll(&(struct pollfd){.fd = OPH_PARENT_FD}, 1, 0) != 0)
        return 1; /* the daemon had gone before that */
    setvbuf(stdout, NULL, _IOLBF, 0);

    oph_error err;
    if (start(&err) != OPH_OK)
        oph_guard_die(err.message);
    while (load_next() == OPH_OK)
        continue;

    oph_lanes_supersede();
    shutdown(OPH_PARENT_FD, SHUT_WR);
    oph_lanes_wait(EXIT_SECONDS);
    oph_states_destroy();
    return OPH_EXIT_RETIRED;
}
