/* The bundled ops take the widest path that the kernel says this CPU has, up to a limit. */
#include "path.h"
#include "support/test.h"

TEST(the_widest_path_within_the_limit_is_chosen)
{
    const struct oph_path *up_to_avx2 = &oph_path_portable, *widest = &oph_path_portable;
#ifdef __x86_64__
    const char *cpu = test_read("/proc/cpuinfo", NULL);
    if (strstr(cpu, " avx2 ") && strstr(cpu, " fma "))
        widest = up_to_avx2 = &oph_path_avx2;
    if (strstr(cpu, " avx512f "))
        widest = &oph_path_avx512;
#endif
    ck_assert_ptr_eq(oph_path_choose(), widest);
    ck_assert_ptr_eq(oph_path_within("avx512"), widest);
    ck_assert_ptr_eq(oph_path_within("avx2"), up_to_avx2);
    ck_assert_ptr_eq(oph_path_within("portable"), &oph_path_portable);
}

TEST(an_unknown_limit_is_reported_and_ignored)
{
    REQUIRE(freopen("log", "w", stderr), "no log");
    ck_assert_ptr_eq(oph_path_within("sse"), oph_path_within(""));
    fflush(stderr);
    ck_assert_str_eq(test_read("log", NULL),
                     "OPHOST_VECTORS is ignored: expected portable, avx2 or avx512\n");
}
