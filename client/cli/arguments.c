/* Parses a command line against one table of options. */
#include "arguments.h"

#include "npy.h"
#include "protocol/device.h"
#include "protocol/scanner.h"

#include <getopt.h>

static const struct oph_usage_option options[] = {
    {OPH_OPTION_OUTPUT, 'o', "--output", "PATH",
     "write here; for run, one for each output, in order"},
    {OPH_OPTION_OUT_SHAPE, 0, "--out-shape", "DIMS", "an open output's shape, such as 2,3"},
    {OPH_OPTION_OUT_DTYPE, 0, "--out-dtype", "DTYPE", "an open output's dtype"},
    {OPH_OPTION_IN_DTYPE, 0, "--in-dtype", "DTYPE",
     "of ml_dtypes' 8- and 4-bit files; or INPUT=DTYPE"},
    {OPH_OPTION_LINES, 0, "--lines", NULL, "text files hold a string on each line"},
    {OPH_OPTION_DEVICE, 0, "--device", "D", "cpu, cuda, opencl, or one such as cuda:1"},
    {OPH_OPTION_TIMEOUT, 0, "--timeout", "S", "stop the op after S seconds; inf for never"},
    {OPH_OPTION_SAVE_FAILED, 0, "--save-failed", "DIR", "save the call there if the op fails"},
    {OPH_OPTION_GDB, 0, "--gdb", NULL, "run the op under gdb"},
    {OPH_OPTION_SECONDS, 0, "--seconds", "S", "how long to measure (default: 1)"},
    {OPH_OPTION_AGAINST, 0, "--against", "PATH", "compare with the op of this plugin"},
    {OPH_OPTION_COPY, 0, "--copy", NULL,
     "keep the inputs in ordinary memory, so that calls copy them"},
    {OPH_OPTION_FORMATS, 0, "--formats", "LIST", "the tensors' formats, such as x=NHWC,y=NHWC"},
    {OPH_OPTION_PRECISE, 0, "--precise", NULL, "the mode that puts precision before speed"},
    {OPH_OPTION_DETERMINISTIC, 0, "--deterministic", NULL, "the mode whose results repeat exactly"},
    {OPH_OPTION_TARGET, 0, "--target", "CPU", "build for this CPU, such as x86-64-v3; may repeat"},
    {OPH_OPTION_TEMPLATE, 0, "--template", "KIND", OPH_TEMPLATE_NAMES},
    {OPH_OPTION_SOURCE, 0, "--source", NULL, "print the code that is generated for a kernel"},
    {OPH_OPTION_WATCH, 0, "--watch", NULL, "keep running, and follow what changes"},
    {OPH_OPTION_PLUGINS, 0, "--plugins", "PATH", "use a private daemon with these; may repeat"},
    {OPH_OPTION_ADDRESS, 0, "--address", "DIR", "the daemon's folder (default: $OPHOST_ADDRESS)"},
    {OPH_OPTION_WAIT, 0, "--wait", "S", "wait up to S seconds for a running daemon"},
    {OPH_OPTION_JSON, 0, "--json", NULL, "print JSON"},
    {OPH_OPTION_HELP, 'h', "--help", NULL, "print this help"},
    {OPH_OPTION_VERSION, 0, "--version", NULL, "print the release"},
};

static const struct oph_usage_choices choices[] = {
    {"--template", "c c++ opencl cuda kernel library"}, {"--device", "cpu cuda opencl"}, {0}};

/* getopt's number for options[i] is FIRST_CODE + i, or its letter. */
#define FIRST_CODE 256
#define WORD_CODE 1

void oph_options_describe(struct oph_usage *usage)
{
    usage->options = options;
    usage->n_options = OPH_COUNT(options);
    usage->choices = choices;
}

void oph_options_print(unsigned set)
{
    puts("\nOptions:");
    for (const struct oph_usage_option *info = options; info < options + OPH_COUNT(options);
         info++) {
        char letter[] = {'-', info->letter, ',', '\0'}, form[32];
        snprintf(form, sizeof form, "%s %s", info->name, info->value ? info->value : "");
        if (set & info->bit)
            printf("  %3s %-19s%s\n", info->letter ? letter : "", form, info->help);
    }
}

