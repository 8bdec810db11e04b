"""What a model takes, as far as a reader needs to know."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from tenfold.errors import ShapeError
from tenfold.model.spec import Spec
from tenfold.model.steps import before, transformers
from tenfold.model.steps.records import Label


@dataclass(frozen=True)
class Target:
    """`shapes` has one sample's shape for each input. Before compiling, a size may be None."""

    shapes: dict[str, tuple[int | None, ...]]
    # The names of a table's columns, and which of them are read.
    columns: tuple[str, ...] | None = None
    needed: tuple[int, ...] | None = None
    # By column: the categories of one that holds text, and a marker that stands for a gap.
    categories: dict[int, tuple[Label | None, ...]] = field(default_factory=dict)
    markers: dict[int, Label | None] = field(default_factory=dict)
    # The columns of text in which the model takes any other category as well.
    lenient: frozenset[int] = frozenset()
    # The least and greatest value that the first input may hold.
    span: tuple[float, float] | None = None
    # Before compiling, by column whose categories are not known: whether it surely holds text.
    texts: dict[int, bool] = field(default_factory=dict)
    # The columns of free text, whose terms the client counts. They are categorical, with no list.
    documents: frozenset[int] = frozenset()

    @classmethod
    def of(cls, spec: Spec) -> Target:
        table, first = spec._interface.table, spec.inputs[0]
        if table is None:
            span = float(first.low.min()), float(first.high.max())
            return cls({info.name: info.shape for info in spec.inputs}, span=span)
        categories, markers, origins, count = {}, {}, {}, table.width
        lenient, documents = set(), set()
        for step in table.steps:
            column = step.columns[0]
            if isinstance(step, before.Blank):
                markers[column], origins[count] = step.marker, column
            if isinstance(step, before.OneHot) and any(isinstance(x, str) for x in step.categories):
                categories[origins.get(column, column)] = step.categories
                lenient |= {origins.get(column, column)} if step.other else set()
            if isinstance(step, transformers.Terms):
                documents.add(column)
                categories.setdefault(column, ())
            count += step.count()
        shapes: dict[str, tuple[int | None, ...]] = {first.name: (table.width,)}
        read = shapes, table.names, tuple(table.needed()), categories, markers, frozenset(lenient)
        return cls(*read, documents=frozenset(documents))

    @property
    def names(self) -> tuple[str, ...] | None:
        """The columns' names. Several inputs of one number each are columns too."""
        if len(self.shapes) > 1 and all(set(shape) <= {1} for shape in self.shapes.values()):
            return tuple(self.shapes)
        return self.columns

    def only_shape(self, kind: str) -> tuple[int | None, ...]:
        if len(self.shapes) != 1:
            raise ShapeError(
                f"the model has the inputs {list(self.shapes)}, and {kind} fills only one. "
                "Give an .npz file with an array of each name."
            )
        return next(iter(self.shapes.values()))

    def width(self) -> int | None:
        """The cells of a row, if that is known."""
        if self.names:
            return len(self.names)
        shape = self.only_shape("a table")
        return None if None in shape else math.prod(filter(None, shape))

    @property
    def compiled(self) -> bool:
        return self.span is not None or self.needed is not None
