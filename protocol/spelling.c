/* Finds the word that a user most likely meant. */
#include "protocol/scanner.h"

#define SHORTEST_ABBREVIATION 3

static int capital(char c)
{
    return c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c;
}

static bool same_letter(char a, char b)
{
    return capital(a) == capital(b);
}

bool oph_same_in_capitals(const char *a, const char *b)
{
    while (*a && same_letter(*a, *b))
        a++, b++;
    return !*a && !*b;
}

/* Counts insertions, deletions, replacements and swaps of neighbours, whatever the case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t rows[3][OPH_MAX_NAME] = {{0}};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t best = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);
            best = OPH_MIN(best, OPH_MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = OPH_MIN(best, two_above[j - 2] + 1);
            row[j] = best;
        }
    }
    return rows[a_length % 3][b_length];
}

void oph_suggestion_add(struct oph_suggestion *suggestion, const char *candidate)
{
    const char *word = suggestion->word;
    size_t length = strnlen(word, OPH_MAX_NAME), other = strnlen(candidate, OPH_MAX_NAME);
    if (length == OPH_MAX_NAME || other == OPH_MAX_NAME)
        return;
    size_t distance = edit_distance(word, length, candidate, other);
    bool close = distance <= (OPH_MAX(length, other) + 1) / 3 ||
                 (length >= SHORTEST_ABBREVIATION && strncmp(word, candidate, length) == 0);
    if (close && (!suggestion->nearest || distance < suggestion->distance)) {
        suggestion->nearest = candidate;
        suggestion->distance = distance;
    }
}

void oph_suggestion_write(const struct oph_suggestion *suggestion, const char *what,
                          const char *advice, oph_error *err)
{
    if (suggestion->nearest)
        oph_error_write(err, OPH_INVALID_ARGUMENT, "unknown %s \"%s\"; did you mean \"%s\"?", what,
                        suggestion->word, suggestion->nearest);
    else
        oph_error_write(err, OPH_INVALID_ARGUMENT, "unknown %s \"%.200s\"%s%s", what,
                        suggestion->word, advice ? "; " : "", advice ? advice : "");
}

const char *oph_nearest_word(const char *word, const char *const *candidates, size_t count)
{
    struct oph_suggestion suggestion = {.word = word};
    for (size_t i = 0; i < count; i++)
        oph_suggestion_add(&suggestion, candidates[i]);
    return suggestion.nearest;
}
