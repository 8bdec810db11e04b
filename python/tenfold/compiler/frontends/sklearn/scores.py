"""What an estimator predicts, as sums that the server computes and steps that the client takes.

Wrappers combine their members' scores with these operations. Whatever is linear in the server's
sums stays on the server, so the client sees no more of the members than it must.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array, identity, vstack

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.tensor import Value
from tenfold.compiler.lowering.tables.features import ClientPlan
from tenfold.compiler.lowering.tables.splits import Tree
from tenfold.compiler.lowering.tables.trees import VOTE_TOLERANCE
from tenfold.errors import UnsupportedError
from tenfold.model.steps import after

from .steps import Features

Steps: TypeAlias = tuple[after.Step, ...]
BINARY: Steps = (after.Sigmoid(), after.Complement())
# Makes zeros of the shares of votes that are zero but for noise, before a quotient or a logarithm.
DEAD_ZONE = after.Isotonic(
    (VOTE_TOLERANCE, 2 * VOTE_TOLERANCE, 1.0), (0.0, 2 * VOTE_TOLERANCE, 1.0)
)


@dataclass(frozen=True, eq=False)
class Squares:
    """Adds `matrix @ z**2` to a first layer, where `z` is `(features - centre) * factors`."""

    centre: Floats
    factors: Floats
    matrix: Floats


@dataclass(frozen=True, eq=False)
class Network:
    """Matrices and biases, with `activation` between them."""

    features: Features
    layers: list[tuple[Floats, Floats]]
    # An MLP's by its name, or a kernel.
    activation: str | Callable[[Builder, Value], Value] = "identity"
    squares: Squares | None = None

    @property
    def width(self) -> int:
        return len(self.layers[-1][1])


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The sum of the trees, which compare floats of `bits` bits, and take NaN if `missing`."""

    features: Features
    trees: list[Tree]
    bits: int
    missing: bool
    # Whether the library adds them up in float32.
    single: bool = False

    @property
    def width(self) -> int:
        return int(self.trees[0].values.shape[1])


Part: TypeAlias = Network | Ensemble


@dataclass(frozen=True, eq=False)
class Scores:
    """The server gives `bias` plus each part times its matrix. The client then takes `steps`."""

    terms: Mapping[Part, csr_array]
    bias: Floats
    steps: Steps = ()

    @classmethod
    def of(cls, part: Part, bias: Any = 0.0) -> Scores:
        return cls({part: csr_array(identity(part.width))}, np.zeros(part.width) + bias)

    @classmethod
    def linear(cls, features: Features, matrix: Floats, bias: Floats) -> Scores:
        return cls.of(Network(features, [(matrix, bias)]))

    @property
    def width(self) -> int:
        """After the steps."""
        return int(after.run(self.steps, np.zeros((0, len(self.bias)))).shape[1])

    def then(self, *steps: after.Step) -> Scores:
        return replace(self, steps=(*self.steps, *steps))

    def affine(self, matrix: Any, bias: Any = 0.0) -> Scores:
        matrix = np.atleast_2d(np.asarray(matrix, np.float64))
        if not self.steps:
            terms = {part: csr_array(matrix) @ own for part, own in self.terms.items()}
            return Scores(terms, matrix @ self.bias + bias)
        *first, last = self.steps
        if not isinstance(last, after.Affine):
            return self.then(after.Affine.of(matrix, bias))
        both = after.Affine.of(matrix @ last.weights, matrix @ last.bias + bias)
        return replace(self, steps=(*first, both))

    def scaled(self, factor: float, shift: float = 0.0) -> Scores:
        if self.steps:
            return self.then(after.Rescale(float(factor), float(shift)))
        terms = {part: own * factor for part, own in self.terms.items()}
        return Scores(terms, self.bias * factor + shift)

    def columns(self, which: Any) -> Scores:
        if self.steps[-1:] == (after.Complement(),) and self.width == 2 and list(which) == [1]:
            return replace(self, steps=self.steps[:-1])
        return self.affine(np.eye(self.width)[which])

    def each(self, steps: Sequence[Steps]) -> Scores:
        """Other steps for each value."""
        branches = tuple(after.Branch(i, i + 1, own) for i, own in enumerate(steps))
        return self.then(*steps[0]) if len(steps) == 1 else self.then(after.Branches(branches))


def beside(all_scores: Sequence[Scores]) -> Scores:
    """Their values in one vector."""
    if len(all_scores) == 1:
        return all_scores[0]
    sizes = [len(x.bias) for x in all_scores]
    terms = {}
    for part in dict.fromkeys(part for x in all_scores for part in x.terms):
        blocks = [x.terms.get(part, csr_array((len(x.bias), part.width))) for x in all_scores]
        terms[part] = csr_array(vstack(blocks, "csr"))
    joined = Scores(terms, np.concatenate([x.bias for x in all_scores]))
    if not any(x.steps for x in all_scores):
        return joined
    ends = zip(itertools.accumulate(sizes), sizes, all_scores, strict=True)
    branches = (after.Branch(stop - size, stop, x.steps) for stop, size, x in ends)
    return joined.then(after.Branches(tuple(branches)))


