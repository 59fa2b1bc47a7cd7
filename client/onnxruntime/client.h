/* What the sessions with equal settings share. ONNX Runtime never says that it is done with a
 * registration, so a client lasts as long as the process. Its connection lasts only while it is
 * used, so workers and a private daemon end with the last session. */
#ifndef OPH_ORT_CLIENT_H
#define OPH_ORT_CLIENT_H

#include "settings.h"

#include <stdatomic.h>

struct oph_ort_client {
    OrtAllocator allocator; /* allocator.c's */
    struct oph_ort_settings settings;
    /* Rises when an op may have spoilt shared memory: at a crash, a deadline or a reload. */
    _Atomic uint64_t n_upsets;

    /* The lock guards the rest. */
    oph_connection *connection;
    size_t n_users;
    struct oph_ort_domain *domains;
    struct oph_ort_client *next;
};

/* One for the whole bridge. It is never held over a call of libophost or of ONNX Runtime, whose
 * own locks a fork may take first. */
void oph_ort_lock(void);
void oph_ort_unlock(void);

/* Takes over the settings if the client is new. NULL when memory has run out. */
struct oph_ort_client *oph_ort_client_get(struct oph_ort_settings *settings);

/* Each success needs a release, until which the connection is good. */
OPH_MUST_CHECK oph_status oph_ort_client_hold(struct oph_ort_client *client,
                                              oph_connection **out_connection, oph_error *err);
/* The same without connecting: NULL when nothing else holds it. */
oph_connection *oph_ort_client_hold_if_open(struct oph_ort_client *client);
void oph_ort_client_release(struct oph_ort_client *client);

#endif
