"""Softmax, from exponentials, logarithms and one reciprocal.

Any shift of a row leaves its softmax as it is, and a good one keeps the sum of the exponentials in
a narrow range. No maximum is taken. A *round* at a temperature `t` shifts each row by `t *
log(sum(exp(x / t)))`, which is the nearer to the best shift the lower `t` is. The first round is
hot enough for the scores' whole range, and each leaves a range that a cooler one can take. At a
temperature of 1 the exponentials are divided by their sum.

So the result is exact, and only the last two polynomials have to be accurate. The temperatures are
chosen on the samples. The rounds are those of Cho et al. (arXiv 2410.11184), taken on the scores
instead of by squaring, so that an error in one does not reach the next.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.errors import RangeError, UnsupportedError

from ..ir import contractions
from ..ir.builder import Builder
from ..ir.graph import Affine, Dropped, Graph, MatMul, Softmax, renumbered
from ..ir.matrices import Array
from ..ir.tensor import Tensor, Value
from . import hidden_rows, norms
from .masks import MASKING, is_masking

# The logarithm of the widest ratio that one round's sums should have. A polynomial's degree grows
# as the root of that ratio, and the precision that its operand needs grows as the ratio itself.
_SPREAD = 6.6
# A reciprocal must be accurate, so its sums count as this much wider than a logarithm's.
_LAST = 2.8
_TEMPERATURES = (1, 1.25, 1.5, 1.75, 2, 2.4, 2.8, 3.4, 4, 5, 6, 8, 11, 16, 23, 32, 45, 64)
# The scores that are measured for one softmax, and the fewest samples that they come from.
_MEASURED, _FEWEST = 1 << 21, 32
# How far a round's polynomials may move the logarithm of the next sum, each.
_DRIFT = 0.15
# A masked score is kept this far below the greatest of the others, in its round's units.
_BELOW = 2.0
# Up to this many multiplications, a product around a softmax is taken elementwise. That takes a
# sixth of the rotations, but every pass then holds each multiplication as a value.
_SPELLED = 1 << 17


class _Scores(NamedTuple):
    """By sample and in the softmax's shape: the scores without their mask, and which ones count."""

    values: Floats
    kept: Array

    def hidden(self, node: Softmax) -> Array:
        """The rows of which no score counts. The softmax's axis stays, with length 1."""
        return np.asarray(~self.kept.any(1 + node.axis, keepdims=True))


class _Round(NamedTuple):
    temperature: float
    # Taken from the scores after their division by the temperature: from each row, and from each
    # masked score besides.
    shift: Array
    push: float
    # The least sum on the samples, and a typical argument of the exponential.
    least: float
    typical: float


def lower_softmaxes(graph: Graph, samples: Sequence[Floats]) -> Graph:
    """The same function, with no `Softmax` node, nor a small `MatMul` beside one."""
    softmaxes = {i: node for i, node in enumerate(graph.nodes) if isinstance(node, Softmax)}
    if not softmaxes:
        return graph
    with np.errstate(all="ignore"):
        scores = _measured(graph, softmaxes, samples)
    builder, moved = Builder(), dict[int, int]()
    for number, node in enumerate(graph.nodes):
        node = renumbered(node, moved)
        if isinstance(node, Softmax):
            builder.operator = node.label
            measured = scores.pop(number)
            hidden = measured.hidden(node)
            rounds = _rounds(measured._replace(kept=measured.kept | hidden), node)
            moved[number] = builder.node(_lowered(builder, node, rounds, bool(hidden.any())))
        elif isinstance(node, MatMul) and (order := _spelling_order(graph, number)):
            moved[number] = builder.node(_spelled(builder, node, order))
        else:
            moved[number] = builder.append(node)
    return builder.finish([replace(output, node=moved[output.node]) for output in graph.outputs])


def _spelling_order(graph: Graph, number: int) -> list[int] | None:
    """For a small product that makes scores or applies their weights: its indices, with the queries
    slowest and the keys fastest. The keys or the values then only repeat, which costs nothing."""
    node = graph.nodes[number]
    assert isinstance(node, MatMul)
    loop, left = node.bilinear, graph.nodes[node.left]
    scores = (graph.nodes[x.operand] for x in graph.nodes if isinstance(x, Softmax))
    if isinstance(left, Softmax):
        keys = len(loop.lengths) - 1
    elif any(number in own.operands for own in scores):
        keys = loop.kept - 1
    else:
        return None
    shared = loop.factors[1].indices
    order = sorted(range(len(loop.lengths)), key=lambda i: (i in shared, i == keys))
    return order if loop.uses <= _SPELLED else None


