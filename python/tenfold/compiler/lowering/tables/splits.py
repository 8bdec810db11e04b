"""Decision trees, and their splits as tests on the flags that a client sends."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import Floats
from tenfold.model.steps import before
from tenfold.model.steps.before import BASE, DIGIT_BITS, SINGLE_DIGITS

from .client import on_client
from .features import Categories, Choice, ClientPlan, Feature, Number, is_imputed
from .precision import DOUBLE, Precision

Indices = NDArray[np.int64]
# From a value of a column for each split of a feature: whether it goes right there.
Test = Callable[[Floats], NDArray[np.bool_]]


@dataclass(frozen=True)
class Tree:
    """Arrays by node; node 0 is the root. A row goes left if `feature <= threshold`."""

    # Negative at a leaf.
    left: Indices
    right: Indices
    feature: Indices
    threshold: Floats
    missing_left: NDArray[np.bool_]
    # Of shape `(nodes, outputs)`: what each leaf adds to the ensemble's outputs.
    values: Floats
    # By node: the values of a `Choice` that go left, in place of a threshold.
    members: Mapping[int, Floats] = field(default_factory=dict)
    # By node: whether `feature != threshold` is the test. The feature is then a column as it is.
    equals: NDArray[np.bool_] | None = None


@dataclass(frozen=True)
class Splits:
    """Every inner node's test for going right, in the order of the trees and their nodes."""

    # By split. A source is a column's digits, or its categories.
    source: Indices
    # By split, of shape `(splits, blocks, 17)`, as `compare` takes them.
    greater: NDArray[np.int8]
    equal: NDArray[np.int8]
    # By source, of shape `(sources, blocks, 16)`: the client's columns.
    flags: Indices
    # The first blocks are the digits. Any others stand in for some of them if the data is float32.
    digits: int


