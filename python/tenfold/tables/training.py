"""Linear, ridge and logistic regression, as the server computes them.

`estimators` takes the last step, on decrypted sums whose number does not depend on the rows.
"""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..array.array import EncryptedArray
from ..array.totals import at_level, combined
from ..errors import DepthError, RangeError, ShapeError, UnsupportedError
from . import gram, standardising
from .blocks import Block, Rows, length, opened
from .column import Column, covered
from .keys import LAST_LEVEL
from .query import Query, Result, Sums
from .refusals import Refusing, refuse_options
from .series import Series
from .table import Table
from .terms import ONE, Stored, Term, ordered, product

MAX_FEATURES, MAX_LOGISTIC_FEATURES = 255, 62
# The degree of the polynomials of the score from which the loss is rebuilt, and that for its
# Hessian, which has most of the sums and need only be roughly right.
DEGREE, HESSIAN_DEGREE = 32, 12
# Least squares fits labels of -1 and 1 times this, so that scores five times as large stay within
# [-1, 1], where Chebyshev's polynomials are bounded.
_LABEL = 0.2
# Each round of the solver takes two levels. It ends with all eigenvalues within this ratio.
_FEWEST_ROUNDS, _FINAL_RATIO = 4, 0.92
# The levels for the Gram matrix, the scores, their polynomials and the totals.
_OTHER_LEVELS = 2 + 2 + DEGREE.bit_length() - 1 + 1
# Before the mask, a column meets its constants, which are scaled first, and is skewed.
_COLUMN_LEVELS = 2
# The trace is at most the number of columns, on the rows that were standardised. This leaves room
# for appended ones that vary more.
_SLACK = 1.25
# scikit-learn's options that only choose the way to the same optimum.
_IGNORED = ("max_iter", "tol", "solver", "random_state", "n_jobs", "copy_X")


class _Problem(NamedTuple):
    rows: Rows
    features: list[Series]
    targets: list[Series]
    # The flag of the rows that have no gap in any of those.
    complete: Term

    def describe(self) -> dict[str, Any]:
        names = [series.name for series in self.features]
        return {"names": names, "features": [series.unit() for series in self.features]}


def _problem(X: Any, y: Any, most: int) -> _Problem:
    if not isinstance(X, Table) or not isinstance(y, Table | Column):
        raise UnsupportedError(
            f"fit got {type(X).__name__} and {type(y).__name__}. Give an encrypted table and one "
            'of its columns, as in fit(table[["age", "bmi"]], table["ill"]).'
        )
    rows, features = X._rows, list(X._columns.values())
    targets = [y[name] for name in y] if isinstance(y, Table) else [y]
    rows = rows.doubting(covered(rows, target) for target in targets)
    if not targets or not 0 < len(features) <= most:
        raise ShapeError(f"fit takes a target and from 1 to {most} features. Select those.")
    if odd := [series for series in features if not series.is_numeric]:
        raise UnsupportedError(
            f"fit needs numbers, and {odd[0].title} is of the kind {odd[0].kind!r}. Give a "
            'condition for each category instead, as in table.assign(male=table["sex"] == "M").'
        )
    wanted = [target._series for target in targets]
    return _Problem(rows, features, wanted, product(*(x.values.present for x in features + wanted)))


