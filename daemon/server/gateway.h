/* Starts the gateway, and starts it again when it ends. A private daemon has none. */
#ifndef OPH_SERVER_GATEWAY_H
#define OPH_SERVER_GATEWAY_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

void oph_gateway_advance(void);
/* True when it listens, or when there is to be none. */
bool oph_gateway_is_settled(void);
/* True when the peer of this socket is a gateway that does not listen yet. */
bool oph_gateway_is_starting_on(int socket);
/* Lets it finish its running calls, and kills it a little after until_ns. For each pass of the
 * drain. */
void oph_gateway_drain(uint64_t until_ns);

/* For status; a new reference. */
json_t *oph_gateway_json(void);

#endif
