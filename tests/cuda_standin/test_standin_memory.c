/* The stand-in's memory: its limits, its mapping rules, and sharing between processes. */
#include "daemon/sandbox/sandbox.h"
#include "support.h"

#include <errno.h>
#include <sys/socket.h>

enum {
    GRAIN = 2 << 20
};

static oph_cu_result create(int device, size_t size_bytes, oph_cu_allocation *out_allocation)
{
    const struct oph_cu_properties properties = {OPH_CU_ALLOCATION_PINNED, OPH_CU_HANDLE_FD,
                                                 .location = {OPH_CU_LOCATION_DEVICE, device}};
    return cuMemCreate(out_allocation, size_bytes, &properties, 0);
}

static oph_cu_pointer map(oph_cu_allocation allocation)
{
    oph_cu_pointer base;
    OK(cuMemAddressReserve(&base, GRAIN, 0, 0, 0));
    OK(cuMemMap(base, GRAIN, 0, allocation, 0));
    OK(cuMemRelease(allocation));
    return base;
}

static void allow(oph_cu_pointer base, int device)
{
    const struct oph_cu_access access = {{OPH_CU_LOCATION_DEVICE, device},
                                         OPH_CU_ACCESS_READ_WRITE};
    OK(cuMemSetAccess(base, GRAIN, &access, 1));
}

TEST(fresh_memory_is_garbage_that_the_host_cannot_read)
{
    use_device(0);
    oph_cu_pointer pointer = new_memory(100), base;
    REQUIRE(read_word(pointer) != 0, "it is zero");
    int ends[2];
    REQUIRE(pipe(ends) == 0, "no pipe");
    REQUIRE(write(ends[1], (void *)(uintptr_t)pointer, 1) < 0 && errno == EFAULT, "it was read");
    size_t size;
    OK(cuMemGetAddressRange_v2(&base, &size, pointer + 99));
    REQUIRE(base == pointer && size == 100, "the range has %zu bytes", size);
    GIVES(cuMemsetD8Async(pointer + 1, 0, 100, NULL), CU_INVALID_VALUE);
    GIVES(cuMemFree_v2(pointer + 1), CU_INVALID_VALUE);
    OK(cuMemFree_v2(pointer));
    GIVES(cuMemFree_v2(pointer), CU_INVALID_VALUE);
}

TEST(memory_counts_until_it_is_released_and_unmapped)
{
    setenv("STANDIN_MEMORY_MIB", "3", 1);
    use_device(0);
    oph_cu_allocation allocation;
    oph_cu_pointer more;
    GIVES(create(0, GRAIN / 2, &allocation), CU_INVALID_VALUE);
    OK(create(0, GRAIN, &allocation));
    oph_cu_pointer base = map(allocation);
    GIVES(cuMemAlloc_v2(&more, GRAIN), CU_OUT_OF_MEMORY);
    OK(create(1, GRAIN, &allocation));
    GIVES(cuMemAddressFree(base, GRAIN), CU_INVALID_VALUE);
    OK(cuMemUnmap(base, GRAIN));
    OK(cuMemAddressFree(base, GRAIN));
    OK(cuMemAlloc_v2(&more, GRAIN));
}

static void wait_for_byte(void *fd)
{
    char byte;
    REQUIRE(read(*(int *)fd, &byte, 1) == 1, "no word came");
}

TEST(a_mapping_needs_access_and_must_outlast_its_work)
{
    use_device(0);
    oph_cu_allocation allocation;
    OK(create(0, GRAIN, &allocation));
    oph_cu_pointer base = map(allocation);
    GIVES(cuMemsetD8Async(base, 0, 4, NULL), CU_INVALID_VALUE);
    allow(base, 0);
    int ends[2];
    REQUIRE(pipe(ends) == 0, "no pipe");
    OK(cuLaunchHostFunc(NULL, wait_for_byte, &ends[0]));
    OK(cuMemsetD8Async(base, 0, 4, NULL));
    OK(cuMemUnmap(base, GRAIN));
    REQUIRE(write(ends[1], "", 1) == 1, "cannot write");
    GIVES(cuCtxSynchronize(), CU_ILLEGAL_ADDRESS);
}

struct parcel {
    struct oph_cu_ipc_handle handle;
    int fd;
};

