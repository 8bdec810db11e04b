"""Softmax, and the fused operators of attention."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.graph import MINUS_INFINITY
from tenfold.compiler.ir.matrices import Shape
from tenfold.compiler.ir.tensor import Tensor, Value, batch_of
from tenfold.compiler.lowering import masks
from tenfold.errors import FormatError, UnsupportedError

from .moves import OPERATORS as MOVES
from .operands import Attributes, Operator, axis_index, check_apart, plain, transposed, view
from .products import matmul

# Before this opset, a softmax runs over all the axes from `axis` on.
_ONE_AXIS_FROM = 13


def _softmax(log: bool) -> Operator:
    def operator(builder: Builder, attributes: Attributes, x: Value) -> Value:
        merges = attributes["opset"] < _ONE_AXIS_FROM
        axis = axis_index(attributes.get("axis", 1 if merges else -1), len(x.shape))
        check_apart(x, range(axis, len(x.shape)) if merges else [axis], "runs along")
        rows = (*x.shape[:axis], math.prod(x.shape[axis:])) if merges else x.shape
        return _shaped(builder.softmax(_shaped(x, rows), axis, log=log), x.shape)

    return operator


def _shaped(x: Value, shape: Shape) -> Value:
    """For a change of shape that leaves the batch axis where it is."""
    return view(x, shape, batch.axis if (batch := batch_of(x)) else None)


def _by_heads(builder: Builder, x: Value, heads: int | None) -> Value:
    """As (batch, heads, tokens, features)."""
    check_apart(x, range(1, len(x.shape)), "attends along")
    if len(x.shape) == 4:
        return x
    if len(x.shape) != 3 or not heads or heads < 0 or x.shape[2] % heads:
        raise FormatError(f"shape {x.shape} cannot be split into {heads} heads")
    split = _shaped(x, (*x.shape[:2], heads, x.shape[2] // heads))
    return transposed(builder, split, [0, 2, 1, 3])


def _by_tokens(builder: Builder, x: Value) -> Value:
    batch, heads, tokens, features = x.shape
    return _shaped(transposed(builder, x, [0, 2, 1, 3]), (batch, tokens, heads * features))


def _shared(builder: Builder, x: Value, heads: int) -> Value:
    """Each key or value head, once for each query head of its group."""
    batch, own, *rest = x.shape
    if heads % own:
        raise FormatError(f"{heads} query heads cannot share {own} heads of keys")
    repeats = np.array([1, 1, heads // own, 1, 1])
    tiled = MOVES["Tile"](builder, {}, _shaped(x, (batch, own, 1, *rest)), repeats)
    return _shaped(tiled, (batch, heads, *rest))


def _additive(builder: Builder, mask: Value, is_boolean: bool, keys: int) -> Value:
    if isinstance(mask, Tensor) and is_boolean:
        if (kept := masks.switch(builder, mask)) is None:
            raise UnsupportedError(
                "its mask is computed from the encrypted values. Give it as an input of zeros "
                "and ones."
            )
        off, on = (np.where(state, 0.0, MINUS_INFINITY) for state in (kept.off, kept.on))
        added = kept._replace(off=off, on=on)
        mask = off if kept.flags is None else masks.tensor(builder, added, mask.shape, mask.batch)
    elif is_boolean:
        mask = np.where(plain(mask, "mask"), 0.0, MINUS_INFINITY)
    if not mask.shape or mask.shape[-1] >= keys:
        return mask
    pads = {"pads": [0, keys - mask.shape[-1]], "axes": [-1], "value": MINUS_INFINITY}
    padded: Value = MOVES["Pad"](builder, pads, mask)
    return padded


def _band(attributes: Attributes, queries: int, keys: int, past: int) -> Value:
    """What a causal mask or a sliding window adds to the scores."""
    ahead = np.arange(keys) - past - np.arange(queries)[:, None]
    left, right = (attributes.get(f"{side}_window_size", -1) for side in ("left", "right"))
    right = 0 if attributes.get("is_causal") else right
    outside = ((right >= 0) & (ahead > right)) | ((left >= 0) & (ahead < -left))
    return np.where(outside, MINUS_INFINITY, 0.0)


def _attention(
    builder: Builder,
    attributes: Attributes,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
) -> tuple[Value, ...]:
    if lengths is not None:
        raise UnsupportedError("nonpad_kv_seqlen is not supported. Export it with a mask.")
    q = _by_heads(builder, query, attributes.get("q_num_heads"))
    k, v = (_by_heads(builder, x, attributes.get("kv_num_heads")) for x in (key, value))
    if past_key is not None and past_value is not None:
        k = MOVES["Concat"](builder, {"axis": 2}, past_key, k)
        v = MOVES["Concat"](builder, {"axis": 2}, past_value, v)
    elif past_key is not None or past_value is not None:
        raise FormatError("it has past keys or past values, but not both")
    (_, heads, queries, features), keys = q.shape, k.shape[2]
    scaled = builder.multiply(q, np.asarray(attributes.get("scale", features**-0.5)))
    raw = matmul(builder, {}, scaled, transposed(builder, _shared(builder, k, heads), [0, 1, 3, 2]))
    cap = attributes.get("softcap", 0.0)
    capped = builder.activate(raw, lambda x: cap * np.tanh(x / cap)) if cap > 0 else raw
    past = 0 if past_key is None else past_key.shape[2]
    scores = builder.add(capped, _band(attributes, queries, keys, past))
    if mask is not None:
        scores = builder.add(scores, _additive(builder, mask, attributes["is_boolean"], keys))
    if scores.shape != raw.shape:
        raise FormatError(f"its mask does not fit scores of shape {raw.shape}")
    weights = builder.softmax(scores, 3)
    result = matmul(builder, {}, weights, _shared(builder, v, heads))
    shown = (raw, capped, scores, weights)[attributes.get("qk_matmul_output_mode", 0)]
    return result if len(query.shape) == 4 else _by_tokens(builder, result), k, v, shown


def _rotary(
    builder: Builder,
    attributes: Attributes,
    x: Value,
    cosines: Value,
    sines: Value,
    positions: Value | None = None,
) -> Value:
    """Turns pairs of features by angles that follow the position."""
    heads = _by_heads(builder, x, attributes.get("num_heads"))
    features = heads.shape[3]
    half = (attributes.get("rotary_embedding_dim") or features) // 2
    tables = [plain(table, "table of angles") for table in (cosines, sines)]
    if positions is not None:
        tables = [table[plain(positions, "position")] for table in tables]
    cos, sin = (table[:, None, :, :half] for table in tables)
    pairs = np.arange(2 * half)
    first, second = (
        pairs.reshape(half, 2).T if attributes.get("interleaved") else np.split(pairs, 2)
    )
    # One matrix for each position: by input and output feature.
    turns = np.tile(np.eye(features), (*cos.shape[:3], 1, 1))
    turns[..., first, first], turns[..., second, second] = cos, cos
    turns[..., first, second], turns[..., second, first] = sin, -sin
    rows = _shaped(heads, (*heads.shape[:3], 1, features))
    turned = _shaped(matmul(builder, {}, rows, turns), heads.shape)
    return turned if len(x.shape) == 4 else _by_tokens(builder, turned)


def _is_nan(_builder: Builder, _: Attributes, x: Value) -> Value:
    """An input that would make an encrypted value NaN is refused."""
    return np.broadcast_to(False, x.shape)


OPERATORS: Mapping[str, Operator] = {
    "Attention": _attention,
    "IsNaN": _is_nan,
    "LogSoftmax": _softmax(log=True),
    "RotaryEmbedding": _rotary,
    "Softmax": _softmax(log=False),
}
