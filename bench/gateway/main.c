/* An execute through the gateway, beside a bare nanomsg round trip of the same request. */
#include "measure.h"
#include "protocol/message.h"

#include <fcntl.h>
#include <ftw.h>
#include <nanomsg/nn.h>
#include <nanomsg/reqrep.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define ROUNDS 40
#define CALLS 100 /* of each side in a round */
#define REST_US 2000
#define RESTED_CALLS 10
#define ID_DIGITS 12

static char folder[] = "/tmp/ophost-bench-XXXXXX";
static pid_t children[2];

struct exchange {
    int socket;
    struct oph_writer request;
    char *id; /* its digits in the request, or NULL */
    int64_t *x, *y, count;
    char reply[16 * OPH_KIB];
    int reply_size;
};

static void send_and_receive(void *state)
{
    struct exchange *exchange = state;
    const msgpack_sbuffer *frame = &exchange->request.buffer;
    INSIST(nn_send(exchange->socket, frame->data + 4, frame->size - 4, 0) >= 0 &&
               (exchange->reply_size =
                    nn_recv(exchange->socket, exchange->reply, sizeof exchange->reply, 0)) > 0,
           "no reply: %s", nn_strerror(nn_errno()));
}

static void execute(void *state)
{
    static int64_t mark;
    struct exchange *exchange = state;
    int64_t last = exchange->count - 1;
    exchange->x[0] = ++mark;
    exchange->x[last] = -mark;
    for (int i = 0; exchange->id && i < ID_DIGITS; i++)
        exchange->id[i] = (char)('a' + (mark >> 4 * i & 15));
    send_and_receive(exchange);
    INSIST(exchange->y[0] == mark + 1 && exchange->y[last] == 1 - mark &&
               memmem(exchange->reply, (size_t)exchange->reply_size, "outputs", 7),
           "a wrong result: %.*s", exchange->reply_size, exchange->reply);
}

static int open_socket(int protocol, const char *name)
{
    char url[128];
    snprintf(url, sizeof url, "ipc://%s/%s", folder, name);
    int socket = nn_socket(AF_SP, protocol), patience_ms = protocol == NN_REQ ? 60000 : -1;
    nn_setsockopt(socket, NN_SOL_SOCKET, NN_RCVTIMEO, &patience_ms, sizeof patience_ms);
    INSIST((protocol == NN_REQ ? nn_connect : nn_bind)(socket, url) >= 0, "cannot open %s", url);
    return socket;
}

static void echo(void)
{
    int socket = open_socket(NN_REP, "echo.sock");
    for (void *message; nn_recv(socket, &message, NN_MSG, 0) >= 0;)
        nn_send(socket, &message, NN_MSG, 0);
}

static void become_daemon(void)
{
    INSIST(freopen("daemon.log", "w", stderr), "cannot open the log");
    execl(BENCH_DAEMON, BENCH_DAEMON, "--address", folder, "--state", "state", "--plugins",
          BENCH_OPS, NULL);
}

/* Before any socket is open here, since libnanomsg does not survive a fork. */
static pid_t start(void (*body)(void))
{
    pid_t child = fork();
    INSIST(child >= 0, "cannot fork");
    if (child)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body();
    _exit(1);
}

static int remove_path(const char *path, __attribute__((unused)) const struct stat *about,
                       __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *walk)
{
    return remove(path);
}

static void clean_up(void)
{
    for (size_t i = 0; i < OPH_COUNT(children); i++)
        if (kill(children[i], SIGTERM) == 0)
            waitpid(children[i], NULL, 0);
    nftw(folder, remove_path, 8, FTW_DEPTH | FTW_PHYS);
}

static const char *ask_epoch(int socket, struct oph_message *status)
{
    struct exchange exchange = {.socket = socket};
    oph_writer_init(&exchange.request);
    oph_put_str(&exchange.request, "call", "status");
    INSIST(oph_writer_finish(&exchange.request, NULL) == OPH_OK, "out of memory");
    send_and_receive(&exchange);
    oph_writer_fini(&exchange.request);
    INSIST(oph_message_parse(status, exchange.reply, (size_t)exchange.reply_size, NULL) == OPH_OK,
           "cannot read the status");
    return oph_get_str(&status->root, "epoch");
}