def _strength(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise RangeError(f"{name} is {value!r}. Give a number that is not negative.")
    return float(value)


class _Trainer(Refusing):
    _ADVICE = "Decrypt what fit returns, which gives a scikit-learn estimator."

    def _accept(self, options: dict[str, Any], **allowed: Any) -> None:
        given = {name: value for name, value in options.items() if name not in _IGNORED}
        refuse_options(type(self).__name__, given, **allowed)

    def __bool__(self) -> bool:  # type: ignore[override]
        return True


class Ridge(_Trainer):
    """scikit-learn's Ridge, on columns in any units. It needs no `training=True`."""

    def __init__(self, alpha: float = 1.0, *, fit_intercept: bool = True, **options: Any) -> None:
        self._accept(options, positive=False)
        self.alpha, self.fit_intercept = _strength(alpha, "alpha"), bool(fit_intercept)
        if math.isinf(self.alpha):
            raise RangeError("alpha is infinite. Give a finite number.")

    def fit(self, X: Table, y: Column | Table, **options: Any) -> Result:
        """An encrypted estimator, of the selected rows that have no gap in `X` or `y`."""
        refuse_options("fit", options, sample_weight=None)
        problem = _problem(X, y, MAX_FEATURES)
        query, count = Query(problem.rows, type(self).__name__), len(problem.features)
        terms = [x.numbers("a regression").term for x in problem.features + problem.targets]
        answer = {
            "kind": "linear",
            "alpha": None if isinstance(self, LinearRegression) else self.alpha,
            "intercept": self.fit_intercept,
            "single": isinstance(y, Column),
            "targets": [series.unit() for series in problem.targets],
            "count": query.total(problem.complete),
            "sums": [query.total(problem.complete, term) for term in terms],
            "products": [
                [query.total(problem.complete, left, right) for right in terms]
                for left in terms[:count]
            ],
        }
        return query.result(answer | problem.describe())


class LinearRegression(Ridge):
    """scikit-learn's LinearRegression, on columns in any units. It needs no `training=True`."""

    def __init__(self, *, fit_intercept: bool = True, **options: Any) -> None:
        super().__init__(0.0, fit_intercept=fit_intercept, **options)


class LogisticRegression(_Trainer):
    """scikit-learn's LogisticRegression for two classes, on columns in any units.

    The table must be of a `TableContext(frame, training=True)`. Decryption warns if the fit has not
    converged.
    """

    def __init__(self, *, C: float = 1.0, penalty: str | None = "l2", **options: Any) -> None:
        checked = options | ({} if penalty is None else {"penalty": penalty})
        self._accept(checked, penalty="l2", fit_intercept=True, class_weight=None, l1_ratio=0)
        self.C = math.inf if penalty is None else _strength(C, "C")
        if not self.C:
            raise RangeError("C is 0. Give a positive number.")

    def fit(self, X: Table, y: Column, **options: Any) -> Result:
        """An encrypted estimator, of the selected rows that have no gap in `X` or `y`.

        The server scores each row by penalised least squares, which points nearly where the
        logistic fit does. It then sums what Newton's method needs at any rescaling of that score.
        """
        refuse_options("fit", options, sample_weight=None)
        problem = _problem(X, y, MAX_LOGISTIC_FEATURES)
        target, *others = problem.targets
        if others or not (target.field and target.digits and target.digits.count == 2):
            raise UnsupportedError(
                f"LogisticRegression needs a target of two classes, and {target.title} may have "
                'more. Give a condition, such as table["grade"] >= 3.'
            )
        design = _Design(problem, target.digits.equal(1), self.C)
        weights = design.least_squares()
        lengths = [length(block.rows, design.context) for block in problem.rows.blocks]
        sums = Sums(design.context, lengths)
        for block in problem.rows.blocks:
            sums.add(design.moments(block, weights))
        answer = {
            "kind": "logistic",
            "C": None if math.isinf(self.C) else self.C,
            "target": target.field.describe(),
        }
        description = {"what": type(self).__name__, "answer": answer | problem.describe()}
        return Result(
            description | {"rows": problem.rows.count, "copies": sums.copies}, sums.parts()
        )


class _Standard(NamedTuple):
    """A feature is its term times the factor, less the shift, and all that times the damping."""

    factor: EncryptedArray
    shift: EncryptedArray
    penalty: float
    damping: float = 1

    def times(self, scale: float) -> tuple[EncryptedArray, EncryptedArray]:
        return self.factor * (self.damping * scale), self.shift * (self.damping * scale)


class _Design:
    """The standardised features, which are zero outside the selected rows."""

    def __init__(self, problem: _Problem, label: Term, C: float) -> None:
        self.context = problem.rows.need_keys().training
        self._rows, self._features, self._C = problem.rows, problem.features, C
        mask = product(problem.rows.mask, problem.complete)
        self._terms = [mask, label, *(series.values.term for series in problem.features)]
        self._check_held(self._terms)
        for _, title in problem.rows.doubts:
            raise UnsupportedError(
                f"LogisticRegression cannot use a comparison of {title}, which has too many digits "
                "to be compared exactly. Add that condition as a column before encrypting."
            )
        taken = max(mask.levels, *(max(x.levels, 1) + _COLUMN_LEVELS for x in self._terms[1:])) + 1
        self._level = self.context.levels - taken
        self._rounds = (self._level - _OTHER_LEVELS) // 2
        if self._rounds < _FEWEST_ROUNDS:
            raise DepthError(
                "LogisticRegression has no room for these filters and computed columns. Use fewer, "
                "or apply them before encrypting."
            )
        self._constants = [self._standardisation(series) for series in problem.features]

    def _check_held(self, terms: Sequence[Term]) -> None:
        held = self._rows.blocks[0].training
        lacking = {x for x in ordered(terms) if isinstance(x, Stored) and x.number not in held}
        for field, vectors in self._rows.schema.vectors.items():
            if lacking.intersection(vectors.stored):
                raise UnsupportedError(
                    f"LogisticRegression cannot use a comparison of the column {field.name!r}, "
                    f"which has over {standardising.MAX_TESTED_KEYS} possible values. Add that "
                    "condition as a column before encrypting."
                )

    def _standardisation(self, series: Series) -> _Standard:
        penalty = standardising.penalty(float(series.values.scale), self._rows.count) / self._C
        vectors = next(
            (x for x in self._rows.schema.vectors.values() if x.values == series.values.term), None
        )
        numbers = standardising.numbers(vectors) if vectors and series.field else (None, None)
        blocks = [block for block in self._rows.blocks if numbers[0] in block.training]
        if not blocks:
            # A computed column's term lies in [-1, 1], and no more is known of it.
            factor, shift = (self.context.encrypt(x) for x in (1 / math.sqrt(1 + penalty), 0))
            return _Standard(factor, shift, penalty)
        largest = max(blocks, key=lambda block: block.rows)
        factor, shift = (opened(largest.training[x or 0], self.context) for x in numbers)
        # This keeps the feature's variance and its penalty within 1 together, whatever the rows.
        beyond = max(min(1 / self._C, 1 + standardising.MAX_FACTOR**2 * penalty), 1)
        damping = (beyond * (1 + penalty * min(self._C, 1))) ** -0.5
        return _Standard(factor, shift, penalty, damping)

    def _columns(
        self, block: Block, level: int, scale: float = 1, signed: float | None = None
    ) -> list[EncryptedArray]:
        """The intercept's feature, the others, and the label, all times `scale` and not yet masked.
        The label is 0 or 1, or else `signed` with either sign."""
        one, label, *terms = block.compute([ONE, *self._terms[1:]], level + 1, self.context, True)
        columns = [one * scale]
        for term, standard in zip(terms, self._constants, strict=True):
            factor, shift = standard.times(scale)
            columns.append(term * factor - shift)
        if signed:
            label = combined([(label, 2 * signed * scale), (one, -signed * scale)])
        return [*columns, label]

    def _mask(self, block: Block, level: int) -> EncryptedArray:
        return block.compute(self._terms[:1], level, self.context, training=True)[0]

    def least_squares(self) -> list[EncryptedArray]:
        """The weight of each column, by Newton-Schulz iteration with Chebyshev's acceleration.

        A round multiplies both sides of A x = b by (c - A), which keeps the solution and brings A's
        eigenvalues four times closer together. At the end A is nearly 1, and so b is x.
        """
        ratios, tops = [_FINAL_RATIO], [1.0]
        for _ in range(self._rounds):
            ratios.append((2 - ratios[-1] - 2 * math.sqrt(1 - ratios[-1])) / ratios[-1])
            tops.append(2 * math.sqrt(tops[-1]) / (1 + ratios[-1]))
        size, rows = len(self._features) + 1, max(self._rows.count, 1)
        scale, identity = tops[-1] / (_SLACK * size * rows), np.eye(gram.width(size))
        matrix, vector = self._normal_equations(self._rows.blocks[0], scale)
        for block in self._rows.blocks[1:]:
            own = self._normal_equations(block, scale)
            matrix, vector = matrix + own[0], vector + own[1]
        for place, standard in enumerate(self._constants, 1):
            if weight := math.sqrt(standard.penalty * rows * scale):
                root = at_level(standard.times(weight)[0], matrix.depth + 2)
                matrix = matrix + root.square() * np.diag(identity[place])
        for left in range(self._rounds, 0, -1):
            factor = tops[left] * (1 + ratios[left]) * identity - matrix
            matrix, vector = factor @ matrix if left > 1 else matrix, factor @ vector
        return [vector[place] for place in range(size)]

    def _normal_equations(self, block: Block, scale: float) -> tuple[Any, Any]:
        # The scale is tiny, and is applied in parts, so that no step's values drown in its noise.
        *columns, label = self._columns(block, self._level + 2, scale**0.25, _LABEL)
        return gram.normal_equations(columns, label, self._mask(block, self._level + 1), scale**0.5)

    def moments(self, block: Block, weights: Sequence[EncryptedArray]) -> list[EncryptedArray]:
        """The operands of its totals, pair after pair, in the order that `estimators` reads."""
        mask = self._mask(block, level := weights[0].depth + 1)
        *columns, label = (column * mask for column in self._columns(block, level))
        score = combined([(x * weight, 1) for x, weight in zip(columns, weights, strict=True)])
        (one,) = block.compute([ONE], score.depth, self.context, training=True)
        polynomials = [one, score]
        for degree in range(2, DEGREE + 1):
            a, b = polynomials[degree // 2], polynomials[degree - degree // 2]
            polynomials.append(combined([(a * b, 2), (polynomials[degree % 2], -1)]))
        low = [at_level(column, LAST_LEVEL + 1) for column in columns]
        products = [a * b for a, b in itertools.combinations_with_replacement(low, 2)]
        last = [at_level(polynomial, LAST_LEVEL) for polynomial in polynomials]
        pairs = [*itertools.product(last[: HESSIAN_DEGREE + 1], products)]
        pairs += itertools.product([*last[HESSIAN_DEGREE + 1 :], label], products[: len(low)])
        pairs += [(one, constant) for standard in self._constants for constant in standard.times(1)]
        return [operand for pair in pairs for operand in pair]
