/* Regions and their allocator: what is copied, what is reused, and what goes back to the kernel. */
#include "support/daemon.h"

#include <fcntl.h>
#include <stdatomic.h>

static oph_error err;
static _Atomic long n_allocations;

void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);

void *__wrap_malloc(size_t size)
{
    n_allocations++;
    return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    n_allocations++;
    return __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size)
{
    n_allocations++;
    return __real_realloc(old, size);
}

static long shared_kib(void)
{
    const char *line = strstr(test_read("/proc/self/status", NULL), "RssShmem:");
    return strtol(line + strlen("RssShmem:"), NULL, 10);
}

static int count_regions(int64_t pid)
{
    int count = 0;
    const char *maps = test_read(test_format("/proc/%lld/maps", (long long)pid), NULL);
    for (; (maps = strstr(maps, "ophost-region")); maps++)
        count++;
    return count;
}

static int64_t address_in_worker(oph_op *where, float *data)
{
    int64_t address;
    oph_tensor x = oph_tensor_wrap(data, OPH_FLOAT32, SHAPE(4));
    oph_tensor y = oph_tensor_wrap(&address, OPH_INT64, 0, NULL);
    REQUIRE_OK(oph_execute(where, INPUTS(&x), (oph_tensor *[]){&y}, 1, NULL, &err));
    return address;
}

TEST(a_view_of_a_shared_tensor_is_not_copied)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *where = test_bind(connection, "where");
    float *shared = test_shared(connection, OPH_FLOAT32, SHAPE(1000))->data, ordinary[1000] = {0};
    ck_assert_uint_eq((uintptr_t)shared % 64, 0);
    ck_assert_int_eq(address_in_worker(where, shared + 500) - address_in_worker(where, shared),
                     2000);
    ck_assert_int_eq(address_in_worker(where, ordinary + 500), address_in_worker(where, ordinary));
}

TEST(a_mapped_file_is_shared_and_shrinking_it_fails_only_the_call)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *reverse = test_bind(connection, "reverse");
    test_write("file", "abcd....");
    int fd = open("file", O_RDWR);
    oph_tensor *file;
    REQUIRE_ERROR(oph_tensor_map_file(connection, open("file", O_RDONLY), &file, &err),
                  OPH_INVALID_ARGUMENT, "reading and writing");
    REQUIRE_OK(oph_tensor_map_file(connection, fd, &file, &err));
    oph_tensor x = oph_tensor_wrap(file->data, OPH_UINT8, SHAPE(4)), y = x;
    y.byte_offset = 4;
    REQUIRE_OK(oph_execute(reverse, INPUTS(&x), (oph_tensor *[]){&y}, 1, NULL, &err));
    ck_assert_str_eq(test_read("file", NULL), "abcddcba");

    ck_assert_int_eq(ftruncate(fd, 0), 0);
    REQUIRE_ERROR(oph_execute(reverse, INPUTS(&x), (oph_tensor *[]){&y}, 1, NULL, &err),
                  OPH_OP_CRASHED, "SIGBUS");
    oph_tensor_free(file);
    ck_assert(!strstr(test_read("/proc/self/maps", NULL), test_path("file")));
    ck_assert_int_eq(test_result(reverse, 6), 6);
}

TEST(a_call_with_given_outputs_allocates_nothing)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *add = test_bind(connection, "add");
    static float ordinary[1000];
    oph_tensor a = oph_tensor_wrap(ordinary, OPH_FLOAT32, SHAPE(1000));
    oph_tensor *b = test_shared(connection, OPH_FLOAT32, SHAPE(1000));
    oph_tensor *sum = test_shared(connection, OPH_FLOAT32, SHAPE(1000));
    memset(b->data, 0, sizeof ordinary);
    REQUIRE_OK(oph_execute(add, INPUTS(&a, b), &sum, 1, NULL, &err));
    long before = n_allocations;
    REQUIRE(before > 0, "allocations are not being counted");
    for (int i = 0; i < 1000; i++)
        REQUIRE_OK(oph_execute(add, INPUTS(&a, b), &sum, 1, NULL, &err));
    ck_assert_int_eq(n_allocations, before);
}