def read_splits(
    plan: ClientPlan, features: Sequence[Feature], trees: Sequence[Tree], bits: int, missing: bool
) -> Splits:
    """`bits` is the width of the floats that the trees compare. `missing` lets NaN reach them."""
    nodes = [(tree, node) for tree in trees for node in np.flatnonzero(tree.left >= 0).tolist()]
    index = np.array([tree.feature[node] for tree, node in nodes], np.int64)
    thresholds = np.array([tree.threshold[node] for tree, node in nodes], np.float64)
    missing_right = np.array([not tree.missing_left[node] for tree, node in nodes], bool)
    equals = np.array([tree.equals is not None and tree.equals[node] for tree, node in nodes], bool)
    # Trees of one leaf read nothing, but a model has an input.
    used = {i: features[i] for i in np.unique(index).tolist() or [0]}
    mixed = {i: x for i, x in used.items() if isinstance(x, Number) and isinstance(x.source, tuple)}
    columns = on_client(plan, list(mixed.values()), "the trees")
    used |= {i: Number(column) for i, column in zip(mixed, columns, strict=True)}
    places = {i: np.flatnonzero(index == i) for i in used}

    def goes_right(values: Floats, where: Indices) -> NDArray[np.bool_]:
        with np.errstate(over="ignore"):
            above = values.astype(f"f{bits // 8}") > thresholds[where, None]
        return np.where(np.isnan(values), missing_right[where, None], above)

    def test(i: int, feature: Number, single: Container[Precision]) -> Test:
        return lambda x: goes_right(feature(x, single)[:, None], places[i])[:, 0]

    numbers = {i: x for i, x in used.items() if isinstance(x, Number)}
    precisions: dict[Any, set[Precision]] = {x.source: set() for x in numbers.values()}
    for i, x in numbers.items():
        own, gap = {step.precision for step in x.operations} - {DOUBLE}, np.array([np.nan])
        scaled = any(step.precision != DOUBLE for step in x.scaling)
        if scaled or (test(i, x, own)(gap) != test(i, x, ())(gap)).any():
            precisions[x.source] |= own
    # Besides doubles, a column is accepted in one mix of types: that of the samples, or else the
    # one that they would have as float32.
    singles = {
        column: plan.single(own) or plan.single(own, narrowed=True) or own
        for column, own in precisions.items()
    }
    extra = SINGLE_DIGITS * any(singles.values())
    # Scaling comes before the rounding to float32, so it needs all the bits of the column.
    width = 64 if extra or any(x.scaling for x in numbers.values()) else bits
    gaps, states = _taken(list(used.values()), missing)
    flags: dict[Any, range] = {}
    form = tuple(sorted(plan.form_matters)), plan.sparse and bool(plan.form_matters)
    for column, gap_taken in gaps.items():
        named = _named(plan, precisions[column]), _named(plan, singles[column])
        flags[column] = plan.add(before.Digits((column,), width, gap_taken, *named, *form))
    flags |= {source: plan.flags(source, allowed) for source, allowed in states.items()}
    size = width // DIGIT_BITS
    longest = max(-(-len(flags[x]) // BASE) if x in states else size for x in flags)
    count = max(2, 1 << (longest - 1).bit_length())

    greater, equal = np.zeros((2, len(nodes), count + extra, BASE + 1), np.int8)
    order = {key: number for number, key in enumerate(flags)}
    source = np.zeros(len(nodes), np.int64)
    for i, feature in used.items():
        where = places[i]
        source[where] = order[feature.source]
        if isinstance(feature, Choice):
            values = feature.values[states[feature.source]].astype(np.float64)
            right = goes_right(values[None], where)
            for row, (tree, node) in zip(right, (nodes[split] for split in where), strict=True):
                if node in tree.members:
                    row[:] = np.where(np.isnan(values), row, ~np.isin(values, tree.members[node]))
            greater[where, :count], equal[where, :count] = _any_flag(right, count)
            continue
        last, gap_right = _last_left(test(i, feature, ()), len(where), width)
        greater[where, :size], equal[where, :size] = _above(last)
        if (exact := where[equals[where]]).size:
            # The last digit is "greater" if it is equal too. Adding zero turns -0 into 0.
            keys = before.order_key(thresholds[exact].astype(f"f{width // 8}") + 0)
            greater[exact], equal[exact, :size] = 0, _above(before.digits(keys, width))[1]
            greater[exact, size - 1], equal[exact, size - 1] = equal[exact, size - 1], 0
        # NaN sets no flag, so the top digit decides its way.
        greater[where, 0, 0] -= gap_right
        greater[where, 0, BASE] += gap_right
        if single := singles[feature.source]:
            # Below the top, a digit that is blank in both types counts as equal.
            equal[where, 1:count, BASE] += 1
            equal[where, 1:size, 0] -= 1
            above, same = _above_single(*_last_left(test(i, feature, single), len(where), 32))
            above[:, 0, 0] -= gap_right
            same[:, 1:, 0] -= 1
            greater[where, count:], equal[where, count:] = above, same
    # A short source is padded by repeating its columns. Those repeats get zero weights.
    filled = [
        np.append(np.resize(columns, count * BASE), np.resize(columns[::-1], extra * BASE)[::-1])
        for columns in flags.values()
    ]
    return Splits(source, greater, equal, np.reshape(filled, (len(flags), -1, BASE)), count)


def _taken(
    features: Sequence[Feature], missing: bool
) -> tuple[dict[int, bool], dict[Categories, NDArray[np.bool_]]]:
    """By column, whether NaN is taken; and for categories, the states that are."""
    gaps: dict[int, bool] = {}
    states: dict[Categories, NDArray[np.bool_]] = {}
    for x in features:
        if isinstance(x, Choice):
            states[x.source] = states.get(x.source, True) & (x.allowed if missing else x.defined())
        elif isinstance(x.source, int):
            gaps[x.source] = gaps.get(x.source, True) and (missing or is_imputed(x))
    return gaps, states


def _named(plan: ClientPlan, precisions: set[Precision]) -> tuple[int, ...]:
    indices = [plan.precision(x) for x in sorted(precisions, key=Precision.listed)]
    return tuple(index for index in indices if index is not None)


def _last_left(goes_right: Test, count: int, width: int) -> tuple[Indices, NDArray[np.bool_]]:
    """By split, the digits of the last float that goes left, and whether NaN goes right.

    Bisection finds it whatever the scalers' rounding does.
    """
    ends = before.order_key(np.array([-np.inf, np.inf], f"f{width // 8}"))
    low, high = (np.full(count, end) for end in ends)
    for _ in range(width):
        middle = low + (high - low) // np.uint64(2)
        above = goes_right(_float_of(middle, width))
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return before.digits(low, width), goes_right(np.full(count, np.nan))


def _float_of(keys: NDArray[np.uint64], width: int) -> Floats:
    bits = keys.astype(f"u{width // 8}")
    sign = bits.dtype.type(1 << (width - 1))
    return np.where(bits & sign, bits ^ sign, ~bits).view(f"f{width // 8}").astype(np.float64)


def _above(digits: Indices) -> tuple[Indices, Indices]:
    """Flag `v` says that a digit is at least `v`."""
    flag = np.arange(BASE + 1)
    greater = ((flag == digits[..., None] + 1) & (flag < BASE)).astype(np.int64)
    return greater, (flag == digits[..., None]) - greater


def _above_single(digits: Indices, gap_right: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """A first digit of 0 stands for NaN, and decides the split. With 1, the others decide."""
    greater, equal = _above(np.pad(digits, ((0, 0), (1, 0)), constant_values=1))
    greater[:, 0, 0] += gap_right
    greater[:, 0, 1] -= gap_right
    return greater, equal


def _any_flag(right: NDArray[np.bool_], count: int) -> tuple[Indices, Indices]:
    """One flag is set. A digit is greater if it has that flag and it goes right, else equal."""
    padded = np.pad(right, ((0, 0), (0, count * BASE - right.shape[1]))).reshape(-1, count, BASE)
    greater = np.pad(padded.astype(np.int64), ((0, 0), (0, 0), (0, 1)))
    return greater, (np.arange(BASE + 1) == BASE) - greater
