/* The messages of release 0.1.0, sent by a client that has none of the product's definitions. A
 * reply may gain keys. In what is expected, "<str>" and the like stand for any value of a type. */
#include "peer.h"

#include <endian.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#define MAX_FDS 2

struct exchange {
    const char *request, *reply;
};

static const char *type_of(const json_t *json)
{
    return json_is_string(json)    ? "<str>"
           : json_is_integer(json) ? "<int>"
           : json_is_real(json)    ? "<float>"
           : json_is_boolean(json) ? "<bool>"
                                   : "";
}

static bool fits(json_t *got, json_t *expected)
{
    bool is_container = json_is_object(expected) || json_is_array(expected);
    if (!got || !is_container)
        return json_equal(got, expected) ||
               strcmp(type_of(got), json_string_value(expected) ?: "?") == 0;
    bool all = json_typeof(got) == json_typeof(expected);
    const char *key;
    json_t *member;
    json_object_foreach (expected, key, member)
        all &= fits(json_object_get(got, key), member);
    for (size_t i = 0; i < json_array_size(expected); i++)
        all &= fits(json_array_get(got, i), json_array_get(expected, i));
    return all;
}

/* The daemon's socket carries some replies as JSON text. */
static json_t *require_fit(json_t *reply, const char *expected)
{
    if (json_object_get(reply, "json"))
        json_object_set(reply, "json", test_parse(strdup(text_of(reply, "json"))));
    REQUIRE(strstr(expected, "'code'") || !json_is_object(json_object_get(reply, "error")), "%s",
            show(reply));
    struct packed packed = peer_pack(expected);
    REQUIRE(fits(reply, peer_unpack(packed.bytes, packed.size)), "expected %s in %s", expected,
            show(reply));
    return reply;
}

union control {
    char bytes[CMSG_SPACE(MAX_FDS * sizeof(int))];
    struct cmsghdr header;
};

