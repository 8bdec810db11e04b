"""Features that the client computes in the clear, because a later step is not affine in them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tenfold.errors import UnsupportedError
from tenfold.model.steps import before

from .affine import Basis
from .features import ClientPlan, Monomials, Number, Projection
from .precision import Operation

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
        alike = defaultdict[tuple[str, int | None], dict[int, Operation]](dict)
        for place, feature in enumerate(features):
            for x in feature.operations[turn : turn + 1]:
                alike[x.function.__name__, plan.precision(x.precision)][place] = x
        for (name, precision), operations in alike.items():
            step = before.Arithmetic(
                tuple(columns[place] for place in operations),
                name,
                tuple(float(x.operand) for x in operations.values()),
                tuple(float(x.single_operand) for x in operations.values()),
                precision,
            )
            for place, column in zip(operations, plan.add(step, disclosure), strict=True):
                columns[place] = column
    return columns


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
        basis = Basis(plan, inputs)
        terms, bias = basis.fold(inputs, layer.matrix[rows], layer.bias[rows])
        matrix, columns, precision = terms[None], basis.columns, None
    weights = tuple(map(tuple, matrix.tolist()))
    return before.Linear(tuple(columns), weights, tuple(bias.tolist()), precision), rows
