"""The example tokenizer, against Hugging Face's."""

import random
import shutil
import sys
import unicodedata
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import tokenizers
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

import ophost
from support import assert_same

ROOT = Path(__file__).parents[2]
PLUGIN = ROOT / "examples/plugins/wordpiece"
SPECIALS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]"]
TEXTS = [
    "",
    " \t\r\n",
    "The tokenizer's unworkable WordPieces, shared in memory!",
    "Café CAFÉ cafe\u0301 İstanbul STRAẞE ΟΔΟΣ ﬁne Ǆ",
    "中文and日本語のテキスト 한국어 ภาษาไทย हिन्दी العربية",
    "a\0b\ufffdc\u200bd\xade\x0bf\x85g\ue000h \u2028i\xa0j\u3000k",
    "$5+3=8^2 `x`|~y~ «quoted» — ¿qué? €9 🙂👍🏽",
    "[CLS] [SEP] [MASK] ##ing",
    "a" * 100,
    "a" * 101,
    "é" * 100 + " run " + "é" * 101,
    "running€ " * 400,
]


def with_vocabulary(folder, vocabulary):
    shutil.copytree(PLUGIN, folder / "wordpiece")
    (folder / "wordpiece/vocab.txt").write_bytes(vocabulary)
    return ophost.connect(plugins=[folder / "wordpiece"])


def reference(path, lowercase=True):
    ids = {token: i for i, token in enumerate(path.read_text("utf-8").split("\n"))}
    model = tokenizers.models.WordPiece(str(path), max_input_chars_per_word=100)  # as BERT has it
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        [{"ids": [ids["[CLS]"]]}, {"seq": "A"}, {"ids": [ids["[SEP]"]]}]
    )
    return tokenizer.compile(), ids["[PAD]"]


def assert_alike(op, tokenizer, pad_id, texts, max_length=512):
    expected = tokenizer.encode_batch(
        texts,
        encode_special_tokens=True,
        padding=tokenizers.Padding(pad_id=pad_id),
        truncation=tokenizers.Truncation(max_length),
    )
    ids, mask = op(np.array(texts, object), max_length=max_length)
    for text, row, encoding in zip(texts, ids.tolist(), expected, strict=True):
        assert row == encoding.ids, ascii(text)
    assert_same(mask, np.array([encoding.attention_mask for encoding in expected]))


def mixed_texts(count):
    choose = random.Random(0)
    alphabet = "".join(TEXTS[:8])
    return ["".join(choose.choices(alphabet, k=choose.randrange(40))) for _ in range(count)]


@pytest.fixture(scope="module")
def daemon(_own_environment):
    with ophost.connect(plugins=[PLUGIN]) as owner:
        yield owner.address


@pytest.mark.parametrize("lowercase", [True, False])
@pytest.mark.parametrize("max_length", [512, 7, 3])
def test_the_shipped_vocabulary(host, lowercase, max_length):
    op = host.op("wordpiece", lowercase=lowercase)
    assert_alike(
        op, *reference(PLUGIN / "vocab.txt", lowercase), TEXTS + mixed_texts(500), max_length
    )


def test_berts_vocabulary_against_berts_own_tokenizer(tmp_path):
    try:
        vocabulary, definition = (
            huggingface_hub.hf_hub_download("google-bert/bert-base-uncased", name)
            for name in ("vocab.txt", "tokenizer.json")
        )
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"cannot download google-bert/bert-base-uncased: {error}")
    prose = (ROOT / "docs/architecture.md").read_text("utf-8").split("\n\n")
    tokenizer = tokenizers.Tokenizer.from_file(definition).compile()
    with with_vocabulary(tmp_path, Path(vocabulary).read_bytes()) as host:
        assert_alike(host.ops.wordpiece, tokenizer, 0, TEXTS + prose + mixed_texts(3000))


def is_comparable(char):
    """Python has no tables of Unicode 8, so marks must be as they were in 3.2."""
    now, then = unicodedata.category(char), unicodedata.ucd_3_2_0.category(char)
    return now not in ("Cn", "Co", "Cs") and (now == then or now not in ("Mn", "Mc", "Cf"))


def test_every_character_on_a_vocabulary_that_tells_them_apart(tmp_path):
    chars = list(filter(is_comparable, map(chr, range(sys.maxunicode + 1))))
    tokens = [start + char for char in chars if not char.isspace() for start in ("", "##")]
    with with_vocabulary(tmp_path, "\n".join(SPECIALS + tokens).encode()) as host:
        for lowercase in True, False:
            op = host.op("wordpiece", lowercase=lowercase)
            expected = reference(tmp_path / "wordpiece/vocab.txt", lowercase)
            assert_alike(op, *expected, [f"a{char}a" for char in chars], max_length=16)


def test_a_vocabulary_may_be_saved_on_windows_and_repeat_a_token(tmp_path):
    lines = [*SPECIALS, "run", "", "##s \t", "run"]
    with with_vocabulary(tmp_path, "\r\n".join(lines).encode("utf-8-sig")) as host:
        ids, _ = host.ops.wordpiece(np.array(["runs", "x"]))
    assert ids.tolist() == [[1, 7, 6, 2], [1, 0, 2, 3]]


@pytest.mark.parametrize("vocabulary", [b"", "\n".join(SPECIALS).encode("utf-16")])
def test_a_vocabulary_without_the_special_tokens_is_an_error(tmp_path, vocabulary):
    with (
        with_vocabulary(tmp_path, vocabulary) as host,
        pytest.raises(ophost.OpFailed, match=r"vocab.txt has no line \[PAD\]"),
    ):
        host.ops.wordpiece(np.array(["a"]))


def test_edges_of_the_input(host):
    assert host.ops.wordpiece(np.array([], "S1"))[0].shape == (0, 0)
    assert host.ops.wordpiece(np.array(["the op"]), max_length=2)[0].tolist() == [[2, 3]]
    with pytest.raises(ophost.InvalidArgument, match="max_length >= 2"):
        host.ops.wordpiece(np.array(["a"]), max_length=1)
    for text in b"caf\xe9", b"\xed\xa0\x80", b"\xc0\x80":
        with pytest.raises(ophost.InvalidArgument, match="text 1: Invalid UTF-8"):
            host.ops.wordpiece(np.array([b"a", text]))
