/* Writes the log a line at a time, and only when that cannot block. */
#include "log.h"

#include "events.h"
#include "report.h"

#include <poll.h>

static size_t n_dropped;

static void put_escaped(FILE *out, const char *text, int most)
{
    for (const char *at = text; *at && at - text < most; at++) {
        /* A private daemon writes to its user's terminal, where a compiler's lines read better. */
        if (*at == '\n')
            fputs(oph_settings.is_private ? "\n    " : "\\n", out);
        else
            fputc(((unsigned char)*at < ' ' && *at != '\t') || *at == 0x7f ? '?' : *at, out);
    }
}

static void put_text(FILE *out, const char *event, const char *plugin, const char *version,
                     const char *message, int most)
{
    bool is_output = oph_streq(event, "output");
    fprintf(out, "ophostd: %s", is_output ? "[" : event);
    const char *parts[][2] = {
        {is_output ? "" : " ", plugin}, {" ", version}, {is_output ? "] " : ": ", message}};
    for (size_t i = 0; i < OPH_COUNT(parts); i++) {
        fputs(parts[i][1] ? parts[i][0] : "", out);
        put_escaped(out, parts[i][1] ?: "", most);
    }
}

static void put_json(FILE *out, const char *event, const char *plugin, const char *version,
                     const char *message, int most)
{
    OPH_AUTO_FREE char *cut = message ? oph_format("%.*s", most, message) : NULL;
    json_auto_t *json = oph_event_json(event, plugin, version, cut);
    json_dumpf(json, out, JSON_ENSURE_ASCII);
}

/* A pipe that polls as writable takes PIPE_BUF bytes at once, so the message is cut to fit. */
static bool write_line(const char *event, const char *plugin, const char *version,
                       const char *message)
{
    for (int most = PIPE_BUF;; most = most * 3 / 4) {
        OPH_AUTO_FREE char *line = NULL;
        size_t size;
        FILE *out = oph_need(open_memstream(&line, &size));
        (oph_settings.logs_json ? put_json : put_text)(out, event, plugin, version, message, most);
        fputc('\n', out);
        oph_need(fclose(out) == 0 ? line : NULL);
        if (size <= PIPE_BUF || !most)
            return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) == 1 &&
                   write(STDERR_FILENO, line, size) > 0;
    }
}

void oph_log_event(const char *event, const char *plugin, const char *version, const char *message)
{
    if (n_dropped) {
        OPH_AUTO_FREE char *note = oph_format("dropped %zu lines of the log", n_dropped);
        n_dropped = write_line("warning", NULL, NULL, note) ? 0 : n_dropped;
    }
    n_dropped += n_dropped || !write_line(event, plugin, version, message);
}

void oph_log_output(const char *label, const char *line)
{
    oph_log_event("output", label, NULL, line);
}

void oph_log_write(const char *format, ...)
{
    char text[PIPE_BUF];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    oph_log_event("warning", NULL, NULL, text);
}
