/* As much HTTP as a scraper or a probe needs: one request, one reply, and the connection closes. */
#include "metrics.h"

#include "log.h"
#include "prometheus.h"
#include "stats.h"

#define MAX_VISITS 32
#define VISIT_MS 10000
#define REQUEST_SIZE 8192

struct visit {
    uv_tcp_t tcp;
    struct visit *next;
    uv_timer_t timer;
    uv_write_t write;
    int n_open;
    char request[REQUEST_SIZE], head[256], *body;
    size_t length;
};

static uv_tcp_t listener;
static struct visit *visits; /* newest first */

static void on_closed(uv_handle_t *handle)
{
    struct visit *visit = handle->data;
    if (--visit->n_open)
        return;
    free(visit->body);
    free(visit);
}

static void end_visit(struct visit *visit)
{
    if (uv_is_closing((uv_handle_t *)&visit->tcp))
        return;
    OPH_UNLINK(visits, visit);
    uv_close((uv_handle_t *)&visit->tcp, on_closed);
    uv_close((uv_handle_t *)&visit->timer, on_closed);
}

static void on_written(uv_write_t *request, __attribute__((unused)) int status)
{
    end_visit(request->handle->data);
}

static void on_late(uv_timer_t *timer)
{
    end_visit(timer->data);
}

static const char *write_body(FILE *out, char *request)
{
    const char *method = strsep(&request, " "), *path = strsep(&request, " ?\r\n");
    if (!oph_streq(method, "GET") && !oph_streq(method, "HEAD")) {
        fputs("Only GET and HEAD are served.\n", out);
        return "405 Method Not Allowed";
    }
    if (oph_streq(path, "/metrics")) {
        json_auto_t *stats = oph_stats_json();
        oph_prometheus_write(out, stats);
        return "200 OK";
    }
    if (oph_streq(path, "/ready")) {
        fputs(oph_server_is_ready() ? "ready\n" : "not ready\n", out);
        return oph_server_is_ready() ? "200 OK" : "503 Service Unavailable";
    }
    fputs("There are /metrics and /ready.\n", out);
    return "404 Not Found";
}

static void respond(struct visit *visit)
{
    size_t size;
    bool has_body = strncmp(visit->request, "HEAD ", 5) != 0;
    FILE *out = oph_need(open_memstream(&visit->body, &size));
    const char *status = write_body(out, visit->request);
    oph_need(fclose(out) == 0 ? visit->body : NULL);
    int length =
        snprintf(visit->head, sizeof visit->head,
                 "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                 "Content-Length: %zu\r\nConnection: close\r\n\r\n",
                 status, size);
    uv_buf_t parts[] = {{visit->head, (size_t)length}, {visit->body, size}};
    if (uv_write(&visit->write, (uv_stream_t *)&visit->tcp, parts, has_body ? 2 : 1, on_written) !=
        0)
        end_visit(visit);
}

static void lend_room(uv_handle_t *handle, __attribute__((unused)) size_t wish, uv_buf_t *room)
{
    struct visit *visit = handle->data;
    *room = (uv_buf_t){visit->request + visit->length, REQUEST_SIZE - 1 - visit->length};
}

/* A request that fills the room comes here as UV_ENOBUFS. */
static void on_read(uv_stream_t *stream, ssize_t got, __attribute__((unused)) const uv_buf_t *room)
{
    struct visit *visit = stream->data;
    if (got < 0) {
        end_visit(visit);
        return;
    }
    visit->length += (size_t)got;
    if (strstr(visit->request, "\n\r\n") || strstr(visit->request, "\n\n")) {
        uv_read_stop(stream);
        respond(visit);
    }
}

static void on_connection(uv_stream_t *server, int status)
{
    if (status != 0)
        return;
    /* The oldest goes, so that idle connections cannot keep a scraper out. */
    struct visit *oldest = visits;
    for (int i = 1; oldest && i < MAX_VISITS; i++)
        oldest = oldest->next;
    if (oldest)
        end_visit(oldest);

    struct visit *visit = OPH_NEW(struct visit);
    uv_tcp_init(server->loop, &visit->tcp);
    uv_timer_init(server->loop, &visit->timer);
    visit->tcp.data = visit->timer.data = visit;
    visit->n_open = 2;
    visit->next = visits;
    visits = visit;
    uv_timer_start(&visit->timer, on_late, VISIT_MS, 0);
    if (uv_accept(server, (uv_stream_t *)&visit->tcp) != 0 ||
        uv_read_start((uv_stream_t *)&visit->tcp, lend_room, on_read) != 0)
        end_visit(visit);
}

static oph_status listen_on(const struct sockaddr *address, oph_error *err)
{
    struct sockaddr_storage name;
    int size = sizeof name;
    int failure = uv_tcp_init(uv_default_loop(), &listener)
                      ?: uv_tcp_bind(&listener, address, 0)
                      ?: uv_listen((uv_stream_t *)&listener, SOMAXCONN, on_connection)
                      ?: uv_tcp_getsockname(&listener, (struct sockaddr *)&name, &size);
    if (failure)
        return oph_error_set(err, OPH_UNAVAILABLE, "cannot serve metrics on %s: %s",
                             oph_settings.metrics, uv_strerror(failure));
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getnameinfo((struct sockaddr *)&name, (socklen_t)size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    OPH_AUTO_FREE char *bound =
        oph_format(name.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
    oph_log_event("metrics", NULL, NULL, bound);
    return OPH_OK;
}

oph_status oph_metrics_listen(oph_error *err)
{
    if (!oph_settings.metrics)
        return OPH_OK;
    OPH_AUTO_FREE char *copy = oph_format("%s", oph_settings.metrics);
    char *host = copy, *colon = strrchr(copy, ':'), *end = NULL;
    long port = colon ? strtol(colon + 1, &end, 10) : -1;
    if (port < 0 || port > UINT16_MAX || colon == host || end == colon + 1 || *end)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "--metrics got \"%s\", expected HOST:PORT, such as 127.0.0.1:9464",
                             copy);
    *colon = '\0';
    if (*host == '[' && colon[-1] == ']') {
        colon[-1] = '\0';
        host++;
    }
    struct addrinfo wish = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int failure = getaddrinfo(host, colon + 1, &wish, &found);
    if (failure)
        return oph_error_set(err, OPH_INVALID_ARGUMENT, "--metrics: cannot find %s: %s", host,
                             gai_strerror(failure));
    oph_status status = listen_on(found->ai_addr, err);
    freeaddrinfo(found);
    return status;
}
