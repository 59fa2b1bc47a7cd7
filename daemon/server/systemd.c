/* The daemon's side of a service manager. libsystemd brings six more libraries, so it is loaded
 * only when the environment shows a manager, and no other start pays for it. */
#include "systemd.h"

#include "catalogue.h"
#include "log.h"
#include "protocol/address.h"
#include "protocol/message.h"
#include "state.h"
#include "watch.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#define LIBRARY "libsystemd.so.0"
#define PINGS_PER_PERIOD 3

_Static_assert(SD_LISTEN_FDS_START == OPH_PARENT_FD, "main.c keeps one inherited fd");

static struct {
    typeof(sd_notify) *notify; /* NULL without a manager */
    typeof(sd_listen_fds) *listen_fds;
    typeof(sd_is_socket_unix) *is_socket_unix;
    typeof(sd_watchdog_enabled) *watchdog_enabled;
} sd;

static struct {
    enum {
        STARTING,
        READY,
        RELOADING,
        STOPPING
    } state;
    bool owns_socket, has_complained;
    uint64_t look; /* the scan that the reload waits for */
    uv_timer_t watchdog;
} service;

static void notify(const char *message)
{
    int result = sd.notify ? sd.notify(false, message) : 0;
    if (result < 0 && !service.has_complained)
        oph_log_write("cannot notify the service manager: %s", strerror(-result));
    service.has_complained = result < 0;
}

/* From the loop, so that a loop that is stuck goes silent. */
static void ping(__attribute__((unused)) uv_timer_t *timer)
{
    notify("WATCHDOG=1");
}

static oph_status load_library(oph_error *err)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (library && (sd.notify = dlsym(library, "sd_notify")) &&
        (sd.listen_fds = dlsym(library, "sd_listen_fds")) &&
        (sd.is_socket_unix = dlsym(library, "sd_is_socket_unix")) &&
        (sd.watchdog_enabled = dlsym(library, "sd_watchdog_enabled")))
        return OPH_OK;
    return oph_error_set(err, OPH_UNAVAILABLE,
                         "$NOTIFY_SOCKET or $LISTEN_FDS is set, which needs " LIBRARY ": %s",
                         dlerror());
}

/* By identity, since /var/run and /run are one folder. */
static bool is_same_file(const char *a, const char *b)
{
    struct stat about_a, about_b;
    return stat(a, &about_a) == 0 && stat(b, &about_b) == 0 && about_a.st_dev == about_b.st_dev &&
           about_a.st_ino == about_b.st_ino;
}

static oph_status check_socket(int fd, oph_error *err)
{
    struct sockaddr_un name = {0};
    socklen_t size = sizeof name - 1;
    if (sd.is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) <= 0 ||
        getsockname(fd, (struct sockaddr *)&name, &size) != 0)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the service manager's socket is not a listening Unix stream socket; "
                             "expected ListenStream=PATH and Accept=no");
    char path[PATH_MAX];
    OPH_TRY(oph_path_join(path, oph_settings.address, OPH_SOCKET_NAME, err));
    if (!is_same_file(name.sun_path, path))
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the service manager's socket is \"%s\", expected one at %s",
                             name.sun_path, path);
    return OPH_OK;
}

oph_status oph_systemd_init(int *out_listener, oph_error *err)
{
    *out_listener = -1;
    /* What a private daemon finds in the environment is meant for its client. */
    if (oph_settings.is_private || (!getenv("NOTIFY_SOCKET") && !getenv("LISTEN_FDS")))
        return OPH_OK;
    OPH_TRY(load_library(err));
    int count = sd.listen_fds(false);
    if (count < 0)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "cannot take the sockets of $LISTEN_FDS: %s", strerror(-count));
    if (count > 1)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "the service manager passed %d sockets, expected 1", count);
    if (count == 1) {
        OPH_TRY(check_socket(SD_LISTEN_FDS_START, err));
        service.owns_socket = true;
        *out_listener = SD_LISTEN_FDS_START;
    }
    return OPH_OK;
}

bool oph_systemd_owns_socket(void)
{
    return service.owns_socket;
}

static void start_watchdog(void)
{
    uint64_t period_us;
    if (!sd.notify || sd.watchdog_enabled(false, &period_us) <= 0)
        return;
    uv_timer_init(uv_default_loop(), &service.watchdog);
    uv_timer_start(&service.watchdog, ping, 0, period_us / 1000 / PINGS_PER_PERIOD ?: 1);
}

static void retry(struct oph_plugin *plugin)
{
    if (plugin->origin != OPH_ORIGIN_LOADED) {
        plugin->is_dirty = true;
        return;
    }
    /* One that failed after a restart has its pack in the state folder. Any other failed edit was
     * refused to its sender, and is gone. */
    if (plugin->serving || plugin->is_tentative || oph_plugin_is_busy(plugin))
        return;
    OPH_AUTO_FREE char *path = oph_state_path(plugin);
    plugin->pack = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    plugin->is_dirty = plugin->pack >= 0;
}

void oph_systemd_reload(void)
{
    if (oph_server_is_draining())
        return;
    if (!oph_settings.is_private)
        oph_log_write("looking at the plugins again");
    service.look = oph_watch_look();
    OPH_EACH (plugin, oph_catalogue.first)
        if (plugin->error && !plugin->is_doomed)
            retry(plugin);
    if (service.state == STARTING)
        return;
    service.state = RELOADING;
    /* Type=notify-reload matches the answer to its signal by this time. */
    OPH_AUTO_FREE char *message =
        oph_format("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, uv_hrtime() / 1000);
    notify(message);
}

static bool has_reloaded(void)
{
    OPH_EACH (plugin, oph_catalogue.first)
        if (oph_plugin_is_busy(plugin))
            return false;
    return oph_watch_has_looked(service.look);
}

void oph_systemd_advance(void)
{
    if (service.state != STOPPING && oph_server_is_draining()) {
        service.state = STOPPING;
        notify("STOPPING=1");
    } else if (service.state == STARTING && oph_server_is_ready()) {
        service.state = READY;
        notify("READY=1");
        start_watchdog(); /* as the manager now does */
    } else if (service.state == RELOADING && has_reloaded()) {
        service.state = READY;
        notify("READY=1");
    }
}

static bool is_the_managers(const char *variable)
{
    static const char *const starts[] = {"NOTIFY_SOCKET=", "LISTEN_", "WATCHDOG_"};
    for (size_t i = 0; i < OPH_COUNT(starts); i++)
        if (strncmp(variable, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

char **oph_systemd_child_environment(void)
{
    size_t count = 0, kept = 0;
    while (environ[count])
        count++;
    char **variables = oph_need(calloc(count + 1, sizeof *variables));
    for (size_t i = 0; i < count; i++)
        if (!is_the_managers(environ[i]))
            variables[kept++] = environ[i];
    return variables;
}
