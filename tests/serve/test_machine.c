/* Reads CPU and memory limits from cgroup files that are laid out as the kernel's are. */
#include "daemon/device/machine.h"
#include "support/test.h"

#include <sched.h>

static int cpus_in_mask(void)
{
    cpu_set_t set;
    ck_assert_int_eq(sched_getaffinity(0, sizeof set, &set), 0);
    return CPU_COUNT(&set);
}

TEST(version_2_limits_count_at_any_level)
{
    test_write("proc/self/cgroup", "0::/pod/box\n");
    test_write("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
    test_write("sys/fs/cgroup/pod/box/memory.max", "max\n");
    ck_assert_int_eq(oph_machine_cpus("."), cpus_in_mask());
    ck_assert_uint_eq(oph_machine_memory_bytes("."),
                      (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize());

    test_write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
    test_write("sys/fs/cgroup/pod/box/memory.max", "9000000\n");
    test_write("sys/fs/cgroup/memory.max", "8000000\n");
    ck_assert_int_eq(oph_machine_cpus("."), 1);
    ck_assert_uint_eq(oph_machine_memory_bytes("."), 8000000);
}

/* In a container the path is the host's, and the limits lie at the top. */
TEST(version_1_limits_count_too)
{
    test_write("proc/self/cgroup",
               "5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n3:memory:/docker/1\n0::/\n");
    test_write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    test_write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    ck_assert_int_eq(oph_machine_cpus("."), cpus_in_mask());
    test_write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "20000\n");
    test_write("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000000\n");
    ck_assert_int_eq(oph_machine_cpus("."), 1);
    ck_assert_uint_eq(oph_machine_memory_bytes("."), 7000000);
}
