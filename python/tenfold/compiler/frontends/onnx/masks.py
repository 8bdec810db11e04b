"""Nodes that compute on a mask, such as the logic that turns padding into an additive mask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import Array
from tenfold.compiler.ir.tensor import Tensor, Value, joint_shape
from tenfold.compiler.lowering import masks

# On reals these have a jump, which no polynomial has.
_LOGIC = (
    *("And", "Cast", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    *("Not", "Or", "Where", "Xor"),
)
# These need a mask only if they make scores to mask with.
_ARITHMETIC = ("Add", "Clip", "Div", "Log", "Max", "Min", "Mul", "Neg", "Sub")


def on_masks(
    builder: Builder,
    name: str,
    operands: Sequence[Any],
    types: Callable[[int], np.dtype[Any]],
    fold: Callable[[list[Any]], Sequence[Any]],
) -> Value | None:
    """The node's result, if it is elementwise and on a mask. `types` gives an operand's type, and
    `fold` computes the node on constants."""
    tensors = {i: x for i, x in enumerate(operands) if isinstance(x, Tensor)}
    if not builder.of_flags or not tensors or name not in (*_LOGIC, *_ARITHMETIC):
        return None
    if not all(x is None or isinstance(x, Tensor | np.ndarray) for x in operands):
        return None
    switches = {i: own for i, x in tensors.items() if (own := masks.switch(builder, x))}
    shape, batch = joint_shape(*(x for x in operands if x is not None))
    source = masks.joint_source(list(switches.values())) if len(switches) == len(tensors) else None
    if source is None or source[0] is None:
        return _masked_fill(builder, *operands) if name == "Where" and 0 in switches else None

    def given(state: str) -> Array:
        values = {i: getattr(own, state).astype(types(i)) for i, own in switches.items()}
        return np.asarray(fold([values.get(i, x) for i, x in enumerate(operands)])[0])

    off, on = given("off"), given("on")
    if off.dtype.kind not in "biuf" or not (np.maximum(off, on) < np.inf).all():
        return None
    is_masking = ((off <= masks.MASKING) != (on <= masks.MASKING)).any()
    is_logic = name in _LOGIC and not (name == "Cast" and off.dtype.kind == "f")
    # Large weights on some columns of flags do not make a mask.
    if not is_logic and not (is_masking and _only_masks(off, on)):
        return None
    return masks.tensor(builder, masks.Switch(*source, off, on), shape, batch)


def _only_masks(off: Array, on: Array) -> bool:
    return bool(((off == on) | (np.minimum(off, on) <= masks.MASKING)).all())


def _masked_fill(builder: Builder, condition: Tensor, a: Value, b: Value) -> Value | None:
    """Scores where a mask keeps them, and a huge negative number elsewhere."""
    other = builder.subtract(np.ones(()), condition)
    for scores, fill, kept, dropped in ((a, b, condition, other), (b, a, other, condition)):
        if not isinstance(fill, Tensor) and (fill <= masks.MASKING).all():
            assert isinstance(dropped, Tensor)
            rest = masks.filled(builder, dropped, fill.astype(np.float64))
            return builder.add(masks.where_kept(builder, scores, kept), rest)
    return None
