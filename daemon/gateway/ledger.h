/* Remembers which requests have been taken, so that none runs twice.
 *
 * An id is only ever forgotten together with its epoch, and a request of a forgotten epoch is
 * refused. So memory is bounded, and a new gateway, which knows no earlier epoch, is safe too. Two
 * epochs are known at a time, which gives a peer time to move on. One thread at a time. */
#ifndef OPH_GATEWAY_LEDGER_H
#define OPH_GATEWAY_LEDGER_H

#include "protocol/base.h"

#define OPH_EPOCH_SIZE 48
#define OPH_EPOCH_IDS ((size_t)1 << 16)           /* then the next epoch begins */
#define OPH_MAX_EPOCH_IDS (OPH_EPOCH_IDS / 2 * 3) /* with those of peers that have not moved on */
#define OPH_KEPT_REPLY_BYTES (32 * OPH_MIB)

struct oph_ledger;

/* Stands for one request. */
struct oph_ticket {
    uint64_t key[2]; /* of its id */
    uint64_t digest; /* of all its bytes */
    uint64_t epoch;  /* its number, once entered */
};

struct oph_kept_reply {
    size_t size_bytes;
    char bytes[];
};

/* NULL when there is no memory. */
struct oph_ledger *oph_ledger_new(void);
void oph_ledger_free(struct oph_ledger *ledger);
void oph_ledger_epoch(const struct oph_ledger *ledger, char out_epoch[OPH_EPOCH_SIZE]);

/* Any thread. */
struct oph_ticket oph_ledger_ticket(const struct oph_ledger *ledger, const char *id,
                                    const void *request, size_t size_bytes);

/* With OPH_OK, either the request is new and may run, and *out_reply is NULL, or that is its reply,
 * borrowed until the next change. epoch is NULL where the peer gave none, and ticket where it gave
 * no id. */
OPH_MUST_CHECK oph_status oph_ledger_enter(struct oph_ledger *ledger, const char *epoch,
                                           struct oph_ticket *ticket,
                                           const struct oph_kept_reply **out_reply, oph_error *err);
/* Keeps a copy of the reply, for as long as there is room. */
void oph_ledger_settle(struct oph_ledger *ledger, const struct oph_ticket *ticket,
                       const void *reply, size_t size_bytes);

#endif
