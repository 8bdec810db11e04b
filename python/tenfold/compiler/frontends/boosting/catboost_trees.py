"""CatBoost's trees, with a split that reads several features unfolded into splits that read one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.splits import Tree
from tenfold.errors import UnsupportedError

from .catboost_splits import FEWER_COMBINATIONS, Axis, Split, Splits

# Unfolding multiplies a tree's size at each such split.
_MAX_UNFOLDED = 1 << 18

# The states that a row may still be in, where earlier splits have narrowed them.
Known: TypeAlias = Mapping[Axis, NDArray[np.intp]]
# Adds a subtree, and returns its root.
Grow: TypeAlias = Callable[[Known], int]


class _Node(NamedTuple):
    left: int = -1
    right: int = -1
    feature: int = 0
    threshold: float = 0.0
    missing_left: bool = True


class Trees:
    def __init__(self, splits: Splits, scale: float) -> None:
        self._splits, self._scale, self._unfolded = splits, scale, 0
        self._nodes: list[_Node] = []
        self._leaves: dict[int, Any] = {}
        self._members: dict[int, Floats] = {}

    def oblivious(self, stored: Any) -> Tree:
        """Its split `i` gives bit `i` of a leaf's number."""
        splits = [self._splits[split] for split in stored["splits"] or ()]
        values = np.reshape(stored["leaf_values"], (1 << len(splits), -1))
        # A tree that needs no unfolding keeps one test for each level, which is cheap to evaluate.
        narrows = any(len(split.axes) > 1 for split in splits)

        def grow(level: int, leaf: int) -> Grow:
            if level == len(splits):
                return lambda known: self._leaf(values[leaf])
            sides = grow(level + 1, leaf), grow(level + 1, leaf | 1 << level)
            return lambda known: self._split(splits[level], sides, known if narrows else None)

        return self._tree(grow(0, 0))

    def nested(self, stored: Any) -> Tree:
        def grow(node: Any) -> Grow:
            if "value" in node:
                return lambda known: self._leaf(np.atleast_1d(node["value"]))
            sides = grow(node["left"]), grow(node["right"])
            return lambda known: self._split(self._splits[node["split"]], sides, known)

        return self._tree(grow(stored))

    def _tree(self, grow: Grow) -> Tree:
        self._nodes, self._leaves, self._members = [], {}, {}
        grow({})
        values = np.zeros((len(self._nodes), len(next(iter(self._leaves.values())))))
        values[list(self._leaves)] = self._scale * np.array(list(self._leaves.values()))
        left, right, feature, threshold, missing_left = map(
            np.array, zip(*self._nodes, strict=True)
        )
        return Tree(left, right, feature, threshold, missing_left, values, self._members)

    def _leaf(self, values: Any) -> int:
        self._leaves[len(self._nodes)] = values
        self._nodes.append(_Node())
        return len(self._nodes) - 1

    def _split(self, split: Split, sides: tuple[Grow, Grow], known: Known | None) -> int:
        if known is None:
            return self._node(split.axes[0], np.flatnonzero(~split.goes_right), *sides, {}, {})
        shape = zip(split.axes, split.goes_right.shape, strict=True)
        states = [known.get(axis, np.arange(length)) for axis, length in shape]
        ways = split.goes_right[np.ix_(*states)]
        for place, (axis, own) in enumerate(zip(split.axes, states, strict=True)):
            rows = np.moveaxis(ways, place, 0).reshape(len(own), -1)
            like_first = (rows == rows[0]).all(axis=1)
            if like_first.all():
                continue
            self._unfolded += 1
            if self._unfolded > _MAX_UNFOLDED:
                raise UnsupportedError(
                    "its splits on combinations of columns come to over 2**18 splits on single "
                    f"ones, which would take minutes for each row. {FEWER_COMBINATIONS}"
                )
            # A threshold parts the lowest spans from the rest.
            left = np.logical_and.accumulate(like_first) if axis.borders else like_first

            def again(narrowed: Known) -> int:
                return self._split(split, sides, narrowed)

            parts = {**known, axis: own[left]}, {**known, axis: own[~left]}
            return self._node(axis, own[left], again, again, *parts)
        return sides[int(ways.flat[0])](known)

    def _node(
        self, axis: Axis, states: NDArray[np.intp], left: Grow, right: Grow, *known: Known
    ) -> int:
        """A split that sends these states left."""
        number = len(self._nodes)
        self._nodes.append(_Node())
        if not axis.borders:
            self._members[number] = states.astype(np.float64)
        threshold = axis.borders[states[-1]] if axis.borders else 0.0
        children = left(known[0]), right(known[1])
        self._nodes[number] = _Node(*children, axis.feature, threshold, axis.missing_left)
        return number
