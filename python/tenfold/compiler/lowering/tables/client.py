"""Features that the client computes in the clear, because a later step is not affine in them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tenfold.errors import UnsupportedError
from tenfold.model.steps import before

from .affine import Basis
from .features import Choice, ClientPlan, Feature, Monomials, Number, Projection
from .precision import Curve, Curves, Operation

# A larger one would fill much of the spec, so it is cut to the rows that are read.
_WHOLE_MATRIX = 1 << 18


def on_client(plan: ClientPlan, features: Sequence[Number], why: str) -> list[int]:
    """A column that holds each feature. `why` names the step that needs them in the clear.

    The operations are not folded into one, so that each rounds as the model's own does.
    """
    disclosure = (
        f"The client computes the input of {why}, so the spec holds the scaling, imputed values "
        "and projections that come before it."
    )
    layers = defaultdict[Projection | Monomials, dict[int, None]](dict)
    for source in (x.source for x in features if not isinstance(x.source, int)):
        layers[source[0]][source[1]] = None
    projected: dict[tuple[Projection | Monomials, int], int] = {}
    for layer, read in layers.items():
        product, rows = _projection(plan, layer, list(read), why)
        added = plan.add(product, disclosure)
        projected |= {(layer, row): column for row, column in zip(rows, added, strict=True)}
    columns = [x.source if isinstance(x.source, int) else projected[x.source] for x in features]
    for turn in range(max((len(x.operations) for x in features), default=0)):
        alike = defaultdict[tuple[Curves | str, int | None], dict[int, Operation]](dict)
        for place, feature in enumerate(features):
            for x in feature.operations[turn : turn + 1]:
                kind = x.function.curves if isinstance(x.function, Curve) else x.function.__name__
                alike[kind, plan.precision(x.precision)][place] = x
        for (kind, precision), operations in alike.items():
            inputs, listed = tuple(columns[place] for place in operations), operations.values()
            if isinstance(kind, Curves):
                places = [x.function.place for x in listed if isinstance(x.function, Curve)]
                added = plan.add(kind.describe(inputs, places, precision), kind.disclosure)
                plan.bounds |= dict.fromkeys(added, kind.bounds) if kind.bounds else {}
            else:
                operands = tuple(float(x.operand) for x in listed)
                narrow = tuple(float(x.single_operand) for x in listed)
                step = before.Arithmetic(inputs, kind, operands, narrow, precision)
                added = plan.add(step, disclosure)
            for place, column in zip(operations, added, strict=True):
                columns[place] = column
    return columns


def in_the_clear(plan: ClientPlan, features: Sequence[Feature], why: str) -> list[int]:
    """As `on_client`, and for the codes of categories too."""
    numbers = iter(on_client(plan, [x for x in features if isinstance(x, Number)], why))
    return [next(numbers) if isinstance(x, Number) else _code(plan, x, why) for x in features]


def _code(plan: ClientPlan, feature: Choice, why: str) -> int:
    states = feature.defined()
    weights = tuple(feature.values[states].astype(np.float64).tolist())
    step = before.Linear(tuple(plan.flags(feature.source, states)), (weights,), (0.0,))
    return plan.add(step, f"The client computes the input of {why}, with the categories' codes.")[0]


def basis_of(plan: ClientPlan, features: Sequence[Feature]) -> Basis:
    """The client computes a feature as far as its last curve or clip, and the server the rest."""
    bent = list(dict.fromkeys(_bent(features)))
    ends = [max(i + 1 for i, x in enumerate(f.operations) if not x.is_affine) for f in bent]
    heads = [replace(f, operations=f.operations[:end]) for f, end in zip(bent, ends, strict=True)]
    parts = zip(bent, ends, on_client(plan, heads, "a step that is not linear"), strict=True)
    moved: dict[Feature, Feature] = {
        f: replace(f, source=column, operations=f.operations[end:]) for f, end, column in parts
    }
    return Basis(plan, features, moved)


def _bent(features: Sequence[Feature]) -> Iterator[Number]:
    """The outermost features that are not affine in their sources."""
    numbers = [x for x in features if isinstance(x, Number)]
    yield from (x for x in numbers if not x.is_affine)
    sources = (x.source for x in numbers if x.is_affine)
    for layer in dict.fromkeys(own[0] for own in sources if not isinstance(own, int)):
        yield from _bent(layer.inputs)


def _projection(
    plan: ClientPlan, layer: Projection | Monomials, rows: list[int], why: str
) -> tuple[before.Linear, list[int]]:
    """The step, and the rows of the layer that it computes, which include these."""
    if isinstance(layer, Monomials):
        raise UnsupportedError(
            f"polynomial features cannot come before {why}. Compute them before the pipeline."
        )
    columns = on_client(plan, [x for x in layer.inputs if isinstance(x, Number)], why)
    if len(columns) == len(layer.inputs) and layer.matrix.size <= _WHOLE_MATRIX:
        # The very product that the model takes, so that it is summed in the same order.
        matrix, bias, rows = layer.matrix, layer.bias, list(range(len(layer.bias)))
        precision = plan.precision(layer.precision)
    else:
        numbers = map(Number, columns)
        inputs = [next(numbers) if isinstance(x, Number) else x for x in layer.inputs]
        basis = basis_of(plan, inputs)
        terms, bias = basis.fold(inputs, layer.matrix[rows], layer.bias[rows])
        matrix, columns, precision = terms[None], basis.columns, None
    weights = tuple(map(tuple, matrix.tolist()))
    return before.Linear(tuple(columns), weights, tuple(bias.tolist()), precision), rows
