"""Values at the user's scale, on primes that lie well below it.

Two values add at no depth only if their scales are equal, and a product's scale follows from its
factors'. On such primes, the only scales for the levels that keep the room for values start a
little below the user's scale. TenSEAL encrypts at the user's scale itself, and adds only what has
that. A product with plain values brings such a value to its level's scale, but `x * x` stays off
it. So for `x * x + 0.5 * x` to take one level, the second term is made again at the scale of the
first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _native
from ..array.packing import Packing
from ..array.prepared import Prepared
from ..array.real import RealVector
from ..array.vector import Plain, Positions

Operation: TypeAlias = Callable[..., RealVector]

# A recipe keeps its operands alive, so a long sum drops it, and may then take a level more.
_MAX_STEPS = 32
# Scales further apart were asked for, and the smaller would lose precision.
_MAX_RATIO = 16


class Recipe(NamedTuple):
    """Makes the same values at the same level, at another scale."""

    make: Callable[[float], RealVector]
    steps: int = 1


def scale_of(vector: RealVector) -> float:
    return vector.native.scale


def read_at(vector: RealVector, scale: float) -> RealVector:
    """The same ciphertexts. Their values are divided by as much as their scale grows."""
    return RealVector(_native.SealReals.with_scale(vector.native, scale))


class FlexibleVector(RealVector):
    """A vector that has other scales too: by its `recipe`, or as its copy `at_level_scale`."""

    __slots__ = ("at_level_scale", "recipe")

    def __init__(
        self,
        native: _native.Vector,
        recipe: Recipe | None = None,
        at_level_scale: RealVector | None = None,
    ) -> None:
        super().__init__(native)
        self.recipe = recipe if recipe and recipe.steps <= _MAX_STEPS else None
        self.at_level_scale = at_level_scale

    def negate(self) -> RealVector:
        return derive(RealVector.negate, [self])

    def add(self, other: RealVector) -> RealVector:
        return derive(RealVector.add, [self, other])

    def subtract(self, other: RealVector) -> RealVector:
        return derive(RealVector.subtract, [self, other])

    def add_plain(self, values: Plain) -> RealVector:
        kept = values.copy()
        return derive(lambda x: x.add_plain(kept), [self])

    def multiply_plain(self, values: Plain) -> RealVector:
        kept = values.copy()
        return derive(lambda x: x.multiply_plain(kept), [self])

    def combine(self, weight: Plain, others: Sequence[tuple[Any, Plain]]) -> RealVector:
        first, rest = weight.copy(), [factor.copy() for _, factor in others]
        return derive(
            lambda x, *terms: x.combine(first, list(zip(terms, rest, strict=True))),
            [self, *(vector for vector, _ in others)],
        )

    def transform(
        self, rows: Positions, columns: Positions, weights: Plain | None, size: int
    ) -> RealVector:
        kept = None if weights is None else weights.copy()
        return derive(lambda x: x.transform(rows, columns, kept, size), [self])

    def contract(
        self,
        packing: Packing,
        operation: _native.Operation,
        weights: Plain | Prepared | None,
        target: Packing | None,
    ) -> tuple[RealVector, Packing]:
        kept = weights.copy() if isinstance(weights, np.ndarray) else weights
        result = target or packing.like(tuple(operation.shape))
        return derive(lambda x: x.contract(packing, operation, kept, result)[0], [self]), result

    def fold(self, length: int, size: int) -> RealVector:
        return derive(lambda x: x.fold(length, size), [self])

    def multiply(self, other: RealVector) -> RealVector:
        factors = sorted([self, other], key=lambda x: (x.depth, _recipe(x) is None))
        low, high = _copies(factors) or map(_bare, factors)
        product, inner = low.multiply(high), _recipe(factors[0])
        own, low_scale = scale_of(product), scale_of(low)
        recipe = None
        if high.depth > low.depth:
            # Bringing a factor down to the other's level is a product with a plain 1.
            recipe = _by_weights(low.multiply, [high], own)
        elif inner:
            make = inner.make
            recipe = Recipe(
                lambda scale: _exactly(make(low_scale * scale / own).multiply(high), scale),
                inner.steps + 1,
            )
        return FlexibleVector(product.native, recipe)


def _bare(vector: RealVector) -> RealVector:
    return RealVector(vector.native)


def _recipe(vector: RealVector) -> Recipe | None:
    return vector.recipe if isinstance(vector, FlexibleVector) else None


def _copies(vectors: Sequence[RealVector]) -> list[RealVector]:
    """The copies at their level's scale, if every vector has one."""
    copies = [
        x.at_level_scale for x in vectors if isinstance(x, FlexibleVector) and x.at_level_scale
    ]
    return copies if len(copies) == len(vectors) else []


def _exactly(vector: RealVector, scale: float) -> RealVector:
    """Takes away what rounding has left between two scales."""
    close = math.isclose(scale_of(vector), scale, rel_tol=1e-14)
    return read_at(vector, scale) if close else vector


def _by_weights(operation: Operation, operands: Sequence[RealVector], own: float) -> Recipe:
    """For a linear operation whose result has the scale `own`, whatever its operands have."""

    def make(scale: float) -> RealVector:
        return read_at(operation(*(read_at(x, scale_of(x) * own / scale) for x in operands)), scale)

    return Recipe(make)


def derive(operation: Operation, operands: Sequence[RealVector]) -> RealVector:
    """Applies an operation that is linear, or that takes no level."""
    depth = min(x.depth for x in operands)
    lowest = [x for x in operands if x.depth == depth]
    target = min(map(scale_of, [x for x in lowest if not _recipe(x)] or lowest))
    recipes = [_recipe(x) if x.depth == depth else None for x in operands]

    def matched(x: RealVector, recipe: Recipe | None) -> RealVector:
        own = scale_of(x)
        within_reach = own != target and target / _MAX_RATIO < own < target * _MAX_RATIO
        return recipe.make(target) if recipe and within_reach else _bare(x)

    bare = list(map(matched, operands, recipes))
    result, recipe = operation(*bare), None
    if result.depth < depth:
        return FlexibleVector(result.native, _by_weights(operation, bare, scale_of(result)))
    if all(map(_recipe, lowest)):
        parts = [own or x for own, x in zip(recipes, bare, strict=True)]

        def make(scale: float) -> RealVector:
            return operation(*(x.make(scale) if isinstance(x, Recipe) else x for x in parts))

        recipe = Recipe(make, 1 + sum(own.steps for own in recipes if own))
    copies = _copies(operands)
    return FlexibleVector(result.native, recipe, operation(*copies) if copies else None)
