/* The man pages and the completions that are installed, as groff and real shells read them. */
#include "cli.h"

#define SHARE TEST_BUILD_DIR "/share"

static const char *succeed(struct test_run run)
{
    REQUIRE(run.status == 0 && !*run.err, "status %d: %s%s", run.status, run.out, run.err);
    return run.out;
}

/* Each word of the help that stands after `lead` must be in the text, as `form` has it. */
static int require_each(const char *help, const char *lead, const char *text, const char *form)
{
    int count = 0;
    for (; (help = strstr(help, lead)); count++) {
        help += strlen(lead);
        REQUIRE_CONTAINS(text, test_format(form, (int)strcspn(help, " \n"), help));
    }
    return count;
}

static const char *render(const char *program)
{
    return succeed(RUN("groff", "-man", "-ww", "-Tascii", "-P-cbou",
                       test_format(SHARE "/man/man1/%s.1", program)));
}

TEST(the_man_pages_have_all_that_the_help_has)
{
    const char *page = render("ophost");
    ck_assert_int_ge(require_each(OUTPUT("--help"), "\n  ", page, "\n   %.*s"), 19);
    ck_assert_int_ge(require_each(OUTPUT("run", "--help"), "\n      --", page, "\n       --%.*s"),
                     14);
    REQUIRE_CONTAINS(page, "ophost infer softmax 'float32[?, 8]'\n");
    page = render("ophostd");
    ck_assert_int_ge(
        require_each(RUN(TEST_OPHOSTD, "--help").out, "\n  --", page, "\n       --%.*s"), 30);
    ck_assert(!strstr(page, "--private"));
}

/* Each prints the words that a Tab offers at the end of the line in its first argument. */
static const char *const shells[][3] = {
    {"bash", "--norc",
     "COMP_WORDS=($0); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); name=${COMP_WORDS[0]}\n"
     "source '" SHARE "/bash-completion/completions/'$name\n"
     "_$name $name ${COMP_WORDS[-1]} ${COMP_WORDS[-2]}; echo ${COMPREPLY[@]}"},
    {"fish", "--no-config",
     "for file in '" SHARE "/fish/vendor_completions.d/'*; source $file; end\n"
     "complete -C $argv[1]"},
    {"zsh", "-f",
     "zmodload zsh/zpty; zpty shell zsh -f -i\n"
     "zpty -w shell \"fpath=('" SHARE
     "'/zsh/* \\$fpath); autoload compinit; compinit -u -D; bindkey -e; echo RE''ADY\"\n"
     "zpty -r shell text '*READY*'\n"
     "zpty -w shell $0$'\\t\\x01echo >line \\x05; echo DO\"\"NE'\n"
     "zpty -r shell text '*DONE*'; cat line"},
};

static const struct {
    const char *line, *offered;
} tabs[] = {{"ophost desc", "describe"},
            {"ophost replay x --g", "--gdb"},
            {"ophost load --wat", "--watch"},
            {"ophost list --wat", NULL},
            {"ophost new mine --template ke", "kernel"},
            {"ophost run twice --device op", "opencl"},
            {"ophostd --sandbox req", "required"},
            {"ophostd --strict --drain", "--drain-timeout"}};

TEST_EACH(a_shell_completes_commands_and_their_own_options, COUNT(shells))
{
    /* fish completes only what it can find. */
    setenv("PATH", test_format(TEST_BUILD_DIR "/bin:%s", getenv("PATH")), 1);
    for (size_t i = 0; i < COUNT(tabs); i++) {
        const char *offered =
            succeed(RUN(shells[_i][0], shells[_i][1], "-c", shells[_i][2], tabs[i].line));
        if (tabs[i].offered)
            REQUIRE_CONTAINS(offered, tabs[i].offered);
        else
            REQUIRE(!strstr(offered, "--watch"), "%s", offered);
    }
    REQUIRE_FAILURE("got the shell \"csh\", expected bash, zsh or fish", "completion", "csh");
}

TEST(every_template_is_offered)
{
    const char *offered =
        succeed(RUN("bash", "--norc", "-c",
                    "source '" SHARE "/bash-completion/completions/ophost'\n"
                    "COMP_WORDS=(ophost new --template = ''); COMP_CWORD=4; _ophost ophost '' =\n"
                    "printf '%s/\\n' ${COMPREPLY[@]} | sort"));
    ck_assert_str_eq(offered, succeed(RUN("sh", "-c", "cd \"$0\" && ls -d */ | sort",
                                          TEST_SOURCE_DIR "/client/cli/templates")));
}
