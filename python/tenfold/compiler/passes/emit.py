"""The last pass: writes the compiler's decisions as a program for the Rust core."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tenfold import _native

from ..ir.graph import Affine, Combination, Polynomial
from ..ir.matrices import Shape
from ..ir.series import Fourier
from ..lowering.biases import Bias, tiled
from ..lowering.layouts.digits import Layout
from ..lowering.packing import Packed
from ..lowering.pairing import UNPAIRED, Pairing
from ..options import LARGEST
from .chain import Chain
from .ranges import Ranges
from .replies import ReplyRing
from .schedule import Action, Schedule


class Public(NamedTuple):
    """What a program carries beside its arithmetic."""

    interface: str
    notes: str
    encrypted_weights: bool
    # By output, how far from the original model it may be. Empty if that is not known.
    errors: Sequence[float] = ()
    # How many ciphertexts' decryptions a key may share.
    shares: int = 0


def emit(
    packed: Packed,
    order: Schedule,
    ranges: Ranges,
    chain: Chain,
    public: Public,
    pairing: Pairing = UNPAIRED,
    replies: ReplyRing | None = None,
) -> _native.Program:
    # By task, the number of its value. Pieces are made within their product's step, and have none.
    is_value = [task.action is not Action.SPREAD for task in order.tasks]
    values = list(accumulate(is_value, initial=0))
    inputs = [
        _native.ProgramInput(
            name=node.name,
            shape=node.shape,
            low=low.tolist(),
            high=high.tolist(),
            packing=packing.tolist(),
            scale=scale,
            paired=index in pairing.inputs,
            projected=pairing.kept(packed, index),
            limbs=_input_limbs(order, chain, index),
        )
        for index, (node, (low, high), packing, scale) in enumerate(
            zip(packed.original.inputs, ranges.inputs, packed.packings, chain.scales, strict=False)
        )
    ]
    errors = list(public.errors) or [0.0] * len(order.outputs)
    outputs = [
        _native.ProgramOutput(
            name=output.name,
            shape=output.shape,
            value=values[task],
            limbs=chain.base,
            bound=ranges.bounds[output.node],
            tolerance=tolerance,
            error=error,
            paired=index in pairing.outputs,
            reply_scale=replies.scales[index] if replies else 0.0,
        )
        for index, (output, task, tolerance, error) in enumerate(
            zip(packed.graph.outputs, order.outputs, ranges.tolerances, errors, strict=True)
        )
    ]
    header = SimpleNamespace(
        degree=packed.degree,
        primes=chain.primes,
        special_primes=chain.special,
        digit_width=chain.width,
        reply_ring=replies,
        group_size=packed.group_size,
        bootstrapping=chain.bootstrapping,
        inputs=inputs,
        outputs=outputs,
        guards=[values[task] for task in order.guards],
        # A bootstrap spreads one sample's out-of-range value over the others.
        guard_per_sample=packed.group_size > 1 and chain.bootstrapping is None,
        **public._asdict(),
    )
    numbers = [number for number in range(len(inputs), len(order.tasks)) if is_value[number]]
    steps = [_step(packed, order, ranges, chain, values, number) for number in numbers]
    return _native.Program(header, steps)


def _input_limbs(order: Schedule, chain: Chain, index: int) -> int:
    """The most that any task reads of this input, or 0 if that is the whole chain."""
    read = (
        own for task, own in zip(order.tasks, chain.limbs, strict=True) if index in task.operands
    )
    return max(chain.base, *read, 0) % len(chain.primes)


def _step(
    packed: Packed, order: Schedule, ranges: Ranges, chain: Chain, values: list[int], number: int
) -> _native.Step:
    task = order.tasks[number]
    operands = [values[operand] for operand in task.operands]
    node, layout = packed.graph.nodes[task.node], packed.layouts[task.node]
    limbs, drop, scale = chain.limbs[number], chain.drops[number], chain.scales[number]
    label = f"{node.label} in a bootstrap" if isinstance(node, Fourier) else "bootstrap"
    if task.action is Action.BOOTSTRAP:
        return _native.Step.bootstrap(label, task.constant, limbs, operands[0], layout.size)
    first = order.tasks[task.operands[0]].action
    if task.action is Action.DIFFERENCE:
        terms = list(zip(operands, task.weights, strict=True))
        return _native.Step.combine(label, LARGEST, limbs, terms, [], 0, scale)
    if first is Action.DIFFERENCE:
        return _native.Step.product(label, LARGEST, limbs, *operands)
    if task.action is Action.FOURIER:
        term = operands[0], _native.FourierSeries(task.weights)
        offsets: Bias = []
        if number == order.last[task.node]:
            at_zero = task.constant + sum(task.weights[::2])
            offsets = _constant(task.constant, at_zero, node.shape, layout)
        return _native.Step.fourier(label, LARGEST, limbs, term, offsets, drop, scale)
    # The range of a guarded value is checked, and bounds all that is made of it.
    bound = LARGEST if isinstance(node, Polynomial) else ranges.bounds[task.node]
    if isinstance(node, Affine) and task.action is Action.AFFINE:
        matrices = list(zip(operands, packed.plans[task.node], strict=True))
        return _native.Step.affine(
            node.label, bound, limbs, matrices, packed.biases[task.node], drop, scale
        )
    if task.action is Action.MOVE:
        matrices = list(zip(operands, packed.moves[task.node], strict=True))
        offsets = packed.biases[task.node]
        return _native.Step.affine(node.label, bound, limbs, matrices, offsets, 0, scale)
    if task.action is Action.COMBINE:
        terms = list(zip(operands, task.weights, strict=True))
        bias: Bias = [task.constant] if task.constant else []
        if (
            isinstance(node, Polynomial)
            and number == order.last[task.node]
            and node.size < layout.period * layout.ciphertexts
        ):
            at_zero = float(node.function(np.zeros(1))[0])
            bias = _constant(task.constant, at_zero, node.shape, layout)
        elif isinstance(node, Combination):
            bias = packed.biases[task.node]
        return _native.Step.combine(node.label, bound, limbs, terms, bias, drop, scale)
    if first is Action.SPREAD:
        factors = [
            (values[order.tasks[i].operands[0]], chain.limbs[i], chain.drops[i], chain.scales[i])
            for i in task.operands
        ]
        return _native.Step.bilinear(node.label, bound, limbs, factors, packed.products[task.node])
    return _native.Step.product(node.label, bound, limbs, *operands)


def _constant(constant: float, at_zero: float, shape: Shape, layout: Layout) -> Bias:
    """The constant of a series. Gaps must stay zero, so its value at zero is subtracted there."""
    return tiled(np.full(math.prod(shape), constant), shape, layout, rest=constant - at_zero)
