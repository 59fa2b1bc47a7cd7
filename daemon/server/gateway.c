/* The daemon's side of daemon/gateway/contract.h. */
#include "gateway.h"

#include "child.h"
#include "daemon/gateway/contract.h"
#include "log.h"
#include "report.h"

#define FIRST_PAUSE_NS (10 * OPH_MS)
#define LONGEST_PAUSE_NS (2 * OPH_SECOND)
#define HEALTHY_NS OPH_SECOND /* a life this long ends the back-off */
#define START_NS (10 * OPH_SECOND)
/* To tell its peers of the calls that were stopped. */
#define LAST_REPLIES_NS OPH_SECOND

static struct {
    struct oph_child *child;
    bool is_listening, is_off, has_said_why;
    uint64_t started_ns, start_at_ns, pause_ns, kill_at_ns;
    int n_restarts;
    char *error; /* why there is none, or why the last one ended */
} gateway;

static void note_error(const char *error)
{
    if (!oph_streq(error, gateway.error) || gateway.is_listening)
        oph_log_write("no gateway: %s", error);
    oph_replace(&gateway.error, error);
    gateway.has_said_why = true;
}

static void start_later(void)
{
    uint64_t now = oph_now_ns();
    bool was_healthy = gateway.is_listening && now - gateway.started_ns > HEALTHY_NS;
    gateway.pause_ns = was_healthy || !gateway.pause_ns
                           ? FIRST_PAUSE_NS
                           : OPH_MIN(2 * gateway.pause_ns, LONGEST_PAUSE_NS);
    gateway.start_at_ns = now + gateway.pause_ns;
    gateway.is_listening = false;
    gateway.child = NULL;
}

static void on_message(__attribute__((unused)) void *owner, struct oph_message *message)
{
    oph_error err;
    if (!message || oph_server_is_draining())
        return;
    if (oph_get_error(&message->root, &err) != OPH_OK)
        note_error(err.message);
    else
        gateway.is_listening = true;
}

static void on_exit_of(__attribute__((unused)) void *owner, const struct oph_exit *exit)
{
    if (!gateway.has_said_why && !oph_server_is_draining()) {
        OPH_AUTO_FREE char *how = oph_exit_describe(exit);
        OPH_AUTO_FREE char *error = oph_format("the gateway %s", how);
        note_error(error);
    }
    start_later();
}

static void start(void)
{
    static const struct oph_child_options options = {.program = OPH_GATEWAY_PATH,
                                                     .label = "gateway",
                                                     .on_message = on_message,
                                                     .on_exit = on_exit_of};
    oph_error err;
    gateway.n_restarts += gateway.started_ns != 0;
    gateway.started_ns = oph_now_ns();
    gateway.has_said_why = false;
    if (oph_child_start(&options, &gateway.child, &err) != OPH_OK) {
        note_error(err.message);
        start_later();
        oph_advance_at(gateway.start_at_ns);
        return;
    }
    OPH_WRITER(settings);
    oph_put_str(&settings, "address", oph_settings.address);
    oph_put_int(&settings, "calls", oph_settings.gateway_calls ?: OPH_DEFAULT_GATEWAY_CALLS);
    oph_put_int(&settings, "shared_bytes", (int64_t)oph_settings.max_shared_bytes);
    oph_channel_send(gateway.child->channel, &settings, NULL, 0);
}

static bool is_wanted(void)
{
    size_t length = strlen(oph_settings.address);
    if (!gateway.is_off && !oph_settings.is_private && length > OPH_MAX_GATEWAY_ADDRESS) {
        OPH_AUTO_FREE char *error =
            oph_format("the address has %zu bytes, and nanomsg's sockets allow it at most %zu",
                       length, OPH_MAX_GATEWAY_ADDRESS);
        note_error(error);
        gateway.is_off = true;
    }
    return !gateway.is_off && !oph_settings.is_private;
}

void oph_gateway_advance(void)
{
    if (!is_wanted() || oph_server_is_draining())
        return;
    if (!gateway.child && oph_time_is_up(gateway.start_at_ns))
        start();
    if (gateway.child && !gateway.is_listening && oph_time_is_up(gateway.started_ns + START_NS))
        oph_child_kill(gateway.child);
}

bool oph_gateway_is_settled(void)
{
    return gateway.is_listening || !is_wanted();
}

bool oph_gateway_is_starting_on(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return gateway.child && !gateway.is_listening &&
           getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.pid == gateway.child->process.pid;
}

void oph_gateway_drain(uint64_t until_ns)
{
    if (!gateway.child)
        return;
    oph_channel_shut(gateway.child->channel);
    if (!gateway.kill_at_ns && oph_time_is_up(until_ns))
        gateway.kill_at_ns = oph_now_ns() + LAST_REPLIES_NS;
    if (gateway.kill_at_ns && oph_time_is_up(gateway.kill_at_ns))
        oph_child_kill(gateway.child);
}

json_t *oph_gateway_json(void)
{
    const char *state = !is_wanted() ? "off" : gateway.is_listening ? "listening" : "starting";
    return json_pack("{s:s, s:o, s:i, s:o}", "state", state, "pid",
                     gateway.child ? json_integer(gateway.child->process.pid) : json_null(),
                     "restarts", gateway.n_restarts, "error", oph_json_text(gateway.error));
}
