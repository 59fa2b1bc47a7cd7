/* Decodes a message from a peer, and reads its fields. */
#include "protocol/message.h"

/* Bounds the decoded size, since one byte can stand for a 24-byte object. */
#define MAX_OBJECTS ((uint64_t)1 << 19)

/* For each tag from 0xc0 on: the bytes of its count, the fixed bytes after that, and how many
 * objects each counted unit holds (0 when the unit is a byte). */
static const struct {
    uint8_t count_bytes, fixed_bytes, objects;
} tags[32] = {
    [0x04] = {1, 0, 0},  [0x05] = {2, 0, 0}, [0x06] = {4, 0, 0}, [0x07] = {1, 1, 0},
    [0x08] = {2, 1, 0},  [0x09] = {4, 1, 0}, [0x0a] = {0, 4, 0}, [0x0b] = {0, 8, 0},
    [0x0c] = {0, 1, 0},  [0x0d] = {0, 2, 0}, [0x0e] = {0, 4, 0}, [0x0f] = {0, 8, 0},
    [0x10] = {0, 1, 0},  [0x11] = {0, 2, 0}, [0x12] = {0, 4, 0}, [0x13] = {0, 8, 0},
    [0x14] = {0, 2, 0},  [0x15] = {0, 3, 0}, [0x16] = {0, 5, 0}, [0x17] = {0, 9, 0},
    [0x18] = {0, 17, 0}, [0x19] = {1, 0, 0}, [0x1a] = {2, 0, 0}, [0x1b] = {4, 0, 0},
    [0x1c] = {2, 0, 1},  [0x1d] = {4, 0, 1}, [0x1e] = {2, 0, 2}, [0x1f] = {4, 0, 2},
};

/* msgpack-c allocates for a declared count before it reads an element, and accepts trailing bytes.
 * So check first that the bytes are exactly one object. */
static bool is_one_object(const unsigned char *bytes, size_t size)
{
    uint64_t at = 0, declared = 1;
    for (uint64_t seen = 0; seen < declared; seen++) {
        if (at >= size || declared > MAX_OBJECTS)
            return false;
        unsigned tag = bytes[at++];
        if (tag < 0x80 || tag >= 0xe0)
            continue;
        if (tag < 0xa0) {
            declared += (uint64_t)(tag & 15) * (tag < 0x90 ? 2 : 1);
        } else if (tag < 0xc0) {
            at += tag & 31;
        } else {
            uint64_t count = 0;
            for (unsigned i = 0; i < tags[tag & 31].count_bytes; i++, at++)
                count = count << 8 | (at < size ? bytes[at] : 0);
            declared += count * tags[tag & 31].objects;
            at += tags[tag & 31].fixed_bytes + (tags[tag & 31].objects ? 0 : count);
        }
    }
    return at == size;
}

static oph_status malformed(oph_error *err)
{
    return oph_error_set(err, OPH_INVALID_ARGUMENT,
                         "the message is not one well-formed msgpack map");
}

static oph_status copy_bytes(msgpack_zone *zone, const char **bytes, size_t size, oph_error *err)
{
    char *copy = msgpack_zone_malloc_no_align(zone, size + 1);
    if (!copy)
        return oph_error_no_memory(err);
    if (size)
        memcpy(copy, *bytes, size);
    copy[size] = '\0';
    *bytes = copy;
    return OPH_OK;
}

/* Moves all bytes into the zone, and makes C strings of them. msgpack-c bounds the depth. */
static oph_status own_bytes(msgpack_zone *zone, msgpack_object *object, oph_error *err)
{
    switch (object->type) {
    case MSGPACK_OBJECT_STR:
        OPH_TRY(copy_bytes(zone, &object->via.str.ptr, object->via.str.size, err));
        return strlen(object->via.str.ptr) == object->via.str.size ? OPH_OK : malformed(err);
    case MSGPACK_OBJECT_BIN:
        return copy_bytes(zone, &object->via.bin.ptr, object->via.bin.size, err);
    case MSGPACK_OBJECT_EXT:
        return malformed(err);
    case MSGPACK_OBJECT_ARRAY:
        for (uint32_t i = 0; i < object->via.array.size; i++)
            OPH_TRY(own_bytes(zone, &object->via.array.ptr[i], err));
        return OPH_OK;
    case MSGPACK_OBJECT_MAP:
        for (uint32_t i = 0; i < object->via.map.size; i++) {
            OPH_TRY(own_bytes(zone, &object->via.map.ptr[i].key, err));
            OPH_TRY(own_bytes(zone, &object->via.map.ptr[i].val, err));
        }
        return OPH_OK;
    default:
        return OPH_OK;
    }
}

