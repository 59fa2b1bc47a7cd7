/* Any text as another system's description. A failure has a place, and files stay in their folder.
 */
#include "daemon/builder/import/import.h"
#include "fuzz.h"

static void check_files(struct oph_writer *writer)
{
    OPH_MESSAGE(reply);
    MUST_HOLD(oph_message_from_writer(&reply, writer, NULL) == OPH_OK);
    msgpack_object_array files = oph_get_array(&reply.root, "files");
    MUST_HOLD(files.size >= 2 && oph_get_array(&reply.root, "ops").size >= 1);
    for (uint32_t i = 0; i < files.size; i++) {
        const char *name = oph_get_str(&files.ptr[i], "name");
        MUST_HOLD(name && name[0] != '.' && !strchr(name, '/'));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    OPH_WRITER(writer);
    oph_error err;
    struct oph_bytes text = {oph_pool_copy((const char *)bytes, size), size};
    if (oph_import_text("file", text, &writer, &err) == OPH_OK)
        check_files(&writer);
    else
        MUST_HOLD(oph_text_after(err.message, "file:") && strtol(err.message + 5, NULL, 10) > 0);
    oph_pool_release(NULL);
    return 0;
}
