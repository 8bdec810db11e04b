"""An ONNX model's last nodes, as steps that the client takes after decryption."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import TensorProto

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.classes import classifier
from tenfold.compiler.ir.graph import Output
from tenfold.compiler.ir.matrices import Shape
from tenfold.compiler.ir.pruning import pruned
from tenfold.compiler.ir.tensor import Expression, Tensor, Value, batch_of, mixed_samples
from tenfold.compiler.ir.traced import Traced
from tenfold.errors import FormatError, UnsupportedError
from tenfold.model.steps import Interface, Result, Table, after

from .operators import OPERATORS, ml
from .operators.arithmetic import FLOATS
from .operators.operands import Attributes, axis_index, drop_axis, view

_RESHAPING = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_TRANSFORMS: dict[str, tuple[after.Step, ...]] = {
    "NONE": (),
    "SOFTMAX": (after.Softmax(),),
    "LOGISTIC": (after.Sigmoid(),),
}
_ALONG_AN_AXIS = (after.Softmax, after.LogSoftmax, after.Normalise)


@dataclass(frozen=True)
class Ending:
    """The encrypted `scores`, after `steps`. `layout` has the result's shape, and no values."""

    scores: Tensor
    steps: tuple[after.Step, ...]
    layout: Tensor
    # One minus that, for a sigmoid.
    complement: bool = False

    def then(self, *steps: after.Step, layout: Any = None) -> Ending:
        return Ending(self.scores, self.steps + steps, self.layout if layout is None else layout)

    @property
    def is_real(self) -> bool:
        return not any(isinstance(step, after.Argmax) for step in self.steps)


