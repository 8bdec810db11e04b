"""Turns text into a model's arguments, with the `tokenizers` library."""

from __future__ import annotations

import base64
import importlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold._util.frames import collected, named
from tenfold.errors import Error, FormatError, ShapeError, UnsupportedError

FIELDS = IDS, TYPES, MASK = "ids", "type_ids", "attention_mask"
# No vocabulary has tokens this long, though an unknown word or a run of spaces can be.
_CHARACTERS_A_TOKEN = 1024

# Each is a text or a pair of them, unless it is a bad sample.
Texts: TypeAlias = list[Any]


def _library() -> Any:
    try:
        return importlib.import_module("tokenizers")
    except ImportError:
        raise UnsupportedError(
            "text needs the tokenizers library. Install it with pip install 'tenfold[text]'."
        ) from None


@contextmanager
def failures(fix: str) -> Iterator[None]:
    """The library raises `Exception` itself, or a Rust panic, which is not even that."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise FormatError(f"the tokenizer cannot be used ({error!s:.200}). {fix}.") from None


class Encoder:
    """From the contents of a tokenizer.json. Only its `truncation` argument cuts a text."""

    def __init__(self, settings: Mapping[str, Any], truncation: int | None = None) -> None:
        cut = {"max_length": truncation, "strategy": "LongestFirst", "stride": 0}
        # A spec is untrusted, and the library would allocate its length of padding.
        own = {"padding": None, "truncation": truncation and cut | {"direction": "Right"}}
        loaded = _library().Tokenizer.from_str(json.dumps({**settings, **own}))
        # From release 1.0 this step is needed, and transformers still asks for an earlier one.
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        padding = settings.get("padding") or {}
        self._on_left = padding.get("direction") == "Left"
        self._fills = {IDS: padding.get("pad_id", 0), TYPES: padding.get("pad_type_id", 0), MASK: 0}

    def encode(self, sample: Any) -> Any:
        return self._tokenizer.encode_batch([sample])[0]

    def padded(self, encoding: Any, field: str, length: int) -> NDArray[np.int64]:
        values, fill = list(getattr(encoding, field)), [self._fills[field]]
        fill *= length - len(values)
        return np.array(fill + values if self._on_left else values + fill, np.int64)


def as_texts(x: Any) -> Texts | None:
    """Each sample of a text, or of a list, array or table with text. With none, it is None."""
    x = collected(x)
    if isinstance(x, str):
        return [x]
    if (table := named(x)) and not table.keyed:
        columns = [np.asarray(table.column(name), dtype=object) for name in table.names]
        x = np.stack(columns, axis=-1) if all(column.ndim == 1 for column in columns) else ()
    if isinstance(x, np.ndarray):
        x = x.tolist() if x.dtype.kind in "OUT" else ()
    elif listed := getattr(x, "to_list", None) or getattr(x, "to_pylist", None):
        x = listed()
    if not isinstance(x, list | tuple):
        return None
    rows = [tuple(row) if isinstance(row, list | tuple) else (row,) for row in x]
    if not any(isinstance(cell, str) for row in rows for cell in row[:2]):
        return None
    return [row[0] if len(row) == 1 else row for row in rows]


def problem(sample: Any, pairs: bool) -> str | None:
    """Why no tokenizer takes it, as the end of a sentence."""
    parts = sample if isinstance(sample, tuple) else (sample,)
    if len(parts) > 2 or not parts or not all(isinstance(part, str) for part in parts):
        return "is neither a text nor a pair of texts. Convert it, and write a gap as empty text"
    if pairs and len(parts) == 1:
        return "is one text, and the model takes pairs. Give a list of (first, second)"
    try:
        "".join(parts).encode()
    except UnicodeEncodeError:
        return "is not valid Unicode. Decode it with its own encoding"
    return None


@dataclass(frozen=True)
class Tokenizer:
    """`data` is the library's JSON, in base64. `fields` has one of `FIELDS` for each argument."""

    data: str
    fields: tuple[str, ...]
    pairs: bool

    @cached_property
    def _encoder(self) -> Encoder:
        with failures("Upgrade tokenizers, or give token ids instead"):
            return Encoder(json.loads(base64.b64decode(self.data)))

    def encode(
        self, texts: Texts, shapes: list[tuple[int, ...]]
    ) -> tuple[list[NDArray[np.float64]], dict[int, str]]:
        """Each argument's batch; and by bad sample, which is NaN there, the end of a sentence."""
        one_length = len(set(shapes)) == 1 and len(shapes[0]) == 1
        if not (one_length and len(shapes) == len(self.fields) and set(self.fields) <= set(FIELDS)):
            raise ShapeError("the spec's tokenizer does not fit its model. Give token ids instead.")
        (length,), encoder = shapes[0], self._encoder
        arrays, causes = [np.full((len(texts), length), np.nan) for _ in shapes], {}
        fix = f"and the model takes up to {length} tokens. Shorten it"
        for row, sample in enumerate(texts):
            parts = sample if isinstance(sample, tuple) else (sample,)
            if cause := problem(sample, self.pairs):
                causes[row] = cause
            elif (size := sum(map(len, parts))) > _CHARACTERS_A_TOKEN * length:
                causes[row] = f"is too long: it has {size:,} characters, {fix}"
            else:
                with failures("Give token ids instead"):
                    encoding = encoder.encode(sample)
                    if len(encoding) > length:
                        causes[row] = f"is too long: it has {len(encoding):,} tokens, {fix}"
                        continue
                    for array, field in zip(arrays, self.fields, strict=True):
                        array[row] = encoder.padded(encoding, field, length)
        return arrays, causes
