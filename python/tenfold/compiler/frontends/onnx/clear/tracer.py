"""Follows what the client knows through a graph, and decides what it encrypts.

A value that depends only on integer inputs and constants stays `Clear` until the server needs it.
Weights are the server's, so it then gets the earliest value from which it can go on with ease: a
mask as it was given, say. The client computes only indices, integer arithmetic and counts, and with
`embeddings="client"` also the rows of tables, their sums and their first norm.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from tenfold.compiler.ir.tensor import Expression, Tensor, Value, batch_of

from ..file import operator_name
from ..operators import OPERATORS as ON_SERVER
from ..operators import recurrent
from ..operators.operands import Attributes, Varying
from ..operators.pooling import reduced_axes
from ..types import COMPARISONS, stated_type
from .boundary import Boundary, Held
from .indexing import GATHERS, constant_rows, gathered, one_hot
from .lookups import Bag
from .moves import MOVES, is_repeated, moved, one_sample, repeated
from .operators import ELEMENTWISE, NORMS, OF_ONE, OPERATORS
from .sending import constant_weights
from .values import Clear, apply

# Runs a node on operands that are constants or encrypted.
Run = Callable[[list[Any]], Sequence[Any]]
NAMES = {*OPERATORS, *MOVES, "OneHot", "TopK"}

# Of embedded rows, the client takes these so as to send less.
_GATHERING = ("Add", "Concat", "ReduceMax", "ReduceMean", "ReduceSum", "Sum")
_SCALING = ("Div", "Mul")
# These give no value that their operands' type does not hold.
_IN_TYPE = ("Clip", "Max", "Min", "ReduceMax", "ReduceMin", "Where", "ArgMax")


class Tracer(Boundary):
    def trace(
        self,
        node: onnx.NodeProto,
        attributes: Attributes,
        operands: list[Any],
        run: Run,
        types: Callable[[int], np.dtype[Any]],
    ) -> Sequence[Any] | None:
        """The node's outputs, or None if it is the server's and its operands are to be sent."""
        name = operator_name(node)
        if name == "Gather" and isinstance(operands[0], np.ndarray) and _is_known(operands[1]):
            return [constant_rows(operands[0], attributes.get("axis", 0), operands[1])]
        if name in recurrent.OPERATORS and any(isinstance(x, Held | Varying) for x in operands[4:]):
            return run(self._of_recurrence(attributes, operands))
        if not any(isinstance(x, Held) for x in operands):
            return None
        first = operands[0]
        if name in ("Shape", "Size"):
            return run([Tensor(first.shape, Expression({}, np.zeros(0)), first.batch)])
        if name in GATHERS and isinstance(operands[1], Clear):
            if name == "GatherElements" and is_repeated(first):
                first = one_sample(first).astype(types(0))
            return [gathered(name, self, node.input[0], attributes, first, operands[1])]
        if name == "TopK" and first.shape[attributes.get("axis", -1)] == 1:
            # PyTorch sorts packed sequences by length, and here there is one.
            return [first, np.zeros(first.shape, np.int64)]
        if name == "OneHot" or any(isinstance(x, Bag) for x in operands):
            held = one_hot(attributes, *operands) if name == "OneHot" else None
            return [made] if (made := held or _of_bag(name, attributes, operands)) else None
        data = range(len(operands))[MOVES.get(name, slice(1 if name in OF_ONE else None))]
        if name not in (*OPERATORS, *MOVES) or not _can_run(node, attributes, operands, data):
            return None
        own = [
            _clear(x, types(i)) if i in data and x is not None else x
            for i, x in enumerate(operands)
        ]
        results = moved(run, own) if name in MOVES else [_computed(name, attributes, own)]
        described = [_described(result, name, operands) for result in results]
        return [
            replace(result, on_server=self._on_server(name, operands, result, index, run))
            for index, result in enumerate(described)
        ]

    def _on_server(
        self, name: str, operands: list[Any], result: Clear, index: int, run: Run
    ) -> Callable[[], Value] | None:
        clear = [x for x in operands if isinstance(x, Clear)]
        first, is_real = clear[0], result.dtype.kind == "f"
        if result.embedded and is_real and _is_for_client(name, clear):
            return None
        if name in MOVES and len(clear) == 1 and name not in ("Concat", "Pad"):
            work = functools.partial(self._moved, name, operands, result, index, run)
        elif name == "Cast" and is_real:
            work = functools.partial(self.send, first)
        elif name in ELEMENTWISE and not is_real and len(clear) == 1 and first.flags:
            work = functools.partial(self._of_flags, operands, first, run)
        elif (
            name in ON_SERVER if is_real else name in ("Concat", "Pad", "ReduceSum")
        ) or constant_weights([result.base]):
            work = functools.partial(self._again, operands, index, run)
        else:
            return None

        def labelled() -> Value:
            reader, self.builder.operator = self.builder.operator, name
            try:
                return work()
            finally:
                self.builder.operator = reader

        return labelled

    def _again(self, operands: list[Any], index: int, run: Run) -> Value:
        result: Value = run([self.send(x) for x in operands])[index]
        return result

    def _moved(self, name: str, operands: list[Any], result: Clear, index: int, run: Run) -> Value:
        """The server's own operator keeps the axes apart, which a list of places would not."""
        if name in ON_SERVER and (name in ("Expand", "Reshape") or not _varies(operands)):
            return self._again(operands, index, run)
        source = operands[0]
        places = np.zeros(source.base.size, np.int64)
        places[source.places.ravel()] = np.arange(source.places.size)
        return self.builder.gather(self.send(source), places[result.places], result.batch)

    def _of_flags(self, operands: list[Any], flags: Clear, run: Run) -> Value:
        """Any function of a flag is a straight line through its two values."""
        fixed = [x if x is flags or x is None else one_sample(x) for x in operands]
        at_zero, at_one = (
            np.asarray(
                run([np.array(x, flags.dtype) if y is flags else y for y in fixed])[0], float
            )
            for x in (0, 1)
        )
        x, slope = self.send(flags), at_one - at_zero
        if not at_zero.any() and (slope == 1).all():
            return ON_SERVER["Expand"](self.builder, {}, x, np.array(slope.shape, np.int64))  # type: ignore[no-any-return]
        return self.builder.add(self.builder.multiply(x, np.asarray(slope)), at_zero)

    def _of_recurrence(self, attributes: Attributes, operands: list[Any]) -> list[Any]:
        """Lengths become a flag for each step, so that they stay private."""
        x, lengths = operands[0], operands[4]
        if isinstance(lengths, Clear):
            steps = x.shape[bool(attributes.get("layout"))]
            checked = Clear.of(lengths.flat().checked(1, steps), lengths.shape, lengths.batch)
            flags = apply("less", Clear.constant(np.arange(float(steps))[:, None]), checked)
            operands = [*operands[:4], replace(flags, name=lengths.name, flags=True), *operands[5:]]
        return [_as_tensor(x) if isinstance(x, Varying) else self.send(x) for x in operands]


