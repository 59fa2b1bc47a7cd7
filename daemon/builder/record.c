/* Reads and writes records. One is a msgpack map:
 *     {library, library_hash, symbol, inputs: [{path, stamp, hash}]} */
#include "record.h"

#include <sys/stat.h>

#define FRAME_HEADER_BYTES 4

/* The stamp only saves the hashing. */
static bool is_unchanged(const char *path, int64_t stamp, const char *hash)
{
    struct oph_hash now;
    if (stamp > OPH_STAMP_UNSETTLED && stamp == oph_file_stamp(path))
        return true;
    return oph_hash_file(path, &now) && oph_streq(now.text, hash);
}

bool oph_record_find(const char *folder, struct oph_build *out_build)
{
    struct oph_bytes bytes;
    OPH_MESSAGE(record);
    const char *record_path = oph_pool_format("%s/record", folder);
    if (oph_disk_read(record_path, OPH_MAX_MESSAGE_BYTES, &bytes, NULL) != OPH_OK ||
        oph_message_parse(&record, bytes.data, bytes.size, NULL) != OPH_OK)
        return false;
    msgpack_object_array inputs = oph_get_array(&record.root, "inputs");
    for (uint32_t i = 0; i < inputs.size; i++) {
        const msgpack_object *input = &inputs.ptr[i];
        const char *path = oph_get_str(input, "path");
        if (!path ||
            !is_unchanged(path, oph_get_int(input, "stamp", 0), oph_get_str(input, "hash")))
            return false;
    }
    const char *library = oph_get_str(&record.root, "library");
    const char *symbol = oph_get_str(&record.root, "symbol");
    if (!library || !symbol)
        return false;
    *out_build = (struct oph_build){oph_pool_format("%s/%s", folder, library),
                                    oph_pool_format("%s", symbol)};
    return is_unchanged(out_build->library, 0, oph_get_str(&record.root, "library_hash"));
}

static bool is_before(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

static bool changed_since(const char *path, struct timespec moment)
{
    struct stat about;
    struct timespec now;
    bool exists = stat(path, &about) == 0;
    clock_gettime(CLOCK_REALTIME, &now);
    return !exists || (is_before(moment, about.st_ctim) && is_before(about.st_ctim, now));
}

/* Gives the build's key. An input that changed under the compiler gets a hash that nothing has,
 * since it is unknown what was read. */
static struct oph_hash put_inputs(struct oph_writer *record, const char *folder,
                                  const struct oph_compiled *compiled)
{
    oph_hasher key;
    oph_hasher_init(&key);
    oph_hasher_add_text(&key, basename(folder));
    oph_put_array(record, "inputs");
    for (size_t i = 0; i < compiled->inputs.count; i++) {
        const char *path = compiled->inputs.items[i];
        int64_t stamp = oph_file_stamp(path);
        struct oph_hash hash;
        if (!oph_hash_file(path, &hash) || changed_since(path, compiled->started)) {
            stamp = OPH_STAMP_UNSETTLED;
            hash = oph_hash_random();
        }
        oph_hasher_add_text(&key, path);
        oph_hasher_add_text(&key, hash.text);
        oph_put_map(record, NULL);
        oph_put_str(record, "path", path);
        oph_put_int(record, "stamp", stamp);
        oph_put_str(record, "hash", hash.text);
        oph_put_end(record);
    }
    oph_put_end(record);
    return oph_hasher_finish(&key);
}

oph_status oph_record_publish(struct oph_cache *cache, const char *folder,
                              const struct oph_compiled *compiled, struct oph_build *out_build,
                              oph_error *err)
{
    OPH_WRITER(record);
    const char *name = oph_pool_format("%s.so", put_inputs(&record, folder, compiled).text);
    *out_build = (struct oph_build){oph_pool_format("%s/%s", folder, name), compiled->symbol};
    struct oph_hash hash;
    if (!oph_hash_file(compiled->library, &hash) ||
        rename(compiled->library, out_build->library) != 0)
        return oph_error_errno(err, OPH_UNAVAILABLE, "cannot write %s", out_build->library);

    oph_put_str(&record, "library", name);
    oph_put_str(&record, "library_hash", hash.text);
    oph_put_str(&record, "symbol", compiled->symbol);
    OPH_TRY(oph_writer_finish(&record, err));
    struct oph_bytes map = {record.buffer.data + FRAME_HEADER_BYTES,
                            record.buffer.size - FRAME_HEADER_BYTES};
    return oph_cache_publish(cache, oph_pool_format("%s/record", folder), OPH_ONE_PIECE(map), err);
}
