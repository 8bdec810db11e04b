"""What the three libraries' models have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.features import MAX_CATEGORIES
from tenfold.compiler.lowering.tables.splits import Tree
from tenfold.model.steps import after


class Seen(Protocol):
    """What the samples show of the model's features."""

    def categories(self, feature: int) -> list[Any] | None:
        """Those of its type, if it is one of pandas' categorical columns."""

    def values(self, feature: int) -> list[Any]:
        """Its distinct values, gaps aside."""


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

    read: Callable[[Any, Seen], Booster]
    # The number of features, and their names if it was given any.
    features: Callable[[Any], tuple[int, list[str] | None]]
    # Calls a model's method of this name on a table, in the form that the library needs.
    ask: Callable[[Any, str, Any, Mapping[int, Coding]], Any]
    load: Callable[[bytes], Any]
    # By feature that may hold text, its labels if the model keeps them.
    texts: Callable[[Any], Mapping[int, Sequence[str]]]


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
