/* Declarations, and what the names in operands stand for. */
#include "ptx/parser.h"

#include <ctype.h>

enum {
    MAX_SLOTS = 1 << 20,
    MAX_LOCAL_BYTES = 512 << 10,
    MAX_SHARED_BYTES = 48 << 10
};

struct declaration take_attributes(struct parser *p)
{
    struct declaration about = {0};
    while (!is_at_end(p) && *peek(p)->text == '.') {
        const struct token *word = take(p);
        if (token_is(word, ".ptr")) { /* the rest describes what it points at */
            (void)(take_if(p, ".global") || take_if(p, ".shared") || take_if(p, ".const"));
            if (take_if(p, ".align"))
                take_count(p);
        } else if (token_is(word, ".align")) {
            about.alignment = take_count(p);
        } else if (!type_from_word(word->text + 1, word->length - 1, &about.type)) {
            parser_fail(p, "unsupported declaration");
        }
    }
    if (!about.type.family)
        parser_fail(p, "a declaration has no type");
    about.size_bytes = type_bytes(about.type);
    if (!about.alignment)
        about.alignment = about.size_bytes ? about.size_bytes : 1;
    return about;
}

struct declaration take_declarator(struct parser *p, struct declaration attributes)
{
    struct declaration about = attributes;
    about.name = take(p);
    if (take_if(p, "<")) {
        about.range = take_count(p);
        expect(p, ">");
    }
    while (take_if(p, "[")) {
        uint64_t size = token_is(peek(p), "]") ? 0 : (uint64_t)about.size_bytes * take_count(p);
        if (size > INT32_MAX)
            parser_fail(p, "a variable is too large");
        about.size_bytes = (uint32_t)size;
        expect(p, "]");
    }
    return about;
}

void symbol_add(struct parser *p, struct symbol symbol)
{
    *APPEND(p->symbols, p->n_symbols) = symbol;
}

/* Which of the symbol's registers the name is, 0 if it is the plain symbol, or else -1. */
static int64_t index_in(const struct symbol *symbol, const struct token *name)
{
    uint32_t stem = symbol->name->length;
    if ((symbol->range ? name->length <= stem : name->length != stem) ||
        memcmp(name->text, symbol->name->text, stem) != 0)
        return -1;
    int64_t index = 0;
    for (uint32_t i = stem; i < name->length; i++) {
        index = index * 10 + (name->text[i] - '0');
        if (!isdigit((unsigned char)name->text[i]) || index >= symbol->range)
            return -1;
    }
    return index;
}

bool symbol_find(const struct parser *p, const struct token *name, struct symbol *out_symbol)
{
    for (uint32_t i = p->n_symbols; i-- > 0;) {
        int64_t index = index_in(&p->symbols[i], name);
        if (index >= 0) {
            *out_symbol = p->symbols[i];
            out_symbol->value += (uint64_t)index;
            return true;
        }
    }
    return false;
}

uint32_t slot_new(struct parser *p, uint64_t value)
{
    *APPEND(p->kernel->slots, p->kernel->n_slots) = value;
    if (p->kernel->n_slots > MAX_SLOTS)
        parser_fail(p, "too many registers");
    return p->kernel->n_slots - 1;
}

uint32_t place(uint32_t *used_bytes, uint32_t size_bytes, uint32_t alignment)
{
    uint32_t offset = (uint32_t)round_up(*used_bytes, alignment);
    *used_bytes = offset + size_bytes;
    return offset;
}

void declare_registers(struct parser *p)
{
    const struct declaration attributes = take_attributes(p);
    do {
        struct declaration about = take_declarator(p, attributes);
        symbol_add(p, (struct symbol){about.name, REGISTER, slot_new(p, UINT64_MAX),
                                      .range = about.range});
        for (uint32_t i = 1; i < about.range && !p->result; i++)
            slot_new(p, UINT64_MAX);
    } while (take_if(p, ","));
    expect(p, ";");
}

void declare_locals(struct parser *p)
{
    const struct declaration attributes = take_attributes(p);
    do {
        struct declaration about = take_declarator(p, attributes);
        uint32_t offset = place(&p->kernel->local_bytes, about.size_bytes, about.alignment);
        symbol_add(p, (struct symbol){about.name, ADDRESS, .value = LOCAL_BASE + offset});
        if (p->kernel->local_bytes > MAX_LOCAL_BYTES)
            parser_fail(p, "too much local memory");
    } while (take_if(p, ","));
    expect(p, ";");
}

