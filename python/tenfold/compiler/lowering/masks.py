"""Masks: inputs of zeros and ones, and the values that a model makes of them.

An element that depends on one flag alone has two values, so any function of it is affine, and
exact. Models leave a score out of a softmax by adding a huge negative number to it. That part of a
value gets a node of its own, so that it neither swallows what is added to it nor is ever computed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeGuard

import numpy as np

from ..ir import contractions
from ..ir.builder import Builder
from ..ir.graph import MINUS_INFINITY, Affine, Dropped, Input, MaskInput, Product
from ..ir.linear import Linear
from ..ir.matrices import ABSENT, Array, Shape
from ..ir.tensor import Batch, Expression, Tensor, Value

# Adding this or less to a score masks it. Models use -1e4, -1e9, the least float or minus infinity.
MASKING = -1e3


class Switch(NamedTuple):
    """Each element is `on` if the flag at its place in the node `flags` is 1, and else `off`. A
    constant element has the place ABSENT, and a wholly constant value has no `flags`."""

    flags: int | None
    places: Array
    off: Array
    on: Array

    @property
    def is_binary(self) -> bool:
        return bool(np.isin([self.off, self.on], (0, 1)).all())


def switch(builder: Builder, x: Tensor) -> Switch | None:
    """`x` as a switch of its own shape, if it is one."""
    found = _affine(builder, list(x.expression.terms.items()), x.expression.bias)
    return found and Switch(found.flags, *(part.reshape(x.shape) for part in found[1:]))


def joint_source(switches: Sequence[Switch]) -> tuple[int | None, Array] | None:
    """The flags and the places of an elementwise function of these, if that is a switch too."""
    nodes = {own.flags for own in switches} - {None}
    indices = np.array(np.broadcast_arrays(*(own.places for own in switches)))
    index = indices.max(axis=0)
    if len(nodes) > 1 or ((indices != index) & (indices != ABSENT)).any():
        return None
    return next(iter(nodes), None), index


def _affine(builder: Builder, terms: Sequence[tuple[int, Linear]], bias: Array) -> Switch | None:
    parts = [Switch(None, np.full(bias.size, ABSENT), bias, bias)]
    for node, matrix in terms:
        if (own := _of_node(builder, node)) is None or matrix.row_counts().max() > 1:
            return None
        index = matrix.apply(own.places - ABSENT, np.ones_like).astype(np.int64) + ABSENT
        parts.append(Switch(own.flags, index, matrix.apply(own.off), matrix.apply(own.on)))
    if (source := joint_source(parts)) is None:
        return None
    off, on = np.sum([(own.off, own.on) for own in parts], axis=0)
    return Switch(*source, off, on)


def _of_node(builder: Builder, number: int) -> Switch | None:
    if number not in builder.of_flags:
        return None
    if isinstance(node := builder.nodes[number], Affine):
        return _affine(builder, node.terms, node.bias)
    factors = (_of_node(builder, operand) for operand in node.operands)
    if isinstance(node, Input | Product) and all(own and own.is_binary for own in factors):
        return Switch(number, np.arange(node.size), np.zeros(node.size), np.ones(node.size))
    return None


def tensor(builder: Builder, x: Switch, shape: Shape, batch: Batch | None) -> Tensor:
    """The value of a switch whose parts broadcast to `shape`. From here on, the inputs behind it
    are masks, and may hold nothing but zeros and ones."""
    assert x.flags is not None
    _declare(builder, x.flags)
    index = _compact(x.places)
    flags = builder.gather(builder.value(x.flags), index, None)

    def blend(off: Array, on: Array) -> Tensor:
        slope = np.broadcast_to(_compact(on - off), shape)
        sloped = builder.transform(
            contractions.product(flags.shape, shape, slope), flags, shape, None
        )
        result = builder.add(sloped, off)
        assert isinstance(result, Tensor)
        return result

    off, on = (np.maximum(np.asarray(own, np.float64), MINUS_INFINITY) for own in (x.off, x.on))
    masked_off, masked_on = off <= MASKING, on <= MASKING
    if not (masked_off ^ masked_on).any():
        return replace(blend(off, on), batch=batch)
    differs = masked_off ^ masked_on
    usual, fill = np.where(differs & masked_off, on, off), np.minimum(off, on)
    dropped = blend(1.0 * (differs & masked_off), 1.0 * (differs & masked_on))
    depth = _compact(np.where(differs, fill - usual, (fill - usual).min()))
    rest: Value = usual
    if (np.where(differs, usual, on) != usual).any():
        rest = blend(usual, np.where(differs, usual, on))
    result = builder.add(filled(builder, dropped, depth), rest)
    assert isinstance(result, Tensor)
    return replace(result, batch=batch)


def filled(builder: Builder, dropped: Tensor, fill: Array) -> Value:
    """`fill`, which is at most `MASKING`, where the switch `dropped` is 1, and else zero."""
    terms, bias = tuple(sorted(dropped.expression.terms.items())), dropped.expression.bias
    for number, _ in terms:
        _declare(builder, number)
    node = builder.value(builder.append(Dropped(terms, bias, dropped.shape, builder.operator)))
    return builder.multiply(replace(node, batch=dropped.batch), np.maximum(fill, MINUS_INFINITY))


def is_masking(node: object, matrix: Linear) -> TypeGuard[Dropped]:
    """Whether a term of a sum leaves scores out, and does nothing else."""
    if not isinstance(node, Dropped) or matrix.row_counts().max() > 1:
        return False
    return bool(((matrix.weights <= MASKING) | (matrix.weights == 0)).all())


def where_kept(builder: Builder, scores: Value, kept: Value) -> Value:
    """`scores` times the switch `kept`. Earlier masks' huge numbers stay out of the product."""
    if not isinstance(scores, Tensor):
        return builder.multiply(scores, kept)
    terms, bias, shape = dict(scores.expression.terms), scores.expression.bias, scores.shape
    never = bias <= MASKING
    earlier: list[tuple[Value, Array]] = [(1.0 * never.reshape(shape), bias)] if never.any() else []
    for number, matrix in scores.expression.terms.items():
        if is_masking(flags := builder.nodes[number], matrix):
            picks = terms.pop(number).weighed(lambda own: 1.0 * (own != 0))
            dropped = builder.transform(picks, builder.unfolded(flags), shape, None)
            earlier.append((dropped, matrix.apply(np.ones(flags.size))))
    if not earlier:
        return builder.multiply(scores, kept)
    rest = replace(scores, expression=Expression(terms, np.where(never, 0.0, bias)))
    result = builder.multiply(rest, kept)
    for still, fill in earlier:
        both = builder.multiply(still, kept)
        assert isinstance(both, Tensor)
        fill = _compact(np.where(fill <= MASKING, fill, fill.min()).reshape(shape))
        result = builder.add(result, filled(builder, both, fill))
    return result


def _declare(builder: Builder, number: int) -> None:
    if isinstance(node := builder.nodes[number], Input) and type(node) is Input:
        builder.nodes[number] = MaskInput(node.name, node.shape)
    for operand in node.operands:
        _declare(builder, operand)


def _compact(values: Array) -> Array:
    """With length 1 along each axis on which it repeats, so that its map is a broadcast."""
    values = np.asarray(values)
    for axis in range(values.ndim):
        if (values == (first := values.take([0], axis))).all():
            values = first
    return values
