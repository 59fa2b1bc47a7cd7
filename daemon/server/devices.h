/* The machine's devices. A builder asks the drivers, since one may hang or crash. */
#ifndef OPH_SERVER_DEVICES_H
#define OPH_SERVER_DEVICES_H

#include "connection.h"

oph_status oph_handle_devices(struct oph_request *request, oph_error *err);
/* Stops asking, so that a driver which hangs does not hold up the daemon's end. */
void oph_devices_drain(void);

#endif
