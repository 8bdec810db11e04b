"""The package's tokenizer against Python's library.

With TENFOLD_ALL_CHARACTERS set, it tries every character, which takes minutes. Those that then
differ belong in js/src/engine/tokenizer/unsettled.ts.
"""

import json
import os
import random
import string

from browsers import PACKAGE, node
from tenfold.model.steps.text import FIELDS, Encoder

SPECIAL = ["[UNK]", "[CLS]", "[SEP]", "[MASK]"]
# GPT-2's letter for each byte.
PRINTED = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTES = [*map(chr, PRINTED), *map(chr, range(256, 512 - len(PRINTED)))]
TEXTS = [
    ["It's a CAFÉ,  naïve ΣΑΣ İ ß ﬁ 한국 漢字!\t10.5\n"],
    ["  a [MASK] ab[SEP]abab \x00\u200b\ufeff\x85 they'll 😀"],
    [""],
    ["a" * 101],
    ["ab, a", " b? aa"],
]


def settings(model, normalizer, pre_tokenizer, post_processor=None):
    flags = {"single_word": False, "rstrip": False, "normalized": False, "special": True}
    added = [
        {"id": index, "content": token, "lstrip": token == "[MASK]", **flags}
        for index, token in enumerate(SPECIAL)
    ]
    return {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizer,
        "post_processor": post_processor,
        "model": model,
    }


def tokenizers():
    """The ids of byte pairs show how a text was normalised, and the others how it was split."""

    def numbered(tokens):
        return {token: index for index, token in enumerate([*SPECIAL, *tokens])}

    def steps(*kinds):
        return {"type": "Sequence", "normalizers": [{"type": kind} for kind in kinds]}

    merges = [[first, second] for first in "a1!Ġ" for second in BYTES]
    pairs = {"type": "BPE", "vocab": numbered([*BYTES, *map("".join, merges)]), "merges": merges}
    letters = [*string.ascii_lowercase, *string.punctuation]
    words = {"vocab": numbered([*letters, "ab", "##a", "##ab"]), "unk_token": "[UNK]"}
    pieces = {"type": "WordPiece", "continuing_subword_prefix": "##"}
    pieces |= words | {"max_input_chars_per_word": 100}
    words |= {"type": "WordLevel"}
    bert = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}
    bert |= {"strip_accents": None, "lowercase": True}
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    ends = {"cls": ["[CLS]", 1], "sep": ["[SEP]", 2]}
    roberta = level | ends | {"type": "RobertaProcessing"}
    return [
        settings(pieces, bert, {"type": "BertPreTokenizer"}, ends | {"type": "BertProcessing"}),
        settings(pieces, None, {"type": "BertPreTokenizer"}),
        settings(words, None, {"type": "Whitespace"}),
        settings(words, None, {"type": "WhitespaceSplit"}),
        settings(pairs, None, level, roberta),
        settings(pairs, bert, level | {"add_prefix_space": True}),
        settings(pairs, steps("NFKD", "StripAccents", "Lowercase"), level),
        settings(pairs, steps("NFKC"), level | {"use_regex": False}),
    ]


def encoded(all_settings, texts):
    (module,) = PACKAGE.glob("dist/tokenizer-*.js")
    script = """
        const { Tokenizer } = await import(given.module);
        return given.all.map((settings) => {
          try {
            const tokenizer = new Tokenizer(settings);
            return given.texts.map((parts) => tokenizer.encode(parts));
          } catch (error) {
            return error.message;
          }
        });
        """
    return node(script, module=module.as_uri(), all=all_settings, texts=texts)


def test_a_text_has_the_librarys_ids_or_is_refused():
    # The other planes are empty, or for private use.
    points = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200), 0xF0000]
    if not os.environ.get("TENFOLD_ALL_CHARACTERS"):
        points = [*range(256), *random.Random(0).sample(points[:0x20000], 400)]
    differing = set()
    for start in range(0, len(points), 1 << 15):
        some = points[start : start + (1 << 15)]
        texts = TEXTS + [["a{0}a 1{0} !{0}\u0323".format(chr(point))] for point in some]
        for own, results in zip(tokenizers(), encoded(tokenizers(), texts), strict=True):
            library = Encoder(own)
            for parts, found in zip(texts, results, strict=True):
                if isinstance(found, str):
                    assert "a rare character" in found
                    assert parts not in TEXTS
                    assert ord(parts[0][1]) > 255
                    continue
                expected = library.encode(parts[0] if len(parts) == 1 else tuple(parts))
                if found != {field: list(getattr(expected, field)) for field in FIELDS}:
                    assert parts not in TEXTS, own["pre_tokenizer"]
                    differing.add(ord(parts[0][1]))
    assert not differing, json.dumps(sorted(differing))


def test_a_part_that_is_not_held_to_the_library_is_refused():
    changes = [
        {"model": {"type": "Unigram", "vocab": []}},
        {"normalizer": {"type": "Precompiled"}},
        {"pre_tokenizer": {"type": "Metaspace"}},
    ]
    found = encoded([tokenizers()[0] | change for change in changes], [["a"]])
    kinds = [part["type"] for change in changes for part in change.values()]
    assert found == [f'its part "{kind}" is not supported' for kind in kinds]
