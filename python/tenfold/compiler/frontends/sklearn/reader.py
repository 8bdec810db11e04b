"""A fitted scikit-learn estimator as a graph and the client's steps, checked against itself."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Activation, Graph
from tenfold.compiler.ir.shown import can_jump, every_step, usual_error
from tenfold.compiler.ir.traced import Traced, row_size
from tenfold.compiler.lowering.tables.features import ClientPlan, Number
from tenfold.compiler.lowering.tables.trees import VOTE_TOLERANCE
from tenfold.compiler.options import (
    CLASSIFICATION,
    DEFAULT_RELATIVE_TOLERANCE,
    DEFAULTS,
    REGRESSION,
    Options,
)
from tenfold.errors import UnsupportedError
from tenfold.model.steps import Interface, after

from ..boosting.libraries import library_of
from .answers import JUMP_TOLERANCE, SINGLE_ROUNDING, Answers, ask, at_a_jump, differing
from .boosters import alone
from .distances import TRAINING_SET
from .endings import ending, has_labels, results
from .graphs import build, needs_many_bits
from .kernels import widen_gaussians
from .samples import Samples
from .scores import Ensemble, Network, Predictor, Scores, beside
from .walk import Walk, unwrap

# The error of a score that becomes a probability. The probability's error is no larger.
SCORE_TOLERANCE = 2.0**-11
# However steep the client's steps are, the noise need not be below this share of the largest score.
_FINEST = 2.0**-26
# The samples are thinned to this many encrypted values, since a row of digits is large.
_SAMPLE_VALUES = 1 << 24
_LEAST_ROWS = 16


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
        whole = beside(results(model))
        if not whole.terms:
            raise UnsupportedError("the model reads no feature. Fit it on labels that vary.")
        graph, columns, ranges = build(plan, whole, walk.unselected)
        table = plan.table(*columns)
        # Faults in the samples are reported as they would be at encryption.
        _check_cells(plan, given, [column for own in columns for column in own])
        answers = ask(estimator, given, has_labels(model))
    rows = _thin(answers, len(given), row_size(graph))
    given, answers = given.take(rows), answers.take(rows)
    batches = table.encode(given.for_client())
    graph = widen_gaussians(graph, batches)
    # What a client would refuse must not get as far as a spec.
    interface = Interface.loads(replace(ending(estimator, model, answers), table=table).dumps())
    interface.check([node.shape for node in graph.inputs], [graph.outputs[0].shape])
    (scores,) = graph.results(batches)
    if (wrong := differing(interface, scores, answers, _rounding(whole, scores))).any():
        _check_excuses(estimator, model, given, interface, graph, scores, wrong)
    if TRAINING_SET in plan.disclosures:
        warnings.warn(f"this model discloses its training data. {TRAINING_SET}", stacklevel=5)

    def classify(outputs: list[Floats]) -> NDArray[Any]:
        return interface.label(interface.finish(outputs))

    return Traced(
        graph,
        batches,
        interface.dumps(),
        _disclosures(plan, interface, whole),
        classify if interface.labels else None,
        {node.name: own for node, own in zip(graph.inputs, ranges, strict=True)},
        _tolerance(graph, model, whole, scores),
        REGRESSION if answers.labels is None else CLASSIFICATION,
        on_precision=plan.on_precision,
    )


def _check_cells(plan: ClientPlan, samples: Samples, columns: Sequence[int]) -> None:
    distinct = sorted(set(columns))
    table, step = plan.table(distinct), max(1, _SAMPLE_VALUES * 4 // len(distinct))
    table.encode(samples.take(np.arange(min(step, len(samples)))).for_client())


def _thin(answers: Answers, rows: int, size: int) -> NDArray[np.int64]:
    """Rows from the least result to the greatest, which keeps the outputs' range."""
    count = min(rows, max(_SAMPLE_VALUES // size, _LEAST_ROWS))
    sizes = np.abs(np.column_stack([np.zeros(rows), *answers.results])).max(axis=1)
    order = np.argsort(sizes, kind="stable")
    return np.sort(order[np.linspace(0, rows - 1, count).round().astype(np.int64)])


def _is_single(whole: Scores) -> bool:
    return any(isinstance(part, Ensemble) and part.single for part in whole.terms)


def _rounding(whole: Scores, scores: Floats) -> float:
    """An isotonic curve may be so steep that it shows the rounding of a sum in float32."""
    if not (
        _is_single(whole) and any(isinstance(x, after.Isotonic) for x in every_step(whole.steps))
    ):
        return 0.0
    return usual_error(whole.steps, SINGLE_ROUNDING * np.abs(scores).max(), scores)


def _check_excuses(
    estimator: Any,
    model: Predictor,
    samples: Samples,
    interface: Interface,
    graph: Graph,
    scores: Floats,
    wrong: NDArray[np.bool_],
) -> None:
    """Sums in float32 are rounded in an order of their own, and rounding decides a tie. Nothing
    else excuses a difference."""
    whole = beside(results(model))
    features = (x for part in whole.terms for x in part.features)
    projected = any(isinstance(x, Number) and x.projected for x in features)
    trees = [isinstance(part, Ensemble) for part in whole.terms]
    tied = at_a_jump(interface, whole.steps, scores)
    if (wrong & ~tied).any() and interface.table and (projected or not all(trees)):
        samples = samples.in_double()
        (scores,) = graph.results(interface.table.encode(samples.for_client()))
        answers = ask(estimator, samples, has_labels(model))
        wrong = differing(interface, scores, answers, _rounding(whole, scores))
        tied = at_a_jump(interface, whole.steps, scores)
    if not (wrong & ~tied).any():
        if wrong.any():
            warnings.warn(
                f"on {wrong.sum()} of {len(wrong)} samples, two distances or scores tie, and "
                "Tenfold breaks the tie otherwise than scikit-learn. The spec's error covers that.",
                stacklevel=6,
            )
        return
    if projected and any(trees):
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


def _disclosures(plan: ClientPlan, interface: Interface, whole: Scores) -> tuple[str, ...]:
    named = "the columns' names, " if plan.names else ""
    shown = f"The spec shows {named}which columns are read, and which of those may be missing."
    classes = ["The spec lists the classes."] if interface.classes or interface.labels else []
    apart = len(whole.terms) > 1 and any(isinstance(x, after.Branches) for x in whole.steps)
    members = (
        "The client combines the members, so a reply holds their scores apart, and the spec shows "
        "how they are weighed."
    )
    return (shown, *plan.disclosures, *[members] * apart, *classes)


def _tolerance(graph: Graph, model: Predictor, whole: Scores, scores: Floats) -> float | None:
    fitted = any(isinstance(x, Activation) and x.error == math.inf for x in graph.nodes)
    if fitted and not needs_many_bits(whole):
        # Polynomials stand in for these, and how closely is the compiler's choice.
        return None
    if not whole.steps:
        tolerance = _share_of_spread(scores)
        # A polynomial kernel's decisions reach far beyond the margin, near which labels change.
        kernels = any(callable(x.activation) for x in whole.terms if isinstance(x, Network))
        return (
            min(tolerance, SCORE_TOLERANCE) if tolerance and kernels and model.labels else tolerance
        )
    steps, members = whole.steps, [own for own, _ in model.targets] or [model]
    if [type(step) for step in steps] == [after.Exp]:
        # The result's error is then relative to its size.
        return SCORE_TOLERANCE
    wanted: float | None = VOTE_TOLERANCE if any(own.votes for own in members) else SCORE_TOLERANCE
    if not all(own.probabilities for own in members):
        wanted = _share_of_spread(after.run(steps, scores))
    tolerance = _share_of_spread(scores) if model.values else SCORE_TOLERANCE
    if wanted is None or tolerance is None:
        wanted = tolerance = SCORE_TOLERANCE
    if any(own.votes for own in members):
        wanted = min(wanted, VOTE_TOLERANCE)
    if can_jump(steps) and steps != (after.OneVersusRest(True),):
        tolerance = min(tolerance, JUMP_TOLERANCE)
    choices = every_step([*steps, *(step for own in members for step in own.labels)])
    ties = [x.tie for x in choices if isinstance(x, after.Argmax | after.Vote) and x.tie]
    tolerance = min([tolerance, *ties])
    # The stated error comes of the tolerance, and must cover the library's own rounding too.
    finest = (2 * SINGLE_ROUNDING if _is_single(whole) else _FINEST) * np.abs(scores).max()
    while tolerance > finest and usual_error(steps, tolerance, scores) > wanted:
        tolerance /= 2
    return tolerance


def _share_of_spread(values: Floats) -> float | None:
    """A target such as a year varies far less than its size."""
    spread = np.ptp(values, axis=0)
    spread = spread[spread > 2.0**-24 * np.abs(values).max()]
    return (
        DEFAULT_RELATIVE_TOLERANCE * 2.0 ** np.floor(np.log2(spread.min())) if spread.size else None
    )
