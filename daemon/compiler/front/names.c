/* What each name means, where it can be read, and what type a scalar has. */
#include "lowering.h"

#include "protocol/scanner.h"

#include <math.h>

void oph_inlining_begin(struct oph_lowering *lowering, struct oph_inlining *inlining,
                        struct oph_level *level)
{
    *level = (struct oph_level){.block = lowering->block};
    inlining->level = inlining->first_level = level;
    inlining->caller = lowering->inlining;
    lowering->inlining = inlining;
}

void oph_inlining_end(struct oph_lowering *lowering)
{
    for (struct oph_binding *binding = lowering->inlining->bindings; binding;
         binding = binding->older)
        binding->word->binding = binding->hidden;
    lowering->inlining = lowering->inlining->caller;
}

struct oph_binding *oph_name_find(const struct oph_lowering *lowering, const struct oph_word *word)
{
    return word->binding && word->binding->inlining == lowering->inlining ? word->binding : NULL;
}

static void set(struct oph_inlining *inlining, struct oph_binding *binding)
{
    if (binding->is_set)
        return;
    binding->is_set = true;
    binding->set_before = inlining->last_set;
    inlining->last_set = binding;
}

struct oph_binding **oph_names_unset(struct oph_lowering *lowering, const struct oph_binding *mark)
{
    struct oph_inlining *inlining = lowering->inlining;
    struct oph_binding **list = NULL;
    for (size_t count = 0; inlining->last_set != mark;
         inlining->last_set = inlining->last_set->set_before)
        (*OPH_APPEND(list, count) = inlining->last_set)->is_set = false;
    return list ?: oph_pool_alloc(sizeof *list);
}

void oph_names_set(struct oph_lowering *lowering, struct oph_binding **list,
                   struct oph_binding **also)
{
    for (struct oph_binding **other = also; other && *other; other++)
        (*other)->is_set = true;
    size_t count = 0;
    for (struct oph_binding **at = list; *at; at++)
        if (!also || (*at)->is_set)
            list[count++] = *at;
    for (struct oph_binding **other = also; other && *other; other++)
        (*other)->is_set = false;
    for (size_t i = 0; i < count; i++)
        set(lowering->inlining, list[i]);
}

static struct oph_binding *add_binding(struct oph_lowering *lowering, const struct oph_token *name,
                                       struct oph_term term)
{
    struct oph_inlining *inlining = lowering->inlining;
    struct oph_binding *binding = oph_pool_alloc(sizeof *binding);
    *binding = (struct oph_binding){name->word, name->word->binding, inlining->bindings,
                                    inlining,   inlining->level,     .term = term};
    set(inlining, inlining->bindings = name->word->binding = binding);
    return binding;
}

static struct oph_term refuse_unknown(struct oph_lowering *lowering, const struct oph_token *name)
{
    struct oph_suggestion suggestion = {.word = name->text};
    for (const struct oph_binding *binding = lowering->inlining->bindings;
         binding && !lowering->failure.message; binding = binding->older)
        oph_suggestion_add(&suggestion, binding->word->text);
    if (name->word->function)
        return oph_lower_fail(lowering, name->spot,
                              "\"%s\" is a function, so it can only be called", name->text);
    if (name->word->n_bindings)
        return oph_lower_fail(lowering, name->spot,
                              "\"%s\" is no constant, which the top of the file sets exactly once, "
                              "as in %s = 1.5",
                              name->text, name->text);
    if (oph_token_is_among(name, "np numpy math"))
        return oph_lower_fail(
            lowering, name->spot,
            "a kernel uses no module; write a dtype in quotes, as in \"float32\", "
            "and a constant such as PI = 3.14159 at the top of the file");
    return oph_lower_fail(
        lowering, name->spot, "\"%s\" is not declared%s", name->text,
        suggestion.nearest ? oph_pool_format("; did you mean \"%s\"?", suggestion.nearest) : "");
}

static struct oph_term read_global(struct oph_lowering *lowering, const struct oph_token *name)
{
    if (oph_token_is_among(name, "True False"))
        return oph_term_of(name->spot, oph_constant(OPH_T_BOOL, *name->text == 'T'), true);
    if (oph_token_is(name, "None"))
        return (struct oph_term){OPH_TERM_NONE, .spot = name->spot};
    if (name->word->assigned && name->word->n_bindings == 1) {
        /* Without its value meanwhile, one that refers to itself is no constant. */
        const struct oph_token *first = oph_steal(&name->word->assigned);
        struct oph_failure failure = {0};
        const struct oph_syntax *value = oph_parse_value(first, &failure);
        lowering->failure.message = lowering->failure.message ?: failure.message;
        struct oph_term term = failure.message ? oph_term_of(name->spot, NULL, true)
                                               : oph_lower_outside(lowering, value);
        name->word->assigned = first;
        return term;
    }
    if (oph_token_is_among(name, "inf nan"))
        return oph_term_of(name->spot, oph_real(OPH_T_F64, *name->text == 'i' ? INFINITY : NAN),
                           true);
    return refuse_unknown(lowering, name);
}

struct oph_term oph_name_read(struct oph_lowering *lowering, const struct oph_token *name)
{
    const struct oph_binding *binding = oph_name_find(lowering, name->word);
    if (binding && binding->level->is_over)
        return oph_lower_fail(lowering, name->spot,
                              "\"%s\" is read outside the loop that declared it; %s", name->text,
                              binding->is_loop_variable
                                  ? "copy it to a name that is set before the loop"
                                  : "give it a value before the loop");
    if (binding && !binding->is_set)
        return oph_lower_fail(lowering, name->spot,
                              "\"%s\" may have no value here; give it one before the \"if\"",
                              name->text);
    struct oph_term term = binding ? binding->term : read_global(lowering, name);
    term.spot = name->spot;
    return term;
}

