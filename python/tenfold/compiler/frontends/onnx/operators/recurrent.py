"""LSTM, GRU and RNN, unrolled.

Activations are what a step costs. So both directions advance together, and gates whose functions
are sigmoid or tanh share one activation, since `sigmoid(x) = (1 + tanh(x / 2)) / 2`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.matrices import Array, Shape
from tenfold.compiler.ir.tensor import Batch, Tensor, Value, batch_of, mixed_samples
from tenfold.errors import FormatError, UnsupportedError

from .activations import OPERATORS as ACTIVATIONS
from .moves import OPERATORS as MOVES
from .moves import for_one_sample
from .operands import Attributes, Operator, plain, transposed, view
from .products import matmul

MAX_STEPS = 1024
# By direction, whether each of its passes runs backwards.
_BACKWARDS = {b"forward": [False], b"reverse": [True], b"bidirectional": [False, True]}
# Each is `gain * tanh(slope * x) + shift`, for this slope, gain and shift.
_AS_TANH = {"sigmoid": (0.5, 0.5, 0.5), "tanh": (1.0, 1.0, 0.0)}
# The attributes that each of the other functions takes.
_PARAMETERS = {
    **dict.fromkeys(("relu", "softplus", "softsign"), ()),
    **dict.fromkeys(("elu", "leakyrelu"), ("alpha",)),
    **dict.fromkeys(("affine", "hardsigmoid", "scaledtanh"), ("alpha", "beta")),
}
_BY_NAME = {name.lower(): operator for name, operator in ACTIVATIONS.items()}
_ONE = np.ones(())


class _Function(NamedTuple):
    name: str
    parameters: dict[str, float]


def _functions(attributes: Attributes, defaults: Sequence[str], passes: int) -> list[_Function]:
    """For one pass after the other."""
    given = [name.decode(errors="replace") for name in attributes.get("activations", ())]
    names = [name.lower() for name in given] or list(defaults) * passes
    # An RNN's default names two, whatever its direction.
    if len(names) < len(defaults) * passes or len(names) > 2 * len(defaults):
        raise FormatError(f"it has {len(names)} activations instead of {len(defaults) * passes}")
    values = {key: iter(attributes.get(f"activation_{key}", ())) for key in ("alpha", "beta")}
    functions = []
    for name in names:
        if name not in (*_AS_TANH, *_PARAMETERS):
            raise UnsupportedError(f"the activation {name!r} is not supported. Use Tanh or Relu.")
        own = {key: next(values[key], None) for key in _PARAMETERS.get(name, ())}
        if None in own.values():
            raise FormatError(f"the activation {name!r} lacks its alpha or beta")
        functions.append(_Function(name, own))  # type: ignore[arg-type]
    return functions


class _Cell:
    """What the three share. Values are (passes, rows, features), and have no batch."""

    def __init__(
        self,
        builder: Builder,
        attributes: Attributes,
        defaults: Sequence[str],
        gates: int,
        shape: Shape,
        parameters: Sequence[Value | None],
    ) -> None:
        self.builder, self._clip = builder, attributes.get("clip")
        self.backwards = _BACKWARDS.get(attributes.get("direction", b"forward"), [])
        given, state, bias = (x if x is None else plain(x, "weight") for x in parameters)
        assert given is not None
        assert state is not None
        passes, self.size = len(self.backwards), state.shape[-1]
        width = gates * self.size
        bias = np.zeros((passes, 2 * width)) if bias is None else bias
        wanted = (passes, width, shape[2]), (passes, width, self.size), (passes, 2 * width)
        if (given.shape, state.shape, bias.shape) != wanted or not width:
            raise FormatError(f"its weights do not fit its direction and shape {shape}")
        if attributes.get("hidden_size", self.size) != self.size:
            raise FormatError(f"hidden_size differs from the weights' {self.size}")
        self.shape = (passes, shape[1], self.size)
        self._weights = given.transpose(0, 2, 1), state.transpose(0, 2, 1)
        self._biases = np.split(bias[:, None], 2, axis=2)
        every = _functions(attributes, defaults, passes)
        self._functions = [every[i * len(defaults) :] for i in range(passes)]

    def _columns(self, first: int, count: int) -> slice:
        return slice(first * self.size, (first + count) * self.size)

    def affine(self, side: int, x: Value, first: int, count: int) -> Value:
        """For `count` gates from the `first`. Side 0 is the input, and side 1 the state."""
        columns = self._columns(first, count)
        product = matmul(self.builder, {}, x, self._weights[side][..., columns])
        return self.builder.add(product, self._biases[side][..., columns])

    def both(self, x: Value, state: Value, first: int, count: int) -> Value:
        return self.builder.add(
            *(self.affine(*pair, first, count) for pair in enumerate((x, state)))
        )

    def gates(self, x: Value, first: int, count: int = 1) -> Value:
        columns = self._columns(first, count)
        return _part(self.builder, x, 2, columns.start, columns.stop)

    def activated(self, x: Value, roles: Sequence[int], clipped: bool = True) -> Value:
        """`roles` has, for each gate in `x`, the number of its function."""
        builder, limit = self.builder, self._clip if clipped else None
        functions = [[own[role] for role in roles] for own in self._functions]
        flat = [function for own in functions for function in own]
        if all(function == flat[0] for function in flat):
            return self._applied(flat[0], x, limit)
        if limit is None and all(function.name in _AS_TANH for function in flat):
            numbers = np.array([[_AS_TANH[function.name] for function in own] for own in functions])
            slope, gain, shift = np.repeat(numbers.transpose(2, 0, 1)[:, :, None], self.size, 3)
            curved = builder.activate(builder.multiply(x, slope), np.tanh, rising=True)
            return builder.add(builder.multiply(curved, gain), shift)
        passes = []
        for index, own in enumerate(functions):
            row = _part(builder, x, 0, index, index + 1)
            parts = [self._applied(f, self.gates(row, gate), limit) for gate, f in enumerate(own)]
            passes.append(_joined(builder, parts, 2))
        return _joined(builder, passes, 0)

    def _applied(self, function: _Function, x: Value, limit: float | None) -> Value:
        builder, (name, parameters) = self.builder, function
        if limit is not None:
            x = builder.activate(x, lambda values: np.clip(values, -limit, limit), rising=True)
        if name in _BY_NAME:
            result: Value = _BY_NAME[name](builder, parameters, x)
            return result
        alpha, beta = np.asarray(parameters["alpha"]), np.asarray(parameters["beta"])
        if name == "affine":
            return builder.add(builder.multiply(x, alpha), beta)
        return builder.activate(x, lambda values: alpha * np.tanh(beta * values))

    def blend(self, share: Value, first: Value, second: Value) -> Value:
        """`share` of the first, and the rest of the second."""
        builder = self.builder
        return builder.add(builder.multiply(share, builder.subtract(first, second)), second)


def _part(builder: Builder, x: Value, axis: int, start: int, end: int) -> Value:
    result: Value = MOVES["Slice"](builder, {"starts": [start], "ends": [end], "axes": [axis]}, x)
    return result


def _joined(builder: Builder, parts: Sequence[Value], axis: int) -> Value:
    return MOVES["Concat"](builder, {"axis": axis}, *parts) if parts[1:] else parts[0]


def _rnn_step(cell: _Cell, x: Value, states: list[Value]) -> list[Value]:
    return [cell.activated(cell.both(x, states[0], 0, 1), [0])]


def _gru_step(reset_last: bool, cell: _Cell, x: Value, states: list[Value]) -> list[Value]:
    builder, (state,) = cell.builder, states
    gates = cell.activated(cell.both(x, state, 0, 2), [0, 0])
    update, reset = cell.gates(gates, 0), cell.gates(gates, 1)
    if reset_last:
        kept = builder.multiply(reset, cell.affine(1, state, 2, 1))
    else:
        kept = cell.affine(1, builder.multiply(reset, state), 2, 1)
    fresh = cell.activated(builder.add(cell.affine(0, x, 2, 1), kept), [1])
    # A state that stayed a sum would gain a term at every step.
    return [builder.materialise(cell.blend(update, state, fresh))]


def _lstm_step(
    peepholes: Array | None, coupled: bool, cell: _Cell, x: Value, states: list[Value]
) -> list[Value]:
    """The gates are in ONNX's order: input, output, forget, and the cell's new content."""
    builder, (state, memory) = cell.builder, states
    sums = cell.both(x, state, 0, 4)
    if peepholes is not None:
        into, out, forget = np.split(peepholes[:, None], 3, axis=2)
        seen = [builder.multiply(memory, weights) for weights in (into, forget)]
        zeros = np.zeros(cell.shape)
        sums = builder.add(sums, _joined(builder, [seen[0], zeros, seen[1], zeros], 2))
    gates = cell.activated(sums, [0, 0, 0, 1])
    admit, show, keep, content = (cell.gates(gates, gate) for gate in range(4))
    keep = builder.subtract(_ONE, admit) if coupled else keep
    memory = builder.add(builder.multiply(keep, memory), builder.multiply(admit, content))
    if peepholes is not None:
        show = cell.activated(builder.add(cell.gates(sums, 1), builder.multiply(memory, out)), [0])
    return [builder.multiply(show, cell.activated(memory, [2], clipped=False)), memory]


def _unrolled(
    cell: _Cell,
    step: Callable[[_Cell, Value, list[Value]], list[Value]],
    x: Value,
    present: Value | None,
    states: list[Value],
) -> list[Value]:
    """All the hidden states, as (steps, passes, rows, features), and then the last states.
    `present` has a flag for each step and row."""
    builder, steps, made = cell.builder, x.shape[0], list[Value]()

    def at(values: Value, count: int) -> Value:
        times = (steps - 1 - count if back else count for back in cell.backwards)
        return _joined(builder, [_part(builder, values, 0, t, t + 1) for t in times], 0)

    for count in range(steps):
        new = step(cell, at(x, count), states)
        if present is None:
            states = new
            made.append(new[0])
            continue
        flags = at(view(present, (*present.shape, 1), None), count)
        pairs = zip(new, states, strict=True)
        states = [builder.materialise(cell.blend(flags, *pair)) for pair in pairs]
        made.append(builder.multiply(flags, new[0]))
    ordered = [
        _part(builder, made[steps - 1 - t if back else t], 0, index, index + 1)
        for t in range(steps)
        for index, back in enumerate(cell.backwards)
    ]
    return [view(_joined(builder, ordered, 0), (steps, *cell.shape), None), *states]


def _recurrent(
    builder: Builder,
    attributes: Attributes,
    kind: tuple[Sequence[str], int, Callable[..., list[Value]]],
    x: Value,
    parameters: Sequence[Value | None],
    lengths: Value | None,
    initial: Sequence[Value | None],
) -> tuple[Value, ...]:
    """Encrypted `lengths` are the client's flags for each step and row."""
    rows_first, batch = bool(attributes.get("layout")), batch_of(x)
    if len(x.shape) != 3 or not x.size:
        raise FormatError(f"shape {x.shape} is not that of sequences")
    if batch and batch.axis != 1 - rows_first:
        raise mixed_samples("the recurrence runs along the batch axis")

    def laid_out(value: Value) -> Value:
        if batch and batch.size and not isinstance(value, Tensor):
            value = for_one_sample(value, batch)
        value = replace(value, batch=None) if isinstance(value, Tensor) else value
        return transposed(builder, value, [1, 0, 2]) if rows_first else value

    x = view(x, x.shape, None)
    x = transposed(builder, x, [1, 0, 2]) if rows_first else x
    if x.shape[0] > MAX_STEPS:
        raise UnsupportedError(f"it has over {MAX_STEPS:,} steps. Use shorter sequences.")
    defaults, gates, step = kind
    cell = _Cell(builder, attributes, defaults, gates, x.shape, parameters)
    states = [np.zeros(cell.shape) if value is None else laid_out(value) for value in initial]
    if any(state.shape != cell.shape for state in states):
        raise FormatError(f"an initial state does not have the shape {cell.shape}")
    every, *last = _unrolled(cell, step, x, _present(lengths, x.shape, batch), states)

    def restored(value: Value, order: list[int], axis: int) -> Value:
        if isinstance(value, Tensor) and batch:
            value = replace(value, batch=Batch(axis, batch.size))
        return transposed(builder, value, order) if rows_first else value

    return restored(every, [2, 0, 1, 3], 2), *(restored(y, [1, 0, 2], 1) for y in last)