class Endings:
    """Extends endings node by node, and then collects the outputs."""

    def __init__(
        self, builder: Builder, opset: int, batched: bool, tie: float, *, after_trees: bool = False
    ) -> None:
        """Scores that differ by less than `tie` are taken as equal."""
        self._tie = tie
        # After trees, an exponential is their link, which the client computes exactly.
        self._beginning = _BEGINNING | {"Exp"} if after_trees else _BEGINNING
        self._builder, self._opset, self._batched = builder, opset, batched
        self._outputs: list[Output] = []
        self._results: list[Result] = []
        self._numbers: dict[tuple[Expression, Shape], int] = {}
        self._classes: tuple[Any, ...] | None = None

    def extend(self, name: str, attributes: Attributes, operands: list[Any]) -> Sequence[Ending]:
        """The node's outputs as the client would compute them, or none if it cannot."""
        if name in self._beginning and isinstance(operands[0], Tensor):
            operands = [Ending(operands[0], (), operands[0]), *operands[1:]]
        given = [x for x in operands if isinstance(x, Ending)]
        if not given or (name != "Concat" and any(x.complement for x in given)):
            return ()
        if name in _RESHAPING and operands[0] is given[0]:
            layout = OPERATORS[name](self._builder, attributes, given[0].layout, *operands[1:])
            return (self._reshaped(given[0], layout),)
        result = _RULES[name](self, attributes, *operands) if name in _RULES else None
        return (result,) if isinstance(result, Ending) else result or ()

    def add_output(self, name: str, value: Ending | Value) -> None:
        if isinstance(value, Ending) and value.complement:
            negated: Any = self._builder.multiply(value.scores, np.asarray(-1))
            value = replace(value, scores=negated)
        scores, steps = (value.scores, value.steps) if isinstance(value, Ending) else (value, ())
        shape, number = self._sample_shape(scores), len(self._outputs)
        if isinstance(scores, Tensor):
            # Labels and probabilities come from the same scores, which are sent once.
            number = self._numbers.setdefault((scores.expression, shape), number)
        if number == len(self._outputs):
            self._outputs.append(self._builder.output(name, scores, shape))
        self._results.append(Result(number, steps))

    def finish(
        self, samples: list[Floats], table: Table | None, disclosed: Sequence[str]
    ) -> Traced:
        """`table` has the client's first steps, and `disclosed` what they tell it."""
        graph, results = pruned(self._builder.finish(self._outputs)), tuple(self._results)
        steps = dict.fromkeys(type(step).__name__ for x in results for step in x.steps)
        plain = not steps and len(results) == len(graph.outputs)
        interface = Interface(table, () if plain else results, self._classes)
        disclosures = list(disclosed)
        if steps:
            disclosures.append(f"The client sees the scores from before {', '.join(steps)}.")
        if self._classes:
            disclosures.append(f"The spec names the {len(self._classes)} classes.")
        classify = classifier(graph.outputs, results)
        return Traced(graph, samples, interface.dumps(), tuple(disclosures), classify)

    def _sample_shape(self, value: Value) -> Shape:
        batch = batch_of(value)
        if batch and batch.axis != 0:
            raise mixed_samples(f"they end up along axis {batch.axis}")
        return value.shape[1:] if self._batched and value.shape[:1] == (1,) else value.shape

    def _axis(self, x: Ending, axis: int) -> int:
        """Counted from the end, so that it holds with or without a batch axis."""
        rank = len(x.layout.shape)
        axis = axis_index(axis, rank) - rank
        if -axis > len(self._sample_shape(x.layout)) or (x.layout.batch and axis == -rank):
            raise mixed_samples("it runs along the batch axis")
        return axis

    def _reshaped(self, x: Ending, layout: Any) -> Ending:
        shape = self._sample_shape(layout)
        if shape == self._sample_shape(x.layout):
            return x.then(layout=layout)
        return x.then(after.Reshape(shape), layout=layout)

    def _softmax(self, attributes: Attributes, x: Ending, log: bool = False) -> Ending:
        step = after.LogSoftmax if log else after.Softmax
        axis = self._axis(x, attributes.get("axis", 1 if self._opset < 13 else -1))
        if self._opset >= 13 or axis == -1:
            return x.then(step(axis))
        # Older opsets merge all the axes from this one on.
        shape = self._sample_shape(x.layout)
        merged = (*shape[:axis], math.prod(shape[axis:]))
        return x.then(after.Reshape(merged), step(), after.Reshape(shape))

    def _argmax(self, attributes: Attributes, x: Ending) -> Ending:
        if attributes.get("select_last_index"):
            raise UnsupportedError(
                "ties go to the first index. Export it with select_last_index=0."
            )
        axis, keep = self._axis(x, attributes.get("axis", 0)), bool(attributes.get("keepdims", 1))
        at = len(x.layout.shape) + axis
        shape = tuple(1 if i == at else n for i, n in enumerate(x.layout.shape))
        layout = replace(x.layout, shape=shape)
        return x.then(after.Argmax(axis, keep), layout=layout if keep else drop_axis(layout, at))

    def _normalizer(self, attributes: Attributes, x: Ending) -> Ending:
        norm = attributes.get("norm", b"MAX").decode().lower()
        if norm not in ("l1", "l2", "max"):
            raise FormatError(f"norm {norm!r} is unknown")
        if norm == "max" and not any(isinstance(s, after.Softmax | after.Sigmoid) for s in x.steps):
            raise UnsupportedError("runtimes disagree on MAX of negative values. Use L1 or L2.")
        return x.then(after.Normalise(norm, self._axis(x, -1)))

    def _transpose(self, attributes: Attributes, x: Ending) -> Ending | None:
        """Moves to before the steps, where the server does it."""
        if not all(isinstance(step, (after.Sigmoid, *_ALONG_AN_AXIS)) for step in x.steps):
            return None
        rank = len(x.layout.shape)
        order = list(attributes.get("perm") or reversed(range(rank)))
        scores = OPERATORS["Transpose"](
            self._builder, attributes, replace(x.layout, expression=x.scores.expression)
        )
        if self._batched and order[:1] != [0]:
            return None
        steps = (
            replace(step, axis=order.index(step.axis + rank) - rank)
            if isinstance(step, _ALONG_AN_AXIS)
            else step
            for step in x.steps
        )
        return Ending(scores, tuple(steps), scores)

    def _log(self, _: Attributes, x: Ending) -> Ending | None:
        if not (x.steps and isinstance(last := x.steps[-1], after.Softmax)):
            return None
        return replace(x, steps=(*x.steps[:-1], after.LogSoftmax(last.axis)))

    def _sub(self, _: Attributes, one: Any, x: Any) -> Ending | None:
        if not (isinstance(one, np.ndarray) and one.size == 1 and one.item() == 1):
            return None
        fits = x.steps == (after.Sigmoid(),) and one.ndim <= len(x.layout.shape)
        return replace(x, complement=True) if fits else None

    def _concat(self, attributes: Attributes, *parts: Any) -> Ending | None:
        if len(parts) != 2 or not all(isinstance(x, Ending) for x in parts):
            return None
        other, x = parts
        if x.complement or other != replace(x, complement=True):
            return None
        if self._axis(x, attributes["axis"]) != -1:
            return None
        shape = (*x.layout.shape[:-1], 2 * x.layout.shape[-1])
        ending: Ending = x.then(after.Complement(), layout=replace(x.layout, shape=shape))
        return ending

    def _lookup(self, _: Attributes, table: Any, x: Any) -> Ending | None:
        if not (isinstance(table, np.ndarray) and table.ndim == 1) or x.is_real:
            return None
        self._classes = ml.labels(table.tolist())
        ending: Ending = x.then(after.Lookup(self._classes))
        return ending

    def _extract(self, _: Attributes, table: Any, x: Any) -> Ending | None:
        """ONNX lays the labels of a batch in one row. They are returned along the batch axis."""
        ending = self._lookup({}, table, x)
        if ending is None or ending.layout.size != 1:
            return None
        return self._reshaped(ending, view(ending.layout, (1,), 0))

    def _cast(self, attributes: Attributes, x: Ending) -> Ending | None:
        to = attributes["to"]
        if x.is_real:
            return x if to in FLOATS else None
        tables = [step.labels for step in x.steps if isinstance(step, after.Lookup)]
        kinds = {type(label) for labels in tables for label in labels} or {int}
        kept: dict[int, set[type]] = {
            TensorProto.STRING: {str},
            TensorProto.INT32: {int},
            TensorProto.INT64: {int},
        }
        return x if kinds <= ({int, float} if to in FLOATS else kept.get(to, set())) else None

    def _zip_map(self, attributes: Attributes, x: Ending) -> Ending:
        self._classes = ml.class_labels(attributes)
        return x

    def _classifier(self, attributes: Attributes, x: Ending) -> Sequence[Ending]:
        """The label and the probabilities, from the scores of a classifier of ai.onnx.ml."""
        name, scores = attributes.get("post_transform", b"NONE").decode(), x.scores
        if name not in _TRANSFORMS:
            raise UnsupportedError(f"post_transform {name} is not supported. Export raw scores.")
        if scores.shape[0] != 1:
            raise mixed_samples("a sample has several rows")
        self._classes = ml.class_labels(attributes)
        steps = after.Argmax(tie=self._tie), after.Lookup(self._classes)
        return x.then(*steps, layout=replace(scores, shape=(1,))), x.then(*_TRANSFORMS[name])

    def _linear_classifier(self, attributes: Attributes, x: Ending) -> Sequence[Ending]:
        if x.steps:
            return ()
        scores = ml.linear(self._builder, attributes, x.scores, len(ml.class_labels(attributes)))
        return self._classifier(attributes, Ending(scores, (), scores))