static void write_request(struct exchange *exchange, const char *epoch)
{
    static const char id[ID_DIGITS + 1] = "000000000000";
    struct oph_writer *request = &exchange->request;
    oph_writer_init(request);
    oph_put_str(request, "call", "execute");
    oph_put_str(request, "op", "ends");
    oph_put_array(request, "inputs");
    oph_put_map(request, NULL);
    oph_put_str(request, "dtype", "int64");
    oph_put_str(request, "shm", "frame");
    oph_put_array(request, "shape");
    oph_put_int(request, NULL, exchange->count);
    for (int i = 0; i < 3; i++)
        oph_put_end(request);
    if (epoch) {
        oph_put_str(request, "id", id);
        oph_put_str(request, "epoch", epoch);
    }
    oph_put_array(request, "outputs");
    oph_put_map(request, NULL);
    oph_put_str(request, "shm", "frame");
    oph_put_int(request, "offset", exchange->count * 8);
    INSIST(oph_writer_finish(request, NULL) == OPH_OK, "out of memory");
    exchange->id = memmem(request->buffer.data, request->buffer.size, id, ID_DIGITS);
}

/* The two sides take turns, and the figure is the median of the rounds' ratios. */
static void compare(const char *what, struct subject bare, struct subject call, unsigned rest_us)
{
    static struct samples round, medians[2], ratios;
    const struct subject sides[] = {bare, call};
    ratios.count = medians[0].count = medians[1].count = 0;
    for (size_t i = 0; i < ROUNDS; i++) {
        for (size_t turn = 0; turn < 2; turn++) {
            size_t side = (i + turn) % 2;
            round.count = 0;
            measure(sides[side], 10, 1, 0, NULL);
            measure(sides[side], rest_us ? RESTED_CALLS : CALLS, 1, rest_us, &round);
            samples_add(&medians[side], samples_median(&round));
        }
        samples_add(&ratios, medians[1].values[i] / medians[0].values[i]);
    }
    report_heading(what);
    report_figure("bare nanomsg round trip", samples_median(&medians[0]) / 1000, "us");
    report_figure("execute through the gateway", samples_median(&medians[1]) / 1000, "us");
    report_target("execute / bare round trip", samples_median(&ratios), "x", "<=", 2);
}

static void bench_size(const char *what, size_t size_bytes, bool has_id, unsigned rest_us)
{
    static struct exchange call, bare;
    call = (struct exchange){open_socket(NN_REQ, "control.sock"), .count = (int64_t)size_bytes / 8};
    OPH_MESSAGE(status);
    const char *epoch = ask_epoch(call.socket, &status);
    OPH_AUTO_CLOSE int fd = open("shm/frame", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    INSIST(fd >= 0 && ftruncate(fd, 2 * (off_t)size_bytes) == 0, "cannot make the file");
    call.x = mmap(NULL, 2 * size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    INSIST(call.x != MAP_FAILED, "cannot map the file");
    call.y = call.x + call.count;
    write_request(&call, has_id ? epoch : NULL);
    bare = (struct exchange){open_socket(NN_REQ, "echo.sock"), .request = call.request};

    compare(what, (struct subject){send_and_receive, &bare}, (struct subject){execute, &call},
            rest_us);
    nn_close(call.socket);
    nn_close(bare.socket);
    oph_writer_fini(&call.request);
    munmap(call.x, 2 * size_bytes);
    unlink("shm/frame");
}

int main(void)
{
    use_cpu(-1);
    INSIST(mkdtemp(folder) && chdir(folder) == 0, "cannot make a folder");
    children[0] = start(echo);
    children[1] = start(become_daemon);
    atexit(clean_up);
    bench_size("Gateway: shared tensors of 64 B", 64, false, 0);
    bench_size("Gateway: shared tensors of 256 MiB", 256 * OPH_MIB, false, 0);
    bench_size("Gateway: shared tensors of 64 B, at most once", 64, true, 0);
    bench_size("Gateway: shared tensors of 64 B, at most once, after a rest of 2 ms", 64, true,
               REST_US);
    return 0;
}
