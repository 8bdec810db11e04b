"""Texts for a model with a tokenizer: the lines of a file, or those given on the command line."""

from __future__ import annotations

import io
from collections.abc import Sequence

import numpy as np

from tenfold.cli.readers import csv_text
from tenfold.cli.readers.batch import Batch
from tenfold.cli.readers.settings import Reading
from tenfold.cli.readers.target import TEXT, Target
from tenfold.cli.rows import Rows, check_count
from tenfold.errors import FormatError, ShapeError

# The options that only a table has a use for.
TABLE_SETTINGS = ("text_columns", "ids", "ignore", "delimiter", "header_row")
_TABLES = (".csv", ".tsv", ".tab")


def is_table(suffix: str, reading: Reading) -> bool:
    """Commas are part of a sentence, so a file is a table only if its name or an option says so."""
    return suffix in _TABLES or any(getattr(reading, name) is not None for name in TABLE_SETTINGS)


def read(data: bytes, target: Target, reading: Reading) -> Batch:
    """A text on each line that is not blank, or a pair of them with a tab between."""
    lines = io.StringIO(csv_text.decode(data, reading.encoding), newline=None)
    kept = {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}
    rows = Rows("line", list(kept))
    cells = np.full((check_count(len(kept)), target.text_count), "", object)
    for index, line in enumerate(kept.values()):
        parts = line.split("\t")
        if len(parts) == target.text_count:
            cells[index] = parts
        elif target.text_count == 1:
            cause = "has a tab, like a row of a table. Remove it, or give --text-column or --ignore"
            rows.refuse(index, "the text", cause)
        else:
            rows.refuse(index, "the text", "is not a pair. Put one tab between its two parts")
    return Batch({TEXT: cells}, rows)


def given(texts: Sequence[str], target: Target) -> Batch:
    if not target.text_count:
        raise FormatError(
            "--text needs a model that was compiled with a tokenizer. Give a file instead."
        )
    if len(texts) % target.text_count:
        raise ShapeError("the model takes pairs of texts. Give --text twice for each.")
    cells = np.array(texts, object).reshape(-1, target.text_count)
    return Batch({TEXT: cells}, Rows("text", list(range(1, len(cells) + 1))))
