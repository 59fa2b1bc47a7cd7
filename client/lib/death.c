/* Stops a worker through the daemon, or else by signal, and asks the daemon for the cause. */
#include "death.h"

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

/* The daemon goes first: it can signal across namespaces and users, and should know the reason. */
#define DAEMON_FIRST_NS (5 * OPH_MS)
/* A process with much memory, or inside a driver, is slow to die. */
#define DYING_NS (10 * OPH_SECOND)
#define CAUSE_NS OPH_SECOND
/* The tracer limits its own CPU time, so only a starved one takes this long. */
#define BACKTRACE_NS (2 * OPH_SECOND)

static struct oph_patience within(uint64_t ns)
{
    return (struct oph_patience){.deadline_ns = oph_now_ns() + ns};
}

static bool await_end(const struct oph_session *session, uint64_t ns)
{
    struct oph_patience patience = within(ns);
    struct pollfd pidfd = {.fd = session->pidfd, .events = POLLIN};
    return oph_wait_fds(&pidfd, 1, &patience, NULL) == OPH_OK;
}

static oph_status stop_worker(const struct oph_session *session, oph_status reason,
                              struct oph_message *reply, bool *out_dead)
{
    OPH_WRITER(request);
    oph_put_str(&request, "call", "stop");
    oph_put_int(&request, "worker", session->worker);
    oph_put_str(&request, "reason", reason == OPH_OK ? NULL : oph_status_name(reason));
    OPH_AUTO_CLOSE int socket = -1;
    struct oph_patience patience = within(DAEMON_FIRST_NS);
    oph_status status = oph_link_send(session->link, &request, -1, &patience, &socket, NULL);
    if (!await_end(session, status == OPH_OK ? DAEMON_FIRST_NS : 0))
        syscall(SYS_pidfd_send_signal, session->pidfd, SIGKILL, NULL, 0);
    *out_dead = await_end(session, DYING_NS);
    OPH_TRY(status);
    patience = within(reason != OPH_OK ? DAEMON_FIRST_NS : CAUSE_NS);
    return oph_message_receive(socket, session->link->socket, reply, &patience, NULL);
}

static bool is_culprit(const struct oph_lane *lane)
{
    return atomic_load_explicit(&lane->memory->culprit, memory_order_relaxed);
}

/* True when the daemon has a backtrace. */
static bool find_cause(const struct oph_lane *lane, oph_status reason, struct oph_death *out_death)
{
    struct oph_session *session = lane->session;
    oph_connection *connection = session->link->connection;
    pthread_mutex_lock(&connection->lock);
    session->was_stopped |= reason != OPH_OK;
    pthread_mutex_unlock(&connection->lock);

    OPH_MESSAGE(reply);
    oph_status status = stop_worker(session, reason, &reply, &out_death->is_certain);
    const char *cause = status == OPH_OK            ? oph_get_str(&reply.root, "cause")
                        : status == OPH_UNAVAILABLE ? "ended with the daemon"
                                                    : NULL;

    OPH_HOLD(&connection->lock);
    /* Only now, or another thread could bind again and be handed the same worker. */
    oph_session_retire(session);
    /* Kept in the session, since the culprit's thread may close its lane before others look. */
    OPH_EACH (other, session->lanes)
        session->has_culprit |= is_culprit(other);
    bool was_stopped =
        !session->has_culprit && (session->was_stopped || oph_get_bool(&reply.root, "stopped"));
    out_death->is_bystander = !is_culprit(lane) && (session->has_culprit || was_stopped);
    memcpy(out_death->callee, lane->memory->callee, sizeof out_death->callee);
    out_death->callee[sizeof out_death->callee - 1] = '\0';
    out_death->is_closed = connection->is_closed;
    snprintf(out_death->cause, sizeof out_death->cause, "%s",
             was_stopped ? "was stopped" : cause ?: "has ended");
    return oph_get_bool(&reply.root, "traced");
}

static void ask_for_backtrace(const struct oph_session *session, struct oph_death *death)
{
    OPH_WRITER(request);
    oph_put_str(&request, "call", "backtrace");
    oph_put_int(&request, "worker", session->worker);
    OPH_AUTO_CLOSE int socket = -1;
    OPH_MESSAGE(reply);
    struct oph_patience patience = within(BACKTRACE_NS);
    if (oph_link_send(session->link, &request, -1, &patience, &socket, NULL) == OPH_OK &&
        oph_message_receive(socket, session->link->socket, &reply, &patience, NULL) == OPH_OK)
        snprintf(death->backtrace, sizeof death->backtrace, "%s",
                 oph_get_str(&reply.root, "backtrace") ?: "");
}

void oph_death_confirm(const struct oph_lane *lane, oph_status reason, struct oph_death *out_death)
{
    out_death->backtrace[0] = '\0';
    if (find_cause(lane, reason, out_death) && reason == OPH_OK && !out_death->is_bystander)
        ask_for_backtrace(lane->session, out_death);
}

oph_status oph_death_blame(const struct oph_death *death, oph_error *err)
{
    if (death->is_closed)
        return oph_error_closed(err);
    if (death->is_bystander)
        return oph_error_set(err, OPH_OP_CRASHED,
                             "this call was a bystander: because of another call, its worker %s",
                             death->cause);
    return oph_error_set(err, OPH_OP_CRASHED, "%s%sits worker %s%s", death->callee,
                         *death->callee ? ": " : "", death->cause, death->backtrace);
}
