"""What a model takes, as far as a reader needs to know."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tenfold.errors import ShapeError
from tenfold.model.spec import Spec
from tenfold.model.steps import before, transformers
from tenfold.model.steps.records import Label

# What a batch of texts is called, and their column unless an option names it.
TEXT = "text"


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
    # For a model with a tokenizer, how many texts a sample has.
    text_count: int = 0

    @classmethod
    def of(cls, spec: Spec) -> Target:
        table, first = spec._interface.table, spec.inputs[0]
        if table is None:
            span = float(first.low.min()), float(first.high.max())
            steps = spec._interface.preparation
            count = 1 + steps.tokenizer.pairs if steps and steps.tokenizer else 0
            shapes = {info.name: info.shape for info in spec.arguments}
            return cls({**shapes}, spec.columns, span=span, text_count=count)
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
        read = table.names, tuple(table.needed()), categories, markers, frozenset(lenient)
        return cls({first.name: (table.width,)}, *read, documents=frozenset(documents))

    def of_text(self, columns: Sequence[str] | None) -> Target:
        """What a table must hold for a model with a tokenizer."""
        if not self.text_count:
            if columns:
                raise ShapeError("--text-column is for a model with a tokenizer. Drop it.")
            return self
        names = tuple(columns or (TEXT, "text_pair")[: self.text_count])
        if not self.text_count <= len(set(names)) == len(names) <= 2:
            wanted = "two columns" if self.text_count == 2 else "one column, or two for pairs"
            raise ShapeError(f"the model takes {wanted}. Give --text-column once for each.")
        every = range(len(names))
        return replace(
            self,
            shapes={TEXT: (len(names),)},
            columns=names,
            categories=dict.fromkeys(every, ()),
            documents=frozenset(every),
        )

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
