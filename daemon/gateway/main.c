/* ophost-gateway: serves the daemon's side of contract.h. Its loop keeps the time and watches the
 * shm folder, and is not on the path of a call. */
#include "endpoint.h"
#include "gateway.h"
#include "pool.h"
#include "protocol/message.h"
#include "states.h"

#include <sys/prctl.h>
#include <uv.h>

#define TICK_MS 5
#define SWEEP_DELAY_MS 20 /* many removals make one sweep */

struct oph_gateway oph_gateway;

static struct {
    struct oph_message settings;
    uv_poll_t daemon;
    uv_async_t wake, watch_wish, expiry_wish;
    uv_timer_t tick, sweep, expiry;
    uv_fs_event_t watch;
    bool is_draining;
} loop;

/* Runs only while calls wait, and during the drain. */
static void on_tick(uv_timer_t *tick)
{
    bool is_drained = loop.is_draining && oph_pool_drain();
    if (!oph_pool_expire() && !loop.is_draining)
        uv_timer_stop(tick);
    if (is_drained)
        uv_stop(tick->loop);
}

static void on_wake(__attribute__((unused)) uv_async_t *wake)
{
    if (!uv_is_active((uv_handle_t *)&loop.tick))
        uv_timer_start(&loop.tick, on_tick, TICK_MS, TICK_MS);
}

void oph_gateway_wake(void)
{
    uv_async_send(&loop.wake);
}

static void on_sweep(__attribute__((unused)) uv_timer_t *timer)
{
    oph_pool_sweep();
    oph_states_sweep();
}

static void on_change(__attribute__((unused)) uv_fs_event_t *watch,
                      __attribute__((unused)) const char *name, int events,
                      __attribute__((unused)) int status)
{
    if ((events & UV_RENAME) && !uv_is_active((uv_handle_t *)&loop.sweep))
        uv_timer_start(&loop.sweep, on_sweep, SWEEP_DELAY_MS, 0);
}

/* Anew for each file that is mapped, since the folder may have been replaced. Where the kernel has
 * no watch to spare, the folder is looked at each second. */
static void on_watch_wish(__attribute__((unused)) uv_async_t *wish)
{
    uv_fs_event_stop(&loop.watch);
    bool is_watched = uv_fs_event_start(&loop.watch, on_change, oph_gateway.shm_folder, 0) == 0;
    if (!uv_is_active((uv_handle_t *)&loop.sweep) || uv_timer_get_repeat(&loop.sweep))
        uv_timer_start(&loop.sweep, on_sweep, SWEEP_DELAY_MS, is_watched ? 0 : 1000);
}

void oph_gateway_watch_files(void)
{
    uv_async_send(&loop.watch_wish);
}

static void on_expiry(uv_timer_t *timer)
{
    uint64_t wait_ns = oph_states_expire();
    if (wait_ns != OPH_NEVER)
        uv_timer_start(timer, on_expiry, wait_ns / OPH_MS + TICK_MS, 0);
}

static void on_expiry_wish(__attribute__((unused)) uv_async_t *wish)
{
    on_expiry(&loop.expiry);
}

void oph_gateway_time_states(void)
{
    uv_async_send(&loop.expiry_wish);
}

static void on_end_of_input(uv_poll_t *daemon, __attribute__((unused)) int status,
                            __attribute__((unused)) int events)
{
    uv_poll_stop(daemon);
    oph_endpoint_unlink();
    loop.is_draining = true;
    on_wake(&loop.wake);
}

static oph_status open_loop(oph_error *err)
{
    uv_loop_t *uv = uv_default_loop();
    if (!uv || uv_async_init(uv, &loop.wake, on_wake) ||
        uv_async_init(uv, &loop.watch_wish, on_watch_wish) || uv_timer_init(uv, &loop.tick) ||
        uv_async_init(uv, &loop.expiry_wish, on_expiry_wish) || uv_timer_init(uv, &loop.expiry) ||
        uv_timer_init(uv, &loop.sweep) || uv_fs_event_init(uv, &loop.watch) ||
        uv_poll_init(uv, &loop.daemon, OPH_PARENT_FD) ||
        uv_poll_start(&loop.daemon, UV_READABLE, on_end_of_input))
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot start the loop");
    return OPH_OK;
}

static oph_status start(oph_error *err)
{
    OPH_TRY(oph_message_receive(OPH_PARENT_FD, -1, &loop.settings, NULL, err));
    oph_gateway.address = oph_get_str(&loop.settings.root, "address") ?: "";
    oph_gateway.max_calls = (size_t)oph_get_int(&loop.settings.root, "calls", 1);
    oph_gateway.max_shared_bytes = (size_t)oph_get_int(&loop.settings.root, "shared_bytes", 0);
    OPH_TRY(open_loop(err));
    OPH_TRY(oph_connect(OPH_CONNECT_OPTIONS(.address = oph_gateway.address, .wait_s = -1),
                        &oph_gateway.connection, err));
    OPH_TRY(oph_endpoint_open(err));
    OPH_TRY(oph_gateway_publish_events(err));
    return oph_pool_start(err);
}

int main(void)
{
    if (fcntl(OPH_PARENT_FD, F_SETFD, FD_CLOEXEC) != 0) {
        fputs("ophost-gateway is started by ophostd, not by hand\n", stderr);
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);

    oph_error err;
    OPH_WRITER(reply);
    oph_status status = start(&err);
    if (status != OPH_OK)
        oph_put_error(&reply, &err);
    if (oph_message_send(OPH_PARENT_FD, &reply, NULL, 0, NULL, NULL) != OPH_OK ||
        status != OPH_OK) {
        oph_endpoint_unlink();
        _exit(1);
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    /* Not exit(): threads still wait on the sockets. */
    _exit(0);
}
