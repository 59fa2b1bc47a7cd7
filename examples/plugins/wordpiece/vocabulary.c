/* Reads vocab.txt into a sorted table. */
#include "vocabulary.h"

#include <ctype.h>
#include <stdlib.h>

static int compare_texts(const void *left, const void *right)
{
    const struct token *a = left, *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return memcmp(a->text, b->text, a->size);
}

static int compare_tokens(const void *left, const void *right)
{
    const struct token *a = left, *b = right;
    return compare_texts(a, b) ?: (a->id > b->id) - (a->id < b->id);
}

int64_t vocabulary_find(const struct vocabulary *vocabulary, const char *text, size_t size)
{
    const struct token wanted = {text, size, 0}, *end = vocabulary->tokens + vocabulary->count;
    const struct token *found =
        bsearch(&wanted, vocabulary->tokens, vocabulary->count, sizeof wanted, compare_texts);
    /* Of two lines with one token, Hugging Face takes the later. */
    while (found && found + 1 < end && compare_texts(found + 1, &wanted) == 0)
        found++;
    return found ? found->id : -1;
}

static void read_lines(struct vocabulary *vocabulary, const char *at, const char *end)
{
    if (end - at >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0) /* a byte order mark */
        at += 3;
    for (int64_t id = 0; at < end; id++) {
        const char *line_end = memchr(at, '\n', (size_t)(end - at)) ?: end;
        size_t size = (size_t)(line_end - at);
        while (size && isspace((unsigned char)at[size - 1]))
            size--;
        vocabulary->tokens[vocabulary->count++] = (struct token){at, size, id};
        at = line_end + (line_end < end);
    }
    qsort(vocabulary->tokens, vocabulary->count, sizeof(struct token), compare_tokens);
}

static bool find_special(oph_context *ctx, const struct vocabulary *vocabulary, const char *text,
                         int64_t *out_id)
{
    *out_id = vocabulary_find(vocabulary, text, strlen(text));
    if (*out_id < 0)
        oph_fail(ctx, "vocab.txt has no line %s; expected UTF-8 with one token on each line", text);
    return *out_id >= 0;
}

void *vocabulary_new(oph_context *ctx, int64_t max_length, bool lowercase)
{
    (void)max_length, (void)lowercase;
    size_t size, n_lines = 1;
    const char *file = oph_data(ctx, "vocab.txt", &size);
    for (size_t i = 0; i < size; i++)
        n_lines += file[i] == '\n';
    struct vocabulary *vocabulary = calloc(1, sizeof *vocabulary + n_lines * sizeof(struct token));
    if (!vocabulary)
        return NULL;
    read_lines(vocabulary, file, file + size);
    if (find_special(ctx, vocabulary, "[PAD]", &vocabulary->pad) &&
        find_special(ctx, vocabulary, "[UNK]", &vocabulary->unknown) &&
        find_special(ctx, vocabulary, "[CLS]", &vocabulary->first) &&
        find_special(ctx, vocabulary, "[SEP]", &vocabulary->last))
        return vocabulary;
    free(vocabulary);
    return NULL;
}

void vocabulary_free(void *state)
{
    free(state);
}
