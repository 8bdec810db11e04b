"""The server's graph for an estimator's scores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, identity

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Graph
from tenfold.compiler.ir.matrices import check_entries
from tenfold.compiler.ir.tensor import Value
from tenfold.compiler.lowering.tables.affine import DENSE_FEATURES, OnServer, leaves
from tenfold.compiler.lowering.tables.client import basis_of
from tenfold.compiler.lowering.tables.features import (
    Choice,
    ClientPlan,
    Feature,
    Number,
    is_imputed,
)
from tenfold.compiler.lowering.tables.splicing import splice
from tenfold.compiler.lowering.tables.trees import trace_trees
from tenfold.model.steps import after

from .models import ACTIVATIONS
from .scores import Ensemble, Network, Scores

_STEEP = (after.Isotonic, after.Branches, after.Neighbours, after.Raise)
_LEFT_OUT = "The spec shows some of the columns that feature selection left out."


class Built(NamedTuple):
    graph: Graph
    # By input: the client's columns, and their range.
    columns: list[list[int]]
    ranges: list[tuple[Any, Any]]


def build(plan: ClientPlan, scores: Scores, unselected: Sequence[Feature]) -> Built:
    """The networks share one input, and so do all trees that compare alike."""
    groups = defaultdict[tuple[int, bool] | None, dict[Any, csr_array]](dict)
    for part, matrix in scores.terms.items():
        groups[(part.bits, part.missing) if isinstance(part, Ensemble) else None][part] = matrix

    # A stated range is in the columns' own units.
    level = plan.options.input_range is None and needs_many_bits(scores)

    def trace(terms: Mapping[Any, csr_array], bias: Floats) -> Built:
        if isinstance(next(iter(terms)), Ensemble):
            return _ensembles(plan, terms, bias)
        return _networks(plan, terms, bias, unselected, level)

    if len(groups) == 1:
        return trace(scores.terms, scores.bias)
    built, placings = [], []
    for terms in groups.values():
        counts = sum(np.diff(matrix.indptr) for matrix in terms.values())
        if (rows := np.flatnonzero(counts)).size:
            built.append(trace({x: own[rows] for x, own in terms.items()}, np.zeros(len(rows))))
            placings.append(csr_array(csr_array(identity(len(scores.bias)))[:, rows]))
    graph = splice([x.graph for x in built], placings, scores.bias)
    return Built(graph, [x.columns[0] for x in built], [x.ranges[0] for x in built])


def needs_many_bits(scores: Scores) -> bool:
    """Whether it has members, squares or kernels, or steps that magnify an error."""
    networks = [part for part in scores.terms if isinstance(part, Network)]
    return (
        len(scores.terms) > 1
        or any(x.squares or callable(x.activation) for x in networks)
        or any(isinstance(x, _STEEP) for x in scores.steps)
    )


def _ensembles(plan: ClientPlan, terms: Mapping[Ensemble, csr_array], bias: Floats) -> Built:
    check_entries(len(bias) * sum(len(tree.left) for part in terms for tree in part.trees))
    places: dict[Feature, int] = {}
    trees = []
    for part, matrix in terms.items():
        own = np.array([places.setdefault(x, len(places)) for x in part.features])
        for tree in part.trees:
            feature = own[np.where(tree.left >= 0, tree.feature, 0)]
            trees.append(replace(tree, feature=feature, values=(matrix @ tree.values.T).T))
    graph, columns = trace_trees(
        plan, list(places), trees, bias, bits=part.bits, missing=part.missing
    )
    return Built(graph, [columns], [(0.0, 1.0)])


def _networks(
    plan: ClientPlan,
    terms: Mapping[Network, csr_array],
    bias: Floats,
    unselected: Sequence[Feature],
    level: bool,
) -> Built:
    features = [feature for part in terms for feature in part.features]
    basis = basis_of(plan, [*features, *_sendable(plan, unselected)])
    if unselected and any(x.squares and len(x.features) > DENSE_FEATURES for x in terms):
        plan.disclose(_LEFT_OUT)
    if level:
        basis.level(plan)
    server = OnServer(basis)
    value: Value = bias
    for part, matrix in terms.items():
        value = server.builder.add(_network(server, part, matrix), value)
    graph = server.builder.finish([server.builder.output("y", value, bias.shape)])
    return Built(graph, [basis.columns], [(basis.low, basis.high)])


def _network(server: OnServer, network: Network, matrix: csr_array) -> Value:
    """`matrix` times its outputs."""
    builder, activation, squares = server.builder, network.activation, network.squares
    *layers, (weights, bias) = network.layers
    check_entries(matrix.shape[0] * weights.shape[1])
    layers.append((matrix @ weights, matrix @ bias))
    value = server.affine(network.features, *layers[0], "Dense")
    if squares:
        shifts = -squares.centre * squares.factors
        z = server.scaled(network.features, squares.factors, shifts, "Squares")
        own = squares.matrix if len(layers) > 1 else matrix @ squares.matrix
        value = server.dense(builder.multiply(z, z), own, value, "Dense")
    for weights, bias in layers[1:]:
        if not isinstance(activation, str):
            builder.operator = "Kernel"
            value = activation(builder, value)
        elif activation != "identity":
            builder.operator = activation
            value = builder.activate(value, ACTIVATIONS[activation])
        value = server.dense(value, weights, bias, "Dense")
    return value


def _sendable(plan: ClientPlan, unselected: Sequence[Feature]) -> list[Feature]:
    """Features that are sent though their weights are zero, so that the selection stays hidden."""
    features, sendable = list(leaves(unselected)), []
    numbers = [x for x in features if isinstance(x, Number)]
    # The steps that give a column bounds have checked it.
    doubtful = [x for x in numbers if x.source not in plan.bounds]
    columns, gaps = (
        [x.source for x in doubtful if isinstance(x.source, int)],
        map(is_imputed, doubtful),
    )
    held = iter(plan.table().hold_numbers(plan.samples, columns, [*gaps]) if columns else ())
    numeric = (x.source in plan.bounds or next(held) for x in numbers)
    for feature in features:
        # It must not make the client refuse a cell that the model takes.
        if next(numeric) if isinstance(feature, Number) else _keeps_its_states(feature):
            sendable.append(feature)
        else:
            plan.disclose(_LEFT_OUT)
    return sendable


def _keeps_its_states(feature: Choice) -> bool:
    try:
        return bool((feature.defined() == feature.allowed).all())
    except ValueError:
        # Its values are text.
        return False
