"""The keys and the schema of encrypted tables."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._storage import bundle
from .._storage.container import Kind
from .._storage.stored import Storable, restore
from .._util import memory
from .._util.conversion import whole_number
from ..array.real import Context
from ..errors import FormatError, MissingKeyError, RangeError, ShapeError, UnsupportedError
from .blocks import Block, Rows, encrypted
from .column import Column
from .keys import DEPTH, Keys
from .query import Result
from .schema import Name, Schema
from .table import Table
from .terms import ONE

# The usual precision rounds a single value exactly if it is at most so many steps from the middle.
_USUAL_REACH = 1 << 28
_DEPTHS = range(2, 25)


def _need_pandas() -> None:
    if importlib.util.find_spec("pandas") is None:
        raise UnsupportedError("tables need pandas. Install it with pip install 'tenfold[tables]'.")


def _by_column(given: Any, option: str) -> Mapping[Name, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise FormatError(f"{option} is {given!r}. Give a dict, by the names of columns.")
    return given or {}


class TableContext(Storable):
    """Makes a secret key for tables like `frame`, and chooses everything from its schema.

    `frame` is a data frame of pandas, Polars or Arrow. The schema is public. It has the columns'
    names, kinds, categories, decimals and rounded ranges, and says which may have gaps.

    `decimals={"bmi": 1}` rounds a column as it is encrypted. For rows that come later,
    `ranges={"age": (0, 120), "ward": ["A", "B"]}` states what a column may hold, and `gaps=["age"]`
    names further columns that may have gaps.

    `training=True` also makes room for `LogisticRegression`. A query's error may ask for a larger
    `depth`, or for `precise=True`. Either makes tables about twice as large.
    """

    def __init__(
        self,
        frame: Any,
        *,
        decimals: Mapping[Name, int] | None = None,
        ranges: Mapping[Name, Any] | None = None,
        gaps: Iterable[Name] = (),
        training: bool = False,
        depth: int = DEPTH,
        precise: bool = False,
        security: int = 128,
    ) -> None:
        _need_pandas()
        from . import reading

        if whole_number(depth, "depth") not in _DEPTHS:
            raise RangeError(f"depth is {depth}. Give one from {_DEPTHS[0]} to {_DEPTHS[-1]}.")
        stated = _by_column(decimals, "decimals"), _by_column(ranges, "ranges")
        gappy: list[Name] = [gaps] if isinstance(gaps, Name) else list(gaps)
        self._schema = reading.infer(reading.as_pandas(frame), *stated, gappy, bool(precise))
        precise = precise or any(field.reach > _USUAL_REACH for field in self._schema.fields)
        self._keys = Keys.generate(depth, precise, training, security)

    @classmethod
    def _of(cls, schema: Schema, keys: Keys) -> TableContext:
        context = cls.__new__(cls)
        context._schema, context._keys = schema, keys
        return context

    @property
    def has_secret_key(self) -> bool:
        """Whether it can decrypt."""
        return self._keys.own.has_secret_key

    @property
    def depth(self) -> int:
        """How many products a query may take in a row."""
        return self._keys.own.levels

    @property
    def training(self) -> bool:
        """Whether it has room for `LogisticRegression`."""
        return self._keys.own_training is not None

    @property
    def security(self) -> int:
        """The bits of security that all its keys reach."""
        return min(own.security for own in self._contexts())

    @property
    def schema(self) -> Any:
        """All that the server is told of the columns, as a DataFrame with a row for each."""
        _need_pandas()
        from . import reading

        return reading.shown(self._schema)

    def public(self) -> TableContext:
        """A context that computes and encrypts, and holds no secret."""
        return self._of(self._schema, self._keys.public())

    def encrypt(self, frame: Any) -> Table:
        """Encrypts a data frame that keeps to the schema. Its index is not kept."""
        _need_pandas()
        from . import reading, standardising

        rows, keys = reading.as_pandas(frame), self._keys
        names = [field.name for field in self._schema.fields]
        if odd := [name for name in (*names, *rows.columns) if (name in names) != (name in rows)]:
            raise ShapeError(
                f"the columns {odd} are in only one of the table and the schema. Give the columns "
                f"{names}."
            )
        columns = {field: reading.encode(field, rows[field.name]) for field in self._schema.fields}
        starts, blocks = range(0, max(len(rows), 1), keys.own.slots), []
        self._reserve(len(starts))
        for start in starts:
            own = slice(start, start + keys.own.slots)
            plain = {ONE.number: np.ones(count := len(rows.index[own]))}
            for field, column in columns.items():
                numbers = [term.number for term in self._schema.vectors[field].stored]
                plain |= zip(numbers, column.vectors(field, own), strict=True)
            vectors = {number: encrypted(values, keys.own) for number, values in plain.items()}
            deep = standardising.vectors(self._schema, plain, keys)
            deep |= {} if start else standardising.constants(self._schema, columns, keys)
            blocks.append(Block(count, vectors, deep))
        return Table._of(Rows(self._schema, tuple(blocks), keys), names)

    def _reserve(self, blocks: int) -> None:
        vectors = 1 + sum(len(own.stored) for own in self._schema.vectors.values())
        bits = sum(x.ring_degree * q.bit_length() for x in self._contexts() for q in x.primes)
        # Under the secret key, half of each ciphertext is a seed.
        size = blocks * vectors * bits // (8 if self.has_secret_key else 4)
        fix = "Encrypt fewer rows or columns at a time, or round columns with decimals=."
        memory.require(size, "this encrypted table", fix)

    def decrypt(self, encrypted: Result | Table | Column) -> Any:
        """What pandas would give for a result, a table or a column, or a fitted estimator."""
        _need_pandas()
        from . import answers

        if not self.has_secret_key:
            raise MissingKeyError("this context is public. Decrypt with the one that made it.")
        if isinstance(encrypted, Table | Column):
            own = Table(encrypted._rows, {})._in(self._schema, self._keys)._rows
            held = encrypted._columns if isinstance(encrypted, Table) else encrypted._series
            encrypted = type(encrypted)(own, held)._listed()  # type: ignore[arg-type]
        if not isinstance(encrypted, Result):
            raise FormatError(
                f"{type(encrypted).__name__} cannot be decrypted. Give the result of a statistic "
                "or of fit, a table or a column; open bytes with tenfold.load first."
            )
        with bundle.untrusted(Kind.TABLE_RESULT):
            return answers.answer(encrypted._description, encrypted._parts, self._keys)

    def _contexts(self) -> list[Context]:
        return [own for own in (self._keys.own, self._keys.own_training) if own]

    def _store(self, path: str | None) -> bytes:
        kind = Kind.TABLE_CONTEXT if self.has_secret_key else Kind.PUBLIC_TABLE_CONTEXT
        parts = [own.to_bytes() for own in self._contexts()]
        return bundle.store(path, kind, {"schema": self._schema.describe()}, parts)

    def __repr__(self) -> str:
        holds = "with its secret key" if self.has_secret_key else "public"
        settings = f"depth={self.depth} training={self.training}"
        return f"<TableContext of {len(self._schema.fields)} columns, {settings}, {holds}>"


def _open(description: Any, parts: list[bytes], is_secret: bool) -> TableContext:
    contexts = [restore(part) for part in parts[:2]]
    if len(parts) > 2 or any(
        type(x) is not Context or x.has_secret_key != is_secret for x in contexts
    ):
        raise ValueError("the parts are not the contexts of this kind")
    keys = Keys(contexts[0], contexts[1] if len(contexts) > 1 else None)
    return TableContext._of(Schema.parse(description["schema"]), keys)


bundle.BUNDLES[Kind.TABLE_CONTEXT] = lambda description, parts: _open(description, parts, True)
bundle.BUNDLES[Kind.PUBLIC_TABLE_CONTEXT] = lambda description, parts: _open(
    description, parts, False
)
