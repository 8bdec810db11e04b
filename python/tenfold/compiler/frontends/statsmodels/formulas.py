"""The columns of a patsy formula's design matrix, as features of the user's table."""

from __future__ import annotations

import ast
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.preprocessing import FunctionTransformer

from tenfold.compiler.lowering.tables.features import (
    ClientPlan,
    Feature,
    Monomials,
    Number,
    Projection,
)
from tenfold.compiler.lowering.tables.precision import DOUBLE, Operation
from tenfold.errors import ShapeError, UnsupportedError
from tenfold.model.steps import before

from ..sklearn.categories import states
from ..sklearn.steps import READERS, Features

_MAX_POWER = 16


class Formula:
    """`names` are the samples' columns. Any other name is looked up where the formula was made."""

    def __init__(self, design: Any, names: Sequence[str] | None) -> None:
        if not hasattr(design, "factor_infos"):
            raise UnsupportedError(
                "only patsy's formulas can be compiled. Fit the model again after setting "
                "statsmodels.formula.options.formula_engine = 'patsy'."
            )
        if not names:
            raise ShapeError("a formula reads columns by name. Give a DataFrame as the samples.")
        self._design = design
        used = {x for info in design.factor_infos.values() for x in _mentioned(_code(info))}
        self.columns = [name for name in names if name in used]
        if not self.columns:
            raise ShapeError("the formula reads none of the samples' columns. Give its table.")

    def features(self, x: Features, plan: ClientPlan) -> Features:
        columns = dict(zip(self.columns, x, strict=True))
        infos = self._design.factor_infos
        read = {factor: _Factor(info, columns, plan).read() for factor, info in infos.items()}
        products = list[tuple[Feature, ...]]()
        for subterm in itertools.chain(*self._design.term_codings.values()):
            coded = [
                _coded(read[own], subterm.contrast_matrices.get(own)) for own in subterm.factors
            ]
            # The first factor varies fastest.
            products += itertools.product(*coded[::-1])
        joint = iter(_products([own for own in products if len(own) > 1]))
        alone = (own[0] if own else _constant(next(iter(read.values()))) for own in products)
        return [next(joint) if len(own) > 1 else x for own, x in zip(products, alone, strict=True)]


def _code(info: Any) -> ast.expr:
    return ast.parse(str(info.state["eval_code"]), mode="eval").body


def _mentioned(code: ast.expr) -> Iterator[str]:
    called = [node.func for node in ast.walk(code) if isinstance(node, ast.Call)]
    functions = {id(part) for function in called for part in ast.walk(function)}
    for node in ast.walk(code):
        if id(node) not in functions and (name := _name(node)):
            yield name


def _name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
            return name
    return None


def _constant(x: Feature) -> Feature:
    """The intercept's column of ones."""
    return Number((Projection([x], np.zeros((1, 1)), np.ones(1), DOUBLE), 0))


def _coded(x: Feature, contrasts: Any) -> list[Feature]:
    if contrasts is None:
        return [x]
    assert not isinstance(x, Number)
    return [replace(x, values=column[x.values]) for column in contrasts.matrix.T]


def _products(products: Sequence[Sequence[Feature]]) -> list[Feature]:
    inputs = list(dict.fromkeys(itertools.chain(*products)))
    powers = np.array([[own.count(x) for x in inputs] for own in products], np.int64)
    layer = Monomials(inputs, powers)
    return [Number((layer, index)) for index in range(len(products))]


def _line(x: Feature, slope: float, intercept: float = 0.0) -> Feature:
    assert isinstance(x, Number)
    scaled = x.then(Operation(np.multiply, slope, slope))
    return scaled.then(Operation(np.add, intercept, intercept))


