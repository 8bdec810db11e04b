"""Traces an ONNX model for one sample, into a graph and the client's last steps."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx.helper import tensor_dtype_to_np_dtype

from tenfold._util.conversion import Floats, split_inputs
from tenfold._util.frames import column_names
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.graph import Input
from tenfold.compiler.ir.matrices import Array
from tenfold.compiler.ir.tensor import Batch
from tenfold.compiler.ir.traced import Original, Traced
from tenfold.compiler.lowering.softmax import lower_softmaxes
from tenfold.compiler.lowering.tables.trees import VOTE_TOLERANCE
from tenfold.compiler.options import DEFAULTS, Options
from tenfold.errors import FormatError
from tenfold.model.steps import Interface

from ..samples import read_samples, spread
from . import preprocessing
from .clear.tracer import Tracer
from .columns import Given
from .endings import Endings
from .file import (
    EXPORT_AGAIN,
    Source,
    attributes_of,
    checked,
    load_onnx,
    node_name,
    operator_name,
    opsets,
    user_inputs,
)
from .inputs import as_declared, declared_shape, traced_shape
from .nodes import located, run_node, trace_node
from .operators.arithmetic import FLOATS
from .quantised.forms import NAMES as QUANTISED
from .quantised.model import QuantisedModel
from .scope import Scope
from .support import check_operators, index_sources
from .tables import IMPUTER_DISCLOSURE, first_imputer, read_imputer, read_table, simplified
from .trees import CLASSIFIER, REGRESSOR, Forest, read_forest

# So many samples go through a quantised model, one by one. A large model takes fewer.
_JUDGED, _JUDGING_WORK = (16, 256), 1 << 28


def read_onnx(source: Source, samples: Any, options: Options = DEFAULTS) -> Traced:
    model = load_onnx(source)
    if _is_quantised(model):
        return _read_quantised(model, samples, options)
    return _read(model, simplified(model.graph), samples, options)


def _is_quantised(model: onnx.ModelProto) -> bool:
    """Weights alone, which are dequantised as constants, do not make it so."""
    stored = {tensor.name for tensor in model.graph.initializer}
    return any(
        operator_name(node) in QUANTISED and (node.domain or not stored.issuperset(node.input))
        for node in model.graph.node
    )


def _read_quantised(model: onnx.ModelProto, samples: Any, options: Options) -> Traced:
    inputs, versions = user_inputs(model), opsets(model)
    names = [info.name for info in inputs]
    batches, builder = read_samples(samples, names), Builder()
    endings = Endings(builder, versions[""], False, 0.0)

    def fold_all(nodes: Sequence[onnx.NodeProto], scope: Scope) -> None:
        for index, node in enumerate(nodes):
            with located(f"{node.op_type} node {node_name(node, index)}"):
                trace_node(builder, endings, scope, node, versions)

    def run(flat: Sequence[Floats]) -> list[Array]:
        found = []
        for sample in zip(*flat, strict=True):
            parts = zip(inputs, sample, batches, strict=True)
            given = {x.name: as_declared(x, row.reshape(own.shape[1:])) for x, row, own in parts}
            found.append(
                [np.array_split(y, copies)[0] for y in map(np.atleast_1d, quantised.run(given))]
            )
        return [np.stack(result) for result in zip(*found, strict=True)]

    first = as_declared(inputs[0], batches[0][0])
    copies = first.size // batches[0][0].size
    weight_count = sum(math.prod(tensor.dims) for tensor in model.graph.initializer)
    count = np.clip(_JUDGING_WORK // (weight_count + 1), *_JUDGED)
    with np.errstate(all="ignore"):
        scope, rows = Scope(model.graph, Tracer(builder)), spread(len(batches[0]), int(count))
        quantised = QuantisedModel(model.graph, scope, set(names), fold_all)
        expected = run([batch[rows] for batch in batches])
    traced = _read(model, quantised.real_nodes(), samples, options)
    is_prepared = Interface.loads(traced.interface).preparation is not None
    return replace(traced, original=Original(rows, expected, None if is_prepared else run))


def _read(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], samples: Any, options: Options
) -> Traced:
    inputs = user_inputs(model)
    names = [info.name for info in inputs]
    trees = next((x for x in nodes if operator_name(x) in (CLASSIFIER, REGRESSOR)), None)
    first, nodes = preprocessing.parted(nodes, trees, names) if trees else ([], nodes)
    indices = index_sources(nodes)
    clear = [x.name for x in inputs if x.name in indices or not _is_real(x)]
    clear = [] if trees or first_imputer(nodes, names) else clear
    check_operators(nodes, set(trees.input if trees else names), clear)
    versions = opsets(model)
    if not inputs or not model.graph.output:
        raise FormatError(f"the model has no inputs or no outputs. {EXPORT_AGAIN}")

    builder = Builder()
    scope = Scope(model.graph, Tracer(builder, options.embeddings))
    forest, table, disclosures = None, None, tuple[str, ...]()
    if trees:
        forest = _forest(trees, first, Given.read(inputs, samples), scope, versions, options)
        table, disclosures = forest.table, forest.disclosures
    if imputer := first_imputer(nodes, names):
        with located("the Imputer node"):
            (given,) = split_inputs(samples, names)
            samples, attributes = read_table(given), attributes_of(checked(imputer, versions))
            table = read_imputer(attributes, samples, column_names(given))
            samples, disclosures = table.encode(samples)[0], (IMPUTER_DISCLOSURE,)

    batched, sized_by_samples = forest is not None, False
    if trees and forest:
        # What the trees' node then reads is its own scores.
        scores = builder.adopt(forest.graph, (1, *forest.graph.outputs[0].shape), Batch(0, None))
        scope.define(trees.input[0], scores)
        scope.types[trees.input[0]] = np.dtype(np.float32)
        batches = [forest.samples]
    else:
        batches = read_samples(samples, names)
        for info, batch in zip(inputs, batches, strict=True):
            declared = declared_shape(info, batch.shape[1:])
            # Inputs of one number each may be the columns of one table.
            is_column = len(inputs) > 1 and batch.ndim == 1 and declared[1:] == (1,)
            node = Input(info.name, (1,) if is_column else batch.shape[1:])
            shape, axis = traced_shape(node, declared)
            batched |= shape != node.shape
            sized_by_samples |= None in declared[1:]
            kind = info.type.tensor_type.elem_type
            dtype = scope.types[info.name] = np.dtype(tensor_dtype_to_np_dtype(kind))
            with located(f"input {info.name!r}"):
                if info.name in clear:
                    flags = _is_flags(info.name, dtype, batch, options)
                    scope.define(info.name, scope.client.argument(node, shape, axis, dtype, flags))
                else:
                    scope.define(info.name, scope.client.as_given(node, shape, axis, batch))

    tie = VOTE_TOLERANCE if forest and forest.votes else 0.0
    endings = Endings(builder, versions[""], batched, tie, after_trees=bool(forest))
    # Overflow is reported as a RangeError where its result is stored.
    with np.errstate(all="ignore"):
        for index, proto in enumerate(nodes):
            with located(f"{proto.op_type} node {node_name(proto, index)}", sized_by_samples):
                trace_node(builder, endings, scope, proto, versions)
        for name in (info.name for info in model.graph.output):
            with located(f"output {name!r}"):
                endings.add_output(name, scope.endings.get(name) or scope.value(name))
    traced = endings.finish([x.reshape(len(x), -1) for x in batches], table, disclosures)
    if forest:
        graph = lower_softmaxes(traced.graph, traced.samples)
        return replace(traced, graph=graph, input_range=(0.0, 1.0), tolerance=tie or None)
    return scope.client.sent.complete(traced)


def _is_real(info: onnx.ValueInfoProto) -> bool:
    return info.type.tensor_type.elem_type in FLOATS


def _is_flags(name: str, dtype: np.dtype[Any], batch: Floats, options: Options) -> bool:
    """Integers are taken for flags if the samples' are, unless they are given a range by name."""
    is_stated = isinstance(options.input_range, Mapping) and name in options.input_range
    is_likely = dtype.kind in "iu" and not is_stated and np.isin(batch, (0, 1)).all()
    return dtype.kind == "b" or bool(is_likely)


def _forest(
    trees: onnx.NodeProto,
    first: Sequence[onnx.NodeProto],
    given: Given,
    scope: Scope,
    versions: dict[str, int],
    options: Options,
) -> Forest:
    """`first` are the nodes that make the trees' features of the user's columns."""
    cells = dict(given.cells)
    for index, node in enumerate(first):
        with located(f"{node.op_type} node {node_name(node, index)}"):
            attributes = attributes_of(checked(node, versions))
            operands = [cells[x] if x in cells else scope.get(x) if x else None for x in node.input]
            if cells.keys().isdisjoint(node.input):
                values = run_node(Builder(), node, attributes, operands, versions)
                for output, value in zip(node.output, values, strict=False):
                    scope.define(output, value)
            else:
                name = operator_name(node)
                cells[node.output[0]] = preprocessing.trace(name, attributes, operands)
    with located(f"the {trees.op_type} node"):
        attributes = attributes_of(checked(trees, versions))
        return read_forest(operator_name(trees), attributes, cells[trees.input[0]], given, options)
