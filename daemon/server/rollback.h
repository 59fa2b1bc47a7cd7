/* The request that takes a plugin back to the version before. */
#ifndef OPH_SERVER_ROLLBACK_H
#define OPH_SERVER_ROLLBACK_H

#include "connection.h"

oph_status oph_handle_rollback(struct oph_request *request, oph_error *err);

#endif
