/* Takes tokens, makes nodes, and explains what is Python but not the kernel language. */
#include "parser.h"

#define KEYWORDS                                                                                   \
    "and as assert async await break class continue def del elif else except finally for from "    \
    "global if import in is lambda nonlocal not or pass raise return try while with yield"

static const struct {
    const char *tokens, *advice;
} outside[] = {
    {"while", "use \"for\" up to a bound, with the body under an \"if\""},
    {"break", "set a flag, and put the body under \"if not flag\""},
    {"continue", "put the rest of the body under an \"if\""},
    {"raise", "use assert condition, \"text\""},
    {"def class lambda", "define a helper at the top of the file"},
    {"import from", "intrinsics need no import"},
    {"global nonlocal", "pass the value as an argument"},
    {"try except finally del yield async await", "leave it out"},
    {"<< <<=", "multiply by a power of two"},
    {">> >>=", "divide by a power of two with //"},
    {"@ @=", "write the product as loops"},
    {":=", "assign in a statement of its own"},
    {"is in", "compare with == or !="},
    {"{", "use a tensor"},
    {"...", "give an index for each dimension, or write \"pass\""},
};

const struct oph_token *oph_parser_take(struct oph_parser *parser, const char *text)
{
    return !oph_parser_has_failed(parser) && oph_token_is(parser->at, text) ? parser->at++ : NULL;
}

const struct oph_token *oph_parser_take_any(struct oph_parser *parser, const char *list)
{
    return oph_token_is_among(parser->at, list) ? oph_parser_take(parser, parser->at->text) : NULL;
}

static const char *first_foreign(const char *text)
{
    while (*text && !(*text & 0x80))
        text++;
    return *text ? text : NULL;
}

void oph_parser_refuse(struct oph_parser *parser, const char *expected)
{
    static const char *const kinds[] = {[OPH_TOKEN_STRING] = "a string",
                                        [OPH_TOKEN_NEWLINE] = "the end of the line",
                                        [OPH_TOKEN_INDENT] = "an indented line",
                                        [OPH_TOKEN_DEDENT] = "the end of the block",
                                        [OPH_TOKEN_END] = "the end of the file"};
    const struct oph_token *token = parser->at;
    for (size_t i = 0; i < OPH_COUNT(outside); i++)
        if (oph_token_is_among(token, outside[i].tokens))
            oph_fail_at(parser->failure, token->spot, "\"%s\" is not in the kernel language; %s",
                        token->text, outside[i].advice);
    const char *foreign = token->kind == OPH_TOKEN_NAME ? first_foreign(token->text) : NULL;
    if (foreign) {
        struct oph_spot spot = token->spot;
        spot.at += foreign - token->text;
        oph_fail_at(parser->failure, spot, "%s; only comments and strings may go beyond ASCII",
                    strncmp(foreign, "\xc2\xa0", 2) == 0 ? "this is a no-break space, U+00A0"
                                                         : "this character is not ASCII");
    }
    oph_fail_at(parser->failure, token->spot, "expected %s, and got %s", expected,
                kinds[token->kind] ?: oph_pool_format("\"%.100s\"", token->text));
}

void oph_parser_expect(struct oph_parser *parser, const char *text)
{
    if (!oph_parser_take(parser, text) && !oph_parser_has_failed(parser))
        oph_parser_refuse(parser, oph_pool_format("\"%s\"", text));
}

const struct oph_token *oph_parser_name(struct oph_parser *parser)
{
    const struct oph_token *token = parser->at;
    if (token->kind != OPH_TOKEN_NAME || oph_token_is_among(token, KEYWORDS) ||
        first_foreign(token->text))
        oph_parser_refuse(parser, "a name");
    else if (strlen(token->text) > OPH_MAX_KERNEL_NAME)
        oph_fail_at(parser->failure, token->spot, "a name has at most %d characters",
                    OPH_MAX_KERNEL_NAME);
    oph_parser_take(parser, token->text);
    return token;
}

void oph_syntax_add(struct oph_parser *parser, struct oph_syntax *node,
                    const struct oph_syntax *child)
{
    if (!node->count && child->start.at < node->start.at)
        node->start = child->start;
    *OPH_APPEND(node->children, node->count) = child;
    node->may_return |= child->may_return;
    node->depth = OPH_MAX(node->depth, child->depth + 1);
    if (node->depth > OPH_MAX_OPERATOR_DEPTH && node->kind < OPH_SYNTAX_BLOCK)
        oph_fail_at(parser->failure, node->token->spot,
                    "operators are nested over %d deep; assign a part to a name",
                    OPH_MAX_OPERATOR_DEPTH);
}

struct oph_syntax *oph_syntax_new(struct oph_parser *parser, enum oph_syntax_kind kind,
                                  const struct oph_token *token, ...)
{
    struct oph_syntax *node = oph_pool_alloc(sizeof *node);
    *node = (struct oph_syntax){kind, token, .start = token->spot};
    va_list children;
    va_start(children, token);
    for (const struct oph_syntax *child; (child = va_arg(children, const struct oph_syntax *));)
        oph_syntax_add(parser, node, child);
    va_end(children);
    return node;
}
