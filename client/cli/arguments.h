/* The words and options of a command line. */
#ifndef OPH_CLI_ARGUMENTS_H
#define OPH_CLI_ARGUMENTS_H

#include "protocol/files.h"
#include "protocol/usage/usage.h"

#define OPH_TEMPLATE_NAMES "c, c++, opencl, cuda, kernel or library"

enum oph_option {
    OPH_OPTION_OUTPUT = 1 << 0,
    OPH_OPTION_OUT_SHAPE = 1 << 1,
    OPH_OPTION_OUT_DTYPE = 1 << 2,
    OPH_OPTION_DEVICE = 1 << 3,
    OPH_OPTION_TIMEOUT = 1 << 4,
    OPH_OPTION_WATCH = 1 << 5,
    OPH_OPTION_PLUGINS = 1 << 6,
    OPH_OPTION_ADDRESS = 1 << 7,
    OPH_OPTION_WAIT = 1 << 8,
    OPH_OPTION_JSON = 1 << 9,
    OPH_OPTION_HELP = 1 << 10,
    OPH_OPTION_VERSION = 1 << 11,
    OPH_OPTION_PRECISE = 1 << 12,
    OPH_OPTION_DETERMINISTIC = 1 << 13,
    OPH_OPTION_FORMATS = 1 << 14,
    OPH_OPTION_TARGET = 1 << 15,
    OPH_OPTION_IN_DTYPE = 1 << 16,
    OPH_OPTION_TEMPLATE = 1 << 22,
    OPH_OPTION_LINES = 1 << 17,
    OPH_OPTION_SOURCE = 1 << 18,
    OPH_OPTION_SAVE_FAILED = 1 << 26,
    OPH_OPTION_GDB = 1 << 27,
    OPH_OPTION_SECONDS = 1 << 28,
    OPH_OPTION_AGAINST = 1 << 29,
    OPH_OPTION_COPY = 1 << 30,
};

/* All zero is an empty command line. */
struct oph_arguments {
    const char *command;
    struct oph_strings words; /* after the command, without the options */
    unsigned given;           /* a set of oph_option */
    const char *address, *device, *formats, *template_name;
    const char *save_failed, *against;
    double wait_s, timeout_s, seconds;
    struct oph_strings plugins, outputs, targets;
    struct oph_strings in_dtypes; /* each "DTYPE" or "INPUT=DTYPE" */
    size_t n_out_shapes, n_out_dtypes;
    oph_spec out_specs[OPH_MAX_TENSORS]; /* open where no option says otherwise */
};

/* Borrows argv. Options may stand anywhere; every error is one of usage. */
OPH_MUST_CHECK oph_status oph_arguments_parse(struct oph_arguments *arguments, int argc,
                                              char **argv, oph_error *err);
/* Refuses options outside the set `allowed`, and those that contradict each other. */
OPH_MUST_CHECK oph_status oph_arguments_check(const struct oph_arguments *arguments,
                                              unsigned allowed, oph_error *err);
void oph_arguments_fini(struct oph_arguments *arguments);

/* new.c. Refuses a name that no template has. */
OPH_MUST_CHECK oph_status oph_template_check(const char *name, oph_error *err);

/* Fills in the table of options. */
void oph_options_describe(struct oph_usage *usage);
/* Prints a line of help for each option in the set. */
void oph_options_print(unsigned set);

#endif
