"""Rewrites the operator form of a quantised model as real operators between quantisers (QDQ)."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tenfold.errors import UnsupportedError

from ..file import operator_name

QUANTISE, DEQUANTISE, DYNAMIC = "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"
_MICROSOFT = "com.microsoft."


class Writer:
    """Collects nodes in place of others, and names what lies between them."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._names = (f"{prefix} {number}" for number in itertools.count())
        self.replaced = onnx.NodeProto()

    def op(self, kind: str, *inputs: Any, last: bool = False, **attributes: Any) -> str:
        """An input is a name or a constant. The `last` node gives the replaced one's output."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        output = self.replaced.output[0] if last else next(self._names)
        self.nodes.append(helper.make_node(kind, names, [output], self.replaced.name, **attributes))
        return str(output)

    def _constant(self, value: Any) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def real(self, x: str) -> str:
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def attributes(self, *without: str) -> dict[str, Any]:
        own = self.replaced.attribute
        return {x.name: helper.get_attribute_value(x) for x in own if x.name not in without}


def _centred(writer: Writer, x: str, zero: str) -> str:
    return writer.op("Sub", writer.real(x), writer.real(zero)) if zero else writer.real(x)


def _filters(writer: Writer, x: str, scale: str, zero: str) -> str:
    return writer.op(DEQUANTISE, x, scale, zero, axis=0)


def _conv(writer: Writer, x: Sequence[str]) -> None:
    operands = [writer.op(DEQUANTISE, *x[:3]), _filters(writer, *x[3:6])]
    if x[8]:
        operands.append(writer.op("Mul", writer.real(x[8]), writer.op("Mul", x[1], x[4])))
    writer.op(QUANTISE, writer.op("Conv", *operands, **writer.attributes()), *x[6:8], last=True)


def _gemm(writer: Writer, x: Sequence[str]) -> None:
    attributes = writer.attributes()
    weights = writer.op(DEQUANTISE, *x[3:6], axis=0 if attributes.get("transB") else 1)
    operands = [writer.op(DEQUANTISE, *x[:3]), weights]
    if x[6]:
        operands.append(writer.op("Mul", writer.real(x[6]), writer.op("Mul", x[1], x[4])))
    attributes["beta"] = attributes.get("alpha", 1.0)
    result = writer.op("Gemm", *operands, last=not x[7], **attributes)
    if x[7]:
        writer.op(QUANTISE, result, *x[7:9], last=True)


def _between(kind: str, count: int) -> Callable[[Writer, Sequence[str]], None]:
    """Each of `count` operands, and then the result, has a scale and a zero."""

    def rewrite(writer: Writer, x: Sequence[str]) -> None:
        if writer.attributes().get("channels_last"):
            raise UnsupportedError(
                f"{writer.replaced.op_type} has its channels last. Compile the model from before "
                "a runtime optimised it."
            )
        operands = [writer.op(DEQUANTISE, *x[3 * i : 3 * i + 3], axis=-1) for i in range(count)]
        result = writer.op(kind, *operands, **writer.attributes("channels_last", "opset"))
        writer.op(QUANTISE, result, *x[3 * count : 3 * count + 2], last=True)

    return rewrite


def _concat(writer: Writer, x: Sequence[str]) -> None:
    starts = range(2, len(writer.replaced.input), 3)
    parts = [writer.op(DEQUANTISE, *x[start : start + 3]) for start in starts]
    writer.op(QUANTISE, writer.op("Concat", *parts, **writer.attributes()), *x[:2], last=True)


def _integer_product(writer: Writer, x: Sequence[str]) -> None:
    writer.op("MatMul", _centred(writer, x[0], x[2]), _centred(writer, x[1], x[3]), last=True)


def _integer_conv(writer: Writer, x: Sequence[str]) -> None:
    operands = _centred(writer, x[0], x[2]), _filters(writer, x[1], _ones_like(writer, x[3]), x[3])
    writer.op("Conv", *operands, last=True, **writer.attributes())


def _ones_like(writer: Writer, zero: str) -> str:
    nought = writer.op("Mul", writer.real(zero), np.float32(0)) if zero else np.float32(0)
    return writer.op("Add", nought, np.float32(1))


_REWRITES: dict[str, Callable[[Writer, Sequence[str]], Any]] = {
    "ConvInteger": _integer_conv,
    "MatMulInteger": _integer_product,
    "QLinearConv": _conv,
    "QLinearMatMul": _between("MatMul", 2),
    _MICROSOFT + "QGemm": _gemm,
    _MICROSOFT + "QLinearConcat": _concat,
    **{f"{_MICROSOFT}QLinear{kind}": _between(kind, 2) for kind in ("Add", "Mul")},
    **{
        f"{_MICROSOFT}QLinear{kind}": _between(kind, 1)
        for kind in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
    },
    **{
        _MICROSOFT + kind: lambda writer, x, kind=kind: writer.op(
            kind, *x[:3], last=True, **writer.attributes()
        )
        for kind in (QUANTISE, DEQUANTISE)
    },
}
NAMES = {*_REWRITES, QUANTISE, DEQUANTISE, DYNAMIC}
# No operator has more inputs that may be omitted.
_PADDING = [""] * 9


def as_qdq(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    writer = Writer("dequantised")
    for node in nodes:
        writer.replaced, name = node, operator_name(node)
        if name in _REWRITES and node.output:
            _REWRITES[name](writer, [*node.input, *_PADDING])
        else:
            writer.nodes.append(node)
    return writer.nodes