# By operator: the ending after such a node, or None if the client cannot take it. A rule is tried
# only if an operand is an ending already, or if the operator is in `_BEGINNING`.
_RULES: dict[str, Callable[..., Ending | Sequence[Ending] | None]] = {
    "ArgMax": Endings._argmax,
    "Cast": Endings._cast,
    "Concat": Endings._concat,
    "Exp": lambda self, _, x: x.then(after.Exp()),
    "Gather": Endings._lookup,
    "Log": Endings._log,
    "LogSoftmax": lambda self, attributes, x: self._softmax(attributes, x, log=True),
    "Sigmoid": lambda self, _, x: x.then(after.Sigmoid()),
    "Softmax": Endings._softmax,
    "Sub": Endings._sub,
    "Transpose": Endings._transpose,
    "ai.onnx.ml.ArrayFeatureExtractor": Endings._extract,
    "ai.onnx.ml.LinearClassifier": Endings._linear_classifier,
    "ai.onnx.ml.Normalizer": Endings._normalizer,
    "ai.onnx.ml.TreeEnsembleClassifier": Endings._classifier,
    "ai.onnx.ml.ZipMap": Endings._zip_map,
}
# The steps that can come first: those that the server cannot take, and those that it need not.
_BEGINNING = {"LogSoftmax", "Sigmoid", "Softmax"} | (_RULES.keys() - OPERATORS.keys())
LAST_STEPS = {*_RULES, *_RESHAPING}
