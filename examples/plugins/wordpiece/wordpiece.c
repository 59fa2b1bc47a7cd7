/* BERT's tokenizer: cleans a text, splits it into words, and covers each word with the longest
 * pieces that the vocabulary has. */
#include "vocabulary.h"

#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

#define MAX_WORD 100 /* characters; a longer word is unknown */

/* One text's tokens. Those past `room` are dropped. */
struct row {
    const struct vocabulary *vocabulary;
    int64_t *ids, count, room;
};

enum role {
    DROPPED,
    SPACE,
    WORD_OF_ITS_OWN,
    LETTER
};

static bool is_ideograph(int32_t c)
{
    /* Hugging Face's ranges. The sixth starts 256 later than Unicode's block does. */
    static const int32_t ranges[][2] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},
                                        {0x20000, 0x2a6df}, {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf},
                                        {0x2f800, 0x2fa1f}};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        if (c >= ranges[i][0] && c <= ranges[i][1])
            return true;
    return false;
}

static enum role role_of(int32_t c, bool drop_accents)
{
    utf8proc_category_t kind = utf8proc_category(c);
    if (c == '\t' || c == '\n' || c == '\r' ||
        (kind >= UTF8PROC_CATEGORY_ZS && kind <= UTF8PROC_CATEGORY_ZP))
        return SPACE;
    if (c == 0xfffd || kind == UTF8PROC_CATEGORY_CC || kind == UTF8PROC_CATEGORY_CF ||
        kind == UTF8PROC_CATEGORY_CO || (drop_accents && kind == UTF8PROC_CATEGORY_MN))
        return DROPPED;
    if ((c < 128 && ispunct(c)) || (kind >= UTF8PROC_CATEGORY_PC && kind <= UTF8PROC_CATEGORY_PO))
        return WORD_OF_ITS_OWN;
    return is_ideograph(c) ? WORD_OF_ITS_OWN : LETTER;
}

static void add_id(struct row *row, int64_t id)
{
    if (row->count < row->room)
        row->ids[row->count++] = id;
}

static int64_t find_piece(const struct row *row, const int32_t *word, int64_t begin, int64_t end)
{
    uint8_t piece[2 + 4 * MAX_WORD] = "##"; /* marks a piece that does not start its word */
    size_t size = begin ? 2 : 0;
    for (int64_t i = begin; i < end; i++)
        size += (size_t)utf8proc_encode_char(word[i], piece + size);
    return vocabulary_find(row->vocabulary, (char *)piece, size);
}

static void add_word(struct row *row, const int32_t *word, int64_t length)
{
    int64_t count_before = row->count;
    for (int64_t begin = 0, end; begin < length; begin = end) {
        int64_t id = -1;
        for (end = length; length <= MAX_WORD && end > begin; end--)
            if ((id = find_piece(row, word, begin, end)) >= 0)
                break;
        if (id < 0) {
            row->count = count_before;
            add_id(row, row->vocabulary->unknown);
            return;
        }
        add_id(row, id);
    }
}

/* Each word is gathered at the front of chars, over what has been read. */
static void add_words(struct row *row, int32_t *chars, int64_t n_chars, bool lowercase)
{
    int64_t length = 0;
    for (int64_t i = 0; i < n_chars && row->count < row->room; i++) {
        int32_t c = lowercase ? utf8proc_tolower(chars[i]) : chars[i];
        enum role role = role_of(c, lowercase);
        if (role == LETTER) {
            chars[length++] = c;
        } else if (role != DROPPED) {
            add_word(row, chars, length);
            add_word(row, &c, role == WORD_OF_ITS_OWN);
            length = 0;
        }
    }
    add_word(row, chars, length);
}

static int add_text(oph_context *ctx, struct row *row, const oph_tensor *texts, int64_t index,
                    bool lowercase)
{
    size_t size;
    const uint8_t *text = (const uint8_t *)oph_bytes_get(texts, index, &size);
    /* Decomposing parts each accent from its letter. */
    utf8proc_option_t form = lowercase ? UTF8PROC_DECOMPOSE : 0;
    int64_t n_chars = utf8proc_decompose(text, (int64_t)size, NULL, 0, form);
    if (n_chars < 0)
        return oph_invalid(ctx, "text %lld: %s", (long long)index, utf8proc_errmsg(n_chars));
    int32_t *chars = calloc((size_t)n_chars + 1, sizeof *chars);
    if (!chars)
        return oph_fail(ctx, "out of memory");
    utf8proc_decompose(text, (int64_t)size, chars, n_chars, form);
    add_words(row, chars, n_chars, lowercase);
    free(chars);
    return 0;
}

int wordpiece(oph_context *ctx, const oph_tensor *texts, oph_tensor *ids, oph_tensor *mask,
              int64_t max_length, bool lowercase)
{
    const struct vocabulary *vocabulary = oph_state(ctx);
    int64_t n_texts = texts->shape[0], longest = 0, *out = ids->data, *flags = mask->data;
    struct row *rows = oph_scratch(ctx, (size_t)(n_texts + 1) * sizeof *rows);
    if (!rows)
        return oph_fail(ctx, "out of memory");

    /* The rows' length is known only at the end, so they are first written with no gaps. */
    for (int64_t i = 0, used = 0; i < n_texts; used += rows[i++].count) {
        rows[i] = (struct row){vocabulary, out + used, 0, max_length - 1};
        add_id(&rows[i], vocabulary->first);
        if (add_text(ctx, &rows[i], texts, i, lowercase))
            return 1;
        rows[i].ids[rows[i].count++] = vocabulary->last;
        longest = rows[i].count > longest ? rows[i].count : longest;
    }
    for (int64_t i = n_texts; i--;) {
        for (int64_t k = longest; k--;) {
            flags[i * longest + k] = k < rows[i].count;
            out[i * longest + k] = k < rows[i].count ? rows[i].ids[k] : vocabulary->pad;
        }
    }
    return oph_set_dim(ctx, "S", longest);
}
