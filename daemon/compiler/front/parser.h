/* What the parsers of expressions and of statements share. */
#ifndef OPH_PARSER_H
#define OPH_PARSER_H

#include "syntax.h"

struct oph_parser {
    const struct oph_token *at;
    struct oph_failure *failure;
    int depth, n_blocks;
};

static inline bool oph_parser_has_failed(const struct oph_parser *parser)
{
    return parser->failure->message != NULL;
}

/* These take nothing after a failure, so that every loop ends. */
const struct oph_token *oph_parser_take(struct oph_parser *parser, const char *text);
const struct oph_token *oph_parser_take_any(struct oph_parser *parser, const char *list);
void oph_parser_expect(struct oph_parser *parser, const char *text);
const struct oph_token *oph_parser_name(struct oph_parser *parser);
/* Says what was expected, unless the token is Python that deserves a word of its own. */
void oph_parser_refuse(struct oph_parser *parser, const char *expected);

/* The children end in NULL. */
struct oph_syntax *oph_syntax_new(struct oph_parser *parser, enum oph_syntax_kind kind,
                                  const struct oph_token *token, ...);
void oph_syntax_add(struct oph_parser *parser, struct oph_syntax *node,
                    const struct oph_syntax *child);

const struct oph_syntax *oph_parse_expression(struct oph_parser *parser);
/* One, or a tuple without brackets. */
const struct oph_syntax *oph_parse_expressions(struct oph_parser *parser);

#endif
