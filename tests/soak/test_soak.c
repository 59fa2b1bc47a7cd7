/* 64 clients call with checked results, while every kind of process is killed at random and the
 * plugin is edited. $OPHOST_SOAK_SECONDS sets the length. */
#include "protocol/message.h"
#include "support/daemon.h"

#include <fcntl.h>
#include <nanomsg/nn.h>
#include <nanomsg/reqrep.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define N_CLIENTS 64
#define N_WORDS 200
/* No call comes near this unless it hangs. */
#define HANG_S 90

/* The op adds 1 to `runs` each time that it starts, so a second run shows even after a crash. */
struct tensors {
    int64_t x[N_WORDS], y[N_WORDS], edition, runs;
};

static struct board {
    _Atomic bool is_ending;
    _Atomic int64_t edition;
    _Atomic long n_right[3], n_failed;
} * board;

static oph_error err;

static void save_edition(bool is_broken)
{
    test_write("draft",
               test_format("void work(const long *x, long *y, long *edition, long *runs) {\n"
                           "    __atomic_fetch_add(runs, 1, __ATOMIC_SEQ_CST);\n"
                           "    for (int i = 0; i < %d; i++) {\n"
                           "        y[i] = x[i] * 3 + %lld;\n"
                           "        for (volatile int k = 0; k < x[0] %% 512; k++) {}\n"
                           "    }\n"
                           "    *edition = %lld%s\n"
                           "}\n",
                           N_WORDS, (long long)board->edition, (long long)board->edition,
                           is_broken ? "" : ";"));
    ck_assert_int_eq(rename("draft", "work/work.c"), 0);
}

struct client {
    enum {
        EXECUTES,
        SUBMITS,
        USES_GATEWAY
    } kind;
    struct tensors *tensors;
    oph_op *op;
    int socket;
    char name[32], epoch[128];
    uint64_t n_calls;
};

static oph_status call_library(struct client *client)
{
    struct tensors *t = client->tensors;
    oph_tensor x = oph_tensor_wrap(t->x, OPH_INT64, SHAPE(N_WORDS)), y = x;
    oph_tensor edition = oph_tensor_wrap(&t->edition, OPH_INT64, 0, NULL), runs = edition;
    y.data = t->y;
    runs.data = &t->runs;
    oph_tensor *outputs[] = {&y, &edition, &runs};
    const oph_call_options *options = OPH_CALL_OPTIONS(.timeout_s = HANG_S);
    oph_call *call;
    if (client->kind == EXECUTES)
        return oph_execute(client->op, INPUTS(&x), outputs, 3, options, &err);
    return oph_submit(client->op, INPUTS(&x), outputs, 3, options, &call, &err)
               ?: oph_wait(call, NULL, &err);
}

static oph_status exchange(struct client *client, struct oph_writer *request,
                           struct oph_message *reply)
{
    char bytes[1 << 16];
    REQUIRE_OK(oph_writer_finish(request, &err));
    int size = nn_send(client->socket, request->buffer.data + 4, request->buffer.size - 4, 0);
    size = size < 0 ? size : nn_recv(client->socket, bytes, sizeof bytes, 0);
    REQUIRE(size > 0 && size <= (int)sizeof bytes, "the gateway did not answer: %m");
    REQUIRE_OK(oph_message_parse(reply, bytes, (size_t)size, &err));
    return oph_get_error(&reply->root, &err);
}

static void put_place(struct oph_writer *request, const char *file, size_t offset, bool is_input)
{
    oph_put_map(request, NULL);
    oph_put_str(request, "shm", file);
    oph_put_int(request, "offset", (int64_t)offset);
    if (is_input) {
        oph_put_str(request, "dtype", "int64");
        oph_put_array(request, "shape");
        oph_put_int(request, NULL, N_WORDS);
        oph_put_end(request);
    }
    oph_put_end(request);
}

static oph_status call_gateway(struct client *client)
{
    OPH_WRITER(request);
    OPH_MESSAGE(reply);
    if (!client->epoch[0]) {
        oph_put_str(&request, "call", "status");
        OPH_TRY(exchange(client, &request, &reply));
        snprintf(client->epoch, sizeof client->epoch, "%s", oph_get_str(&reply.root, "epoch"));
        return call_gateway(client);
    }
    char id[64];
    snprintf(id, sizeof id, "%s-%llu", client->name, (unsigned long long)client->n_calls);
    oph_put_str(&request, "call", "execute");
    oph_put_str(&request, "op", "work");
    oph_put_str(&request, "id", id);
    oph_put_str(&request, "epoch", client->epoch);
    oph_put_array(&request, "inputs");
    put_place(&request, client->name, offsetof(struct tensors, x), true);
    oph_put_end(&request);
    oph_put_array(&request, "outputs");
    put_place(&request, client->name, offsetof(struct tensors, y), false);
    put_place(&request, client->name, offsetof(struct tensors, edition), false);
    put_place(&request, client->name, offsetof(struct tensors, runs), false);
    oph_put_end(&request);
    oph_status status = exchange(client, &request, &reply);
    if (status != OPH_OK)
        client->epoch[0] = '\0';
    return status;
}

