/* The request parser and the ledger, without sockets. */
#include "daemon/gateway/ledger.h"
#include "daemon/gateway/request.h"
#include "peer.h"

#define EXECUTE "{'call': 'execute', 'op': 'a', "
#define INPUT(members) EXECUTE "'inputs': [null, {" members "}]}"
#define BYTE "'dtype': 'uint8', 'shape': [], "

static oph_status parse(struct packed bytes, oph_error *err)
{
    struct oph_peer_request request = {0};
    oph_status status = oph_peer_request_parse(&request, bytes.bytes, bytes.size, err);
    oph_peer_request_fini(&request);
    return status;
}

static const char *const bad_requests[][2] = {
    {"[]", "not one well-formed msgpack map"},
    {"{}", "call is missing"},
    {"{'call': 'execute'}", "op is missing"},
    {"{'call': 'list', 'op': 'a'}", "the key \"op\" is unknown"},
    {"{'call': 'load', 'path': 'ops'}", "absolute"},
    {EXECUTE "'input': []}", "the key \"input\" is unknown"},
    {EXECUTE "'inputs': {}}", "inputs is a map, expected an array"},
    {EXECUTE "'inputs': [[null]]}", "inputs[0][0]: it is nil, expected a map"},
    {EXECUTE "'inputs': [[[]]]}", "inputs[0][0]: it is an array"},
    {EXECUTE "'outputs': [[{'skip': true}]]}", "outputs[0][0]: the key \"skip\" is unknown"},
    {EXECUTE "'outputs': [{'skip': true, 'shm': 'a'}]}", "both skip and shm"},
    {"{'call': 'execute', 'op': -1}", "expected a name or an id"},
    {"{'call': 'close'}", "state is missing"},
    {"{'call': 'infer', 'op': 'a', 'state': 's'}", "\"state\" is unknown"},
    {"{'call': 'open', 'op': 'a', 'idle_timeout': 0}", "idle_timeout is 0"},
    {EXECUTE "'state': 's', 'precise': true}", "give them there"},
    {EXECUTE "'precise': 1}", "precise is an integer, expected a bool"},
    {EXECUTE "'formats': 'x=NHWC'}", "formats is a string"},
    {EXECUTE "'formats': {'x': 'ND,y=NHWC'}}", "\"x\" has no name of a format"},
    {EXECUTE "'outputs': [7]}", "outputs[0]: it is an integer"},
    {EXECUTE "'outputs': [{'size': 8}]}", "without shm"},
    {EXECUTE "'attrs': {'k': [1, 'a']}}", "attribute \"k\": item 1 does not fit"},
    {EXECUTE "'attrs': {'k': [true, 1]}}", "item 1 does not fit"},
    {EXECUTE "'attrs': {'k': [[1.5]]}}", "item 0 does not fit"},
    {EXECUTE "'attrs': {'k': [[[1]]]}}", "item 0 does not fit"},
    {EXECUTE "'attrs': {'k': null}}", "attribute \"k\": its value is nil"},
    {EXECUTE "'timeout': 0}", "above 0"},
    {EXECUTE "'timeout': '1'}", "timeout is a string"},
    {EXECUTE "'id': 7}", "id is an integer"},
    {EXECUTE "'id': ''}", "id has 0 bytes"},
    {EXECUTE "'max_reply': 10}", "at least"},
    {INPUT("'shape': []"), "inputs[1]: dtype is missing"},
    {INPUT("'dtype': 'float', 'shape': []"), "\"float\" is unknown"},
    {INPUT("'dtype': 'uint8', 'shape': [-1]"), "extent is a negative integer"},
    {INPUT("'dtype': 'uint8', 'shape': [null]"), "extent is nil"},
    {INPUT(BYTE "'data': 'a'"), "data is a string, expected bin"},
    {INPUT(BYTE "'data': 'x:0102'"), "has 2 bytes, expected 1"},
    {INPUT(BYTE "'data': 'x:01', 'shm': 'a'"), "both"},
    {INPUT(BYTE "'shm': 'a', 'offset': -8"), "offset is a negative integer"},
    {INPUT(BYTE "'shm': 'a', 'strides': [1]"), "strides must be an array of 0"},
    {INPUT(BYTE "'data': 'x:01', 'strides': []"), "without shm"},
    {INPUT(BYTE "'data': 'x:01', 'format': 'ND'"), "in the request's \"formats\""},
    {INPUT("'dtype': 'int8', 'shape': [2], 'shm': 'a', 'strides': [-1]"), "stride is a negative"},
    {INPUT("'dtype': 'int4', 'shape': [2], 'shm': 'a', 'strides': [1]"), "int4 has no strides"},
    {INPUT("'dtype': 'int4', 'shape': [3], 'data': 'x:010203'"), "has 3 bytes, expected 2"},
    {INPUT("'dtype': 'bytes', 'shape': [], 'data': 'a'"), "expected an array of strings"},
    {INPUT("'dtype': 'bytes', 'shape': [2], 'data': ['a']"), "has 1 strings, expected 2"},
    {INPUT("'dtype': 'bytes', 'shape': [], 'data': [1]"), "an item of data is an integer"},
};

