"""NumPy's rules for the type of a result, and the fewest digits in which to compute it."""

from __future__ import annotations

import itertools
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._util.conversion import as_array

Bounds: TypeAlias = tuple[int, int]

LOGIC = ("&", "|", "^")
SHIFTS = ("<<", ">>")
COMPARISONS = ("<", "<=", "==", "!=", ">=", ">")
# Each takes its extremes at the ends of its operands.
_MONOTONE: dict[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "negate": operator.neg,
    "maximum": max,
    "minimum": min,
}


def hull(bounds: Iterable[Bounds]) -> Bounds:
    ends = list(itertools.chain(*bounds))
    return min(ends), max(ends)


class Width(NamedTuple):
    """A fixed width."""

    signed: bool
    bits: int

    @classmethod
    def named(cls, name: str) -> Width | None:
        match = re.fullmatch(r"(u?)int([0-9]+)", name)
        return cls(not match[1], int(match[2])) if match else None

    @classmethod
    def holding(cls, bounds: Iterable[Bounds]) -> Width:
        """The narrowest for all these values. It may have over 64 bits."""
        ends = hull(bounds)
        signed = ends[0] < 0
        bits = signed + max((~end if end < 0 else end).bit_length() for end in ends)
        return cls(signed, max(bits + bits % 2, 2))

    @property
    def name(self) -> str:
        return f"{'' if self.signed else 'u'}int{self.bits}"

    @property
    def bounds(self) -> Bounds:
        low = -(1 << self.bits - 1) if self.signed else 0
        return low, low + (1 << self.bits) - 1

    def holds(self, other: Width) -> bool:
        return self.bounds[0] <= other.bounds[0] and other.bounds[1] <= self.bounds[1]


def plain_type(value: Any) -> str | None:
    """None for a Python int, which takes the other operand's type. A list of them is int64."""
    if isinstance(value, int) and not isinstance(value, bool):
        return None
    dtype = as_array(value, "the value").dtype
    return dtype.name if dtype.kind in "biu" else "signed"


def promote(types: Iterable[str]) -> str:
    """The type of a result. Where NumPy would turn to floats or objects, it is "signed"."""
    # A message decrypts as int64.
    names = {"int64" if name == "message" else name for name in types} - {"bool"}
    if not names or "signed" in names:
        return "signed" if names else "bool"
    widths = [width for width in map(Width.named, names) if width]
    signed = any(width.signed for width in widths)
    bits = max(width.bits * (2 if signed > width.signed else 1) for width in widths)
    if holder := next((w for w in widths if all(map(w.holds, widths))), None):
        return holder.name
    return "signed" if Width(False, 64) in widths else Width(signed, min(bits, 64)).name


def result_type(name: str, encrypted: Sequence[str], plain: Sequence[str | None]) -> str | None:
    """The type to convert operands of these types to. None leaves them to the core, which grows
    signed integers, gives a Python int the other's type, and refuses what cannot be combined."""
    widths = [width for width in map(Width.named, encrypted) if width]
    typed = [kind for kind in plain if kind and name not in COMPARISONS]
    if any(kind.startswith("crt") for kind in encrypted):
        return None
    if not widths:
        # Only bools have logic, and with a number, they give a number.
        with_number = name in LOGIC and set(encrypted) == {"bool"} and set(plain) - {"bool"}
        return promote(typed or ["int64"]) if with_number else None
    if name in SHIFTS:
        result = promote("int64" if kind == "signed" else kind for kind in [*encrypted, *typed])
    else:
        result = promote([*encrypted, *typed])
    if result == "signed":
        return None if name in LOGIC + SHIFTS else result
    # Such as uint8 with int8: the caller says which is meant.
    unlike = len(set(widths)) > 1 and Width.named(result) not in widths
    return None if unlike and name not in SHIFTS else result


def reach(name: str, operands: Sequence[Bounds]) -> Bounds | None:
    """The bounds of a result that has not wrapped, if they are known."""
    if name in _MONOTONE:
        ends = list(itertools.starmap(_MONOTONE[name], itertools.product(*operands)))
        return min(ends), max(ends)
    low, high = hull(operands)
    if name in LOGIC:
        return Width.holding(operands).bounds if low < 0 else (0, (1 << high.bit_length()) - 1)
    if name == ">>" and operands[1][0] >= 0:
        return hull([operands[0], (0, 0)])
    return (low, high) if name == "select" else None
