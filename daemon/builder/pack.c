/* Encodes and decodes packs. */
#include "pack.h"

#include "contract.h"
#include "names.h"

#include <endian.h>

#define MAGIC "OPHPACK\n"
#define FORMAT 1
/* Leaves room for the most files with the longest names. */
#define MAX_PACK_BYTES (OPH_MAX_VERSION_BYTES + 32 * OPH_MIB)

/* Numbers are little-endian. */
struct __attribute__((packed)) pack_header {
    char magic[sizeof MAGIC - 1];
    uint32_t format;
    uint32_t n_files;
};

struct __attribute__((packed)) file_header {
    uint32_t name_bytes;
    uint64_t content_bytes;
};

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const struct oph_pack_file *)a)->name, ((const struct oph_pack_file *)b)->name);
}

static struct oph_bytes kept(const void *bytes, size_t size)
{
    return (struct oph_bytes){oph_pool_copy(bytes, size), size};
}

static struct oph_hash hash_of(const struct oph_bytes *pieces, size_t count)
{
    oph_hasher hasher;
    oph_hasher_init(&hasher);
    for (size_t i = 0; i < count; i++)
        oph_hasher_add(&hasher, pieces[i].data, pieces[i].size);
    return oph_hasher_finish(&hasher);
}

void oph_pack_seal(struct oph_pack *pack)
{
    if (pack->n_files)
        qsort(pack->files, pack->n_files, sizeof *pack->files, compare_files);
    struct oph_bytes *pieces = oph_pool_alloc((3 * pack->n_files + 2) * sizeof *pieces);
    size_t count = 0;
    struct pack_header header = {MAGIC, htole32(FORMAT), htole32((uint32_t)pack->n_files)};
    pieces[count++] = kept(&header, sizeof header);
    for (size_t i = 0; i < pack->n_files; i++) {
        const struct oph_pack_file *file = &pack->files[i];
        size_t name_bytes = strlen(file->name);
        struct file_header sizes = {htole32((uint32_t)name_bytes), htole64(file->content.size)};
        pieces[count++] = kept(&sizes, sizeof sizes);
        pieces[count++] = (struct oph_bytes){file->name, name_bytes};
        pieces[count++] = file->content;
    }
    pack->hash = hash_of(pieces, count);
    pieces[count++] = kept(pack->hash.bytes, OPH_HASH_BYTES);
    pack->encoded = (struct oph_pieces){pieces, count};
}

/* NULL when fewer bytes remain. */
static const void *take(struct oph_bytes *rest, uint64_t size)
{
    if (size > rest->size)
        return NULL;
    rest->data += size;
    rest->size -= size;
    return rest->data - size;
}

static bool take_file(struct oph_bytes *rest, struct oph_pack_file *out_file)
{
    const struct file_header *sizes = take(rest, sizeof *sizes);
    const char *name = sizes ? take(rest, le32toh(sizes->name_bytes)) : NULL;
    if (!name || memchr(name, '\0', le32toh(sizes->name_bytes)))
        return false;
    out_file->name = oph_pool_copy(name, le32toh(sizes->name_bytes));
    out_file->content.size = le64toh(sizes->content_bytes);
    out_file->content.data = take(rest, out_file->content.size);
    return out_file->content.data;
}

static oph_status damaged(const char *cause, oph_error *err)
{
    return oph_error_set(err, OPH_BUILD_ERROR, "the pack is damaged: %s", cause);
}

static oph_status take_files(struct oph_bytes rest, size_t count, struct oph_pack *pack,
                             oph_error *err)
{
    if (count > OPH_MAX_VERSION_FILES)
        return damaged("it has too many files", err);
    while (pack->n_files < count) {
        struct oph_pack_file *file = OPH_APPEND(pack->files, pack->n_files);
        if (!take_file(&rest, file))
            return damaged("a file's entry is malformed", err);
        if (!oph_name_is_valid(file->name))
            return damaged(oph_pool_format("no file may be named \"%.200s\"", file->name), err);
        if (pack->n_files > 1 && compare_files(file - 1, file) >= 0)
            return damaged("its files are out of order", err);
    }
    if (rest.size)
        return damaged("bytes follow its last file", err);
    return oph_pack_find(pack, OPH_MANIFEST_NAME) ? OPH_OK : damaged("it has no manifest", err);
}

oph_status oph_pack_read(int fd, struct oph_pack *out_pack, oph_error *err)
{
    struct oph_bytes *whole = oph_pool_alloc(sizeof *whole);
    OPH_TRY(oph_disk_read_fd(fd, "the pack", MAX_PACK_BYTES, whole, err));
    struct oph_bytes rest = *whole;
    const struct pack_header *header = take(&rest, sizeof *header);
    if (!header || memcmp(header->magic, MAGIC, sizeof header->magic) != 0)
        return damaged("it does not start like one", err);
    if (le32toh(header->format) != FORMAT)
        return oph_error_set(err, OPH_BUILD_ERROR,
                             "the pack has format %u, and this release reads format %d",
                             le32toh(header->format), FORMAT);
    if (rest.size < OPH_HASH_BYTES)
        return damaged("it is cut short", err);

    rest.size -= OPH_HASH_BYTES;
    *out_pack = (struct oph_pack){
        .encoded = {whole, 1},
        .hash = hash_of(&(struct oph_bytes){whole->data, whole->size - OPH_HASH_BYTES}, 1)};
    if (memcmp(out_pack->hash.bytes, rest.data + rest.size, OPH_HASH_BYTES) != 0)
        return damaged("its hash does not match its content", err);
    return take_files(rest, le32toh(header->n_files), out_pack, err);
}

const struct oph_pack_file *oph_pack_find(const struct oph_pack *pack, const char *name)
{
    if (!pack->n_files)
        return NULL;
    return bsearch(&(struct oph_pack_file){.name = name}, pack->files, pack->n_files,
                   sizeof *pack->files, compare_files);
}

bool oph_pack_has_folder(const struct oph_pack *pack, const char *name)
{
    for (size_t i = 0; i < pack->n_files; i++) {
        const char *rest = oph_text_after(pack->files[i].name, name);
        if (rest && (*rest == '/' || !*name || oph_streq(name, "/")))
            return true;
    }
    return false;
}
