/* A nanomsg peer for tests. */
#include "peer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#define PATIENCE_MS 30000

static json_t *status_now(void)
{
    oph_connection *connection = test_connect();
    json_t *status = test_status(connection);
    test_disconnect(connection);
    return status;
}

pid_t await_ready(pid_t daemon)
{
    WAIT_UNTIL(json_is_true(json_object_get(status_now(), "ready")));
    return daemon;
}

json_t *gateway_status(void)
{
    return json_object_get(status_now(), "gateway");
}

pid_t gateway_pid(void)
{
    json_t *status;
    WAIT_UNTIL(strcmp(text_of(status = gateway_status(), "state"), "listening") == 0);
    return (pid_t)json_integer_value(json_object_get(status, "pid"));
}

char *address_path(const char *name)
{
    return test_format("%s/%s", test_address(), name);
}

void peer_set(int peer, int level, int option, int value)
{
    REQUIRE(nn_setsockopt(peer, level, option, &value, sizeof value) == 0, "option %d: %s", option,
            nn_strerror(errno));
}

int peer_open_as(int domain, int protocol, const char *name)
{
    int peer = nn_socket(domain, protocol);
    peer_set(peer, NN_SOL_SOCKET, NN_RCVTIMEO, PATIENCE_MS);
    peer_set(peer, NN_SOL_SOCKET, NN_RECONNECT_IVL, 10);
    REQUIRE(nn_connect(peer, test_format("ipc://%s", address_path(name))) >= 0, "%s",
            nn_strerror(errno));
    return peer;
}

int peer_open(void)
{
    return peer_open_as(AF_SP, NN_REQ, "control.sock");
}

int peer_dial(void)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "%s", address_path("control.sock"));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(connect(fd, (struct sockaddr *)&name, sizeof name) == 0, "%s", strerror(errno));
    return fd;
}

static json_t *parse_quoted(const char *text)
{
    char *json = strdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return test_parse(json);
}

static void pack_text(msgpack_packer *packer, const char *text)
{
    if (strncmp(text, "x:", 2) != 0) {
        msgpack_pack_str_with_body(packer, text, strlen(text));
        return;
    }
    msgpack_pack_bin(packer, strlen(text) / 2 - 1);
    for (const char *at = text + 2; *at; at += 2)
        msgpack_pack_bin_body(packer, &(char){(char)strtol((char[]){at[0], at[1], 0}, NULL, 16)},
                              1);
}

static void pack_json(msgpack_packer *packer, json_t *json)
{
    const char *key;
    json_t *member;
    if (json_is_object(json)) {
        msgpack_pack_map(packer, json_object_size(json));
        json_object_foreach (json, key, member) {
            pack_text(packer, key);
            pack_json(packer, member);
        }
    } else if (json_is_array(json)) {
        msgpack_pack_array(packer, json_array_size(json));
        for (size_t i = 0; i < json_array_size(json); i++)
            pack_json(packer, json_array_get(json, i));
    } else if (json_is_string(json)) {
        pack_text(packer, json_string_value(json));
    } else if (json_is_integer(json)) {
        msgpack_pack_int64(packer, json_integer_value(json));
    } else if (json_is_real(json)) {
        msgpack_pack_double(packer, json_real_value(json));
    } else {
        (json_is_null(json)   ? msgpack_pack_nil
         : json_is_true(json) ? msgpack_pack_true
                              : msgpack_pack_false)(packer);
    }
}

struct packed peer_pack(const char *text)
{
    msgpack_sbuffer buffer = {0};
    pack_json(&(msgpack_packer){&buffer, msgpack_sbuffer_write}, parse_quoted(text));
    char *kept = test_format("%*s", (int)buffer.size, "");
    REQUIRE(buffer.data, "out of memory");
    memcpy(kept, buffer.data, buffer.size);
    free(buffer.data);
    return (struct packed){kept, buffer.size};
}

static json_t *json_of_bin(msgpack_object_bin bin)
{
    char *text = test_format("x:%*s", (int)bin.size * 2, "");
    for (size_t i = 0; i < bin.size; i++)
        sprintf(text + 2 + 2 * i, "%02x", (unsigned char)bin.ptr[i]);
    return json_string(text);
}

