"""Composite polynomials for ReLU and other functions with two straight pieces, maxima among them.

Such a function is a straight line plus a multiple of x sign(x). Polynomials in a row, each the
minimax fit of the sign on what the last one leaves, reach degrees of many thousands in a few dozen
products (Lee, Lee, No and Kim, ePrint 2020/834). A bootstrap can go between any two of them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from tenfold._util.conversion import Floats
from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.graph import Affine, Graph, Node, Polynomial, Product, renumbered
from tenfold.compiler.ir.series import Composite

_DEGREES = 7, 15, 31
# Each stage but the last keeps this far within the next one's interval, whatever the noise.
_PEAK = 0.99
# x (1 - sign) peaks at about this share of the least x at which the sign is fitted.
_PEAK_ERROR = 0.1
_EXCHANGES = 12


class Kink(NamedTuple):
    place: float
    height: float
    left: float
    right: float


def find_kink(function: Callable[[Floats], Floats], reach: float) -> Kink | None:
    """Where `function` bends, if it is two straight pieces on ±`reach`."""
    x = np.linspace(-reach, reach, 4097)
    y = np.asarray(function(x), np.float64)
    left, right = (y[1] - y[0]) / (x[1] - x[0]), (y[-1] - y[-2]) / (x[1] - x[0])
    if not abs(right - left) > 1e-6 * np.ptp(y) > 0:
        return None
    place = float((y[0] - y[-1] + reach * (left + right)) / (right - left))
    height = float(y[0] + left * (place + reach))
    pieces = height + (x - place) * np.where(x < place, left, right)
    if not np.abs(pieces - y).max() <= 1e-9 * np.ptp(y):
        return None
    return Kink(place, height * (abs(height) > 1e-9 * np.ptp(y)), float(left), float(right))


def composite(like: Polynomial, kink: Kink, error: float) -> Composite:
    """One whose x sign(x) is off by about `error`, for x within ±1."""
    first, *middle, last = _sign(error)
    radius = like.reach + abs(kink.place)
    nodes = chebyshev.chebpts1(len(first))
    values = chebyshev.chebval((nodes - kink.place) / radius, first)
    shifted = np.asarray(chebyshev.chebfit(nodes, values, len(first) - 1), np.float64)
    slopes = last * (kink.right - kink.left) / 2
    slopes[0] += (kink.right + kink.left) / 2
    later = [replace(like, coefficients=own, guarded=False) for own in (*middle, slopes)]
    fields = like.operand, shifted, like.shape, like.label, like.reach
    return Composite(*fields, later=tuple(later), kink=kink.place, height=kink.height)


@functools.lru_cache(maxsize=16)
def _sign(error: float) -> list[Floats]:
    """The stages with the fewest levels in all."""
    found: list[list[Floats]] = []
    rows: list[tuple[list[Floats], float]] = [([], error / _PEAK_ERROR)]
    while not found:
        longer = []
        for stages, least in rows:
            for degree in _DEGREES:
                series, ripple = _minimax(least, degree)
                if ripple <= error and stages:
                    found.append([*stages, series])
                scale = _PEAK / (1 + ripple)
                longer.append(([*stages, series * scale], (1 - ripple) * scale))
        rows = longer
    return min(found, key=lambda stages: np.prod([len(own) for own in stages]))


def _minimax(least: float, degree: int) -> tuple[Floats, float]:
    """The odd series that is nearest 1 from `least` to 1, and how near, by Remez's exchange."""
    count, series = (degree + 1) // 2, np.zeros(degree + 1)
    squares = np.sin(np.linspace(0, np.pi / 2, count + 1)) ** 2
    points, ripple = np.sqrt(least**2 + (1 - least**2) * squares), 1.0
    for _ in range(_EXCHANGES):
        basis = np.c_[chebyshev.chebvander(points, degree)[:, 1::2], (-1.0) ** np.arange(count + 1)]
        *series[1::2], _ = np.linalg.solve(basis, np.ones(count + 1))
        turns = chebyshev.chebroots(chebyshev.chebder(series))
        turns = np.sort(turns[(turns.imag == 0) & (turns.real > least) & (turns.real < 1)].real)
        points = np.r_[least, turns, 1]
        ripple = float(np.abs(chebyshev.chebval(points, series) - 1).max())
        # Only a ripple that is lost in rounding has other turns.
        if len(points) != count + 1:
            break
    return series, ripple


def expanded(graph: Graph) -> tuple[Graph, dict[int, int]]:
    """The graph with each composite as its parts, and each node's new number."""
    if not any(isinstance(node, Composite) for node in graph.nodes):
        return graph, {number: number for number in range(len(graph.nodes))}
    nodes, moved = list[Node](), dict[int, int]()

    def add_shifted(operand: int, amount: float, like: Polynomial) -> None:
        term = operand, contractions.identity(like.size)
        nodes.append(Affine((term,), np.full(like.size, amount), like.shape, like.label))

    for number, original in enumerate(graph.nodes):
        node = renumbered(original, moved)
        if isinstance(node, Composite):
            add_shifted(node.operand, -node.kink, node)
            shifted = len(nodes) - 1
            nodes += node.stages(len(nodes))
            nodes.append(Product(shifted, len(nodes) - 1, node.shape, node.label))
            if node.height:
                add_shifted(len(nodes) - 1, node.height, node)
        else:
            nodes.append(node)
        moved[number] = len(nodes) - 1
    outputs = tuple(replace(output, node=moved[output.node]) for output in graph.outputs)
    return Graph(tuple(nodes), outputs), moved
