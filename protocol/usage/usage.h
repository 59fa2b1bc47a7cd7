/* A program's commands and options as tables, from which its manual and its completions are made.
 */
#ifndef OPH_USAGE_H
#define OPH_USAGE_H

#include "protocol/base.h"

#include <stdio.h>

struct oph_usage_option {
    unsigned bit; /* in a command's `options` */
    char letter;  /* or 0 */
    /* `name` has its dashes. A `value` of PATH, DIR or FILE is completed as a file. */
    const char *name, *value, *help;
};

struct oph_usage_command {
    const char *name, *arguments, *summary;
    const char *details; /* paragraphs; a line that is indented is an example */
    unsigned options;
};

/* What a Tab offers as an option's value. */
struct oph_usage_choices {
    const char *option, *words; /* the words have spaces between them, and need no quotes */
};

struct oph_usage {
    const char *program, *summary, *details, *see_also;
    const struct oph_usage_option *options;
    size_t n_options;
    const struct oph_usage_command *commands; /* with none, the program takes every option */
    size_t n_commands;
    const struct oph_usage_choices *choices; /* up to one with no option */
};

/* For section 1, in roff. */
void oph_usage_print_manual(const struct oph_usage *usage, FILE *out);

OPH_MUST_CHECK oph_status oph_usage_print_completion(const struct oph_usage *usage,
                                                     const char *shell, FILE *out, oph_error *err);

/* `command` is NULL for a program that has none. */
static inline bool oph_usage_takes(const struct oph_usage_command *command,
                                   const struct oph_usage_option *option)
{
    return !command || (command->options & option->bit);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these are names to declare */
#define OPH_EACH_OPTION(option, usage)                                                             \
    for (const struct oph_usage_option *option = (usage)->options;                                 \
         option < (usage)->options + (usage)->n_options; option++)
#define OPH_EACH_COMMAND(command, usage)                                                           \
    for (const struct oph_usage_command *command = (usage)->commands;                              \
         command && command < (usage)->commands + (usage)->n_commands; command++)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
