/* The stand-in's streams are asynchronous, and ordered as the real driver's are. */
#include "support.h"

#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#define LEGACY ((oph_cu_stream)OPH_CU_STREAM_LEGACY)
#define PER_THREAD ((oph_cu_stream)OPH_CU_STREAM_PER_THREAD)

static sem_t gate;

static void wait_at_gate(void *unused)
{
    (void)unused;
    sem_wait(&gate);
}

/* The stream does nothing more until the gate is posted. */
static void hold(oph_cu_stream stream)
{
    sem_init(&gate, 0, 0);
    OK(cuLaunchHostFunc(stream, wait_at_gate, NULL));
}

static uint64_t read_clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

TEST(copies_complete_later_and_uploads_take_a_snapshot)
{
    use_device(0);
    oph_cu_stream stream = new_stream(OPH_CU_STREAM_NON_BLOCKING);
    oph_cu_pointer words = new_memory(16);
    uint32_t source = 7, result = 0;
    hold(stream);
    OK(cuMemcpyHtoDAsync_v2(words, &source, 4, stream));
    source = 8;
    OK(cuMemcpyDtoDAsync_v2(words + 8, words, 8, stream));
    OK(cuMemcpyDtoHAsync_v2(&result, words + 8, 4, stream));
    GIVES(cuStreamQuery(stream), CU_NOT_READY);
    REQUIRE(result == 0, "the download did not wait its turn");
    sem_post(&gate);
    OK(cuStreamSynchronize(stream));
    REQUIRE(result == 7, "got %u after the source became %u", result, source);
    uint64_t counts[STANDIN_COUNTS];
    standin_counts(counts);
    REQUIRE(!memcmp(counts, (uint64_t[]){4, 4, 8, 0}, sizeof counts), "wrong counts");
}

TEST_EACH(only_the_legacy_and_blocking_streams_wait_for_each_other, 25)
{
    enum {
        IS_LEGACY,
        IS_PER_THREAD,
        IS_BLOCKING,
        IS_ALSO_BLOCKING,
        IS_FREE
    };
    use_device(0);
    oph_cu_stream streams[] = {LEGACY, PER_THREAD, new_stream(0), new_stream(0), new_stream(1)};
    int first = _i / 5, second = _i % 5;
    bool waits = first == second || ((first == IS_LEGACY || second == IS_LEGACY) &&
                                     first != IS_FREE && second != IS_FREE);
    oph_cu_event event;
    OK(cuEventCreate(&event, OPH_CU_EVENT_NO_TIMING));
    hold(streams[first]);
    OK(cuEventRecord(event, streams[second]));
    if (waits) {
        usleep(20000); /* nothing announces that something did not happen */
        GIVES(cuEventQuery(event), CU_NOT_READY);
        sem_post(&gate);
    }
    OK(cuEventSynchronize(event));
}

TEST(an_event_orders_streams_even_when_both_are_destroyed)
{
    use_device(0);
    oph_cu_stream first = new_stream(1), second = new_stream(1);
    oph_cu_pointer word = new_memory(4);
    oph_cu_event event;
    OK(cuEventCreate(&event, 0));
    hold(first);
    OK(cuMemsetD32Async(word, 1, 1, first));
    OK(cuEventRecord(event, first));
    OK(cuStreamWaitEvent(second, event, 0));
    OK(cuMemsetD32Async(word, 2, 1, second));
    OK(cuEventDestroy_v2(event));
    OK(cuStreamDestroy_v2(first));
    OK(cuStreamDestroy_v2(second));
    GIVES(cuStreamQuery(first), CU_INVALID_HANDLE);
    usleep(20000); /* time for the second to go wrongly first */
    sem_post(&gate);
    REQUIRE(read_word(word) == 2, "the second stream did not wait");
}

