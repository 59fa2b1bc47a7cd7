/* Picks a path for this CPU, once. */
#include "path.h"

static const struct oph_path *chosen;

const struct oph_path *oph_path_within(const char *widest)
{
    bool only_portable = strcmp(widest, "portable") == 0, up_to_avx2 = strcmp(widest, "avx2") == 0;
    if (*widest && !only_portable && !up_to_avx2 && strcmp(widest, "avx512") != 0)
        fputs("OPHOST_VECTORS is ignored: expected portable, avx2 or avx512\n", stderr);
#ifdef __x86_64__
    __builtin_cpu_init();
    if (!only_portable && !up_to_avx2 && __builtin_cpu_supports("avx512f"))
        return &oph_path_avx512;
    /* Every CPU with these two also has F16C. */
    if (!only_portable && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &oph_path_avx2;
#endif
    return &oph_path_portable;
}

__attribute__((constructor)) static void choose(void)
{
    chosen = oph_path_within(getenv("OPHOST_VECTORS") ?: "");
}

const struct oph_path *oph_path_choose(void)
{
    return chosen;
}
