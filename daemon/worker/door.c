/* Maps a client's regions and opens its lanes, on a thread that never runs op code. */
#include "door.h"

#include "gpu_regions.h"
#include "guard.h"
#include "lane.h"
#include "protocol/door.h"
#include "protocol/message.h"
#include "protocol/region.h"
#include "state.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>

struct oph_door_state oph_door;

static int door_fd = -1;
static pthread_mutex_t door_lock = PTHREAD_MUTEX_INITIALIZER;

static oph_status set_region(const struct oph_knock *knock, int fd, oph_error *err)
{
    if (knock->region == OPH_REGION_INLINE || knock->region >= OPH_MAX_REGIONS)
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "there is no region %u", knock->region);
    void *base = NULL;
    oph_gpu_regions_set(knock, fd);
    if (knock->kind != OPH_KNOCK_UNMAP && knock->kind != OPH_KNOCK_MAP_GPU) {
        OPH_TRY((knock->kind == OPH_KNOCK_MAP_FILE ? oph_region_map_file : oph_region_map)(
            fd, knock->size_bytes, &base, err));
        madvise(base, knock->size_bytes, MADV_DONTDUMP);
    }
    struct oph_mapping *mapping = &oph_door.regions[knock->region];
    uint64_t old_size = atomic_exchange_explicit(&mapping->size_bytes, base ? knock->size_bytes : 0,
                                                 memory_order_relaxed);
    char *old_base = atomic_exchange_explicit(&mapping->base, base, memory_order_relaxed);
    if (old_base)
        munmap(old_base, old_size);
    return OPH_OK;
}

static oph_status take_knock(bool *out_taken, oph_error *err)
{
    struct oph_knock knock;
    OPH_MESSAGE(fds);
    OPH_TRY(oph_packet_read(door_fd, &knock, sizeof knock, &fds, out_taken, err));
    if (!*out_taken)
        return OPH_OK;
    OPH_AUTO_CLOSE int memory = oph_message_take_fd(&fds, 0);
    if (knock.kind == OPH_KNOCK_FORGET)
        oph_state_forget(knock.state_key);
    else
        OPH_TRY(knock.kind == OPH_KNOCK_LANE
                    ? oph_lane_open(&knock, memory, oph_message_take_fd(&fds, 1), err)
                    : set_region(&knock, memory, err));
    atomic_fetch_add_explicit(&oph_door.n_knocks, 1, memory_order_release);
    return OPH_OK;
}

/* A knock has no reply, so the only way to refuse one is to end. */
void oph_door_answer(void)
{
    oph_error err;
    oph_status status = OPH_OK;
    pthread_mutex_lock(&door_lock);
    for (bool taken = true; taken && status == OPH_OK;)
        status = take_knock(&taken, &err);
    pthread_mutex_unlock(&door_lock);
    if (status != OPH_OK && status != OPH_UNAVAILABLE)
        oph_guard_die(err.message);
}

static void *keep_door(__attribute__((unused)) void *arg)
{
    struct pollfd fds[] = {{.fd = door_fd, .events = POLLIN},
                           {.fd = oph_guard_fd(), .events = POLLIN}};
    for (;;) {
        if (poll(fds, OPH_COUNT(fds), -1) < 0)
            continue;
        if ((fds[0].revents | fds[1].revents) & POLLNVAL)
            oph_guard_die("the op closed an fd that belongs to its worker");
        if (fds[0].revents & POLLHUP)
            fds[0].fd = -1;
        else if (fds[0].revents)
            oph_door_answer();
        if (fds[1].revents)
            oph_guard_check_quotas();
    }
    return NULL;
}

oph_status oph_door_open(int fd, oph_error *err)
{
    door_fd = fd;
    pthread_t thread;
    errno = pthread_create(&thread, NULL, keep_door, NULL);
    return errno ? oph_error_errno(err, OPH_LIMIT_EXCEEDED, "cannot start a thread") : OPH_OK;
}