static void *count_on_own_stream(void *unused)
{
    use_device(0);
    oph_cu_function add;
    OK(load_kernel("red.global.add.u32 [%a], 1;", &add));
    oph_cu_pointer word = new_memory(4);
    OK(cuMemsetD8Async(word, 0, 4, PER_THREAD));
    for (int i = 0; i < 100; i++)
        OK(launch(add, 33, 0, PER_THREAD, word));
    uint32_t total;
    OK(cuMemcpyDtoHAsync_v2(&total, word, 4, PER_THREAD));
    OK(cuStreamSynchronize(PER_THREAD));
    REQUIRE(total == 3300, "counted %u", total);
    return unused;
}

TEST(each_thread_has_its_own_default_stream)
{
    use_device(0);
    hold(PER_THREAD);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_create(&threads[i], NULL, count_on_own_stream, NULL);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    GIVES(cuStreamQuery(PER_THREAD), CU_NOT_READY);
}

TEST(the_delay_applies_to_each_operation_and_uses_no_cpu)
{
    setenv("STANDIN_DELAY_US", "100000", 1);
    use_device(0);
    oph_cu_pointer word = new_memory(4);
    uint64_t start_us = read_clock_us(CLOCK_MONOTONIC);
    uint64_t cpu_us = read_clock_us(CLOCK_PROCESS_CPUTIME_ID);
    OK(cuMemsetD8Async(word, 1, 4, NULL));
    OK(cuMemsetD8Async(word, 2, 4, NULL));
    OK(cuStreamSynchronize(NULL));
    REQUIRE(read_clock_us(CLOCK_MONOTONIC) - start_us >= 200000, "it came early");
    usleep(200000);
    REQUIRE(read_clock_us(CLOCK_PROCESS_CPUTIME_ID) - cpu_us < 100000, "something spins");
}

TEST(a_capture_runs_nothing_and_forbids_waiting)
{
    use_device(0);
    oph_cu_stream stream = new_stream(0);
    oph_cu_pointer word = new_memory(4);
    struct CUgraph_st *graph;
    unsigned status;
    OK(cuMemsetD32Async(word, 1, 1, stream));
    GIVES(cuStreamBeginCapture_v2(LEGACY, 0), CU_STREAM_CAPTURE_UNSUPPORTED);
    OK(cuStreamBeginCapture_v2(stream, 0));
    OK(cuMemsetD32Async(word, 2, 1, stream));
    GIVES(cuStreamIsCapturing(NULL, &status), CU_STREAM_CAPTURE_IMPLICIT);
    REQUIRE(!cuStreamIsCapturing(stream, &status) && status == 1, "status %u", status);
    OK(cuStreamEndCapture(stream, &graph));
    REQUIRE(read_word(word) == 1, "captured work ran");

    stream = new_stream(OPH_CU_STREAM_NON_BLOCKING);
    OK(cuStreamBeginCapture_v2(stream, 2));
    REQUIRE(!cuStreamIsCapturing(NULL, &status) && status == 0, "status %u", status);
    GIVES(cuStreamSynchronize(stream), CU_STREAM_CAPTURE_UNSUPPORTED);
    GIVES(cuStreamEndCapture(stream, &graph), CU_STREAM_CAPTURE_INVALIDATED);
    OK(cuStreamBeginCapture_v2(stream, 0));
    GIVES(cuMemAlloc_v2(&word, 4), CU_STREAM_CAPTURE_UNSUPPORTED);
}

/* The test's process exits with the kernel still running. */
TEST(an_endless_kernel_holds_up_only_its_stream)
{
    use_device(0);
    oph_cu_function spin;
    OK(load_kernel("st.global.u32 [%a], 5; again: bra again;", &spin));
    oph_cu_stream stream = new_stream(OPH_CU_STREAM_NON_BLOCKING);
    oph_cu_pointer word = new_memory(4);
    OK(launch(spin, 1, 0, stream, word));
    oph_cu_function await;
    OK(load_kernel(
        "again: ld.volatile.global.u32 %r0, [%a]; setp.ne.u32 %p, %r0, 5; @%p bra again;", &await));
    OK(launch(await, 1, 0, NULL, word));
    OK(cuStreamSynchronize(NULL));
    GIVES(cuStreamQuery(stream), CU_NOT_READY);
}
