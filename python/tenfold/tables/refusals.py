"""What pandas offers and encrypted tables do not, refused by its name."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Number
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..errors import UnsupportedError

_INSTEAD = {
    "query": 'Write the filter as table[table["age"] > 50].',
    "groupby": 'Group the table, as in table.groupby("sex")["age"].',
    "hist": "Use histogram(bins).",
    "unique": "Use value_counts().",
    "dt": "Compare the column with dates, or add the year or the month before encrypting.",
    "str": "Use == or isin, or work on the text before encrypting.",
    "pivot_table": "Use groupby with several keys, and unstack the decrypted result.",
    "merge": "Join the tables before encrypting them.",
    "join": "Join the tables before encrypting them.",
}


class _UnsupportedAttributeError(UnsupportedError, AttributeError):
    """It is an AttributeError too, so that `hasattr` works."""


def refuse_options(method: str, given: Mapping[str, Any], /, **allowed: Any) -> None:
    """`allowed` are pandas' options that may be given, at these values."""
    for name, value in given.items():
        is_plain = value is None or isinstance(value, str | Number | np.bool_)
        if name not in allowed or not is_plain or value != allowed[name]:
            shown = repr(value) if is_plain else "..."
            raise UnsupportedError(
                f"{method} does not support {name}={shown} on encrypted tables. Leave it out."
            )


class Refusing:
    _ADVICE = "Do that before encrypting or after decrypting."
    # pandas and NumPy then leave an operator to this operand.
    __pandas_priority__ = 5000
    __array_priority__ = 5000

    def _refuse(self, what: str, advice: str = "") -> NoReturn:
        raise _UnsupportedAttributeError(
            f"an encrypted {type(self).__name__} does not support {what}. {advice or self._ADVICE}"
        )

    def _attribute(self, name: str) -> Any:
        self._refuse(name, _INSTEAD.get(name, ""))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(type(self), name):
                return object.__getattribute__(self, name)
            return self._attribute(name)

    def __bool__(self) -> NoReturn:
        self._refuse("if, and, or, not", "Combine conditions with &, | and ~, or use between.")

    def _needs_values(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(
            f"this needs the values of an encrypted {type(self).__name__}, which are hidden. "
            "Decrypt it first."
        )

    __array__ = __float__ = __int__ = _needs_values
