/* The data files of this worker's plugins. */
#ifndef OPH_WORKER_DATA_H
#define OPH_WORKER_DATA_H

#include "protocol/message.h"

struct oph_data;

/* Maps a version's files, once and for good, so that they outlast the cache. Only on the thread
 * that loads entries. */
OPH_MUST_CHECK oph_status oph_data_open(const char *folder, msgpack_object_array names,
                                        const struct oph_data **out_data, oph_error *err);

/* NULL when there is no such file. data and out_size_bytes may be NULL. */
const void *oph_data_find(const struct oph_data *data, const char *name, size_t *out_size_bytes);

#endif
