/* ophost-bench [PART]...: measures ophost beside its floors and peers, in a folder of its own. */
#include "bench.h"

#include <ftw.h>

static const struct {
    const char *name;
    void (*run)(void);
} parts[] = {{"calls", bench_back_to_back},    {"model", bench_model},
             {"signatures", bench_signatures}, {"contention", bench_contention},
             {"start", bench_start},           {"recovery", bench_recovery},
             {"sandbox", bench_sandbox},       {"opencl", bench_opencl}};

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *about,
                        __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *walk)
{
    remove(path);
    return 0;
}

static size_t find_part(const char *name)
{
    size_t i = 0;
    while (i < OPH_COUNT(parts) && !oph_streq(parts[i].name, name))
        i++;
    INSIST(
        i < OPH_COUNT(parts),
        "usage: ophost-bench [calls|model|signatures|contention|start|recovery|sandbox|opencl]...");
    return i;
}

int main(int argc, char **argv)
{
    unsigned wanted = argc > 1 ? 0 : ~0U;
    for (int i = 1; i < argc; i++)
        wanted |= 1U << find_part(argv[i]);
    char folder[] = "/tmp/ophost-bench-XXXXXX";
    INSIST(mkdtemp(folder) && chdir(folder) == 0, "cannot make a folder to work in");
    setenv("OPHOST_CACHE", "cache", 1);
    use_cpu(-1);
    for (size_t i = 0; i < OPH_COUNT(parts); i++)
        if (wanted >> i & 1)
            parts[i].run();
    return nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0;
}