/* Sends or receives. The child is forked before the driver starts, so it inherits nothing. */
static void pass(int link, struct parcel *parcel, bool is_sender)
{
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&parcel->handle, sizeof parcel->handle},
                             .msg_iovlen = 1,
                             .msg_control = room,
                             .msg_controllen = sizeof room};
    struct cmsghdr *header = (struct cmsghdr *)room;
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &parcel->fd, sizeof(int));
    REQUIRE((is_sender ? sendmsg(link, &message, 0) : recvmsg(link, &message, 0)) > 0, "no parcel");
    memcpy(&parcel->fd, CMSG_DATA(header), sizeof(int));
}

static void write_as_peer(int link, bool sees_the_device)
{
    struct parcel parcel = {0};
    pass(link, &parcel, false);
    setenv("CUDA_VISIBLE_DEVICES", sees_the_device ? "1" : "0", 1);
    use_device(0);
    oph_cu_allocation allocation;
    GIVES(
        cuMemImportFromShareableHandle(&allocation, (void *)(intptr_t)parcel.fd, OPH_CU_HANDLE_FD),
        sees_the_device ? 0 : CU_INVALID_DEVICE);
    if (!sees_the_device)
        return;
    oph_cu_pointer base = map(allocation), opened;
    allow(base, 0);
    OK(cuIpcOpenMemHandle_v2(&opened, parcel.handle, OPH_CU_IPC_LAZY_PEER_ACCESS));
    OK(cuMemsetD32Async(base + GRAIN - 4, 11, 1, NULL));
    OK(cuMemsetD32Async(opened + 4, 12, 1, NULL));
    OK(cuCtxSynchronize());
    OK(cuIpcCloseMemHandle(opened));
}

TEST_EACH(both_kinds_of_memory_reach_a_process_that_sees_their_device, 2)
{
    setenv("STANDIN_IPC_DIR", test_path("."), 1);
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0, "no sockets");
    pid_t child = fork();
    if (!child) {
        write_as_peer(ends[1], _i);
        _exit(0);
    }
    use_device(1);
    struct parcel parcel;
    oph_cu_allocation allocation;
    OK(create(1, GRAIN, &allocation));
    OK(cuMemExportToShareableHandle(&parcel.fd, allocation, OPH_CU_HANDLE_FD, 0));
    oph_cu_pointer base = map(allocation), plain = new_memory(8), opened;
    allow(base, 1);
    GIVES(cuIpcGetMemHandle(&parcel.handle, base), CU_INVALID_VALUE);
    OK(cuIpcGetMemHandle(&parcel.handle, plain + 4));
    GIVES(cuIpcOpenMemHandle_v2(&opened, parcel.handle, 1), CU_INVALID_CONTEXT);
    pass(ends[0], &parcel, true);
    REQUIRE(test_wait(child) == 0, "the peer failed");
    REQUIRE((read_word(base + GRAIN - 4) == 11) == _i, "the mapping is wrong");
    REQUIRE((read_word(plain + 4) == 12) == _i, "the allocation is wrong");
}

/* With a folder for legacy IPC too, which it must do without. */
TEST(kernels_and_mappings_work_in_a_workers_sandbox)
{
    setenv("OPHOST_SANDBOX", "on", 1);
    setenv("STANDIN_IPC_DIR", test_path("."), 1);
    oph_error err;
    const struct oph_rights rights = {OPH_ROLE_WORKER, .file_bytes = 64 << 20};
    REQUIRE(oph_sandbox_enter(&rights, &err) == OPH_OK, "%s", err.message);
    use_device(0);
    oph_cu_allocation made, imported;
    int fd;
    OK(create(0, GRAIN, &made));
    OK(cuMemExportToShareableHandle(&fd, made, OPH_CU_HANDLE_FD, 0));
    OK(cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)fd, OPH_CU_HANDLE_FD));
    oph_cu_pointer first = map(made), second = map(imported), plain = new_memory(4);
    allow(first, 0);
    allow(second, 0);
    oph_cu_function function;
    OK(load_kernel("st.global.u32 [%a], 42;", &function));
    OK(launch(function, 1, 0, new_stream(0), first));
    OK(cuMemcpyDtoD_v2(plain, second, 4));
    REQUIRE(read_word(plain) == 42, "the two mappings differ");
}
