/* Plays the client by hand, to show that a worker checks whatever it finds in a lane. */
#include "protocol/address.h"
#include "protocol/door.h"
#include "protocol/dtype.h"
#include "protocol/message.h"
#include "protocol/region.h"
#include "protocol/spin.h"
#include "support/daemon.h"

#include <sys/mman.h>

#define REGION_BYTES 4096

static oph_error err;
static int door, lane_socket;
static struct oph_lane_memory *memory;
static uint32_t n_calls;

static void exchange(int socket, struct oph_writer *request, struct oph_message *reply)
{
    REQUIRE_OK(oph_message_send(socket, request, NULL, 0, NULL, &err));
    REQUIRE_OK(oph_message_receive(socket, -1, reply, NULL, &err));
    REQUIRE_OK(oph_get_error(&reply->root, &err));
}

/* The op's first variant becomes the worker's entry 0. */
static void bind_op(const char *plugin, const char *op)
{
    START_DAEMON("--plugins", plugin);
    struct oph_socket_name name;
    int link = socket(AF_UNIX, SOCK_STREAM, 0), ends[2];
    ck_assert(oph_socket_name_init(&name, test_address()) &&
              connect(link, (struct sockaddr *)&name.name, name.size) == 0);
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    OPH_WRITER(hello);
    OPH_WRITER(empty);
    OPH_WRITER(request);
    OPH_MESSAGE(welcome);
    OPH_MESSAGE(reply);
    oph_put_int(&hello, "protocol", OPH_PROTOCOL_VERSION);
    exchange(link, &hello, &welcome);
    REQUIRE_OK(oph_message_send(link, &empty, &ends[1], 1, NULL, &err));
    oph_put_str(&request, "call", "bind");
    oph_put_str(&request, "op", op);
    exchange(ends[0], &request, &reply);
    door = oph_message_take_fd(&reply, 0);
}

static void knock(struct oph_knock packet, const int *fds, size_t n_fds)
{
    ck_assert_int_eq(oph_send_some(door, &packet, sizeof packet, fds, n_fds), sizeof packet);
}

static void open_lane(uint32_t version)
{
    int fd, ends[2];
    REQUIRE_OK(oph_region_create("lane", oph_lane_size(1), &fd, &err));
    REQUIRE_OK(oph_region_map(fd, oph_lane_size(1), (void **)&memory, &err));
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    knock((struct oph_knock){OPH_KNOCK_LANE, .lane_version = version, .n_slots = 1},
          (int[]){fd, ends[1]}, 2);
    close(ends[1]);
    lane_socket = ends[0];
}

static uint8_t flags;

static oph_status call(uint16_t entry, const uint64_t *words, uint16_t n_words)
{
    struct oph_slot *slot = memory->slots;
    memcpy(slot->words, words, OPH_MIN(n_words, 8) * sizeof *words);
    slot->request = (struct oph_lane_request){
        .entry = entry, .n_words = n_words, .n_knocks = 2, .flags = flags};
    oph_lane_publish(&slot->posted, ++n_calls, &memory->worker, lane_socket);
    while (oph_lane_doze(&memory->client, &slot->answered, n_calls))
        REQUIRE(oph_lane_drain(lane_socket, 0), "the worker died at call %u", n_calls);
    return slot->status;
}