TEST(a_bad_request_is_refused_with_its_cause)
{
    oph_error err;
    for (size_t i = 0; i < COUNT(bad_requests); i++)
        REQUIRE_ERROR(parse(peer_pack(bad_requests[i][0]), &err), OPH_INVALID_ARGUMENT,
                      bad_requests[i][1]);
    struct packed twice = peer_pack("{'call': 'list', 'calm': 'list'}");
    strstr(twice.bytes, "calm")[3] = 'l';
    REQUIRE_ERROR(parse(twice, &err), OPH_INVALID_ARGUMENT, "given twice");
    REQUIRE_ERROR(parse((struct packed){"\xdd\x7f\xff\xff\xff", 5}, &err), OPH_INVALID_ARGUMENT,
                  "well-formed");
}

static char *repeated(const char *item, int count)
{
    return count > 1 ? test_format("%s, %s", item, repeated(item, count - 1)) : (char *)item;
}

TEST(a_request_past_a_limit_is_refused)
{
    oph_error err;
    const char *shaped = INPUT("'dtype': 'int64', 'shm': 'a', 'shape': [%s]");
    REQUIRE_OK(parse(peer_pack(test_format(shaped, repeated("1", 32))), &err));
    REQUIRE_ERROR(parse(peer_pack(test_format(shaped, repeated("1", 33))), &err),
                  OPH_LIMIT_EXCEEDED, "rank 33");
    REQUIRE_ERROR(parse(peer_pack(test_format(shaped, repeated("65536", 4))), &err),
                  OPH_LIMIT_EXCEEDED, "overflows");
    REQUIRE_ERROR(
        parse(peer_pack(test_format(EXECUTE "'inputs': [%s]}", repeated("null", 65))), &err),
        OPH_LIMIT_EXCEEDED, "65 inputs");
    const char *lists = EXECUTE "'outputs': [[%s], [%s]]}";
    REQUIRE_OK(parse(peer_pack(test_format(lists, repeated("{}", 200), repeated("{}", 56))), &err));
    REQUIRE_ERROR(
        parse(peer_pack(test_format(lists, repeated("{}", 200), repeated("{}", 57))), &err),
        OPH_LIMIT_EXCEEDED, "at most 256 tensors");
    REQUIRE_ERROR(
        parse(peer_pack(INPUT(
                  "'dtype': 'int64', 'shm': 'a', 'shape': [3], 'strides': [4611686018427387904]")),
              &err),
        OPH_LIMIT_EXCEEDED, "overflows");
}

TEST(whatever_passes_of_a_spoilt_request_is_sound)
{
    struct packed good = peer_pack(
        EXECUTE "'attrs': {'f': 2.5, 'i': -1, 's': 't', 'b': true}, 'timeout': 1, 'id': 'i', "
                "'inputs': [{'dtype': 'int16', 'shape': [1, 2], 'data': 'x:01000200'}, {" BYTE
                "'shm': 'ab', 'offset': 8}], 'outputs': [{'shm': 'c', 'size': 4}]}");
    uint64_t seed = 1;
    int n_passed = 0;
    for (int round = 0; round < 100000; round++) {
        char bytes[512];
        memcpy(bytes, good.bytes, good.size);
        for (int i = 0; i <= round % 2; i++)
            bytes[test_random(&seed) % good.size] = (char)test_random(&seed);
        struct oph_peer_request request = {0};
        if (oph_peer_request_parse(&request, bytes, good.size, NULL) == OPH_OK) {
            n_passed++;
            for (size_t i = 0; i < request.n_inputs; i++) {
                const struct oph_peer_tensor *input = &request.inputs[i];
                oph_tensor view =
                    oph_tensor_wrap(NULL, input->spec.dtype, input->spec.ndim, input->spec.shape);
                REQUIRE(input->shm ? !strchr(input->shm, '/') : input->data != NULL, "no place");
                REQUIRE(input->size_bytes == (size_t)oph_size(&view) * view.dtype.bits / 8, "size");
            }
        }
        oph_peer_request_fini(&request);
    }
    ck_assert_int_gt(n_passed, 1000);
}

