/* Hands lanes and regions to a worker through its door. */
#include "session.h"

#include "protocol/cuda_driver.h"
#include "protocol/door.h"
#include "protocol/region.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

/* The door holds hundreds of knocks, and its thread does nothing else. */
#define FULL_DOOR_MS 1000

static void free_lane(struct oph_lane *lane)
{
    if (lane->memory)
        munmap(lane->memory, oph_lane_size(lane->n_slots));
    oph_closep(&lane->socket);
    free(lane);
}

static void remove_lane(struct oph_lane *lane)
{
    OPH_UNLINK(lane->session->lanes, lane);
    lane->session->n_lanes--;
    free_lane(lane);
}

void oph_session_close_lane(struct oph_lane *lane)
{
    struct oph_session *session = lane->session;
    remove_lane(lane);
    oph_session_unref(session);
}

void oph_session_unref(struct oph_session *session)
{
    if (!session || --session->refs)
        return;
    OPH_UNLINK(session->link->connection->sessions, session);
    oph_closep(&session->door);
    oph_closep(&session->pidfd);
    oph_link_unref(session->link);
    free(session);
}

void oph_session_retire(struct oph_session *session)
{
    if (session->is_retired)
        return;
    session->is_retired = true;
    for (struct oph_lane *lane; (lane = session->idle_lanes); remove_lane(lane))
        session->idle_lanes = lane->next_idle;
    oph_session_unref(session);
}

void oph_session_check(struct oph_session *session)
{
    if (session->is_retired)
        return;
    if ((session->lanes && oph_lane_is_superseded(session->lanes)) ||
        poll(&(struct pollfd){.fd = session->pidfd, .events = POLLIN}, 1, 0) > 0)
        oph_session_retire(session);
}

static void each_session(oph_connection *connection, void (*visit)(struct oph_session *))
{
    for (struct oph_session *session = connection->sessions, *next; session; session = next) {
        next = session->next;
        visit(session);
    }
}

oph_status oph_session_get(struct oph_answer *answer, struct oph_session **out_session,
                           oph_error *err)
{
    oph_connection *connection = answer->link->connection;
    const msgpack_object *root = &answer->reply.root;
    if (connection->is_closed)
        return oph_error_closed(err);
    int64_t worker = oph_get_int(root, "worker", 0);
    OPH_EACH (session, connection->sessions) {
        if (session->link == answer->link && session->worker == worker) {
            session->refs++;
            *out_session = session;
            return OPH_OK;
        }
    }
    each_session(connection, oph_session_check); /* nothing else would clear out unused ones */
    struct oph_session *session = malloc(sizeof *session);
    if (!session)
        return oph_error_no_memory(err);
    *session = (struct oph_session){.refs = 2,
                                    .next = connection->sessions,
                                    .link = answer->link,
                                    .worker = worker,
                                    .serial = ++connection->n_serials,
                                    .door = oph_message_take_fd(&answer->reply, 0),
                                    .pidfd = oph_message_take_fd(&answer->reply, 1)};
    answer->link->refs++;
    connection->sessions = *out_session = session;
    return OPH_OK;
}

/* A worker that has gone is no failure here: waiting for the call finds that out, and why. */
static oph_status knock(struct oph_session *session, const struct oph_knock *packet, const int *fds,
                        size_t n_fds, int wait_ms, oph_error *err)
{
    while (oph_send_some(session->door, packet, sizeof *packet, fds, n_fds) < 0) {
        if (errno == EPIPE || errno == ECONNRESET)
            return OPH_OK;
        if (errno != EAGAIN)
            return oph_error_errno(err, OPH_LIMIT_EXCEEDED, "cannot pass memory to the worker");
        if (poll(&(struct pollfd){.fd = session->door, .events = POLLOUT}, 1, wait_ms) == 0)
            return oph_error_set(err, OPH_UNAVAILABLE, "the worker does not respond");
    }
    session->n_knocks++;
    return OPH_OK;
}

