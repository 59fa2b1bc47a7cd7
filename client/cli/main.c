/* ophost, the command line: picks a command, and turns its outcome into an exit status. */
#include "command.h"
#include "protocol/scanner.h"

#include <locale.h>

#define EXIT_USAGE 2
#define MANY SIZE_MAX

#define EVERY_COMMAND (OPH_OPTION_ADDRESS | OPH_OPTION_HELP)
#define USES_OPS (OPH_OPTION_PLUGINS | OPH_OPTION_WAIT | OPH_OPTION_JSON)
#define MODES (OPH_OPTION_PRECISE | OPH_OPTION_DETERMINISTIC)
#define SOURCE_OPTIONS (OPH_OPTION_DEVICE | OPH_OPTION_PRECISE)
#define CALL_OPTIONS                                                                               \
    (OPH_OPTION_IN_DTYPE | OPH_OPTION_LINES | OPH_OPTION_OUT_SHAPE | OPH_OPTION_OUT_DTYPE |        \
     OPH_OPTION_DEVICE | OPH_OPTION_TIMEOUT | OPH_OPTION_FORMATS | MODES)

static oph_command_function print_usage_file;

static const struct command {
    const char *name, *usage;
    oph_command_function *function;
    size_t min_words, max_words;
    unsigned options;
    const char *summary, *details;
} commands[] = {
    {"run", "OP IN.npy... [NAME=VALUE...]", oph_command_run, 1, MANY,
     USES_OPS | CALL_OPTIONS | OPH_OPTION_OUTPUT | OPH_OPTION_SAVE_FAILED,
     "Call an op on .npy files",
     "Give a file for each input, in order, or - to leave an optional one out. NAME=VALUE\n"
     "sets an attribute, and INPUT=FILE names an input. A list takes several files, and a\n"
     "bytes or uint8 input any file. Without -o, a summary of each output is printed. Give\n"
     "-o for each output, with {} in it for a list, and then for each input that the op\n"
     "changes. /dev/stdin and /dev/stdout work as files.\n\n"
     "  ophost run layer_norm x.npy scale.npy epsilon=1e-6 -o y.npy"},
    {"infer", "OP IN... [NAME=VALUE...]", oph_command_infer, 1, MANY, USES_OPS | CALL_OPTIONS,
     "Ask whether an op takes some inputs, and what it would give",
     "The arguments are those of run, but an input may also be a type, with ? for an unknown\n"
     "extent and * for an unknown shape. Exits 1, with the reason, if the op refuses them.\n\n"
     "  ophost infer softmax 'float32[?, 8]'"},
    {"bench", "OP IN... [NAME=VALUE...]", oph_command_bench, 1, MANY,
     USES_OPS | CALL_OPTIONS | OPH_OPTION_SECONDS | OPH_OPTION_AGAINST | OPH_OPTION_COPY,
     "Time an op, or compare two versions of it",
     "The arguments are those of run, but an input may also be a type, which is filled with\n"
     "random values. Inputs lie in shared memory, unless --copy is given.\n\n"
     "  ophost bench softmax 'float32[64, 1024]'"},
    {"replay", "FILE", oph_command_replay, 1, 1,
     OPH_OPTION_GDB | OPH_OPTION_DEVICE | OPH_OPTION_TIMEOUT | OPH_OPTION_PLUGINS | OPH_OPTION_WAIT,
     "Make a saved call again",
     "FILE is from --save-failed, or from any client with $OPHOST_SAVE_FAILED set to a folder.\n"
     "The call runs in a private daemon, on its plugin as that is now. Exits 1 if it fails,\n"
     "or under --gdb as gdb does."},
    {"list", "", oph_command_list, 0, 0, USES_OPS, "List the ops",
     "The errors of plugins go to standard error."},
    {"describe", "OP [--source [IN...]]", oph_command_describe, 1, MANY,
     USES_OPS | OPH_OPTION_SOURCE | SOURCE_OPTIONS,
     "Show an op's inputs, outputs, attributes and devices",
     "Also shows the error of its plugin's newest edit, if there is one. With --source,\n"
     "prints a kernel's generated code for these inputs, given as for infer, or for its\n"
     "sample. The device need not be there.\n\n"
     "  ophost describe row_sum --source 'float32[?, ?]' --device cuda"},
    {"new", "NAME", oph_command_new, 1, 1, OPH_OPTION_TEMPLATE,
     "Write a small plugin to start from",
     "Makes the folder NAME, with a manifest, an op, an example and an input for it. The op\n"
     "is in C, unless --template says otherwise. NAME may be a path. Needs no daemon, so\n"
     "--address has no effect."},
    {"check", "PATH...", oph_command_check, 1, MANY, OPH_OPTION_JSON,
     "Build plugins and report their errors",
     "PATH is a plugin or a folder of plugins. Builds and loads every variant of every op,\n"
     "and runs its examples, in a private daemon, so --address has no effect. Exits 1 on\n"
     "any error. Code for a device that this machine lacks is named as not checked, which\n"
     "is no error."},
    {"test", "PATH...", oph_command_test, 1, MANY, OPH_OPTION_DEVICE | OPH_OPTION_JSON,
     "Look for faults in plugins' ops",
     "Runs each op's examples, and cases made up from its schema, under sanitizers and with\n"
     "guard pages, on each device that is there, or on the CPU and --device. Reports a write\n"
     "past an output or to an input, output left unwritten, a leak, and results that differ\n"
     "between runs or devices. Uses a private daemon, so --address has no effect."},
    {"header", "PATH", oph_command_header, 1, 1, OPH_OPTION_OUTPUT,
     "Write the C prototypes of a plugin's ops",
     "For a plugin with a build of its own. Prints the header, unless -o names a file.\n"
     "Needs no daemon, so --address has no effect."},
    {"build", "PATH -o DIR", oph_command_build, 1, 1,
     OPH_OPTION_OUTPUT | OPH_OPTION_TARGET | OPH_OPTION_JSON | MODES,
     "Make a plugin that loads with no compiler",
     "Builds every variant of every op, for this machine's CPU or for each --target.\n"
     "--precise and --deterministic add those modes. Device code is built for this machine's\n"
     "first device of its kind, which must be there. Needs no daemon."},
    {"import", "FILE -o DIR", oph_command_import, 1, 1, OPH_OPTION_OUTPUT | OPH_OPTION_JSON,
     "Turn another system's op description into a plugin",
     "FILE is an Ascend .ini file, an msopgen JSON file or a SiMa JSON file. Says what it\n"
     "could not carry over, and overwrites nothing. Needs no daemon."},
    {"adapter", "OP", oph_command_adapter, 1, 1,
     OPH_OPTION_OUTPUT | OPH_OPTION_PLUGINS | OPH_OPTION_WAIT,
     "Write a typed Python module for an op", "Prints the module, unless -o names a file."},
    {"status", "", oph_command_status, 0, 0, OPH_OPTION_WAIT | OPH_OPTION_JSON,
     "Show a running daemon's devices, plugins and workers",
     "Exits 0 only when the daemon is ready. With --wait, waits for that."},
    {"stats", "", oph_command_stats, 0, 0,
     OPH_OPTION_WATCH | OPH_OPTION_SECONDS | OPH_OPTION_WAIT | OPH_OPTION_JSON,
     "Show a running daemon's calls, errors and times",
     "One row for each op and version, counted since the daemon started. With --watch, the\n"
     "rates and times of the last second, or of --seconds, until it is interrupted."},
    {"load", "PATH", oph_command_load, 1, 1, OPH_OPTION_WATCH | OPH_OPTION_WAIT | OPH_OPTION_JSON,
     "Add or replace plugins in a running daemon",
     "PATH is a plugin or a folder of plugins. Sends a snapshot, so the daemon need not\n"
     "see the path, and returns once it serves. If it fails, the old version serves on."},
    {"unload", "PLUGIN", oph_command_unload, 1, 1, OPH_OPTION_WAIT,
     "Remove a plugin that load added",
     "PLUGIN is its name or its path. Ops that clients have already bound go on serving."},
    {"rollback", "PLUGIN", oph_command_rollback, 1, 1, OPH_OPTION_WAIT | OPH_OPTION_JSON,
     "Return a plugin to the version before",
     "PLUGIN is its name or its path. That version serves until the plugin's source changes\n"
     "or it is loaded again, also after the daemon restarts."},
    {"events", "", oph_command_events, 0, 0, OPH_OPTION_WAIT | OPH_OPTION_JSON,
     "Follow a running daemon's loads, errors and crashes",
     "Prints each event from now on, until it is interrupted or the daemon goes."},
    {"completion", "SHELL", print_usage_file, 1, 1, 0, "Print a shell's completion script",
     "SHELL is bash, zsh or fish. An installation has these in its share folder.\n\n"
     "  source <(ophost completion bash)"},
    {"manual", "", print_usage_file, 0, 0, 0, "Print the man page",
     "An installation has it in its share folder.\n\n  ophost manual | man -l -"},
};

