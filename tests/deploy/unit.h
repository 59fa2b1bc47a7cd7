/* Reads a systemd unit, and applies those of its settings that systemd turns into seccomp rules. */
#ifndef TEST_UNIT_H
#define TEST_UNIT_H

#include "support/test.h"

#include <seccomp.h>

struct unit {
    const char *text;
    bool is_system; /* or else a user's */
};

#define UNIT_HOME "/home/owner"
#define UNIT_USER_RUNTIME "/run/user/10001"

struct unit unit_read(const char *prefix, bool is_system, const char *name);
/* The last value of that key, or NULL. */
const char *unit_get(struct unit unit, const char *key);
bool unit_says_yes(struct unit unit, const char *key);
/* Fills in %t, %S, %C and %E as systemd 252 does. */
const char *unit_expand(struct unit unit, const char *text);

/* Stricter than systemd's in one way: a call that is not listed kills, so none goes unnoticed. The
 * caller loads or releases both filters. */
scmp_filter_ctx unit_allowed_calls(struct unit unit);
scmp_filter_ctx unit_restrictions(struct unit unit);

#endif
