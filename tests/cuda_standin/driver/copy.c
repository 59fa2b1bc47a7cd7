/* Copies and fills. Addresses are checked when the work is queued, and again when it runs. */
#include "driver/driver.h"

enum kind {
    UPLOAD = STANDIN_UPLOADED,
    DOWNLOAD = STANDIN_DOWNLOADED,
    COPY = STANDIN_COPIED,
    FILL
};

struct transfer {
    struct work work;
    enum kind kind;
    uint64_t to, from; /* device addresses, where the kind has them */
    char *host;
    size_t size_bytes;
    uint32_t pattern;
};

/* A range may run through mappings that touch. Any device's right will do, as copies can cross. */
static bool is_usable(uint64_t address, size_t size_bytes, bool is_write)
{
    for (size_t done = 0; done < size_bytes;) {
        const struct mapping *mapping = mapping_find(address + done);
        if (!mapping || !(is_write ? mapping->writers : mapping->readers))
            return false;
        done = mapping->base + mapping->size_bytes - address;
    }
    return true;
}

/* Gives the bytes at an address, and cuts the size down to what the mapping holds from there. */
static char *piece(const struct mapping *mapping, uint64_t address, size_t *size_bytes)
{
    size_t offset = address - mapping->base;
    if (*size_bytes > mapping->size_bytes - offset)
        *size_bytes = mapping->size_bytes - offset;
    return mapping->bytes + offset;
}

static void fill(char *bytes, size_t size_bytes, uint32_t pattern)
{
    if (pattern == (pattern & 0xff) * 0x01010101U)
        memset(bytes, (int)(pattern & 0xff), size_bytes);
    else
        for (size_t i = 0; i < size_bytes; i += sizeof pattern)
            memcpy(bytes + i, &pattern, sizeof pattern);
}

/* Gives how many bytes it moved, which is 0 if the memory has gone. */
static size_t move_piece(const struct transfer *transfer, size_t done)
{
    uint64_t to = transfer->to + done, from = transfer->from + done;
    struct mapping *target = transfer->to ? mapping_pin(to, UINT32_MAX, true) : NULL;
    struct mapping *source = transfer->from ? mapping_pin(from, UINT32_MAX, false) : NULL;
    size_t size = transfer->size_bytes - done;
    char *host = transfer->host ? transfer->host + done : NULL;
    char *out = target ? piece(target, to, &size) : transfer->to ? NULL : host;
    const char *in = source ? piece(source, from, &size) : transfer->from ? NULL : host;
    if (out && transfer->kind == FILL)
        fill(out, size, transfer->pattern);
    else if (out && in)
        memmove(out, in, size);
    else
        size = 0;
    mapping_unpin(target);
    mapping_unpin(source);
    return size;
}

static oph_cu_result run_transfer(struct work *work, oph_cu_context context)
{
    (void)context;
    const struct transfer *transfer = (struct transfer *)work;
    for (size_t done = 0, moved; done < transfer->size_bytes; done += moved) {
        moved = move_piece(transfer, done);
        if (!moved) {
            COMPLAIN("a queued copy of %zu bytes lost its memory", transfer->size_bytes);
            return CU_ILLEGAL_ADDRESS;
        }
    }
    return 0;
}

static oph_cu_result add_transfer(oph_cu_stream stream, struct transfer asked)
{
    size_t size = asked.size_bytes;
    bool reads = asked.kind == DOWNLOAD || asked.kind == COPY;
    NEED(size, 0);
    NEED(asked.kind == DOWNLOAD || is_usable(asked.to, size, true), CU_INVALID_VALUE);
    NEED(!reads || is_usable(asked.from, size, false), CU_INVALID_VALUE);
    NEED(asked.kind >= COPY || (asked.host && !mapping_find((uintptr_t)asked.host)),
         CU_INVALID_VALUE);
    struct transfer *transfer = malloc(sizeof *transfer + (asked.kind == UPLOAD ? size : 0));
    NEED(transfer, CU_OUT_OF_MEMORY);
    *transfer = asked;
    transfer->work.run = run_transfer;
    if (asked.kind == UPLOAD)
        transfer->host = memcpy(transfer + 1, asked.host, size);
    if (asked.kind != FILL && !stream->capture)
        driver.counts[asked.kind] += size;
    stream_add(stream, &transfer->work);
    return 0;
}

static oph_cu_result queue(oph_cu_stream stream, struct transfer asked)
{
    ENTER_CONTEXT();
    TRY(stream_use(context, stream, &stream));
    return add_transfer(stream, asked);
}

oph_cu_result cuMemcpyHtoDAsync_v2(oph_cu_pointer to, const void *from, size_t size_bytes,
                                   oph_cu_stream stream)
{
    return queue(stream,
                 (struct transfer){.kind = UPLOAD, .to = to, .host = (char *)from, size_bytes});
}

oph_cu_result cuMemcpyDtoHAsync_v2(void *to, oph_cu_pointer from, size_t size_bytes,
                                   oph_cu_stream stream)
{
    return queue(stream, (struct transfer){.kind = DOWNLOAD, .from = from, .host = to, size_bytes});
}

oph_cu_result cuMemcpyDtoDAsync_v2(oph_cu_pointer to, oph_cu_pointer from, size_t size_bytes,
                                   oph_cu_stream stream)
{
    return queue(stream,
                 (struct transfer){.kind = COPY, .to = to, .from = from, .size_bytes = size_bytes});
}

oph_cu_result cuMemsetD8Async(oph_cu_pointer to, unsigned char value, size_t count,
                              oph_cu_stream stream)
{
    return queue(stream, (struct transfer){
                             .kind = FILL, .to = to, .size_bytes = count, value * 0x01010101U});
}

oph_cu_result cuMemsetD32Async(oph_cu_pointer to, unsigned value, size_t count,
                               oph_cu_stream stream)
{
    NEED(to % 4 == 0 && count <= SIZE_MAX / 4, CU_INVALID_VALUE);
    return queue(stream, (struct transfer){.kind = FILL, .to = to, .size_bytes = 4 * count, value});
}

/* As documented for pageable memory, it returns once the source is staged, not once it arrives. */
oph_cu_result cuMemcpyHtoD_v2(oph_cu_pointer to, const void *from, size_t size_bytes)
{
    return cuStreamSynchronize(NULL) ?: cuMemcpyHtoDAsync_v2(to, from, size_bytes, NULL);
}

oph_cu_result cuMemcpyDtoH_v2(void *to, oph_cu_pointer from, size_t size_bytes)
{
    ENTER_CONTEXT();
    oph_cu_stream stream;
    TRY(stream_use(context, NULL, &stream));
    TRY(capture_check_wait(stream));
    TRY(add_transfer(stream,
                     (struct transfer){.kind = DOWNLOAD, .from = from, .host = to, size_bytes}));
    return stream_wait(stream);
}

/* As documented, it does not wait. */
oph_cu_result cuMemcpyDtoD_v2(oph_cu_pointer to, oph_cu_pointer from, size_t size_bytes)
{
    return cuMemcpyDtoDAsync_v2(to, from, size_bytes, NULL);
}