size_t oph_slot_take(struct oph_lowering *lowering)
{
    if (lowering->n_slots == lowering->n_known_slots)
        lowering->slots[lowering->n_known_slots++] = (struct oph_slot){0};
    return lowering->n_slots++;
}

/* A term of the slot's type, once that has taken the value's in. */
static struct oph_term widen(struct oph_lowering *lowering, size_t number, struct oph_term value)
{
    struct oph_slot *slot = &lowering->slots[number];
    if (value.is_weak)
        slot->weak = OPH_MAX(slot->weak, value.expr->type);
    else
        slot->strong = oph_type_promote(slot->strong, value.expr->type);
    slot->has_strong |= !value.is_weak;
    slot->sources |= value.sources;
    enum oph_type type =
        slot->has_strong ? oph_weak_with_strong(slot->weak, slot->strong) : slot->weak;
    struct oph_term term = oph_term_of(value.spot, oph_constant(type, 0), !slot->has_strong);
    term.sources = slot->sources;
    return term;
}

struct oph_term oph_slot_declare(struct oph_lowering *lowering, size_t slot, const char *name,
                                 struct oph_term first, struct oph_block *block)
{
    struct oph_term term = widen(lowering, slot, first);
    const struct oph_expr *zero = term.expr;
    struct oph_var *var = oph_var_new(name, zero->type, true, INFINITY);
    oph_block_add(block ?: lowering->block,
                  OPH_STMT(LET, .var = var,
                           .value = block ? zero : oph_term_convert(lowering, first, var->type)));
    term.expr = var->expr;
    return term;
}

void oph_slot_assign(struct oph_lowering *lowering, size_t slot, struct oph_term variable,
                     struct oph_term value)
{
    struct oph_term wider = widen(lowering, slot, value);
    struct oph_var *var = variable.expr->var;
    lowering->is_unsettled |= wider.expr->type != var->type || wider.is_weak != variable.is_weak ||
                              (lowering->probe && wider.sources != variable.sources);
    oph_lower_emit(lowering, OPH_STMT(SET, .spot = value.spot, .var = var,
                                      .value = oph_term_convert(lowering, value, var->type)));
}

static void declare(struct oph_lowering *lowering, const struct oph_token *name,
                    struct oph_term value)
{
    size_t slot = oph_slot_take(lowering);
    const struct oph_level *level = lowering->inlining->level;
    struct oph_term term;
    if (value.kind != OPH_TERM_SCALAR || !lowering->slots[slot].is_reassigned) {
        term = oph_term_hold(lowering, value, name->text);
    } else if (level->n_branches) { /* the other branch may assign it too */
        term = oph_slot_declare(lowering, slot, name->text, value, level->block);
        oph_slot_assign(lowering, slot, term, value);
    } else {
        term = oph_slot_declare(lowering, slot, name->text, value, NULL);
    }
    add_binding(lowering, name, term)->slot = slot;
}

void oph_name_assign(struct oph_lowering *lowering, const struct oph_token *name,
                     struct oph_term value)
{
    struct oph_binding *binding = oph_name_find(lowering, name->word);
    if (value.kind == OPH_TERM_NONE || oph_token_is_among(name, "True False None"))
        value = oph_lower_fail(lowering, value.kind == OPH_TERM_NONE ? value.spot : name->spot,
                               value.kind == OPH_TERM_NONE ? "this has no value"
                                                           : "this cannot be assigned to");
    if (!binding || binding->level->is_over) {
        declare(lowering, name, value);
    } else if (binding->is_loop_variable) {
        oph_fail_at(&lowering->failure, name->spot,
                    "\"%s\" is a loop's variable, so it cannot be assigned; use another name",
                    name->text);
    } else if (binding->term.kind != OPH_TERM_SCALAR || value.kind != OPH_TERM_SCALAR) {
        oph_fail_at(&lowering->failure, name->spot,
                    "\"%s\" is %s, and cannot be redefined as %s; %s", name->text,
                    oph_term_describe(binding->term),
                    value.kind == binding->term.kind ? "another" : oph_term_describe(value),
                    binding->term.kind == OPH_TERM_TENSOR && value.kind == OPH_TERM_SCALAR
                        ? "assign to an element, as in t[i] = x"
                        : "use another name");
    } else if (binding->term.expr->is_stable || binding->term.expr->op != OPH_X_VARIABLE) {
        lowering->slots[binding->slot].is_reassigned = lowering->is_unsettled = true;
        set(lowering->inlining, binding);
    } else {
        oph_slot_assign(lowering, binding->slot, binding->term, value);
        set(lowering->inlining, binding);
    }
}

/* In Python it would change a name that an outer loop may read again. */
void oph_name_bind_loop(struct oph_lowering *lowering, const struct oph_token *name,
                        const struct oph_level *outer, struct oph_term value)
{
    const struct oph_binding *old = oph_name_find(lowering, name->word);
    if (old && !old->level->is_over && !(old->is_loop_variable && oph_token_is(name, "_")) &&
        (old->level != outer || old->is_loop_variable || old->term.kind != OPH_TERM_SCALAR))
        oph_fail_at(&lowering->failure, name->spot,
                    "\"%s\" is %s already; give this loop's variable another name", name->text,
                    old->is_loop_variable ? "an outer loop's variable" : "in use");
    add_binding(lowering, name, value)->is_loop_variable = true;
}
