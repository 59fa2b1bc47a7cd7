# Strings in, a data file, a state that is built from it, and a length that the op decides. Put a
# model's own vocab.txt in place of this one. On Debian the library is in libutf8proc-dev.
sources: [vocabulary.c, wordpiece.c]
pkg_config: [libutf8proc]
data: [vocab.txt]
ops:
  wordpiece:
    doc: >-
      BERT's tokens for UTF-8 texts, between [CLS] and [SEP]. Rows are cut to max_length and padded
      to the longest. Turn lowercase off for a cased model.
    reentrant: true
    inputs:
      texts: bytes[B]
    outputs:
      ids: int64[B, S <= max_length]
      mask: int64[B, S]
    attrs:
      max_length: int = 512
      lowercase: bool = true
    requires: max_length >= 2
    create: vocabulary_new
    destroy: vocabulary_free
