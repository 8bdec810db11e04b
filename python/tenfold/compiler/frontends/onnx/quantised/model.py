"""A quantised model as a real one, and as the function that it is judged against.

Encrypted values cannot be rounded, so the real model leaves rounding out. Saturation matters more,
since a quantiser whose range starts at zero is the model's ReLU. It is kept where it is free, after
an activation, and wherever the samples reach it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from tenfold.compiler.ir.matrices import Array
from tenfold.errors import UnsupportedError

from ..file import all_nodes, operator_name
from ..scope import Scope
from .forms import DEQUANTISE, DYNAMIC, QUANTISE, Writer, as_qdq

# Computes nodes whose inputs are all constants.
Fold = Callable[[Sequence[onnx.NodeProto], Scope], None]
# A sample must lie this many steps beyond a quantiser's range for its saturation to be kept.
_STEPS_BEYOND = 3
_UNBOUNDED_ACTIVATIONS = ("Elu", "Gelu", "HardSwish", "LeakyRelu", "Relu")


class _Grid(NamedTuple):
    """The real number of an integer `q` is `scale * (q - zero)`."""

    scale: np.float32
    zero: np.float32
    least: np.float32
    most: np.float32


class QuantisedModel:
    def __init__(self, graph: onnx.GraphProto, scope: Scope, inputs: set[str], fold: Fold) -> None:
        """`scope` is of the graph, and has none of its values yet."""
        self._outputs = [info.name for info in graph.output]
        self._scope, self._fold = scope, fold
        self._constant, self._nodes = list[onnx.NodeProto](), list[onnx.NodeProto]()
        self._varying = set(inputs)
        for node in _with_real_tables(as_qdq(graph.node), {x.name for x in graph.initializer}):
            if self._varying.isdisjoint(x for part in all_nodes([node]) for x in part.input):
                self._constant.append(node)
            else:
                self._nodes.append(node)
                self._varying.update(node.output)
        fold(self._constant, scope)
        # By the output of a quantiser: how many steps its operands went below zero, and above.
        self._reached: dict[str, tuple[float, float]] = {}
        self._makers = {name: node for node in self._nodes for name in node.output}
        # Likewise: its operand within its range, for all that dequantise it again.
        self._paired: dict[str, str] = {}
        self._exact = self._rewritten("quantised", self._rounding)

    def run(self, given: dict[str, Array]) -> list[Array]:
        """The quantised model's outputs."""
        scope = Scope(onnx.GraphProto(), self._scope.client, self._scope)
        for name, value in given.items():
            scope.define(name, value)
        self._fold(self._exact, scope)
        for node in self._nodes:
            if operator_name(node) == QUANTISE:
                grid, (low, high) = self._grid(node), self._reached.get(node.output[0], (0, 0))
                steps = np.asarray(scope.get(node.input[0])) / grid.scale
                self._reached[node.output[0]] = min(low, steps.min()), max(high, steps.max())
        return [np.asarray(scope.get(name)) for name in self._outputs]

    def real_nodes(self) -> list[onnx.NodeProto]:
        """By what `run` has seen so far."""
        nodes, needed, kept = self._rewritten("real", self._smooth), set(self._outputs), []
        for node in reversed([*self._constant, *nodes]):
            if not needed.isdisjoint(node.output):
                needed.update(x for part in all_nodes([node]) for x in part.input)
                kept.append(node)
        return kept[::-1]

    def _rewritten(
        self, prefix: str, rewrite: Callable[[Writer, onnx.NodeProto], bool]
    ) -> list[onnx.NodeProto]:
        writer = Writer(prefix)
        for node in self._nodes:
            writer.replaced = node
            if not rewrite(writer, node):
                writer.nodes.append(node)
        return writer.nodes

    def _grid(self, node: onnx.NodeProto) -> _Grid:
        names = [name for name in node.input[1:3] if name]
        given: list[Any] = [None if x in self._varying else self._scope.get(x) for x in names]
        stated = next((x.i for x in node.attribute if x.name == "output_dtype" and x.i), None)
        dtype = helper.tensor_dtype_to_np_dtype(stated or onnx.TensorProto.UINT8)
        scale, zero = (*given, np.zeros((), dtype))[:2] if given else (None, None)
        if scale is None or zero is None or scale.size != 1 or zero.dtype.kind not in "iu":
            raise UnsupportedError(
                f"{node.op_type} node {node.name!r} does not put activations on one fixed grid of "
                "8, 16 or 32 bits. Quantise them per tensor, or compile the float model."
            )
        ends = np.iinfo(zero.dtype)
        return _Grid(*map(np.float32, (scale.item(), zero.item(), ends.min, ends.max)))

    def _rounding(self, writer: Writer, node: onnx.NodeProto) -> bool:
        """Integers are held as floats, which constants are quickest in."""
        if (name := operator_name(node)) == QUANTISE:
            grid = self._grid(node)
            steps = writer.op("Round", writer.op("Div", node.input[0], grid.scale))
            _clip(writer, writer.op("Add", steps, grid.zero), grid.least, grid.most, last=True)
        return name == QUANTISE or self._dequantiser(writer, node)

    def _dequantiser(self, writer: Writer, node: onnx.NodeProto) -> bool:
        if operator_name(node) != DEQUANTISE:
            return False
        is_fixed = self._varying.isdisjoint(node.input[1:])
        scale, zero = (
            self._grid(node)[:2] if is_fixed else (node.input[1], writer.real(node.input[2]))
        )
        writer.op("Mul", writer.op("Sub", writer.real(node.input[0]), zero), scale, last=True)
        return True

    def _saturated(self, writer: Writer, node: onnx.NodeProto) -> str:
        """A quantiser's operand, within its range."""
        grid, (low, high) = self._grid(node), self._reached[node.output[0]]
        least, most = grid.least - grid.zero, grid.most - grid.zero
        maker = self._makers.get(node.input[0])
        is_free = maker is not None and maker.op_type in _UNBOUNDED_ACTIVATIONS
        if is_free or low < least - _STEPS_BEYOND or high > most + _STEPS_BEYOND:
            return _clip(writer, node.input[0], least * grid.scale, most * grid.scale)
        return str(node.input[0])

    def _smooth(self, writer: Writer, node: onnx.NodeProto) -> bool:
        name, maker = operator_name(node), self._makers.get(node.input[0])
        if name == DYNAMIC:
            # Its range is that of the values, so it only rounds.
            values = node.input[0], np.float32(1), np.float32(0)
            for output, value in zip(node.output, values, strict=True):
                writer.op("Identity", value, last=True)
                writer.nodes[-1].output[0] = output
        elif name == QUANTISE:
            grid = self._grid(node)
            steps = writer.op("Div", self._saturated(writer, node), grid.scale)
            writer.op("Add", steps, grid.zero, last=True)
        elif name == DEQUANTISE and maker and operator_name(maker) == QUANTISE:
            # Taken as a pair, they leave a last softmax to the client.
            if self._grid(maker)[:2] != self._grid(node)[:2]:
                return self._dequantiser(writer, node)
            if maker.output[0] not in self._paired:
                self._paired[maker.output[0]] = self._saturated(writer, maker)
            writer.op("Identity", self._paired[maker.output[0]], last=True)
        else:
            return self._dequantiser(writer, node)
        return True


def _clip(writer: Writer, x: str, low: Any, high: Any, last: bool = False) -> str:
    """Clip itself has had two forms."""
    return writer.op("Min", writer.op("Max", x, low), high, last=last)


def _with_real_tables(nodes: list[onnx.NodeProto], stored: set[str]) -> list[onnx.NodeProto]:
    """An embedding's rows are dequantised after they are looked up. This does the table first."""
    writer, lookups = Writer("table"), dict[str, onnx.NodeProto]()
    for node in nodes:
        writer.replaced, name = node, operator_name(node)
        if name == "Gather" and node.input[0] in stored:
            lookups[node.output[0]] = node
        if name == DEQUANTISE and node.input[0] in lookups and not node.attribute:
            lookup = lookups[node.input[0]]
            table = f"{lookup.input[0]} (dequantised)"
            while table in stored:
                table += "'"
            stored.add(table)
            writer.nodes.append(helper.make_node(name, [lookup.input[0], *node.input[1:]], [table]))
            writer.replaced = onnx.NodeProto(output=node.output, attribute=lookup.attribute)
            writer.op("Gather", table, lookup.input[1], last=True, **writer.attributes())
        else:
            writer.nodes.append(node)
    return writer.nodes
