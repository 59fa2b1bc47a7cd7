/* Any bytes as a message, and as a schema in one. */
#include "fuzz.h"
#include "protocol/schema.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    oph_error err;
    OPH_MESSAGE(message);
    OPH_AUTO(oph_schema_freep) struct oph_schema *schema = NULL;
    if (oph_message_parse(&message, (const char *)bytes, size, &err) != OPH_OK)
        return 0;
    MUST_HOLD(oph_get_error(&message.root, &err) <= OPH_CANCELLED);
    if (oph_schema_unpack(&message.root, &schema, &err) == OPH_OK)
        MUST_HOLD(schema->n_inputs + schema->n_outputs <= OPH_MAX_TENSORS);
    return 0;
}
