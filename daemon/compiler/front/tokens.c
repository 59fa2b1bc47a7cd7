/* Splits any Python into tokens, since most of a file may be code that is only skipped. */
#include "syntax.h"

#include "protocol/scanner.h"

#include <search.h>

#define TAB_COLUMNS 8

/* Python measures indentation in two ways, and refuses it where they disagree. */
struct indentation {
    size_t columns, characters;
};

struct lexer {
    struct oph_failure *failure;
    struct oph_spot spot;
    struct oph_token *tokens;
    size_t count;
    void *words;
    struct indentation levels[OPH_MAX_NESTING + 1];
    size_t n_levels;
    struct oph_spot brackets[OPH_MAX_NESTING];
    size_t n_brackets;
};

void oph_fail_at(struct oph_failure *failure, struct oph_spot spot, const char *format, ...)
{
    if (failure->message)
        return;
    char cause[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    failure->message = oph_spot_show(spot, cause);
}

bool oph_token_is_among(const struct oph_token *token, const char *list)
{
    size_t length = strlen(token->text);
    for (const char *at = list; length && (at = strstr(at, token->text)); at++)
        if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(((const struct oph_word *)a)->text, ((const struct oph_word *)b)->text);
}

static struct oph_word *intern(struct lexer *lexer, const char *text)
{
    struct oph_word key = {.text = text}, **found = tfind(&key, &lexer->words, compare_words);
    if (found)
        return *found;
    struct oph_word *word = memcpy(oph_pool_alloc(sizeof key), &key, sizeof key);
    if (!tsearch(word, &lexer->words, compare_words))
        oph_fail_at(lexer->failure, lexer->spot, "out of memory");
    return word;
}

static void add(struct lexer *lexer, enum oph_token_kind kind, struct oph_spot start)
{
    const char *text = oph_pool_copy(start.at, (size_t)(lexer->spot.at - start.at));
    *OPH_APPEND(lexer->tokens, lexer->count) =
        (struct oph_token){kind, start, text, kind == OPH_TOKEN_NAME ? intern(lexer, text) : NULL};
}

static void advance(struct lexer *lexer)
{
    if (*lexer->spot.at++ == '\n') {
        lexer->spot.line++;
        lexer->spot.line_start = lexer->spot.at;
    }
}

static void change_level(struct lexer *lexer, struct indentation now)
{
    if (!lexer->n_levels)
        lexer->levels[lexer->n_levels++] = now;
    struct indentation last = lexer->levels[lexer->n_levels - 1];
    bool indents = now.columns > last.columns;
    if (indents && lexer->n_levels == OPH_COUNT(lexer->levels)) {
        oph_fail_at(lexer->failure, lexer->spot, "blocks are nested over %d deep", OPH_MAX_NESTING);
    } else if (indents) {
        lexer->levels[lexer->n_levels++] = now;
        add(lexer, OPH_TOKEN_INDENT, lexer->spot);
    }
    for (; now.columns < last.columns && lexer->n_levels > 1;
         last = lexer->levels[--lexer->n_levels - 1])
        add(lexer, OPH_TOKEN_DEDENT, lexer->spot);
    if (!indents && now.columns != last.columns)
        oph_fail_at(lexer->failure, lexer->spot, "this line is indented like no block around it");
    if (indents ? now.characters <= last.characters : now.characters != last.characters)
        oph_fail_at(lexer->failure, lexer->spot,
                    "tabs and spaces are mixed, so the indentation depends on a tab's width");
}

static void read_indentation(struct lexer *lexer)
{
    struct indentation now = {0};
    for (char c; (c = *lexer->spot.at) && strchr(" \t\f", c); lexer->spot.at++) {
        now.columns += c == '\t' ? TAB_COLUMNS - now.columns % TAB_COLUMNS : 1;
        now.characters++;
        now = c == '\f' ? (struct indentation){0} : now;
    }
    if (!strchr("#\n", *lexer->spot.at))
        change_level(lexer, now);
}

static void read_string(struct lexer *lexer, struct oph_spot start)
{
    const char *quote = lexer->spot.at;
    size_t length = quote[1] == *quote && quote[2] == *quote ? 3 : 1;
    for (lexer->spot.at += length; strncmp(lexer->spot.at, quote, length) != 0; advance(lexer)) {
        if (!*lexer->spot.at || (*lexer->spot.at == '\n' && length == 1)) {
            oph_fail_at(lexer->failure, start, "this string is not closed");
            return;
        }
        lexer->spot.at += *lexer->spot.at == '\\'; /* the text ends in \n, so not at the end */
    }
    lexer->spot.at += length;
    add(lexer, OPH_TOKEN_STRING, start);
}

static bool continues_name(char c)
{
    return oph_is_name_start(c) || oph_is_digit(c) || (c & 0x80);
}

static void read_name(struct lexer *lexer, struct oph_spot start)
{
    while (continues_name(*lexer->spot.at))
        lexer->spot.at++;
    size_t length = (size_t)(lexer->spot.at - start.at);
    if (length <= 2 && strspn(start.at, "rRbBuUfFtT") == length && strchr("'\"", *lexer->spot.at))
        read_string(lexer, start);
    else
        add(lexer, OPH_TOKEN_NAME, start);
}

/* Whatever clings to a number is part of it, and makes it wrong if it is ever used. */
static void read_number(struct lexer *lexer, struct oph_spot start)
{
    bool is_hex = strncasecmp(start.at, "0x", 2) == 0;
    const char *at = start.at;
    while (continues_name(*at) || *at == '.' ||
           (strchr("+-", *at) && !is_hex && strchr("eE", at[-1])))
        at++;
    lexer->spot.at = at;
    add(lexer, OPH_TOKEN_NUMBER, start);
}

static void match_bracket(struct lexer *lexer, const struct oph_token *token)
{
    static const char pairs[] = "()[]{}";
    int nesting = oph_token_nesting(token);
    if (nesting > 0 && lexer->n_brackets == OPH_MAX_NESTING)
        oph_fail_at(lexer->failure, token->spot, "brackets are nested over %d deep",
                    OPH_MAX_NESTING);
    else if (nesting > 0)
        lexer->brackets[lexer->n_brackets++] = token->spot;
    else if (nesting < 0 && (!lexer->n_brackets || *lexer->brackets[--lexer->n_brackets].at !=
                                                       strchr(pairs, *token->text)[-1]))
        oph_fail_at(lexer->failure, token->spot, "this \"%s\" closes nothing of its kind",
                    token->text);
}

static void read_sign(struct lexer *lexer, struct oph_spot start)
{
    static const char *const longer[] = {"**=", "//=", ">>=", "<<=", "...", "**", "//", ">>",
                                         "<<",  "<=",  ">=",  "==",  "!=",  "->", ":=", "+=",
                                         "-=",  "*=",  "/=",  "%=",  "&=",  "|=", "^=", "@="};
    size_t i = 0;
    while (i < OPH_COUNT(longer) && strncmp(start.at, longer[i], strlen(longer[i])) != 0)
        i++;
    lexer->spot.at += i < OPH_COUNT(longer) ? strlen(longer[i]) : 1;
    add(lexer, OPH_TOKEN_SIGN, start);
    match_bracket(lexer, &lexer->tokens[lexer->count - 1]);
}

/* Up to the end of the line, and of those that it is joined to. */
static void read_line(struct lexer *lexer)
{
    size_t before = lexer->count;
    for (char c; (c = *lexer->spot.at) && !lexer->failure->message;) {
        struct oph_spot start = lexer->spot;
        if (c == '\n' && !lexer->n_brackets)
            break;
        if (c == '#') {
            lexer->spot.at = strchr(start.at, '\n');
        } else if (strchr(" \t\f\n", c) || (c == '\\' && start.at[1] == '\n')) {
            lexer->spot.at += c == '\\';
            advance(lexer);
        } else if (c == '"' || c == '\'') {
            read_string(lexer, start);
        } else if (oph_is_digit(c) || (c == '.' && oph_is_digit(start.at[1]))) {
            read_number(lexer, start);
        } else {
            (continues_name(c) ? read_name : read_sign)(lexer, start);
        }
    }
    if (lexer->count > before)
        add(lexer, OPH_TOKEN_NEWLINE, lexer->spot);
    if (*lexer->spot.at)
        advance(lexer);
}

/* Without a byte order mark, and with \n at the end of every line. */
static const char *tidy(const struct oph_kernel_source *source)
{
    const char *at = source->text, *end = at + source->size_bytes;
    char *text = oph_pool_alloc(source->size_bytes + 2), *out = text;
    for (at += end - at >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; at < end; at++)
        if (*at != '\r' || at + 1 == end || at[1] != '\n')
            *out++ = (char)(*at == '\r' ? '\n' : *at);
    *out = '\n';
    return text;
}

static void read_source(struct lexer *lexer, const struct oph_kernel_source *source)
{
    if (memchr(source->text, '\0', source->size_bytes)) {
        lexer->failure->message = oph_pool_format(
            "%s has a zero byte, as UTF-16 does; save it as UTF-8 text", source->file);
        return;
    }
    const char *text = tidy(source);
    lexer->spot = (struct oph_spot){source->file, text, text, source->first_line};
    lexer->n_levels = 0;
    while (*lexer->spot.at && !lexer->failure->message) {
        read_indentation(lexer);
        read_line(lexer);
    }
    if (lexer->n_brackets)
        oph_fail_at(lexer->failure, lexer->brackets[lexer->n_brackets - 1],
                    "this bracket is not closed");
    for (; lexer->n_levels > 1; lexer->n_levels--)
        add(lexer, OPH_TOKEN_DEDENT, lexer->spot);
}

static void keep(__attribute__((unused)) void *word)
{
}

const struct oph_token *oph_tokenize(const struct oph_kernel_source *sources, size_t n_sources,
                                     struct oph_failure *failure)
{
    struct lexer lexer = {failure, .spot = {"", "", "", 1}};
    lexer.spot.at = lexer.spot.line_start;
    for (size_t i = 0; i < n_sources && !failure->message; i++)
        read_source(&lexer, &sources[i]);
    if (failure->message)
        lexer.count = 0;
    add(&lexer, OPH_TOKEN_END, lexer.spot);
    tdestroy(lexer.words, keep);
    return lexer.tokens;
}

/* An escape that only a machine would write stays as it is. */
const char *oph_string_value(const struct oph_token *token)
{
    static const char escapes[] = "nt\\'\"", meanings[] = "\n\t\\'\"";
    size_t prefix = strcspn(token->text, "'\"");
    const char *at = token->text + prefix;
    size_t quote = at[1] == *at && at[2] == *at ? 3 : 1;
    const char *end = at + strlen(at) - quote;
    bool is_raw = strcspn(token->text, "rR") < prefix;
    char *value = oph_pool_alloc(strlen(at)), *out = value;
    for (at += quote; at < end; at++) {
        if (*at == '\\' && !is_raw && at[1] == '\n')
            at++;
        else if (*at == '\\' && !is_raw && strchr(escapes, at[1]))
            *out++ = meanings[strchr(escapes, *++at) - escapes];
        else
            *out++ = *at;
    }
    return value;
}