oph_status oph_message_parse(struct oph_message *message, const char *bytes, size_t size_bytes,
                             oph_error *err)
{
    if (!is_one_object((const unsigned char *)bytes, size_bytes))
        return malformed(err);
    message->zone = msgpack_zone_new(2048);
    if (!message->zone)
        return oph_error_no_memory(err);
    msgpack_object root;
    msgpack_unpack_return result = msgpack_unpack(bytes, size_bytes, NULL, message->zone, &root);
    if (result == MSGPACK_UNPACK_NOMEM_ERROR)
        return oph_error_set(err, OPH_LIMIT_EXCEEDED,
                             "out of memory, or a message nests more than 32 deep");
    if (result != MSGPACK_UNPACK_SUCCESS || root.type != MSGPACK_OBJECT_MAP)
        return malformed(err);
    OPH_TRY(own_bytes(message->zone, &root, err));
    message->root = root;
    return OPH_OK;
}

oph_status oph_message_from_writer(struct oph_message *message, struct oph_writer *writer,
                                   oph_error *err)
{
    OPH_TRY(oph_writer_finish(writer, err));
    return oph_message_parse(message, writer->buffer.data + 4, writer->buffer.size - 4, err);
}

void oph_message_fini(struct oph_message *message)
{
    for (size_t i = 0; i < message->n_fds; i++)
        oph_closep(&message->fds[i]);
    msgpack_zone_free(message->zone);
    free(message->bytes);
    *message = (struct oph_message){0};
}

int oph_message_take_fd(struct oph_message *message, size_t index)
{
    return index < message->n_fds ? oph_steal_fd(&message->fds[index]) : -1;
}

const char *oph_as_str(const msgpack_object *object)
{
    return object && object->type == MSGPACK_OBJECT_STR ? object->via.str.ptr : NULL;
}

const msgpack_object *oph_get(const msgpack_object *map, const char *key)
{
    if (!map || map->type != MSGPACK_OBJECT_MAP)
        return NULL;
    for (uint32_t i = 0; i < map->via.map.size; i++)
        if (oph_streq(oph_as_str(&map->via.map.ptr[i].key), key))
            return &map->via.map.ptr[i].val;
    return NULL;
}

const char *oph_get_str(const msgpack_object *map, const char *key)
{
    return oph_as_str(oph_get(map, key));
}

int64_t oph_get_int(const msgpack_object *map, const char *key, int64_t missing)
{
    const msgpack_object *value = oph_get(map, key);
    bool fits = value && (value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER ||
                          (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER && value->via.i64 >= 0));
    return fits ? value->via.i64 : missing;
}

double oph_get_float(const msgpack_object *map, const char *key, double missing)
{
    const msgpack_object *value = oph_get(map, key);
    return value && value->type == MSGPACK_OBJECT_FLOAT64 ? value->via.f64 : missing;
}

bool oph_get_bool(const msgpack_object *map, const char *key)
{
    const msgpack_object *value = oph_get(map, key);
    return value && value->type == MSGPACK_OBJECT_BOOLEAN && value->via.boolean;
}

msgpack_object_array oph_get_array(const msgpack_object *map, const char *key)
{
    const msgpack_object *value = oph_get(map, key);
    return value && value->type == MSGPACK_OBJECT_ARRAY ? value->via.array
                                                        : (msgpack_object_array){0};
}

oph_status oph_get_error(const msgpack_object *map, oph_error *err)
{
    const msgpack_object *error = oph_get(map, "error");
    const char *message = oph_get_str(error, "message");
    if (!message)
        return OPH_OK;
    oph_status status = oph_status_parse(oph_get_str(error, "code"));
    return oph_error_set(err, status, "%s", message);
}
