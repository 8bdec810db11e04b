"""Convolution, and the attributes that pooling shares with it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import Shape
from tenfold.compiler.ir.tensor import Value, batch_of, check_elements, mixed_samples
from tenfold.compiler.ir.windows import Window
from tenfold.errors import FormatError

from .operands import Attributes, Operator, plain, view


def axis_values(attributes: Attributes, name: str, count: int, least: int) -> list[int]:
    values = list(attributes.get(name) or [least] * count)
    if len(values) != count or not all(least <= value < 2**31 for value in values):
        raise FormatError(f"{name} is {values}, not {count} integers from {least} to 2**31")
    return values


def padding(
    attributes: Attributes, sizes: Shape, spans: Sequence[int], strides: Sequence[int]
) -> list[tuple[int, int]]:
    mode = attributes.get("auto_pad") or b"NOTSET"
    pads = axis_values(attributes, "pads", 2 * len(sizes), 0)
    if mode != b"NOTSET" and any(pads):
        raise FormatError("it has both auto_pad and pads")
    if mode in (b"NOTSET", b"VALID"):
        return list(zip(pads[: len(sizes)], pads[len(sizes) :], strict=True))
    if mode not in (b"SAME_UPPER", b"SAME_LOWER"):
        raise FormatError(f"auto_pad {mode.decode(errors='replace')!r} is unknown")
    totals = [
        max((size - 1) // stride * stride + span - size, 0)
        for size, span, stride in zip(sizes, spans, strides, strict=True)
    ]
    befores = [(total + (mode == b"SAME_LOWER")) // 2 for total in totals]
    return [(before, total - before) for before, total in zip(befores, totals, strict=True)]


def sliding(size: int, starts: range, taps: int, dilation: int) -> Window:
    return Window(size, len(starts), taps, starts.step, dilation, starts.start)


def _conv(
    builder: Builder, attributes: Attributes, x: Value, weights: Value, bias: Value | None = None
) -> Value:
    weights = plain(weights, "kernel")
    rank, groups = len(x.shape) - 2, attributes.get("group", 1)
    if (
        rank < 1
        or weights.ndim != rank + 2
        or 0 in (weights.size, x.size)
        or x.shape[1] != weights.shape[1] * groups
        or weights.shape[0] % groups
    ):
        raise FormatError(
            f"weights of shape {weights.shape} with group={groups} do not fit shape {x.shape}"
        )
    filters, kernel, sizes = weights.shape[0], weights.shape[2:], x.shape[2:]
    if tuple(attributes.get("kernel_shape") or kernel) != kernel:
        raise FormatError(f"kernel_shape differs from the weights' {kernel}")
    if bias is not None and bias.shape != (filters,):
        raise FormatError(f"the bias has shape {bias.shape} instead of {(filters,)}")
    batch = batch_of(x)
    if batch and batch.axis != 0:
        raise mixed_samples("the convolution runs over the batch axis")

    strides = axis_values(attributes, "strides", rank, 1)
    dilations = axis_values(attributes, "dilations", rank, 1)
    spans = [(taps - 1) * step + 1 for taps, step in zip(kernel, dilations, strict=True)]
    pads = padding(attributes, sizes, spans, strides)
    origins = [
        range(-before, size + after - span + 1, stride)
        for size, span, stride, (before, after) in zip(sizes, spans, strides, pads, strict=True)
    ]
    if not all(origins):
        raise FormatError(f"a kernel that spans {tuple(spans)} does not fit shape {x.shape}")
    shape = (x.shape[0], filters, *map(len, origins))
    check_elements(shape)
    windows = list(map(sliding, sizes, origins, kernel, dilations))
    matrix = contractions.convolution(x.shape[0], groups, windows, weights)
    result = builder.linear(matrix, x, shape, batch)
    return result if bias is None else builder.add(result, view(bias, (filters, *[1] * rank), 0))


OPERATORS: Mapping[str, Operator] = {"Conv": _conv}
