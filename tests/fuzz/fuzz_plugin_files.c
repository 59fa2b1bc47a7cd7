/* Any bytes as a source, as a pack, and as changes to a real shared library. */
#include "daemon/builder/elf_file.h"
#include "daemon/builder/include_scan.h"
#include "daemon/builder/pack.h"
#include "daemon/pool/pool.h"
#include "fuzz.h"

#include <dlfcn.h>
#include <link.h>

/* Each three bytes are an offset and a value. */
static struct oph_bytes changed_library(const uint8_t *bytes, size_t size)
{
    static char original[1 << 16];
    static size_t original_size;
    if (!original_size) {
        struct link_map *small;
        MUST_HOLD(dlinfo(dlopen("libdl.so.2", RTLD_NOW), RTLD_DI_LINKMAP, &small) == 0);
        FILE *file = fopen(small->l_name, "re");
        MUST_HOLD(file && (original_size = fread(original, 1, sizeof original, file)) > 0);
        fclose(file);
    }
    char *copy = oph_pool_copy(original, original_size);
    for (size_t i = 0; i + 2 < size; i += 3)
        copy[(size_t)(bytes[i] << 8 | bytes[i + 1]) % original_size] = (char)bytes[i + 2];
    return (struct oph_bytes){copy, original_size};
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    oph_error err;
    oph_includes_scan((struct oph_bytes){oph_pool_copy((const char *)bytes, size), size});

    OPH_AUTO_CLOSE int fd = file_of(bytes, size);
    struct oph_pack pack = {0};
    if (oph_pack_read(fd, &pack, &err) == OPH_OK)
        MUST_HOLD(pack.n_files <= size);

    struct oph_elf elf = {0};
    struct oph_bytes library = changed_library(bytes, size);
    oph_status status = oph_elf_parse("library", library, &elf, &err);
    MUST_HOLD(size >= 3 || status == OPH_OK);
    for (size_t i = 0; status == OPH_OK && i < elf.defined.count; i++)
        MUST_HOLD(strlen(elf.defined.items[i]) < library.size);
    oph_pool_release(NULL);
    return 0;
}