static oph_tensor *reversed(oph_op *reverse, const uint8_t *bytes, int64_t count)
{
    oph_tensor x = oph_tensor_wrap(bytes, OPH_UINT8, 1, &count), *y = NULL;
    REQUIRE_OK(oph_execute(reverse, INPUTS(&x), &y, 1, NULL, &err));
    return y;
}

TEST(results_outlast_later_calls_and_the_connection)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *reverse = test_bind(connection, "reverse");
    static uint8_t bytes[3 << 20];
    oph_tensor *results[22];
    for (size_t i = 0; i < COUNT(results); i++) {
        memset(bytes, (int)i, sizeof bytes);
        results[i] = reversed(reverse, bytes, INT64_C(1) << i);
        oph_tensor_free(reversed(reverse, bytes, INT64_C(1) << i));
    }
    oph_trim(connection);
    test_disconnect(connection);
    for (size_t i = 0; i < COUNT(results); i++) {
        memset(bytes, (int)i, sizeof bytes);
        ck_assert_mem_eq(results[i]->data, bytes, (size_t)1 << i);
        oph_tensor_free(results[i]);
    }
    ck_assert_int_eq(count_regions(getpid()), 0);
}

TEST(blocks_never_overlap_and_trimming_spares_the_live_ones)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_tensor *live[200] = {0};
    uint64_t seed = 3;
    for (int round = 0; round < 20000; round++) {
        size_t at = test_random(&seed) % COUNT(live);
        for (int64_t i = 0; live[at] && i < live[at]->shape[0]; i += 61)
            REQUIRE(((uint8_t *)live[at]->data)[i] == at + 1, "round %d found a spoilt block",
                    round);
        oph_tensor_free(live[at]);
        int64_t size = (int64_t)(test_random(&seed) % (UINT64_C(1) << test_random(&seed) % 19));
        REQUIRE_OK(oph_tensor_new(connection, OPH_UINT8, 1, &size, &live[at], &err));
        memset(live[at]->data, (int)at + 1, (size_t)size);
        if (round % 500 == 0)
            oph_trim(connection);
    }
    for (size_t i = 0; i < COUNT(live); i++)
        oph_tensor_free(live[i]);
}

TEST(calls_of_varied_sizes_leave_memory_level)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *reverse = test_bind(connection, "reverse");
    static uint8_t bytes[1 << 16];
    uint64_t seed = 5;
    for (int i = 0; i < 30000; i++) {
        uint64_t size = test_random(&seed) % (UINT64_C(1) << test_random(&seed) % 17);
        oph_tensor_free(reversed(reverse, bytes, (int64_t)size));
    }
    /* Two blocks of each size come to under 1 MiB; with no reuse it would be over 200. */
    ck_assert_int_lt(shared_kib(), 2048);
    ck_assert_int_eq(count_regions(getpid()), 1);
}

TEST(unused_memory_goes_back_in_both_processes)
{
    oph_connection *connection = test_connect_private(TEST_OPS);
    oph_op *reverse = test_bind(connection, "reverse");
    int64_t worker = test_result(test_bind(connection, "pid"), 0);
    test_shared(connection, OPH_UINT8, SHAPE(1)); /* keeps the first region */
    static uint8_t bytes[40 << 20] = {1};
    for (int round = 0; round < 2; round++) {
        oph_tensor *large = reversed(reverse, bytes, sizeof bytes);
        ck_assert_int_eq(((uint8_t *)large->data)[sizeof bytes - 1], 1);
        oph_tensor_free(large);
        oph_tensor_free(reversed(reverse, bytes, 8 << 20));
        ck_assert_int_gt(shared_kib(), 40 << 10);
        ck_assert_int_eq(count_regions(worker), 3);
        if (round)
            oph_trim(connection);
        while (!round && shared_kib() > 1024) { /* small calls are enough to notice the time */
            oph_tensor_free(reversed(reverse, bytes, 1000));
            usleep(100000);
        }
        ck_assert_int_le(shared_kib(), 1024);
        WAIT_UNTIL(count_regions(worker) == 1);
    }
}
