"""The steps before encryption that are not affine: curves, splines, norms, and counts of terms.

Like those of `before`, each reads `columns` by index and adds `count()` new ones. Where its
`precision` is float32, it rounds its results to that.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

Lists: TypeAlias = tuple[tuple[float, ...], ...]
MAX_SPLINE_DEGREE = 15
# The tokens or characters in one term.
MAX_TERM_LENGTH = 64


@dataclass(frozen=True)
class _OneForEach:
    columns: tuple[int, ...]
    precision: int | None

    def count(self) -> int:
        return len(self.columns)


@dataclass(frozen=True)
class Bins(_OneForEach):
    """How many of the column's edges are at most the number. NaN passes through."""

    edges: Lists
    # These stand in for them in float32.
    single_edges: Lists


@dataclass(frozen=True)
class Quantiles(_OneForEach):
    """The rank among the column's evenly spaced quantiles, from 0 to 1, or the normal quantile of
    that rank. NaN passes through."""

    quantiles: Lists
    normal: bool


@dataclass(frozen=True)
class Power(_OneForEach):
    """The transform of Yeo and Johnson, or that of Box and Cox. NaN passes through."""

    exponents: tuple[float, ...]
    box_cox: bool


@dataclass(frozen=True)
class UnitRows(_OneForEach):
    """Each row over its norm, which is "l1", "l2" or "max". A row of zeros stays as it is."""

    norm: str
    # Whether it rounds as scikit-learn does for a sparse matrix, even if the user's table is none.
    sparse: bool


@dataclass(frozen=True)
class TermWeights(_OneForEach):
    """Each count times its weight. If `sublinear`, a count `n` above zero is `1 + log(n)`."""

    weights: tuple[float, ...]
    sublinear: bool


@dataclass(frozen=True)
class NoGaps:
    """Adds nothing, and refuses NaN."""

    columns: tuple[int, ...]

    def count(self) -> int:
        return 0


@dataclass(frozen=True)
class Splines:
    """A column for each B-spline on the knots. With `gaps`, NaN makes them all zero."""

    columns: tuple[int, ...]
    precision: int | None
    knots: tuple[float, ...]
    degree: int
    # Beyond the knots: "error", "tangent", "continue" or "periodic".
    outside: str
    # For tangents: each spline's slope at the lower end, and at the upper.
    slopes: Lists
    gaps: bool

    def count(self) -> int:
        return len(self.knots) - 1 - self.degree * (1 + (self.outside == "periodic"))


@dataclass(frozen=True)
class Tokens:
    """A regular expression over ASCII symbols. The code points from each start to the next share
    a symbol, so the spec alone says which are letters."""

    pattern: str
    starts: tuple[int, ...]
    symbols: tuple[int, ...]


@dataclass(frozen=True)
class Terms:
    """For each term of the vocabulary, or else each bucket of hashes, how often it is in a text.

    A term is a run of `shortest` to `longest` units. The options are `CountVectorizer`'s.
    """

    columns: tuple[int, ...]
    lowercase: bool
    accents: str | None
    # "word", which has `tokens`; "char"; or "char_wb".
    units: str
    tokens: Tokens | None
    stop_words: tuple[str, ...]
    shortest: int
    longest: int
    vocabulary: tuple[str, ...]
    buckets: int
    # Whether a term with a negative hash counts down.
    signed: bool
    binary: bool

    def count(self) -> int:
        return len(self.vocabulary) + self.buckets


Step: TypeAlias = Bins | Quantiles | Power | UnitRows | TermWeights | NoGaps | Splines | Terms
