/* Serves ONNX Runtime from the connection's regions, whose blocks are reused as an arena's are. */
#include "allocator.h"

#include "protocol/lane.h"

#include <search.h>

#define ALIGNMENT ((size_t)64)
/* ONNX Runtime's own allocator also leaves room, since some of its loops read past the end. */
#define OVERRUN_BYTES ((size_t)64)

/* The live blocks, as a tree of tensors. A header before each would be within an op's reach. */
static void *blocks;
static OrtMemoryInfo *cpu_memory;
static _Thread_local const OrtAllocator *last_asked;

static int compare_data(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t)((const oph_tensor *)a)->data,
              right = (uintptr_t)((const oph_tensor *)b)->data;
    return (left > right) - (left < right);
}

/* ONNX Runtime asks this way for weights, which no op is to reach. */
static void *take_private(OrtAllocator *allocator, size_t size_bytes)
{
    last_asked = allocator;
    return size_bytes && size_bytes < PTRDIFF_MAX
               ? aligned_alloc(ALIGNMENT, oph_round_up(size_bytes + OVERRUN_BYTES, ALIGNMENT))
               : NULL;
}

static void *take_shared(struct oph_ort_client *client, size_t size_bytes)
{
    oph_connection *connection = oph_ort_client_hold_if_open(client);
    if (!connection)
        return NULL;
    oph_tensor *block;
    int64_t extent = (int64_t)(size_bytes + OVERRUN_BYTES);
    oph_status status = oph_tensor_new(connection, OPH_UINT8, 1, &extent, &block, NULL);
    oph_ort_client_release(client);
    if (status != OPH_OK)
        return NULL;
    oph_ort_lock();
    bool is_listed = tsearch(block, &blocks, compare_data);
    oph_ort_unlock();
    if (is_listed)
        return block->data;
    oph_tensor_free(block);
    return NULL;
}

/* Private memory does for what rides in the lane, past the quota, and while no node is loaded. */
static void *take(OrtAllocator *allocator, size_t size_bytes)
{
    void *data = size_bytes > OPH_INLINE_BYTES && size_bytes < PTRDIFF_MAX
                     ? take_shared((struct oph_ort_client *)allocator, size_bytes)
                     : NULL;
    return data ?: take_private(allocator, size_bytes);
}

static void give(OrtAllocator *allocator, void *data)
{
    (void)allocator;
    oph_tensor wanted = {.data = data};
    oph_ort_lock();
    oph_tensor **found = tfind(&wanted, &blocks, compare_data), *block = found ? *found : NULL;
    if (block)
        tdelete(block, &blocks, compare_data);
    oph_ort_unlock();
    if (block)
        oph_tensor_free(block);
    else
        free(data);
}

static const OrtMemoryInfo *describe(const OrtAllocator *allocator)
{
    (void)allocator;
    return cpu_memory;
}

static oph_status prepare(struct oph_ort_client *client, oph_error *err)
{
    OrtMemoryInfo *memory;
    OPH_ORT_TRY(CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory), err);
    oph_ort_lock();
    if (!cpu_memory)
        cpu_memory = oph_steal(&memory);
    if (!client->allocator.version)
        client->allocator =
            (OrtAllocator){OPH_ORT_VERSION, take, give, describe, .Reserve = take_private};
    oph_ort_unlock();
    oph_ort->ReleaseMemoryInfo(memory);
    return OPH_OK;
}

static oph_status replace_allocator(OrtEnv *env, OrtAllocator *allocator, oph_error *err)
{
    oph_ort_succeeds(oph_ort->UnregisterAllocator(env, cpu_memory)); /* if there is one */
    OPH_ORT_TRY(RegisterAllocator(env, allocator), err);
    return OPH_OK;
}

oph_status oph_ort_allocator_install(struct oph_ort_client *client, OrtSessionOptions *options,
                                     oph_error *err)
{
    OPH_TRY(prepare(client, err));
    OPH_ORT_TRY(AddSessionConfigEntry(options, "session.use_env_allocators", "1"), err);
    OPH_ORT_TRY(
        AddSessionConfigEntry(options, "session.use_device_allocator_for_initializers", "1"), err);
    /* A process has one environment, so this is the caller's. */
    OrtEnv *env;
    OPH_ORT_TRY(CreateEnv(ORT_LOGGING_LEVEL_WARNING, "ophost", &env), err);
    oph_status status = replace_allocator(env, &client->allocator, err);
    oph_ort->ReleaseEnv(env);
    return status;
}

oph_status oph_ort_allocator_check(const struct oph_ort_client *client, const OrtKernelInfo *info,
                                   oph_error *err)
{
    OrtAllocator *wrapper;
    OPH_ORT_TRY(KernelInfoGetAllocator(info, OrtMemTypeDefault, &wrapper), err);
    last_asked = NULL;
    wrapper->Free(wrapper, wrapper->Alloc(wrapper, 1));
    oph_ort->ReleaseAllocator(wrapper);
    return last_asked == &client->allocator
               ? OPH_OK
               : oph_refuse(err, "shared memory was asked for, but the session has another "
                                 "allocator: create the environment first, then the options, and "
                                 "then the session before any other options that ask for it");
}
