/* The groups of system calls come from the installed systemd. */
#include "unit.h"

#include "image.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

struct unit unit_read(const char *prefix, bool is_system, const char *name)
{
    const char *path =
        test_format("%s/lib/systemd/%s/%s", prefix, is_system ? "system" : "user", name);
    return (struct unit){test_read(path, NULL), is_system};
}

/* Moves *at past the value. */
static const char *next_value(const char **at, const char *key)
{
    const char *start = strstr(*at, test_format("\n%s=", key));
    if (!start)
        return NULL;
    start += strlen(key) + 2;
    *at = start + strcspn(start, "\n");
    return test_format("%.*s", (int)(*at - start), start);
}

const char *unit_get(struct unit unit, const char *key)
{
    const char *last = NULL;
    for (const char *value; (value = next_value(&unit.text, key));)
        last = value;
    return last;
}

bool unit_says_yes(struct unit unit, const char *key)
{
    return strcmp(unit_get(unit, key) ?: "no", "yes") == 0;
}

const char *unit_expand(struct unit unit, const char *text)
{
    static const char *const specifiers[][3] = {{"%t", UNIT_USER_RUNTIME, "/run"},
                                                {"%S", UNIT_HOME "/.config", "/var/lib"},
                                                {"%C", UNIT_HOME "/.cache", "/var/cache"},
                                                {"%E", UNIT_HOME "/.config", "/etc"}};
    for (size_t i = 0; i < COUNT(specifiers); i++)
        for (const char *at; (at = strstr(text, specifiers[i][0]));)
            text = test_format("%.*s%s%s", (int)(at - text), text,
                               specifiers[i][1 + unit.is_system], at + 2);
    return text;
}

static void mark_calls(json_t *calls, const char *names, bool is_allowed)
{
    for (const char **name = join_words(split_words(names), NULL); *name; name++) {
        if (**name != '@') {
            json_object_set_new(calls, *name, json_boolean(is_allowed));
            continue;
        }
        struct test_run run = RUN("systemd-analyze", "syscall-filter", *name);
        REQUIRE(run.status == 0, "%s: %s", *name, run.err);
        char *rest = run.out;
        strsep(&rest, "\n"); /* the group's own name */
        for (const char *line; (line = strsep(&rest, "\n"));)
            if (!strchr(line, '#'))
                mark_calls(calls, line, is_allowed);
    }
}

scmp_filter_ctx unit_allowed_calls(struct unit unit)
{
    json_auto_t *calls = json_object();
    for (const char *value; (value = next_value(&unit.text, "SystemCallFilter"));)
        mark_calls(calls, value + (*value == '~'), *value != '~');
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    const char *name;
    json_t *is_allowed;
    json_object_foreach (calls, name, is_allowed) {
        int number = seccomp_syscall_resolve_name(name);
        if (json_is_true(is_allowed) && number >= 0)
            REQUIRE(seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0) == 0, "%s", name);
    }
    return filter;
}

static void refuse_bits(scmp_filter_ctx filter, const char *name, unsigned argument, uint64_t bits)
{
    int number = seccomp_syscall_resolve_name(name);
    REQUIRE(number < 0 || seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), number, 1,
                                           SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bits, bits)) == 0,
            "%s", name);
}

scmp_filter_ctx unit_restrictions(struct unit unit)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    ck_assert_str_eq(unit_get(unit, "RestrictAddressFamilies"), "AF_UNIX");
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1,
                     SCMP_A0(SCMP_CMP_NE, AF_UNIX));
    if (unit_says_yes(unit, "RestrictNamespaces")) {
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
        refuse_bits(filter, "unshare", 0, CLONE_NEWUSER);
        refuse_bits(filter, "clone", 0, CLONE_NEWUSER);
    }
    if (unit_says_yes(unit, "MemoryDenyWriteExecute")) {
        refuse_bits(filter, "mmap", 2, PROT_WRITE | PROT_EXEC);
        refuse_bits(filter, "mprotect", 2, PROT_EXEC);
    }
    if (unit_says_yes(unit, "RestrictSUIDSGID")) {
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(openat2), 0);
        refuse_bits(filter, "chmod", 1, S_ISGID);
        refuse_bits(filter, "fchmod", 1, S_ISGID);
        refuse_bits(filter, "fchmodat", 2, S_ISGID);
        refuse_bits(filter, "mkdir", 1, S_ISGID);
    }
    return filter;
}
