/* Reads the words, numbers and signs of a schema's texts. Nothing here depends on the locale. */
#ifndef OPH_SCANNER_H
#define OPH_SCANNER_H

#include "protocol/schema.h"

#define oph_refuse(err, ...) oph_error_set(err, OPH_INVALID_ARGUMENT, __VA_ARGS__)
#define oph_over_limit(err, ...) oph_error_set(err, OPH_LIMIT_EXCEEDED, __VA_ARGS__)

/* Every function skips the white space before what it reads. */
struct oph_scanner {
    const char *at;
    oph_error *err;
};

/* The next character, which is left unread. */
char oph_scan_peek(struct oph_scanner *scanner);
/* Reads the sign or the whole word `token`, if it comes next. */
bool oph_scan_take(struct oph_scanner *scanner, const char *token);
OPH_MUST_CHECK oph_status oph_scan_expect(struct oph_scanner *scanner, const char *token);
OPH_MUST_CHECK oph_status oph_scan_end(struct oph_scanner *scanner);
/* `what` is for the error: "a dtype". */
OPH_MUST_CHECK oph_status oph_scan_name(struct oph_scanner *scanner, const char *what,
                                        char out_name[OPH_MAX_NAME]);
/* Decimal, with or without a sign. */
OPH_MUST_CHECK oph_status oph_scan_int(struct oph_scanner *scanner, int64_t *out_value);
/* As strtod in the C locale, but a finite number that is too large is refused. */
OPH_MUST_CHECK oph_status oph_scan_float(struct oph_scanner *scanner, double *out_value);

void oph_scan_write_unexpected(struct oph_scanner *scanner, const char *expected);
#define oph_scan_unexpected(scanner, expected)                                                     \
    (oph_scan_write_unexpected(scanner, expected), OPH_INVALID_ARGUMENT)

static inline bool oph_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool oph_is_name_start(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

/* The length of text[0, length) without the white space at its end. */
size_t oph_trimmed_length(const char *text, size_t length);
bool oph_same_in_capitals(const char *a, const char *b);

/* Refuses what is not spelt like a C identifier, or is too long. */
OPH_MUST_CHECK oph_status oph_name_check(const char *name, oph_error *err);

/* Gathers the known words for an error about an unknown one. Set `word` and zero the rest. */
struct oph_suggestion {
    const char *word;
    const char *nearest;
    size_t distance;
};

void oph_suggestion_add(struct oph_suggestion *suggestion, const char *candidate);
void oph_suggestion_write(const struct oph_suggestion *suggestion, const char *what,
                          const char *advice, oph_error *err);
/* `unknown WHAT "WORD"`, and then the nearest word, or else the advice unless it is NULL. */
#define oph_unknown_word(err, suggestion, what, advice)                                            \
    (oph_suggestion_write(suggestion, what, advice, err), OPH_INVALID_ARGUMENT)

#endif
