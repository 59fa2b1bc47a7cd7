/* The stand-in refuses what the real driver refuses, and a kernel's fault poisons its context. */
#include "support.h"

#include <fcntl.h>

static const struct {
    const char *body;
    oph_cu_result fault;
} accesses[] = {
    {"st.global.u32 [%a+96], 1;", 0},
    {"st.global.u32 [%a+100], 1;", CU_ILLEGAL_ADDRESS},
    {"ld.global.v2.u32 {%r0, %r1}, [%a+96];", CU_ILLEGAL_ADDRESS},
    {"ld.u8 %r0, [%a+-1];", CU_ILLEGAL_ADDRESS},
    {"atom.global.add.u32 %r0, [0], 1;", CU_ILLEGAL_ADDRESS},
    {"ld.global.u32 %r0, [%a+2];", CU_MISALIGNED_ADDRESS},
    {"ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%a+8];", CU_MISALIGNED_ADDRESS},
    {"st.shared.u32 [dynamic+60], 1;", 0},
    {"st.shared.u32 [dynamic+64], 1;", CU_ILLEGAL_ADDRESS},
    {".local .b32 own[2]; st.local.u32 [own+8], 1;", CU_ILLEGAL_ADDRESS},
    {"ld.param.u32 %r0, [p+8];", CU_ILLEGAL_ADDRESS},
    {"trap;", CU_LAUNCH_FAILED},
};

TEST_EACH(a_fault_is_late_and_sticky, COUNT(accesses))
{
    oph_cu_result fault = accesses[_i].fault;
    oph_cu_function function;
    oph_cu_pointer more;
    use_device(0);
    OK(load_kernel(accesses[_i].body, &function));
    OK(launch(function, 1, 64, NULL, new_memory(100)));
    GIVES(cuStreamSynchronize(NULL), fault);
    GIVES(cuCtxSynchronize(), fault);
    GIVES(cuMemAlloc_v2(&more, 4), fault);
    use_device(1);
    OK(cuCtxSynchronize());
}

TEST_EACH(a_kernel_cannot_use_the_hosts_or_another_devices_memory, 2)
{
    static uint32_t on_host;
    use_device(1);
    oph_cu_pointer foreign = _i ? new_memory(4) : (uintptr_t)&on_host;
    use_device(0);
    oph_cu_function function;
    OK(load_kernel("st.u32 [%a], 1;", &function));
    OK(launch(function, 1, 0, NULL, foreign));
    GIVES(cuCtxSynchronize(), CU_ILLEGAL_ADDRESS);
}

TEST(launches_have_limits)
{
    use_device(0);
    oph_cu_function function;
    OK(load_kernel(".shared .b8 fixed[1024]; st.shared.u8 [fixed], 0;", &function));
    OK(launch(function, 1024, 47 << 10, NULL, 0));
    GIVES(launch(function, 1025, 0, NULL, 0), CU_INVALID_VALUE);
    GIVES(launch(function, 0, 0, NULL, 0), CU_INVALID_VALUE);
    GIVES(launch(function, 1, (47 << 10) + 1, NULL, 0), CU_INVALID_VALUE);
    GIVES(cuLaunchKernel(function, 1, 65536, 1, 1, 1, 1, 0, NULL, (void *[]){&function}, NULL),
          CU_INVALID_VALUE);
    GIVES(cuFuncSetAttribute(function, OPH_CU_FUNCTION_MAX_SHARED_BYTES, 163 << 10),
          CU_INVALID_VALUE);
    OK(cuFuncSetAttribute(function, OPH_CU_FUNCTION_MAX_SHARED_BYTES, 162 << 10));
    OK(launch(function, 1, 162 << 10, NULL, 0));
    OK(cuCtxSynchronize());
    use_device(1);
    GIVES(launch(function, 1, 0, NULL, 0), CU_INVALID_HANDLE);
}

TEST_EACH(what_the_interpreter_lacks_fails_the_load_and_is_quoted, 4)
{
    const char *body =
        (const char *[]){"dp4a.u32.u32 %r0, %r1, %r2, %r3;", "prmt.b32.f4e %r0, %r1, %r2, %r3;",
                         "bar.sync 1, 64;", "add.u32 %r0, %r4, 1;"}[_i];
    use_device(0);
    dup2(open("errors", O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDERR_FILENO);
    oph_cu_function function;
    GIVES(load_kernel(body, &function), CU_INVALID_PTX);
    REQUIRE_CONTAINS(test_read("errors", NULL), test_format("%.*s", (int)strlen(body) - 1, body));
}

TEST(calls_need_a_start_and_a_context)
{
    oph_cu_pointer pointer;
    oph_cu_context popped;
    GIVES(cuMemAlloc_v2(&pointer, 4), CU_NOT_INITIALIZED);
    oph_cu_context context = use_device(0);
    REQUIRE(!cuCtxPopCurrent_v2(&popped) && popped == context, "popped another");
    GIVES(cuMemAlloc_v2(&pointer, 4), CU_INVALID_CONTEXT);
    OK(cuCtxPushCurrent_v2(context));
    OK(cuMemAlloc_v2(&pointer, 4));
}

TEST(the_child_of_a_fork_has_no_driver)
{
    use_device(0);
    pid_t child = fork();
    if (!child)
        _exit(cuInit(0) != CU_NOT_INITIALIZED || cuCtxSynchronize() != CU_NOT_INITIALIZED);
    REQUIRE(test_wait(child) == 0, "the child could use it");
}

TEST_EACH(there_may_be_no_device, 2)
{
    setenv(_i ? "STANDIN_DEVICES" : "CUDA_VISIBLE_DEVICES", _i ? "0" : "", 1);
    GIVES(cuInit(0), CU_NO_DEVICE);
}

TEST(visible_devices_are_reordered_and_end_at_a_bad_one)
{
    setenv("STANDIN_DEVICES", "3", 1);
    setenv("CUDA_VISIBLE_DEVICES", "2,0,7,1", 1);
    OK(cuInit(0));
    int count;
    char name[32];
    struct oph_cu_uuid uuids[2];
    REQUIRE(!cuDeviceGetCount(&count) && count == 2, "%d devices", count);
    OK(cuDeviceGetName(name, sizeof name, 0));
    REQUIRE_CONTAINS(name, "GPU 2");
    OK(cuDeviceGetUuid_v2(&uuids[0], 0) ?: cuDeviceGetUuid_v2(&uuids[1], 1));
    REQUIRE(memcmp(&uuids[0], &uuids[1], sizeof *uuids) != 0, "the UUIDs are equal");
    GIVES(cuDeviceGet(&count, 2), CU_INVALID_DEVICE);
}
