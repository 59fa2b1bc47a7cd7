/* The two nanomsg sockets. Once they are open, any thread may use them. */
#ifndef OPH_GATEWAY_ENDPOINT_H
#define OPH_GATEWAY_ENDPOINT_H

#include "protocol/base.h"

/* The way back to whoever sent a request. A request that is sent again on one connection has an
 * equal route. */
struct oph_route {
    uint32_t peer;
    uint32_t size_bytes;
    _Alignas(size_t) unsigned char control[96];
};

struct oph_incoming {
    struct oph_route route;
    void *bytes;
    size_t size_bytes;
};

/* Also makes the shm folder. */
OPH_MUST_CHECK oph_status oph_endpoint_open(oph_error *err);
/* Removes the sockets' names. Peers that are connected stay so. */
void oph_endpoint_unlink(void);

/* Waits for a request. Of several threads that wait, the one that began last is woken. */
void oph_endpoint_receive(struct oph_incoming *out_incoming);
void oph_incoming_fini(struct oph_incoming *incoming);

/* Neither blocks: what a peer has no room for is dropped. */
void oph_endpoint_reply(const struct oph_route *route, const void *bytes, size_t size_bytes);
void oph_endpoint_publish(const void *bytes, size_t size_bytes);

#endif
