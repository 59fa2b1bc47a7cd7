/* Lists of borrowed strings, such as a command's arguments, and small tests on text. */
#ifndef OPH_BUILDER_WORDS_H
#define OPH_BUILDER_WORDS_H

#include "daemon/pool/pool.h"

/* All zero is empty. Once it has a word, items ends in NULL. */
struct oph_words {
    const char **items;
    size_t count;
};

void oph_words_add(struct oph_words *words, const char *word);
void oph_words_extend(struct oph_words *words, const struct oph_words *more);
#define OPH_WORDS_ADD(words, ...)                                                                  \
    oph_words_extend(                                                                              \
        words, &(struct oph_words){(const char *[]){__VA_ARGS__},                                  \
                                   sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *)})
bool oph_words_has(const struct oph_words *words, const char *word);
void oph_words_add_new(struct oph_words *words, const char *word);
char *oph_words_join(const struct oph_words *words, const char *separator);

/* Splits at white space, minding quotes and backslashes. Nothing is expanded. False when a quote is
 * not closed. */
bool oph_words_split(struct oph_words *words, const char *text);

/* What follows the prefix, or NULL when the text starts otherwise. */
const char *oph_text_after(const char *text, const char *prefix);
bool oph_text_ends_with(const char *text, const char *suffix);
/* Whether the word is in a list like "one two three". */
bool oph_text_is_among(const char *word, const char *list);
bool oph_text_is_identifier(const char *text);
/* Letters, digits and signs of "._-+". */
bool oph_text_is_label(const char *text, size_t max_length);
char *oph_text_in_capitals(const char *text);
char *oph_text_in_small_letters(const char *text);
char *oph_text_replace(const char *text, const char *from, const char *to);

#endif
