/* Parses expressions, with Python's precedence. */
#include "parser.h"

#define NODE(kind, token, ...) oph_syntax_new(parser, OPH_SYNTAX_##kind, token, __VA_ARGS__, NULL)
#define LEAF(kind, token) oph_syntax_new(parser, OPH_SYNTAX_##kind, token, NULL)

typedef const struct oph_syntax *rule(struct oph_parser *parser);

/* For the rules that lead to themselves with no bracket between. */
static const struct oph_syntax *descend(struct oph_parser *parser, rule *parse)
{
    if (++parser->depth > 2 * OPH_MAX_NESTING)
        oph_fail_at(parser->failure, parser->at->spot,
                    "this is nested over %d deep; assign a part to a name", 2 * OPH_MAX_NESTING);
    const struct oph_syntax *node =
        oph_parser_has_failed(parser) ? LEAF(NUMBER, parser->at) : parse(parser);
    parser->depth--;
    return node;
}

static void close_bracket(struct oph_parser *parser, const char *bracket)
{
    if (oph_token_is(parser->at, "for"))
        oph_fail_at(parser->failure, parser->at->spot,
                    "a comprehension is not in the kernel language; write it as a loop");
    oph_parser_expect(parser, bracket);
}

/* bracketed = "(" [expressions] ")" | "[" [expressions] "]" */
static const struct oph_syntax *parse_bracketed(struct oph_parser *parser,
                                                const struct oph_token *opening)
{
    bool is_list = oph_token_is(opening, "[");
    const char *closing = is_list ? "]" : ")";
    const struct oph_syntax *inner =
        oph_token_is(parser->at, closing) ? LEAF(TUPLE, opening) : oph_parse_expressions(parser);
    close_bracket(parser, closing);
    return is_list && inner->kind != OPH_SYNTAX_TUPLE ? NODE(TUPLE, opening, inner) : inner;
}

/* call = NAME "(" {[NAME "="] expression ","} ")" */
static const struct oph_syntax *parse_call(struct oph_parser *parser, const struct oph_token *name)
{
    struct oph_syntax *call = LEAF(CALL, name);
    while (!oph_token_is(parser->at, ")") && !oph_parser_has_failed(parser)) {
        const struct oph_token *keyword =
            oph_token_is(parser->at + 1, "=") ? oph_parser_name(parser) : NULL;
        if (keyword)
            oph_parser_expect(parser, "=");
        const struct oph_syntax *value = oph_parse_expression(parser);
        oph_syntax_add(parser, call, keyword ? NODE(KEYWORD, keyword, value) : value);
        if (!oph_parser_take(parser, ","))
            break;
    }
    close_bracket(parser, ")");
    return call;
}

/* atom = NUMBER | STRING {STRING} | bracketed | call | NAME */
static const struct oph_syntax *parse_atom(struct oph_parser *parser)
{
    const struct oph_token *token = parser->at;
    if (token->kind == OPH_TOKEN_NUMBER)
        return LEAF(NUMBER, parser->at++);
    if (token->kind == OPH_TOKEN_STRING) {
        while (parser->at->kind == OPH_TOKEN_STRING)
            parser->at++;
        return LEAF(STRING, token);
    }
    if (oph_parser_take_any(parser, "( ["))
        return parse_bracketed(parser, token);
    if (token->kind != OPH_TOKEN_NAME)
        oph_parser_refuse(parser, "a value");
    oph_parser_name(parser);
    return oph_parser_take(parser, "(") ? parse_call(parser, token) : LEAF(NAME, token);
}

static void refuse_slice(struct oph_parser *parser)
{
    for (const struct oph_token *token = parser->at; !oph_token_nesting(token); token++)
        if (oph_token_is(token, ":"))
            oph_fail_at(parser->failure, token->spot,
                        "a slice is not in the kernel language; loop over the elements");
}

/* primary = atom {"." NAME | "[" expressions "]"} */
static const struct oph_syntax *parse_primary(struct oph_parser *parser)
{
    const struct oph_syntax *node = parse_atom(parser);
    for (const struct oph_token *token; (token = oph_parser_take_any(parser, ". ["));) {
        if (oph_token_is(token, "[")) {
            refuse_slice(parser);
            node = NODE(SUBSCRIPT, token, node, oph_parse_expressions(parser));
            if (oph_token_is(parser->at, ":"))
                refuse_slice(parser);
            close_bracket(parser, "]");
            continue;
        }
        node = NODE(ATTRIBUTE, oph_parser_name(parser), node);
        if (oph_token_is(parser->at, "("))
            oph_fail_at(parser->failure, node->start,
                        "only intrinsics and helpers can be called, and by their bare names, as in "
                        "%s(x)",
                        node->token->text);
    }
    return node;
}

