/* A hash table of ids for each of two epochs, and a ring of the latest replies. */
#include "ledger.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>

#define N_SLOTS (2 * OPH_EPOCH_IDS)
#define N_REPLIES OPH_EPOCH_IDS

struct entry {
    uint64_t key[2]; /* all zero in a free slot */
    uint64_t digest;
    uint64_t reply; /* its number, or 0 */
};

struct epoch {
    char name[OPH_EPOCH_SIZE];
    uint64_t number;
    size_t n_ids;
    struct entry entries[N_SLOTS];
};

struct oph_ledger {
    unsigned char secret[crypto_shorthash_KEYBYTES];
    uint64_t origin, current;
    struct epoch epochs[2];
    uint64_t first_reply, next_reply;
    size_t reply_bytes;
    struct oph_kept_reply *replies[N_REPLIES];
};

static void begin_epoch(struct oph_ledger *ledger)
{
    struct epoch *epoch = &ledger->epochs[++ledger->current % 2];
    if (epoch->n_ids)
        memset(epoch, 0, sizeof *epoch);
    epoch->number = ledger->current;
    snprintf(epoch->name, sizeof epoch->name, "%016" PRIx64 "-%" PRIu64, ledger->origin,
             epoch->number);
}

struct oph_ledger *oph_ledger_new(void)
{
    struct oph_ledger *ledger = sodium_init() < 0 ? NULL : calloc(1, sizeof *ledger);
    if (!ledger)
        return NULL;
    randombytes_buf(ledger->secret, sizeof ledger->secret);
    randombytes_buf(&ledger->origin, sizeof ledger->origin);
    ledger->first_reply = ledger->next_reply = 1;
    begin_epoch(ledger);
    return ledger;
}

static void drop_reply(struct oph_ledger *ledger)
{
    struct oph_kept_reply *reply = oph_steal(&ledger->replies[ledger->first_reply++ % N_REPLIES]);
    ledger->reply_bytes -= reply->size_bytes;
    free(reply);
}

void oph_ledger_free(struct oph_ledger *ledger)
{
    while (ledger && ledger->first_reply < ledger->next_reply)
        drop_reply(ledger);
    free(ledger);
}

void oph_ledger_epoch(const struct oph_ledger *ledger, char out_epoch[OPH_EPOCH_SIZE])
{
    memcpy(out_epoch, ledger->epochs[ledger->current % 2].name, OPH_EPOCH_SIZE);
}

struct oph_ticket oph_ledger_ticket(const struct oph_ledger *ledger, const char *id,
                                    const void *request, size_t size_bytes)
{
    struct oph_ticket ticket = {0};
    crypto_shorthash_siphashx24((unsigned char *)ticket.key, (const unsigned char *)id, strlen(id),
                                ledger->secret);
    ticket.key[1] |= 1;
    crypto_shorthash((unsigned char *)&ticket.digest, request, size_bytes, ledger->secret);
    return ticket;
}

/* The ticket's slot, or the free one where it belongs. */
static struct entry *find(struct epoch *epoch, const struct oph_ticket *ticket)
{
    for (uint64_t at = ticket->key[0];; at++) {
        struct entry *entry = &epoch->entries[at % N_SLOTS];
        if (!entry->key[1] || memcmp(entry->key, ticket->key, sizeof entry->key) == 0)
            return entry;
    }
}

static struct epoch *choose_epoch(struct oph_ledger *ledger, const char *name,
                                  const struct oph_ticket *ticket)
{
    struct epoch *current = &ledger->epochs[ledger->current % 2];
    struct epoch *previous = &ledger->epochs[(ledger->current + 1) % 2];
    if (!name)
        return ticket && previous->n_ids && find(previous, ticket)->key[1] ? previous : current;
    if (oph_streq(name, current->name))
        return current;
    return previous->number && oph_streq(name, previous->name) ? previous : NULL;
}

static oph_status recall(const struct oph_ledger *ledger, const struct entry *entry,
                         const struct oph_ticket *ticket, const struct oph_kept_reply **out_reply,
                         oph_error *err)
{
    if (entry->digest != ticket->digest)
        return oph_error_set(err, OPH_INVALID_ARGUMENT,
                             "this id was used for a different request, so this one did not run");
    if (entry->reply < ledger->first_reply)
        return oph_error_set(err, OPH_STATE_LOST,
                             "the request with this id was taken before, and is not run again; "
                             "its reply is no longer kept");
    *out_reply = ledger->replies[entry->reply % N_REPLIES];
    return OPH_OK;
}

oph_status oph_ledger_enter(struct oph_ledger *ledger, const char *name, struct oph_ticket *ticket,
                            const struct oph_kept_reply **out_reply, oph_error *err)
{
    *out_reply = NULL;
    struct epoch *epoch = choose_epoch(ledger, name, ticket);
    if (!epoch)
        return oph_error_set(err, OPH_STATE_LOST,
                             "the epoch \"%.64s\" is over, or was never this gateway's; the "
                             "request is not run now, but an earlier copy of it may have run",
                             name);
    if (!ticket)
        return OPH_OK;
    struct entry *entry = find(epoch, ticket);
    if (entry->key[1])
        return recall(ledger, entry, ticket, out_reply, err);
    if (epoch->n_ids == OPH_MAX_EPOCH_IDS)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "the epoch \"%s\" takes no more ids, so the request did not run; "
                             "send it with the new epoch",
                             epoch->name);
    *entry = (struct entry){{ticket->key[0], ticket->key[1]}, ticket->digest, 0};
    ticket->epoch = epoch->number;
    if (++epoch->n_ids == OPH_EPOCH_IDS)
        begin_epoch(ledger);
    return OPH_OK;
}

void oph_ledger_settle(struct oph_ledger *ledger, const struct oph_ticket *ticket,
                       const void *reply, size_t size_bytes)
{
    struct epoch *epoch = &ledger->epochs[ticket->epoch % 2];
    if (epoch->number != ticket->epoch || size_bytes > OPH_KEPT_REPLY_BYTES)
        return;
    struct oph_kept_reply *kept = malloc(sizeof *kept + size_bytes);
    if (!kept)
        return;
    kept->size_bytes = size_bytes;
    memcpy(kept->bytes, reply, size_bytes);
    while (ledger->next_reply - ledger->first_reply == N_REPLIES ||
           ledger->reply_bytes + size_bytes > OPH_KEPT_REPLY_BYTES)
        drop_reply(ledger);
    ledger->reply_bytes += size_bytes;
    ledger->replies[ledger->next_reply % N_REPLIES] = kept;
    find(epoch, ticket)->reply = ledger->next_reply++;
}
