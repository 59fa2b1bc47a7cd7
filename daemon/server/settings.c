/* ophostd's flags, and the folders that it uses when none is given. */
#include "daemon/builder/contract.h"
#include "daemon/device/machine.h"
#include "protocol/address.h"
#include "protocol/lane.h"
#include "protocol/usage/usage.h"
#include "server.h"

#include <getopt.h>
#include <math.h>

#define HELP_COLUMN 25

struct oph_settings oph_settings = {.timeout_s = 60,
                                    .build_s = OPH_DEFAULT_BUILD_SECONDS,
                                    .load_s = 60,
                                    .drain_s = 10,
                                    .rescan_s = 2,
                                    .max_connections = 4096,
                                    .max_lanes = OPH_MAX_LANES,
                                    .max_workers = 4096,
                                    .max_threads = 4096,
                                    .cache_bytes = OPH_DEFAULT_CACHE_LIMIT_BYTES,
                                    .build_memory_bytes = OPH_DEFAULT_BUILD_MEMORY_BYTES};

enum kind {
    SWITCH,
    FOLDER,
    ROOT,
    WORD,
    COUNT,
    QUOTA,
    SECONDS,
    MEBIBYTES,
    TEXT,
    COMPLETION,
    MANUAL,
    HELP
};

static const struct flag {
    const char *name;
    enum kind kind;
    void *value;
    const char *form, *help; /* of its value, or NULL; NULL for a flag that is not shown */
} flags[] = {
    {"--address", FOLDER, oph_settings.address, "DIR",
     "default: $OPHOST_ADDRESS, else $XDG_RUNTIME_DIR/ophost, else /run/ophost"},
    {"--plugins", ROOT, &oph_settings.roots, "PATH",
     "a plugin, or a folder of them, to serve and watch; may be repeated"},
    {"--state", FOLDER, oph_settings.state, "DIR",
     "where loaded plugins and last good versions are kept"},
    {"--threads", COUNT, &oph_settings.threads, "N",
     "threads in each worker (default: the CPUs that may be used)"},
    {"--strict", SWITCH, &oph_settings.strict, NULL, "not ready until every plugin has loaded"},
    {"--read-only", SWITCH, &oph_settings.read_only, NULL,
     "refuse load, unload, rollback and define"},
    {"--group", WORD, &oph_settings.group, "NAME", "let this group's members connect too"},
    {"--sandbox", WORD, &oph_settings.sandbox, "MODE",
     "on, required or off (default: $OPHOST_SANDBOX, else on)"},
    {"--timeout", SECONDS, &oph_settings.timeout_s, "S",
     "the deadline of a call that gives none; inf for none (default: 60)"},
    {"--load-timeout", SECONDS, &oph_settings.load_s, "S",
     "for a worker to load a library (default: 60)"},
    {"--build-timeout", SECONDS, &oph_settings.build_s, "S", "for one build (default: 300)"},
    {"--drain-timeout", SECONDS, &oph_settings.drain_s, "S",
     "for running calls after SIGTERM (default: 10)"},
    {"--rescan", SECONDS, &oph_settings.rescan_s, "S",
     "between looks at plugins whose changes send no event (default: 2)"},
    {"--worker-memory", MEBIBYTES, &oph_settings.worker_memory_bytes, "MIB",
     "private memory of a worker (default: half of what there is)"},
    {"--build-memory", MEBIBYTES, &oph_settings.build_memory_bytes, "MIB",
     "address space of a compiler (default: 4096)"},
    {"--cache-size", MEBIBYTES, &oph_settings.cache_bytes, "MIB",
     "what the cache is cut down to (default: 2048)"},
    {"--metrics", WORD, &oph_settings.metrics, "HOST:PORT", "serve /metrics and /ready over HTTP"},
    {"--no-stats", SWITCH, &oph_settings.no_stats, NULL, "do not count calls"},
    {"--log-json", SWITCH, &oph_settings.logs_json, NULL, "log each event as a JSON object"},
    {"--max-connections", QUOTA, &oph_settings.max_connections, "N", "at once (default: 4096)"},
    {"--gateway-calls", COUNT, &oph_settings.gateway_calls, "N",
     "that run at once through nanomsg (default: 16)"},
    {"--max-workers", QUOTA, &oph_settings.max_workers, "N", "at once (default: 4096)"},
    {"--max-lanes", QUOTA, &oph_settings.max_lanes, "N", "of one connection (default: 1024)"},
    {"--max-shared-memory", MEBIBYTES, &oph_settings.max_shared_bytes, "MIB",
     "of one connection (default: no limit)"},
    {"--max-private-memory", MEBIBYTES, &oph_settings.max_private_bytes, "MIB",
     "of one connection's workers together (default: no limit)"},
    {"--max-threads", QUOTA, &oph_settings.max_threads, "N",
     "in one worker, with those that its op starts (default: 4096)"},
    {"--max-builds", QUOTA, &oph_settings.max_builds, "N",
     "at once (default: the CPUs, and at least 2)"},
    {"--max-warm-ups", QUOTA, &oph_settings.max_warm_ups, "N",
     "at once, in a reload (default: the CPUs, and at least 2)"},
    /* libophost's own: the listening socket is at OPH_PARENT_FD. */
    {"--private", SWITCH, &oph_settings.is_private, NULL, NULL},
    {"--completion", COMPLETION, NULL, "SHELL",
     "print the completion script for bash, zsh or fish"},
    {"--manual", MANUAL, NULL, NULL, "print the man page"},
    {"--version", TEXT, "ophostd " OPH_RELEASE "\n", NULL, "print the release"},
    {"--help", HELP, NULL, NULL, "print this help"}};

