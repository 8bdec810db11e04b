"""Follows what the client knows through a graph, and decides what it encrypts.

A value that depends only on integer inputs and constants stays `Clear` until the server needs it.
Weights are the server's, so it then gets the earliest value from which it can go on with ease: a
mask as it was given, say. The client computes only integer arithmetic and counts, and with
`embeddings="client"` also the rows of tables, their sums and their first norm.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.graph import Input, MaskInput
from tenfold.compiler.ir.matrices import Array, Shape
from tenfold.compiler.ir.tensor import Batch, Expression, Tensor, Value, batch_of
from tenfold.compiler.ir.windows import Window
from tenfold.compiler.options import CLIENT
from tenfold.errors import FormatError, UnsupportedError
from tenfold.model.steps.tensors import Argument

from ..file import operator_name, weights
from ..operators import OPERATORS as ON_SERVER
from ..operators import recurrent
from ..operators.operands import Attributes, Varying, axis_index, insert_axis, number, transposed
from ..operators.pooling import reduced_axes
from ..operators.products import matmul
from ..types import COMPARISONS, stated_type
from .lookups import DEFAULT_ROWS, Bag, counted, looked_up, undecided
from .moves import MOVES, moved, repeated
from .operators import ELEMENTWISE, NORMS, OF_ONE, OPERATORS, check_apart
from .sending import Sent, constant_weights
from .values import Clear, apply

Held = Clear | Bag
# Runs a node on operands that are constants or encrypted.
Run = Callable[[list[Any]], Sequence[Any]]
NAMES = {*OPERATORS, *MOVES, "OneHot", "TopK"}

# Of embedded rows, the client takes these so as to send less.
_GATHERING = ("Add", "Concat", "ReduceMax", "ReduceMean", "ReduceSum", "Sum")
# These give no value that their operands' type does not hold.
_IN_TYPE = ("Clip", "Max", "Min", "ReduceMax", "ReduceMin", "Where", "ArgMax")


class Tracer:
    def __init__(self, builder: Builder, embeddings: str | None = None) -> None:
        self._builder, self._embeddings = builder, embeddings
        self._values: dict[Held, Value] = {}
        self.sent = Sent()

    def as_given(self, node: Input, shape: Shape, batch: Batch | None, samples: Array) -> Tensor:
        """An argument that is encrypted as it is."""
        self.sent.as_given(Argument(node.name, node.shape))
        flags = bool(((samples == 0) | (samples == 1)).all())
        return self._builder.input(node, shape, batch, flags=flags)

    def argument(
        self, node: Input, shape: Shape, batch: Batch | None, dtype: np.dtype[Any], flags: bool
    ) -> Clear:
        given = self.sent.argument(Argument(node.name, node.shape), flags)
        base = given.checked(0, 1) if dtype.kind == "b" else given.typed(dtype)
        return replace(Clear.of(base, shape, batch), dtype=dtype, name=node.name, flags=flags)

    def send(self, x: Any) -> Any:
        """What the server has for a value."""
        if not isinstance(x, Held):
            return x
        if x not in self._values:
            if isinstance(x, Bag):
                self._values[x] = self._multiplied(x)
            else:
                self._values[x] = x.on_server() if x.on_server else self._encrypted(x)
        return self._values[x]

    def _encrypted(self, x: Clear, most: float | None = None) -> Tensor:
        shape = x.shape[1:] if x.shape[:1] == (1,) else x.shape
        node = (MaskInput if x.flags else Input)(self.sent.add(x, most), shape)
        return self._builder.input(node, x.shape, x.batch, flags=x.flags)

    def _counts(self, ids: Clear, counts: Clear) -> Tensor:
        kind = "one-hot" if ids.shape[-1] == 1 else "counts"
        return self._encrypted(replace(counts, name=f"{ids.name} ({kind})"), ids.shape[-1])

    def _multiplied(self, bag: Bag) -> Value:
        rows, name = len(bag.table), bag.name
        if self._embeddings is None and rows > DEFAULT_ROWS:
            raise undecided(bag)
        counts = self._counts(bag.ids, bag.counts())
        table = weights(bag.table, f"tensor {name!r}").reshape(rows, -1) * bag.factor
        windows = [Window.same(counts.size // rows), Window.full(rows, table.shape[1])]
        matrix = contractions.weighted(
            windows, np.broadcast_to(table.T, (counts.size // rows, 1, *table.T.shape))
        )
        return self._builder.transform(matrix, counts, bag.shape, bag.batch)

    def trace(
        self, node: onnx.NodeProto, attributes: Attributes, operands: list[Any], run: Run
    ) -> Sequence[Any] | None:
        """The node's outputs, or None if it is the server's and its operands are to be sent."""
        name = operator_name(node)
        if name in ("Shape", "Size") and isinstance(x := operands[0], Held):
            return run([Tensor(x.shape, Expression({}, np.zeros(0)), x.batch)])
        if name == "Gather" and isinstance(operands[0], np.ndarray) and _is_known(operands[1]):
            return [_gathered(operands[0], attributes.get("axis", 0), operands[1])]
        if name in recurrent.OPERATORS and any(
            isinstance(x, Clear | Varying) for x in operands[4:]
        ):
            return run(self._of_recurrence(attributes, operands))
        if not any(isinstance(x, Held) for x in operands):
            return None
        if name == "Gather" and isinstance(operands[1], Clear):
            return [self._gather(node.input[0], attributes.get("axis", 0), *operands)]
        if name == "GatherElements" and isinstance(operands[1], Clear):
            return [self._gather_elements(node.input[0], attributes.get("axis", 0), *operands)]
        if name == "TopK" and operands[0].shape[attributes.get("axis", -1)] == 1:
            # PyTorch sorts packed sequences by length, and here there is one.
            return [operands[0], np.zeros(operands[0].shape, np.int64)]
        if name == "GatherElements" and _is_row(operands[0], attributes.get("axis", 0)):
            return [self._gather(node.input[0], 0, operands[0].ravel(), operands[1])]
        if name == "OneHot":
            return _one_hot(attributes, *operands)
        if any(isinstance(x, Bag) for x in operands):
            bag = _of_bag(name, attributes, operands)
            return bag and [bag]
        data = range(len(operands))[MOVES.get(name, slice(1 if name in OF_ONE else None))]
        if name not in (*OPERATORS, *MOVES) or not _can_run(node, operands, data):
            return None
        own = [_clear(x) if i in data else x for i, x in enumerate(operands)]
        clear = [x for x in operands if isinstance(x, Clear)]
        if name in MOVES:
            if (
                name == "Pad"
                and len(own) < 3
                and attributes.get("mode", b"constant") == b"constant"
            ):
                return None
            results = moved(run, own)
            flags, rooted = all(x.flags for x in own if isinstance(x, Clear)), clear[0].rooted
        else:
            results = [_computed(name, attributes, own)]
            flags = results[0].dtype.kind == "b" or (name == "Cast" and clear[0].flags)
            rooted = name == "Sqrt" or (name in ("Div", "Reciprocal") and _is_root(operands))
        embedded = any(x.embedded for x in clear)
        products = (
            [x for x in operands if _is_weights(x) or (isinstance(x, Clear) and x.embedded)]
            if name in ("Div", "Mul")
            else []
        )
        is_norm = name in ("Div", "Mul") and any(x.rooted for x in clear) and not rooted
        weighted = any(x.weighted and not (is_norm and x.rooted) for x in clear)
        weighted |= embedded and not is_norm and len(products) > 1
        return [
            replace(
                result,
                name=clear[0].name,
                flags=flags,
                embedded=embedded,
                rooted=rooted,
                weighted=weighted,
                on_server=self._on_server(name, operands, result, index, run),
            )
            for index, result in enumerate(results)
        ]

    def _on_server(
        self, name: str, operands: list[Any], result: Clear, index: int, run: Run
    ) -> Callable[[], Value] | None:
        clear = [x for x in operands if isinstance(x, Clear)]
        first, is_real = clear[0], result.dtype.kind == "f"
        if any(x.embedded for x in clear) and _is_for_client(name, clear):
            return None
        if name in MOVES and len(clear) == 1 and name not in ("Concat", "Pad"):
            work = functools.partial(self._moved, name, operands, result, index, run)
        elif name == "Cast" and is_real:
            work = functools.partial(self.send, first)
        elif name in ELEMENTWISE and not is_real:
            if not (len(clear) == 1 and first.flags):
                return None
            work = functools.partial(self._of_flags, operands, first, run)
        elif name in ON_SERVER and (is_real or name in ("Concat", "Pad", "ReduceSum")):
            work = functools.partial(self._again, operands, index, run)
        elif not is_real or not any(_is_weights(x) for x in operands):
            return None
        else:
            # This raises the error of an operator that the server lacks.
            work = functools.partial(self._again, operands, index, run)

        def labelled() -> Value:
            reader, self._builder.operator = self._builder.operator, name
            try:
                return work()
            finally:
                self._builder.operator = reader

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
        return self._builder.gather(self.send(source), places[result.places], result.batch)

    def _of_flags(self, operands: list[Any], flags: Clear, run: Run) -> Value:
        """Any function of a flag is a straight line through its two values."""
        fixed = [x if x is flags or x is None else _values(x) for x in operands]
        at_zero, at_one = (
            np.asarray(
                run([np.array(x, flags.dtype) if y is flags else y for y in fixed])[0], float
            )
            for x in (0, 1)
        )
        x, slope = self.send(flags), at_one - at_zero
        if not at_zero.any() and (slope == 1).all():
            return ON_SERVER["Expand"](self._builder, {}, x, np.array(slope.shape, np.int64))  # type: ignore[no-any-return]
        return self._builder.add(self._builder.multiply(x, np.asarray(slope)), at_zero)

    def _of_recurrence(self, attributes: Attributes, operands: list[Any]) -> list[Any]:
        """Lengths become a flag for each step, so that they stay private."""
        x, lengths = operands[0], operands[4]
        if isinstance(lengths, Clear):
            steps = x.shape[bool(attributes.get("layout"))]
            checked = Clear.of(lengths.flat().checked(1, steps), lengths.shape, lengths.batch)
            flags = apply("less", Clear.constant(np.arange(float(steps))[:, None]), checked)
            operands = [*operands[:4], replace(flags, name=lengths.name, flags=True), *operands[5:]]
        return [_as_tensor(x) if isinstance(x, Varying) else self.send(x) for x in operands]

    def _gather(self, name: str, axis: int, data: Any, ids: Clear) -> Any:
        if ids.dtype.kind not in "iu":
            raise FormatError("the indices are not integers")
        if isinstance(data, Varying):
            data = repeated(data)
        axis = axis_index(axis, len(data.shape))
        if not isinstance(data, np.ndarray):
            return self._selected(self.send(data), axis, ids)
        if not data.size or data.dtype.kind in "OSU":
            raise FormatError("the table is empty, or holds text")
        table, rank = np.moveaxis(data, axis, 0), len(ids.shape)
        order = [*range(rank, rank + axis), *range(rank), *range(rank + axis, rank + data.ndim - 1)]
        # A list of integers maps ids to others, while a matrix of them is a quantised embedding.
        embedded = table.dtype.kind not in "biu" or table.ndim > 1
        if self._embeddings == CLIENT or not embedded:
            weights(table, f"tensor {name!r}")
            rows = looked_up(table, ids)
            self.sent.tables[rows.base] = name
            batch = ids.batch and Batch(ids.batch.axis + axis, ids.batch.size)
            places = rows.places.transpose(order)
            return replace(rows, places=places, batch=batch, embedded=embedded)
        bag = Bag.of(name, table, ids)
        return transposed(self._builder, self.send(bag), order) if axis else bag

    def _gather_elements(self, name: str, axis: int, data: Any, ids: Clear) -> Any:
        """As `_gather`, where each element has an index of its own."""
        x = _values(data) if _is_known(data) or isinstance(data, Varying) else self.send(data)
        axis = axis_index(axis, len(x.shape))
        if isinstance(x, np.ndarray):
            grid = list(np.indices(ids.shape, sparse=True))
            grid[axis] = np.zeros_like(grid[axis].take([0], axis))
            starts = Clear.constant(np.ravel_multi_index(grid, x.shape).astype(np.float64))
            inside = Clear.of(ids.flat().checked(0, x.shape[axis] - 1), ids.shape, ids.batch)
            flat = apply("add", apply("multiply", inside, math.prod(x.shape[axis + 1 :])), starts)
            return self._gather(name, 0, x.ravel(), replace(flat, dtype=ids.dtype, name=ids.name))
        if _without(x.shape, axis) != _without(ids.shape, axis):
            raise UnsupportedError("its indices do not span the other axes. Slice the data first.")
        check_apart(replace(ids, batch=batch_of(x) or ids.batch), [axis])
        # An index that is only repeated along an axis is sent once.
        places = ids.places
        for other in range(places.ndim):
            if other != axis and (places == (first := places.take([0], other))).all():
                places = first
        each = replace(ids, places=places[..., None])
        flags = self._counts(each, counted(each, x.shape[axis]))
        rank = len(x.shape)
        order = [*range(axis + 1), rank, *range(axis + 1, rank)]
        terms = self._builder.multiply(
            transposed(self._builder, flags, order), insert_axis(x, axis)
        )
        result: Value = ON_SERVER["ReduceSum"](
            self._builder, {"axes": [axis + 1], "keepdims": 0}, terms
        )
        return result

    def _selected(self, x: Tensor, axis: int, ids: Clear) -> Value:
        """Encrypted rows, such as the state at a sequence's last token, picked by flags."""
        length, before, after = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
        if batch_of(x) or ids.batch:
            check_apart(replace(ids, batch=batch_of(x) or ids.batch), range(len(x.shape)))
        each = replace(ids, places=ids.places.reshape(-1, 1))
        rows = Tensor((math.prod(before), length, math.prod(after)), x.expression, None)
        picked = matmul(self._builder, {}, self._counts(each, counted(each, length)), rows)
        assert isinstance(picked, Tensor)
        return Tensor((*before, *ids.shape, *after), picked.expression, None)


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _is_known(x: Any) -> bool:
    """Whether it is a constant that is repeated for each sample."""
    return isinstance(x, Tensor) and not x.expression.terms


