/* Decodes one instruction. A modifier that its row does not list is refused, never ignored. */
#include "ptx/parser.h"

enum {
    MAX_WORDS = 12,
    MAX_INSTRUCTIONS = 1 << 20
};

/* These change nothing here: there are no caches, and one thread runs the whole grid. */
static const char hints[] = "nc ca cg cs lu cv wb wt weak volatile relaxed acquire release acq_rel "
                            "cta cluster gpu sys";

static const struct opcode *const tables[] = {integer_opcodes, real_opcodes, access_opcodes,
                                              group_opcodes};

/* An opcode's text without its types. */
struct words {
    struct token name, modifiers[MAX_WORDS];
    unsigned count;
};

static bool is_listed(const char *list, const struct token *word)
{
    while (*list) {
        size_t length = strcspn(list, " ");
        if (length == word->length && memcmp(list, word->text, length) == 0)
            return true;
        list += length + (list[length] == ' ');
    }
    return false;
}

static unsigned comparison_of(const struct token *word)
{
    static const char *const names[] = {
        [LESS] = "lt lo",
        [EQUAL] = "eq",
        [LESS | EQUAL] = "le ls",
        [GREATER] = "gt hi",
        [LESS | GREATER] = "ne",
        [GREATER | EQUAL] = "ge hs",
        [LESS | EQUAL | GREATER] = "num",
        [UNORDERED] = "nan",
        [UNORDERED | LESS] = "ltu",
        [UNORDERED | EQUAL] = "equ",
        [UNORDERED | LESS | EQUAL] = "leu",
        [UNORDERED | GREATER] = "gtu",
        [UNORDERED | LESS | GREATER] = "neu",
        [UNORDERED | GREATER | EQUAL] = "geu",
    };
    for (unsigned i = 1; i < OPH_COUNT(names); i++)
        if (is_listed(names[i], word))
            return i;
    return 0;
}

static bool is_hint(const struct token *word)
{
    bool is_for_cache = word->length > 4 && word->text[0] == 'L' && word->text[2] == ':';
    return is_for_cache || is_listed(hints, word);
}

static bool row_fits(const struct opcode *row, const struct words *words, struct type type)
{
    if (!token_is(&words->name, row->name) ||
        !(row->families ? row->families & type.family : !type.family))
        return false;
    for (unsigned i = 0; i < words->count; i++) {
        const struct token *word = &words->modifiers[i];
        if (!is_listed(row->modifiers, word) &&
            !(strstr(row->modifiers, "hint") && is_hint(word)) &&
            !(strstr(row->modifiers, "cmp") && comparison_of(word)))
            return false;
    }
    return true;
}

static const struct opcode *find_row(const struct words *words, struct type type)
{
    for (size_t i = 0; i < OPH_COUNT(tables); i++)
        for (const struct opcode *row = tables[i]; row->name; row++)
            if (row_fits(row, words, type))
                return row;
    return NULL;
}

static void add_modifier(struct instruction *in, struct words *words, struct token word)
{
#define MODIFIER_NAME(name) #name,
    static const char *const names[] = {MODIFIERS(MODIFIER_NAME)};
    _Static_assert(OPH_COUNT(names) <= 64, "each has a bit");
    if (is_listed("shared::cta param::entry param::func", &word))
        word.length = (uint32_t)strcspn(word.text, ":");
    for (size_t i = 0; i < OPH_COUNT(names); i++)
        in->modifiers |= (uint64_t)token_is(&word, names[i]) << i;
    in->comparison |= comparison_of(&word);
    words->modifiers[words->count++] = word;
}

static const struct opcode *decode_opcode(struct instruction *in, const struct token *text)
{
    struct words words = {0};
    for (uint32_t at = 0, end; at < text->length; at = end + 1) {
        for (end = at; end < text->length && text->text[end] != '.';)
            end++;
        const struct token word = {text->text + at, .length = end - at};
        if (!at)
            words.name = word;
        else if (type_from_word(word.text, word.length, &in->source))
            in->type = in->type.family ? in->type : in->source;
        else if (words.count < MAX_WORDS)
            add_modifier(in, &words, word);
        else
            return NULL;
    }
    return find_row(&words, in->type);
}

/* Operands that it lacks read as zero, and results that it lacks go to the sink. */
static void emit(struct parser *p, struct instruction in)
{
    for (size_t i = in.n_inputs; i < OPH_COUNT(in.inputs); i++)
        in.inputs[i] = SLOT_ZERO;
    in.line = p->tokens[p->statement].line;
    *APPEND(p->kernel->code, p->kernel->n_instructions) = in;
    if (p->kernel->n_instructions > MAX_INSTRUCTIONS)
        parser_fail(p, "too many instructions");
}

void emit_plain(struct parser *p, struct instruction in, const char *name)
{
    const struct words words = {.name = {name, .length = (uint32_t)strlen(name)}};
    in.opcode = find_row(&words, in.type);
    emit(p, in);
}

static uint32_t take_negatable(struct parser *p, struct type type)
{
    if (!take_if(p, "!"))
        return take_value(p, type);
    struct instruction negation = {.type = {PREDICATE, 1, false}, .n_results = 1, .n_inputs = 1};
    negation.inputs[0] = take_value(p, type);
    negation.results[0] = slot_new(p, 0);
    emit_plain(p, negation, "not");
    return negation.results[0];
}

/* operand = "[" value ["+" number] "]" | "{" value {"," value} "}" | value ["|" value] */
static void take_operand(struct parser *p, struct instruction *in, uint32_t *slots, uint8_t *count,
                         size_t capacity)
{
    bool is_address = take_if(p, "["), is_list = !is_address && take_if(p, "{");
    do {
        if (*count == capacity) {
            parser_fail(p, "too many operands");
            return;
        }
        slots[(*count)++] = take_negatable(p, in->source);
    } while (take_if(p, is_list ? "," : "|"));
    if (is_address && (take_if(p, "+") || is_at_number(p)))
        in->offset = (int64_t)take_number(p, (struct type){0});
    if (is_address || is_list)
        expect(p, is_address ? "]" : "}");
}

static void take_operands(struct parser *p, struct instruction *in)
{
    bool has_more = !token_is(peek(p), ";");
    if (!in->opcode->has_no_result) {
        take_operand(p, in, in->results, &in->n_results, OPH_COUNT(in->results));
        has_more = take_if(p, ",");
    }
    for (; has_more; has_more = take_if(p, ","))
        take_operand(p, in, in->inputs, &in->n_inputs, OPH_COUNT(in->inputs));
    if (in->n_inputs < in->opcode->min_inputs || in->n_inputs > in->opcode->max_inputs)
        parser_fail(p, "unsupported form of instruction");
}

struct instruction instruction_begin(struct parser *p)
{
    struct instruction in = {0};
    if (take_if(p, "@")) {
        in.is_guard_negated = take_if(p, "!");
        in.guard = take_value(p, in.type);
    }
    return in;
}

void instruction_finish(struct parser *p, struct instruction in)
{
    in.opcode = decode_opcode(&in, take(p));
    if (!in.opcode) {
        parser_fail(p, "unsupported instruction");
        return;
    }
    struct symbol label = {0};
    if (in.opcode->flow != FLOW_BRANCH)
        take_operands(p, &in);
    else if (!symbol_find(p, take(p), &label) || label.kind != LABEL)
        parser_fail(p, "unknown label");
    in.target = (uint32_t)label.value; /* an instruction's number once the kernel is whole */
    expect(p, ";");
    emit(p, in);
}
