"""Traces an ONNX model for one sample, into a graph and the client's last steps."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_attribute, np_dtype_to_tensor_dtype, tensor_dtype_to_np_dtype

from tenfold._util.conversion import Floats, split_inputs
from tenfold._util.frames import column_names
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.graph import Input
from tenfold.compiler.ir.matrices import Array
from tenfold.compiler.ir.tensor import Batch, Tensor, Value, mixed_samples
from tenfold.compiler.ir.traced import Original, Traced
from tenfold.compiler.lowering.softmax import lower_softmaxes
from tenfold.compiler.lowering.tables.trees import VOTE_TOLERANCE
from tenfold.compiler.options import DEFAULTS, Options
from tenfold.errors import Error, FormatError, ShapeError, UnsupportedError
from tenfold.model.steps import Interface

from ..samples import read_samples, spread
from . import preprocessing
from .clear.boundary import Held
from .clear.tracer import Tracer
from .columns import Given
from .constants import fold
from .endings import Ending, Endings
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
    weights,
)
from .inputs import as_declared, declared_shape, traced_shape
from .masks import on_masks
from .operators import OPERATORS
from .operators.arithmetic import FLOATS
from .operators.operands import PROBES, Varying, insert_axis
from .quantised.forms import NAMES as QUANTISED
from .quantised.model import QuantisedModel
from .scope import Scope
from .support import check_operators, index_sources
from .tables import IMPUTER_DISCLOSURE, first_imputer, read_imputer, read_table, simplified
from .trees import CLASSIFIER, REGRESSOR, Forest, read_forest
from .types import result_type

# These follow the batch size themselves, in the input of this index.
_TAKE_SHAPES = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Resize": 3}
# The checker lets these omit an input.
_VARIADIC = ("Concat", "Max", "Mean", "Min", "Sum")
# So many samples go through a quantised model, one by one. A large model takes fewer.
_JUDGED, _JUDGING_WORK = (16, 256), 1 << 28
_MAX_TRIPS = 4096
_COUNT_OUTPUTS = ("BatchNormalization", "Split")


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
            with _located(f"{node.op_type} node {node_name(node, index)}"):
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
        with _located("the Imputer node"):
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
            with _located(f"input {info.name!r}"):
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
            with _located(f"{proto.op_type} node {node_name(proto, index)}", sized_by_samples):
                trace_node(builder, endings, scope, proto, versions)
        for name in (info.name for info in model.graph.output):
            with _located(f"output {name!r}"):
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
        with _located(f"{node.op_type} node {node_name(node, index)}"):
            attributes = attributes_of(checked(node, versions))
            operands = [cells[x] if x in cells else scope.get(x) if x else None for x in node.input]
            if cells.keys().isdisjoint(node.input):
                values = _run(Builder(), node, attributes, operands, versions)
                for output, value in zip(node.output, values, strict=False):
                    scope.define(output, value)
            else:
                name = operator_name(node)
                cells[node.output[0]] = preprocessing.trace(name, attributes, operands)
    with _located(f"the {trees.op_type} node"):
        attributes = attributes_of(checked(trees, versions))
        return read_forest(operator_name(trees), attributes, cells[trees.input[0]], given, options)


@contextmanager
def _located(place: str, sized_by_samples: bool = False) -> Iterator[None]:
    """Names the place in any error, and adds the fix to an inconsistency."""
    try:
        try:
            yield
        except Error:
            raise
        # NumPy decides whether shapes, axes and indices are valid.
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise FormatError(str(error).rstrip(".")) from error
    except FormatError as error:
        if sized_by_samples:
            fix = "The model takes some sizes from the samples: check their shape, then the model."
            raise ShapeError(f"{place}: {error}. {fix}") from None
        raise FormatError(f"{place}: {error}. {EXPORT_AGAIN}") from None
    except Error as error:
        raise type(error)(f"{place}: {error}") from None


def trace_node(
    builder: Builder, endings: Endings, scope: Scope, node: onnx.NodeProto, versions: dict[str, int]
) -> None:
    name, attributes = operator_name(node), attributes_of(node)
    builder.operator = node.op_type
    results: Sequence[Any] = ()
    last: Sequence[Ending] = ()
    if name == "If":
        branch = attributes[
            "then_branch" if _condition(scope.operand(node.input[0])) else "else_branch"
        ]
        if not isinstance(branch, onnx.GraphProto):
            raise FormatError("a branch is not a graph")
        inner = Scope(branch, scope.client, scope)
        for proto in branch.node:
            trace_node(builder, endings, inner, proto, versions)
        results = [_result(inner, info.name) for info in branch.output]
        pairs = zip(node.output, branch.output, strict=False)
        scope.types |= {output: inner.type(info.name) for output, info in pairs}
    elif name == "Loop":
        results = _unrolled(builder, endings, scope, node, attributes["body"], versions)
    elif any(isinstance(value, onnx.GraphProto) for value in attributes.values()):
        raise UnsupportedError(
            f"{name} is not supported. Export the model with its loops unrolled."
        )
    else:
        node = checked(node, versions)
        if name in _VARIADIC and not all(node.input):
            raise FormatError("an input is omitted")
        if name == "CastLike":
            name, attributes["to"] = "Cast", np_dtype_to_tensor_dtype(scope.type(node.input[1]))
            node.op_type = name
            node.attribute.append(make_attribute("to", attributes["to"]))
            del node.input[1]
        if name in _COUNT_OUTPUTS:
            attributes["output_count"] = len(node.output)
        if name.endswith("Softmax"):
            attributes["opset"] = versions[""]
        if name == "Attention":
            attributes["is_boolean"] = any(x and scope.type(x).kind == "b" for x in node.input[3:4])
        held = [scope.endings.get(x) or scope.held(x) if x else None for x in node.input]
        run = functools.partial(_run_in, scope, builder, node, attributes, versions)
        if (own := scope.client.trace(node, attributes, held, run)) is not None:
            for output, value in zip(node.output, own, strict=False):
                scope.define(output, value)
                scope.types |= {output: scope.type(node.input[0])}
            return
        known = [scope.endings.get(x) or scope.get(x) if x else None for x in node.input]
        on_server = name in OPERATORS and all(scope.get(x) is not None for x in node.input if x)
        try:
            last = endings.extend(name, attributes, known)
        except UnsupportedError:
            # A sigmoid is tried as a last step even in the middle of a network.
            if not on_server:
                raise
        if name in ("Shape", "Size") and isinstance(known[0], Ending):
            results = _run(builder, node, attributes, [known[0].layout], versions)
        elif on_server or not last:
            operands = [scope.operand(x) if x else None for x in node.input]
            results = run(operands)
        if last or any(isinstance(x, Tensor) for x in results):
            types = [scope.type(x) for x in node.input if x]
            scope.types |= dict.fromkeys(
                node.output, result_type(name, attributes, types, bool(last))
            )
    for output, value, ending in itertools.zip_longest(node.output, results, last):
        if output and ending and not ending.steps:
            # Raw scores are still the server's to compute with.
            scope.define(output, replace(ending.layout, expression=ending.scores.expression))
        elif output:
            scope.define(output, value)
            scope.endings |= {output: ending} if ending else {}


def _result(scope: Scope, name: str) -> Value | Varying | Held:
    value = scope.held(name)
    return scope.operand(name) if value is None else value


def _unrolled(
    builder: Builder,
    endings: Endings,
    scope: Scope,
    node: onnx.NodeProto,
    body: onnx.GraphProto,
    versions: dict[str, int],
) -> list[Any]:
    """A Loop's last carried values, and then its other results, stacked."""
    count, condition = (_fixed(scope, name) for name in node.input[:2])
    carried = [(_result(scope, name), scope.type(name)) for name in node.input[2:]]
    goes_on, trips = condition is None or bool(condition), list[list[tuple[Any, Any]]]()
    while goes_on and (count is None or len(trips) < count):
        if len(trips) == _MAX_TRIPS:
            raise UnsupportedError(f"it runs over {_MAX_TRIPS:,} times. Use shorter sequences.")
        inner = Scope(body, scope.client, scope)
        first = [(np.array(len(trips), np.int64), np.int64), (np.array(True), bool)]
        for info, (value, dtype) in zip(body.input, [*first, *carried], strict=True):
            inner.define(info.name, value)
            inner.types[info.name] = np.dtype(dtype)
        for proto in body.node:
            trace_node(builder, endings, inner, proto, versions)
        goes_on = condition is None or bool(_fixed(inner, body.output[0].name))
        made = [(_result(inner, info.name), inner.type(info.name)) for info in body.output[1:]]
        carried = made[: len(carried)]
        trips.append(made[len(carried) :])
    if not trips and len(node.output) > len(carried):
        raise UnsupportedError("it never runs, so its results are empty. Remove it.")
    for column in zip(*trips, strict=True):
        parts = [scope.client.send(value) for value, _ in column]
        if any(isinstance(x, Varying) for x in parts):
            raise mixed_samples("a result of the loop depends on their number")
        stacked = OPERATORS["Concat"](builder, {"axis": 0}, *(insert_axis(x, 0) for x in parts))
        carried.append((stacked, column[0][1]))
    scope.types |= {output: dtype for output, (_, dtype) in zip(node.output, carried, strict=False)}
    return [value for value, _ in carried]


