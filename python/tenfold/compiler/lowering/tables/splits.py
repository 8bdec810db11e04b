"""Decision trees, and their splits as sums of the distinct tests of a client's flags."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from tenfold._util.conversion import Floats
from tenfold.compiler.options import PUBLIC
from tenfold.model.steps import before

from .blocks import SET_DIGITS, Block, Flags, Indices, Keys, Sets, Thresholds
from .client import on_client
from .features import Categories, Choice, ClientPlan, Feature, Number, is_imputed
from .precision import DOUBLE, Precision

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
    """Every inner node, in the order of the trees and their nodes.

    The matrices have a column for each test, in the order of the blocks, and one for the constant
    1. A pair has one part for doubles, and one for a column that is also taken as float32.
    """

    blocks: list[Block]
    # By split: 1 if the cell is not a gap, and goes right.
    right: csr_array
    source: Indices
    # By source: whether the cell is a gap of that type.
    gaps: tuple[csr_array, csr_array]
    # Of shape `(2, splits)`: whether such a gap goes right.
    gap_right: Flags
    # By split: the feature, if the split is a threshold on it, and otherwise a number of its own.
    scale: Indices
    threshold: Floats


def read_splits(
    plan: ClientPlan,
    features: Sequence[Feature],
    trees: Sequence[Tree],
    bits: int,
    missing: bool,
    digit_bits: int,
) -> Splits:
    """`bits` is the width of the floats that the trees compare. `missing` lets NaN reach them."""
    nodes = _Nodes(trees, bits)
    # Trees of one leaf read nothing, but a model has an input.
    used = {i: features[i] for i in np.unique(nodes.feature).tolist() or [0]}
    mixed = {i: x for i, x in used.items() if isinstance(x, Number) and isinstance(x.source, tuple)}
    columns = on_client(plan, list(mixed.values()), "the trees")
    used |= {i: Number(column) for i, column in zip(mixed, columns, strict=True)}
    numbers = {i: x for i, x in used.items() if isinstance(x, Number)}
    choices = {i: x for i, x in used.items() if isinstance(x, Choice)}

    precisions: dict[Any, set[Precision]] = {x.source: set() for x in numbers.values()}
    for i, x in numbers.items():
        own, gap = {step.precision for step in x.operations} - {DOUBLE}, np.array([np.nan])
        scaled = any(step.precision != DOUBLE for step in x.scaling)
        if scaled or (nodes.test(i, x, own)(gap) != nodes.test(i, x, ())(gap)).any():
            precisions[x.source] |= own
    # Besides doubles, a column is accepted in one mix of types: that of the samples, or else the
    # one that they would have as float32.
    singles = {
        column: plan.single(own) or plan.single(own, narrowed=True) or own
        for column, own in precisions.items()
    }
    # Scaling comes before the rounding to float32, so it needs all the bits of the column.
    width = 64 if any(singles.values()) or any(x.scaling for x in numbers.values()) else bits
    gaps, states = _taken(list(used.values()), missing)
    form = tuple(sorted(plan.form_matters)), plan.sparse and bool(plan.form_matters)
    reader = _Reader(plan, nodes, digit_bits)
    for column, gap_taken in gaps.items():
        named = _named(plan, precisions[column]), _named(plan, singles[column])
        step = before.Digits((column,), width, gap_taken, *named, *form)
        own_features = {i: x for i, x in numbers.items() if x.source == column}
        reader.numbers(own_features, step, singles[column])
    for source, allowed in states.items():
        reader.categories({i: x for i, x in choices.items() if x.source == source}, source, allowed)
    return reader.finish(list(numbers))


class _Nodes:
    """The inner nodes of all the trees."""

    def __init__(self, trees: Sequence[Tree], bits: int) -> None:
        inner, self._bits = [tree.left >= 0 for tree in trees], bits

        def joined(field: Callable[[Tree], Any], dtype: type) -> NDArray[Any]:
            parts = [np.asarray(field(tree))[own] for tree, own in zip(trees, inner, strict=True)]
            return np.concatenate(parts).astype(dtype)

        self.feature = joined(lambda tree: tree.feature, np.int64)
        self.threshold = joined(lambda tree: tree.threshold, np.float64)
        self.missing_right = ~joined(lambda tree: tree.missing_left, bool)
        self.equals = joined(lambda x: x.left < 0 if x.equals is None else x.equals, bool)
        self.members: dict[int, Floats] = {}
        first = 0
        for tree, own in zip(trees, inner, strict=True):
            split = first + own.cumsum() - 1
            self.members |= {int(split[node]): values for node, values in tree.members.items()}
            first += int(own.sum())
        self._order = np.argsort(self.feature, kind="stable")
        self._sorted = self.feature[self._order]

    def of(self, feature: int) -> Indices:
        return self._order[slice(*np.searchsorted(self._sorted, [feature, feature + 1]))]

    def goes_right(self, values: Floats, where: Indices) -> Flags:
        """For a row of values at each of those splits."""
        with np.errstate(over="ignore"):
            above = values.astype(f"f{self._bits // 8}") > self.threshold[where, None]
        return np.where(np.isnan(values), self.missing_right[where, None], above)

    def test(self, i: int, feature: Number, single: Container[Precision]) -> Test:
        where = self.of(i)
        return lambda x: self.goes_right(feature(x, single)[:, None], where)[:, 0]


class _Entries:
    """Collects a sparse matrix."""

    def __init__(self) -> None:
        self._parts = [np.zeros((3, 0), np.int64)]

    def add(self, rows: Any, columns: Any, weights: Any) -> None:
        self._parts.append(np.reshape(np.broadcast_arrays(rows, columns, weights), (3, -1)))

    def matrix(self, height: int, width: int) -> csr_array:
        """A column of -1 is the last."""
        rows, columns, weights = np.hstack(self._parts)
        where = rows, columns % width
        return coo_array((weights.astype(np.float64), where), shape=(height, width)).tocsr()


class _Reader:
    """Takes the tested columns one at a time."""

    def __init__(self, plan: ClientPlan, nodes: _Nodes, digit_bits: int) -> None:
        self._digit_bits, self._base = digit_bits, 1 << digit_bits
        self._plan, self._nodes, self._public = plan, nodes, plan.options.thresholds == PUBLIC
        self._blocks: list[Block] = []
        self._sources = self._tests = 0
        self._right, self._gaps = _Entries(), (_Entries(), _Entries())
        self._source = np.zeros(len(nodes.feature), np.int64)
        self._gap_right = np.zeros((2, len(nodes.feature)), bool)

    def numbers(
        self, features: Mapping[int, Number], step: before.Digits, single: set[Precision]
    ) -> None:
        """A key for float32 data has a further digit on top, which is 0 for a gap and else 1."""
        source, first = self._sources, self._tests
        double = self._limits(features, step.bits, (), first, self._gap_right[0])
        narrow, second = np.zeros(0, np.uint64), first + len(double)
        if single:
            narrow = self._limits(features, 32, single, second + 1, self._gap_right[1])
            narrow = np.append(np.uint64(0), narrow | np.uint64(1 << 32))
        if step.missing:
            self._gaps[0].add(source, [-1, first], [1, -1])
        if step.missing and single:
            self._gaps[0].add(source, second, -1)
            self._gaps[1].add(source, [second, second + 1], [1, -1])
        digits = step.bits // self._digit_bits
        if self._public:
            cuts = _float_of(double[1:], step.bits), _float_of(narrow[2:], 32)
            wide, short = (tuple(own.tolist()) for own in cuts)
            step, size = before.Cuts(**vars(step), cuts=wide, single_cuts=short), len(double)
        else:
            step, size = replace(step, digit_bits=self._digit_bits), digits * self._base
        columns = np.array(self._plan.add(step))
        blocks = [(Thresholds(double, digits, self._base), columns[:size])]
        blocks += [
            (Thresholds(narrow, 1 + 32 // self._digit_bits, self._base), columns[size:])
        ] * bool(single)
        self._close(features, blocks)

    def _limits(
        self,
        features: Mapping[int, Number],
        width: int,
        single: Container[Precision],
        first: int,
        gap_right: Flags,
    ) -> Keys:
        """The distinct limits, whose tests are numbered from `first`. They begin with 0, which
        every number reaches."""
        nodes, rows, limits, signs = self._nodes, list[Indices](), list[Keys](), list[Indices]()
        for i, feature in features.items():
            where, test = nodes.of(i), nodes.test(i, feature, single)
            gap_right[where] = test(np.full(len(where), np.nan))
            exact = nodes.equals[where]
            # A number goes right if it equals the threshold: it reaches that, and not the next.
            with np.errstate(over="ignore"):
                keys = before.order_key(nodes.threshold[where[exact]].astype(f"f{width // 8}") + 0)
            rows += [where[~exact], *[where[exact]] * 2]
            limits += [_first_right(test, len(where), width)[~exact], keys, keys + 1]
            signs += [np.ones((~exact).sum(), np.int64), np.repeat([1, -1], len(keys))]
        low, high = _infinities(width)
        split, limit, sign = np.concatenate(rows), np.concatenate(limits), np.concatenate(signs)
        limit, reached = np.where(limit > low + 1, limit, np.uint64(0)), limit < high
        distinct = np.unique(np.append(np.uint64(0), limit[reached]))
        tests = first + np.searchsorted(distinct, limit[reached])
        self._right.add(split[reached], tests, sign[reached])
        return distinct

    def categories(
        self, features: Mapping[int, Choice], source: Categories, allowed: Flags
    ) -> None:
        nodes, flags = self._nodes, np.array(self._plan.flags(source, allowed))
        parts, where = [], np.concatenate([nodes.of(i) for i in features])
        for i, feature in features.items():
            values = feature.values[allowed].astype(np.float64)
            parts.append(nodes.goes_right(values[None], nodes.of(i)))
            for row, split in zip(parts[-1], nodes.of(i).tolist(), strict=True):
                if split in nodes.members:
                    row[:] = np.where(np.isnan(values), row, ~np.isin(values, nodes.members[split]))
        right, first, blocks = np.vstack(parts), self._tests, []
        size = SET_DIGITS * self._base
        for start in range(0, len(flags), size):
            own, members = flags[start : start + size], right[:, start : start + size]
            some = members.any(axis=1)
            distinct, tests = np.unique(members[some], axis=0, return_inverse=True)
            self._right.add(where[some], first + tests.ravel(), 1)
            sets = Sets(distinct if len(distinct) else np.zeros((1, len(own)), bool), self._base)
            if self._public:
                weights = tuple(map(tuple, sets.members.astype(np.float64).tolist()))
                step = before.Linear(tuple(own.tolist()), weights, (0.0,) * len(sets))
                blocks.append((sets, np.array(self._plan.add(step))))
            else:
                blocks.append((sets, np.resize(own, sets.digits * self._base)))
            first += len(sets)
        self._close(features, blocks)

    def _close(
        self, features: Iterable[int], blocks: Sequence[tuple[Thresholds | Sets, Indices]]
    ) -> None:
        where = np.concatenate([self._nodes.of(i) for i in features])
        self._source[where] = self._sources
        self._blocks += [Block(self._sources, *block, len(where)) for block in blocks]
        self._sources += 1
        self._tests += sum(len(tests) for tests, _ in blocks)

    def finish(self, numbers: Sequence[int]) -> Splits:
        nodes, count = self._nodes, len(self._source)
        ordered = np.isin(nodes.feature, numbers) & ~nodes.equals
        double, single = (own.matrix(self._sources, self._tests + 1) for own in self._gaps)
        return Splits(
            self._blocks,
            self._right.matrix(count, self._tests + 1),
            self._source,
            (double, single),
            self._gap_right,
            np.where(ordered, nodes.feature, -1 - np.arange(count)),
            np.where(np.isnan(nodes.threshold), np.inf, nodes.threshold),
        )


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


def _infinities(width: int) -> Keys:
    return before.order_key(np.array([-np.inf, np.inf], f"f{width // 8}"))


def _first_right(goes_right: Test, count: int, width: int) -> Keys:
    """By split, the key of the first float that goes right.

    Bisection finds it whatever the scalers' rounding does.
    """
    low, high = (np.full(count, end) for end in _infinities(width))
    for _ in range(width):
        middle = low + (high - low + np.uint64(1)) // np.uint64(2)
        above = goes_right(_float_of(middle, width)) | (middle == high)
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return high


def _float_of(keys: Keys, width: int) -> Floats:
    bits = keys.astype(f"u{width // 8}")
    sign = bits.dtype.type(1 << (width - 1))
    return np.where(bits & sign, bits ^ sign, ~bits).view(f"f{width // 8}").astype(np.float64)