/* Enters request `number`, and if it is new, settles it with a reply of that size. */
static oph_status enter(struct oph_ledger *ledger, const char *epoch, size_t number,
                        size_t reply_bytes, bool *out_runs, oph_error *err)
{
    static size_t reply[OPH_MIB / sizeof(size_t)];
    char id[32];
    snprintf(id, sizeof id, "%zu", number);
    struct oph_ticket ticket = oph_ledger_ticket(ledger, id, id, strlen(id));
    const struct oph_kept_reply *kept;
    *out_runs = false;
    OPH_TRY(oph_ledger_enter(ledger, epoch, &ticket, &kept, err));
    reply[0] = number;
    if ((*out_runs = !kept))
        oph_ledger_settle(ledger, &ticket, reply, reply_bytes);
    else
        REQUIRE(kept->size_bytes == reply_bytes && memcmp(kept->bytes, reply, reply_bytes) == 0,
                "request %zu got another's reply", number);
    return OPH_OK;
}

TEST(no_id_runs_twice_however_many_epochs_pass)
{
    struct oph_ledger *ledger = oph_ledger_new();
    char epochs[5][OPH_EPOCH_SIZE];
    oph_error err;
    bool runs;
    uint64_t seed = 3;
    int outcomes[OPH_CANCELLED] = {0};
    for (size_t number = 0; number < COUNT(epochs) * OPH_EPOCH_IDS; number++) {
        char *epoch = epochs[number / OPH_EPOCH_IDS];
        oph_ledger_epoch(ledger, epoch);
        REQUIRE_OK(enter(ledger, epoch, number, 8, &runs, &err));
        REQUIRE(runs, "request %zu was taken for a copy", number);
        size_t old = test_random(&seed) % (number + 1);
        outcomes[enter(ledger, epochs[old / OPH_EPOCH_IDS], old, 8, &runs, NULL)]++;
        REQUIRE(!runs, "request %zu ran again after %zu", old, number);
    }
    ck_assert(outcomes[OPH_OK] && outcomes[OPH_STATE_LOST] && !outcomes[OPH_INVALID_ARGUMENT]);
    REQUIRE_ERROR(enter(ledger, epochs[0], SIZE_MAX, 8, &runs, &err), OPH_STATE_LOST, "is over");
    REQUIRE_ERROR(enter(ledger, "", SIZE_MAX, 8, &runs, &err), OPH_STATE_LOST, "is over");
    oph_ledger_free(ledger);
}

TEST(a_peer_that_keeps_to_one_epoch_is_told_when_it_is_full)
{
    struct oph_ledger *ledger = oph_ledger_new();
    char epoch[OPH_EPOCH_SIZE];
    oph_ledger_epoch(ledger, epoch);
    oph_error err;
    bool runs;
    for (size_t number = 0; number < OPH_MAX_EPOCH_IDS; number++)
        REQUIRE_OK(enter(ledger, epoch, number, 8, &runs, &err));
    REQUIRE_ERROR(enter(ledger, epoch, SIZE_MAX, 8, &runs, &err), OPH_LIMIT_EXCEEDED, "new epoch");
    REQUIRE_OK(enter(ledger, epoch, OPH_MAX_EPOCH_IDS - 1, 8, &runs, &err));
    ck_assert(!runs);
    oph_ledger_free(ledger);
}

TEST(large_replies_are_dropped_but_their_ids_are_not)
{
    struct oph_ledger *ledger = oph_ledger_new();
    oph_error err;
    bool runs;
    for (size_t number = 0; number <= OPH_KEPT_REPLY_BYTES / OPH_MIB; number++)
        REQUIRE_OK(enter(ledger, NULL, number, OPH_MIB, &runs, &err));
    REQUIRE_ERROR(enter(ledger, NULL, 0, OPH_MIB, &runs, &err), OPH_STATE_LOST, "no longer kept");
    REQUIRE_OK(enter(ledger, NULL, 1, OPH_MIB, &runs, &err));
    ck_assert(!runs);
    oph_ledger_free(ledger);
}
