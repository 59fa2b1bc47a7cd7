/* The sanitizers' flags and libraries. Those are GCC's, which serve Clang's code too. */
#include "sanitize.h"

#include "command.h"
#include "protocol/testing.h"

void oph_sanitize_recipe(struct oph_recipe *recipe)
{
    if (!*(getenv(OPH_TESTING_VARIABLE) ?: ""))
        return;
    static const enum oph_language languages[] = {OPH_LANGUAGE_C, OPH_LANGUAGE_CXX};
    /* -O1 builds several times faster, and keeps the lines in a report true. */
    for (size_t i = 0; i < OPH_COUNT(languages); i++)
        if (recipe->compile[languages[i]].count)
            OPH_WORDS_ADD(&recipe->compile[languages[i]], "-fsanitize=address,undefined",
                          "-fno-sanitize-recover=all", "-fno-omit-frame-pointer", "-O1", "-g");
    OPH_WORDS_ADD(&recipe->link_flags, "-lasan", "-lubsan");
}

static const char *find_file(const char *name, const struct oph_limits *limits)
{
    struct oph_command command = {.folder = "/", .only_stdout = true};
    if (oph_toolchain_name_compiler(OPH_LANGUAGE_C, &command.arguments, NULL) != OPH_OK)
        return NULL;
    oph_words_add(&command.arguments, oph_pool_format("-print-file-name=%s", name));
    struct oph_outcome outcome;
    char path[PATH_MAX];
    if (oph_command_run(&command, limits, &outcome, NULL) != OPH_OK || *outcome.output != '/' ||
        !realpath(oph_pool_copy(outcome.output, strcspn(outcome.output, "\n")), path))
        return NULL;
    return oph_pool_format("%s", path);
}

const char *oph_sanitize_find_library(const struct oph_limits *limits)
{
    return find_file("libubsan.so", limits) ? find_file("libasan.so", limits) : NULL;
}