class _Factor:
    def __init__(self, info: Any, columns: Mapping[str, Feature], plan: ClientPlan) -> None:
        self._info, self._columns, self._plan = info, columns, plan

    def read(self) -> Feature:
        """For a categorical one, the index of its level."""
        code = _code(self._info)
        if self._info.type == "categorical":
            return self._levels(code)
        feature = self._number(code)
        if isinstance(feature, float) or self._info.num_columns != 1:
            raise self._refusal()
        return feature

    def _levels(self, code: ast.expr) -> Feature:
        if isinstance(code, ast.Call) and _name(code.func) == "C" and code.args:
            code = code.args[0]
        if (name := _name(code)) is None:
            raise self._refusal()
        levels = list(self._info.categories)
        is_text = any(isinstance(level, str) for level in levels)
        choice = states(
            self._column(name), np.array(levels, object if is_text else None), self._plan
        )
        known = np.array([value in levels for value in choice.values])
        indices = [levels.index(value) if value in levels else 0 for value in choice.values]
        return replace(choice, values=np.array(indices), allowed=known)

    def _column(self, name: str) -> Feature:
        if name not in self._columns:
            raise ShapeError(
                f"the samples lack the column {name!r}, which the formula reads. Add it."
            )
        return self._columns[name]

    def _outside(self, node: ast.expr) -> Any:
        """What a dotted name stands for, where the formula was made."""
        state = self._info.state
        if isinstance(node, ast.Attribute):
            return getattr(self._outside(node.value), node.attr, None)
        name = node.id if isinstance(node, ast.Name) else ""
        return state["transforms"].get(name) or state["eval_env"].namespace.get(name)

    def _number(self, node: ast.expr) -> Feature | float:
        if name := _name(node):
            value = None if name in self._columns else self._outside(node)
            return float(value) if isinstance(value, Real) else self._column(name)
        match node:
            case ast.Constant(int(value) | float(value)):
                return float(value)
            case ast.UnaryOp(ast.USub(), operand):
                return self._binary(ast.Mult(), self._number(operand), -1.0)
            case ast.BinOp(left, operator, right):
                return self._binary(operator, self._number(left), self._number(right))
            case ast.Call(ast.Name("I"), [operand], []):
                return self._number(operand)
            case ast.Call(function, [operand], []):
                return self._call(self._outside(function), self._number(operand))
        raise self._refusal()

    def _call(self, function: Any, x: Feature | float) -> Feature | float:
        if any(function is own for own in before.FUNCTIONS.values()):
            if isinstance(x, float):
                return float(function(x))
            return READERS[FunctionTransformer](FunctionTransformer(function), [x], self._plan)[0]
        owner = type(getattr(function, "__self__", None))
        is_scaler = owner.__module__ == "patsy.state" and owner.__name__ in (
            "Center",
            "Standardize",
        )
        if isinstance(x, float) or not is_scaler:
            raise self._refusal()
        # Far out, the intercept takes no digits from the slope.
        far = 2.0**40
        intercept, end = function(np.array([0.0, far])).tolist()
        return _line(x, (end - intercept) / far, intercept)

    def _binary(
        self, operator: ast.operator, a: Feature | float, b: Feature | float
    ) -> Feature | float:
        match operator, a, b:
            case ast.Sub(), _, _:
                return self._binary(ast.Add(), a, self._binary(ast.Mult(), b, -1.0))
            case ast.Div(), _, float(divisor) if divisor:
                return self._binary(ast.Mult(), a, 1 / divisor)
            case ast.Add(), float(left), float(right):
                return left + right
            case ast.Mult(), float(left), float(right):
                return left * right
            case ast.Pow(), float(left), float(right):
                return math.pow(left, right)
            case ((ast.Add() | ast.Mult()), float(), _):
                return self._binary(operator, b, a)
            case ast.Add(), Number() as x, float(number):
                return _line(x, 1.0, number)
            case ast.Mult(), Number() as x, float(number):
                return _line(x, number)
            case ast.Add(), Number() as x, Number() as y:
                return Number((Projection([x, y], np.ones((1, 2)), np.zeros(1), DOUBLE), 0))
            case ast.Mult(), Number() as x, Number() as y:
                return _products([[x, y]])[0]
            case ast.Pow(), Number() as x, 0.5:
                return self._call(np.sqrt, x)
            case ast.Pow(), Number() as x, float(power) if power in range(1, _MAX_POWER + 1):
                return _products([[x] * int(power)])[0]
        raise self._refusal()

    def _refusal(self) -> UnsupportedError:
        return UnsupportedError(
            f"the formula's {self._info.factor.name()} cannot be compiled. It may have C, I, Q, "
            "center, standardize, sums, products, whole powers and NumPy's "
            f"{', '.join(before.FUNCTIONS)}. Make anything else a column of the table."
        )
