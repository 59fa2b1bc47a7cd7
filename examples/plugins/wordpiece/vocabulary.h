/* The op's state: the tokens of vocab.txt, each numbered by its line. */
#ifndef VOCABULARY_H
#define VOCABULARY_H

#include <ophost/op.h>

struct vocabulary {
    int64_t pad, unknown, first, last; /* [PAD], [UNK], [CLS] and [SEP] */
    size_t count;
    struct token {
        const char *text; /* in the file's mapping */
        size_t size;
        int64_t id;
    } tokens[];
};

/* The token's id, or -1. */
int64_t vocabulary_find(const struct vocabulary *vocabulary, const char *text, size_t size);

#endif
