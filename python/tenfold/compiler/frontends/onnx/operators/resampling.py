"""Operators that change the size of an image: transposed convolution, Resize and pixel shuffles.

A result that is `s` times as long has `s` *phases*, each of which is an ordinary convolution.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import Array, Shape, check_entries
from tenfold.compiler.ir.tensor import Value, batch_of, check_elements, mixed_samples
from tenfold.compiler.ir.windows import Window
from tenfold.errors import FormatError

from .convolution import axis_values
from .moves import OPERATORS as MOVES
from .operands import (
    Attributes,
    Operator,
    Varying,
    axis_index,
    check_apart,
    plain,
    transposed,
    view,
)


def _text(attributes: Attributes, name: str, default: str) -> str:
    return str(attributes.get(name, default.encode()).decode(errors="replace"))


def _transposed_padding(
    attributes: Attributes, fulls: list[int], sizes: Shape, strides: list[int]
) -> list[tuple[int, int]]:
    """What is cut from the start of each axis, and the length that is kept."""
    rank, mode = len(sizes), _text(attributes, "auto_pad", "NOTSET") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise FormatError(f"auto_pad {mode!r} is unknown")
    wanted = list(attributes.get("output_shape", ()))[-rank:]
    if not wanted and mode.startswith("SAME"):
        wanted = [
            min(n * stride, full) for n, stride, full in zip(sizes, strides, fulls, strict=True)
        ]
    if not wanted:
        pads = axis_values(attributes, "pads", 2 * rank, 0)
        return [(pads[i], full - pads[i] - pads[rank + i]) for i, full in enumerate(fulls)]
    totals = [max(full - length, 0) for full, length in zip(fulls, wanted, strict=True)]
    befores = [(total + (mode != "SAME_UPPER")) // 2 for total in totals]
    return list(zip(befores, wanted, strict=True))


def _conv_transpose(
    builder: Builder, attributes: Attributes, x: Value, weights: Value, bias: Value | None = None
) -> Value:
    kernel, rank, groups = plain(weights, "kernel"), len(x.shape) - 2, attributes.get("group", 1)
    fits = rank > 0 and kernel.ndim == rank + 2 and kernel.size and x.size and groups > 0
    if not fits or x.shape[1] != len(kernel) or len(kernel) % groups:
        raise FormatError(
            f"weights of shape {kernel.shape} with group={groups} do not fit shape {x.shape}"
        )
    (channels, filters, *taps), sizes = kernel.shape, x.shape[2:]
    if list(attributes.get("kernel_shape") or taps) != taps:
        raise FormatError(f"kernel_shape differs from the weights' {tuple(taps)}")
    if bias is not None and bias.shape != (groups * filters,):
        raise FormatError(f"the bias has shape {bias.shape} instead of {(groups * filters,)}")
    check_apart(x, range(1, rank + 2), "convolves over")
    strides, dilations = (
        axis_values(attributes, name, rank, 1) for name in ("strides", "dilations")
    )
    extras = axis_values(attributes, "output_padding", rank, 0)
    axes = list(zip(sizes, taps, strides, dilations, extras, strict=True))
    fulls = [s * (n - 1) + d * (k - 1) + 1 + extra for n, k, s, d, extra in axes]
    kept = _transposed_padding(attributes, fulls, sizes, strides)
    shape = (x.shape[0], groups * filters, *(length for _, length in kept))
    if min(shape) < 1:
        raise FormatError(f"its pads remove more than the result of shape {x.shape} holds")
    check_elements(shape)

    windows = [
        Window.same(x.shape[0]),
        Window.same(groups),
        Window.full(channels // groups, filters),
    ]
    kernel = kernel.reshape(1, 1, groups, 1, channels // groups, filters, *taps).swapaxes(4, 5)
    for (size, count, stride, dilation, _), (before, length) in zip(axes, kept, strict=True):
        # Tap `k` takes input `i` to output `stride * (i + ahead[k]) + phase[k]`.
        ahead, phase = np.divmod(dilation * np.arange(count) - before, stride)
        span, at = int(np.ptp(ahead)) + 1, 2 * len(windows)
        check_entries(kernel.size // count * span * stride)
        spread = np.zeros((span, stride, *kernel.shape[:at], *kernel.shape[at + 1 :]), kernel.dtype)
        spread[ahead.max() - ahead, phase] = np.moveaxis(kernel, at, 0)
        kernel = np.expand_dims(np.moveaxis(spread, (0, 1), (at, at + 1)), (at, at + 3))
        sliding = Window(size, -(-length // stride), span, offset=-int(ahead.max()))
        windows += [sliding, Window.full(1, stride)]
    lengths = [length for window in windows for length in (window.outputs, window.taps)]
    matrix = contractions.weighted(windows, np.broadcast_to(kernel, lengths))
    whole = [a.outputs * b.outputs for a, b in zip(windows[3::2], windows[4::2], strict=True)]
    result = builder.linear(matrix, x, (*shape[:2], *whole), batch_of(x))
    cut = {"starts": [0] * rank, "ends": shape[2:], "axes": range(2, rank + 2)}
    result = MOVES["Slice"](builder, cut, result)
    return result if bias is None else builder.add(result, view(bias, (shape[1], *[1] * rank), 0))


def along_axis(builder: Builder, x: Value, axis: int, matrix: Array) -> Value:
    """`matrix @ x` along one axis. Its zeros are not entries, so it must follow from shapes."""
    check_apart(x, [axis], "mixes values along")
    (outputs, inputs), periods = matrix.shape, math.gcd(*matrix.shape)
    phases, stride = outputs // periods, inputs // periods
    rows, columns = np.nonzero(matrix)
    offsets = columns - rows // phases * stride
    first, last = (int(offsets.min()), int(offsets.max())) if rows.size else (0, 0)
    kernel = np.zeros((periods, last - first + 1, phases, 1))
    kernel[rows // phases, offsets - first, rows % phases, 0] = matrix[rows, columns]
    own = Window(inputs, periods, last - first + 1, stride * (periods > 1), offset=first)
    windows = contractions.along(x.shape, axis, own)
    windows.insert(axis + 1, Window.full(1, phases))
    # Weights that are alike along an axis are stored once.
    for index in range(3):
        if (kernel == (single := kernel.take([0], index))).all():
            kernel = single
    kernel = kernel.reshape(kernel.shape + (1, 1) * (len(x.shape) - axis - 1))
    lengths = [length for window in windows for length in (window.outputs, window.taps)]
    shape = (*x.shape[:axis], outputs, *x.shape[axis + 1 :])
    contraction = contractions.weighted(windows, np.broadcast_to(kernel, lengths))
    return builder.linear(contraction, x, shape, batch_of(x))


def _sources(mode: str, size: int, length: int, scale: float, region: Array) -> Array:
    """Where along the input each output lies."""
    at = np.arange(length, dtype=np.float64)
    centres, share = (at + 0.5) / scale - 0.5, at / (length - 1) if length > 1 else at
    ways = {
        "align_corners": at * (size - 1) / max(length - 1, 1),
        "asymmetric": at / scale,
        "half_pixel": centres,
        "half_pixel_symmetric": centres + size / 2 * (1 - length / (scale * size)),
        "pytorch_half_pixel": centres * (length > 1),
        "tf_crop_and_resize": (size - 1)
        * (region[0] + (region[1] - region[0]) * (share if length > 1 else at + 0.5)),
        "tf_half_pixel_for_nn": centres + 0.5,
    }
    if mode not in ways:
        raise FormatError(f"coordinate_transformation_mode {mode!r} is unknown")
    # A scale is a float32, whose rounding must not decide a tie.
    halves = np.round(2 * ways[mode]) / 2
    is_tie = np.abs(ways[mode] - halves) < 1e-6 * (1 + np.abs(halves))
    return np.asarray(np.where(is_tie, halves, ways[mode]))


_NEAREST: Mapping[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
}


def _interpolation(attributes: Attributes, sources: Array, size: int, scale: float) -> Array:
    mode, rounding = _text(attributes, "mode", "nearest"), _text(attributes, "nearest_mode", "")
    check_entries(len(sources) * (size + 8))
    if mode == "nearest" and (nearest := _NEAREST.get(rounding or "round_prefer_floor")):
        return np.asarray(nearest(sources).clip(0, size - 1)[:, None] == np.arange(size), float)
    if mode not in ("linear", "bilinear", "cubic"):
        raise FormatError(f"mode {mode!r} with nearest_mode {rounding!r} is unknown")
    narrowing = min(scale, 1.0) if attributes.get("antialias") else 1.0
    reach = math.ceil((2 if mode == "cubic" else 1) / narrowing)
    check_entries(len(sources) * 2 * reach)
    places = np.floor(sources).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    d = np.abs(places - sources[:, None]) * narrowing
    weights = np.maximum(1 - d, 0)
    if mode == "cubic":
        a = attributes.get("cubic_coeff_a", -0.75)
        outer = a * (d - 1) * (d - 2) ** 2 * (d < 2)
        weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, outer)
    if attributes.get("exclude_outside"):
        weights *= (places >= 0) & (places < size)
    totals, matrix = weights.sum(axis=1, keepdims=True), np.zeros((len(sources), size))
    rows = np.arange(len(sources))[:, None]
    np.add.at(matrix, (rows, places.clip(0, size - 1)), weights / np.where(totals, totals, 1))
    return matrix


def _targets(
    attributes: Attributes, lengths: list[int], scales: Array, sizes: Array
) -> tuple[list[int], list[float]]:
    """The new length of each resized axis, and its scale."""
    given = sizes if sizes.size else scales
    if given.shape != (len(lengths),) or not (given > 0).all() or not np.isfinite(given).all():
        raise FormatError(f"it does not have a positive scale or size for each of {lengths}")
    if not sizes.size:
        # Runtimes take this product in float32.
        products = np.array(lengths, np.float32) * scales.astype(np.float32)
        return [int(product) for product in products], scales.tolist()
    ratios, policy = sizes / lengths, _text(attributes, "keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return sizes.tolist(), ratios.tolist()
    if policy not in ("not_larger", "not_smaller"):
        raise FormatError(f"keep_aspect_ratio_policy {policy!r} is unknown")
    ratio = float(ratios.min() if policy == "not_larger" else ratios.max())
    return [int(ratio * length + 0.5) for length in lengths], [ratio] * len(lengths)


def _resize(builder: Builder, attributes: Attributes, x: Value, *given: Any) -> Value:
    if given[2:] and isinstance(wanted := given[2], Varying):
        if (batch := batch_of(x)) is None or batch.axis != wanted.batch_axis():
            raise mixed_samples("a size follows their number")
        given = (*given[:2], wanted.values[0])
    if len(given) < 2:
        # Upsample, or Resize before opset 11.
        scales = (
            plain(given[0], "scale") if given and given[0] is not None else attributes["scales"]
        )
        old = {"coordinate_transformation_mode": b"asymmetric", "is_old": True}
        return _resize(builder, {**attributes, **old}, x, None, np.asarray(scales))
    region, scales, sizes = (
        np.zeros(0) if part is None else plain(part, "size") for part in (*given, None)[:3]
    )
    axes = [axis_index(axis, len(x.shape)) for axis in attributes.get("axes", range(len(x.shape)))]
    if (batch := batch_of(x)) and batch.size and sizes.size and batch.axis in axes:
        sizes = sizes // np.where(np.equal(axes, batch.axis), batch.size, 1)
    lengths, factors = _targets(attributes, [x.shape[axis] for axis in axes], scales, sizes)
    check_elements(tuple(lengths))
    mode = _text(attributes, "coordinate_transformation_mode", "half_pixel")
    is_cropped = mode == "tf_crop_and_resize" and region.size
    regions = region.reshape(2, len(axes)).T if is_cropped else [np.array([0, 1])] * len(axes)
    outside = np.zeros([1] * len(x.shape), bool)
    for axis, length, scale, own in zip(axes, lengths, factors, regions, strict=True):
        size = x.shape[axis]
        if length == size and scale == 1 and own.tolist() == [0, 1]:
            continue
        if attributes.get("is_old"):
            attributes = {**attributes, "nearest_mode": b"ceil" if scale < 1 else b"floor"}
        sources = _sources(mode, size, length, scale, own)
        matrix = _interpolation(attributes, sources, size, scale)
        if is_cropped:
            beyond = (sources < 0) | (sources > size - 1)
            outside = outside | beyond.reshape(-1, *[1] * (len(x.shape) - 1 - axis))
        x = along_axis(builder, x, axis, matrix)
    if not outside.any():
        return x
    fill = outside * attributes.get("extrapolation_value", 0.0)
    return builder.add(builder.multiply(x, ~outside), fill)


def _shuffled(builder: Builder, x: Value, split: Shape, order: list[int], shape: Shape) -> Value:
    check_apart(x, range(1, 4), "rearranges")
    if math.prod(split) != x.size or min(split) < 1:
        raise FormatError(f"its blocksize does not fit shape {x.shape}")
    return view(transposed(builder, view(x, split, 0), order), shape, 0)


def _is_by_channel(attributes: Attributes) -> bool:
    if (mode := _text(attributes, "mode", "DCR")) not in ("CRD", "DCR"):
        raise FormatError(f"mode {mode!r} is unknown")
    return mode == "CRD"


def _depth_to_space(builder: Builder, attributes: Attributes, x: Value) -> Value:
    (images, depth, height, width), block = x.shape, attributes["blocksize"]
    channels = depth // block**2
    split, order = (block, block, channels), [0, 3, 4, 1, 5, 2]
    if _is_by_channel(attributes):
        split, order = (channels, block, block), [0, 1, 4, 2, 5, 3]
    shape = (images, channels, height * block, width * block)
    return _shuffled(builder, x, (images, *split, height, width), order, shape)


def _space_to_depth(builder: Builder, attributes: Attributes, x: Value) -> Value:
    (images, channels, height, width), block = x.shape, attributes["blocksize"]
    split = (images, channels, height // block, block, width // block, block)
    order = [0, 1, 3, 5, 2, 4] if _is_by_channel(attributes) else [0, 3, 5, 1, 2, 4]
    return _shuffled(builder, x, split, order, (images, channels * block**2, split[2], split[4]))


OPERATORS: Mapping[str, Operator] = {
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": _depth_to_space,
    "Resize": _resize,
    "SpaceToDepth": _space_to_depth,
    "Upsample": _resize,
}