static void print_overview(FILE *file)
{
    fputs("Usage: ophost COMMAND [ARGUMENTS] [OPTIONS]\n\n"
          "Runs, inspects and manages tensor ops that ophostd hosts.\n\nCommands:\n",
          file);
    for (size_t i = 0; i < OPH_COUNT(commands); i++)
        fprintf(file, "  %-12s%s\n", commands[i].name, commands[i].summary);
    fputs("\n\"ophost COMMAND --help\" says more, and \"ophost --version\" prints the release.\n"
          "Exit status: 0, 1 for a failure, 2 for wrong usage.\n",
          file);
}

static void print_usage(FILE *file, const struct command *command)
{
    fprintf(file, "Usage: ophost %s%s%s [OPTIONS]\n", command->name, *command->usage ? " " : "",
            command->usage);
}

static int finish(oph_status status, oph_error *err)
{
    /* What a command printed comes before its error, also where both go to one file. */
    if (oph_print_flush(status == OPH_OK ? err : NULL) == OPH_OK && status == OPH_OK)
        return EXIT_SUCCESS;
    oph_print(stderr, "ophost: %s\n", err->message);
    return EXIT_FAILURE;
}

static int wrong_usage(const struct command *command, const oph_error *err)
{
    oph_print(stderr, "ophost: %s\n", err->message);
    if (command)
        print_usage(stderr, command);
    fprintf(stderr, "See \"ophost %s%s--help\".\n", command ? command->name : "",
            command ? " " : "");
    return EXIT_USAGE;
}