void declare_shared(struct parser *p, bool is_extern)
{
    struct declaration about = take_declarator(p, take_attributes(p));
    symbol_add(p, (struct symbol){about.name, is_extern ? DYNAMIC_SHARED : SHARED,
                                  .size_bytes = about.size_bytes, about.alignment});
    expect(p, ";");
}

static uint64_t take_initial_value(struct parser *p, struct type type)
{
    if (is_at_number(p))
        return take_number(p, type);
    bool is_wrapped = take_if(p, "generic") && take_if(p, "(");
    struct symbol symbol = {0};
    if (!symbol_find(p, take(p), &symbol) || symbol.kind != ADDRESS)
        parser_fail(p, "unsupported initial value");
    if (is_wrapped)
        expect(p, ")");
    return symbol.value + (take_if(p, "+") ? take_count(p) : 0);
}

/* Constants live in global memory too. */
void declare_global(struct parser *p)
{
    struct declaration about = take_declarator(p, take_attributes(p));
    if (!about.size_bytes)
        parser_fail(p, "a variable has no size");
    if (p->result)
        return;
    uint64_t address;
    char *bytes = p->loader->allocate(p->loader->owner, about.size_bytes, &address);
    if (!bytes) {
        p->result = CU_OUT_OF_MEMORY;
        return;
    }
    symbol_add(p, (struct symbol){about.name, ADDRESS, .value = address});
    unsigned step = type_bytes(about.type);
    for (size_t at = 0; at < about.size_bytes && take_if(p, at ? "," : "="); at += step) {
        take_if(p, "{");
        uint64_t value = take_initial_value(p, about.type);
        memcpy(bytes + at, &value, step);
        take_if(p, "}");
    }
    expect(p, ";");
}

/* A kernel has room only for the variables that it uses, and one for all inlined copies. */
static uint32_t shared_offset(struct parser *p, const struct symbol *symbol)
{
    struct token *name = symbol->name;
    if (name->shared_kernel != p->kernel_number) {
        name->shared_kernel = p->kernel_number;
        name->shared_offset =
            place(&p->kernel->shared_bytes, symbol->size_bytes, symbol->alignment);
    }
    if (p->kernel->shared_bytes > MAX_SHARED_BYTES)
        parser_fail(p, "over 48 KiB of static shared memory");
    return name->shared_offset;
}

static uint32_t special_slot(struct parser *p, const struct token *name)
{
#define AXES(name, slot)                                                                           \
    {name ".x", slot}, {name ".y", (slot) + 1},                                                    \
    {                                                                                              \
        name ".z", (slot) + 2                                                                      \
    }
    static const struct {
        const char *name;
        uint32_t slot;
    } specials[] = {
        AXES("%tid", SLOT_TID),
        AXES("%ntid", SLOT_NTID),
        AXES("%ctaid", SLOT_CTAID),
        AXES("%nctaid", SLOT_NCTAID),
        {"%laneid", SLOT_LANE},
        {"%warpid", SLOT_WARP},
        {"%smid", SLOT_ZERO},
        {"%lanemask_eq", SLOT_LANE_MASKS},
        {"%lanemask_lt", SLOT_LANE_MASKS + 1},
        {"%lanemask_le", SLOT_LANE_MASKS + 2},
        {"%lanemask_gt", SLOT_LANE_MASKS + 3},
        {"%lanemask_ge", SLOT_LANE_MASKS + 4},
        {"%dynamic_smem_size", SLOT_DYNAMIC_BYTES},
        {"%clock", SLOT_CLOCK},
        {"%clock64", SLOT_CLOCK},
        {"%globaltimer", SLOT_CLOCK},
        {"_", SLOT_SINK},
    };
    for (size_t i = 0; i < OPH_COUNT(specials); i++)
        if (token_is(name, specials[i].name))
            return specials[i].slot;
    if (!token_is(name, "WARP_SZ"))
        parser_fail(p, "unknown name");
    return slot_new(p, LANES);
}

uint32_t take_value(struct parser *p, struct type type)
{
    if (is_at_number(p))
        return slot_new(p, take_number(p, type));
    const struct token *name = take(p);
    struct symbol symbol;
    if (!symbol_find(p, name, &symbol))
        return special_slot(p, name);
    if (symbol.kind == REGISTER)
        return (uint32_t)symbol.value;
    if (symbol.kind == DYNAMIC_SHARED)
        return SLOT_DYNAMIC_BASE;
    if (symbol.kind == LABEL || symbol.kind == FUNCTION)
        parser_fail(p, "unsupported address of code");
    return slot_new(p, symbol.kind == SHARED ? shared_offset(p, &symbol) : symbol.value);
}
