/* Reaches the daemon, waits for it while it is away, and makes requests of it. */
#include "link.h"

#include "programs.h"
#include "protocol/address.h"
#include "protocol/requests.h"

#include <errno.h>
#include <math.h>
#include <poll.h>

/* The daemon never blocks, so one that is silent for this long is stopped or stuck. */
#define SILENCE_S 10
#define MAX_TRIES 8

void oph_link_unref(struct oph_link *link)
{
    if (--link->refs)
        return;
    oph_closep(&link->socket);
    free(link);
}

void oph_link_drop(struct oph_link *link)
{
    if (link->connection->link != link)
        return;
    link->connection->link = NULL;
    shutdown(link->socket, SHUT_RDWR);
    oph_link_unref(link);
}

void oph_link_releasep(struct oph_link **link)
{
    if (!*link)
        return;
    OPH_HOLD(&(*link)->connection->lock);
    oph_link_unref(oph_steal(link));
}

/* Leaves *out_socket at -1 when nobody is there. */
static oph_status try_connect(const char *address, int *out_socket, oph_error *err)
{
    OPH_AUTO(oph_socket_name_fini) struct oph_socket_name name;
    OPH_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (oph_socket_name_init(&name, address) && fd >= 0 &&
        connect(fd, (struct sockaddr *)&name.name, name.size) == 0) {
        if (!oph_address_is_private(address) || oph_peer_is_same_user(fd))
            *out_socket = oph_steal_fd(&fd);
        return OPH_OK;
    }
    return errno == ENOENT || errno == ECONNREFUSED || errno == EAGAIN
               ? OPH_OK
               : oph_error_errno(err, OPH_UNAVAILABLE, "cannot reach the daemon at %s", address);
}

static oph_status too_silent(struct oph_wait *wait, oph_error *err)
{
    wait->was_silent = true;
    return oph_error_set(err, OPH_UNAVAILABLE, "the daemon has not answered for %d s", SILENCE_S);
}

/* The wait's patience, but for no longer than until_ns. */
static struct oph_patience patience_until(const struct oph_wait *wait, uint64_t until_ns)
{
    struct oph_patience patience = wait->patience;
    patience.deadline_ns = OPH_MIN(patience.deadline_ns, until_ns);
    return patience;
}

static uint64_t end_of_go(const struct oph_wait *wait)
{
    return OPH_MIN(wait->patience.deadline_ns, wait->parked ? wait->pause_ns : OPH_NEVER);
}

static oph_status send_hello(struct oph_link *link, const struct oph_patience *patience,
                             oph_error *err)
{
    OPH_WRITER(hello);
    oph_put_int(&hello, "protocol", OPH_PROTOCOL_VERSION);
    oph_put_array(&hello, "definitions");
    pthread_mutex_lock(&link->connection->lock);
    OPH_EACH (definition, link->connection->definitions)
        oph_put_str(&hello, NULL, definition->manifest);
    pthread_mutex_unlock(&link->connection->lock);
    oph_put_end(&hello);
    return oph_message_send(link->socket, &hello, NULL, 0, patience, err);
}

/* Leaves link->socket at -1 when the daemon went away in the middle. Under a service manager the
 * socket accepts long before a daemon answers, so the wait may pause, at pause_ns. */
static oph_status greet(struct oph_link *link, struct oph_wait *wait, uint64_t pause_ns,
                        oph_error *err)
{
    bool is_begun = link->greet_by_ns;
    link->greet_by_ns = link->greet_by_ns ?: oph_deadline_in(SILENCE_S);
    struct oph_patience patience = patience_until(wait, link->greet_by_ns);
    oph_status status = is_begun ? OPH_OK : send_hello(link, &patience, err);
    if (status == OPH_OK && pause_ns < patience.deadline_ns) {
        struct oph_patience go = patience_until(wait, pause_ns);
        OPH_TRY(oph_wait_fds(&(struct pollfd){.fd = link->socket, .events = POLLIN}, 1, &go, err));
    }
    link->greet_by_ns = 0;
    OPH_MESSAGE(reply);
    status = status ?: oph_message_receive(link->socket, -1, &reply, &patience, err);
    if (status == OPH_UNAVAILABLE) {
        oph_closep(&link->socket);
        return OPH_OK;
    }
    if (status == OPH_TIMEOUT && patience.deadline_ns != wait->patience.deadline_ns)
        return too_silent(wait, err);
    link->max_lanes = (size_t)oph_get_int(&reply.root, "lanes", OPH_MAX_LANES);
    link->max_shared_bytes = (size_t)oph_get_int(&reply.root, "shared_bytes", INT64_MAX);
    link->timeout_s = oph_get_float(&reply.root, "timeout", INFINITY);
    return status ?: oph_get_error(&reply.root, err);
}