static void print_help(const struct oph_usage *usage)
{
    puts("Usage: ophostd [OPTION]...\nServes ops in the foreground, and logs to stderr.\n");
    OPH_EACH_OPTION (option, usage)
        printf("  %s %-*s%s\n", option->name, HELP_COLUMN - (int)strlen(option->name),
               option->value ?: "", option->help);
}

static oph_status print_usage(enum kind kind, const char *shell, oph_error *err)
{
    static const struct oph_usage_choices choices[] = {
        {"--sandbox", "on required off"}, {"--completion", "bash zsh fish"}, {0}};
    struct oph_usage_option options[OPH_COUNT(flags)];
    struct oph_usage usage = {
        "ophostd",
        "host tensor ops in worker processes",
        "Builds and watches plugins, and runs their ops in sandboxed workers, for clients that\n"
        "connect through its address folder. It stays in the foreground, and logs to standard "
        "error.\n\n"
        "On SIGTERM or SIGINT it lets started calls finish, and exits with 0. It exits with 2 for\n"
        "wrong usage, and with 1 when it cannot start. $OPHOST_CACHE moves the cache of builds.",
        "ophost",
        .options = options,
        .choices = choices};
    for (const struct flag *flag = flags; flag < flags + OPH_COUNT(flags); flag++)
        if (flag->help)
            options[usage.n_options++] =
                (struct oph_usage_option){0, 0, flag->name, flag->form, flag->help};
    if (kind == COMPLETION)
        return oph_usage_print_completion(&usage, shell, stdout, err);
    if (kind == MANUAL)
        oph_usage_print_manual(&usage, stdout);
    else
        print_help(&usage);
    return OPH_OK;
}

__attribute__((noreturn)) static void wrong_usage(void)
{
    fputs("Try 'ophostd --help'.\n", stderr);
    exit(2);
}

static double parse_number(const struct flag *flag, const char *text, double most)
{
    char *end;
    double value = strtod(text, &end);
    bool whole = flag->kind != SECONDS;
    if (end != text && !*end && value > 0 && value <= most && (!whole || value == floor(value)))
        return value;
    fprintf(stderr, "ophostd: %s got \"%s\", expected ", flag->name, text);
    if (whole)
        fprintf(stderr, "a whole number%s from 1 to %.0f\n",
                flag->kind == MEBIBYTES ? " of MiB" : "", most);
    else
        fputs("seconds above 0\n", stderr);
    wrong_usage();
}

