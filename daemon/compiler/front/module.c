/* Goes over the top of a module without parsing it, to find functions and constants. */
#include "syntax.h"

#define MARKS "kernel ms_kernel ms_hybrid"

struct reader {
    struct oph_failure *failure;
    struct oph_function **kernels;
    size_t n_kernels;
    struct oph_function pending; /* what the decorators so far have said */
    int depth;                   /* of indentation */
    int scope_depth;             /* of the def or class that is being skipped, or -1 */
    const struct oph_token *stray_mark;
};

static const struct oph_token *end_of_line(const struct oph_token *token)
{
    while (token->kind != OPH_TOKEN_NEWLINE)
        token++;
    return token;
}

/* decorator = "@" NAME {"." NAME} [arguments] */
static void read_decorator(struct reader *reader, const struct oph_token *sign)
{
    const struct oph_token *name = sign + 1;
    while (name->kind == OPH_TOKEN_NAME && oph_token_is(name + 1, "."))
        name += 2;
    bool is_mark = oph_token_is_among(name, MARKS);
    if (reader->depth)
        reader->stray_mark = reader->stray_mark ?: is_mark ? name : NULL;
    else if (is_mark)
        reader->pending.mark = name;
    else
        reader->pending.other_decorator = sign;
}

static void read_def(struct reader *reader, const struct oph_token *name)
{
    struct oph_function *function = oph_pool_alloc(sizeof *function);
    *function = reader->pending;
    function->name = name;
    if (name->word->function && (function->mark || name->word->function->mark))
        oph_fail_at(reader->failure, name->spot, "\"%s\" is defined on line %zu too", name->text,
                    name->word->function->name->spot.line);
    name->word->function = function;
    if (function->mark)
        *OPH_APPEND(reader->kernels, reader->n_kernels) = function;
}

/* Counts each name that the statement may bind. One too many only refuses a constant. */
static void count_bindings(const struct oph_token *first, const struct oph_token *end)
{
    const struct oph_token *last_target = first;
    int depth = 0;
    for (const struct oph_token *token = first; token < end; token++) {
        depth += oph_token_nesting(token);
        if (!depth && token->kind == OPH_TOKEN_SIGN && strchr(token->text, '=') &&
            !oph_token_is_among(token, "== != <= >="))
            last_target = token;
    }
    bool binds = false;
    for (const struct oph_token *token = first; token < end; token++) {
        binds = oph_token_is_among(token, "for as import del global") ||
                (binds && !oph_token_is_among(token, "in :"));
        if (token->word && (binds || token < last_target || oph_token_is(token + 1, ":=")))
            token->word->n_bindings++;
    }
}

/* constant = NAME [":" NAME] "=" value */
static void read_statement(const struct reader *reader, const struct oph_token *first,
                           const struct oph_token *end)
{
    const struct oph_token *sign =
        first + (end - first > 3 && oph_token_is(first + 1, ":") ? 3 : 1);
    if (first->word && !reader->depth && sign < end && oph_token_is(sign, "=") &&
        !oph_token_is_among(first, "else try except finally"))
        first->word->assigned = sign + 1;
    count_bindings(first, end);
}

static void read_line(struct reader *reader, const struct oph_token *first,
                      const struct oph_token *end)
{
    if (reader->depth <= reader->scope_depth)
        reader->scope_depth = -1;
    if (oph_token_is(first, "@")) {
        read_decorator(reader, first);
        return;
    }
    const struct oph_token *keyword = first + oph_token_is(first, "async");
    bool opens_scope = oph_token_is_among(keyword, "def class") && keyword[1].word;
    bool is_def = opens_scope && oph_token_is(first, "def");
    if (reader->pending.mark && !is_def)
        oph_fail_at(reader->failure, first->spot,
                    "a kernel's decorator must be followed by \"def\"");
    if (reader->scope_depth < 0 && opens_scope) {
        reader->scope_depth = reader->depth;
        keyword[1].word->n_bindings++;
        if (is_def && !reader->depth)
            read_def(reader, first + 1);
    } else if (reader->scope_depth < 0 || oph_token_is(first, "global")) {
        for (const struct oph_token *token = first; token <= end; token++) {
            if (token == end || oph_token_is(token, ";")) {
                read_statement(reader, first, token);
                first = token + 1;
            }
        }
    }
    reader->pending = (struct oph_function){0};
}

struct oph_function **oph_read_module(const struct oph_token *tokens, struct oph_failure *failure)
{
    struct reader reader = {failure, .scope_depth = -1};
    for (const struct oph_token *token = tokens; token->kind != OPH_TOKEN_END; token++) {
        if (token->kind == OPH_TOKEN_INDENT || token->kind == OPH_TOKEN_DEDENT) {
            reader.depth += token->kind == OPH_TOKEN_INDENT ? 1 : -1;
            continue;
        }
        const struct oph_token *end = end_of_line(token);
        read_line(&reader, token, end);
        token = end;
    }
    if (reader.pending.mark)
        oph_fail_at(failure, reader.pending.mark->spot, "no function follows this decorator");
    if (!reader.n_kernels && reader.stray_mark)
        oph_fail_at(failure, reader.stray_mark->spot,
                    "a kernel must be at the top of the file, in no function, class or block");
    return reader.kernels ?: oph_pool_alloc(sizeof *reader.kernels);
}

/* ---- The same by lines, for a source that may have no tokens ---- */

static size_t name_length(const char *text, const char *more)
{
    size_t length = 0;
    while (text[length] && (strchr(more, text[length]) || text[length] == '_' ||
                            (text[length] >= '0' && text[length] <= '9') ||
                            ((text[length] | 0x20) >= 'a' && (text[length] | 0x20) <= 'z')))
        length++;
    return length;
}

static bool is_mark_line(const char *line)
{
    line += strspn(line, " \t");
    if (*line++ != '@')
        return false;
    line += strspn(line, " \t");
    char *path = oph_pool_format(".%.*s", (int)name_length(line, "."), line);
    return oph_token_is_among(&(struct oph_token){.text = strrchr(path, '.') + 1}, MARKS);
}

/* Zero bytes are dropped, so that a kernel in UTF-16 is reported and not passed over. */
static bool scan_lines(const struct oph_kernel_source *source, const char ***names)
{
    char *text = oph_pool_alloc(source->size_bytes + 1), *rest = text;
    for (size_t i = 0; i < source->size_bytes; i++)
        if (source->text[i] && (rest > text || !(source->text[i] & 0x80)))
            *rest++ = source->text[i];
    bool is_marked = false, is_pending = false;
    size_t count = 0;
    for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        is_pending |= is_mark_line(line);
        is_marked |= is_pending;
        line += strspn(line, " \t");
        if (!is_pending || strncmp(line, "def ", 4) != 0)
            continue;
        line += 4 + strspn(line + 4, " ");
        size_t length = name_length(line, "");
        if (length && length < OPH_MAX_NAME && count < OPH_MAX_KERNELS)
            *OPH_APPEND(*names, count) = oph_pool_copy(line, length);
        is_pending = false;
    }
    return is_marked;
}

bool oph_kernel_source_is_marked(const struct oph_kernel_source *source)
{
    const char **names = NULL;
    return scan_lines(source, &names);
}

const char **oph_kernel_guess_names(const struct oph_kernel_source *source)
{
    const char **names = NULL;
    scan_lines(source, &names);
    return names ?: oph_pool_alloc(sizeof *names);
}