/* After a failure the op may still be running for a gateway that died, so it gets a new file. */
static void make_file(struct client *client)
{
    char path[64];
    if (client->tensors) {
        munmap(client->tensors, sizeof *client->tensors);
        snprintf(path, sizeof path, "address/shm/%s", client->name);
        unlink(path);
    }
    snprintf(client->name, sizeof client->name, "%d-%llu", getpid(),
             (unsigned long long)client->n_calls);
    snprintf(path, sizeof path, "address/shm/%s", client->name);
    OPH_AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT, 0600);
    REQUIRE(ftruncate(fd, sizeof *client->tensors) == 0, "%s: %m", path);
    client->tensors =
        mmap(NULL, sizeof *client->tensors, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static void open_client(struct client *client)
{
    if (client->kind == USES_GATEWAY) {
        int patience_ms = HANG_S * 1000;
        client->socket = nn_socket(AF_SP, NN_REQ);
        nn_setsockopt(client->socket, NN_SOL_SOCKET, NN_RCVTIMEO, &patience_ms, sizeof patience_ms);
        REQUIRE(nn_connect(client->socket, test_format("ipc://%s/control.sock", test_address())) >=
                    0,
                "nn_connect: %m");
        make_file(client);
        return;
    }
    oph_connection *connection;
    REQUIRE_OK(oph_connect(OPH_CONNECT_OPTIONS(.address = test_address(), .wait_s = HANG_S),
                           &connection, &err));
    client->op = test_bind(connection, "work");
    client->tensors = test_shared(connection, OPH_UINT8, SHAPE(sizeof(struct tensors)))->data;
}

/* Gives the edition that answered, or -1. */
static int64_t call_and_check(struct client *client, uint64_t *seed)
{
    struct tensors *t = client->tensors;
    for (size_t i = 0; i < N_WORDS; i++)
        t->x[i] = (int64_t)(test_random(seed) >> 20);
    t->runs = 0;
    client->n_calls++;
    oph_status status = client->kind == USES_GATEWAY ? call_gateway(client) : call_library(client);
    REQUIRE(t->runs <= 1, "a call ran %lld times", (long long)t->runs);
    if (status != OPH_OK) {
        bool is_epoch_over = status == OPH_STATE_LOST && client->kind == USES_GATEWAY;
        REQUIRE(status == OPH_OP_CRASHED || status == OPH_UNAVAILABLE ||
                    status == OPH_BUILD_ERROR || is_epoch_over,
                "no kill explains this %s: %s", oph_status_name(status), err.message);
        board->n_failed++;
        if (client->kind == USES_GATEWAY)
            make_file(client);
        return -1;
    }
    REQUIRE(t->runs == 1, "a call that never ran succeeded");
    for (size_t i = 0; i < N_WORDS; i++)
        REQUIRE(t->y[i] == t->x[i] * 3 + t->edition, "element %zu is wrong", i);
    board->n_right[client->kind]++;
    return t->edition;
}

/* It ends only once the last edition has answered, which shows that everything recovered. */
__attribute__((noreturn)) static void be_client(int index)
{
    struct client client = {.kind = index % 8 == 0 ? USES_GATEWAY : index % 2 ? EXECUTES : SUBMITS};
    uint64_t seed = (uint64_t)index;
    open_client(&client);
    int n_fds = 0;
    for (int64_t newest = -1; !board->is_ending || newest != board->edition;) {
        int64_t edition = call_and_check(&client, &seed);
        REQUIRE(edition < 0 || edition >= newest || client.kind == USES_GATEWAY,
                "edition %lld came after %lld", (long long)edition, (long long)newest);
        newest = OPH_MAX(newest, edition);
        n_fds = n_fds || edition < 0 ? n_fds : test_count_fds(getpid());
        usleep((useconds_t)(test_random(&seed) % 20000));
    }
    REQUIRE(test_count_fds(getpid()) <= n_fds, "client %d has leaked fds", index);
    _exit(0);
}

/* One of the daemon's children of that name, at random. False when there is none just now. */
static bool kill_child(pid_t daemon, const char *name, uint64_t *seed)
{
    char *list = test_read(test_format("/proc/%d/task/%d/children", daemon, daemon), NULL);
    pid_t victim = 0, pid;
    for (uint64_t count = 0; (pid = (pid_t)strtol(list, &list, 10)) > 0;) {
        char path[64], comm[32] = "";
        snprintf(path, sizeof path, "/proc/%d/comm", pid);
        OPH_AUTO_CLOSE int fd = open(path, O_RDONLY);
        if (read(fd, comm, sizeof comm - 1) > 0 && strstr(comm, name) &&
            test_random(seed) % ++count == 0)
            victim = pid;
    }
    return victim && kill(victim, SIGKILL) == 0;
}

static pid_t start_daemon(void)
{
    return START_DAEMON("--plugins", "work", "--state", "state", "--cache-size", "8");
}

/* The rare kinds come in turn, so that even a short run has them all. */
static pid_t wreak_havoc(pid_t daemon, double seconds)
{
    uint64_t seed = 1;
    int n_workers = 0, n_builders = 0, n_gateways = 0, n_daemons = 0;
    uint64_t until = oph_deadline_in(seconds);
    for (int step = 1; oph_now_ns() < until || !n_builders || !n_gateways || !n_daemons; step++) {
        usleep((useconds_t)(test_random(&seed) % 60000));
        n_workers += kill_child(daemon, "worker", &seed);
        if (step % 20 == 0) {
            board->edition++;
            save_edition(step % 100 == 0);
        }
        for (int tries = 0; step % 60 == 0 && tries < 500; tries++, usleep(1000)) {
            if (kill_child(daemon, "builder", &seed)) {
                n_builders++;
                break;
            }
        }
        if (step % 70 == 0)
            n_gateways += kill_child(daemon, "gateway", &seed);
        if (step % 130 == 0) {
            ck_assert_int_eq(test_daemon_stop(daemon, SIGKILL), 128 + SIGKILL);
            daemon = start_daemon();
            n_daemons++;
        }
    }
    printf("killed %d workers, %d builders, %d gateways and %d daemons; saved %lld edits\n",
           n_workers, n_builders, n_gateways, n_daemons, (long long)board->edition);
    return daemon;
}

static json_int_t own_workers(oph_connection *connection)
{
    return (json_int_t)json_array_size(json_object_get(test_status(connection), "workers"));
}

/* Without the gateway's connections, which it keeps for its next peers. */
static int fds_at_rest(pid_t daemon, oph_connection *connection)
{
    WAIT_UNTIL(kill_child(daemon, "gateway", &(uint64_t){0}));
    WAIT_UNTIL(own_workers(connection) == 0);
    int count;
    do {
        count = test_count_fds(daemon);
        sleep(2);
    } while (count != test_count_fds(daemon));
    return count;
}

TEST(nothing_is_wrong_lost_run_twice_or_leaked)
{
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    test_write("work/ophost.yaml",
               "sources: [work.c]\n"
               "ops:\n"
               "  work:\n"
               "    inputs: {x: 'int64[N]'}\n"
               "    outputs: {y: 'int64[N]', edition: 'int64[]', runs: 'int64[]'}\n"
               "    args: ptr x, ptr y, ptr edition, ptr runs\n");
    save_edition(false);
    pid_t daemon = start_daemon(), clients[N_CLIENTS];
    oph_connection *connection = test_connect();
    WAIT_UNTIL(json_is_true(json_object_get(test_status(connection), "ready")));
    int fds_before = fds_at_rest(daemon, connection);
    for (int i = 0; i < N_CLIENTS; i++)
        if ((clients[i] = fork()) == 0)
            be_client(i);
    WAIT_UNTIL(own_workers(connection) >= N_CLIENTS * 7 / 8 && board->n_right[USES_GATEWAY]);

    daemon = wreak_havoc(daemon, strtod(getenv("OPHOST_SOAK_SECONDS") ?: "10", NULL));
    board->edition++;
    save_edition(false);
    board->is_ending = true;
    for (int i = 0; i < N_CLIENTS; i++)
        REQUIRE(test_wait(clients[i]) == 0, "client %d failed", i);
    printf("right: %ld executed, %ld submitted, %ld through the gateway; failed by a kill: %ld\n",
           board->n_right[EXECUTES], board->n_right[SUBMITS], board->n_right[USES_GATEWAY],
           board->n_failed);

    ck_assert_int_le(fds_at_rest(daemon, connection), fds_before + 1); /* the version before */
    const char *status = test_read(test_format("/proc/%d/status", daemon), NULL);
    printf("the daemon's heap:%.12s\n", strstr(status, "RssAnon:") + strlen("RssAnon:"));
    ck_assert_int_eq(test_daemon_stop(daemon, SIGTERM), 0);
    while (wait(NULL) > 0) /* every orphan is ours now, so this ends only when all have */
        continue;
}
