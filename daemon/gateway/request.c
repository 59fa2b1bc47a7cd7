/* Checks a request's call and the keys beside its tensors and attributes. */
#include "fields.h"

#define CALL_KEYS(...) OPH_KEYS(__VA_ARGS__, "max_reply", "id", "epoch")
#define ARGUMENT_KEYS "call", "op", "attrs", "inputs", "outputs", "timeout", "device"
#define MODE_KEYS "precise", "deterministic", "formats"
#define MIN_REPLY_BYTES (16 * OPH_KIB) /* any error fits */

static const struct call {
    const char *name, *subject;
    bool changes;
    const char *const *keys;
} calls[] = {
    [OPH_PEER_EXECUTE] = {"execute", NULL, true, CALL_KEYS(ARGUMENT_KEYS, MODE_KEYS, "state")},
    [OPH_PEER_INFER] = {"infer", NULL, false, CALL_KEYS(ARGUMENT_KEYS, MODE_KEYS)},
    [OPH_PEER_SUPPORTS] = {"supports", NULL, false, CALL_KEYS(ARGUMENT_KEYS, MODE_KEYS)},
    [OPH_PEER_OPEN] = {"open", NULL, true,
                       CALL_KEYS("call", "op", "attrs", "timeout", "idle_timeout", MODE_KEYS)},
    [OPH_PEER_DESCRIBE] = {"describe", NULL, false, CALL_KEYS("call", "op")},
    [OPH_PEER_CLOSE] = {"close", "state", false, CALL_KEYS("call", "state")},
    [OPH_PEER_LOAD] = {"load", "path", true, CALL_KEYS("call", "path")},
    [OPH_PEER_UNLOAD] = {"unload", "plugin", true, CALL_KEYS("call", "plugin")},
    [OPH_PEER_LIST] = {"list", NULL, false, CALL_KEYS("call")},
    [OPH_PEER_DEVICES] = {"devices", NULL, false, CALL_KEYS("call")},
    [OPH_PEER_STATUS] = {"status", NULL, false, CALL_KEYS("call")},
    [OPH_PEER_STATS] = {"stats", NULL, false, CALL_KEYS("call")},
};

static const char *const *const graph_keys = CALL_KEYS(
    "call", "graph", "attrs", "inputs", "outputs", "timeout", "device", "precise", "deterministic");

/* Nothing else may go into the text that libophost reads. */
static bool is_word(const char *text, size_t size_bytes)
{
    return text && *text && strlen(text) < size_bytes && !strpbrk(text, ",=");
}

static oph_status read_formats(struct oph_peer_request *request, oph_error *err)
{
    const msgpack_object *formats = oph_field(&request->message.root, "formats");
    if (formats && formats->type != MSGPACK_OBJECT_MAP)
        return oph_wrong_type("formats", formats, "a map from tensors' names to formats", err);
    size_t count = formats ? formats->via.map.size : 0;
    if (!count)
        return OPH_OK;
    if (count > OPH_MAX_TENSORS)
        return oph_over_limit(err, "got %zu formats; the limit is %d", count, OPH_MAX_TENSORS);
    char *end = oph_request_alloc(request, count * (OPH_MAX_NAME + OPH_FORMAT_SIZE));
    if (!(request->op.formats = end))
        return oph_error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        const char *name = oph_as_str(&formats->via.map.ptr[i].key);
        const char *format = oph_as_str(&formats->via.map.ptr[i].val);
        if (!is_word(name, OPH_MAX_NAME))
            return oph_refuse(err, "formats: a key is not the name of a tensor");
        if (!is_word(format, OPH_FORMAT_SIZE))
            return oph_refuse(err, "formats: \"%s\" has no name of a format, such as \"NHWC\"",
                              name);
        end += sprintf(end, "%s%s=%s", i ? "," : "", name, format);
    }
    return OPH_OK;
}

/* In all else, that is an `execute`. */
static bool is_graph(const struct oph_peer_request *request)
{
    return oph_streq(oph_get_str(&request->message.root, "call"), "evaluate");
}

static oph_status read_op(struct oph_peer_request *request, oph_error *err)
{
    const msgpack_object *root = &request->message.root, *op = oph_field(root, "op");
    struct oph_op_choice *choice = &request->op;
    if (is_graph(request)) {
        if (!(choice->graph = oph_get_str(root, "graph")))
            return oph_wrong_type("the graph to evaluate", oph_field(root, "graph"), "JSON text",
                                  err);
    } else if (op && oph_is_size(op)) {
        choice->id = op->via.u64;
    } else if (!(choice->name = oph_as_str(op))) {
        return oph_wrong_type("op", op, "a name or an id", err);
    }
    OPH_TRY(oph_read_flag(root, "precise", &choice->precise, err));
    OPH_TRY(oph_read_flag(root, "deterministic", &choice->deterministic, err));
    OPH_TRY(read_formats(request, err));
    return oph_read_text(root, "state", &request->state, err);
}

