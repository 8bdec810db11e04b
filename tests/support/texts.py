"""A small tokenizer, and a network of its ids and masks."""

import json

import numpy as np
from onnx import TensorProto
from tokenizers import Tokenizer

from onnx_graphs import Net, reference

WORDS = [
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[PAD]",
    "a",
    "fine",
    "dull",
    "film",
    "not",
    "café",
    "10",
    *",.'s",
]
SENTENCES = ["A fine film.", "Dull, dull.", "Not a café", "film's 10", "a, fine, film"] * 2
NAMES = "input_ids", "attention_mask", "token_type_ids"
LENGTH = 9


def tokenizer(**settings):
    """From JSON, which is the same in every release of the library."""
    first = [{"SpecialToken": {"id": "[CLS]", "type_id": 0}}, *_segment("A", 0)]
    special = {x: {"id": x, "ids": [WORDS.index(x)], "tokens": [x]} for x in ("[CLS]", "[SEP]")}
    template = {"single": first, "pair": first + _segment("B", 1), "special_tokens": special}
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    settings |= {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "TemplateProcessing", **template},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    return Tokenizer.from_str(json.dumps(settings))


def _segment(name, kind):
    return [
        {"Sequence": {"id": name, "type_id": kind}},
        {"SpecialToken": {"id": "[SEP]", "type_id": kind}},
    ]


def network(length="tokens"):
    """Every id, place, mask and type counts."""
    net = Net()
    for name in NAMES:
        net.input("n", length, dtype=TensorProto.INT64)
        net.inputs[-1].name = name
    ids, mask, types = NAMES
    x = net.op("Gather", net.weights(len(WORDS), 2), ids)
    x = net.op("Add", x, net.op("Gather", net.weights(2, 2), types))
    x = net.op("Concat", x, net.op("Unsqueeze", net.op("Cast", mask, to=1), [2]), axis=2)
    return net.model(net.op("MatMul", net.op("Flatten", x), net.weights(3 * LENGTH, 2)))


def encoded(texts):
    """Padded by the library."""
    padding = {"strategy": {"Fixed": LENGTH}, "direction": "Right", "pad_to_multiple_of": None}
    own = tokenizer(padding=padding | {"pad_id": 3, "pad_type_id": 0, "pad_token": "[PAD]"})
    own = own.compile() if hasattr(own, "compile") else own
    rows = [(x.ids, x.attention_mask, x.type_ids) for x in own.encode_batch(texts)]
    return dict(zip(NAMES, np.transpose(rows, (1, 0, 2)), strict=True))


def expected(texts):
    return reference(network(), *encoded(texts).values())
