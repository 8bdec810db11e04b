"""What has no operator. Operands broadcast, and all but one may be plain."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import RangeError, ShapeError, UnsupportedError
from .integer import EncryptedInteger, apply, common_key, elementwise
from .plain import pack, pack_all, whole
from .promotion import Width, hull, promote

MAX_TABLE = 1 << 12
_NEVER_WRAP = ("signed", "message", "bool")


def maximum(x: Any, y: Any) -> EncryptedInteger:
    """The larger of each pair. Either operand may be plain."""
    return apply("maximum", x, y)


def minimum(x: Any, y: Any) -> EncryptedInteger:
    """The smaller of each pair. Either operand may be plain."""
    return apply("minimum", x, y)


def relu(x: EncryptedInteger) -> EncryptedInteger:
    """`maximum(x, 0)`."""
    return maximum(x, 0)


def sign(x: EncryptedInteger) -> EncryptedInteger:
    """-1, 0 or 1."""
    return apply("sign", x)


def round_at(x: EncryptedInteger, bit: int) -> EncryptedInteger:
    """The nearest multiple of 2**bit. Ties go up."""
    return apply("round_at", x, count=whole(bit, "bit"))


def where(condition: Any, x: Any, y: Any) -> EncryptedInteger:
    """`x` where the condition is true or not zero, and `y` elsewhere."""
    if isinstance(condition, EncryptedInteger):
        condition = condition.astype("bool")
    return apply("select", condition, x, y)


select = where


def lookup(
    x: EncryptedInteger, table: Callable[[int], int] | Sequence[int] | np.ndarray[Any, Any]
) -> EncryptedInteger:
    """`table[x]` or `table(x)`, exactly. The table must cover all of `x.bounds`."""
    common_key([x])
    (low, high), narrow = x.bounds, x._narrowed()
    first, last = narrow.bounds
    if last - first >= MAX_TABLE or max(last, -first) >= 2**63:
        raise RangeError(
            f"a table can have {MAX_TABLE} entries, at inputs that int64 holds, and this integer's "
            'bounds exceed that. Narrow it first, as with astype("uint8").'
        )
    if callable(table):
        entries = [pack(table(value)) for value in range(low, high + 1)]
    else:
        packed = pack_all(table)
        if packed.ndim != 1 or low < 0 or high >= len(packed):
            raise RangeError(
                f"this integer runs from {low} to {high}, and the table has the shape "
                f"{packed.shape}. Give a list with an entry for each value, or a function."
            )
        entries = list(packed[low : high + 1])
    # The core reads every value of the narrow width, though none beyond the bounds can occur.
    entries = entries[:1] * (low - first) + entries + entries[-1:] * (last - high)
    return elementwise(lambda server, rows: server.lookup(rows, first, entries), narrow)


def stack(values: Iterable[EncryptedInteger], axis: int = 0) -> EncryptedInteger:
    """Joins integers of one shape along a new axis, so that they compute as one batch."""
    parts = list(values)
    key = common_key(parts)
    kinds = {part.dtype if isinstance(part, EncryptedInteger) else "plain" for part in parts}
    numbers = all(kind == "signed" or Width.named(kind) for kind in kinds)
    if len(kinds) > 1 and not numbers and not kinds.issubset(_NEVER_WRAP):
        raise UnsupportedError(
            f"cannot stack {' and '.join(sorted(kinds))} integers. Encrypt or convert them alike."
        )
    within = None
    if numbers and promote(kinds) != "signed" and any(part._within for part in parts):
        within = hull(part.bounds for part in parts)
    if len(kinds) > 1 and numbers:
        parts = [part.astype(promote(kinds)) for part in parts]
    elif len(kinds) > 1:
        # A bool's ~ is not a number's, so none may hide among numbers.
        parts = [part.astype("signed") if part.dtype == "bool" else part for part in parts]
    try:
        items = np.stack([part._items for part in parts], axis)
    except (TypeError, ValueError) as error:
        raise ShapeError(
            f"{error}. Stack integers of one shape, along an axis they have."
        ) from None
    return EncryptedInteger(items, key, within)
