"""CatBoost's splits, as tables of which way each combination of a few features' states goes.

A split on categories compares a statistic of the training targets, which is looked up by a hash of
one or more categories and of some numbers' sides. So the library is asked for each outcome.
"""

from __future__ import annotations

import itertools
import json
import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import catboost
import numpy as np
from numpy.typing import NDArray

from tenfold.errors import UnsupportedError

from .booster import Coding

FEWER_COMBINATIONS = "Fit it with max_ctr_complexity=1, so that each split reads one column."
_MAX_OUTCOMES = 1 << 22
# The key of one category in a table of statistics is its hash times the square of this.
_MULTIPLIER = 0x4906BA494954CB65
_EMPTY_KEY = 2**64 - 1


class Axis(NamedTuple):
    """A feature's states: its categories and then any other, or the spans between `borders`."""

    feature: int
    borders: tuple[float, ...] = ()
    missing_left: bool = True


class Split(NamedTuple):
    axes: tuple[Axis, ...]
    goes_right: NDArray[np.bool_]


def label_of(cell: Any) -> Any:
    """It takes text and integers, and a file's integers may have been read as floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


class Splits:
    """`labels` has the samples' categories, by feature. The model itself has only hashes."""

    def __init__(self, model: Any, labels: Mapping[int, list[Any]]) -> None:
        self._width = len(model.feature_names_)
        self._labels = {place: [*map(label_of, own)] for place, own in labels.items()}
        longest = max((len(str(x)) for own in labels.values() for x in own), default=0)
        self._states = {place: [*own, "?" * (longest + 1)] for place, own in self._labels.items()}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            rows = max(map(len, self._states.values()), default=0)
            every = {i: np.resize(np.array(x, object), rows) for i, x in self._states.items()}
            model.save_model(str(path), format="json", pool=self._pool(every) if every else None)
            self.stored = json.loads(path.read_bytes())
            self._info = self.stored["features_info"]
            self._axes = list(self._numbered())
            self._outcomes = self._ask(path)
        self.codings = self._codings()

    def __getitem__(self, split: Any) -> Split:
        number = split["split_index"]
        return Split(self._axes[number], self._outcomes.get(number, np.array([False, True])))

    def _number(self, index: int, borders: Any) -> Axis:
        feature = self._info["float_features"][index]
        singles = tuple(sorted(np.array(borders, np.float32).tolist()))
        is_low = feature["nan_value_treatment"] != "AsTrue"
        return Axis(feature["flat_feature_index"], singles, is_low)

    def _category(self, index: int) -> Axis:
        return Axis(self._info["categorical_features"][index]["flat_feature_index"])

    def _numbered(self) -> Iterator[tuple[Axis, ...]]:
        """What each split reads, in the order of `split_index`."""
        for index, feature in enumerate(self._info.get("float_features", ())):
            yield from ((self._number(index, [border]),) for border in feature["borders"] or ())
        for index, feature in enumerate(self._info.get("categorical_features", ())):
            yield from [(self._category(index),)] * len(feature.get("values", ()))
        for statistic in self._info.get("ctrs", ()):
            categories, borders = set(), defaultdict[int, list[float]](list)
            for element in statistic["elements"]:
                if element["combination_element"] == "float_feature":
                    borders[element["float_feature_index"]].append(element["border"])
                else:
                    categories.add(self._category(element["cat_feature_index"]))
            axes = (*itertools.starmap(self._number, borders.items()), *sorted(categories))
            yield from [axes] * len(statistic["borders"])

    def _pool(self, columns: Mapping[int, Any]) -> Any:
        table = np.zeros((len(next(iter(columns.values()))), self._width), object)
        for place, cells in columns.items():
            table[:, place] = cells
        return catboost.Pool(table, cat_features=list(self._states), thread_count=1)

    def _cells(self, axis: Axis) -> list[Any]:
        """A value in each state."""
        if not axis.borders:
            return self._states[axis.feature]
        return [*axis.borders, float(np.nextafter(np.float32(axis.borders[-1]), np.float32("inf")))]

    def _ask(self, path: Path) -> dict[int, NDArray[np.bool_]]:
        """Each split on categories becomes a tree of its own, whose leaves then tell its ways."""
        alike = defaultdict[tuple[Axis, ...], list[int]](list)
        for number, axes in enumerate(self._axes):
            if not axes[-1].borders:
                alike[axes].append(number)
        if not alike:
            return {}
        cells = {axes: [self._cells(axis) for axis in axes] for axes in alike}
        if (count := sum(math.prod(map(len, own)) for own in cells.values())) > _MAX_OUTCOMES:
            raise UnsupportedError(
                f"its splits tell {count:,} combinations of categories apart, and the limit is "
                f"2**22. {FEWER_COMBINATIONS}"
            )
        stumps = [
            {"leaf_values": [0, 1], "leaf_weights": [1, 1], "splits": [{"split_index": number}]}
            for number in itertools.chain(*alike.values())
        ]
        kept = {key: self.stored[key] for key in self.stored.keys() & {"features_info", "ctr_data"}}
        path.write_text(json.dumps(kept | {"oblivious_trees": stumps, "model_info": {}}))
        asked = catboost.CatBoost().load_model(str(path), format="json")
        outcomes, first = dict[int, NDArray[np.bool_]](), 0
        for axes, numbers in alike.items():
            columns = zip(*itertools.product(*cells[axes]), strict=True)
            pool = self._pool({x.feature: own for x, own in zip(axes, columns, strict=True)})
            leaves = asked.calc_leaf_indexes(pool, first, first + len(numbers), thread_count=1)
            tables = leaves.T.astype(bool).reshape(len(numbers), *map(len, cells[axes]))
            outcomes |= dict(zip(numbers, tables, strict=True))
            first += len(numbers)
        return outcomes

    def _codings(self) -> dict[int, Coding]:
        """A category that the samples lack may be one that the model knows. It counts as unseen
        only if the samples account for every hash that the model holds."""
        hashes = {x["value"]: x["hash"] for x in self._info.get("cat_features_hash", ())}
        tables = defaultdict[int, list[set[int]]](list)
        for statistic in self._info.get("ctrs", ()):
            if len(statistic["elements"]) == 1:
                table = self.stored["ctr_data"][statistic["identifier"]]
                keys = set(map(int, table["hash_map"][:: table["hash_stride"]])) - {_EMPTY_KEY}
                tables[statistic["elements"][0]["cat_feature_index"]].append(keys)
        elements = [x for statistic in self._info.get("ctrs", ()) for x in statistic["elements"]]
        codings = {}
        for index, feature in enumerate(self._info.get("categorical_features", ())):
            labels = self._labels[feature["flat_feature_index"]]
            signed = np.array([hashes.get(str(x), 0) for x in labels]).astype(np.int32).tolist()
            keys = {value * _MULTIPLIER**2 % 2**64 for value in signed}
            own = [x for x in elements if x.get("cat_feature_index") == index]
            named = [*feature.get("values", ()), *(x["value"] for x in own if "value" in x)]
            covered = (
                set(np.array(named, np.int64).astype(np.int32).tolist()) <= set(signed)
                and all(table <= keys for table in tables[index])
                and (bool(tables[index]) or all("value" in x for x in own))
            )
            coding = Coding(labels, "own" if covered else "refused", takes_gaps=False)
            codings[feature["flat_feature_index"]] = coding
        return codings