static json_t *json_of(msgpack_object object)
{
    json_t *json;
    switch (object.type) {
    case MSGPACK_OBJECT_MAP:
        json = json_object();
        for (msgpack_object_kv *at = object.via.map.ptr; object.via.map.size--; at++)
            json_object_setn_new(json, at->key.via.str.ptr, at->key.via.str.size, json_of(at->val));
        return json;
    case MSGPACK_OBJECT_ARRAY:
        json = json_array();
        for (msgpack_object *at = object.via.array.ptr; object.via.array.size--; at++)
            json_array_append_new(json, json_of(*at));
        return json;
    case MSGPACK_OBJECT_STR:
        json = json_stringn(object.via.str.ptr, object.via.str.size);
        REQUIRE(json, "a string is not UTF-8");
        return json;
    case MSGPACK_OBJECT_BIN:
        return json_of_bin(object.via.bin);
    case MSGPACK_OBJECT_BOOLEAN:
        return json_boolean(object.via.boolean);
    case MSGPACK_OBJECT_FLOAT64:
        return json_real(object.via.f64);
    default:
        return object.type == MSGPACK_OBJECT_NIL ? json_null() : json_integer(object.via.i64);
    }
}

json_t *peer_unpack(const void *bytes, size_t size)
{
    msgpack_zone *zone = msgpack_zone_new(4096);
    msgpack_object object;
    REQUIRE(msgpack_unpack(bytes, size, NULL, zone, &object) == MSGPACK_UNPACK_SUCCESS &&
                object.type == MSGPACK_OBJECT_MAP,
            "the message is not one map");
    json_auto_t *json = json_of(object);
    msgpack_zone_free(zone);
    return test_parse(json_dumps(json, 0));
}

const char *show(const json_t *json)
{
    char *text = json_dumps(json, JSON_ENCODE_ANY);
    const char *kept = test_format("%.2000s", text ?: "nothing");
    free(text);
    return kept;
}

void peer_send(int peer, const char *text)
{
    struct packed request = peer_pack(text);
    REQUIRE(nn_send(peer, request.bytes, request.size, 0) >= 0, "%s", nn_strerror(errno));
}

json_t *peer_receive(int peer)
{
    void *bytes;
    int size = nn_recv(peer, &bytes, NN_MSG, 0);
    REQUIRE(size >= 0, "no reply: %s\n%s", nn_strerror(errno),
            test_read(test_path("daemon.log"), NULL));
    json_t *reply = peer_unpack(bytes, (size_t)size);
    nn_freemsg(bytes);
    return reply;
}

json_t *peer_ask(int peer, const char *text)
{
    peer_send(peer, text);
    return peer_receive(peer);
}

const char *text_of(const json_t *json, const char *key)
{
    const char *text = json_string_value(json_object_get(json, key));
    REQUIRE(text, "expected the text \"%s\" in %s", key, show(json));
    return text;
}

const char *peer_epoch(int peer)
{
    return text_of(ASK(peer, "{'call': 'status'}"), "epoch");
}

void require_member(const json_t *reply, const char *key, const char *expected)
{
    json_t *value = json_array_get(parse_quoted(test_format("[%s]", expected)), 0);
    REQUIRE(json_equal(json_object_get(reply, key), value), "expected %s: %.2000s in %s", key,
            expected, show(reply));
}

void require_outputs(const json_t *reply, const char *expected)
{
    require_member(reply, "outputs", expected);
}

void require_refusal(const json_t *reply, const char *code, const char *part)
{
    const json_t *error = json_object_get(reply, "error");
    REQUIRE(error && strcmp(text_of(error, "code"), code) == 0 &&
                strstr(text_of(error, "message"), part),
            "expected %s with \"%s\", got %s", code, part, show(reply));
}

char *scalar_request(const char *op, uint16_t argument, const char *more)
{
    return test_format("{'call': 'execute', 'op': '%s', 'inputs': [{'dtype': 'int64', 'shape': [], "
                       "'data': 'x:%02x%02x000000000000'}]%s}",
                       op, argument & 255, argument >> 8, more);
}

void require_service(int peer)
{
    require_outputs(ASK(peer, "%s", scalar_request("sleep_ms", 1, "")),
                    "[{'dtype': 'int64', 'shape': [], 'data': 'x:0100000000000000'}]");
}

void *shm_make(const char *name, size_t size)
{
    int fd = open(address_path(test_format("shm/%s", name)), O_RDWR | O_CREAT | O_EXCL, 0600);
    REQUIRE(fd >= 0 && ftruncate(fd, (off_t)size) == 0, "%s: %s", name, strerror(errno));
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return memory;
}

struct gate *gate_make(const char *name, bool is_open)
{
    struct gate *gate = shm_make(name, sizeof *gate);
    gate->is_open = is_open;
    return gate;
}

char *hold_request(const char *name, const char *more)
{
    return test_format("{'call': 'execute', 'op': 'hold', "
                       "'inputs': [{'dtype': 'int32', 'shape': [2], 'shm': '%s'}]%s}",
                       name, more);
}

void require_run(const json_t *reply, uint8_t nth)
{
    require_outputs(reply,
                    test_format("[{'dtype': 'int32', 'shape': [], 'data': 'x:%02x000000'}]", nth));
}

/* A REQ socket in the test's own process can lose the reply to a copy that it has sent. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
    return "leak:nn_chunk_alloc";
}