def _spelled(builder: Builder, node: MatMul, order: list[int]) -> Tensor:
    loop, factors = node.bilinear, []
    builder.operator, shape = node.label, loop.shape(order)
    for operand, factor in zip(node.operands, loop.factors, strict=True):
        x = builder.value(operand)
        if factor.transposition:
            x = builder.move(factor.transposition, x, loop.shape(factor.indices), None)
        spread = contractions.loop(loop.lengths, factor.indices, order)
        factors.append(builder.transform(spread, x, shape, None))
    total = contractions.loop(loop.lengths, order, range(loop.kept))
    return builder.transform(total, _tensor(builder.multiply(*factors)), node.shape, None)


def _parted(nodes: Sequence[object], softmax: Softmax) -> tuple[Affine, Affine]:
    """Its operand as the scores, and as a count of the masks that drop each."""
    operand = nodes[softmax.operand]
    assert isinstance(operand, Affine)
    scores, drops = [], []
    for number, matrix in operand.terms:
        if is_masking(nodes[number], matrix):
            drops.append((number, matrix.weighed(lambda own: 1.0 * (own != 0))))
        else:
            scores.append((number, matrix))
    never = operand.bias <= MASKING
    # A row that is lowered as a whole has the softmax that it had.
    rows = never.reshape(softmax.shape)
    never = (rows & ~rows.all(softmax.axis, keepdims=True)).ravel()
    return (
        replace(operand, terms=tuple(scores), bias=np.where(never, 0.0, operand.bias)),
        replace(operand, terms=tuple(drops), bias=never.astype(np.float64)),
    )


