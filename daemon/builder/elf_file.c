/* Reads the headers of a 64-bit little-endian ELF file. Its bytes may lie unaligned. */
#include "elf_file.h"

#include <elf.h>

/* The linker's name for this program's own header. */
extern const Elf64_Ehdr __ehdr_start;

static bool covers(struct oph_bytes bytes, uint64_t offset, uint64_t size)
{
    return offset <= bytes.size && size <= bytes.size - offset;
}

/* Copies entry `index` of a table that has passed `covers`. */
#define ENTRY(type, bytes, offset, index)                                                          \
    (*(type *)memcpy(&(type){0}, (bytes).data + (offset) + (index) * sizeof(type), sizeof(type)))

static bool is_whole(struct oph_bytes bytes, const Elf64_Ehdr *header)
{
    if (!covers(bytes, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)) ||
        !covers(bytes, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return false;
    for (size_t i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment = ENTRY(Elf64_Phdr, bytes, header->e_phoff, i);
        if (segment.p_filesz && !covers(bytes, segment.p_offset, segment.p_filesz))
            return false;
    }
    for (size_t i = 0; i < header->e_shnum; i++) {
        Elf64_Shdr section = ENTRY(Elf64_Shdr, bytes, header->e_shoff, i);
        if (section.sh_type != SHT_NOBITS && !covers(bytes, section.sh_offset, section.sh_size))
            return false;
    }
    return true;
}

/* The table ends in a NUL. */
static const char *string_at(struct oph_bytes strings, uint64_t offset)
{
    return offset < strings.size ? strings.data + offset : "";
}

static void read_dynamic(struct oph_bytes table, struct oph_bytes strings, struct oph_elf *elf)
{
    for (size_t i = 0; i < table.size / sizeof(Elf64_Dyn); i++) {
        Elf64_Dyn entry = ENTRY(Elf64_Dyn, table, 0, i);
        const char *text = string_at(strings, entry.d_un.d_val);
        if (entry.d_tag == DT_NEEDED)
            oph_words_add(&elf->needed, text);
        else if (entry.d_tag == DT_SONAME)
            elf->soname = text;
        else if (entry.d_tag == DT_RUNPATH || (entry.d_tag == DT_RPATH && !elf->run_path))
            elf->run_path = text;
    }
}

static void read_symbols(struct oph_bytes table, struct oph_bytes strings, struct oph_elf *elf)
{
    for (size_t i = 0; i < table.size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym symbol = ENTRY(Elf64_Sym, table, 0, i);
        if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT)
            oph_words_add(&elf->defined, string_at(strings, symbol.st_name));
    }
}

/* False when a table is missing, as in a file whose end was reserved and is not written yet. */
static bool read_tables(struct oph_bytes bytes, const Elf64_Ehdr *header, struct oph_elf *elf)
{
    bool has_dynamic = false;
    for (size_t i = 0; i < header->e_shnum; i++) {
        Elf64_Shdr section = ENTRY(Elf64_Shdr, bytes, header->e_shoff, i);
        if (section.sh_type != SHT_DYNAMIC && section.sh_type != SHT_DYNSYM)
            continue;
        if (section.sh_link >= header->e_shnum)
            return false;
        Elf64_Shdr names = ENTRY(Elf64_Shdr, bytes, header->e_shoff, section.sh_link);
        if (names.sh_type != SHT_STRTAB || !names.sh_size ||
            bytes.data[names.sh_offset + names.sh_size - 1])
            return false;
        has_dynamic |= section.sh_type == SHT_DYNAMIC;
        (section.sh_type == SHT_DYNAMIC ? read_dynamic : read_symbols)(
            (struct oph_bytes){bytes.data + section.sh_offset, section.sh_size},
            (struct oph_bytes){bytes.data + names.sh_offset, names.sh_size}, elf);
    }
    return has_dynamic || !header->e_shnum;
}

oph_status oph_elf_parse(const char *shown, struct oph_bytes bytes, struct oph_elf *out_elf,
                         oph_error *err)
{
    *out_elf = (struct oph_elf){0};
    if (memcmp(bytes.data, ELFMAG, OPH_MIN(bytes.size, SELFMAG)) != 0)
        return oph_error_set(err, OPH_BUILD_ERROR, "%s is not a shared library: it is not ELF",
                             shown);
    if (bytes.size >= sizeof(Elf64_Ehdr)) {
        Elf64_Ehdr header = ENTRY(Elf64_Ehdr, bytes, 0, 0);
        if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
            header.e_type != ET_DYN)
            return oph_error_set(err, OPH_BUILD_ERROR,
                                 "%s is not a 64-bit little-endian shared library", shown);
        /* The loader would say that there is no such file. */
        if (header.e_machine != __ehdr_start.e_machine)
            return oph_error_set(err, OPH_BUILD_ERROR,
                                 "%s is built for another kind of CPU: ELF machine %d, expected %d",
                                 shown, header.e_machine, __ehdr_start.e_machine);
        if (is_whole(bytes, &header) && read_tables(bytes, &header, out_elf))
            return OPH_OK;
    }
    return oph_error_set(err, OPH_BUILD_ERROR,
                         "%s is truncated or damaged: its %zu bytes are not a whole library", shown,
                         bytes.size);
}
