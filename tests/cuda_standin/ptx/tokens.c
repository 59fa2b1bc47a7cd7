/* Splits PTX into tokens, and reads literals and type names. */
#include "ptx/parser.h"

#include <ctype.h>

static bool is_word_part(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%';
}

static const char *after(const char *at, const char *end, const char *closing)
{
    const char *found = memmem(at, (size_t)(end - at), closing, strlen(closing));
    return found ? found + strlen(closing) : end;
}

/* An opcode keeps its modifiers, but directives part at each dot, as in ".reg.b32". */
static const char *word_end(const char *start, const char *end)
{
    const char *at = start + 1;
    while (at < end) {
        if (is_word_part(*at) || (*at == '.' && *start != '.'))
            at++;
        else if (at + 1 < end && at[0] == ':' && at[1] == ':')
            at += 2;
        else
            break;
    }
    return at;
}

static bool starts_with(const char *at, const char *end, const char *text)
{
    return (size_t)(end - at) >= strlen(text) && memcmp(at, text, strlen(text)) == 0;
}

void tokens_read(struct parser *p, const char *text, size_t length)
{
    uint32_t line = 1;
    for (const char *at = text, *end = text + length, *next; at < end; at = next) {
        next = at + 1;
        if (starts_with(at, end, "//") || starts_with(at, end, ".loc\t") ||
            starts_with(at, end, ".loc ") || starts_with(at, end, ".file")) {
            next = after(at, end, "\n");
        } else if (starts_with(at, end, "/*")) {
            next = after(at + 2, end, "*/");
        } else if (!isspace((unsigned char)*at)) {
            if (*at == '"')
                next = after(next, end, "\"");
            else if (is_word_part(*at) || *at == '.')
                next = word_end(at, end);
            *APPEND(p->tokens, p->n_tokens) =
                (struct token){at, (uint32_t)(next - at), .line = line};
        }
        for (; at < next; at++)
            line += *at == '\n';
    }
    *APPEND(p->tokens, p->n_tokens) = (struct token){text + length, 0, .line = line};
}

void parser_fail(struct parser *p, const char *why)
{
    if (p->result)
        return;
    const struct token *first = &p->tokens[p->statement], *last = first;
    while (last->length && !token_is(last, ";") && last->text - first->text < 200)
        last++;
    COMPLAIN("PTX line %u: %s: %.*s", first->line, why, (int)(last->text - first->text),
             first->text);
    p->result = CU_INVALID_PTX;
}

bool token_is(const struct token *token, const char *text)
{
    return token->length == strlen(text) && memcmp(token->text, text, token->length) == 0;
}

struct token *peek(const struct parser *p)
{
    return &p->tokens[p->result ? p->n_tokens - 1 : p->at];
}

bool is_at_end(const struct parser *p)
{
    return !peek(p)->length;
}

struct token *take(struct parser *p)
{
    struct token *token = peek(p);
    if (token->length)
        p->at++;
    else
        parser_fail(p, "the text ends early");
    return token;
}

bool take_if(struct parser *p, const char *text)
{
    bool is_there = token_is(peek(p), text);
    p->at += is_there;
    return is_there;
}

void expect(struct parser *p, const char *text)
{
    if (!take_if(p, text))
        parser_fail(p, "cannot read");
}

void skip_past(struct parser *p, const char *text)
{
    while (!p->result && !take_if(p, text))
        take(p);
}

bool is_at_number(const struct parser *p)
{
    return !is_at_end(p) && (isdigit((unsigned char)*peek(p)->text) || token_is(peek(p), "-"));
}

uint64_t take_number(struct parser *p, struct type type)
{
    bool is_negative = take_if(p, "-");
    const struct token *token = take(p);
    char text[48], *end;
    snprintf(text, sizeof text, "%.*s", (int)token->length, token->text);
    int mark = text[0] == '0' ? tolower((unsigned char)text[1]) : 0;
    struct type written = {IEEE, mark == 'f' ? 32 : 64, false};
    bool is_real = true;
    uint64_t bits;
    if (mark == 'f' || mark == 'd') {
        bits = strtoull(text + 2, &end, 16);
    } else if (strchr(text, '.')) {
        bits = real_pack(written, strtod(text, &end));
    } else {
        bits = mark == 'b' ? strtoull(text + 2, &end, 2) : strtoull(text, &end, 0);
        is_real = false;
    }
    if (end == text || end[*end == 'U'])
        parser_fail(p, "cannot read a number");
    if (!is_real)
        return is_negative ? -bits : bits;
    bits ^= (uint64_t)is_negative << (written.bits - 1);
    bool changes_width = type.family & REAL && type.bits != written.bits;
    return changes_width ? real_pack(type, real_unpack(written, bits)) : bits;
}

uint32_t take_count(struct parser *p)
{
    uint64_t count = take_number(p, (struct type){0});
    if (count > INT32_MAX)
        parser_fail(p, "a count is too large");
    return p->result ? 1 : (uint32_t)count;
}

bool type_from_word(const char *word, size_t length, struct type *out_type)
{
    static const struct {
        const char *name;
        struct type type;
    } types[] = {
        {"b8", {BITS, 8, false}},        {"b16", {BITS, 16, false}},
        {"b32", {BITS, 32, false}},      {"b64", {BITS, 64, false}},
        {"u8", {UNSIGNED, 8, false}},    {"u16", {UNSIGNED, 16, false}},
        {"u32", {UNSIGNED, 32, false}},  {"u64", {UNSIGNED, 64, false}},
        {"s8", {SIGNED, 8, false}},      {"s16", {SIGNED, 16, false}},
        {"s32", {SIGNED, 32, false}},    {"s64", {SIGNED, 64, false}},
        {"f16", {IEEE, 16, false}},      {"f16x2", {IEEE, 16, true}},
        {"bf16", {BRAIN, 16, false}},    {"bf16x2", {BRAIN, 16, true}},
        {"f32", {IEEE, 32, false}},      {"f64", {IEEE, 64, false}},
        {"pred", {PREDICATE, 1, false}},
    };
    const struct token token = {word, .length = (uint32_t)length};
    for (size_t i = 0; i < OPH_COUNT(types); i++) {
        if (token_is(&token, types[i].name)) {
            *out_type = types[i].type;
            return true;
        }
    }
    return false;
}