def _measured(
    graph: Graph, softmaxes: dict[int, Softmax], samples: Sequence[Floats]
) -> dict[int, _Scores]:
    total, largest = len(samples[0]), max(node.size for node in softmaxes.values())
    count = min(total, max(_MEASURED // largest, _FEWEST))
    rows = np.linspace(0, total - 1, count).astype(np.int64)
    parts = {node.operand: (i, _parted(graph.nodes, node)) for i, node in softmaxes.items()}
    wanted = {i for operand in parts for i in graph.nodes[operand].operands}
    found = {number: list[_Scores]() for number in softmaxes}
    for part in graph.parts(count):
        inputs, values = [batch[rows[part]].astype(np.float64) for batch in samples], {}
        for number, value in graph.walk(inputs):
            if number in wanted:
                values[number] = value
            if number in parts:
                own, pair = parts[number]
                scores, drops = (
                    sum((m.apply(values[i]) for i, m in x.terms), x.bias + np.zeros_like(value))
                    for x in pair
                )
                measured = _Scores(scores, drops == 0)
                found[own].append(_checked(graph, softmaxes[own], value, measured))
    return {i: _Scores(*map(np.concatenate, zip(*own, strict=True))) for i, own in found.items()}


def _checked(graph: Graph, node: Softmax, original: Floats, scores: _Scores) -> _Scores:
    values, kept = shaped = _Scores(*(part.reshape(-1, *node.shape) for part in scores))
    if not np.isfinite(values).all():
        raise RangeError(
            f"the input of {node.label!r} is NaN or infinite. Check that the samples are scaled as "
            "the model expects."
        )
    if node.log and not kept.all():
        raise UnsupportedError(
            f"{node.label!r} gives minus infinity where it is masked, which cannot be encrypted. "
            "End the model there, or use Softmax."
        )
    shares = replace(node, log=False).function(original).reshape(kept.shape)
    hidden = shaped.hidden(node)
    if hidden.any():
        hidden_rows.check(graph.nodes, node, shares, hidden)
    if shares[~kept & ~hidden].max(initial=0) > 2.0**-24:
        raise RangeError(
            f"the scores of {node.label!r} are so large that their mask does not hide them. Check "
            "that the samples are scaled as the model expects."
        )
    return shaped


def _rounds(scores: _Scores, node: Softmax) -> list[_Round]:
    axis, values, kept = 1 + node.axis, scores.values, scores.kept
    # The queries of one head share their shifts, so that few samples still give many rows.
    others = [i for i in range(1, values.ndim) if i != axis]
    pooled = (0, axis, *others[-1:])
    live = np.where(kept, values, -np.inf)
    top = live.max(axis, keepdims=True)
    below = (live - top).clip(min=-1e30).astype(np.float32)
    # By temperature, what a round takes from each row.
    shifts: dict[float, Floats] = {
        t: top + t * np.log(np.exp(below / t).sum(axis, keepdims=True)) for t in _TEMPERATURES
    }

    def spread(before: float | None, after: float) -> float:
        if before:
            # The sums are at most 1, and least for rows of equal scores, so they have no tails.
            return float(np.ptp(shifts[after] - shifts[before])) / after + _LAST * (after == 1)
        logs = shifts[after] / after
        # Fresh inputs are taken to go as far beyond the samples as the last tenth of those goes.
        ends = (own.max(pooled[1:]) for own in (logs, -logs))
        return float(np.max(sum(2 * x.max(axis=0) - np.quantile(x, 0.9, axis=0) for x in ends)))

    # By temperature: of the ways to end there, the one whose widest round is narrowest.
    ways = {t: (spread(None, t), [t]) for t in shifts}
    steps = {(a, b): spread(a, b) for a in shifts for b in shifts if b < a}
    while ways[1][0] > _SPREAD:
        longer = {
            t: min(
                [way, *((max(ways[a][0], steps[a, t]), [*ways[a][1], t]) for a in ways if a > t)]
            )
            for t, way in ways.items()
        }
        if longer == ways:
            break
        ways = longer
    rounds, before = list[_Round](), np.zeros(())
    for t in ways[1][1]:
        logs = (shifts[t] - before) / t
        shift = np.quantile(logs, [0.01, 0.99], pooled, keepdims=True).mean(axis=0)
        shift = np.full_like(shift, shift.mean()) if rounds else shift
        arguments = (values - before) / t - shift
        push = arguments[~kept].max(initial=0) - arguments[kept].max() + _BELOW
        least, typical = math.exp((logs - shift).min()), float(arguments[kept].mean())
        rounds.append(_Round(t, shift[0], max(float(push), 0.0), least, typical))
        before = shifts[t]
    return rounds


def _lowered(builder: Builder, node: Softmax, rounds: list[_Round], hides_rows: bool) -> Tensor:
    """Unless it `hides_rows`, a row with no score left has a sum of zero, which a guard refuses."""
    shape, axes = node.shape, [node.axis]
    own, drops = _parted(builder.nodes, node)
    scores: Value = builder.unfolded(replace(own, shape=shape))
    allowed = 1 - drops.bias.reshape(shape)
    kept = _kept(builder, drops, allowed)
    hidden = hidden_rows.flags(builder, _tensor(kept), node.axis) if hides_rows else None
    for this, following in zip(rounds, [*rounds[1:], None], strict=True):
        t = this.temperature
        argument = builder.add(builder.multiply(scores, np.asarray(1 / t)), -this.shift)
        shifted = argument
        if isinstance(kept, Tensor):
            pushed = builder.multiply(builder.add(kept, -np.ones(())), np.asarray(this.push))
            argument = builder.add(argument, pushed)
        if not allowed.all():
            argument = builder.add(
                builder.multiply(argument, allowed), (1 - allowed) * this.typical
            )
        error = _DRIFT * this.least / shape[node.axis]
        powers: Value = builder.exponential(_tensor(argument), error)
        powers = powers if kept is None else builder.multiply(powers, kept)
        total = norms.summed(builder, powers, axes)
        if hidden is not None:
            # The shifts centre the sums' logarithms on zero, so 1 is well within their range.
            total = builder.add(total, hidden)
        if following:
            logs = builder.activate(total, np.log, error=_DRIFT * following.temperature / t)
            scores = builder.multiply(builder.subtract(shifted, logs), np.asarray(t))
    if node.log:
        return _tensor(builder.subtract(shifted, builder.activate(total, np.log)))
    shares = builder.multiply(powers, builder.activate(total, np.reciprocal))
    if hidden is not None and (fixed := hidden_rows.shares(builder.nodes, node)).any():
        shares = builder.add(shares, builder.multiply(hidden, fixed))
    return _tensor(shares)


def _kept(builder: Builder, drops: Affine, allowed: Array) -> Value | None:
    """1 where a score counts and else 0, or None if all do."""
    kept: Value | None = None if allowed.all() else allowed
    for number, matrix in drops.terms:
        flags = builder.nodes[number]
        assert isinstance(flags, Dropped)
        dropped = builder.transform(matrix, builder.unfolded(flags), allowed.shape, None)
        own = builder.subtract(np.ones(()), dropped)
        kept = own if kept is None else builder.multiply(own, kept)
    return builder.materialise(kept) if isinstance(kept, Tensor) else kept


def _tensor(x: Value | None) -> Tensor:
    assert isinstance(x, Tensor)
    return x
