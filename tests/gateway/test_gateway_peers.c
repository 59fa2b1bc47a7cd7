/* What one peer does is no concern of the others. */
#include "peer.h"

#include <endian.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define MIB (1 << 20)
static const char greeting[8] = {0, 'S', 'P', 0, 0, NN_REQ, 0, 0};

/* A bystander's call, which runs from the start of a test to its end. */
static struct {
    int peer;
    struct gate *gate;
    pid_t gateway;
} bystander;

static void begin(const char *calls)
{
    START_READY("--gateway-calls", calls);
    bystander.gateway = gateway_pid();
    bystander.peer = peer_open();
    bystander.gate = gate_make("bystander", false);
    peer_send(bystander.peer, hold_request("bystander", ""));
    WAIT_UNTIL(bystander.gate->n_runs);
}

static void end(void)
{
    bystander.gate->is_open = true;
    require_run(peer_receive(bystander.peer), 1);
    require_service(peer_open());
    ck_assert_int_eq(gateway_pid(), bystander.gateway);
}

static void send_all(int fd, const void *bytes, size_t size)
{
    ck_assert_int_eq(send(fd, bytes, size, MSG_NOSIGNAL), (ssize_t)size);
}

/* The greeting if number is 1, and then a frame that says it has `claimed` bytes of request. */
static size_t write_frame(char *out, uint32_t number, struct packed request, uint64_t claimed)
{
    char *at = number == 1 ? mempcpy(out, greeting, sizeof greeting) : out;
    *at++ = 1;
    at = mempcpy(at, &(uint64_t){htobe64(claimed + 4)}, 8);
    at = mempcpy(at, &(uint32_t){htobe32(1U << 31 | number)}, 4);
    return (size_t)((char *)mempcpy(at, request.bytes, request.size) - out);
}

static void send_frame(int fd, uint32_t number, const char *text)
{
    char frame[1024];
    struct packed request = peer_pack(text);
    send_all(fd, frame, write_frame(frame, number, request, request.size));
}

static json_t *receive_frame(int fd)
{
    char header[13], body[1024];
    uint64_t size;
    ck_assert_int_eq(recv(fd, header, sizeof header, MSG_WAITALL), sizeof header);
    memcpy(&size, header + 1, sizeof size);
    size = be64toh(size) - 4;
    ck_assert(size <= sizeof body && recv(fd, body, size, MSG_WAITALL) == (ssize_t)size);
    return peer_unpack(body, size);
}

TEST(a_crash_a_deadline_and_a_truncated_file_in_the_same_plugin_fail_only_their_calls)
{
    begin("4");
    int peer = peer_open();
    gate_make("late", false);
    require_refusal(ASK(peer, "%s", hold_request("late", ", 'timeout': 0.3")), "timeout", "hold");
    struct gate *gate = gate_make("cut", false);
    peer_send(peer, hold_request("cut", ""));
    WAIT_UNTIL(gate->n_runs);
    ck_assert(truncate(address_path("shm/cut"), 0) == 0);
    require_refusal(peer_receive(peer), "op_crashed", "SIGBUS");
    require_refusal(ASK(peer, "%s", scalar_request("crash", 1, "")), "op_crashed", "SIGABRT");
    end();
}

TEST(a_file_that_shrinks_and_grows_at_any_moment_never_ends_the_gateway)
{
    START_READY(NULL);
    pid_t gateway = gateway_pid();
    int peer = peer_open();
    shm_make("a", 4096);
    const char *path = address_path("shm/a");
    uint64_t seed = 7;
    for (int i = 0; i < 200; i++) {
        ck_assert(truncate(path, 4096) == 0);
        SEND(peer, "{'call': 'execute', 'op': 'reverse', 'outputs': [{'shm': 'a', 'offset': 64}], "
                   "'inputs': [{'dtype': 'int16', 'shape': [4], 'shm': 'a'}]}");
        usleep(test_random(&seed) % 200);
        ck_assert(truncate(path, 0) == 0);
        peer_receive(peer);
    }
    require_service(peer);
    ck_assert_int_eq(gateway_pid(), gateway);
}

TEST(a_full_pool_has_calls_wait_a_bounded_time_and_still_gives_status)
{
    begin("1");
    int patient = peer_open(), peer = peer_open();
    struct gate *gate = gate_make("gate", true);
    require_refusal(ASK(peer, "%s", hold_request("gate", ", 'timeout': 0.05")), "timeout",
                    "limit of 1 calls");
    require_refusal(ASK(peer, "%s", hold_request("gate", "")), "limit_exceeded", "--gateway-calls");
    peer_send(patient, hold_request("gate", ""));
    peer_epoch(peer);
    ck_assert_int_eq(gate->n_runs, 0);
    end();
    require_run(peer_receive(patient), 1);
}

TEST(more_peers_than_connections_each_get_their_own_answers)
{
    begin("3");
    int peers[48];
    for (size_t i = 0; i < COUNT(peers); i++)
        peers[i] = peer_open();
    for (size_t round = 0; round < 5; round++) {
        for (size_t i = 0; i < COUNT(peers); i++)
            peer_send(peers[i], scalar_request("alone", (uint16_t)(round << 8 | i), ""));
        for (size_t i = 0; i < COUNT(peers); i++)
            require_outputs(peer_receive(peers[i]),
                            test_format("[{'dtype': 'int64', 'shape': [], "
                                        "'data': 'x:%02zx%02zx000000000000'}]",
                                        i, round));
    }
    json_t *status = ASK(peers[0], "{'call': 'status'}");
    ck_assert_int_le(json_integer_value(json_object_get(status, "connections")), 3);
    end();
}