static oph_status read_arguments(struct oph_peer_request *request, oph_error *err)
{
    const msgpack_object *root = &request->message.root;
    OPH_TRY(read_op(request, err));
    OPH_TRY(oph_read_attrs(request, err));
    const struct oph_op_choice *op = &request->op;
    if (request->state && (request->n_attrs || op->precise || op->deterministic || op->formats))
        return oph_refuse(err, "a state has the attributes, modes and formats of its \"open\"; "
                               "give them there");
    OPH_TRY(oph_read_seconds(root, "timeout", &request->timeout_s, err));
    if (request->call > OPH_PEER_SUPPORTS) {
        request->idle_s = OPH_DEFAULT_IDLE_S;
        return oph_read_seconds(root, "idle_timeout", &request->idle_s, err);
    }
    OPH_TRY(oph_read_tensors(request, err));
    return oph_read_text(root, "device", &request->device, err);
}

static oph_status read_envelope(struct oph_peer_request *request, oph_error *err)
{
    const msgpack_object *root = &request->message.root;
    request->max_reply_bytes = OPH_DEFAULT_REPLY_BYTES;
    OPH_TRY(oph_read_size(root, "max_reply", &request->max_reply_bytes, err));
    if (request->max_reply_bytes < MIN_REPLY_BYTES)
        return oph_refuse(err, "max_reply is %zu, expected at least %zu", request->max_reply_bytes,
                          MIN_REPLY_BYTES);
    request->max_reply_bytes = OPH_MIN(request->max_reply_bytes, OPH_MAX_MESSAGE_BYTES);
    OPH_TRY(oph_read_text(root, "id", &request->id, err));
    OPH_TRY(oph_read_text(root, "epoch", &request->epoch, err));
    if (request->id && (!*request->id || strlen(request->id) > OPH_MAX_ID_BYTES))
        return oph_refuse(err, "id has %zu bytes, expected 1 to %d", strlen(request->id),
                          OPH_MAX_ID_BYTES);
    if (!calls[request->call].changes)
        request->id = request->epoch = NULL;
    return OPH_OK;
}

static oph_status read_call(struct oph_peer_request *request, oph_error *err)
{
    const msgpack_object *call = oph_field(&request->message.root, "call");
    const char *name = oph_as_str(call);
    if (!name)
        return oph_wrong_type("call", call, "a string", err);
    for (request->call = 0; request->call < OPH_COUNT(calls); request->call++)
        if (oph_streq(calls[request->call].name, name))
            return OPH_OK;
    request->call = OPH_PEER_EXECUTE;
    if (is_graph(request))
        return OPH_OK;
    return oph_error_set(
        err, OPH_NOT_FOUND,
        "there is no call \"%.100s\"; the calls are execute, evaluate, infer, supports, "
        "open, close, list, describe, load, unload, devices, status and stats",
        name);
}

oph_status oph_peer_request_parse(struct oph_peer_request *request, const void *bytes,
                                  size_t size_bytes, oph_error *err)
{
    if (size_bytes > OPH_MAX_REQUEST_BYTES)
        return oph_over_limit(err,
                              "a request of %zu bytes is over the limit of %zu; pass large tensors "
                              "in shm files",
                              size_bytes, OPH_MAX_REQUEST_BYTES);
    OPH_TRY(oph_message_parse(&request->message, bytes, size_bytes, err));
    OPH_TRY(read_call(request, err));
    const msgpack_object *root = &request->message.root;
    const struct call *call = &calls[request->call];
    OPH_TRY(oph_check_keys(root, is_graph(request) ? graph_keys : call->keys, err));
    OPH_TRY(read_envelope(request, err));
    if (call->subject && !(request->subject = oph_get_str(root, call->subject)))
        return oph_wrong_type(call->subject, oph_field(root, call->subject), "a string", err);
    if (request->call == OPH_PEER_LOAD && request->subject[0] != '/')
        return oph_refuse(err, "path is \"%.100s\", expected an absolute path", request->subject);
    return request->call <= OPH_PEER_DESCRIBE ? read_arguments(request, err) : OPH_OK;
}

void oph_peer_request_fini(struct oph_peer_request *request)
{
    oph_message_fini(&request->message);
}
