/* Parses a function and its statements. */
#include "parser.h"

#define NODE(kind, ...) oph_syntax_new(parser, OPH_SYNTAX_##kind, __VA_ARGS__, NULL)

static struct oph_syntax *parse_block(struct oph_parser *parser);

static bool ends_statement(const struct oph_token *token)
{
    return token->kind == OPH_TOKEN_NEWLINE || oph_token_is(token, ";");
}

/* An annotation may be any Python. */
static void skip_until(struct oph_parser *parser, const char *ends)
{
    for (int depth = 0; parser->at->kind < OPH_TOKEN_NEWLINE; parser->at++) {
        if (!depth && oph_token_is_among(parser->at, ends))
            return;
        depth += oph_token_nesting(parser->at);
    }
}

/* assignment = expressions ("=" | AUGMENTED) expressions | call | STRING */
static const struct oph_syntax *parse_assignment(struct oph_parser *parser)
{
    const struct oph_syntax *target = oph_parse_expressions(parser);
    if (oph_token_is(parser->at, ":"))
        oph_fail_at(parser->failure, parser->at->spot,
                    "an annotation would not give the type; cast the value, as in float32(0)");
    const struct oph_token *token =
        oph_parser_take_any(parser, "= += -= *= /= //= %= **= &= |= ^=");
    if (!token && !ends_statement(parser->at))
        oph_parser_refuse(parser, "the end of the line");
    if (!token && target->kind != OPH_SYNTAX_CALL && target->kind != OPH_SYNTAX_STRING)
        oph_fail_at(parser->failure, target->start, "this value is not used; assign it");
    if (!token)
        return target->kind == OPH_SYNTAX_CALL ? target : NULL;
    const struct oph_syntax *value = oph_parse_expressions(parser);
    if (oph_token_is(parser->at, "="))
        oph_fail_at(parser->failure, parser->at->spot,
                    "a statement has one target; write a = b = e as two assignments");
    return oph_token_is(token, "=") ? NODE(ASSIGN, token, target, value)
                                    : NODE(AUGMENTED, token, target, value);
}

/* simple = "pass" | "return" [expressions] | "assert" expression ["," STRING] | assignment */
static const struct oph_syntax *parse_simple(struct oph_parser *parser)
{
    const struct oph_token *token = oph_parser_take_any(parser, "pass return assert");
    if (!token)
        return parse_assignment(parser);
    if (oph_token_is(token, "pass"))
        return NULL;
    if (oph_token_is(token, "assert")) {
        const struct oph_syntax *condition = oph_parse_expression(parser);
        return NODE(ASSERT, token, condition,
                    oph_parser_take(parser, ",") ? oph_parse_expression(parser) : NULL);
    }
    struct oph_syntax *node =
        NODE(RETURN, token, ends_statement(parser->at) ? NULL : oph_parse_expressions(parser));
    node->may_return = node->must_return = true;
    return node;
}

static void add_statement(struct oph_parser *parser, struct oph_syntax *block,
                          const struct oph_syntax *statement)
{
    if (!statement)
        return;
    if (block->must_return)
        oph_fail_at(parser->failure, statement->start, "this comes after a return, and never runs");
    oph_syntax_add(parser, block, statement);
    block->must_return = statement->must_return;
}

/* line = simple {";" simple} [";"] NEWLINE */
static void parse_line(struct oph_parser *parser, struct oph_syntax *block)
{
    do
        add_statement(parser, block, parse_simple(parser));
    while (oph_parser_take(parser, ";") && parser->at->kind != OPH_TOKEN_NEWLINE);
    if (parser->at->kind == OPH_TOKEN_NEWLINE)
        parser->at++;
    else
        oph_parser_refuse(parser, "the end of the line");
}

/* if = ("if" | "elif") expression block [if | "else" block] */
static const struct oph_syntax *parse_if(struct oph_parser *parser, const struct oph_token *token)
{
    const struct oph_syntax *condition = oph_parse_expression(parser), *yes = parse_block(parser);
    struct oph_syntax *no = NODE(BLOCK, token);
    const struct oph_token *next = oph_parser_take_any(parser, "elif else");
    parser->n_blocks++;
    if (next && oph_token_is(next, "elif"))
        add_statement(parser, no, parse_if(parser, next));
    parser->n_blocks--;
    if (next && oph_token_is(next, "else"))
        no = parse_block(parser);
    struct oph_syntax *node = NODE(IF, token, condition, yes, no);
    node->must_return = yes->must_return && no->must_return;
    return node;
}

/* for = "for" NAME "in" expression block */
static const struct oph_syntax *parse_for(struct oph_parser *parser, const struct oph_token *token)
{
    const struct oph_token *name = parser->at;
    if (oph_token_is(name, "(") || oph_token_is(name + 1, ","))
        oph_fail_at(parser->failure, name->spot,
                    "a loop has one variable; over grid(), index it, as in g[0]");
    oph_parser_name(parser);
    oph_parser_expect(parser, "in");
    const struct oph_syntax *range = oph_parse_expression(parser), *body = parse_block(parser);
    if (oph_token_is(parser->at, "else"))
        oph_fail_at(parser->failure, parser->at->spot,
                    "a loop has no \"else\"; put its statements after the loop");
    return NODE(FOR, token, NODE(NAME, name), range, body);
}

