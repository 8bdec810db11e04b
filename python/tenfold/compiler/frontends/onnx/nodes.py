"""Traces one node of an ONNX graph: on constants, on the client, or on the server."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_attribute, np_dtype_to_tensor_dtype

from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.tensor import Tensor, Value, mixed_samples
from tenfold.errors import Error, FormatError, ShapeError, UnsupportedError

from .clear.boundary import Held
from .constants import fold
from .endings import Ending, Endings
from .file import (
    EXPORT_AGAIN,
    attributes_of,
    checked,
    operator_name,
    weights,
)
from .masks import on_masks
from .operators import OPERATORS
from .operators.operands import PROBES, Varying, insert_axis
from .scope import Scope
from .types import result_type

# These follow the batch size themselves, in the input of this index.
_TAKE_SHAPES = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1, "Resize": 3}
# The checker lets these omit an input.
_VARIADIC = ("Concat", "Max", "Mean", "Min", "Sum")
_MAX_TRIPS = 4096
_COUNT_OUTPUTS = ("BatchNormalization", "Split")


@contextmanager
def located(place: str, sized_by_samples: bool = False) -> Iterator[None]:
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
        own = scope.client.trace(node, attributes, held, run, lambda i: scope.type(node.input[i]))
        if own is not None:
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
            results = run_node(builder, node, attributes, [known[0].layout], versions)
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
        first = [(x, x.dtype) for x in (np.array(len(trips), np.int64), np.array(True))]
        for info, (value, dtype) in zip(body.input, [*first, *carried], strict=True):
            inner.define(info.name, value)
            inner.types[info.name] = dtype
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
    """As `run_node`, but exactly if the operands are masks, which takes their types."""
    run = functools.partial(run_node, builder, node, attributes, versions=versions)
    masked = on_masks(
        builder, operator_name(node), operands, lambda i: scope.type(node.input[i]), run
    )
    return run(operands) if masked is None else [masked]


def run_node(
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
            run_node(builder, node, attributes, _at(operands, probe), versions)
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
