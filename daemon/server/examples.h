/* Holds a version on trial back until it has passed its examples. */
#ifndef OPH_SERVER_EXAMPLES_H
#define OPH_SERVER_EXAMPLES_H

#include "version.h"

/* Starts a tester if the version needs one. Its first variants must have been tried. */
enum oph_progress oph_examples_run(struct oph_version *version, oph_error *err);
/* Ends the version's tester and its connection. Takes NULL. */
void oph_examples_stop(struct oph_version *version);
/* The version whose tester is the socket's peer, or NULL. */
struct oph_version *oph_examples_tested_on(int socket);

#endif