/* with = "with" expressions block */
static const struct oph_syntax *parse_with(struct oph_parser *parser, const struct oph_token *token)
{
    const struct oph_syntax *items = oph_parse_expressions(parser);
    if (oph_token_is(parser->at, "as"))
        oph_fail_at(parser->failure, parser->at->spot, "\"with\" gives nothing to name");
    if (items->kind != OPH_SYNTAX_TUPLE)
        items = NODE(TUPLE, token, items);
    const struct oph_syntax *body = parse_block(parser);
    struct oph_syntax *node = NODE(WITH, token, items, body);
    node->must_return = body->must_return;
    return node;
}

/* statement = if | for | with | line */
static void parse_statement(struct oph_parser *parser, struct oph_syntax *block)
{
    const struct oph_token *token = oph_parser_take_any(parser, "if for with");
    if (!token)
        parse_line(parser, block);
    else
        add_statement(parser, block,
                      (oph_token_is(token, "if")    ? parse_if
                       : oph_token_is(token, "for") ? parse_for
                                                    : parse_with)(parser, token));
}

/* block = ":" (line | NEWLINE INDENT statement {statement} DEDENT) */
static struct oph_syntax *parse_block(struct oph_parser *parser)
{
    struct oph_syntax *block = NODE(BLOCK, parser->at);
    if (parser->n_blocks == OPH_MAX_NESTING)
        oph_fail_at(parser->failure, parser->at->spot,
                    "blocks are nested over %d deep, where each elif counts as one",
                    OPH_MAX_NESTING);
    oph_parser_expect(parser, ":");
    if (oph_parser_has_failed(parser))
        return block;
    if (parser->at->kind != OPH_TOKEN_NEWLINE) {
        parse_line(parser, block);
        return block;
    }
    if ((++parser->at)->kind != OPH_TOKEN_INDENT) {
        oph_parser_refuse(parser, "an indented block");
        return block;
    }
    parser->n_blocks++;
    for (parser->at++; parser->at->kind != OPH_TOKEN_DEDENT && !oph_parser_has_failed(parser);)
        parse_statement(parser, block);
    parser->at += parser->at->kind == OPH_TOKEN_DEDENT;
    parser->n_blocks--;
    return block;
}

/* parameter = NAME [":" ANNOTATION] ["=" expression] */
static void parse_parameter(struct oph_parser *parser, struct oph_function *function)
{
    struct oph_parameter parameter = {.name = oph_parser_name(parser)};
    for (size_t i = 0; i < function->n_parameters; i++)
        if (function->parameters[i].name->word == parameter.name->word)
            oph_fail_at(parser->failure, parameter.name->spot, "the parameter \"%s\" comes twice",
                        parameter.name->text);
    if (function->n_parameters == OPH_MAX_TENSORS + OPH_MAX_ATTRS)
        oph_fail_at(parser->failure, parameter.name->spot, "a function has at most %d parameters",
                    OPH_MAX_TENSORS + OPH_MAX_ATTRS);
    if (oph_parser_take(parser, ":")) {
        parameter.is_float = oph_token_is(parser->at, "float");
        skip_until(parser, ", = )");
    }
    if (oph_parser_take(parser, "="))
        parameter.default_value = oph_parse_expression(parser);
    *OPH_APPEND(function->parameters, function->n_parameters) = parameter;
}

/* parameters = "(" {(parameter | "*" | "/") ","} ")" */
static void parse_parameters(struct oph_parser *parser, struct oph_function *function)
{
    bool is_by_keyword = false;
    oph_parser_expect(parser, "(");
    while (!oph_token_is(parser->at, ")") && !oph_parser_has_failed(parser)) {
        const struct oph_token *sign = oph_parser_take_any(parser, "* ** /");
        if (sign && parser->at->kind == OPH_TOKEN_NAME)
            oph_fail_at(parser->failure, sign->spot, "each parameter must have a name of its own");
        is_by_keyword |= sign && oph_token_is(sign, "*");
        if (!sign)
            parse_parameter(parser, function);
        function->n_positional += !sign && !is_by_keyword;
        if (!oph_parser_take(parser, ","))
            break;
    }
    oph_parser_expect(parser, ")");
}

/* function = NAME parameters ["->" ANNOTATION] block */
void oph_parse_function(struct oph_function *function, struct oph_failure *failure)
{
    if (function->body)
        return;
    struct oph_parser parser = {function->name, .failure = failure};
    function->n_parameters = function->n_positional = 0;
    if (function->other_decorator)
        oph_fail_at(failure, function->other_decorator->spot,
                    "this decorator could change what \"%s\" does, and is never run; leave it out",
                    function->name->text);
    oph_parser_name(&parser);
    parse_parameters(&parser, function);
    if (oph_parser_take(&parser, "->"))
        skip_until(&parser, ":");
    const struct oph_token *colon = parser.at;
    const struct oph_syntax *body = parse_block(&parser);
    if (failure->message)
        return;
    const struct oph_token *first = colon + (colon[1].kind == OPH_TOKEN_NEWLINE ? 3 : 1);
    function->doc = first->kind == OPH_TOKEN_STRING ? oph_string_value(first) : "";
    function->body = body;
}
