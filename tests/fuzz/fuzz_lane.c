/* Any bytes as a request in a lane. What is taken must lie inside the slot or the region. */
#include "daemon/worker/door.h"
#include "daemon/worker/general.h"
#include "daemon/worker/request.h"
#include "fuzz.h"

#define REGION_BYTES 4096

static struct oph_slot slot;
static struct oph_frame frame;
static char region[REGION_BYTES];

#define TENSOR(...) (&(struct oph_schema_tensor){__VA_ARGS__})

/* Entry 0 has the native form, entry 1 a type list, and entry 2 is general. None is ever called. */
static void load_entry(int number, const char *args)
{
    OPH_AUTO(oph_schema_freep) struct oph_schema *schema = NULL;
    bool is_general = number == 2;
    MUST_HOLD(
        !oph_schema_new("op", NULL, &schema, NULL) &&
        !oph_schema_add_attr(schema, "name", "str", NULL) &&
        !oph_schema_add_attr(schema, "count", is_general ? "list[list[int]]" : "int", NULL) &&
        !oph_schema_add_input(
            schema, TENSOR("x", "float32[..., D]", .list = is_general, .strided = is_general),
            NULL) &&
        !oph_schema_add_input(
            schema, TENSOR("w", is_general ? "bytes[D]" : "any[D]", .optional = true), NULL) &&
        !oph_schema_add_output(
            schema,
            TENSOR("y", is_general ? "int64[K <= D, ?]" : "int64[*]", .optional = is_general),
            NULL));
    OPH_WRITER(writer);
    oph_put_int(&writer, "entry", number);
    oph_put_map(&writer, "op");
    oph_put_schema(&writer, "schema", schema);
    oph_put_str(&writer, "args", args);
    oph_put_end(&writer);
    oph_put_str(&writer, "variant", "");
    oph_put_str(&writer, "library", "libm.so.6");
    oph_put_str(&writer, "symbol", "nan");
    OPH_MESSAGE(request);
    MUST_HOLD(!oph_message_from_writer(&request, &writer, NULL) &&
              !oph_entry_load(&request.root, NULL));
}

static void set_up(void)
{
    load_entry(0, NULL);
    load_entry(1, "ptr x, shape w, tensor y, int8 D // count, ref int size(x) * count, str name");
    load_entry(2, NULL);
    oph_door.regions[1].base = region;
    oph_door.regions[1].size_bytes = REGION_BYTES;
    oph_context_init(&frame.context, NULL, frame.message);
}

static bool lies_in(const oph_tensor *tensor, const char *base, size_t size_bytes)
{
    size_t size = oph_tensor_size_bytes(tensor), below = 0;
    if (size && oph_dtype_is_plain(tensor->dtype))
        MUST_HOLD(oph_strided_span(tensor, &below, &size));
    size_t offset = (uintptr_t)tensor->data - below - (uintptr_t)base;
    return offset <= size_bytes && size <= size_bytes - offset;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!oph_entry_find(0))
        set_up();
    char *request = (char *)&slot + offsetof(struct oph_slot, request); /* and its words */
    memset(request, 0, 4096);
    memcpy(request, bytes, OPH_MIN(size, 4096));
    slot.request.n_knocks = 0; /* there is no door */
    oph_error err;
    bool is_taken = oph_frame_fill(&frame, &slot, &err) == OPH_OK;
    if (is_taken && frame.request.form != OPH_REQUEST_PLAIN)
        is_taken = !oph_general_begin(&frame, &err) && !oph_general_settle(&frame, &slot, &err) &&
                   frame.request.form == OPH_REQUEST_GENERAL;
    for (size_t i = 0; is_taken && i < frame.entry->n_tensors; i++) {
        const oph_tensor *tensor = frame.tensors[i];
        MUST_HOLD(tensor || frame.entry->schema->tensors[i].optional);
        for (size_t k = 0; tensor && k < oph_tensor_item_count(tensor); k++)
            MUST_HOLD(lies_in(&oph_tensor_items(tensor)[k], region, REGION_BYTES) ||
                      lies_in(&oph_tensor_items(tensor)[k], slot.data, sizeof slot.data));
    }
    MUST_HOLD(!is_taken || strlen(frame.attrs[0].s) <= sizeof slot.data);
    oph_context_free_scratch(&frame.context);
    return 0;
}