static oph_status parse_seconds(const char *text, bool allow_zero, double *out_seconds,
                                oph_error *err)
{
    char *end;
    *out_seconds = strtod(text, &end);
    if (!*end && (*out_seconds > 0 || (allow_zero && *out_seconds == 0)))
        return OPH_OK;
    return oph_refuse(err, "got \"%s\", expected a %snumber of seconds", text,
                      allow_zero ? "" : "positive ");
}

/* shape: ["[" | "("] [extent {"," extent} [","]] ["]" | ")"] */
static oph_status parse_shape(const char *text, oph_spec *spec, oph_error *err)
{
    struct oph_scanner scanner = {text, err};
    const char *closing = oph_scan_take(&scanner, "[")   ? "]"
                          : oph_scan_take(&scanner, "(") ? ")"
                                                         : "";
    for (spec->ndim = 0; oph_scan_peek(&scanner) != *closing;) {
        if (spec->ndim == OPH_MAX_RANK)
            return oph_refuse(err, "a shape has at most %d dimensions", OPH_MAX_RANK);
        int64_t *extent = &spec->shape[spec->ndim++];
        if (oph_scan_int(&scanner, extent) != OPH_OK || *extent < 0 ||
            (!oph_scan_take(&scanner, ",") && oph_scan_peek(&scanner) != *closing))
            return oph_refuse(err, "got \"%s\", expected sizes such as 2,3", text);
    }
    scanner.at += strlen(closing);
    return oph_scan_end(&scanner);
}

static oph_status add_out_spec(struct oph_arguments *arguments, bool is_shape, const char *text,
                               oph_error *err)
{
    size_t *count = is_shape ? &arguments->n_out_shapes : &arguments->n_out_dtypes;
    if (*count == OPH_MAX_TENSORS)
        return oph_refuse(err, "given more than %d times", OPH_MAX_TENSORS);
    oph_spec *spec = &arguments->out_specs[(*count)++];
    if (oph_streq(text, "-"))
        return OPH_OK;
    if (is_shape)
        return parse_shape(text, spec, err);
    return oph_dtype_parse(text, &spec->dtype)
               ? OPH_OK
               : oph_refuse(err, "got \"%s\", expected a dtype such as float32", text);
}

static oph_status add_in_dtype(struct oph_arguments *arguments, const char *text, oph_error *err)
{
    oph_dtype dtype;
    const char *name = strchr(text, '=') ? strchr(text, '=') + 1 : text;
    if (!oph_dtype_parse(name, &dtype) || !oph_npy_is_untyped(dtype))
        return oph_refuse(err,
                          "got \"%s\", expected an 8-bit float or a 4-bit dtype, such as "
                          "float8_e4m3fn; other files name their own",
                          name);
    return oph_strings_add(&arguments->in_dtypes, text, err);
}

static oph_status take_value(struct oph_arguments *arguments, enum oph_option bit, const char *text,
                             oph_error *err)
{
    /* An unset shell variable must not quietly choose another daemon or folder. */
    if (!*text)
        return oph_refuse(err, "its value is empty");
    switch (bit) {
    case OPH_OPTION_OUTPUT:
        return oph_strings_add(&arguments->outputs, oph_streq(text, "-") ? "/dev/stdout" : text,
                               err);
    case OPH_OPTION_PLUGINS:
        return oph_strings_add(&arguments->plugins, text, err);
    case OPH_OPTION_TIMEOUT:
        return parse_seconds(text, false, &arguments->timeout_s, err);
    case OPH_OPTION_WAIT:
        return parse_seconds(text, true, &arguments->wait_s, err);
    case OPH_OPTION_DEVICE:
        arguments->device = text;
        return oph_device_need(text, &(oph_device){0}, err);
    case OPH_OPTION_SAVE_FAILED:
        arguments->save_failed = text;
        return OPH_OK;
    case OPH_OPTION_SECONDS:
        return parse_seconds(text, false, &arguments->seconds, err);
    case OPH_OPTION_AGAINST:
        arguments->against = text;
        return OPH_OK;
    case OPH_OPTION_FORMATS:
        arguments->formats = text;
        return OPH_OK;
    case OPH_OPTION_TEMPLATE:
        arguments->template_name = text;
        return oph_template_check(text, err);
    case OPH_OPTION_IN_DTYPE:
        return add_in_dtype(arguments, text, err);
    case OPH_OPTION_TARGET:
        return oph_strings_add(&arguments->targets, text, err);
    case OPH_OPTION_ADDRESS:
        arguments->address = text;
        return OPH_OK;
    default:
        return add_out_spec(arguments, bit == OPH_OPTION_OUT_SHAPE, text, err);
    }
}

