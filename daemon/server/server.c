/* The loop: accepting, the pass that moves everything on, readiness and the drain. */
#include "child.h"
#include "connection.h"
#include "devices.h"
#include "events.h"
#include "gateway.h"
#include "protocol/address.h"
#include "reload.h"
#include "state.h"
#include "systemd.h"
#include "watch.h"
#include "worker.h"

#define ACCEPT_PAUSE_NS (100 * OPH_MS)

static struct {
    uv_idle_t soon;
    uv_timer_t later;
    uint64_t later_ns;
    uv_signal_t signals[4];
    uv_poll_t accepting;
    int listener;
    uint64_t accept_from_ns; /* not 0 while accepting is paused */
    bool has_served, ready, draining;
    uint64_t drain_until_ns;
} server = {.later_ns = OPH_NEVER};

bool oph_server_is_ready(void)
{
    return server.ready && !server.draining;
}

bool oph_server_is_draining(void)
{
    return server.draining;
}

static void on_connections(uv_poll_t *poll, __attribute__((unused)) int status,
                           __attribute__((unused)) int events)
{
    for (int fd; (fd = accept4(server.listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        if (server.draining || (oph_settings.is_private && !oph_peer_is_same_user(fd)))
            close(fd);
        else
            oph_connection_accept(fd);
    }
    if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
        /* Out of fds: the listener stays readable, and would spin the loop. */
        uv_poll_stop(poll);
        server.accept_from_ns = oph_now_ns() + ACCEPT_PAUSE_NS;
    }
    server.has_served = true;
    oph_advance();
}

/* A service manager's socket cannot be closed, so those who come are turned away instead. Left in
 * its queue, the gateway would stall the drain and then have the service started again. */
static void stop_listening(void)
{
    if (oph_systemd_owns_socket())
        return;
    if (!oph_settings.is_private) {
        OPH_AUTO_FREE char *path = oph_format("%s/" OPH_SOCKET_NAME, oph_settings.address);
        unlink(path);
    }
    uv_close((uv_handle_t *)&server.accepting, NULL);
    close(server.listener);
}

static void start_draining(void)
{
    stop_listening();
    oph_event("draining", NULL, NULL, NULL);
    server.draining = true;
    server.drain_until_ns = oph_deadline_in(oph_settings.drain_s);
    oph_devices_drain();
    oph_watch_stop();
    oph_connections_close();
    oph_catalogue_clear();
}

static void on_signal(__attribute__((unused)) uv_signal_t *handle, int number)
{
    if (number == SIGCHLD)
        oph_workers_note_suspended();
    else if (number == SIGHUP)
        oph_systemd_reload();
    else if (server.draining)
        server.drain_until_ns = 0;
    else
        start_draining();
    oph_advance();
}

static void pass(uv_idle_t *idle)
{
    uv_idle_stop(idle);
    oph_workers_advance();
    oph_catalogue_advance();
    oph_gateway_advance();
    if (!server.ready && !server.draining && oph_catalogue_is_ready() && oph_gateway_is_settled()) {
        server.ready = true;
        oph_event("ready", NULL, NULL, oph_settings.address);
    }
    oph_connections_advance();
    oph_plugins_sweep(&oph_catalogue.first);
    oph_systemd_advance();
    oph_child_reap_orphans();

    if (!server.draining && oph_settings.is_private && server.has_served &&
        oph_connections_are_only_testers())
        start_draining();
    if (server.draining) {
        if (oph_time_is_up(server.drain_until_ns))
            oph_workers_kill();
        oph_gateway_drain(server.drain_until_ns);
        if (oph_child_count() == 0)
            uv_stop(uv_default_loop());
    } else if (server.accept_from_ns && oph_time_is_up(server.accept_from_ns)) {
        server.accept_from_ns = 0;
        uv_poll_start(&server.accepting, UV_READABLE, on_connections);
    }
}

void oph_advance(void)
{
    uv_idle_start(&server.soon, pass);
}

/* Whoever still waits for a later time says so again in the pass. */
static void on_timer(__attribute__((unused)) uv_timer_t *timer)
{
    server.later_ns = OPH_NEVER;
    oph_advance();
}

void oph_advance_at(uint64_t when_ns)
{
    if (when_ns >= server.later_ns)
        return;
    server.later_ns = when_ns;
    uv_update_time(uv_default_loop());
    uint64_t now = oph_now_ns();
    uv_timer_start(&server.later, on_timer, when_ns > now ? (when_ns - now) / OPH_MS + 1 : 0, 0);
}

bool oph_time_is_up(uint64_t when_ns)
{
    if (oph_now_ns() >= when_ns)
        return true;
    oph_advance_at(when_ns);
    return false;
}

int oph_server_run(int listener)
{
    uv_loop_t *loop = uv_default_loop();
    uv_idle_init(loop, &server.soon);
    uv_timer_init(loop, &server.later);
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD};
    for (size_t i = 0; i < OPH_COUNT(signals); i++) {
        uv_signal_init(loop, &server.signals[i]);
        uv_signal_start(&server.signals[i], on_signal, signals[i]);
    }
    server.listener = listener;
    uv_poll_init(loop, &server.accepting, listener);
    uv_poll_start(&server.accepting, UV_READABLE, on_connections);

    OPH_AUTO_FREE char *bundled = oph_format("%s/" OPH_BUNDLED_PATH, oph_settings.prefix);
    oph_catalogue_add(oph_plugin_new(OPH_ORIGIN_BUNDLED, "bundled", bundled));
    oph_state_restore();
    oph_watch_start();
    oph_advance();
    uv_run(loop, UV_RUN_DEFAULT);
    /* Not exit(): libuv would wait for a scan that is stuck on a dead file system. */
    _exit(0);
}
