/* The code that is generated for a kernel. */
#ifndef OPH_SERVER_SOURCE_H
#define OPH_SERVER_SOURCE_H

#include "connection.h"

oph_status oph_handle_source(struct oph_request *request, oph_error *err);

#endif
