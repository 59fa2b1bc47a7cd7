/* Python's tokens, the tree of the part of Python that kernels are written in, and a module. */
#ifndef OPH_SYNTAX_H
#define OPH_SYNTAX_H

#include "compiler.h"
#include "ir/spot.h"
#include "ir/type.h"

/* They bound the compiler's recursion. With helpers, what is inlined counts. */
#define OPH_MAX_NESTING 100 /* of blocks, where each elif is one more; and of brackets */
#define OPH_MAX_OPERATOR_DEPTH 1000

/* Only the first failure is kept. Whoever has failed goes on with some harmless value. */
struct oph_failure {
    const char *message;
};

OPH_PRINTF(3)
void oph_fail_at(struct oph_failure *failure, struct oph_spot spot, const char *format, ...);

/* Each spelling has one. */
struct oph_word {
    const char *text;
    /* What the top of the module says of it. */
    size_t n_bindings;
    struct oph_function *function;
    const struct oph_token *assigned; /* the start of the value in NAME = value */
    struct oph_binding *binding;      /* in the function that is being lowered */
};

enum oph_token_kind {
    OPH_TOKEN_NAME,
    OPH_TOKEN_NUMBER,
    OPH_TOKEN_STRING,
    OPH_TOKEN_SIGN,
    OPH_TOKEN_NEWLINE,
    OPH_TOKEN_INDENT,
    OPH_TOKEN_DEDENT,
    OPH_TOKEN_END
};

struct oph_token {
    enum oph_token_kind kind;
    struct oph_spot spot;
    const char *text; /* as written; "" for the last four kinds */
    struct oph_word *word;
};

static inline bool oph_token_is(const struct oph_token *token, const char *text)
{
    return oph_streq(token->text, text);
}

/* Whether it is in a list like "one two three". */
bool oph_token_is_among(const struct oph_token *token, const char *list);

/* The change that it makes to the depth of brackets. */
static inline int oph_token_nesting(const struct oph_token *token)
{
    return token->kind != OPH_TOKEN_SIGN ? 0
           : strchr("([{", *token->text) ? 1
           : strchr(")]}", *token->text) ? -1
                                         : 0;
}

/* The last is OPH_TOKEN_END, brackets are balanced, and each line ends in OPH_TOKEN_NEWLINE. */
const struct oph_token *oph_tokenize(const struct oph_kernel_source *sources, size_t n_sources,
                                     struct oph_failure *failure);
/* With its quotes and escapes undone. */
const char *oph_string_value(const struct oph_token *token);

/* The comments give the children. */
enum oph_syntax_kind {
    OPH_SYNTAX_NUMBER,
    OPH_SYNTAX_STRING,
    OPH_SYNTAX_NAME,
    OPH_SYNTAX_TUPLE,       /* items */
    OPH_SYNTAX_ATTRIBUTE,   /* owner; the token is the attribute */
    OPH_SYNTAX_SUBSCRIPT,   /* owner, index */
    OPH_SYNTAX_CALL,        /* arguments; the token is the function */
    OPH_SYNTAX_KEYWORD,     /* value */
    OPH_SYNTAX_UNARY,       /* operand */
    OPH_SYNTAX_BINARY,      /* left, right */
    OPH_SYNTAX_COMPARISON,  /* left, right, and perhaps more of a chain, which has no left */
    OPH_SYNTAX_LOGIC,       /* left, right */
    OPH_SYNTAX_CONDITIONAL, /* condition, yes, no */

    OPH_SYNTAX_BLOCK,     /* statements */
    OPH_SYNTAX_ASSIGN,    /* target, value */
    OPH_SYNTAX_AUGMENTED, /* target, value */
    OPH_SYNTAX_FOR,       /* name, call, block */
    OPH_SYNTAX_IF,        /* condition, block, block */
    OPH_SYNTAX_WITH,      /* calls, block */
    OPH_SYNTAX_ASSERT,    /* condition, and perhaps a string */
    OPH_SYNTAX_RETURN     /* perhaps a value */
};

struct oph_syntax {
    enum oph_syntax_kind kind;
    const struct oph_token *token; /* its name, operator or keyword */
    struct oph_spot start;
    const struct oph_syntax **children;
    size_t count;
    int depth;
    bool may_return, must_return;
};

struct oph_parameter {
    const struct oph_token *name;
    const struct oph_syntax *default_value; /* or NULL */
    bool is_float;                          /* by its annotation */
};

struct oph_function {
    const struct oph_token *name;
    const struct oph_token *mark;            /* the last name of a kernel's decorator, or NULL */
    const struct oph_token *other_decorator; /* or NULL */
    bool is_being_inlined;

    /* From oph_parse_function. */
    struct oph_parameter *parameters;
    size_t n_parameters, n_positional;
    const char *doc;
    const struct oph_syntax *body;

    /* From oph_read_reg_info: for each row, the types of the inputs. OPH_T_COUNT is any. */
    enum oph_type (*rows)[OPH_MAX_TENSORS];
    size_t n_rows;
};

/* Notes what the top of the module binds, and gives its kernels in a list that ends in NULL. */
struct oph_function **oph_read_module(const struct oph_token *tokens, struct oph_failure *failure);
/* Does nothing the second time. */
void oph_parse_function(struct oph_function *function, struct oph_failure *failure);
/* The expression that fills the rest of a statement. */
const struct oph_syntax *oph_parse_value(const struct oph_token *first,
                                         struct oph_failure *failure);
void oph_read_reg_info(struct oph_function *kernel, struct oph_failure *failure);

#endif