static const struct command *find_command(const char *name, oph_error *err)
{
    struct oph_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < OPH_COUNT(commands); i++) {
        if (oph_streq(name, commands[i].name))
            return &commands[i];
        oph_suggestion_add(&suggestion, commands[i].name);
    }
    oph_suggestion_write(&suggestion, "command", NULL, err);
    return NULL;
}

static oph_status check_usage(const struct command *command, const struct oph_arguments *arguments,
                              oph_error *err)
{
    OPH_TRY(oph_arguments_check(arguments, command->options | EVERY_COMMAND, err));
    bool lacks_source = command->options & ~arguments->given & OPH_OPTION_SOURCE;
    if (lacks_source && (arguments->given & SOURCE_OPTIONS))
        return oph_refuse(err, "%s needs --source", arguments->device ? "--device" : "--precise");
    size_t max_words = lacks_source ? command->min_words : command->max_words;
    if (arguments->words.count < command->min_words)
        return oph_refuse(err, "%.*s is missing", (int)strcspn(command->usage, " ."),
                          command->usage);
    if (arguments->words.count > max_words)
        return oph_refuse(err, "unexpected argument \"%s\"", arguments->words.items[max_words]);
    if (!arguments->outputs.count && strstr(command->usage, "-o DIR"))
        return oph_refuse(err, "-o DIR is missing");
    if (arguments->outputs.count > 1 && command->function != oph_command_run)
        return oph_refuse(err, "-o is given %zu times, and %s takes one", arguments->outputs.count,
                          command->name);
    return OPH_OK;
}

static oph_status print_usage_file(const struct oph_arguments *arguments, oph_error *err)
{
    struct oph_usage_command rows[OPH_COUNT(commands)];
    for (size_t i = 0; i < OPH_COUNT(commands); i++)
        rows[i] =
            (struct oph_usage_command){commands[i].name, commands[i].usage, commands[i].summary,
                                       commands[i].details, commands[i].options | EVERY_COMMAND};
    struct oph_usage usage = {
        "ophost",
        "run, inspect and manage tensor ops",
        "Calls ops on .npy files, helps to write plugins, and manages a running ophostd.\n"
        "Options may stand anywhere. The exit status is 0, 1 for a failure, or 2 for wrong "
        "usage.\n\n"
        "$OPHOST_ADDRESS names the daemon, $OPHOST_CACHE moves the cache of builds, and\n"
        "$OPHOST_SAVE_FAILED names a folder for calls that fail.",
        "ophostd",
        .commands = rows,
        .n_commands = OPH_COUNT(rows)};
    oph_options_describe(&usage);
    if (arguments->words.count)
        return oph_usage_print_completion(&usage, arguments->words.items[0], stdout, err);
    oph_usage_print_manual(&usage, stdout);
    return OPH_OK;
}

static int help(const char *name, oph_error *err)
{
    if (!name) {
        print_overview(stdout);
        return finish(OPH_OK, err);
    }
    const struct command *command = find_command(name, err);
    if (!command)
        return wrong_usage(NULL, err);
    print_usage(stdout, command);
    printf("\n%s.\n\n%s\n", command->summary, command->details);
    oph_options_print(command->options | EVERY_COMMAND);
    return finish(OPH_OK, err);
}

int main(int argc, char **argv)
{
    /* Only for telling characters from control codes. */
    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    oph_error err;
    OPH_AUTO(oph_arguments_fini) struct oph_arguments arguments = {0};
    if (oph_arguments_parse(&arguments, argc, argv, &err) != OPH_OK)
        return wrong_usage(arguments.command ? find_command(arguments.command, NULL) : NULL, &err);
    if (arguments.given & OPH_OPTION_VERSION) {
        printf("ophost %s\n", oph_library_version());
        return finish(OPH_OK, &err);
    }
    if (oph_streq(arguments.command, "help"))
        return help(arguments.words.count ? arguments.words.items[0] : NULL, &err);
    if (arguments.given & OPH_OPTION_HELP)
        return help(arguments.command, &err);
    if (!arguments.command) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const struct command *command = find_command(arguments.command, &err);
    if (!command || check_usage(command, &arguments, &err) != OPH_OK)
        return wrong_usage(command, &err);
    return finish(command->function(&arguments, &err), &err);
}
