"""Affine maps of features, folded down to the client's columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from tenfold._util.conversion import Floats
from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.graph import Input
from tenfold.compiler.ir.linear import Sparse
from tenfold.compiler.ir.matrices import check_entries
from tenfold.compiler.ir.tensor import Value
from tenfold.model.steps import before

from .features import (
    Categories,
    Choice,
    ClientPlan,
    Feature,
    Monomials,
    Number,
    Projection,
    is_imputed,
)

_Factor = TypeVar("_Factor")

INPUT = "x"
# A column's accepted range goes beyond its samples by this many times their width, since real
# tables have long tails. Each doubling costs one bit.
REACH = 8.0
# With fewer distinct values, a column has not shown its spread.
_VARIED = 8
# A diagonal matrix of up to this size keeps its zeros, which hides the columns that it reads.
DENSE_FEATURES = 256


def leaves(
    features: Sequence[Feature], moved: Mapping[Feature, Feature] | None = None
) -> Iterator[Feature]:
    """The features that come straight from columns, under any layers. `moved` replaces some."""
    layers: dict[Projection | Monomials, None] = {}
    for given in features:
        feature = moved.get(given, given) if moved else given
        if isinstance(feature, Number) and not isinstance(feature.source, int):
            layers[feature.source[0]] = None
        else:
            yield feature
    for layer in layers:
        yield from leaves(layer.inputs, moved)


class Basis:
    """The client's columns in which some features are affine.

    An imputed number is sent as a stand-in and a flag, so that the true filling stays a weight.
    `moved` has an affine feature for each that is not: `client.basis_of` finds those.
    """

    def __init__(
        self, plan: ClientPlan, features: Sequence[Feature], moved: Mapping[Feature, Feature]
    ) -> None:
        self._moved = moved
        imputed: dict[int, bool] = {}
        self._states: dict[Categories, NDArray[np.bool_]] = {}
        for feature in leaves(features, moved):
            if isinstance(feature, Choice):
                states = self._states.get(feature.source, True) & feature.defined()
                self._states[feature.source] = states
            elif isinstance(feature.source, int):
                imputed[feature.source] = imputed.get(feature.source, True) and is_imputed(feature)
        self.columns = sources = sorted(imputed)
        self._places = {source: place for place, source in enumerate(sources)}
        bounds = dict(plan.bounds)
        if free := [source for source in sources if source not in bounds]:
            bounds |= dict(zip(free, zip(*_ranges(plan.numbers(free)), strict=True), strict=True))
        self.low, self.high = np.reshape([bounds[source] for source in sources], (-1, 2)).T
        middles = (self.low + self.high) / 2
        self._stand_ins = {x: float(middles[self._places[x]]) for x in sources if imputed[x]}
        self._flags: dict[int | Categories, slice] = {}
        if gaps := tuple(self._stand_ins):
            added = plan.add(before.Fill(gaps, tuple(self._stand_ins.values())))
            for number, source in enumerate(gaps):
                self.columns[self._places[source]] = added[number]
                self._add_flags(source, [added[len(gaps) + number]])
        for categories, states in self._states.items():
            self._add_flags(categories, plan.flags(categories, states))
        flags = len(self.columns) - len(self.low)
        self.low = np.concatenate([self.low, np.zeros(flags)])
        self.high = np.concatenate([self.high, np.ones(flags)])
        self._free = [self._places[source] for source in free]
        self._zeros, self._units = np.zeros(len(self.columns)), np.ones(len(self.columns))

    def level(self, plan: ClientPlan) -> None:
        """Has the client bring its numbers to one size, going by their public ranges.

        They share a ciphertext, so a column of incomes would take 20 bits from one of doses.
        """
        free, low, high = self._free, self.low[self._free], self.high[self._free]
        self._zeros[free] = (low + high) / 2
        self._units[free] = 2.0 ** np.floor(np.log2((high - low) / (2 * REACH)))
        columns = tuple(self.columns[place] for place in free)
        for name, operands in (("add", -self._zeros), ("divide", self._units)) if free else ():
            own = tuple(operands[free].tolist())
            columns = tuple(plan.add(before.Arithmetic(columns, name, own, own, None)))
        for place, column in zip(free, columns, strict=True):
            self.columns[place] = column
        self.low, self.high = ((end - self._zeros) / self._units for end in (self.low, self.high))

    def _add_flags(self, source: int | Categories, columns: Sequence[int]) -> None:
        self._flags[source] = slice(len(self.columns), len(self.columns) + len(columns))
        self.columns.extend(columns)

    def fold(
        self, features: Sequence[Feature], matrix: Floats, bias: Floats
    ) -> tuple[dict[Monomials | None, Floats], Floats]:
        """`matrix @ features + bias`, as weights on the columns (`None`) and on products."""
        check_entries(len(matrix) * len(self.columns))
        direct, bias = np.zeros((len(matrix), len(self.columns))), bias.astype(np.float64)
        layers: dict[Projection | Monomials, Floats] = {}
        for given, weights in zip(features, matrix.T.astype(np.float64), strict=True):
            feature = self._moved.get(given, given) if self._moved else given
            if isinstance(feature, Choice):
                values = feature.values[self._states[feature.source]].astype(np.float64)
                direct[:, self._flags[feature.source]] += np.outer(weights, values)
                continue
            slope, intercept = feature.line()
            bias += weights * intercept
            if isinstance(source := feature.source, int):
                direct[:, self._places[source]] += weights * slope
                if source in self._stand_ins:
                    jump = float(feature.missing()) - (slope * self._stand_ins[source] + intercept)
                    direct[:, self._flags[source]] += weights[:, None] * jump
            else:
                layer, index = source
                if layer not in layers:
                    size = len(layer.bias if isinstance(layer, Projection) else layer.powers)
                    layers[layer] = np.zeros((len(matrix), size))
                layers[layer][:, index] += weights * slope
        bias += direct @ self._zeros
        direct *= self._units
        terms: dict[Monomials | None, Floats] = {None: direct}
        for layer, weights in layers.items():
            more: dict[Monomials | None, Floats]
            if isinstance(layer, Monomials):
                more = {layer: weights}
            else:
                more, bias = self.fold(
                    layer.inputs, weights @ layer.matrix, bias + weights @ layer.bias
                )
            terms |= {key: terms.get(key, 0.0) + value for key, value in more.items()}
        return terms, bias


class OnServer:
    """Builds affine maps of features from the encrypted columns."""

    def __init__(self, basis: Basis) -> None:
        self.builder, self._basis = Builder(), basis
        shape = (len(basis.columns),)
        self._values: dict[Monomials | None, Value] = {
            None: self.builder.input(Input(INPUT, shape), shape, None)
        }

    def affine(
        self, features: Sequence[Feature], matrix: Floats, bias: Floats, label: str
    ) -> Value:
        terms, bias = self._basis.fold(features, matrix, bias)
        total: Value = bias
        for layer, weights in terms.items():
            total = self.dense(self._value(layer), weights, total, label)
        return total

    def scaled(
        self, features: Sequence[Feature], factors: Floats, shifts: Floats, label: str
    ) -> Value:
        """`affine` for a diagonal matrix, which may be too large to be dense."""
        if len(features) <= DENSE_FEATURES:
            return self.affine(features, np.diag(factors), shifts, label)
        blocks, biases = list[dict[Monomials | None, csr_array]](), []
        for start in range(0, len(features), DENSE_FEATURES):
            own = slice(start, start + DENSE_FEATURES)
            terms, bias = self._basis.fold(features[own], np.diag(factors[own]), shifts[own])
            blocks.append({layer: csr_array(weights) for layer, weights in terms.items()})
            biases.append(bias)
        total: Value = np.concatenate(biases)
        for layer in dict.fromkeys(layer for block in blocks for layer in block):
            x = self._value(layer)
            empty = (csr_array((len(bias), x.size)) for bias in biases)
            matrix = vstack([block.get(layer, next(empty)) for block in blocks], "csr")
            self.builder.operator = label
            moved = self.builder.linear(Sparse(csr_array(matrix)), x, (len(features),), None)
            total = self.builder.add(moved, total)
        return total

    def _value(self, layer: Monomials | None) -> Value:
        if layer and layer not in self._values:
            self._values[layer] = self._monomials(layer)
        return self._values[layer]

    def dense(self, x: Value, matrix: Floats, bias: Value, label: str) -> Value:
        self.builder.operator = label
        full = contractions.dense(matrix)
        return self.builder.add(self.builder.linear(full, x, (len(matrix),), None), bias)

    def _monomials(self, layer: Monomials) -> Value:
        ends = layer.powers.cumsum(axis=1)
        factors = []
        for turn in range(max(int(ends.max()), 1)):
            # Each monomial's factor of this turn, or 1 once it has had them all.
            picks = ((ends - layer.powers <= turn) & (turn < ends)).astype(np.float64)
            factors.append(self.affine(layer.inputs, picks, 1 - picks.sum(axis=1), "Polynomial"))
        return product(self.builder, factors)


class Multiplier(Protocol[_Factor]):
    def multiply(self, left: _Factor, right: _Factor) -> _Factor: ...


def product(builder: Multiplier[_Factor], factors: Sequence[_Factor]) -> _Factor:
    """A product at the least depth. Each half takes every other factor, to even out their sizes."""
    if len(factors) == 1:
        return factors[0]
    return builder.multiply(product(builder, factors[::2]), product(builder, factors[1::2]))


def _ranges(samples: Floats) -> tuple[Floats, Floats]:
    """Each column's accepted range, rounded outward to whole widths, since it is public."""
    low = np.nan_to_num(np.fmin.reduce(samples, axis=0))
    high = np.nan_to_num(np.fmax.reduce(samples, axis=0))
    distinct = 1 + (np.diff(np.sort(samples, axis=0), axis=0) > 0).sum(axis=0)
    width = np.where(high > low, high - low, np.maximum(np.abs(high), 1.0))
    step = 2.0 ** np.floor(np.log2(width))
    # Like a pixel at the edge of an image, such a column may yet vary as much as the others do.
    reach = np.where(distinct < _VARIED, np.maximum(width.max(initial=0) / REACH, width), width)
    low, high = low - REACH * reach, high + REACH * reach
    coarse = np.maximum(step, 2.0 ** np.floor(np.log2(reach)))
    middle = np.round((low + high) / 2 / step) * step
    radius = np.ceil((high - low + step) / 2 / coarse) * coarse
    return middle - radius, middle + radius
