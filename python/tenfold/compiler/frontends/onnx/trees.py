"""ONNX's tree ensembles, for the tree builder. The client encodes the table that they read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Graph
from tenfold.compiler.ir.matrices import Array, check_entries
from tenfold.compiler.ir.traced import row_size
from tenfold.compiler.lowering.tables.features import ClientPlan
from tenfold.compiler.lowering.tables.splits import Tree
from tenfold.compiler.lowering.tables.trees import MAX_SPLITS, trace_trees
from tenfold.compiler.options import Options
from tenfold.errors import FormatError, ShapeError, UnsupportedError
from tenfold.model.steps import Table

from ..samples import spread
from .columns import Given, feature_of, on_columns
from .operators.ml import class_labels
from .operators.operands import Attributes
from .preprocessing import Cells

CLASSIFIER, REGRESSOR = "ai.onnx.ml.TreeEnsembleClassifier", "ai.onnx.ml.TreeEnsembleRegressor"
_SAMPLE_VALUES = 1 << 24
_DISAGREE = (
    "runtimes disagree on these scores. Export one for each class or target, or compile the "
    "library's own model or saved file."
)


@dataclass(frozen=True)
class Forest:
    """`graph` gives the scores from before any post_transform."""

    graph: Graph
    table: Table
    samples: Floats
    disclosures: tuple[str, ...]
    # Whether the scores are shares of votes, which often tie.
    votes: bool


def read_forest(
    name: str,
    attributes: Attributes,
    read: Cells,
    given: Given,
    options: Options,
) -> Forest:
    """`read` is the trees' input."""
    if read.ndim != 2:
        raise FormatError("its input is not a table")
    cells, width = read[0].tolist(), read.size
    bits = 64 if any(cell.is_double for cell in cells) else 32

    def column(key: str, default: Any = ()) -> Array:
        return np.asarray(attributes.get(f"{key}_as_tensor", attributes.get(key, default)))

    prefix = "class" if name == CLASSIFIER else "target"
    count = len(class_labels(attributes)) if name == CLASSIFIER else attributes.get("n_targets", 1)
    owners, ids = column("nodes_treeids"), column("nodes_nodeids")
    check_entries(len(ids) * count)
    rows = {key: row for row, key in enumerate(zip(owners.tolist(), ids.tolist(), strict=True))}
    leaves = zip(
        column(f"{prefix}_treeids").tolist(), column(f"{prefix}_nodeids").tolist(), strict=True
    )
    targets, weights = column(f"{prefix}_ids"), column(f"{prefix}_weights")
    values, bias = np.zeros((len(ids), count)), column("base_values").astype(np.float64)
    np.add.at(values, (np.array([rows[key] for key in leaves]), targets), weights)
    aggregate = attributes.get("aggregate_function", b"SUM")
    if aggregate not in (b"SUM", b"AVERAGE"):
        raise UnsupportedError("the trees are neither summed nor averaged. Export them so.")
    values /= len(set(owners.tolist())) if aggregate == b"AVERAGE" else 1

    plain = attributes.get("post_transform", b"NONE") == b"NONE"
    votes = name == CLASSIFIER and plain and bool((weights >= 0).all())
    if name == CLASSIFIER and count == 2 and len(set(targets.tolist())) == 1:
        # One score stands for the second class: a share of votes, or else a margin.
        if bias.size > 1 or (not plain and (weights >= 0).all()):
            raise UnsupportedError(_DISAGREE)
        values, bias = values.sum(axis=1)[:, None] * [-1, 1], bias.sum() * np.array([-1, 1])
        bias[0] += votes
    elif bias.any() and (bias.size != count or len(set(targets.tolist())) != count):
        raise UnsupportedError(_DISAGREE)
    bias = np.broadcast_to(bias if bias.size else 0.0, count)

    missing = column("nodes_missing_value_tracks_true", np.zeros(len(ids))).astype(bool)
    compared = 64 if cells[0].dtype == np.float64 else 32
    whole = _joined(attributes, rows, column("nodes_values"), missing, values, compared)
    if not (whole.feature[whole.left >= 0] < width).all() or whole.feature.min() < 0:
        raise ShapeError(f"the trees read more than the samples' {width} columns. Give them all.")
    plan = ClientPlan(given.rows(), len(given.columns), given.names, options)
    features = [feature_of(cell, plan) for cell in cells]
    whole = on_columns(whole, cells, features, bits)
    trees = [_part(whole, np.flatnonzero(owners == owner)) for owner in np.unique(owners)]
    takes_gaps = bool(missing.any()) or any(cell.imputed for cell in cells) or given.has_gaps()
    graph, columns = trace_trees(plan, features, trees, bias, bits=bits, missing=takes_gaps)
    table = plan.table(columns)
    chosen = spread(len(given), max(_SAMPLE_VALUES // row_size(graph), 16))
    batch = table.encode(given.rows(chosen))[0]
    return Forest(graph, table, batch, tuple(plan.disclosures), votes)


def _joined(
    attributes: Attributes,
    rows: dict[tuple[int, int], int],
    thresholds: Array,
    missing: Array,
    values: Floats,
    bits: int,
) -> Tree:
    """All the trees' nodes together, with every test turned into `<=` or `!=`."""
    modes = np.array([mode.decode().removeprefix("BRANCH_") for mode in attributes["nodes_modes"]])
    if not set(modes.tolist()) <= {"LEAF", "LEQ", "LT", "GT", "GTE", "EQ", "NEQ"}:
        raise FormatError("a split is of an unknown kind")
    yes, no = (
        np.array(
            [
                -1 if mode == "LEAF" else rows[owner, child]
                for mode, (owner, _), child in zip(modes, rows, attributes[key], strict=True)
            ]
        )
        for key in ("nodes_truenodeids", "nodes_falsenodeids")
    )
    thresholds = thresholds.astype(f"f{bits // 8}")
    below = np.nextafter(thresholds, thresholds.dtype.type(-np.inf))
    thresholds = np.where(np.isin(modes, ["LT", "GTE"]), below, thresholds).astype(np.float64)
    flip = np.isin(modes, ["GT", "GTE", "EQ"])
    left, right = np.where(flip, no, yes), np.where(flip, yes, no)
    features = np.where(left < 0, 0, attributes["nodes_featureids"])
    # NaN is unequal to everything.
    missing_left = (missing | (modes == "NEQ")) ^ flip
    equals = np.isin(modes, ["EQ", "NEQ"])
    return Tree(left, right, features, thresholds, missing_left, values, equals=equals)


def _part(whole: Tree, rows: Array) -> Tree:
    """The tree of these nodes. One that several splits lead to, as a set of categories does in
    LightGBM's exports, is copied for each."""
    levels = [np.setdiff1d(rows, [whole.left[rows], whole.right[rows]])]
    while (inner := levels[-1][whole.left[levels[-1]] >= 0]).size:
        levels.append(np.stack([whole.left[inner], whole.right[inner]], axis=1).ravel())
        if len(levels) > len(rows):
            break
        if sum(map(len, levels)) > MAX_SPLITS:
            raise UnsupportedError("a tree has over 2**20 nodes. Fit smaller trees.")
    if len(levels[0]) != 1 or len(levels) > len(rows):
        raise FormatError("its nodes do not form trees")
    nodes = np.concatenate(levels)
    is_inner = whole.left[nodes] >= 0
    left, right = (np.where(is_inner, 2 * is_inner.cumsum() - side, -1) for side in (1, 0))
    test = whole.feature[nodes], whole.threshold[nodes], whole.missing_left[nodes]
    members = {i: whole.members[x] for i, x in enumerate(nodes.tolist()) if x in whole.members}
    return Tree(left, right, *test, whole.values[nodes], members, np.asarray(whole.equals)[nodes])
