/* Keeps workers within the daemon's quotas. */
#ifndef OPH_QUOTA_H
#define OPH_QUOTA_H

#include "worker.h"

/* Whether the owner may have one more, for that version. A warm-up waits where a bind fails. An
 * owner that has too many loses its least used. */
enum oph_progress oph_quota_admit_worker(const void *owner, const struct oph_version *version,
                                         bool is_bind, oph_error *err);

/* Takes a worker's report, and may stop it. */
void oph_quota_note_memory(struct oph_worker *worker, uint64_t private_bytes);

#endif