static oph_status take_word(struct oph_arguments *arguments, const char *word, oph_error *err)
{
    if (!*word)
        return oph_refuse(err, "an argument is empty");
    if (arguments->command)
        return oph_strings_add(&arguments->words, word, err);
    arguments->command = word;
    return OPH_OK;
}

static const struct oph_usage_option *find_option(int code)
{
    for (size_t i = 0; code && i < OPH_COUNT(options); i++)
        if (code == FIRST_CODE + (int)i || code == options[i].letter)
            return &options[i];
    return NULL;
}

static oph_status refuse_option(const char *word, oph_error *err)
{
    const struct oph_usage_option *info = find_option(optopt);
    if (info)
        return oph_refuse(err, "%s %s value", info->name, info->value ? "needs a" : "takes no");
    char name[OPH_MAX_NAME];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    struct oph_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < OPH_COUNT(options); i++)
        oph_suggestion_add(&suggestion, options[i].name);
    return oph_unknown_word(err, &suggestion, "option", NULL);
}

static oph_status take_option(struct oph_arguments *arguments, const struct oph_usage_option *info,
                              oph_error *err)
{
    arguments->given |= info->bit;
    oph_status status = info->value ? take_value(arguments, info->bit, optarg, err) : OPH_OK;
    return status == OPH_OK ? OPH_OK : oph_error_prefix(err, status, "%s: ", info->name);
}

oph_status oph_arguments_parse(struct oph_arguments *arguments, int argc, char **argv,
                               oph_error *err)
{
    for (size_t i = 0; i < OPH_MAX_TENSORS; i++)
        arguments->out_specs[i].ndim = OPH_UNKNOWN;
    struct option table[OPH_COUNT(options) + 1] = {0};
    for (size_t i = 0; i < OPH_COUNT(options); i++)
        table[i] = (struct option){options[i].name + 2, options[i].value != NULL, NULL,
                                   FIRST_CODE + (int)i};
    for (int at = 1, code; (code = getopt_long(argc, argv, "-:ho:", table, NULL)) != -1;
         at = optind) {
        const struct oph_usage_option *info = find_option(code);
        OPH_TRY(code == WORD_CODE ? take_word(arguments, optarg, err)
                : info            ? take_option(arguments, info, err)
                                  : refuse_option(argv[at], err));
    }
    for (; optind < argc; optind++)
        OPH_TRY(take_word(arguments, argv[optind], err));
    return OPH_OK;
}

oph_status oph_arguments_check(const struct oph_arguments *arguments, unsigned allowed,
                               oph_error *err)
{
    for (size_t i = 0; i < OPH_COUNT(options); i++)
        if (arguments->given & options[i].bit & ~allowed)
            return oph_refuse(err, "%s takes no %s", arguments->command, options[i].name);
    if (arguments->plugins.count && (arguments->given & (OPH_OPTION_ADDRESS | OPH_OPTION_WAIT)))
        return oph_refuse(err,
                          "--plugins starts a private daemon, so it cannot go with %s; "
                          "\"ophost load\" adds a plugin to a running one",
                          arguments->address ? "--address" : "--wait");
    if ((arguments->given & OPH_OPTION_GDB) &&
        (arguments->given & (OPH_OPTION_ADDRESS | OPH_OPTION_WAIT)))
        return oph_refuse(err, "--gdb needs a private daemon, so it cannot go with %s",
                          arguments->address ? "--address" : "--wait");
    if ((arguments->given & OPH_OPTION_SECONDS) && (allowed & OPH_OPTION_WATCH & ~arguments->given))
        return oph_refuse(err, "--seconds needs --watch");
    return OPH_OK;
}

void oph_arguments_fini(struct oph_arguments *arguments)
{
    oph_strings_fini(&arguments->words);
    oph_strings_fini(&arguments->plugins);
    oph_strings_fini(&arguments->outputs);
    oph_strings_fini(&arguments->targets);
    oph_strings_fini(&arguments->in_dtypes);
}
