"""Polynomials in a table's stored vectors. A query is planned on these before anything is computed.

A term has one value for each row, and is zero in the slots past the last row. A *flag* is a term
whose values are 0 or 1.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias


@dataclass(frozen=True, eq=False)
class _Node:
    """Equal terms are computed once, so they are compared by their structure."""

    is_flag: bool = field(default=False, kw_only=True)

    @property
    def _structure(self) -> object:
        raise NotImplementedError

    @cached_property
    def _hash(self) -> int:
        # Only numbers go into it, so it is the same in every process, as pickles need.
        return hash(self._structure)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, _Node)
            and self._hash == other._hash
            and self._structure == other._structure
        )


@dataclass(frozen=True, eq=False)
class Stored(_Node):
    """A vector that was encrypted, with values in [-1, 1]."""

    number: int
    # Flags that are 1 wherever it is not zero, so that a product with them changes nothing.
    implies: frozenset[Term] = frozenset()

    # How many levels it takes; its largest magnitude; and the deviation of its error, as a multiple
    # of one rescale's, counting that which brings it to the level of its use.
    levels = 0
    size = 1.0
    noise = math.sqrt(2)
    operands = ()

    @property
    def _structure(self) -> object:
        return self.number


@dataclass(frozen=True, eq=False)
class Sum(_Node):
    terms: tuple[tuple[Term, float], ...]
    size: float

    @property
    def _structure(self) -> object:
        return self.terms

    @property
    def operands(self) -> tuple[Term, ...]:
        return tuple(term for term, _ in self.terms)

    @cached_property
    def levels(self) -> int:
        return max((term.levels + bool(weight % 1) for term, weight in self.terms), default=0)

    @cached_property
    def noise(self) -> float:
        return math.hypot(1, *(term.noise * weight for term, weight in self.terms))

    @cached_property
    def implies(self) -> frozenset[Term]:
        each = [_with_itself(term) for term in self.operands]
        return frozenset.intersection(*each) if each else frozenset()


@dataclass(frozen=True, eq=False)
class Product(_Node):
    operands: tuple[Term, Term]

    @property
    def _structure(self) -> object:
        return self.operands

    @cached_property
    def levels(self) -> int:
        return 1 + max(term.levels for term in self.operands)

    @cached_property
    def size(self) -> float:
        return math.prod(term.size for term in self.operands)

    @cached_property
    def noise(self) -> float:
        a, b = self.operands
        shares = a.noise * b.size, b.noise * a.size
        return math.hypot(math.sqrt(2), *((sum(shares),) if a == b else shares))

    @cached_property
    def implies(self) -> frozenset[Term]:
        return frozenset.union(*map(_with_itself, self.operands))


Term: TypeAlias = Stored | Sum | Product

ONE = Stored(0, is_flag=True)
ZERO = Sum((), 0.0, is_flag=True)


def _with_itself(term: Term) -> frozenset[Term]:
    return term.implies | {term} if term.is_flag else term.implies


def linear(terms: Iterable[tuple[Term, float]], *, is_flag: bool = False) -> Term:
    """The weighted sum. `is_flag` is the caller's knowledge."""
    weights: dict[Term, float] = {}
    size = 0.0
    for term, weight in terms:
        size += abs(weight) * term.size
        for inner, factor in term.terms if isinstance(term, Sum) else [(term, 1.0)]:
            weights[inner] = weights.get(inner, 0.0) + weight * factor
    kept = tuple((term, weight) for term, weight in weights.items() if weight)
    if len(kept) == 1 and kept[0][1] == 1:
        return kept[0][0]
    return Sum(kept, 1.0 if is_flag else size, is_flag=is_flag) if kept else ZERO


def without(whole: Term, part: Term) -> Term:
    """The flag of the rows of `whole` that are not in `part`, which lies within it."""
    return linear([(whole, 1), (part, -1)], is_flag=True)


def disjoint(flags: Iterable[Term]) -> Term:
    """The union of flags that share no row."""
    return linear([(flag, 1) for flag in flags], is_flag=True)


def either(*flags: Term) -> Term:
    return without(ONE, product(*(without(ONE, flag) for flag in flags)))


def factors(term: Term) -> list[Term]:
    if isinstance(term, Product):
        return [factor for operand in term.operands for factor in factors(operand)]
    return [term]


def needed(given: Sequence[Term]) -> list[Term]:
    """The factors that change their product, in order. There is at least one."""
    if ZERO in given:
        return [ZERO]
    seen, kept = {ONE, *(flag for term in given for flag in term.implies)}, []
    for term in given:
        if term not in seen:
            kept.append(term)
        if term.is_flag:
            seen.add(term)
    return kept or [ONE]


def _times(left: Term, right: Term) -> Product:
    return Product((left, right), is_flag=left.is_flag and right.is_flag)


def product(*given: Term) -> Term:
    """The product in the fewest levels: as in Huffman's code, the shallowest factors meet first."""
    flat = needed([factor for term in given for factor in factors(term)])
    heap = sorted((term.levels, place, term) for place, term in enumerate(flat))
    while len(heap) > 1:
        (_, place, left), (_, _, right) = heapq.heappop(heap), heapq.heappop(heap)
        both = _times(left, right)
        heapq.heappush(heap, (both.levels, place, both))
    return heap[0][2]


def chained(given: Sequence[Term], levels: int) -> Term:
    """The product from left to right, so that products which begin alike share that work. If that
    takes more than so many levels, it is the shallowest product."""
    result, *rest = needed(given)
    for term in rest:
        result = _times(result, term)
    return result if result.levels <= levels else product(*given)


def ordered(terms: Iterable[Term]) -> list[Term]:
    """These terms and all that they are made of, each after its operands."""
    found: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in found:
            for operand in term.operands:
                visit(operand)
            found[term] = None

    for term in terms:
        visit(term)
    return list(found)
