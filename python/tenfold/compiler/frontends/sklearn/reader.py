"""A fitted scikit-learn estimator as a graph and the client's steps, checked against itself."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_outlier_detector

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Activation, Graph
from tenfold.compiler.ir.traced import Traced
from tenfold.compiler.lowering.tables.affine import Basis, OnServer, leaves
from tenfold.compiler.lowering.tables.client import basis_of
from tenfold.compiler.lowering.tables.features import (
    Choice,
    ClientPlan,
    Feature,
    Number,
    is_imputed,
)
from tenfold.compiler.lowering.tables.trees import VOTE_TOLERANCE, trace_trees
from tenfold.compiler.options import (
    CLASSIFICATION,
    DEFAULT_RELATIVE_TOLERANCE,
    DEFAULTS,
    REGRESSION,
    Options,
)
from tenfold.errors import FormatError, UnsupportedError
from tenfold.model.steps import Interface, Result, after

from ..boosting.libraries import library_of
from .boosters import alone
from .models import ACTIVATIONS, Ensemble, Network
from .samples import Samples
from .steps import dense, plain
from .walk import Walk, unwrap

# The error of a score that becomes a probability. The probability's error is no larger.
SCORE_TOLERANCE = 2.0**-11
# How far the traced model may be from the estimator, relative to its largest result. Parts that
# were fitted in float32 round more than ours do.
_CHECK_TOLERANCE = 2.0**-16
# The samples are thinned to this many encrypted values, since a row of digits is large.
_SAMPLE_VALUES = 1 << 24
_LEAST_ROWS = 16
_OUTLIER_LABELS = (-1, 1)


def read_sklearn(estimator: Any, samples: Any, options: Options = DEFAULTS) -> Traced:
    estimator = unwrap(estimator)
    if library := library_of(estimator):
        estimator = alone(estimator, library)
    with warnings.catch_warnings():
        # Steps are probed with bare arrays and unknown categories, and would warn of both.
        warnings.simplefilter("ignore")
        given = Samples.read(estimator, samples)
        plan = ClientPlan(given.for_client(), len(given.columns), given.names, options)
        plan.categories = given.categories()
        walk = Walk(plan)
        model = walk.model(estimator)
        if isinstance(model, Ensemble):
            graph, columns = trace_trees(
                plan,
                model.features,
                model.trees,
                model.bias,
                bits=model.bits,
                missing=model.missing,
            )
            input_range: Any = (0.0, 1.0)
        else:
            basis = basis_of(plan, [*model.features, *_sendable(plan, walk.unselected)])
            graph, columns = _network(basis, model), basis.columns
            input_range = (basis.low, basis.high)
        table = plan.table(columns)
        # Faults in the samples are reported as they would be at encryption.
        _check_cells(plan, given, columns)
        expected, labels = _ask(estimator, given)
    rows = _thin(expected, len(columns))
    batch = table.encode(given.take(rows).for_client())[0]
    steps = (*model.steps, *([after.Reshape(())] if expected.ndim == 1 else []))
    interface = Interface(table, (Result(0, steps),))
    votes = isinstance(model, Ensemble) and model.votes
    if labels is not None:
        interface = _with_classes(interface, estimator, expected, labels, votes)
    # What a client would refuse must not get as far as a spec.
    interface = Interface.loads(interface.dumps())
    interface.check([graph.inputs[0].shape], [graph.outputs[0].shape])
    (scores,) = graph.results([batch])
    if not _agrees(interface, scores, expected[rows], None if labels is None else labels[rows]):
        _check_in_double(estimator, model, given.take(rows).in_double(), interface, graph)

    def classify(outputs: list[Floats]) -> NDArray[Any]:
        return after.run(interface.labels, interface.finish(outputs)[0])

    return Traced(
        graph,
        [batch],
        interface.dumps(),
        _disclosures(plan, interface),
        classify if interface.labels else None,
        input_range,
        _tolerance(graph, model, scores),
        REGRESSION if labels is None else CLASSIFICATION,
    )


def _sendable(plan: ClientPlan, unselected: Sequence[Feature]) -> list[Feature]:
    """Features that are sent though their weights are zero, so that the selection stays hidden."""
    features, sendable = list(leaves(unselected)), []
    numbers = [x for x in features if isinstance(x, Number)]
    # The steps that give a column bounds have checked it.
    doubtful = [x for x in numbers if x.source not in plan.bounds]
    columns, gaps = (
        [x.source for x in doubtful if isinstance(x.source, int)],
        map(is_imputed, doubtful),
    )
    held = iter(plan.table().hold_numbers(plan.samples, columns, [*gaps]) if columns else ())
    numeric = (x.source in plan.bounds or next(held) for x in numbers)
    for feature in features:
        # It must not make the client refuse a cell that the model takes.
        if next(numeric) if isinstance(feature, Number) else _keeps_its_states(feature):
            sendable.append(feature)
        else:
            plan.disclose("The spec shows some of the columns that feature selection left out.")
    return sendable


def _keeps_its_states(feature: Choice) -> bool:
    try:
        return bool((feature.defined() == feature.allowed).all())
    except ValueError:
        # Its values are text.
        return False


def _network(basis: Basis, model: Network) -> Graph:
    server = OnServer(basis)
    value = server.affine(model.features, *model.layers[0], "Dense")
    for matrix, bias in model.layers[1:]:
        if model.activation != "identity":
            server.builder.operator = model.activation
            value = server.builder.activate(value, ACTIVATIONS[model.activation])
        value = server.dense(value, matrix, bias, "Dense")
    return server.builder.finish([server.builder.output("y", value, value.shape)])


def _check_cells(plan: ClientPlan, samples: Samples, columns: Sequence[int]) -> None:
    distinct = sorted(set(columns))
    table, step = plan.table(distinct), max(1, _SAMPLE_VALUES * 4 // len(distinct))
    table.encode(samples.take(np.arange(min(step, len(samples)))).for_client())


def _ask(estimator: Any, samples: Samples) -> tuple[Floats, NDArray[Any] | None]:
    """What `decrypt` must return, and the labels of a classifier or a detector of outliers."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with contextlib.suppress(ValueError, TypeError):
            return _answers(estimator, samples)
        try:
            return _answers(estimator, samples.plainest())
        except (ValueError, TypeError) as error:
            raise FormatError(
                "the model's own predict fails on the samples. Give rows like those it was "
                "fitted on."
            ) from error