static oph_status set_up_lane(struct oph_lane *lane, oph_error *err)
{
    size_t size = oph_lane_size(lane->n_slots);
    OPH_AUTO_CLOSE int memory = -1;
    OPH_TRY(oph_region_create("ophost-lane", size, &memory, err));
    OPH_TRY(oph_region_map(memory, size, (void **)&lane->memory, err));
    madvise(lane->memory, size, MADV_DONTFORK);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return oph_error_errno(err, OPH_LIMIT_EXCEEDED, "cannot make a lane's socket");
    lane->socket = ends[0];
    OPH_AUTO_CLOSE int theirs = ends[1];
    struct oph_knock packet = {.kind = OPH_KNOCK_LANE,
                               .lane_version = OPH_LANE_VERSION,
                               .n_slots = lane->n_slots,
                               .now_ns = oph_now_ns()};
    return knock(lane->session, &packet, (int[]){memory, theirs}, 2, FULL_DOOR_MS, err);
}

/* At the quota, an idle lane to another worker makes way. */
static bool make_room_for_lane(const struct oph_link *link)
{
    size_t count = 0;
    struct oph_session *spare = NULL;
    OPH_EACH (session, link->connection->sessions) {
        count += session->is_retired ? 0 : session->n_lanes;
        spare = session->idle_lanes ? session : spare;
    }
    if (count < link->max_lanes || !spare)
        return count < link->max_lanes;
    struct oph_lane *lane = spare->idle_lanes;
    spare->idle_lanes = lane->next_idle;
    remove_lane(lane);
    return true;
}

oph_status oph_session_open_lane(struct oph_session *session, uint32_t n_slots,
                                 struct oph_lane **out_lane, oph_error *err)
{
    if (!make_room_for_lane(session->link))
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "this connection's calls use all of the daemon's --max-lanes of %zu",
                             session->link->max_lanes);
    struct oph_lane *lane = malloc(sizeof *lane);
    if (!lane)
        return oph_error_no_memory(err);
    memset(lane, 0, offsetof(struct oph_lane, words));
    lane->session = session;
    lane->socket = -1;
    lane->n_slots = n_slots;
    oph_status status = set_up_lane(lane, err);
    if (status != OPH_OK) {
        free_lane(lane);
        return status;
    }
    lane->next = session->lanes;
    session->lanes = *out_lane = lane;
    session->n_lanes++;
    session->refs++;
    return OPH_OK;
}

oph_status oph_session_send_region(struct oph_session *session, const struct oph_region *region,
                                   oph_error *err)
{
    struct oph_knock packet = {.kind = region->is_file ? OPH_KNOCK_MAP_FILE : OPH_KNOCK_MAP,
                               .region = region->number,
                               .size_bytes = region->size};
    const struct oph_gpu *gpu = region->heap->gpu;
    if (gpu) {
        packet.kind = OPH_KNOCK_MAP_GPU;
        packet.gpu_number = (uint32_t)gpu->device.device_id;
        packet.gpu_identity = gpu->identity;
    }
    OPH_TRY(knock(session, &packet, &region->fd, 1, FULL_DOOR_MS, err));
    session->has_region[region->number / 64] |= UINT64_C(1) << region->number % 64;
    return OPH_OK;
}

/* If this is lost, the state lasts as long as the worker. */
void oph_session_forget_state(struct oph_session *session, uint64_t key)
{
    knock(session, &(struct oph_knock){.kind = OPH_KNOCK_FORGET, .state_key = key}, NULL, 0,
          FULL_DOOR_MS, NULL);
}

void oph_sessions_forget_region(void *owner, const struct oph_region *region)
{
    oph_connection *connection = owner;
    uint64_t bit = UINT64_C(1) << region->number % 64;
    OPH_EACH (session, connection->sessions) {
        uint64_t *word = &session->has_region[region->number / 64];
        /* If this is lost, the worker lets go when the number is next used. */
        struct oph_knock packet = {.kind = OPH_KNOCK_UNMAP, .region = region->number};
        if ((*word & bit) && !session->is_retired)
            knock(session, &packet, NULL, 0, 0, NULL);
        *word &= ~bit;
    }
}

void oph_sessions_retire(oph_connection *connection)
{
    each_session(connection, oph_session_retire);
}

void oph_sessions_disown(oph_connection *connection)
{
    OPH_EACH (session, connection->sessions) {
        OPH_EACH (lane, session->lanes) {
            lane->memory = NULL;
            oph_closep(&lane->socket);
        }
        oph_closep(&session->door);
        oph_closep(&session->pidfd);
        oph_closep(&session->link->socket);
    }
    oph_sessions_retire(connection);
}
