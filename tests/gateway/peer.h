/* A peer made of stock libnanomsg and msgpack-c. Messages are written and read as JSON, with single
 * quotes for double ones; the string "x:0aff" stands for bin. */
#ifndef TEST_PEER_H
#define TEST_PEER_H

#include "support/daemon.h"

#include <msgpack.h>
#include <nanomsg/nn.h>
#include <nanomsg/reqrep.h>

#define GATEWAY_OPS TEST_SOURCE_DIR "/tests/gateway/ops"

/* A daemon with the testing ops and `hold`. Returns once it is ready. */
#define START_READY(...)                                                                           \
    await_ready(START_DAEMON("--plugins", TEST_OPS, "--plugins", GATEWAY_OPS, __VA_ARGS__))
pid_t await_ready(pid_t daemon);
/* What status says of the gateway, asked without it. */
json_t *gateway_status(void);
pid_t gateway_pid(void);

char *address_path(const char *name);
int peer_open(void);
int peer_open_as(int domain, int protocol, const char *name);
void peer_set(int peer, int level, int option, int value);
/* A plain connection to the control socket. */
int peer_dial(void);

/* What these give lasts until the test ends. */
struct packed {
    char *bytes;
    size_t size;
};
struct packed peer_pack(const char *text);
json_t *peer_unpack(const void *bytes, size_t size);
const char *show(const json_t *json);

void peer_send(int peer, const char *text);
json_t *peer_receive(int peer);
#define SEND(peer, ...) peer_send(peer, test_format(__VA_ARGS__))
json_t *peer_ask(int peer, const char *text);
#define ASK(peer, ...) peer_ask(peer, test_format(__VA_ARGS__))

const char *text_of(const json_t *json, const char *key);
const char *peer_epoch(int peer);
/* These fail the test unless the reply is as expected. */
void require_member(const json_t *reply, const char *key, const char *expected);
void require_outputs(const json_t *reply, const char *expected);
void require_refusal(const json_t *reply, const char *code, const char *part);
void require_service(int peer);

/* Makes and maps a file in the shm folder. */
void *shm_make(const char *name, size_t size);

/* The flags of `hold`, in a file of that name. */
struct gate {
    _Atomic int32_t n_runs, is_open;
};
struct gate *gate_make(const char *name, bool is_open);
/* more is further members of the request, each after a comma. */
char *hold_request(const char *name, const char *more);
char *scalar_request(const char *op, uint16_t argument, const char *more);
/* The reply of the nth run of `hold`. */
void require_run(const json_t *reply, uint8_t nth);

#endif
