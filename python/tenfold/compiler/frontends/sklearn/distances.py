"""Models that go by the distances to some points: k-means, and nearest neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import cluster, neighbors
from sklearn.base import is_classifier

from tenfold._util.conversion import Floats
from tenfold.compiler.lowering.tables.features import ClientPlan
from tenfold.compiler.options import LARGEST
from tenfold.errors import UnsupportedError
from tenfold.model.steps import after

from .scores import Network, Predictor, Reader, Scores, Squares, beside
from .steps import Features, dense

MAX_POINTS, MAX_COORDINATES = 1 << 16, 1 << 24
# What a reply takes for each value, and a server for each weight.
_REPLY_BYTES, _WEIGHT_BYTES = 32, 64
# Squared distances are in units of which a typical last neighbour has this many, and the second
# number is a tie. That is twice the noise of a model whose result can jump.
_TYPICAL, _TIE = 2.0**6, 2.0**-15
_PROBED_ROWS = 256
TRAINING_SET = (
    "The client picks the neighbours, so a reply holds every training row's target and its "
    "distance. A few queries reveal the whole training set."
)


def check_points(points: Any, what: str, nearest: str) -> None:
    count, width = points.shape
    if count > MAX_POINTS or count * width > MAX_COORDINATES:
        raise UnsupportedError(
            f"its {count:,} {what} of {width:,} features would take the server {count * width:,} "
            f"products a row and about {count * width * _WEIGHT_BYTES / 1e6:,.0f} MB. The limits "
            f"are {MAX_POINTS:,} {what} and 2**24 products. {nearest}."
        )


def squared_distances(points: Floats, factor: float) -> tuple[tuple[Floats, Floats], Squares]:
    """A layer and its squares, which give `factor` times the squared distance to each point."""
    centre = points.mean(axis=0)
    offsets, width = points - centre, points.shape[1]
    bias = factor * (np.square(offsets).sum(axis=1) + 2 * offsets @ centre)
    squares = Squares(centre, np.full(width, np.sqrt(factor)), np.ones(points.shape))
    return (-2 * factor * offsets, bias), squares


def _k_means(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    check_points(model.cluster_centers_, "centres", "Use fewer clusters or features")
    layer, squares = squared_distances(dense(model.cluster_centers_), 1.0)
    scores = Scores.of(Network(x, [layer], squares=squares))
    plan.disclose("A reply holds the distance to each centre, so a few queries reveal the centres.")
    nearest = after.Rescale(-1.0), after.Argmax()
    return Predictor(values=scores.then(after.Clip(0.0, LARGEST), after.Raise(0.5)), labels=nearest)


def _check_neighbours(model: Any) -> None:
    if model.effective_metric_ != "euclidean" or callable(model.weights):
        raise UnsupportedError(
            "only Euclidean distances, with weights 'uniform' or 'distance', can be compiled. "
            "For cosines, put a Normalizer before it."
        )
    if is_classifier(model) and model.outputs_2d_:
        raise UnsupportedError("it has several targets. Fit it in a MultiOutputClassifier.")
    rows = model.n_samples_fit_
    nearest = (
        f"Each reply would be {2 * rows * _REPLY_BYTES / 1e6:.1f} MB. Fit it on fewer rows, or use "
        "HistGradientBoosting or an MLP, which keep no rows"
    )
    check_points(model._fit_X, "training rows", nearest)


def _neighbours(model: Any, x: Features, plan: ClientPlan) -> Predictor:
    _check_neighbours(model)
    points, count = dense(model._fit_X), int(model.n_neighbors)
    probes = points[:: -(-len(points) // _PROBED_ROWS)]
    last = model.kneighbors(probes, min(count + 1, len(points)))[0][:, -1] ** 2
    # Rows that are repeated have no distance, and with only those the spread must serve.
    typical = np.median(last[last > 0]) if last.any() else points.var(axis=0).sum() or 1.0
    layer, squares = squared_distances(points, _TYPICAL / typical)
    # The row's own square is the same for every point, so only weights need it.
    weighted = model.weights == "distance"
    distances = Scores.of(Network(x, [layer], squares=squares if weighted else None))
    plan.disclose(TRAINING_SET)
    targets = dense(model._y).reshape(len(points), -1)
    if is_classifier(model):
        pick = after.Neighbours(len(points), count, len(model.classes_), weighted, _TIE)
        return Predictor.classifier(beside([distances, Scores({}, targets.ravel())]).then(pick))
    # The targets share the distances' noise, so they get the same size.
    middle, unit = targets.mean(axis=0), np.ptp(targets, axis=0) / _TYPICAL
    unit = np.where(unit > 0, unit, 1.0)
    both = beside([distances, Scores({}, ((targets - middle) / unit).ravel())])
    pick = after.Neighbours(len(points), count, None, weighted, _TIE)
    return Predictor(values=both.then(pick).affine(np.diag(unit), middle))


READERS: dict[type, Reader] = {
    cluster.KMeans: _k_means,
    cluster.MiniBatchKMeans: _k_means,
    neighbors.KNeighborsClassifier: _neighbours,
    neighbors.KNeighborsRegressor: _neighbours,
}