def _is_row(x: Any, axis: int) -> bool:
    """Whether it is a constant that lies wholly along this axis, as RoBERTa's token types do."""
    return isinstance(x, np.ndarray) and x.size == x.shape[axis]


def _varies(operands: list[Any]) -> bool:
    return any(isinstance(x, Varying) for x in operands)


def _values(x: Any) -> Array:
    """One sample's, of a constant."""
    if isinstance(x, Tensor):
        return x.expression.bias.reshape(x.shape)
    return x.values[0] if isinstance(x, Varying) else np.asarray(x)


def _is_weights(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.size > 1


def _clear(x: Any) -> Clear | None:
    if x is None or isinstance(x, Clear):
        return x
    if isinstance(x, Varying):
        return repeated(x)
    return Clear.constant(_values(x), batch_of(x))


def _as_tensor(x: Varying) -> Tensor:
    one = x.values[0]
    return Tensor(one.shape, Expression({}, one.astype(np.float64).ravel()), repeated(x).batch)


def _gathered(table: Array, axis: int, ids: Tensor) -> Tensor:
    """As positions are, in a model that takes any number of samples."""
    axis = axis_index(axis, table.ndim)
    rows = np.take(table, _values(ids).astype(np.int64), axis).astype(np.float64)
    batch = ids.batch and Batch(ids.batch.axis + axis, ids.batch.size)
    return Tensor(rows.shape, Expression({}, rows.ravel()), batch)


def _can_run(node: onnx.NodeProto, operands: list[Any], data: range) -> bool:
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


def _is_root(operands: list[Any]) -> bool:
    """Whether its one clear operand is a root, as in `1 / sqrt(x)`."""
    return all(x.rooted for x in operands if isinstance(x, Clear))


def _is_for_client(name: str, clear: list[Clear]) -> bool:
    """For an operator on embedded rows. The server would take a product for what is scaled."""
    if any(x.weighted and not x.rooted for x in clear):
        return False
    if name in NORMS or name.startswith("Reduce"):
        return name in NORMS or name in _GATHERING
    is_scaling = name in ("Div", "Mul") and any(x.rooted or not x.embedded for x in clear)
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
    if name in ("Div", "Mul") and isinstance(by := others[0], Clear):
        # The client would have to know any weights that went into the factor.
        if constant_weights([by.base]):
            return None
        return bag.weighted("divide" if name == "Div" else "multiply", by)
    return None


def _one_hot(attributes: Attributes, ids: Any, depth: Any, values: Any) -> list[Clear] | None:
    if (
        not isinstance(ids, Clear)
        or not isinstance(values, np.ndarray)
        or values.tolist() != [0, 1]
    ):
        return None
    axis = axis_index(attributes.get("axis", -1), len(ids.shape) + 1)
    flags = counted(replace(ids, places=ids.places[..., None]), int(number(depth, "depth")))
    batch = ids.batch and Batch(ids.batch.axis + (axis <= ids.batch.axis), ids.batch.size)
    places = np.moveaxis(flags.places, -1, axis)
    return [Clear(flags.base, places, batch, values.dtype, f"{ids.name} (one-hot)", flags=True)]
