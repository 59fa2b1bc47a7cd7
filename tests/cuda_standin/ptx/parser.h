/* What the parts of the PTX reader share. The first error is printed and ends the tokens, so that
 * every loop stops by itself. */
#ifndef STANDIN_PARSER_H
#define STANDIN_PARSER_H

#include "ptx/machine.h"

/* A word, with any dots inside it, or one mark. */
struct token {
    const char *text;
    uint32_t length, line;
    /* For the name of a shared variable: its place in the kernel that used it last. */
    uint32_t shared_kernel, shared_offset;
};

enum symbol_kind {
    REGISTER,
    ADDRESS,
    SHARED,
    DYNAMIC_SHARED,
    LABEL,
    FUNCTION
};

struct symbol {
    struct token *name;
    enum symbol_kind kind;
    uint64_t value; /* a slot, an address, a label, or the token after a function's .func */
    uint32_t range; /* how many registers %r<N> stands for, or 0 */
    uint32_t size_bytes, alignment;
};

struct parser {
    const struct ptx_loader *loader;
    oph_cu_result result;
    struct token *tokens;
    struct symbol *symbols; /* the innermost are last */
    uint32_t *labels;       /* the instruction at each */
    uint32_t n_tokens, n_symbols, n_labels;
    uint32_t at, statement; /* tokens: the next, and the first of what an error would quote */
    struct ptx_kernel *kernel;
    uint32_t kernel_number; /* from 1 */
    uint32_t depth, return_label;
};

/* tokens.c */

void tokens_read(struct parser *p, const char *text, size_t length);
void parser_fail(struct parser *p, const char *why);
bool token_is(const struct token *token, const char *text);
bool is_at_end(const struct parser *p);
struct token *peek(const struct parser *p);
struct token *take(struct parser *p);
bool take_if(struct parser *p, const char *text);
void expect(struct parser *p, const char *text);
void skip_past(struct parser *p, const char *text);
bool is_at_number(const struct parser *p);
/* Gives the bits of a literal, as the type would hold it. */
uint64_t take_number(struct parser *p, struct type type);
uint32_t take_count(struct parser *p);
/* The word has no dot. */
bool type_from_word(const char *word, size_t length, struct type *out_type);

/* symbols.c */

struct declaration {
    struct token *name;
    struct type type;
    uint32_t size_bytes, alignment, range;
};

/* What follows the state space, up to the name. */
struct declaration take_attributes(struct parser *p);
/* A name, with its range or its dimensions. */
struct declaration take_declarator(struct parser *p, struct declaration attributes);
void symbol_add(struct parser *p, struct symbol symbol);
/* Gives false if there is none. For one of a range of registers, the value is its own slot. */
bool symbol_find(const struct parser *p, const struct token *name, struct symbol *out_symbol);
/* The rest of a statement that began with a state space. */
void declare_registers(struct parser *p);
void declare_locals(struct parser *p);
void declare_shared(struct parser *p, bool is_extern);
void declare_global(struct parser *p);
uint32_t place(uint32_t *used_bytes, uint32_t size_bytes, uint32_t alignment);
uint32_t slot_new(struct parser *p, uint64_t value);
/* The slot for a register, a literal or a variable's address. */
uint32_t take_value(struct parser *p, struct type type);

/* decode.c */

/* Reads an optional guard. */
struct instruction instruction_begin(struct parser *p);
/* Reads the opcode and the operands, and emits it. */
void instruction_finish(struct parser *p, struct instruction in);
/* Emits the first opcode of that name. */
void emit_plain(struct parser *p, struct instruction in, const char *name);

#endif
