"""Einsum, as sums and matrix products from left to right; and running sums."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import Shape
from tenfold.compiler.ir.tensor import Batch, Tensor, Value, batch_of, mixed_samples
from tenfold.compiler.ir.windows import Window
from tenfold.errors import FormatError

from .operands import (
    Attributes,
    Operator,
    axis_index,
    check_apart,
    number,
    rearrange,
    transposed,
    view,
)
from .products import matmul

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")
# A letter, or an axis of the ellipsis, counted from its end.
Index = str | int


class _Term(NamedTuple):
    """It has no axis of length 1, so nothing is left to broadcast."""

    value: Value
    indices: list[Index]

    def arranged(self, builder: Builder, *groups: Sequence[Index]) -> Value:
        """With one axis for each group of indices."""
        order = [[self.indices.index(index) for index in group] for group in groups]
        flat = [axis for axes in order for axis in axes]
        moved = transposed(builder, self.value, flat) if flat else self.value
        shape = tuple(math.prod(self.value.shape[axis] for axis in axes) for axes in order)
        return view(moved, shape, None)

    def summed(self, builder: Builder, kept: Collection[Index]) -> _Term:
        x, indices = self.value, [index for index in self.indices if index in kept]
        if indices == self.indices:
            return self
        axes = [axis for axis, index in enumerate(self.indices) if index not in kept]
        shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
        total = builder.linear(contractions.product(x.shape, x.shape, summed=axes), x, shape, None)
        return _Term(total, indices)


def _indices(term: str, rank: int | None, widest: int = 0) -> list[Index]:
    if not (parts := _TERM.fullmatch(term)):
        raise FormatError(f"the subscripts {term!r} are malformed")
    first, dots, last = parts.groups()
    count = widest if rank is None else rank - len(first + last)
    if rank is not None and (count < 0 or (count and not dots)):
        raise FormatError(f"the subscripts {term!r} do not fit {rank} axes")
    return [*first, *range(-count if dots else 0, 0), *last]


def _parsed(equation: str, shapes: Sequence[Shape]) -> tuple[list[list[Index]], list[Index]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    inputs = [_indices(x, len(shape)) for x, shape in zip(left.split(","), shapes, strict=True)]
    counts = Counter(index for indices in inputs for index in indices)
    once = sorted(index for index, count in counts.items() if count == 1 and isinstance(index, str))
    widest = sum(isinstance(index, int) for index in counts)
    output = _indices(right if arrow else "..." + "".join(once), None, widest)
    if len(set(output)) < len(output) or not counts.keys() >= set(output):
        raise FormatError(f"the result's subscripts {right!r} do not fit the operands'")
    return inputs, output


def _term(builder: Builder, x: Value, indices: list[Index]) -> _Term:
    """Takes the diagonal wherever an index is repeated."""
    long = [index for index, size in zip(indices, x.shape, strict=True) if size != 1]
    x, own = view(x, tuple(size for size in x.shape if size != 1), None), list(dict.fromkeys(long))
    if own != long:
        axes = [own.index(index) for index in long]
        x = rearrange(builder, x, lambda values: np.einsum(values, axes, range(len(own))), None)
    return _Term(x, own)


def _product(
    builder: Builder, a: _Term, b: _Term, kept: set[Index], sizes: Mapping[Index, int]
) -> _Term:
    a, b = a.summed(builder, kept | set(b.indices)), b.summed(builder, kept | set(a.indices))
    shared = [index for index in a.indices if index in b.indices]
    stack, inner = ([x for x in shared if (x in kept) == stays] for stays in (True, False))
    rows, columns = ([x for x in term.indices if x not in shared] for term in (a, b))
    left, right = (
        a.arranged(builder, stack, rows, inner),
        b.arranged(builder, stack, inner, columns),
    )
    indices = [*stack, *rows, *columns]
    shape = tuple(sizes[index] for index in indices)
    return _Term(view(matmul(builder, {}, left, right), shape, None), indices)


def _einsum(builder: Builder, attributes: Attributes, *operands: Value) -> Value:
    equation = attributes["equation"].decode(errors="replace")
    inputs, output = _parsed(equation, [x.shape for x in operands])
    pairs, sizes = list(zip(operands, inputs, strict=True)), dict[Index, int]()
    for x, indices in pairs:
        for index, size in zip(indices, x.shape, strict=True):
            if size != 1 and sizes.setdefault(index, size) != size:
                raise FormatError(f"the operands' shapes do not fit {equation!r}")
    batches = {indices[own.axis]: own for x, indices in pairs if (own := batch_of(x))}
    batch = None
    for index, own in batches.items():
        others = (x.shape[at.index(index)] for x, at in pairs if index in at and not batch_of(x))
        is_diagonal = any(indices.count(index) > 1 for indices in inputs)
        if len(batches) > 1 or index not in output or is_diagonal or any(n > 1 for n in others):
            raise mixed_samples(f"{equation!r} combines them")
        batch = Batch(output.index(index), own.size)
    total, *rest = (_term(builder, x, indices) for x, indices in pairs)
    for count, term in enumerate(rest, 1):
        kept = {*output, *(index for later in rest[count:] for index in later.indices)}
        total = _product(builder, total, term, kept, sizes)
    groups = ([index] if index in sizes else [] for index in output)
    result = total.summed(builder, output).arranged(builder, *groups)
    return replace(result, batch=batch) if isinstance(result, Tensor) else result


def _cumulative_sum(builder: Builder, attributes: Attributes, x: Value, along: Value) -> Value:
    axis = axis_index(int(number(along, "axis")), len(x.shape))
    check_apart(x, [axis], "sums along")
    size, skipped = x.shape[axis], int(bool(attributes.get("exclusive")))
    offset = skipped if attributes.get("reverse") else 1 - size - skipped
    windows = contractions.along(x.shape, axis, Window(size, size, size, offset=offset))
    return builder.linear(contractions.pooling(windows), x, x.shape, batch_of(x))


OPERATORS: Mapping[str, Operator] = {"CumSum": _cumulative_sum, "Einsum": _einsum}
