"""Puts a user's tokenizer in the spec, and turns samples of text into a model's arguments."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tenfold._util.conversion import as_array
from tenfold.errors import RangeError, ShapeError, UnsupportedError
from tenfold.model.steps import Interface
from tenfold.model.steps.text import (
    IDS,
    MASK,
    TYPES,
    Encoder,
    Texts,
    Tokenizer,
    as_texts,
    failures,
    problem,
)

from ..ir.traced import Traced

_PADDING = ("[PAD]", "<pad>")
_FIX = "Give a tokenizer of transformers or tokenizers, or the path of its tokenizer.json"


class Text:
    """The tokenizer's settings, and the samples if those are text."""

    def __init__(self, given: Any, samples: Any) -> None:
        self._settings = _settings(given)
        self._texts: Texts | None = as_texts(samples)
        self._pairs = any(isinstance(sample, tuple) for sample in self._texts or ())
        if isinstance(samples, Mapping) and "token_type_ids" in samples:
            self._pairs = bool(as_array(samples["token_type_ids"], "token_type_ids").any())
        # GPT-2 takes token types too, and is changed by them, so only its tokenizer can say.
        default = ["input_ids", "attention_mask", *["token_type_ids"] * self._pairs]
        self.offered: list[str] = list(getattr(given, "model_input_names", default))
        for number, sample in enumerate(self._texts or ()):
            if cause := problem(sample, self._pairs):
                raise RangeError(f"sample {number} {cause}.")

    @property
    def is_given(self) -> bool:
        return self._texts is not None

    def samples(self, names: Sequence[str], length: int | None) -> dict[str, Any]:
        """Samples only set ranges, so those that are too long are cut."""
        assert self._texts is not None
        fields = _fields(names)
        with failures("Give a larger max_length, or another tokenizer"):
            encoder = Encoder(self._settings, length)
            encodings = [encoder.encode(sample) for sample in self._texts]
        longest = max(map(len, encodings))
        if length and longest > length:
            raise RangeError(f"{length} tokens leave no room for text. Give a larger max_length.")
        return {
            name: np.array([encoder.padded(x, field, length or longest) for x in encodings])
            for name, field in zip(names, fields, strict=True)
        }

    def added_to(self, traced: Traced, length: int | None) -> Traced:
        interface = Interface.loads(traced.interface)
        steps = interface.preparation
        shapes = {argument.shape for argument in steps.arguments} if steps else set()
        if not steps or len(shapes) != 1 or len(shape := shapes.pop()) != 1:
            raise ShapeError(
                "with tokenizer=, the model's inputs must be token ids and their masks, all of the "
                "shape (batch, length). Drop it, and give the inputs yourself."
            )
        if length not in (None, shape[0]):
            raise ShapeError(f"the samples have {shape[0]} tokens. Drop max_length, or match it.")
        data = base64.b64encode(json.dumps(self._settings, separators=(",", ":")).encode()).decode()
        fields = _fields([argument.name for argument in steps.arguments])
        steps = replace(steps, tokenizer=Tokenizer(data, fields, self._pairs))
        return replace(
            traced,
            interface=replace(interface, preparation=steps).dumps(),
            disclosures=(*traced.disclosures, "The spec holds the tokenizer and its vocabulary."),
        )


def _settings(given: Any) -> dict[str, Any]:
    """That of transformers keeps the padding and truncation of its last call, so those are set."""
    backend = getattr(given, "backend_tokenizer", given)
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        source = (path / "tokenizer.json" if path.is_dir() else path).read_bytes()
    elif hasattr(backend, "to_str"):
        source = backend.to_str()
    else:
        raise UnsupportedError(f"tokenizer is a {type(given).__name__}. {_FIX}.")
    with failures(_FIX):
        settings: dict[str, Any] = json.loads(source)
        Encoder(settings)
        padding, vocabulary = settings.get("padding") or {}, settings["model"].get("vocab")
        known = {x["content"]: x["id"] for x in settings.get("added_tokens") or ()}
    known |= vocabulary if isinstance(vocabulary, dict) else {}
    ids = (getattr(given, "pad_token_id", None), padding.get("pad_id"), *map(known.get, _PADDING))
    if (pad_id := next((x for x in ids if x is not None), None)) is None:
        raise UnsupportedError("the tokenizer has no padding token. Set its pad_token or padding.")
    own = {
        "direction": getattr(given, "padding_side", padding.get("direction", "Right")).title(),
        "pad_id": pad_id,
        "pad_type_id": getattr(given, "pad_token_type_id", padding.get("pad_type_id", 0)),
    }
    return settings | {"truncation": None, "padding": own}


def _fields(names: Sequence[str]) -> tuple[str, ...]:
    def field(name: str) -> str:
        if "type" in name or "segment" in name:
            return TYPES
        # A padding mask is 1 where an attention mask is 0.
        return MASK if "mask" in name and "pad" not in name else IDS

    fields = tuple(field(name.lower()) for name in names)
    if fields.count(IDS) != 1:
        raise ShapeError(
            f"a tokenizer cannot fill the inputs {list(names)}. Name them input_ids, "
            "attention_mask and token_type_ids, or drop tokenizer= and give them yourself."
        )
    return fields
