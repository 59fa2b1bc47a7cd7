/* Looks into a shared library without loading it, since loading runs its code. */
#ifndef OPH_BUILDER_ELF_FILE_H
#define OPH_BUILDER_ELF_FILE_H

#include "disk.h"

/* The strings point into the library's bytes. */
struct oph_elf {
    const char *soname;   /* or NULL */
    const char *run_path; /* or NULL */
    struct oph_words needed;
    struct oph_words defined; /* the symbols that it exports */
};

/* Refuses what is not a whole shared library, which would crash the loader. `shown` is its name in
 * messages. */
OPH_MUST_CHECK oph_status oph_elf_parse(const char *shown, struct oph_bytes bytes,
                                        struct oph_elf *out_elf, oph_error *err);

#endif