def _fixed(scope: Scope, name: str) -> Any:
    """A Loop's count or condition, if it has one."""
    value = scope.value(name) if name else np.array(None)
    if isinstance(value, Tensor):
        raise UnsupportedError("how often it runs depends on an input. Fix that number.")
    return value.item()


def _condition(value: Value | Varying) -> bool:
    if isinstance(value, Varying):
        # Exporters branch on whether an axis has length 1, and the batch axis is never dropped.
        return bool(value.values[-1].item())
    if isinstance(value, Tensor):
        raise UnsupportedError("the condition depends on an encrypted input. Use Where instead.")
    return bool(value.item())


def _run_in(
    scope: Scope,
    builder: Builder,
    node: onnx.NodeProto,
    attributes: dict[str, Any],
    versions: dict[str, int],
    operands: list[Any],
) -> Sequence[Value | Varying]:
    """As `_run`, but exactly if the operands are masks, which takes their types."""
    run = functools.partial(_run, builder, node, attributes, versions=versions)
    masked = on_masks(
        builder, operator_name(node), operands, lambda i: scope.type(node.input[i]), run
    )
    return run(operands) if masked is None else [masked]


def _run(
    builder: Builder,
    node: onnx.NodeProto,
    attributes: dict[str, Any],
    operands: list[Any],
    versions: dict[str, int],
) -> Sequence[Value | Varying]:
    name = operator_name(node)
    encrypted = any(isinstance(x, Tensor) for x in operands)
    if any(isinstance(x, Varying) and i != _TAKE_SHAPES.get(name) for i, x in enumerate(operands)):
        if encrypted:
            raise mixed_samples("an operand depends on their number")
        runs = [
            _run(builder, node, attributes, _at(operands, probe), versions)
            for probe in range(len(PROBES))
        ]
        return [_constant_if_equal(Varying(values)) for values in zip(*runs, strict=True)]
    if not encrypted:
        result = fold(node, attributes, operands, versions)
    elif name in OPERATORS:
        wide = (
            weights(x, f"tensor {source!r}") if isinstance(x, np.ndarray) else x
            for source, x in zip(node.input, operands, strict=True)
        )
        result = OPERATORS[name](builder, attributes, *wide)
    else:
        raise UnsupportedError(f"{name} cannot take an encrypted operand here. Remove it.")
    return [_constant_if_equal(x) for x in (result if isinstance(result, tuple) else (result,))]


def _at(operands: list[Any], probe: int) -> list[Any]:
    return [x.values[probe] if isinstance(x, Varying) else x for x in operands]


def _constant_if_equal(result: Value | Varying) -> Value | Varying:
    if isinstance(result, Varying):
        first, *others = result.values
        return first if all(np.array_equal(first, other) for other in others) else result
    return result
