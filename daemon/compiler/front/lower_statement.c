/* Lowers statements other than loops and returns. */
#include "lowering.h"

static void assign(struct oph_lowering *lowering, const struct oph_syntax *target,
                   struct oph_term value);

static void unpack(struct oph_lowering *lowering, const struct oph_syntax *targets,
                   struct oph_term value)
{
    struct oph_term wanted = {.count = (int)targets->count};
    bool fits = value.kind == OPH_TERM_TUPLE && oph_match_lengths(lowering, value, wanted);
    if (!fits)
        oph_fail_at(&lowering->failure, value.spot, "this is %s, and there are %d targets",
                    value.kind == OPH_TERM_TUPLE ? oph_pool_format("%d values", value.count)
                                                 : oph_term_describe(value),
                    wanted.count);
    struct oph_term *items = oph_pool_alloc(targets->count * sizeof *items);
    for (size_t i = 0; i < targets->count; i++) {
        const struct oph_syntax *target = targets->children[i];
        items[i] =
            oph_term_hold(lowering, fits ? value.items[i] : oph_term_of(value.spot, NULL, true),
                          target->kind == OPH_SYNTAX_NAME ? target->token->text : "part");
    }
    for (size_t i = 0; i < targets->count; i++)
        assign(lowering, targets->children[i], items[i]);
}

static void assign(struct oph_lowering *lowering, const struct oph_syntax *target,
                   struct oph_term value)
{
    if (!oph_lower_spend(lowering, target->start, 1))
        return;
    if (target->kind == OPH_SYNTAX_NAME)
        oph_name_assign(lowering, target->token, value);
    else if (target->kind == OPH_SYNTAX_TUPLE)
        unpack(lowering, target, value);
    else if (target->kind == OPH_SYNTAX_SUBSCRIPT)
        oph_lower_store(lowering, oph_lower_subscript(lowering, target), value);
    else
        oph_fail_at(&lowering->failure, target->start,
                    "only a name or a tensor's element can be assigned");
}

static void lower_assignment(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    const struct oph_syntax *target = node->children[0], *value = node->children[1];
    bool is_name = target->kind == OPH_SYNTAX_NAME;
    if (is_name && oph_is_tensor_maker(lowering, value))
        assign(lowering, target, oph_tensor_make(lowering, target->token, value));
    else if (value->kind == OPH_SYNTAX_CALL && target->kind != OPH_SYNTAX_SUBSCRIPT)
        assign(lowering, target, oph_lower_call(lowering, value, true));
    else
        assign(lowering, target, oph_lower_expression(lowering, value));
}

static void lower_augmented(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    const struct oph_syntax *target = node->children[0];
    struct oph_term old = oph_lower_expression(lowering, target);
    struct oph_term value = oph_lower_operator(lowering, node->token, old,
                                               oph_lower_expression(lowering, node->children[1]));
    if (target->kind == OPH_SYNTAX_SUBSCRIPT)
        oph_lower_store(lowering, old, value);
    else
        assign(lowering, target, value);
}

/* Statements from some point of a block on. */
struct rest {
    const struct oph_syntax *block;
    size_t first;
};

/* Gives the names that it sets. */
static struct oph_binding **lower_branch(struct oph_lowering *lowering,
                                         const struct oph_syntax *own, struct rest rest,
                                         struct oph_stmt **out_list)
{
    struct oph_inlining *inlining = lowering->inlining;
    const struct oph_binding *mark = inlining->last_set;
    struct oph_block *outer = lowering->block;
    OPH_BLOCK(block);
    lowering->block = &block;
    lowering->n_blocks++;
    inlining->level->n_branches++;
    if (own)
        oph_lower_block(lowering, own, 0);
    if (rest.block)
        oph_lower_block(lowering, rest.block, rest.first);
    inlining->level->n_branches--;
    lowering->n_blocks--;
    lowering->block = outer;
    *out_list = block.first;
    return oph_names_unset(lowering, mark);
}

/* `rest` goes at the end of the branch that does not return, where it knows the condition. */
static void lower_if(struct oph_lowering *lowering, const struct oph_syntax *node, struct rest rest)
{
    const struct oph_syntax *yes = node->children[1], *no = node->children[2];
    struct oph_stmt *stmt = OPH_STMT(
        IF, .spot = node->start, .value = oph_lower_condition(lowering, node->children[0]).expr);
    struct rest none = {0};
    struct oph_binding **first =
        lower_branch(lowering, yes, yes->must_return ? none : rest, &stmt->body);
    struct oph_binding **second =
        lower_branch(lowering, no, no->must_return ? none : rest, &stmt->otherwise);
    oph_names_set(lowering, yes->must_return ? second : first,
                  yes->must_return || no->must_return ? NULL : second);
    oph_lower_emit(lowering, stmt);
}