/* factor = ("-" | "+" | "~") factor | primary ["**" factor] */
static const struct oph_syntax *parse_factor(struct oph_parser *parser)
{
    const struct oph_token *token = oph_parser_take_any(parser, "- + ~");
    if (token)
        return NODE(UNARY, token, descend(parser, parse_factor));
    const struct oph_syntax *base = parse_primary(parser);
    token = oph_parser_take(parser, "**");
    return token ? NODE(BINARY, token, base, descend(parser, parse_factor)) : base;
}

/* Each level binds more tightly than the one before. */
static const struct oph_syntax *parse_binary(struct oph_parser *parser, size_t level)
{
    static const char *const levels[] = {"|", "^", "&", "+ -", "* / // %"};
    if (level == OPH_COUNT(levels))
        return parse_factor(parser);
    const struct oph_syntax *node = parse_binary(parser, level + 1);
    for (const struct oph_token *token; (token = oph_parser_take_any(parser, levels[level]));)
        node = NODE(BINARY, token, node, parse_binary(parser, level + 1));
    return node;
}

#define COMPARISONS "< <= > >= == !="

/* chain = COMPARISON binary [chain] */
static const struct oph_syntax *parse_chain(struct oph_parser *parser)
{
    const struct oph_token *token = parser->at++;
    struct oph_syntax *node = NODE(COMPARISON, token, parse_binary(parser, 0));
    if (oph_token_is_among(parser->at, COMPARISONS))
        oph_syntax_add(parser, node, descend(parser, parse_chain));
    return node;
}

/* negation = "not" negation | binary [chain] */
static const struct oph_syntax *parse_negation(struct oph_parser *parser)
{
    const struct oph_token *token = oph_parser_take(parser, "not");
    if (token)
        return NODE(UNARY, token, descend(parser, parse_negation));
    const struct oph_syntax *left = parse_binary(parser, 0);
    if (!oph_token_is_among(parser->at, COMPARISONS))
        return left;
    const struct oph_syntax *chain = parse_chain(parser);
    return NODE(COMPARISON, chain->token, left, chain->children[0], chain->children[1]);
}

/* conjunction = negation {"and" negation} */
static const struct oph_syntax *parse_conjunction(struct oph_parser *parser)
{
    const struct oph_syntax *node = parse_negation(parser);
    for (const struct oph_token *token; (token = oph_parser_take(parser, "and"));)
        node = NODE(LOGIC, token, node, parse_negation(parser));
    return node;
}

/* disjunction = conjunction {"or" conjunction} */
static const struct oph_syntax *parse_disjunction(struct oph_parser *parser)
{
    const struct oph_syntax *node = parse_conjunction(parser);
    for (const struct oph_token *token; (token = oph_parser_take(parser, "or"));)
        node = NODE(LOGIC, token, node, parse_conjunction(parser));
    return node;
}

/* expression = disjunction ["if" disjunction "else" expression] */
static const struct oph_syntax *parse_conditional(struct oph_parser *parser)
{
    const struct oph_syntax *yes = parse_disjunction(parser);
    const struct oph_token *token = oph_parser_take(parser, "if");
    if (!token)
        return yes;
    const struct oph_syntax *condition = parse_disjunction(parser);
    oph_parser_expect(parser, "else");
    struct oph_syntax *node =
        NODE(CONDITIONAL, token, condition, yes, oph_parse_expression(parser));
    node->start = yes->start;
    return node;
}

const struct oph_syntax *oph_parse_expression(struct oph_parser *parser)
{
    return descend(parser, parse_conditional);
}

/* expressions = expression {"," expression} [","] */
const struct oph_syntax *oph_parse_expressions(struct oph_parser *parser)
{
    const struct oph_syntax *first = oph_parse_expression(parser);
    if (!oph_token_is(parser->at, ","))
        return first;
    struct oph_syntax *tuple = NODE(TUPLE, parser->at, first);
    while (oph_parser_take(parser, ",") && *parser->at->text &&
           !oph_token_is_among(parser->at, ") ] = ;"))
        oph_syntax_add(parser, tuple, oph_parse_expression(parser));
    return tuple;
}

const struct oph_syntax *oph_parse_value(const struct oph_token *first, struct oph_failure *failure)
{
    struct oph_parser parser = {first, .failure = failure};
    const struct oph_syntax *value = oph_parse_expressions(&parser);
    if (parser.at->kind != OPH_TOKEN_NEWLINE && !oph_token_is(parser.at, ";"))
        oph_parser_refuse(&parser, "the end of the line");
    return value;
}
