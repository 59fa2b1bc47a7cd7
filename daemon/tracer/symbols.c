/* Reads DWARF and symbol tables through elfutils. Separate debugging files are never looked for,
 * since the C library's alone takes longer to unpack than a crash's error may. */
#include "symbols.h"

#include "daemon/worker/contract.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>

#define MAX_SCOPES 64

struct library {
    const char *path;
    Elf *elf;     /* or NULL */
    Dwarf *dwarf; /* or NULL */
};

struct scopes {
    Dwarf_Addr address;
    size_t count;
    Dwarf_Die functions[MAX_SCOPES]; /* outermost first */
};

static const struct library *open_library(const char *path)
{
    static struct library libraries[OPH_MAX_FRAMES];
    struct library *library = libraries;
    while (library->path && !oph_streq(library->path, path) &&
           library < libraries + OPH_MAX_FRAMES - 1)
        library++;
    if (oph_streq(library->path, path))
        return library;
    elf_version(EV_CURRENT);
    int fd = *path == '/' ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
    *library = (struct library){path, elf, elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL};
    return library;
}

/* A lambda's or an OpenMP region's code is described inside a function that does not cover it, so
 * only a search of `everything` finds it. */
static bool find_scopes(Dwarf_Die *parent, bool everything, struct scopes *scopes)
{
    Dwarf_Die child;
    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if (dwarf_haspc(&child, scopes->address) > 0) {
            if (tag != DW_TAG_lexical_block && scopes->count < MAX_SCOPES)
                scopes->functions[scopes->count++] = child;
            find_scopes(&child, false, scopes);
            return true;
        }
        if ((everything || tag == DW_TAG_namespace) && find_scopes(&child, everything, scopes))
            return true;
    }
    return false;
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}

static const char *whole_path(Dwarf_Die *unit, const char *file)
{
    const char *folder = text_of(unit, DW_AT_comp_dir);
    char *path;
    return file && *file != '/' && folder && asprintf(&path, "%s/%s", folder, file) > 0 ? path
                                                                                        : file;
}

/* Where an inlined function was called. */
static struct oph_place place_of_call(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Files *files;
    const char *file = dwarf_getsrcfiles(unit, &files, NULL) == 0
                           ? dwarf_filesrc(files, number_of(inlined, DW_AT_call_file), NULL, NULL)
                           : NULL;
    return (struct oph_place){NULL, whole_path(unit, file),
                              (int)number_of(inlined, DW_AT_call_line)};
}

static size_t places_in(Dwarf_Die *unit, uint64_t address, struct oph_place *out_places)
{
    Dwarf_Line *line = dwarf_getsrc_die(unit, address);
    struct oph_place place = {0};
    if (!line || dwarf_lineno(line, &place.line) != 0)
        return 0;
    *out_places = place =
        (struct oph_place){NULL, whole_path(unit, dwarf_linesrc(line, NULL, NULL)), place.line};
    struct scopes scopes = {.address = address};
    if (!find_scopes(unit, false, &scopes))
        find_scopes(unit, true, &scopes);
    size_t count = 0;
    while (scopes.count--) {
        Dwarf_Die *function = &scopes.functions[scopes.count];
        place.function = text_of(function, DW_AT_name);
        /* With too many, the outermost takes the last place. */
        count = OPH_MIN(count + 1, OPH_MAX_INLINED);
        out_places[count - 1] = place;
        place = place_of_call(unit, function);
    }
    return OPH_MAX(count, 1);
}

size_t oph_symbols_find_places(const char *library, uint64_t address,
                               struct oph_place out_places[OPH_MAX_INLINED])
{
    Dwarf *dwarf = open_library(library)->dwarf;
    Dwarf_Die unit;
    /* Clang writes no table of the units' addresses. */
    for (Dwarf_CU *at = NULL; dwarf && !dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL);)
        if (dwarf_haspc(&unit, address) > 0)
            return places_in(&unit, address, out_places);
    return 0;
}

/* A library with such names has brought the C++ runtime to this machine. */
static const char *demangled(const char *name)
{
    if (!name || strncmp(name, "_Z", 2) != 0)
        return name;
    void *runtime = dlopen("libstdc++.so.6", RTLD_LAZY);
    char *(*demangle)(const char *, char *, size_t *, int *) =
        runtime ? dlsym(runtime, "__cxa_demangle") : NULL;
    return (demangle ? demangle(name, NULL, NULL, NULL) : NULL) ?: name;
}

const char *oph_symbols_find_name(const char *library, uint64_t address)
{
    Elf *elf = open_library(library)->elf;
    const char *name = NULL;
    for (Elf_Scn *section = NULL; elf && !name && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(section, &header) ||
            (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
            if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
                address - symbol.st_value < symbol.st_size &&
                (!name || GELF_ST_BIND(symbol.st_info) == STB_GLOBAL)) /* before its aliases */
                name = elf_strptr(elf, header.sh_link, symbol.st_name);
    }
    return demangled(name);
}
