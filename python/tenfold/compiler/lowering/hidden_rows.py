"""Rows of a softmax in which every score is masked, as the padding's own rows may be.

A mask that replaces the scores, or swallows them, gives such a row shares that depend on no input.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.errors import UnsupportedError

from ..ir.builder import Builder
from ..ir.graph import MINUS_INFINITY, Affine, Dropped, Node, Softmax
from ..ir.matrices import Array
from ..ir.tensor import Tensor, Value
from .masks import MASKING


def shares(nodes: Sequence[Node], node: Softmax) -> Floats:
    """Equal for the scores that are lowered least. Under minus infinity they are zero, which is
    what PyTorch's and ONNX's attention make of such a row."""
    offsets = _offsets(nodes, node)
    top = offsets.max(node.axis, keepdims=True)
    return np.asarray(node.function(offsets.ravel()).reshape(node.shape) * (top > MINUS_INFINITY))


def check(nodes: Sequence[Node], node: Softmax, measured: Floats, hidden: Array) -> None:
    """Refuses masks under which such a row's shares depend on the input after all."""
    fixed = node.function(_offsets(nodes, node).ravel()).reshape(node.shape)
    if not (np.abs(measured - fixed) * hidden <= 2.0**-24).all():
        raise UnsupportedError(
            f"in one of the samples, a mask leaves a row of {node.label!r} nothing to attend to, "
            "and what that row gives still depends on the input. Mask once, with `masked_fill` or "
            "the least float; or mask only the keys, and under a causal mask pad on the right."
        )


def flags(builder: Builder, kept: Tensor, axis: int) -> Value:
    """1 for a row of which nothing is kept, and else 0. The axis stays, with length 1."""
    dropped = builder.subtract(np.ones(()), kept)
    while (length := dropped.shape[axis]) > 1:
        assert isinstance(dropped, Tensor)
        places, half = np.arange(dropped.size).reshape(dropped.shape), (length + 1) // 2
        # The halves of an odd row share its middle flag, which is its own square.
        ends = (places.take(start + np.arange(half), axis) for start in (0, length - half))
        dropped = builder.multiply(*(builder.gather(dropped, own, None) for own in ends))
    return dropped


def _offsets(nodes: Sequence[Node], node: Softmax) -> Floats:
    """What each score gets from its mask when that drops it, or NaN if it has several masks."""
    operand = nodes[node.operand]
    assert isinstance(operand, Affine)
    parts = [operand.bias * (operand.bias <= MASKING)]
    for number, matrix in operand.terms:
        if isinstance(mask := nodes[number], Dropped):
            varying = sum(own.apply(np.ones(nodes[i].size), np.abs) for i, own in mask.terms)
            parts.append(matrix.apply(np.where(varying, 1.0, mask.bias)))
    return np.where(np.count_nonzero(parts, 0) > 1, np.nan, np.sum(parts, 0)).reshape(node.shape)
