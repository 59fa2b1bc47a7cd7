/* The sockets that a service manager holds for a service. */
#ifndef TEST_MANAGER_H
#define TEST_MANAGER_H

#include "support/test.h"

/* False, with a visible skip, if that program is not installed. */
bool has_program(const char *name);

/* A Unix socket at path. A stream socket listens. */
int manager_bind(const char *path, int type);
/* In a child: makes the socket the one that its next program is activated with. */
void manager_pass(int listener);

/* The next notification. If none comes, the test fails with daemon.log. */
const char *manager_receive(int notices);
/* The next one but for the watchdog's must start so. */
const char *manager_expect(int notices, const char *start);
bool is_readable(int fd);

#endif