static oph_status pause_dialling(const oph_connection *connection, const char *address,
                                 struct oph_wait *wait, oph_error *err)
{
    uint64_t now = oph_now_ns();
    wait->absent_since_ns = wait->absent_since_ns ?: now;
    if (oph_address_is_private(address))
        return oph_error_set(err, OPH_UNAVAILABLE, "the private daemon %s has ended", address);
    if ((double)(now - wait->absent_since_ns) / 1e9 >= connection->wait_s)
        return oph_error_set(err, OPH_UNAVAILABLE, "no daemon is running at %s", address);
    struct oph_patience patience =
        patience_until(wait, OPH_MIN(end_of_go(wait), now + OPH_REDIAL_NS));
    oph_status status = oph_wait_fds(NULL, 0, &patience, err);
    if (status == OPH_TIMEOUT && patience.deadline_ns == end_of_go(wait))
        return oph_error_set(err, OPH_TIMEOUT, "the deadline passed while no daemon was at %s",
                             address);
    return status == OPH_TIMEOUT ? OPH_OK : status;
}

/* address is the last one in use, and becomes that of a new private daemon if one is started. */
static oph_status dial(struct oph_link *link, char address[PATH_MAX], struct oph_wait *wait,
                       oph_error *err)
{
    const oph_connection *connection = link->connection;
    for (bool may_start = connection->starts_daemon;;) {
        if (address[0] && link->socket < 0)
            OPH_TRY(try_connect(address, &link->socket, err));
        if (link->socket >= 0)
            OPH_TRY(greet(link, wait, end_of_go(wait), err));
        if (link->socket < 0 && may_start) {
            may_start = false;
            OPH_TRY(oph_spawn_daemon(connection, &link->socket, address, err));
            OPH_TRY(greet(link, wait, OPH_NEVER, err));
        }
        if (link->socket >= 0)
            return OPH_OK;
        OPH_TRY(pause_dialling(connection, address, wait, err));
    }
}

/* Gives the current link, or NULL. `fresh` becomes it if there is none. */
static oph_status take_current(oph_connection *connection, struct oph_link *fresh,
                               char address[PATH_MAX], struct oph_link **out_link, oph_error *err)
{
    OPH_HOLD(&connection->lock);
    if (connection->is_closed)
        return oph_error_closed(err);
    if (!connection->link && fresh) {
        connection->link = fresh;
        connection->heap.quota_bytes = fresh->max_shared_bytes;
        fresh->refs++;
        stpcpy(connection->address, address);
    }
    stpcpy(address, connection->address);
    *out_link = connection->link;
    if (*out_link)
        (*out_link)->refs++;
    return OPH_OK;
}

/* Threads dial side by side and the first one wins, so that none waits on another's deadline. */
oph_status oph_link_get(oph_connection *connection, struct oph_wait *wait,
                        struct oph_link **out_link, oph_error *err)
{
    char address[PATH_MAX];
    OPH_LINK(fresh);
    fresh = oph_steal(out_link);
    OPH_TRY(take_current(connection, NULL, address, out_link, err));
    if (*out_link)
        return OPH_OK;
    if (!fresh) {
        fresh = malloc(sizeof *fresh);
        if (!fresh)
            return oph_error_no_memory(err);
        *fresh = (struct oph_link){.connection = connection, .refs = 1, .socket = -1};
    }
    oph_status status = dial(fresh, address, wait, err);
    if (status == OPH_TIMEOUT && fresh->greet_by_ns)
        *out_link = oph_steal(&fresh);
    OPH_TRY(status);
    wait->absent_since_ns = 0;
    return take_current(connection, fresh, address, out_link, err);
}