TEST(a_malformed_request_is_refused_and_the_worker_goes_on)
{
    bind_op(TEST_OPS, "add");
    open_lane(OPH_LANE_VERSION);
    int fd;
    float *floats;
    REQUIRE_OK(oph_region_create("region", REGION_BYTES, &fd, &err));
    REQUIRE_OK(oph_region_map(fd, REGION_BYTES, (void **)&floats, &err));
    knock((struct oph_knock){OPH_KNOCK_MAP, 1, .size_bytes = REGION_BYTES}, &fd, 1);
    const uint64_t good[8] = {oph_descriptor(1, 0, 1),
                              4,
                              oph_descriptor(1, 0, 1),
                              4,
                              oph_descriptor(1, REGION_BYTES - 16, 1),
                              4};
    floats[3] = 21;

    const struct {
        size_t at;
        uint64_t word;
    } changes[] = {{4, oph_descriptor(1, REGION_BYTES - 12, 1)},
                   {4, oph_descriptor(2, 0, 1)},
                   {4, oph_descriptor(OPH_REGION_INLINE, sizeof memory->slots[0].data - 12, 1)},
                   {0, oph_descriptor(1, OPH_MAX_REGION_BYTES - 4, 1)},
                   {0, oph_descriptor(1, 0, 6)},
                   {0, oph_descriptor(1, 0, OPH_MAX_RANK + 1)},
                   {0, oph_descriptor(1, 0, OPH_RANK_ABSENT)},
                   {0, good[0] | UINT64_C(1) << 63},
                   {1, UINT64_MAX},
                   {1, UINT64_C(1) << 62},
                   {5, 5}};
    for (size_t i = 0; i < COUNT(changes); i++) {
        uint64_t words[8];
        memcpy(words, good, sizeof words);
        ck_assert_int_eq(call(0, words, 6), OPH_OK);
        words[changes[i].at] = changes[i].word;
        for (int twice = 0; twice < 2; twice++)
            REQUIRE(call(0, words, 6) == OPH_INVALID_ARGUMENT, "change %zu was taken", i);
    }
    const uint16_t lengths[] = {0, 5, 7, OPH_MAX_WORDS + 1, UINT16_MAX};
    for (size_t i = 0; i < COUNT(lengths); i++)
        ck_assert_int_eq(call(0, good, lengths[i]), OPH_INVALID_ARGUMENT);
    ck_assert_int_eq(call(1, good, 6), OPH_INVALID_ARGUMENT);
    for (int n_left_off = 1; n_left_off <= OPH_MAX_LEFT_OFF; n_left_off++) {
        flags = (uint8_t)(n_left_off << OPH_LEFT_OFF_SHIFT);
        ck_assert_int_eq(call(0, good, n_left_off == 1 ? 4 : 2), OPH_INVALID_ARGUMENT);
    }
    flags = 0;
    ck_assert_int_eq(call(0, good, 6), OPH_OK);
    ck_assert_float_eq(floats[REGION_BYTES / 4 - 1], 42);
}

TEST(a_build_for_some_types_is_given_no_others)
{
    test_write("typed/ophost.yaml",
               "code: 'void f(void *y) {}'\nops:\n  f:\n    specialize: types\n    args: ptr y\n"
               "    inputs: {x: 'any[*]'}\n    outputs: {y: 'dtype(x)[]'}\n");
    bind_op("typed", "f");
    open_lane(OPH_LANE_VERSION);
    int fd;
    REQUIRE_OK(oph_region_create("region", REGION_BYTES, &fd, &err));
    knock((struct oph_knock){OPH_KNOCK_MAP, 1, .size_bytes = REGION_BYTES}, &fd, 1);
    const uint64_t built = oph_dtype_number(OPH_FLOAT32) << OPH_DTYPE_SHIFT;
    const uint64_t other = oph_dtype_number(OPH_INT8) << OPH_DTYPE_SHIFT;
    const uint64_t vector = oph_descriptor(1, 0, 1), scalar = oph_descriptor(1, 64, 0);
    ck_assert_int_eq(call(0, (uint64_t[]){vector | built, 4, scalar | built}, 3), OPH_OK);
    ck_assert_int_eq(call(0, (uint64_t[]){vector | other, 4, scalar | built}, 3),
                     OPH_INVALID_ARGUMENT);
    ck_assert_int_eq(call(0, (uint64_t[]){vector | built, 4, scalar | other}, 3),
                     OPH_INVALID_ARGUMENT);
    ck_assert_int_eq(call(0, (uint64_t[]){scalar | built, scalar | built}, 2),
                     OPH_INVALID_ARGUMENT);
}

TEST(a_lane_of_another_version_is_refused_with_both_numbers)
{
    bind_op(TEST_OPS, "add");
    open_lane(9);
    WAIT_UNTIL(strstr(test_read("daemon.log", NULL), "version 9, and the worker's of 1"));
}

TEST(a_region_that_could_shrink_is_refused)
{
    bind_op(TEST_OPS, "add");
    int fd = memfd_create("loose", 0);
    ck_assert_int_eq(ftruncate(fd, REGION_BYTES), 0);
    knock((struct oph_knock){OPH_KNOCK_MAP, 1, .size_bytes = REGION_BYTES}, &fd, 1);
    WAIT_UNTIL(strstr(test_read("daemon.log", NULL), "sealed against shrinking"));
}