static void send_bytes(int socket, const void *bytes, size_t size, const int *fds, size_t n_fds)
{
    union control control = {.header = {CMSG_LEN(n_fds * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    for (size_t i = 0; i < n_fds; i++)
        memcpy(CMSG_DATA(&control.header) + i * sizeof(int), &fds[i], sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = n_fds ? &control : NULL,
                             .msg_controllen = n_fds ? CMSG_SPACE(n_fds * sizeof(int)) : 0};
    ck_assert_int_eq(sendmsg(socket, &message, 0), size);
}

static void send_frame(int socket, const char *text, const int *fds, size_t n_fds)
{
    struct packed packed = peer_pack(text);
    send_bytes(socket, &(uint32_t){htobe32((uint32_t)packed.size)}, 4, fds, n_fds);
    send_bytes(socket, packed.bytes, packed.size, NULL, 0);
}

static int received_fds[MAX_FDS];

static json_t *receive_frame(int socket)
{
    uint32_t size;
    union control control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&size, 4},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ck_assert_int_eq(recvmsg(socket, &message, MSG_WAITALL), 4);
    if (message.msg_controllen)
        memcpy(received_fds, CMSG_DATA(&control.header), sizeof received_fds);
    char *bytes = test_format("%*s", (int)be32toh(size), "");
    ck_assert_int_eq(recv(socket, bytes, be32toh(size), MSG_WAITALL), be32toh(size));
    return peer_unpack(bytes, be32toh(size));
}

static int dial(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", address_path(name));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static int greet(void)
{
    int daemon = dial("ophost.sock");
    send_frame(daemon, "{'protocol': 1, 'definitions': []}", NULL, 0);
    require_fit(receive_frame(daemon), "{'timeout': 60.0, 'lanes': 1024, 'shared_bytes': '<int>'}");
    return daemon;
}

/* Gives the request's own socket. */
static int send_request(int daemon, const char *request)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    send_frame(ends[0], request, NULL, 0);
    send_frame(daemon, "{}", &ends[1], 1);
    close(ends[1]);
    return ends[0];
}

static json_t *ask(int daemon, const char *request, const char *expected)
{
    int socket = send_request(daemon, request);
    json_t *reply = require_fit(receive_frame(socket), expected);
    close(socket);
    return reply;
}

#define ADD_SCHEMA                                                                                 \
    "{'name': 'add', 'id': 8129206523307548, 'types': {}, 'attrs': [], 'outputs': [{'name': "      \
    "'sum', 'type': 'float32[...]'}], 'inputs': [{'name': 'a', 'type': 'float32[...]', "           \
    "'optional': false}, {'name': 'b'}]}"
#define ADD_OP                                                                                     \
    "{'name': 'add', 'id': 8129206523307548, 'plugin': 'testing', 'version': '<str>', 'error': "   \
    "null, 'schema': " ADD_SCHEMA "}"
#define PLUGIN                                                                                     \
    "{'name': 'testing', 'origin': 'watched', 'path': '<str>', 'version': '<str>', 'state': "      \
    "'serving', 'error': null, 'ops': ['add']}"
#define STATUS                                                                                     \
    "'ready': true, 'release': '<str>', 'pid': '<int>', 'address': '<str>', 'private': false, "    \
    "'state': '<str>', 'cache': '<str>', 'threads': '<int>', 'connections': '<int>', 'plugins': "  \
    "[" PLUGIN "], 'workers': [{'pid': '<int>', 'plugin': '<str>', 'version': '<str>'}], "         \
    "'sandbox': {'mode': '<str>', 'in_force': [], 'lacking': [], 'landlock_abi': "                 \
    "'<int>'}, 'gateway': {'state': 'listening', 'pid': '<int>', 'restarts': 0}"
#define STATS                                                                                      \
    "'ready': true, 'connections': '<int>', 'workers': '<int>', 'reloads': 0, 'failed_builds': "   \
    "0, 'crashes': 0, 'stops': 0, 'refusals': 0"
#define REFUSAL(code) "{'error': {'code': '" code "', 'message': '<str>'}}"

static const struct exchange with_daemon[] = {
    {"{'call': 'ping'}", "{}"},
    {"{'call': 'bind', 'op': 'add', 'variant': null, 'again': true, 'from_user': true}",
     "{'version': '<str>'}"},
    {"{'call': 'bind', 'op': 'nothing'}", REFUSAL("not_found")},
    {"{'call': 'describe', 'op': 'add'}", "{'json': " ADD_OP "}"},
    {"{'call': 'find', 'id': 8129206523307548}", "{'op': 'add'}"},
    {"{'call': 'schema', 'schema': {'name': 'a'}}", "{'json': {'name': 'a'}}"},
    {"{'call': 'list'}", "{'json': {'ops': [" ADD_OP "], 'plugins': [" PLUGIN "]}}"},
    {"{'call': 'status'}", "{'json': {" STATUS "}}"},
    {"{'call': 'stats'}", "{'json': {" STATS ", 'ops': []}}"},
    {"{'call': 'define', 'manifest': '{library: libm.so.6, ops: {root: {function: sqrt, outputs: "
     "{y: \\u0022float64[]\\u0022}, args: double 4, returns: double y}}}'}",
     "{'ops': ['root'], 'id': '<int>', 'plugin': '<str>', 'files': '<str>'}"},
    {"{'call': 'unload', 'plugin': 'nothing'}", REFUSAL("not_found")},
};

TEST(the_daemons_socket_answers_as_it_did)
{
    START_READY(NULL);
    int daemon = greet();
    for (size_t i = 0; i < COUNT(with_daemon); i++)
        ask(daemon, with_daemon[i].request, with_daemon[i].reply);

    int events = send_request(daemon, "{'call': 'events'}");
    require_fit(receive_frame(events), "{}");
    json_t *bound = ask(daemon, "{'call': 'bind', 'op': 'add'}", "{'worker': '<int>'}");
    ask(daemon,
        test_format("{'call': 'stop', 'worker': %lld, 'reason': 'timeout'}",
                    json_integer_value(json_object_get(bound, "worker"))),
        "{'cause': '<str>', 'stopped': true}");
    require_fit(receive_frame(events), "{'json': {'event': 'stopped', 'time': '<float>', 'plugin': "
                                       "'testing', 'version': '<str>', 'message': '<str>'}}");

    int stranger = dial("ophost.sock");
    send_frame(stranger, "{'protocol': 1000, 'definitions': []}", NULL, 0);
    require_fit(receive_frame(stranger), "{'error': {'code': '<str>', 'message': '<str>'}}");
}

static char *make_region(size_t size, int *out_fd)
{
    *out_fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    ck_assert(ftruncate(*out_fd, (off_t)size) == 0 &&
              fcntl(*out_fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, *out_fd, 0);
}

#define DESCRIPTOR(region, offset, rank)                                                           \
    ((offset) | (uint64_t)(region) << 40 | (uint64_t)(rank) << 52)

/* One input rides in the slot, and the other and the output lie in a region. */
TEST(a_lane_of_the_first_layout_carries_a_call)
{
    START_READY(NULL);
    ask(greet(), "{'call': 'bind', 'op': 'add', 'variant': null}",
        "{'plugin': 'testing', 'version': '<str>', 'bundled': false, 'worker': '<int>', 'device': "
        "'cpu', 'entries': [{'variant': '', 'entry': 0}], 'schema': " ADD_SCHEMA "}");
    int door = received_fds[0], region_fd, lane_fd, ends[2];
    float *region = (float *)make_region(4096, &region_fd);
    char *lane = make_region(256 + 68864, &lane_fd), *slot = lane + 256;
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    /* Kind, region, size in two words, the lane's version and its slots. */
    send_bytes(door, (uint32_t[8]){1, 5, 4096}, 32, &region_fd, 1);
    send_bytes(door, (uint32_t[8]){3, 0, 0, 0, 1, 1}, 32, (int[]){lane_fd, ends[1]}, 2);

    memcpy(slot + 17664, (float[]){1, 2}, 8);
    memcpy(region + 16, (float[]){10, 20}, 8);
    /* Entry, words, knocks, and no flags. */
    memcpy(slot + 136, (uint16_t[]){0, 6, 2, 0}, 8);
    memcpy(slot + 144,
           (uint64_t[]){DESCRIPTOR(0, 0, 1), 2, DESCRIPTOR(5, 64, 1), 2, DESCRIPTOR(5, 128, 1), 2},
           48);
    atomic_store((_Atomic uint32_t *)lane, 1); /* the client sleeps */
    atomic_store((_Atomic uint32_t *)(slot + 128), 1);
    send_bytes(ends[0], "", 1, NULL, 0);

    ck_assert_int_eq(read(ends[0], (char[1]){0}, 1), 1);
    ck_assert_uint_eq(atomic_load((_Atomic uint32_t *)slot), 1);
    REQUIRE(*(uint32_t *)(slot + 4) == 0, "%s", slot + 66816);
    ck_assert_uint_eq(*(uint32_t *)(lane + 128), 1); /* started */
    ck_assert(region[32] == 11 && region[33] == 22);
}

#define ONE "{'dtype': 'float32', 'shape': [1], 'data': 'x:0000803f'}"
#define OPEN "{'dtype': 'float32', 'shape': [null, 8]}"
#define SCALAR(bytes) "[{'dtype': 'int64', 'shape': [], 'data': 'x:" bytes "00000000000000'}]"

static const struct exchange with_gateway[] = {
    {"{'call': 'execute', 'op': 'add', 'inputs': [" ONE ", " ONE
     "], 'attrs': {}, 'timeout': 60.0, 'device': 'cpu', 'precise': false, 'deterministic': false, "
     "'max_reply': 16384}",
     "{'version': '<str>', 'outputs': [{'dtype': 'float32', 'shape': [1], 'data': 'x:00000040'}]}"},
    {"{'call': 'execute', 'op': 8129206523307548, 'inputs': [" ONE
     ", {'dtype': 'float32', 'shape': [1], 'shm': 'file', 'offset': 4}], 'outputs': [{'shm': "
     "'file', 'offset': 8, 'size': 4}]}",
     "{'outputs': [{'dtype': 'float32', 'shape': [1], 'shm': 'file', 'offset': 8}]}"},
    {"{'call': 'infer', 'op': 'add', 'inputs': [" OPEN ", " OPEN "]}", "{'outputs': [" OPEN "]}"},
    {"{'call': 'supports', 'op': 'add', 'inputs': [" ONE ", " OPEN "]}",
     "{'supported': false, 'reason': '<str>', 'formats': []}"},
    {"{'call': 'describe', 'op': 'add'}", ADD_OP},
    {"{'call': 'list'}", "{'ops': [" ADD_OP "], 'plugins': [" PLUGIN "]}"},
    {"{'call': 'status'}", "{'epoch': '<str>', " STATUS "}"},
    {"{'call': 'stats'}",
     "{" STATS
     ", 'ops': [{'op': 'add', 'plugin': 'testing', 'version': '<str>', 'calls': 2, 'errors': {}, "
     "'latency_buckets': ['<int>'], 'seconds': '<float>', 'copied_bytes': '<int>'}]}"},
    {"{'call': 'load', 'path': '" TEST_BUILD_DIR "/tests/promises/first'}",
     "{'plugins': [{'name': 'first', 'origin': 'loaded', 'state': 'serving'}], 'files': [{'path': "
     "'<str>'}]}"},
    {"{'call': 'execute', 'op': 'refuse', 'inputs': " SCALAR("01") "}", REFUSAL("op_failed")},
    {"{'call': 'execute', 'op': 'refuse', 'inputs': " SCALAR("00") "}",
     REFUSAL("invalid_argument")},
    {"{'call': 'unload', 'plugin': 'first'}", "{}"},
    {"{'call': 'execute', 'op': 'refuse', 'inputs': " SCALAR("01") "}", REFUSAL("not_found")},
    {"{'call': 'execute', 'op': 'crash', 'inputs': " SCALAR("01") "}", REFUSAL("op_crashed")},
};

TEST(the_gateway_answers_as_it_did)
{
    START_READY(NULL);
    float *file = shm_make("file", 12);
    file[1] = 2;
    int peer = peer_open();
    for (size_t i = 0; i < COUNT(with_gateway); i++)
        require_fit(peer_ask(peer, with_gateway[i].request), with_gateway[i].reply);
    ck_assert(file[2] == 3);
}

TEST(a_peer_with_no_library_gets_these_bytes)
{
    START_READY(NULL);
    int peer = peer_dial();
    static const char request[] = "\0SP\0\0\x30\0\0"
                                  "\1\0\0\0\0\0\0\0\x11"
                                  "\x80\0\0\7"
                                  "\x81\xa4"
                                  "call\xa6status";
    static const char greeting[] = "\0SP\0\0\x31\0\0";
    send_bytes(peer, request, sizeof request - 1, NULL, 0);
    char head[8 + 9 + 4];
    ck_assert_int_eq(recv(peer, head, sizeof head, MSG_WAITALL), sizeof head);
    ck_assert_mem_eq(head, greeting, 8);
    ck_assert_int_eq(head[8], 1);
    ck_assert_mem_eq(head + 17, "\x80\0\0\7", 4);
    uint64_t size;
    memcpy(&size, head + 9, sizeof size);
    size = be64toh(size) - 4;
    char *body = test_format("%*s", (int)size, "");
    ck_assert_int_eq(recv(peer, body, size, MSG_WAITALL), size);
    require_fit(peer_unpack(body, size), "{'ready': true, 'epoch': '<str>'}");
}
