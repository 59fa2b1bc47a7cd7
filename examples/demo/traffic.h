/* A thread that scores one pair of sentences over and over, as a busy service would. */
#ifndef DEMO_TRAFFIC_H
#define DEMO_TRAFFIC_H

#include "demo.h"

/* What the thread has seen so far. */
struct seen {
    long calls, failures;
    long calls_since_failure;
    char version[OPH_VERSION_SIZE]; /* of the last call that worked */
    float score;
    oph_error error; /* of the last call that failed */
};

/* Borrows embeddings until traffic_stop. Returns after the first call. */
void traffic_start(oph_connection *host, const oph_tensor *embeddings);
void traffic_stop(void);

/* Waits a moment and looks. */
void traffic_look(struct seen *out_seen);
/* Has the thread send a vector of zeros, once. */
void traffic_send_zeros(void);

#endif