def total(all_scores: Sequence[Scores], matrices: Sequence[Floats], bias: Any = 0.0) -> Scores:
    """`bias` plus each times its matrix. The server adds up those that have no steps."""
    pairs = list(zip(all_scores, matrices, strict=True))
    stepped, bare = [x for x in pairs if x[0].steps], [x for x in pairs if not x[0].steps]
    if bare:
        own = beside([x for x, _ in bare]).affine(np.hstack([m for _, m in bare]), bias)
        if not stepped:
            return own
        stepped, bias = [(own, np.eye(own.width)), *stepped], 0.0
    return beside([x for x, _ in stepped]).affine(np.hstack([m for _, m in stepped]), bias)


def mean(all_scores: Sequence[Scores], weights: Any = None) -> Scores:
    shares = np.ones(len(all_scores)) if weights is None else np.asarray(weights, np.float64)
    unit = np.eye(all_scores[0].width)
    return total(all_scores, [unit * share for share in shares / shares.sum()])


@dataclass(frozen=True, eq=False)
class Predictor:
    """What an estimator's methods give, as far as it has them."""

    # Of `predict_proba`, `decision_function` and a regressor's `predict`.
    probabilities: Scores | None = None
    decision: Scores | None = None
    values: Scores | None = None
    # From `result` to the index of the class, ending in `Argmax` or `Greater`. If there are none,
    # `predict` does not follow from the result.
    labels: Steps = ()
    # Where it does not: the estimator without its probabilities.
    chooser: Predictor | None = None
    # Whether the results often tie, as shares of votes do.
    votes: bool = False
    # For two classes: the log-odds over the decision, if that is a constant.
    odds: float | None = None
    # For several targets, each of which has classes of its own.
    targets: Sequence[tuple[Predictor, Sequence[Any]]] = field(default_factory=tuple)

    @classmethod
    def classifier(
        cls,
        probabilities: Scores | None = None,
        decision: Scores | None = None,
        *,
        votes: bool = False,
        odds: float | None = None,
    ) -> Predictor:
        """One that predicts the best class."""
        result, tie = probabilities or decision, VOTE_TOLERANCE if votes else 0.0
        assert result
        last: after.Step = after.Argmax(tie=tie)
        if result.width == 1 and not probabilities:
            last = after.Greater(0.0)
        return cls(probabilities, decision, labels=(last,), votes=votes, odds=odds)

    @property
    def result(self) -> Scores:
        """What `decrypt` returns."""
        return self.method("predict_proba", "decision_function", "values")

    def method(self, *names: str) -> Scores:
        """The first of these methods that it has."""
        own = {
            "predict_proba": self.probabilities,
            "decision_function": self.decision,
            "values": self.values,
        }
        if found := next(filter(None, map(own.get, names)), None):
            return found
        raise UnsupportedError(
            f"the {names[0]} of one of its members cannot be compiled. Give each member one target."
        )

    def one_hot(self) -> Scores:
        """1 for the class that it predicts, and 0 for the others."""
        if self.chooser:
            return self.chooser.one_hot()
        if not self.labels:
            raise UnsupportedError(
                "a member's predict does not follow from its probabilities. Use soft voting."
            )
        return self.result.then(*one_hot(self.labels))


def one_hot(labels: Steps) -> Steps:
    *first, last = labels
    if isinstance(last, after.Argmax):
        return (*first, after.Vote(last.tie))
    assert isinstance(last, after.Greater)
    above = after.Rescale(1.0, -last.threshold), after.Apply("is_positive")
    return (*first, *above, after.Complement())


def by_pairs(second_wins: Scores, confidence: Scores, classes: int) -> Scores:
    """scikit-learn's decision from every `i` against `j`: votes, with confidence to break ties."""
    signs, firsts = pair_votes(classes)
    leaning = confidence.affine(signs).then(after.Apply("softsign"))
    return total([second_wins, leaning], [signs, np.eye(classes) / 3], firsts)


def pair_votes(classes: int) -> tuple[Floats, Floats]:
    """The matrix and the bias that count each class's wins, from whether each pair's second won."""
    first, second = (np.eye(classes)[own].T for own in np.triu_indices(classes, 1))
    return second - first, first.sum(axis=1)


Reader: TypeAlias = Callable[[Any, Features, ClientPlan], Predictor]