TEST(one_socket_cannot_take_the_whole_pool)
{
    begin("6");
    struct gate *gate = gate_make("gate", false);
    int fd = peer_dial();
    for (uint32_t number = 1; number <= 5; number++)
        send_frame(fd, number, hold_request("gate", ""));
    ck_assert_int_eq(recv(fd, (char[8]){0}, 8, MSG_WAITALL), 8);
    require_refusal(receive_frame(fd), "limit_exceeded", "limit of 4 calls in flight");
    WAIT_UNTIL(gate->n_runs == 4);
    require_service(peer_open());
    gate->is_open = true;
    end();
}

TEST(an_oversized_request_gets_a_named_error_or_loses_only_its_connection)
{
    begin("2");
    int peer = peer_open(), fd = peer_dial();
    char *large = test_format("%*s", 8 * MIB + 1, "");
    ck_assert_int_eq(nn_send(peer, large, 8 * MIB + 1, 0), 8 * MIB + 1);
    require_refusal(peer_receive(peer), "limit_exceeded", "8388609 bytes");
    char frame[64];
    send_all(fd, frame, write_frame(frame, 1, peer_pack("{}"), UINT64_C(1) << 60));
    WAIT_UNTIL(recv(fd, frame, sizeof frame, 0) <= 0);
    end();
}

static char *large_request(int size, const char *more)
{
    return test_format("{'call': 'execute', 'op': 'reverse', 'inputs': "
                       "[{'dtype': 'uint8', 'shape': [%d], 'shm': 'large'}]%s}",
                       size, more);
}

static size_t data_size(const json_t *reply)
{
    REQUIRE(!json_object_get(reply, "error"), "%s", show(reply));
    return strlen(text_of(json_array_get(json_object_get(reply, "outputs"), 0), "data")) / 2 - 1;
}

TEST(a_reply_that_the_peer_could_not_receive_is_a_named_error)
{
    begin("2");
    shm_make("large", 8 << 20);
    int peer = peer_open(), roomy = nn_socket(AF_SP, NN_REQ);
    require_refusal(ASK(peer, "%s", large_request(MIB, "")), "limit_exceeded", "did not run");
    ck_assert_uint_eq(data_size(ASK(peer, "%s", large_request(MIB - 400, ", 'id': 'a'"))),
                      MIB - 400);
    peer_set(roomy, NN_SOL_SOCKET, NN_RCVMAXSIZE, -1);
    nn_connect(roomy, test_format("ipc://%s", address_path("control.sock")));
    const char *more = ", 'max_reply': 99999999";
    ck_assert_uint_eq(data_size(ASK(roomy, "%s", large_request(2 * MIB, more))), 2 << 20);
    require_refusal(ASK(roomy, "%s", large_request(8 * MIB, more)), "limit_exceeded", "8388608");
    end();
}

TEST(a_peer_that_stops_reading_holds_nobody_up)
{
    begin("2");
    shm_make("large", MIB);
    int fd = peer_dial(), peer = peer_open();
    for (uint32_t number = 1; number <= 50; number++) {
        send_frame(fd, number, large_request(MIB / 2, ""));
        require_service(peer);
    }
    end();
}

TEST(a_peer_may_leave_at_each_byte_of_the_greeting_and_of_a_request)
{
    begin("2");
    char frame[256];
    struct packed request = peer_pack(scalar_request("pid", 0, ""));
    size_t size = write_frame(frame, 1, request, request.size);
    for (size_t n_sent = 0; n_sent <= size; n_sent++) {
        for (int reads = 0; reads < 2; reads++) {
            int fd = peer_dial();
            if (reads)
                ck_assert_int_eq(recv(fd, (char[8]){0}, 8, MSG_WAITALL), 8);
            send_all(fd, frame, n_sent);
            close(fd);
        }
    }
    int stranger = peer_dial();
    send_all(stranger, "GET / HTTP/1.0\r\n\r\n", 18);
    WAIT_UNTIL(recv(stranger, frame, sizeof frame, 0) <= 0);
    end();
}

TEST(a_thousand_idle_peers_are_held)
{
    begin("2");
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    int fds[1000];
    for (size_t i = 0; i < COUNT(fds); i++) {
        send_all(fds[i] = peer_dial(), greeting, sizeof greeting);
        ck_assert_int_eq(recv(fds[i], (char[8]){0}, 8, MSG_WAITALL), 8);
    }
    end();
    for (size_t i = 0; i < COUNT(fds); i += 111) {
        send_frame(fds[i], 2, "{'call': 'evaluate'}");
        require_refusal(receive_frame(fds[i]), "invalid_argument", "evaluate");
    }
}

TEST(a_frame_that_aborts_libnanomsg_costs_a_restart)
{
    START_READY(NULL);
    pid_t first = gateway_pid();
    int fd = peer_dial();
    send_all(fd, greeting, sizeof greeting);
    send_all(fd, (char[9]){2}, 9);
    WAIT_UNTIL(recv(fd, (char[8]){0}, 8, 0) <= 0);
    require_service(peer_open());
    /* A libnanomsg that merely drops the connection is right too. */
    if (gateway_pid() != first)
        REQUIRE_CONTAINS(text_of(gateway_status(), "error"), "SIGABRT");
}
