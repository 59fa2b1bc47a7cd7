/* Any bytes as a gateway's request. What is taken must be safe to act on without another check. */
#include "daemon/gateway/request.h"
#include "fuzz.h"
#include "protocol/dtype.h"

#include <limits.h>

static void check_tensor(const struct oph_peer_tensor *tensor)
{
    const oph_spec *spec = &tensor->spec;
    MUST_HOLD(spec->ndim >= OPH_UNKNOWN && spec->ndim <= OPH_MAX_RANK);
    for (int32_t i = 0; i < spec->ndim; i++)
        MUST_HOLD(spec->shape[i] >= OPH_UNKNOWN);
    MUST_HOLD(!spec->dtype.bits || oph_dtype_name(spec->dtype));
    MUST_HOLD(tensor->offset <= INT64_MAX);
    const char *name = tensor->shm;
    MUST_HOLD(!name || (*name && strlen(name) <= NAME_MAX && !strchr(name, '/') &&
                        !oph_streq(name, ".") && !oph_streq(name, "..")));
}

static void check_contents(const struct oph_peer_tensor *input)
{
    const oph_spec *spec = &input->spec;
    MUST_HOLD(spec->ndim >= 0 && spec->dtype.bits && !input->shm != !input->data);
    size_t count = 1, last = 0; /* may wrap only on the way to 0 */
    for (int32_t i = 0; i < spec->ndim; i++) {
        MUST_HOLD(spec->shape[i] >= 0 && (!input->strides || input->strides[i] >= 0));
        count *= (size_t)spec->shape[i];
        last += input->strides ? ((size_t)spec->shape[i] - 1) * (size_t)input->strides[i] : 0;
    }
    size_t span = input->strides && count ? last + 1 : count;
    size_t size = spec->dtype.bits == 4 ? (span + 1) / 2 : span * oph_dtype_size(spec->dtype);
    if (oph_dtype_is_bytes(spec->dtype)) {
        size += sizeof(int64_t);
        MUST_HOLD(size <= input->size_bytes);
        MUST_HOLD(input->shm ||
                  oph_offsets_are_sound(input->data, (int64_t)count, input->size_bytes - size));
        size += input->data ? (size_t)((int64_t *)input->data)[count] : 0;
    }
    MUST_HOLD(size == input->size_bytes && (!input->strides || input->shm));
    if (input->data && size) /* the sanitizer checks that it is there */
        (void)((const volatile char *)input->data)[size - 1];
}

/* Returns how many items its lists have. */
static size_t check_tensors(const struct oph_peer_tensor *tensors, size_t count, bool need_contents)
{
    size_t n_items = 0;
    for (const struct oph_peer_tensor *tensor = tensors; count--; tensor++) {
        for (size_t i = 0; i < oph_peer_item_count(tensor); i++) {
            const struct oph_peer_tensor *item = &oph_peer_items(tensor)[i];
            check_tensor(item);
            MUST_HOLD(!item->items);
            if (item->data || (need_contents && !tensor->is_absent))
                check_contents(item);
            n_items += tensor->items != NULL;
        }
    }
    return n_items;
}

static void check_list(const oph_attr *attr)
{
    for (int64_t i = 0; attr->type == OPH_ATTR_STR_LIST && i < attr->value.strs.count; i++)
        MUST_HOLD(strlen(attr->value.strs.data[i]) < OPH_MAX_REQUEST_BYTES);
    for (int64_t i = 0; attr->type == OPH_ATTR_INT_LIST_LIST && i < attr->value.int_lists.count;
         i++)
        MUST_HOLD(!attr->value.int_lists.data[i].count == !attr->value.int_lists.data[i].data);
}

static void check_arguments(const struct oph_peer_request *request)
{
    MUST_HOLD(request->n_inputs <= OPH_MAX_TENSORS && request->n_outputs <= OPH_MAX_TENSORS &&
              request->n_attrs <= OPH_MAX_ATTRS && request->timeout_s >= 0);
    size_t n_items =
        check_tensors(request->inputs, request->n_inputs, request->call == OPH_PEER_EXECUTE) +
        check_tensors(request->outputs, request->n_outputs, false);
    MUST_HOLD(n_items <= OPH_MAX_CALL_TENSORS);
    for (size_t i = 0; i < request->n_attrs; i++) {
        check_list(&request->attrs[i]);
        for (size_t k = 0; k < i; k++)
            MUST_HOLD(strcmp(request->attrs[i].name, request->attrs[k].name) != 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    OPH_AUTO(oph_peer_request_fini) struct oph_peer_request request = {0};
    oph_error err;
    /* The gateway frees the peer's bytes before it acts on the request. */
    void *copy = malloc(size + 1);
    MUST_HOLD(copy);
    oph_status status = oph_peer_request_parse(&request, memcpy(copy, bytes, size), size, &err);
    free(copy);
    if (status != OPH_OK) {
        MUST_HOLD(status == OPH_INVALID_ARGUMENT || status == OPH_LIMIT_EXCEEDED ||
                  status == OPH_NOT_FOUND);
        MUST_HOLD(err.status == status && err.message[0]);
        return 0;
    }
    MUST_HOLD(request.call <= OPH_PEER_STATS && request.max_reply_bytes <= OPH_MAX_MESSAGE_BYTES);
    MUST_HOLD(!request.id || (*request.id && strlen(request.id) <= OPH_MAX_ID_BYTES));
    MUST_HOLD(request.subject || request.call <= OPH_PEER_DESCRIBE ||
              request.call >= OPH_PEER_LIST);
    MUST_HOLD(!request.state || request.call == OPH_PEER_EXECUTE);
    MUST_HOLD(request.call != OPH_PEER_LOAD || request.subject[0] == '/');
    check_arguments(&request);
    return 0;
}
