/* Reads the affinity mask and the cgroup's limits. */
#include "machine.h"

#include "protocol/files.h"

#include <math.h>
#include <sched.h>

/* Gives 0 for a missing file, and for "max". */
static void read_numbers(const char *folder, const char *name, double out_numbers[2])
{
    char path[PATH_MAX], text[64] = "", *rest;
    FILE *file = oph_path_join(path, folder, name, NULL) == OPH_OK ? fopen(path, "re") : NULL;
    if (file) {
        if (!fgets(text, sizeof text, file))
            text[0] = '\0';
        fclose(file);
    }
    out_numbers[0] = strtod(text, &rest);
    out_numbers[1] = strtod(rest, NULL);
}

static double cpu_limit(const char *folder, bool unified)
{
    double quota[2], period[2];
    read_numbers(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (quota[0] <= 0)
        return 0;
    if (unified)
        return quota[0] / quota[1];
    read_numbers(folder, "cpu.cfs_period_us", period);
    return quota[0] / period[0];
}

static double memory_limit(const char *folder, bool unified)
{
    double limit[2];
    read_numbers(folder, unified ? "memory.max" : "memory.limit_in_bytes", limit);
    return limit[0];
}

static bool lists(char *controllers, const char *wanted)
{
    for (char *name; (name = strsep(&controllers, ","));)
        if (oph_streq(name, wanted))
            return true;
    return false;
}

/* Lowers `least` to the limit of each cgroup that holds us, up to the top one that we can see. */
static double least_limit(const char *root, const char *controller, double least,
                          double (*limit_of)(const char *folder, bool unified))
{
    char folder[PATH_MAX], line[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
    FILE *file = fopen(folder, "re");
    while (file && fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *path = strsep(&rest, "\n");
        bool unified = path && !*controllers;
        if (!path || !(unified || lists(controllers, controller)))
            continue;
        size_t top = (size_t)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s", root,
                                      unified ? "." : controller);
        snprintf(folder + top, sizeof folder - top, "%s/", path);
        for (char *slash; (slash = strrchr(folder + top, '/'));) {
            *slash = '\0';
            double limit = limit_of(folder, unified);
            least = limit > 0 ? OPH_MIN(least, limit) : least;
        }
    }
    if (file)
        fclose(file);
    return least;
}

int oph_machine_cpus(const char *root)
{
    cpu_set_t set;
    double cpus = sched_getaffinity(0, sizeof set, &set) == 0
                      ? CPU_COUNT(&set)
                      : (double)sysconf(_SC_NPROCESSORS_ONLN);
    /* Rounded down, since a pool that is throttled stalls whole calls. */
    return (int)fmax(least_limit(root, "cpu", cpus, cpu_limit), 1);
}

uint64_t oph_machine_memory_bytes(const char *root)
{
    double physical = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (uint64_t)least_limit(root, "memory", physical, memory_limit);
}
