/* Keeps connections whole through fork. */
#ifndef OPH_FORK_H
#define OPH_FORK_H

#include "connection.h"

/* False when out of memory. */
bool oph_fork_guard(oph_connection *connection);
void oph_fork_unguard(oph_connection *connection);

#endif
