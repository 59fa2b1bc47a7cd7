/* A raw REP socket, so that replies can leave in any order, and a PUB socket. */
#include "endpoint.h"

#include "contract.h"
#include "gateway.h"
#include "protocol/message.h"

#include <errno.h>
#include <nanomsg/nn.h>
#include <nanomsg/pubsub.h>
#include <nanomsg/reqrep.h>
#include <sys/epoll.h>
#include <sys/stat.h>

/* libnanomsg drops the connection of a larger frame without a word, so this is well over the limit
 * of a request. It needs some bound, since it aborts when it cannot allocate. */
#define MAX_FRAME_BYTES (64 * OPH_MIB)
#define MAX_HOPS 8 /* each is four bytes of a route */

static struct {
    int control, events;
    int readable, epoll;
} endpoint;

/* Opens path to those who may use the daemon's own socket. */
static oph_status share(const char *path, bool is_folder, oph_error *err)
{
    char model_path[PATH_MAX];
    OPH_TRY(oph_path_join(model_path, oph_gateway.address, OPH_SOCKET_NAME, err));
    struct stat model;
    if (stat(model_path, &model) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot look at %s", model_path);
    if (!(model.st_mode & S_IWGRP))
        return OPH_OK;
    if (chown(path, (uid_t)-1, model.st_gid) != 0 || chmod(path, is_folder ? 02770 : 0660) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot open %s to the group", path);
    return OPH_OK;
}

static oph_status make_shm_folder(oph_error *err)
{
    OPH_TRY(oph_path_join(oph_gateway.shm_folder, oph_gateway.address, OPH_SHM_NAME, err));
    OPH_TRY(oph_make_folders(oph_gateway.shm_folder, err));
    /* One that the operator has mounted there keeps its own mode. */
    struct stat about;
    bool is_ours = lstat(oph_gateway.shm_folder, &about) == 0 && S_ISDIR(about.st_mode) &&
                   about.st_uid == geteuid();
    return is_ours ? share(oph_gateway.shm_folder, true, err) : OPH_OK;
}

static oph_status nanomsg_failed(const char *what, oph_error *err)
{
    return oph_error_set(err, OPH_UNAVAILABLE, "cannot set up %s: %s", what,
                         nn_strerror(nn_errno()));
}

static oph_status listen_on(int domain, int protocol, const char *name, int *out_socket,
                            oph_error *err)
{
    char url[PATH_MAX];
    snprintf(url, sizeof url, "ipc://%s/%s", oph_gateway.address, name);
    const char *path = url + strlen("ipc://");
    struct stat about;
    if (lstat(path, &about) == 0 && !S_ISSOCK(about.st_mode)) /* nn_bind would delete it */
        return oph_error_set(err, OPH_UNAVAILABLE, "%s is in the way, and is not a socket", path);
    unlink(path);
    int fd = *out_socket = nn_socket(domain, protocol);
    if (fd < 0 ||
        nn_setsockopt(fd, NN_SOL_SOCKET, NN_RCVMAXSIZE, &(int){MAX_FRAME_BYTES}, sizeof(int)) ||
        nn_setsockopt(fd, NN_SOL_SOCKET, NN_MAXTTL, &(int){MAX_HOPS}, sizeof(int)))
        return nanomsg_failed(url, err);
    mode_t mask = umask(0177);
    int bound = nn_bind(fd, url);
    umask(mask);
    return bound < 0 ? nanomsg_failed(url, err) : share(path, false, err);
}

/* One shot, so that a request wakes one thread. */
static int arm(int operation)
{
    return epoll_ctl(endpoint.epoll, operation, endpoint.readable,
                     &(struct epoll_event){.events = EPOLLIN | EPOLLONESHOT});
}

oph_status oph_endpoint_open(oph_error *err)
{
    if (strlen(oph_gateway.address) > OPH_MAX_GATEWAY_ADDRESS)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED, "the address is too long for nanomsg");
    OPH_TRY(make_shm_folder(err));
    OPH_TRY(listen_on(AF_SP, NN_PUB, OPH_EVENTS_NAME, &endpoint.events, err));
    OPH_TRY(listen_on(AF_SP_RAW, NN_REP, OPH_CONTROL_NAME, &endpoint.control, err));
    if (nn_getsockopt(endpoint.control, NN_SOL_SOCKET, NN_RCVFD, &endpoint.readable,
                      &(size_t){sizeof endpoint.readable}) != 0)
        return nanomsg_failed(OPH_CONTROL_NAME, err);
    if ((endpoint.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 || arm(EPOLL_CTL_ADD) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot wait for requests");
    return OPH_OK;
}

void oph_endpoint_unlink(void)
{
    static const char *const names[] = {OPH_CONTROL_NAME, OPH_EVENTS_NAME};
    char path[PATH_MAX];
    struct stat about;
    for (size_t i = 0; oph_gateway.address && i < OPH_COUNT(names); i++)
        if (oph_path_join(path, oph_gateway.address, names[i], NULL) == OPH_OK &&
            lstat(path, &about) == 0 && S_ISSOCK(about.st_mode))
            unlink(path);
}

/* The control data is one SP_HDR: a length, the peer's key, and the ids of the request's hops. */
static bool read_route(struct oph_route *route)
{
    struct nn_cmsghdr header;
    memcpy(&header, route->control, sizeof header);
    const size_t peer_at = sizeof header + sizeof(size_t);
    if (header.cmsg_level != PROTO_SP || header.cmsg_type != SP_HDR ||
        header.cmsg_len > sizeof route->control)
        return false;
    memcpy(&route->peer, route->control + peer_at, sizeof route->peer);
    route->size_bytes = (uint32_t)oph_round_up(header.cmsg_len, sizeof(size_t));
    return true;
}

void oph_endpoint_receive(struct oph_incoming *incoming)
{
    for (;; oph_incoming_fini(incoming)) {
        *incoming = (struct oph_incoming){0};
        if (epoll_wait(endpoint.epoll, &(struct epoll_event){0}, 1, -1) != 1)
            continue;
        struct nn_msghdr message = {&(struct nn_iovec){&incoming->bytes, NN_MSG}, 1,
                                    incoming->route.control, sizeof incoming->route.control};
        int size = nn_recvmsg(endpoint.control, &message, NN_DONTWAIT);
        arm(EPOLL_CTL_MOD);
        incoming->size_bytes = (size_t)size;
        if (size >= 0 && read_route(&incoming->route))
            return;
    }
}

void oph_incoming_fini(struct oph_incoming *incoming)
{
    if (incoming->bytes)
        nn_freemsg(oph_steal(&incoming->bytes));
}

void oph_endpoint_reply(const struct oph_route *route, const void *bytes, size_t size_bytes)
{
    struct nn_msghdr message = {&(struct nn_iovec){(void *)bytes, size_bytes}, 1,
                                (void *)route->control, route->size_bytes};
    nn_sendmsg(endpoint.control, &message, NN_DONTWAIT);
}

void oph_endpoint_publish(const void *bytes, size_t size_bytes)
{
    nn_send(endpoint.events, bytes, size_bytes, NN_DONTWAIT);
}
