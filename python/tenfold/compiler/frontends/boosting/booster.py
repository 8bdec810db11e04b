"""What the three libraries' models have in common."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.features import MAX_CATEGORIES
from tenfold.compiler.lowering.tables.splits import Tree
from tenfold.errors import Error, FormatError
from tenfold.model.steps import after


class Seen(Protocol):
    """What the samples show of the model's features."""

    def categories(self, feature: int) -> list[Any] | None:
        """Those of its type, if it is one of pandas' categorical columns."""

    def values(self, feature: int) -> list[Any]:
        """Its distinct values, gaps aside."""

    def are_integers(self) -> bool:
        """Whether all of them reach the model in an integer type."""


@dataclass(frozen=True)
class Coding:
    """Trees know a category by its place in `labels`, and any other by the place after those."""

    labels: Sequence[Any]
    unseen: Literal["own", "missing", "refused"]
    takes_gaps: bool = True
    # The client's function that makes a label of a number, where the data holds codes.
    rounding: str | None = None


@dataclass(frozen=True)
class Booster:
    trees: list[Tree]
    bias: Floats
    # From the sum of the trees to what the library predicts.
    link: tuple[after.Step, ...]
    # The width of the floats that it compares.
    bits: int
    codings: Mapping[int, Coding] = field(default_factory=dict)
    # By feature: the least and the greatest number that it takes for a gap.
    gaps: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    # Whether what a sparse matrix leaves out is a gap, and not zero.
    absent_is_gap: bool = False


@dataclass(frozen=True)
class Library:
    """How to read and to ask the models of one library."""

    name: str
    parse: Callable[[Any, Seen], Booster]
    # The number of features, and their names if it was given any.
    features: Callable[[Any], tuple[int, list[str] | None]]
    # Calls a model's method of this name on a table, in the form that the library needs.
    ask: Callable[[Any, str, Any, Mapping[int, Coding]], Any]
    load: Callable[[bytes], Any]
    # By feature that may hold text, its labels if the model keeps them.
    texts: Callable[[Any], Mapping[int, Sequence[str]]]

    def read(self, model: Any, seen: Seen) -> Booster:
        try:
            with np.errstate(all="ignore"):
                booster = self.parse(model, seen)
            check_trees(booster.trees, self.features(model)[0])
        except (Error, MemoryError, OSError):
            raise
        except Exception as error:  # the libraries raise classes with no common base
            raise FormatError(
                f"its trees are not as {self.name} writes them ({self.cause(error)}). If it came "
                "from a file, that is damaged: save the model again."
            ) from error
        return booster

    @staticmethod
    def cause(error: Exception) -> str:
        """Its first line, without the time and the place in the library's source."""
        if isinstance(error, UnicodeError):
            return "it holds bytes that are not UTF-8"
        line = re.sub(r"^(\[[\d:]+\] )?\S+\.(cc|cpp|h):\d+: ", "", str(error).partition("\n")[0])
        return line[:200].rstrip(" .:") or type(error).__name__


def check_trees(trees: Iterable[Tree], width: int) -> None:
    """The libraries follow a node's indices unchecked, so this comes before any prediction."""
    for tree in trees:
        inner, count = tree.left >= 0, len(tree.left)
        children = np.concatenate([tree.left[inner], tree.right[inner]])
        # With one parent each and none for the root, no path from the root can loop.
        is_tree = ((children > 0) & (children < count)).all() and (tree.left >= -1).all()
        if not (count and is_tree and len(np.unique(children)) == len(children)):
            raise ValueError("some nodes do not form a tree")
        if ((tree.feature[inner] < 0) | (tree.feature[inner] >= width)).any():
            raise ValueError("a split reads a feature that the model does not have")
        if not np.isfinite(tree.values[~inner]).all():
            raise ValueError("a leaf holds NaN or infinity")


def last_rounded_to(singles: Any, side: float) -> Floats:
    """The doubles that are furthest towards `side`, of those that round to these float32s."""
    halfway = (singles.astype(np.float64) + np.nextafter(singles, np.float32(side))) / 2
    inside: Floats = np.nextafter(halfway, -side)
    return np.where(halfway.astype(np.float32) == singles, halfway, inside)


def codes(used: Iterable[int], rounding: str) -> Coding:
    """For a column of codes, of which the splits name these. If there is room, the spec lists
    every lower code too, and so does not show which."""
    named = sorted(set(used))
    every = range(named[-1] + 1) if named and named[-1] < MAX_CATEGORIES else named or [0]
    return Coding(list(every), "own", rounding=rounding)


def as_categories(table: Any, codings: Mapping[int, Coding]) -> Any:
    """The table, with pandas' categorical type for each column that holds labels."""
    labelled = {place: coding for place, coding in codings.items() if not coding.rounding}
    if not labelled:
        return table
    import pandas

    frame = pandas.DataFrame(table).infer_objects()
    for place, coding in labelled.items():
        column = frame.iloc[:, place].astype(object)
        known = column.where(column.isin(coding.labels))
        frame.isetitem(place, pandas.Categorical(known, coding.labels))
    return frame