static void lower_assert(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    const struct oph_syntax *text = node->children[1];
    if (text && text->kind != OPH_SYNTAX_STRING)
        oph_fail_at(&lowering->failure, text->start, "an assert's message is a string");
    const char *cause =
        text && text->kind == OPH_SYNTAX_STRING
            ? oph_pool_format("assertion failed: %.500s", oph_string_value(text->token))
            : "assertion failed";
    const struct oph_expr *condition = oph_lower_condition(lowering, node->children[0]).expr;
    oph_lower_check(lowering->block, node->start, condition, cause, true);
}

static bool is_literal(const struct oph_syntax *node)
{
    if (node->kind == OPH_SYNTAX_UNARY)
        return oph_token_is(node->token, "-") && node->children[0]->kind == OPH_SYNTAX_NUMBER;
    return node->kind <= OPH_SYNTAX_STRING ||
           (node->kind == OPH_SYNTAX_NAME && oph_token_is_among(node->token, "True False"));
}

static void check_hint(struct oph_lowering *lowering, const struct oph_syntax *call)
{
    struct oph_failure *failure = &lowering->failure;
    const struct oph_syntax *const *arguments = call->children;
    if (!oph_calls_intrinsic(lowering, call, "attr block_realize")) {
        oph_fail_at(failure, call->start,
                    "\"with\" takes only attr(\"name\", literal) and block_realize(tensor)");
    } else if (oph_token_is(call->token, "block_realize")) {
        if (oph_check_arguments(lowering, call, 1, 1) &&
            oph_lower_expression(lowering, arguments[0]).kind != OPH_TERM_TENSOR)
            oph_fail_at(failure, arguments[0]->start, "block_realize takes the name of a tensor");
    } else if (oph_check_arguments(lowering, call, 2, 2)) {
        if (arguments[0]->kind != OPH_SYNTAX_STRING)
            oph_fail_at(failure, arguments[0]->start, "the first argument of attr is a string");
        if (!is_literal(arguments[1]))
            oph_fail_at(failure, arguments[1]->start,
                        "the second argument of attr is a number, a string, True or False");
    }
}

static void lower_statement(struct oph_lowering *lowering, const struct oph_syntax *node)
{
    switch (node->kind) {
    case OPH_SYNTAX_ASSIGN:
        lower_assignment(lowering, node);
        break;
    case OPH_SYNTAX_AUGMENTED:
        lower_augmented(lowering, node);
        break;
    case OPH_SYNTAX_FOR:
        oph_lower_loop(lowering, node);
        break;
    case OPH_SYNTAX_IF:
        lower_if(lowering, node, (struct rest){0});
        break;
    case OPH_SYNTAX_WITH:
        for (size_t i = 0; i < node->children[0]->count; i++)
            check_hint(lowering, node->children[0]->children[i]);
        oph_lower_block(lowering, node->children[1], 0);
        break;
    case OPH_SYNTAX_ASSERT:
        lower_assert(lowering, node);
        break;
    case OPH_SYNTAX_RETURN:
        oph_lower_return(lowering, node);
        break;
    default:
        oph_lower_call(lowering, node, true);
        if (!node->token->word->function || node->token->word->function->mark)
            oph_fail_at(&lowering->failure, node->start, "this value is not used; assign it");
    }
}

void oph_lower_block(struct oph_lowering *lowering, const struct oph_syntax *block, size_t first)
{
    lowering->depth++;
    for (size_t i = first; i < block->count; i++) {
        const struct oph_syntax *node = block->children[i];
        struct rest rest = {block, i + 1};
        if (!oph_lower_spend(lowering, node->start, 1))
            break;
        if (!node->may_return || rest.first == block->count || lowering->inlining->level->is_loop) {
            lower_statement(lowering, node);
            continue;
        }
        if (node->kind == OPH_SYNTAX_IF &&
            (node->children[1]->must_return || node->children[2]->must_return)) {
            lower_if(lowering, node, rest);
            break;
        }
        lower_statement(lowering, node);
        struct oph_stmt *stmt =
            OPH_STMT(IF, .value = oph_unary(OPH_X_NOT, lowering->inlining->done->expr));
        oph_names_set(lowering, lower_branch(lowering, NULL, rest, &stmt->body), NULL);
        oph_lower_emit(lowering, stmt);
        break;
    }
    lowering->depth--;
}