oph_status oph_link_send(const struct oph_link *link, struct oph_writer *request, int fd,
                         const struct oph_patience *patience, int *out_socket, oph_error *err)
{
    OPH_TRY(oph_writer_finish(request, err));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return oph_error_errno(err, OPH_LIMIT_EXCEEDED, "cannot make a socket for a request");
    OPH_AUTO_CLOSE int ours = ends[0];
    OPH_WRITER(empty);
    oph_status status = oph_message_send(link->socket, &empty, &ends[1], 1, patience, err);
    close(ends[1]);
    OPH_TRY(status);
    OPH_TRY(oph_message_send(ours, request, &fd, fd >= 0, patience, err));
    *out_socket = oph_steal_fd(&ours);
    return OPH_OK;
}

static oph_status exchange(const struct oph_link *link, struct oph_writer *request, int fd,
                           const struct oph_patience *patience, int *socket,
                           struct oph_message *reply, oph_error *err)
{
    if (*socket < 0)
        OPH_TRY(oph_link_send(link, request, fd, patience, socket, err));
    return oph_message_receive(*socket, link->socket, reply, patience, err);
}

static oph_status ping(const struct oph_link *link, struct oph_wait *wait, oph_error *err)
{
    struct oph_patience patience = patience_until(wait, oph_deadline_in(SILENCE_S / 2.0));
    OPH_WRITER(request);
    OPH_MESSAGE(reply);
    OPH_AUTO_CLOSE int socket = -1;
    oph_put_str(&request, "call", "ping");
    oph_status status = exchange(link, &request, -1, &patience, &socket, &reply, err);
    wait->ping_ns = oph_deadline_in(SILENCE_S / 2.0);
    return status == OPH_TIMEOUT && patience.deadline_ns != wait->patience.deadline_ns
               ? too_silent(wait, err)
               : status;
}

/* A build may take minutes, so a long wait goes on for as long as the daemon answers pings. */
static oph_status await_reply(struct oph_writer *request, int fd, struct oph_wait *wait,
                              struct oph_answer *answer, oph_error *err)
{
    for (;;) {
        struct oph_patience part = patience_until(wait, OPH_MIN(end_of_go(wait), wait->ping_ns));
        oph_status status =
            exchange(answer->link, request, fd, &part, &answer->socket, &answer->reply, err);
        if (status != OPH_TIMEOUT || part.deadline_ns != wait->ping_ns)
            return status;
        OPH_TRY(ping(answer->link, wait, err));
    }
}

void oph_answer_fini(struct oph_answer *answer)
{
    oph_message_fini(&answer->reply);
    oph_closep(&answer->socket);
    oph_link_releasep(&answer->link);
}

static void move_answer(struct oph_answer *to, struct oph_answer *from)
{
    *to = *from;
    *from = (struct oph_answer){.socket = -1};
}

static oph_status ask_once(oph_connection *connection, struct oph_writer *request, int fd,
                           struct oph_wait *wait, struct oph_answer *answer, oph_error *err)
{
    if (wait->parked && wait->parked->link)
        move_answer(answer, wait->parked);
    if (!answer->link || answer->link->greet_by_ns) {
        OPH_TRY(oph_link_get(connection, wait, &answer->link, err));
        wait->ping_ns = oph_deadline_in(SILENCE_S / 2.0);
    }
    return await_reply(request, fd, wait, answer, err);
}

oph_status oph_ask(oph_connection *connection, struct oph_writer *request, int fd,
                   struct oph_wait *wait, struct oph_answer *answer, oph_error *err)
{
    struct oph_wait endless = {.patience = oph_connection_patience(connection, OPH_NEVER)};
    wait = wait ?: &endless;
    if (wait->was_silent)
        return too_silent(wait, err);
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        oph_answer_fini(answer);
        oph_status status = ask_once(connection, request, fd, wait, answer, err);
        if (status == OPH_TIMEOUT && wait->parked) {
            wait->is_paused = true;
            move_answer(wait->parked, answer);
        }
        if (status != OPH_UNAVAILABLE || !answer->link || wait->was_silent)
            return status ?: oph_get_error(&answer->reply.root, err);
        OPH_HOLD(&connection->lock);
        oph_link_drop(answer->link);
    }
    return oph_error_set(err, OPH_UNAVAILABLE, "the daemon keeps closing the connection");
}
