/* Writes a man page. */
#include "usage.h"

static void put_text(FILE *out, const char *text, size_t length)
{
    fputs("\\&", out); /* or a dot or a quote at its start would be a request */
    for (const char *at = text; at < text + length; at++) {
        const char *escape = *at == '\\'   ? "\\e"
                             : *at == '-'  ? "\\-"
                             : *at == '\'' ? "\\(aq"
                                           : NULL;
        if (escape)
            fputs(escape, out);
        else
            fputc(*at, out);
    }
}

/* Each of the texts, which end in NULL, goes after the markup that precedes it. */
static void put_line(FILE *out, const char *const *pairs)
{
    for (; *pairs; pairs += 2) {
        fputs(pairs[0], out);
        put_text(out, pairs[1], strlen(pairs[1]));
    }
    fputs("\\fR\n", out);
}
#define PUT_LINE(out, ...) put_line(out, (const char *const[]){__VA_ARGS__, NULL})

static void put_paragraphs(FILE *out, const char *text)
{
    for (size_t length; *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, "\n");
        fputs(!length ? ".PP" : *text == ' ' ? ".EX\n" : "", out);
        if (length)
            put_text(out, text, length);
        fputs(*text == ' ' ? "\n.EE\n" : "\n", out);
    }
}

static void put_command(FILE *out, const struct oph_usage *usage,
                        const struct oph_usage_command *command)
{
    PUT_LINE(out, ".SS ", command->name, *command->arguments ? " " : "", command->arguments);
    PUT_LINE(out, "", command->summary, "", ".");
    put_paragraphs(out, command->details);
    fputs(".PP\nOptions:\n", out);
    OPH_EACH_OPTION (option, usage)
        if (oph_usage_takes(command, option))
            PUT_LINE(out, "\\%\\fB", option->name);
}

void oph_usage_print_manual(const struct oph_usage *usage, FILE *out)
{
    fprintf(out,
            ".TH %s 1 \"\" \"ophost " OPH_RELEASE "\"\n.nr HY 0\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n",
            usage->program, usage->program, usage->summary);
    fprintf(out, ".SH SYNOPSIS\n.B %s\n%s[OPTIONS]\n.SH DESCRIPTION\n", usage->program,
            usage->n_commands ? "COMMAND [ARGUMENTS] " : "");
    put_paragraphs(out, usage->details);
    fputs(usage->n_commands ? ".SH COMMANDS\n" : "", out);
    OPH_EACH_COMMAND (command, usage)
        put_command(out, usage, command);
    fputs(".SH OPTIONS\n", out);
    OPH_EACH_OPTION (option, usage) {
        fputs(".TP\n", out);
        if (option->letter)
            fprintf(out, "\\fB\\-%c\\fR, ", option->letter);
        PUT_LINE(out, "\\fB", option->name, option->value ? " \\fI" : NULL, option->value);
        PUT_LINE(out, "", option->help);
    }
    fprintf(out, ".SH \"SEE ALSO\"\n.BR %s (1)\n", usage->see_also);
}
