/* A thread rewrites one line of standard error, while the command's own waits in a call. */
#include "progress.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#define QUIET_MS 1000
#define TICK_MS 250
#define CLEAR_LINE "\033[K"
#define NAMES_SIZE 256

static void ask_for_names(oph_connection *connection, char names[NAMES_SIZE])
{
    char *text;
    json_auto_t *status = NULL;
    if (oph_daemon_status(connection, &text, NULL) != OPH_OK ||
        oph_reply_parse(text, &status, NULL) != OPH_OK)
        return;
    OPH_JSON_EACH (name, status, "building")
        snprintf(names + strlen(names), NAMES_SIZE - strlen(names), "%s%s", name_index ? ", " : "",
                 json_string_value(name));
}

/* The cursor goes back to the line's start, so that what a private daemon logs writes over it. */
static void draw(const char *names, int tick, uint64_t waited_ns)
{
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    char line[NAMES_SIZE + 64];
    snprintf(line, sizeof line, "%c %llu s: building %s", "|/-\\"[tick % 4],
             (unsigned long long)(waited_ns / OPH_SECOND), names);
    fputs(CLEAR_LINE, stderr);
    if (*names)
        oph_print(stderr, "%.*s", (size.ws_col ?: 80) - 1, line);
    fputc('\r', stderr);
    fflush(stderr);
}

static void *follow(void *arg)
{
    const struct oph_progress *progress = arg;
    uint64_t start_ns = oph_now_ns();
    struct pollfd stop = {.fd = progress->stop_fd, .events = POLLIN};
    bool is_shown = false;
    for (int tick = 0; poll(&stop, 1, tick ? TICK_MS : QUIET_MS) <= 0; tick++) {
        char names[NAMES_SIZE] = "";
        if (progress->connection)
            ask_for_names(progress->connection, names);
        else
            snprintf(names, sizeof names, "%s", progress->subject);
        if (is_shown || *names)
            draw(names, tick, oph_now_ns() - start_ns);
        is_shown = *names;
    }
    if (is_shown)
        draw("", 0, 0);
    return NULL;
}

void oph_progress_init(struct oph_progress *progress)
{
    bool is_wanted = isatty(STDERR_FILENO) && !oph_streq(getenv("TERM"), "dumb");
    progress->stop_fd = is_wanted ? eventfd(0, EFD_CLOEXEC) : -1;
    progress->has_thread =
        progress->stop_fd >= 0 && pthread_create(&progress->thread, NULL, follow, progress) == 0;
}

void oph_progress_fini(struct oph_progress *progress)
{
    if (progress->has_thread) {
        eventfd_write(progress->stop_fd, 1);
        pthread_join(progress->thread, NULL);
    }
    oph_closep(&progress->stop_fd);
}
