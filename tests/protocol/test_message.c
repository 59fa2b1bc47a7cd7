/* Messages, in memory and over a socket pair. */
#include "protocol/message.h"
#include "support/test.h"

#include <endian.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/socket.h>

#define MALFORMED "not one well-formed msgpack map"

static int ours, theirs;

static void connect_pair(void)
{
    int pair[2];
    ck_assert(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    ours = pair[0];
    theirs = pair[1];
}

static size_t count_open_fds(void)
{
    glob_t found;
    ck_assert(glob("/proc/self/fd/*", 0, NULL, &found) == 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void write_sample(struct oph_writer *writer)
{
    oph_error err;
    oph_put_str(writer, "text", test_format("%300s", "end"));
    oph_put_str(writer, "nothing", NULL);
    oph_put_int(writer, "least", INT64_MIN);
    oph_put_float(writer, "real", 0.25);
    oph_put_bool(writer, "flag", true);
    oph_put_array(writer, "list");
    oph_put_str(writer, NULL, "");
    oph_put_map(writer, NULL);
    oph_put_int(writer, "most", INT64_MAX);
    REQUIRE_OK(oph_writer_finish(writer, &err));
}

static void check_sample(const msgpack_object *map)
{
    ck_assert_str_eq(oph_get_str(map, "text"), test_format("%300s", "end"));
    ck_assert(oph_get(map, "nothing")->type == MSGPACK_OBJECT_NIL);
    ck_assert(oph_get_int(map, "least", 0) == INT64_MIN && oph_get_float(map, "real", 0) == 0.25);
    msgpack_object_array list = oph_get_array(map, "list");
    ck_assert(oph_get_bool(map, "flag") && list.size == 2);
    ck_assert_str_eq(oph_as_str(&list.ptr[0]), "");
    ck_assert(oph_get_int(&list.ptr[1], "most", 0) == INT64_MAX);
}

/* From a block of the exact size, so that the sanitizer sees a read past the end. */
static oph_status parse(const void *bytes, size_t size, oph_error *err)
{
    OPH_AUTO_FREE char *copy = malloc(OPH_MAX(size, 1));
    OPH_MESSAGE(message);
    return oph_message_parse(&message, memcpy(copy, bytes, size), size, err);
}

#define PARSE(literal) parse(literal, sizeof(literal) - 1, &err)

TEST(values_outlive_the_bytes_that_they_came_in)
{
    oph_error err;
    OPH_WRITER(writer);
    OPH_MESSAGE(message);
    write_sample(&writer);
    REQUIRE_OK(oph_message_from_writer(&message, &writer, &err));
    memset(writer.buffer.data, 0, writer.buffer.size);
    check_sample(&message.root);
}

TEST(a_value_of_another_type_counts_as_missing)
{
    oph_error err;
    OPH_MESSAGE(message);
    const char bytes[] = "\x83\x01\x02\xa1s\xa1x\xa1u\xcf\xff\xff\xff\xff\xff\xff\xff\xff";
    REQUIRE_OK(oph_message_parse(&message, bytes, sizeof bytes - 1, &err));
    const msgpack_object *map = &message.root;
    ck_assert(oph_get_int(map, "s", 7) == 7 && oph_get_int(map, "u", 7) == 7);
    ck_assert(oph_get_float(map, "s", 7) == 7 && !oph_get_bool(map, "s"));
    ck_assert(!oph_get_str(map, "u") && !oph_get_array(map, "s").size);
    ck_assert(!oph_get(NULL, "s") && !oph_get(oph_get(map, "s"), "s"));
    REQUIRE_OK(oph_get_error(map, &err));
}

TEST(an_error_keeps_its_status_and_text)
{
    oph_error err;
    OPH_WRITER(writer);
    OPH_MESSAGE(message);
    oph_put_error(&writer, &(oph_error){OPH_BUILD_ERROR, "100%s broken"});
    REQUIRE_OK(oph_message_from_writer(&message, &writer, &err));
    REQUIRE_ERROR(oph_get_error(&message.root, &err), OPH_BUILD_ERROR, "100%s broken");
}

TEST(every_msgpack_form_but_extensions_is_accepted)
{
    oph_error err;
    REQUIRE_OK(PARSE("\xde\0\1\xa1k\xdc\0\x17\xc0\xc2\xc3\x7f\xe0\x80\x90\xc4\1\0\xc5\0\1\0"
                     "\xc6\0\0\0\1\0\xca\0\0\0\0\xcb\0\0\0\0\0\0\0\0\xcc\1\xcd\0\1\xce\0\0\0\1"
                     "\xcf\0\0\0\0\0\0\0\1\xd0\1\xd1\0\1\xd2\0\0\0\1\xd3\0\0\0\0\0\0\0\1"
                     "\xd9\1x\xda\0\1x\xdb\0\0\0\1x"));
    REQUIRE_ERROR(PARSE("\x81\xa1k\xd4\1\1"), OPH_INVALID_ARGUMENT, MALFORMED);
    REQUIRE_ERROR(PARSE("\x81\xa1k\xc1"), OPH_INVALID_ARGUMENT, MALFORMED);
}

TEST(a_count_beyond_the_bytes_is_refused)
{
    oph_error err;
    REQUIRE_ERROR(PARSE("\xdf\xff\xff\xff\xff"), OPH_INVALID_ARGUMENT, MALFORMED);
    REQUIRE_ERROR(PARSE("\x81\xa1k\xdd\xff\xff\xff\xff\0"), OPH_INVALID_ARGUMENT, MALFORMED);
    REQUIRE_ERROR(PARSE("\x81\xa1k\xdb\xff\xff\xff\xffx"), OPH_INVALID_ARGUMENT, MALFORMED);
    REQUIRE_ERROR(PARSE("\x81\xa1k\xc6\xff\xff\xff\xffx"), OPH_INVALID_ARGUMENT, MALFORMED);
}

TEST(only_one_whole_map_without_nuls_is_a_message)
{
    oph_error err;
    REQUIRE_OK(PARSE("\x80"));
    REQUIRE_ERROR(PARSE("\x80\x80"), OPH_INVALID_ARGUMENT, MALFORMED);
    REQUIRE_ERROR(PARSE("\x90"), OPH_INVALID_ARGUMENT, MALFORMED);
    REQUIRE_ERROR(PARSE("\x81\xa2k\0\1"), OPH_INVALID_ARGUMENT, MALFORMED);
    REQUIRE_ERROR(PARSE("\x81\xa1k\x91\xa3x\0y"), OPH_INVALID_ARGUMENT, MALFORMED);

    OPH_WRITER(writer);
    write_sample(&writer);
    for (size_t size = 0; size < writer.buffer.size - 4; size++)
        REQUIRE_ERROR(parse(writer.buffer.data + 4, size, &err), OPH_INVALID_ARGUMENT, MALFORMED);
}

TEST(deep_nesting_and_swarms_of_objects_are_refused)
{
    oph_error err;
    const size_t size = OPH_MIB;
    OPH_AUTO_FREE char *bytes = calloc(1, size);
    memset(mempcpy(bytes, "\x81\0", 2), 0x91, 1000);
    REQUIRE_ERROR(parse(bytes, 1003, &err), OPH_LIMIT_EXCEEDED, "32 deep");
    memset(bytes, 0, size);
    memcpy(mempcpy(bytes, "\x81\0\xdd", 3), &(uint32_t){htobe32(size - 7)}, 4);
    ck_assert(parse(bytes, size, &err) != OPH_OK);
}

TEST(a_changed_byte_gives_a_message_or_an_error)
{
    OPH_WRITER(writer);
    write_sample(&writer);
    char *bytes = writer.buffer.data + 4;
    size_t size = writer.buffer.size - 4;
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        size_t at = test_random(&seed) % size;
        char kept = bytes[at];
        bytes[at] = (char)test_random(&seed);
        oph_status status = parse(bytes, size, NULL);
        REQUIRE(status == OPH_OK || status == OPH_INVALID_ARGUMENT, "round %d", round);
        bytes[at] = kept;
    }
}

TEST(a_frame_can_come_a_byte_at_a_time)
{
    oph_error err;
    connect_pair();
    OPH_WRITER(writer);
    OPH_MESSAGE(message);
    write_sample(&writer);
    for (size_t i = 0; i < writer.buffer.size; i++) {
        bool complete;
        REQUIRE(write(theirs, writer.buffer.data + i, 1) == 1, "cannot write");
        REQUIRE_OK(oph_message_read(ours, &message, &complete, &err));
        REQUIRE(complete == (i + 1 == writer.buffer.size), "wrong after byte %zu", i);
    }
    check_sample(&message.root);
}

TEST(a_peer_that_leaves_at_any_byte_is_unavailable)
{
    oph_error err;
    OPH_WRITER(writer);
    write_sample(&writer);
    for (size_t size = 0; size < writer.buffer.size; size++) {
        OPH_MESSAGE(message);
        connect_pair();
        REQUIRE(write(theirs, writer.buffer.data, size) == (ssize_t)size, "cannot write");
        close(theirs);
        REQUIRE_ERROR(oph_message_receive(ours, -1, &message, NULL, &err), OPH_UNAVAILABLE,
                      "closed the connection");
        REQUIRE_ERROR(oph_message_send(ours, &writer, NULL, 0, NULL, &err), OPH_UNAVAILABLE,
                      "cannot send");
        close(ours);
    }
}

TEST(fds_arrive_with_their_own_message_and_are_closed_unless_taken)
{
    oph_error err;
    int ends[2];
    connect_pair();
    ck_assert(pipe(ends) == 0);
    size_t fds_before = count_open_fds();
    OPH_WRITER(writer);
    REQUIRE_OK(oph_message_send(theirs, &writer, NULL, 0, NULL, &err));
    REQUIRE_OK(oph_message_send(theirs, &writer, ends, 2, NULL, &err));

    OPH_MESSAGE(message);
    REQUIRE_OK(oph_message_receive(ours, -1, &message, NULL, &err));
    ck_assert(oph_message_take_fd(&message, 0) == -1);
    oph_message_fini(&message);
    REQUIRE_OK(oph_message_receive(ours, -1, &message, NULL, &err));
    int taken = oph_message_take_fd(&message, 1);
    ck_assert(message.n_fds == 2 && oph_message_take_fd(&message, 1) == -1);
    oph_message_fini(&message);

    char byte;
    ck_assert(count_open_fds() == fds_before + 1 && fcntl(taken, F_GETFD) == FD_CLOEXEC);
    ck_assert(write(taken, "x", 1) == 1 && read(ends[0], &byte, 1) == 1);
}

TEST(too_many_fds_are_refused_and_none_is_leaked)
{
    oph_error err;
    connect_pair();
    size_t fds_before = count_open_fds();
    const int fds[OPH_MAX_MESSAGE_FDS] = {theirs, theirs, theirs, theirs};
    ck_assert(oph_send_some(theirs, "\0\0\0\1", 4, fds, COUNT(fds)) == 4);
    ck_assert(oph_send_some(theirs, "\x80", 1, fds, 1) == 1);
    OPH_MESSAGE(message);
    REQUIRE_ERROR(oph_message_receive(ours, -1, &message, NULL, &err), OPH_LIMIT_EXCEEDED, "fds");
    oph_message_fini(&message);
    ck_assert_uint_eq(count_open_fds(), fds_before);
}

TEST_EACH(a_frame_of_a_wrong_size_is_refused_at_its_header, 3)
{
    oph_error err;
    const uint32_t sizes[] = {0, OPH_MAX_MESSAGE_BYTES + 1, UINT32_MAX};
    connect_pair();
    ck_assert(write(theirs, &(uint32_t){htobe32(sizes[_i])}, 4) == 4);
    OPH_MESSAGE(message);
    REQUIRE_ERROR(oph_message_receive(ours, -1, &message, NULL, &err), OPH_LIMIT_EXCEEDED,
                  "outside the limits");
}

/* The map, the key and the string's header take 12 bytes. */
static void fill(struct oph_writer *writer, size_t size_bytes)
{
    oph_put_str(writer, "k", test_format("%*s", (int)size_bytes - 12, ""));
}

TEST(the_largest_message_gets_through_and_a_larger_one_is_not_sent)
{
    oph_error err;
    connect_pair();
    OPH_WRITER(larger);
    OPH_WRITER(largest);
    fill(&larger, OPH_MAX_MESSAGE_BYTES + 1);
    fill(&largest, OPH_MAX_MESSAGE_BYTES);
    REQUIRE_ERROR(oph_message_send(theirs, &larger, NULL, 0, NULL, &err), OPH_LIMIT_EXCEEDED,
                  "over the limit");
    pid_t sender = fork();
    if (sender == 0)
        _exit(oph_message_send(theirs, &largest, &theirs, 1, NULL, NULL));
    close(theirs);
    OPH_MESSAGE(message);
    REQUIRE_OK(oph_message_receive(ours, -1, &message, NULL, &err));
    ck_assert_uint_eq(strlen(oph_get_str(&message.root, "k")), OPH_MAX_MESSAGE_BYTES - 12);
    ck_assert(message.n_fds == 1 && test_wait(sender) == 0);
}

TEST(a_send_that_times_out_half_way_ends_the_connection)
{
    oph_error err;
    connect_pair();
    OPH_WRITER(writer);
    OPH_MESSAGE(message);
    fill(&writer, OPH_MAX_MESSAGE_BYTES);
    struct oph_patience patience = {.deadline_ns = oph_deadline_in(0.01)};
    REQUIRE_ERROR(oph_message_send(theirs, &writer, NULL, 0, &patience, &err), OPH_TIMEOUT,
                  "deadline");
    REQUIRE_ERROR(oph_message_receive(ours, -1, &message, NULL, &err), OPH_UNAVAILABLE, "closed");
}

static bool on_second_asking(void *count)
{
    return ++*(int *)count == 2;
}

TEST(a_wait_ends_at_the_deadline_an_interrupt_or_the_peers_end)
{
    oph_error err;
    int asked = 0, gone[2];
    connect_pair();
    OPH_MESSAGE(message);
    struct oph_patience patience = {.deadline_ns = oph_deadline_in(0.01)};
    REQUIRE_ERROR(oph_message_receive(ours, -1, &message, &patience, &err), OPH_TIMEOUT,
                  "deadline");
    ck_assert(oph_now_ns() >= patience.deadline_ns);
    patience = (struct oph_patience){OPH_NEVER, on_second_asking, &asked};
    REQUIRE_ERROR(oph_message_receive(ours, -1, &message, &patience, &err), OPH_CANCELLED,
                  "interrupted");

    /* What the peer sent before its end still arrives. */
    ck_assert(pipe(gone) == 0 && write(gone[1], "x", 1) == 1);
    ck_assert(write(theirs, "\0\0\0\1\x80", 5) == 5);
    REQUIRE_OK(oph_message_receive(ours, gone[0], &message, NULL, &err));
    oph_message_fini(&message);
    REQUIRE_ERROR(oph_message_receive(ours, gone[0], &message, NULL, &err), OPH_UNAVAILABLE,
                  "closed");
}
