"""Strata's tokens are those of the `tokenizers` package."""

import random
import unicodedata

import pytest
from checkpoints import RULES, tokenizer_json, write_checkpoint
from tokenizers import Tokenizer

VARIED_TEXTS = [
    "Hello, world! It's 1234567 o'clock; WE'LL see. They'Re 3.14159e-10 apart, 'ſ'.",
    "def f(x):\n\treturn {'a': [1, 2]}  # note\r\n\r\n    \n  indented   \n",
    "Größe, naïve café, Ελληνικά, русский, עברית, العربية ١٢٣, हिन्दी में, ภาษาไทย",
    "日本語のテキスト、中文。한국어 \u1112\u1161\u11ab ½ Ⅷ ² 👩\u200d👩\u200d👧 🇫🇷 ❤\ufe0f",
    "e\u0301 A\u030a \u212b q\u0307\u0323 \u0301 \u0f73\u0f73",
    "a\u00a0b\u0085c\u180ed\u200be\u2028f\u3000 g\ufeff \x1c\x1f \x00\x04\x7f",
    "<|im_start|>user\n<think> <|im_end <|im_end|>|> <<|endoftext|>",
    " " * 300 + "x" + "\n" * 300 + "=" * 300 + "a" * 300 + "9" * 300,
]
FRAGMENTS = [
    *" \n\r\t'.,-(0123456789",
    "  ",
    " ",
    " ",
    "the",
    " of",
    "ing",
    "'s",
    "'LL",
    "A",
    "é",
    "\u0301",
    "語",
    "😀",
]


def is_stable(character):
    """Libraries follow different versions of Unicode, so random text keeps to what has long been settled."""
    category = unicodedata.category(character)
    return category == unicodedata.ucd_3_2_0.category(character) and category not in ("Cn", "Co", "Cs")


def random_texts(seed, count):
    chooser = random.Random(seed)
    characters = [character for character in map(chr, range(0x3400)) if is_stable(character)]
    pools = [FRAGMENTS] * 4 + [characters]
    return ["".join(chooser.choice(chooser.choice(pools)) for _ in range(chooser.randrange(40))) for _ in range(count)]


def assert_same_tokens(program, model, checkpoint):
    oracle = Tokenizer.from_file(str(checkpoint / "tokenizer.json")).compile()
    text = "<|endoftext|>".join(VARIED_TEXTS + random_texts(seed=1, count=2000))
    for flags in (["--control"], []):
        ours = [int(token) for token in program.output("tokenize", model, *flags, stdin=text).split(",")]
        theirs = list(oracle.encode(text, encode_special_tokens=not flags).ids)
        for at, (our, their) in enumerate(zip(ours, theirs, strict=False)):
            assert our == their, f"they differ at {[oracle.id_to_token(token) for token in theirs[at:][:6]]}"
        assert len(ours) == len(theirs)


def test_the_sample_model_gets_its_own_tokens(program, sample_model, sample_checkpoint):
    assert_same_tokens(program, sample_model, sample_checkpoint)


@pytest.mark.parametrize("rule", RULES)
def test_every_split_rule_gives_the_same_tokens(program, tmp_path, rule):
    tokenizer = tokenizer_json(rule, corpus="".join(VARIED_TEXTS + random_texts(seed=2, count=1000)))
    checkpoint = write_checkpoint(tmp_path / rule, tokenizer, vocab_size=10_000, tie_word_embeddings=True)
    assert_same_tokens(program, program.convert(checkpoint), checkpoint)