def _answers(estimator: Any, samples: Samples) -> tuple[Floats, NDArray[Any] | None]:
    predictions, last = estimator.predict(samples.for_estimator()), estimator
    while hasattr(last, "steps"):
        last = unwrap(last.steps[-1][1])
    if not (is_classifier(estimator) or is_outlier_detector(last)):
        return dense(predictions), None
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    labels = np.asarray(predictions)
    # CatBoost gives its labels as a column.
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    return dense(getattr(estimator, method)(samples.for_estimator())), labels


def _thin(expected: Floats, size: int) -> NDArray[np.int64]:
    """Rows from the least result to the greatest, which keeps the outputs' range."""
    count = min(len(expected), max(_SAMPLE_VALUES // size, _LEAST_ROWS))
    order = np.argsort(np.abs(expected).reshape(len(expected), -1).max(axis=1), kind="stable")
    return np.sort(order[np.linspace(0, len(order) - 1, count).round().astype(np.int64)])


def _with_classes(
    interface: Interface, estimator: Any, expected: Floats, labels: NDArray[Any], votes: bool
) -> Interface:
    classes = tuple(plain(label) for label in getattr(estimator, "classes_", _OUTLIER_LABELS))
    steps: tuple[after.Step, ...]
    if labels.ndim > 1:
        steps = (after.Greater(0.5 if hasattr(estimator, "predict_proba") else 0.0),)
    elif expected.ndim == 1:
        steps = (after.Greater(0.0), after.Lookup(classes))
    else:
        steps = (after.Argmax(tie=VOTE_TOLERANCE if votes else 0.0), after.Lookup(classes))
    return replace(interface, classes=classes, labels=steps)


def _agrees(
    interface: Interface, scores: Floats, expected: Floats, labels: NDArray[Any] | None
) -> bool:
    result = interface.finish([scores])[0]
    allowed = _CHECK_TOLERANCE * np.abs(expected).max()
    same = result.shape == expected.shape and (np.abs(result - expected) <= allowed).all()
    if same and labels is not None:
        differ = (
            (after.run(interface.labels, result) != labels).reshape(len(labels), -1).any(axis=1)
        )
        # Rounding may decide between classes that are level.
        if isinstance(first := interface.labels[0], after.Greater):
            gaps = np.abs(expected - first.threshold).reshape(len(labels), -1).min(axis=1)
        else:
            gaps = np.ptp(np.sort(expected, axis=1)[:, -2:], axis=1)
        same = not (differ & (gaps > 2 * allowed + VOTE_TOLERANCE)).any()
    return bool(same)


def _check_in_double(
    estimator: Any, model: Network | Ensemble, samples: Samples, interface: Interface, graph: Graph
) -> None:
    """Sums in float32 are rounded in an order of their own. Nothing else excuses a difference."""
    projected = any(isinstance(x, Number) and x.projected for x in model.features)
    if interface.table and (isinstance(model, Network) or projected):
        (scores,) = graph.results(interface.table.encode(samples.for_client()))
        if _agrees(interface, scores, *_ask(estimator, samples)):
            return
    if projected and isinstance(model, Ensemble):
        raise UnsupportedError(
            "the model's own results on the samples differ from Tenfold's. After this projection, "
            "rounding decides the path of training rows that lie exactly on a tree's threshold. "
            "Compile with rows that the model was not fitted on, or project beforehand."
        )
    raise UnsupportedError(
        "the model's own results on the samples differ from those of its steps as Tenfold "
        "reads them, so it uses an option, a subclass or a release of scikit-learn that is "
        "not supported. Use the steps that docs/guides/scikit-learn.md lists."
    )


def _disclosures(plan: ClientPlan, interface: Interface) -> tuple[str, ...]:
    named = "the columns' names, " if plan.names else ""
    shown = f"The spec shows {named}which columns are read, and which of those may be missing."
    classes = ["The spec lists the classes."] if interface.classes else []
    return (shown, *plan.disclosures, *classes)


def _tolerance(graph: Graph, model: Network | Ensemble, scores: Floats) -> float | None:
    if any(isinstance(node, Activation) for node in graph.nodes):
        # Polynomials stand in for these, and how closely is the compiler's choice.
        return None
    if isinstance(model, Ensemble) and model.votes:
        return VOTE_TOLERANCE
    if model.steps:
        return SCORE_TOLERANCE
    # A target such as a year varies far less than its size.
    spread = np.ptp(scores, axis=0)
    spread = spread[spread > 2.0**-24 * np.abs(scores).max()]
    return (
        DEFAULT_RELATIVE_TOLERANCE * 2.0 ** np.floor(np.log2(spread.min())) if spread.size else None
    )