def _present(given: Value | None, shape: Shape, batch: Batch | None) -> Value | None:
    if given is None:
        return None
    if not isinstance(given, Tensor):
        lengths = np.asarray(for_one_sample(given, Batch(0, batch.size)) if batch else given)
    elif not given.expression.terms:
        lengths = given.expression.bias
    elif given.shape == shape[:2]:
        return replace(given, batch=None)
    else:
        raise UnsupportedError("its lengths are computed from encrypted values. Give them.")
    if (lengths == shape[0]).all():
        return None
    if lengths.shape != shape[1:2] or not ((lengths > 0) & (lengths <= shape[0])).all():
        raise FormatError(f"it does not have a length from 1 to {shape[0]} for each sequence")
    return np.asarray(np.less.outer(np.arange(shape[0]), lengths), np.float64)


def _with_one_state(kind: Callable[[Attributes], Any]) -> Operator:
    def operator(
        builder: Builder,
        attributes: Attributes,
        x: Value,
        given: Value,
        state: Value,
        bias: Value | None = None,
        lengths: Value | None = None,
        initial: Value | None = None,
    ) -> tuple[Value, ...]:
        parameters = given, state, bias
        return _recurrent(builder, attributes, kind(attributes), x, parameters, lengths, [initial])

    return operator


def _gru(attributes: Attributes) -> Any:
    step = functools.partial(_gru_step, bool(attributes.get("linear_before_reset")))
    return ("sigmoid", "tanh"), 3, step


def _lstm(
    builder: Builder,
    attributes: Attributes,
    x: Value,
    given: Value,
    state: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    initial: Value | None = None,
    memory: Value | None = None,
    peepholes: Value | None = None,
) -> tuple[Value, ...]:
    seen = None if peepholes is None else plain(peepholes, "weight")
    step = functools.partial(_lstm_step, seen, bool(attributes.get("input_forget")))
    kind = ("sigmoid", "tanh", "tanh"), 4, step
    return _recurrent(
        builder, attributes, kind, x, (given, state, bias), lengths, [initial, memory]
    )


OPERATORS: Mapping[str, Operator] = {
    "GRU": _with_one_state(_gru),
    "LSTM": _lstm,
    "RNN": _with_one_state(lambda _: (("tanh",), 1, _rnn_step)),
}
