/* Builds a message without counting its entries ahead. */
#include "protocol/message.h"

#include <assert.h>
#include <endian.h>

static int append(void *data, const char *bytes, size_t size)
{
    struct oph_writer *writer = data;
    if (!writer->failed && size && msgpack_sbuffer_write(&writer->buffer, bytes, size) != 0)
        writer->failed = true;
    return 0;
}

/* Writes the key of the next entry, and gives the packer for its value. */
static msgpack_packer entry(struct oph_writer *writer, const char *key)
{
    msgpack_packer packer = {.data = writer, .callback = append};
    writer->open[writer->depth - 1].count++;
    if (key)
        msgpack_pack_str_with_body(&packer, key, strlen(key));
    return packer;
}

/* The 32-bit forms, whose count can be patched in at the end. */
enum {
    ARRAY_32 = 0xdd,
    MAP_32 = 0xdf
};

static void open_container(struct oph_writer *writer, unsigned char tag)
{
    assert(writer->depth < (int)OPH_COUNT(writer->open));
    writer->open[writer->depth].at = writer->buffer.size + 1;
    writer->open[writer->depth++].count = 0;
    append(writer, (const char[5]){(char)tag}, 5);
}

static void patch(struct oph_writer *writer, size_t at, uint32_t value)
{
    value = htobe32(value);
    if (!writer->failed)
        memcpy(writer->buffer.data + at, &value, sizeof value);
}

void oph_writer_init(struct oph_writer *writer)
{
    *writer = (struct oph_writer){0};
    append(writer, (const char[4]){0}, 4);
    open_container(writer, MAP_32);
}

void oph_writer_fini(struct oph_writer *writer)
{
    free(oph_steal(&writer->buffer.data));
}

void oph_put_str(struct oph_writer *writer, const char *key, const char *text)
{
    msgpack_packer packer = entry(writer, key);
    if (text)
        msgpack_pack_str_with_body(&packer, text, strlen(text));
    else
        msgpack_pack_nil(&packer);
}

void oph_put_int(struct oph_writer *writer, const char *key, int64_t value)
{
    msgpack_packer packer = entry(writer, key);
    msgpack_pack_int64(&packer, value);
}

void oph_put_float(struct oph_writer *writer, const char *key, double value)
{
    msgpack_packer packer = entry(writer, key);
    msgpack_pack_double(&packer, value);
}

void oph_put_bool(struct oph_writer *writer, const char *key, bool value)
{
    oph_put_object(writer, key,
                   &(msgpack_object){.type = MSGPACK_OBJECT_BOOLEAN, .via.boolean = value});
}

void oph_put_object(struct oph_writer *writer, const char *key, const msgpack_object *object)
{
    msgpack_packer packer = entry(writer, key);
    if (object)
        msgpack_pack_object(&packer, *object);
    else
        msgpack_pack_nil(&packer);
}

void oph_put_map(struct oph_writer *writer, const char *key)
{
    entry(writer, key);
    open_container(writer, MAP_32);
}

void oph_put_array(struct oph_writer *writer, const char *key)
{
    entry(writer, key);
    open_container(writer, ARRAY_32);
}

void oph_put_end(struct oph_writer *writer)
{
    writer->depth--;
    patch(writer, writer->open[writer->depth].at, writer->open[writer->depth].count);
}

void oph_put_error(struct oph_writer *writer, const oph_error *error)
{
    oph_put_map(writer, "error");
    oph_put_str(writer, "code", oph_status_name(error->status));
    oph_put_str(writer, "message", error->message);
    oph_put_end(writer);
}

oph_status oph_writer_finish(struct oph_writer *writer, oph_error *err)
{
    while (writer->depth > 0)
        oph_put_end(writer);
    if (writer->failed)
        return oph_error_no_memory(err);
    size_t size = writer->buffer.size - 4;
    if (size > OPH_MAX_MESSAGE_BYTES)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "a message of %zu bytes is over the limit of %zu", size,
                             OPH_MAX_MESSAGE_BYTES);
    patch(writer, 0, (uint32_t)size);
    return OPH_OK;
}