static oph_status take_flag(const struct flag *flag, const char *text, oph_error *err)
{
    char path[PATH_MAX];
    switch (flag->kind) {
    case SWITCH:
        *(bool *)flag->value = true;
        break;
    case FOLDER:
        return oph_path_absolute(flag->value, text, err);
    case ROOT:
        OPH_TRY(oph_path_absolute(path, text, err));
        oph_append(flag->value, path);
        break;
    case WORD:
        *(const char **)flag->value = text;
        break;
    case COUNT:
        *(int *)flag->value = (int)parse_number(flag, text, OPH_MAX_THREADS);
        break;
    case QUOTA:
        *(int *)flag->value = (int)parse_number(flag, text, 1 << 20);
        break;
    case SECONDS:
        *(double *)flag->value = parse_number(flag, text, INFINITY);
        break;
    case MEBIBYTES:
        *(uint64_t *)flag->value = (uint64_t)parse_number(flag, text, 1 << 30) * OPH_MIB;
        break;
    case TEXT:
        fputs(flag->value, stdout);
        exit(0);
    case COMPLETION:
    case MANUAL:
    case HELP:
        OPH_TRY(print_usage(flag->kind, text, err));
        exit(0);
    }
    return OPH_OK;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* $VARIABLE/ophost, or else ~/IN_HOME/ophost. */
static oph_status user_folder(char out_path[PATH_MAX], const char *name, const char *in_home,
                              oph_error *err)
{
    char home[PATH_MAX];
    if (!variable(name) && uv_os_homedir(home, &(size_t){sizeof home}) != 0)
        return oph_error_set(err, OPH_NOT_FOUND, "there is no home folder; set $%s", name);
    OPH_AUTO_FREE char *path = variable(name) ? oph_format("%s/ophost", variable(name))
                                              : oph_format("%s/%s/ophost", home, in_home);
    return oph_path_absolute(out_path, path, err);
}

static oph_status choose_address_and_state(struct oph_settings *settings, oph_error *err)
{
    if (!settings->address[0] && variable("OPHOST_ADDRESS"))
        OPH_TRY(oph_path_absolute(settings->address, variable("OPHOST_ADDRESS"), err));
    if (!settings->address[0] && !oph_user_address(settings->address))
        stpcpy(settings->address, OPH_SYSTEM_ADDRESS);
    if (settings->state[0])
        return OPH_OK;
    char parent[PATH_MAX], tag[OPH_TAG_SIZE];
    OPH_TRY(user_folder(parent, "XDG_STATE_HOME", ".local/state", err));
    oph_tag(settings->address, tag);
    return oph_path_join(settings->state, parent, tag, err);
}

/* A pool that is too large by itself would have its worker killed in the first parallel loop. */
static void choose_threads(struct oph_settings *settings)
{
    if (settings->threads >= settings->max_threads) {
        fprintf(stderr,
                "ophostd: --threads %d leaves no room under --max-threads %d for a worker's other "
                "threads\n",
                settings->threads, settings->max_threads);
        wrong_usage();
    }
    int most = OPH_MIN(OPH_MAX(settings->max_threads / 2, 1), OPH_MAX_THREADS);
    settings->threads = settings->threads ?: OPH_MIN(oph_machine_cpus(""), most);
}

static oph_status choose_defaults(struct oph_settings *settings, oph_error *err)
{
    choose_threads(settings);
    settings->worker_memory_bytes =
        settings->worker_memory_bytes ?: oph_machine_memory_bytes("") / 2;
    settings->max_shared_bytes = settings->max_shared_bytes ?: OPH_NO_QUOTA;
    settings->max_private_bytes = settings->max_private_bytes ?: OPH_NO_QUOTA;
    settings->max_builds = settings->max_builds ?: OPH_MAX(oph_machine_cpus(""), 2);
    settings->max_warm_ups = settings->max_warm_ups ?: OPH_MAX(oph_machine_cpus(""), 2);
    OPH_TRY(oph_find_prefix(settings->prefix, OPH_WORKER_PATH, err));
    OPH_TRY(variable("OPHOST_CACHE")
                ? oph_path_absolute(settings->cache, variable("OPHOST_CACHE"), err)
                : user_folder(settings->cache, "XDG_CACHE_HOME", ".cache", err));
    return settings->is_private ? OPH_OK : choose_address_and_state(settings, err);
}

oph_status oph_settings_parse(int argc, char **argv, oph_error *err)
{
    struct option options[OPH_COUNT(flags) + 1] = {0};
    for (size_t i = 0; i < OPH_COUNT(flags); i++) {
        options[i].name = flags[i].name + strlen("--");
        options[i].has_arg = flags[i].form != NULL;
        options[i].val = (int)i + 1;
    }
    for (int found; (found = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (found == '?')
            wrong_usage();
        OPH_TRY(take_flag(&flags[found - 1], optarg ?: "", err));
    }
    if (optind < argc) {
        fprintf(stderr, "ophostd: unexpected \"%s\"; plugins go after --plugins\n", argv[optind]);
        wrong_usage();
    }
    return choose_defaults(&oph_settings, err);
}
