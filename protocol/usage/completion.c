/* Writes completion scripts. They run no program, so a Tab never starts a daemon or a build. */
#include "usage.h"

static bool takes_file(const struct oph_usage_option *option)
{
    return oph_streq(option->value, "PATH") || oph_streq(option->value, "DIR") ||
           oph_streq(option->value, "FILE");
}

static const char *choices_of(const struct oph_usage *usage, const struct oph_usage_option *option)
{
    const struct oph_usage_choices *choices = usage->choices;
    while (choices->option && !oph_streq(choices->option, option->name))
        choices++;
    return choices->words;
}

/* For use between single quotes. Each character in `special` gets a backslash. */
static void put_quoted(FILE *out, const char *text, const char *special)
{
    for (; *text; text++)
        fprintf(out, *text == '\'' ? "'\\%c'" : strchr(special, *text) ? "\\%c" : "%c", *text);
}

static void put_bash_options(FILE *out, const struct oph_usage *usage,
                             const struct oph_usage_command *command)
{
    fputs("words='", out);
    OPH_EACH_OPTION (option, usage)
        if (oph_usage_takes(command, option))
            fprintf(out, " %s", option->name);
    fputc('\'', out);
}

static void put_bash_values(FILE *out, const struct oph_usage *usage, bool of_files)
{
    OPH_EACH_OPTION (option, usage) {
        if (!option->value || takes_file(option) != of_files)
            continue;
        fprintf(out, " %s", option->name);
        if (option->letter)
            fprintf(out, " -%c", option->letter);
    }
}

/* An empty COMPREPLY leaves it to the shell, which offers files. */
static void put_bash(FILE *out, const struct oph_usage *usage)
{
    fprintf(out, "_%s() {\n    local word=$2 before=$3 words= command= i\n    local files='",
            usage->program);
    put_bash_values(out, usage, true);
    fputs(" ' values='", out);
    put_bash_values(out, usage, false);
    fputs(" '\n    COMPREPLY=()\n"
          "    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}\n",
          out);
    for (const struct oph_usage_choices *choices = usage->choices; choices->option; choices++)
        fprintf(out, "    [[ $before == %s ]] && COMPREPLY=($(compgen -W '%s' -- \"$word\"))\n",
                choices->option, choices->words);
    fputs("    [[ $files == *\" $before \"* ]] && return\n"
          "    [[ $values == *\" $before \"* ]] && { compopt +o default 2>/dev/null; return; }\n",
          out);
    if (usage->n_commands) {
        fputs("    for ((i = 1; i < COMP_CWORD; i++)); do\n"
              "        [[ ${COMP_WORDS[i]} == [-=]* || ${COMP_WORDS[i - 1]} == = ||\n"
              "           $files$values == *\" ${COMP_WORDS[i - 1]} \"* ]] ||\n"
              "            { command=${COMP_WORDS[i]}; break; }\n"
              "    done\n    case $command in\n    '' | help) words='",
              out);
        OPH_EACH_COMMAND (command, usage)
            fprintf(out, "%s ", command->name);
        fputs("--help --version' ;;\n", out);
        OPH_EACH_COMMAND (command, usage) {
            fprintf(out, "    %s) [[ $word == -* ]] && ", command->name);
            put_bash_options(out, usage, command);
            fputs(" ;;\n", out);
        }
        fputs("    esac\n", out);
    } else {
        fputs("    ", out);
        put_bash_options(out, usage, NULL);
        fputc('\n', out);
    }
    fprintf(out,
            "    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\n"
            "complete -o default -F _%s %s\n",
            usage->program, usage->program);
}

static void put_zsh_options(FILE *out, const struct oph_usage *usage,
                            const struct oph_usage_command *command)
{
    fputs("_arguments", out);
    OPH_EACH_OPTION (option, usage) {
        if (!oph_usage_takes(command, option))
            continue;
        fprintf(out, " \\\n    '*%s%s[", option->name, option->value ? "=" : "");
        put_quoted(out, option->help, "[]\\");
        fputs(option->value ? "]:" : "]", out);
        put_quoted(out, option->value ?: "", ":");
        if (choices_of(usage, option))
            fprintf(out, ":(%s)'", choices_of(usage, option));
        else
            fputs(!option->value ? "'" : takes_file(option) ? ":_files'" : ": '", out);
    }
    fputs(command && *command->arguments ? " \\\n    '*:argument:_files'" : "", out);
}

static void put_zsh(FILE *out, const struct oph_usage *usage)
{
    fprintf(out, "#compdef %s\n", usage->program);
    if (!usage->n_commands) {
        put_zsh_options(out, usage, NULL);
        fputc('\n', out);
        return;
    }
    fputs("local -a choices=(\n", out);
    OPH_EACH_COMMAND (command, usage) {
        fprintf(out, "    '%s:", command->name);
        put_quoted(out, command->summary, "");
        fputs("'\n", out);
    }
    fputs(")\nif (( CURRENT == 2 )); then\n    _describe command choices\n    return\nfi\n"
          "shift words\n(( CURRENT-- ))\ncase $words[1] in\n",
          out);
    OPH_EACH_COMMAND (command, usage) {
        fprintf(out, "%s) ", command->name);
        put_zsh_options(out, usage, command);
        fputs(" ;;\n", out);
    }
    fputs("esac\n", out);
}

static void put_fish_options(FILE *out, const struct oph_usage *usage,
                             const struct oph_usage_command *command)
{
    OPH_EACH_OPTION (option, usage) {
        if (!oph_usage_takes(command, option))
            continue;
        fprintf(out, "complete -c %s", usage->program);
        if (command)
            fprintf(out, " -n '__fish_seen_subcommand_from %s'", command->name);
        if (option->letter)
            fprintf(out, " -s %c", option->letter);
        if (choices_of(usage, option))
            fprintf(out, " -a '%s'", choices_of(usage, option));
        fprintf(out, " -l %s%s -d '", option->name + strlen("--"),
                !option->value       ? ""
                : takes_file(option) ? " -r"
                                     : " -x");
        put_quoted(out, option->help, "\\");
        fputs("'\n", out);
    }
}

static void put_fish(FILE *out, const struct oph_usage *usage)
{
    if (!usage->n_commands)
        put_fish_options(out, usage, NULL);
    OPH_EACH_COMMAND (command, usage) {
        fprintf(out, "complete -c %s -n __fish_use_subcommand -f -a %s -d '", usage->program,
                command->name);
        put_quoted(out, command->summary, "\\");
        fputs("'\n", out);
        put_fish_options(out, usage, command);
    }
}

oph_status oph_usage_print_completion(const struct oph_usage *usage, const char *shell, FILE *out,
                                      oph_error *err)
{
    static const struct {
        const char *name;
        void (*put)(FILE *out, const struct oph_usage *usage);
    } shells[] = {{"bash", put_bash}, {"zsh", put_zsh}, {"fish", put_fish}};
    for (size_t i = 0; i < OPH_COUNT(shells); i++) {
        if (oph_streq(shell, shells[i].name)) {
            shells[i].put(out, usage);
            return OPH_OK;
        }
    }
    return oph_error_set(err, OPH_INVALID_ARGUMENT,
                         "got the shell \"%s\", expected bash, zsh or fish", shell);
}