def _is_known(x: Any) -> bool:
    return isinstance(x, Tensor) and is_repeated(x)


def _varies(operands: list[Any]) -> bool:
    return any(isinstance(x, Varying) for x in operands)


def _is_weights(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.size > 1


def _clear(x: Any, dtype: np.dtype[Any]) -> Clear:
    if isinstance(x, Clear):
        return x
    if isinstance(x, Varying):
        return repeated(x)
    return Clear.constant(one_sample(x).astype(dtype, copy=False), batch_of(x))


def _as_tensor(x: Varying) -> Tensor:
    one = x.values[0]
    return Tensor(one.shape, Expression({}, one.astype(np.float64).ravel()), repeated(x).batch)


def _can_run(
    node: onnx.NodeProto, attributes: Attributes, operands: list[Any], data: range
) -> bool:
    for index, x in enumerate(operands):
        if isinstance(x, Tensor | Clear):
            if index not in data or (isinstance(x, Tensor) and not _is_known(x)):
                return False
        elif isinstance(x, np.ndarray):
            if index in data and not x.size:
                return False
        elif not (x is None or isinstance(x, Varying)):
            return False
    if node.op_type == "Pow":
        return isinstance(operands[1], np.ndarray) and operands[1].tolist() in (2, [2])
    if node.op_type == "Pad" and attributes.get("mode", b"constant") == b"constant":
        # Its value is picked like any other element, so it must be there.
        return len(operands) > 2 and operands[2] is not None
    if node.op_type == "Dropout" and len(operands) > 2 and np.any(operands[2]):
        return False
    return node.op_type == "Split" or not any(node.output[1:])


def _computed(name: str, attributes: Attributes, operands: list[Any]) -> Clear:
    types = [x.dtype for x in operands if isinstance(x, Clear | np.ndarray)]
    dtype = np.dtype(np.int64) if name == "ArgMax" else stated_type(name, attributes, types)
    result = OPERATORS[name](attributes, *operands)
    is_exact = name in (*_IN_TYPE, *COMPARISONS) or (name == "Cast" and dtype == types[0])
    # A base may have elements that are not picked, and those must not be refused.
    if not is_exact and result.places.size < result.base.size:
        result = Clear.of(result.flat(), result.shape, result.batch)
    return replace(result, base=result.base if is_exact else result.base.typed(dtype), dtype=dtype)


def _described(result: Clear, name: str, operands: list[Any]) -> Clear:
    """With the name and the traits that it takes from its operands."""
    clear = [x for x in operands if isinstance(x, Clear)]
    embedded, roots = any(x.embedded for x in clear), [x.rooted for x in clear]
    if name in MOVES:
        # A constant that is joined to flags may hold anything.
        is_joined = name in ("Concat", "Pad") and len(clear) < len(operands)
        flags, rooted = all(x.flags for x in clear) and not is_joined, roots[0]
    else:
        flags = name == "Cast" and clear[0].flags
        rooted = name == "Sqrt" or (name in ("Div", "Reciprocal") and all(roots))
    # A norm's root comes of squares, and scaling by it is still the client's work.
    is_norm = name in _SCALING and any(roots) and not rooted
    factors = sum(_is_weights(x) or (isinstance(x, Clear) and x.embedded) for x in operands)
    weighted = any(x.weighted and not (is_norm and x.rooted) for x in clear)
    weighted |= embedded and name in _SCALING and not is_norm and factors > 1
    flags |= result.dtype.kind == "b"
    return replace(
        result, name=clear[0].name, flags=flags, embedded=embedded, rooted=rooted, weighted=weighted
    )


def _is_for_client(name: str, clear: list[Clear]) -> bool:
    """For an operator on embedded rows. The server would take a product for what is scaled."""
    if any(x.weighted and not x.rooted for x in clear):
        return False
    if name in NORMS or name.startswith("Reduce"):
        return name in NORMS or name in _GATHERING
    is_scaling = name in _SCALING and any(x.rooted or not x.embedded for x in clear)
    return len(clear) > 1 and (name in _GATHERING or is_scaling)


def _of_bag(name: str, attributes: Attributes, operands: list[Any]) -> Bag | None:
    bag, *others = operands
    if name == "Mul" and not isinstance(bag, Bag):
        bag, others = others[0], [bag]
    if not isinstance(bag, Bag):
        return None
    if name in ("Dropout", "Identity") and not any(map(np.any, others[1:])):
        return bag
    if name in ("ReduceMean", "ReduceSum"):
        axes = reduced_axes(attributes, len(bag.shape), others[0] if others else None)
        return bag.summed(axes, bool(attributes.get("keepdims", 1)), name == "ReduceMean")
    if name in _SCALING and isinstance(by := others[0], Clear):
        # The client would have to know any weights that went into the factor.
        if constant_weights([by.base]):
            return None
        return bag.weighted("divide" if name == "Div" else "multiply", by)
    return None
