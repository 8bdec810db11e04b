"""Frozen dataclasses to and from JSON. Their annotations are the schema, and are enforced."""

from __future__ import annotations

import dataclasses
import functools
import math
import types
import typing
from typing import Any, TypeAlias

from tenfold.errors import FormatError

# A class, or a category.
Label: TypeAlias = bool | int | float | str
MAX_TEXT = 4096
# The numbers that one sample has at any step.
MAX_VALUES = 1 << 22


def malformed(cause: str) -> FormatError:
    return FormatError(
        f"the spec's client steps are invalid: {cause}. Get the spec again from the model's owner."
    )


def require(condition: object, cause: str) -> None:
    if not condition:
        raise malformed(cause)


def optional(default: Any) -> Any:
    """A field that older specs lack. It is left out at its default, so older clients read on."""
    return dataclasses.field(default=default, metadata={"optional": True})


def to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        defaults = _defaults(value)
        fields = {
            name: to_json(item)
            for name, item in vars(value).items()
            if name not in defaults or item != defaults[name]
        }
        return {"kind": type(value).__name__, **fields}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    # NumPy's scalars.
    return value.item() if hasattr(value, "item") else value


def from_json(value: Any, annotation: Any, where: str) -> Any:
    """`where` names the field in errors, which quote nothing that the server wrote."""
    for option in _options(annotation):
        if type(value) is option:
            require(_in_limits(value), f"{where} is too large")
            return value
        if isinstance(value, list) and typing.get_origin(option) is tuple:
            item_type = typing.get_args(option)[0]
            return tuple(from_json(item, item_type, where) for item in value)
        record = isinstance(option, type) and dataclasses.is_dataclass(option)
        if record and isinstance(value, dict) and value.get("kind") == option.__name__:
            fields = _fields(option)
            given = value.keys() - {"kind"}
            whole = given | _defaults(option).keys() == fields.keys()
            require(whole, f"{option.__name__} has the wrong fields")
            return option(**{name: from_json(value[name], fields[name], name) for name in given})
    if type(value) is int and float in _options(annotation) and _in_limits(value):
        return float(value)
    raise malformed(f"{where} holds something of an unknown kind")


def _in_limits(value: object) -> bool:
    if isinstance(value, str):
        return len(value) <= MAX_TEXT
    if isinstance(value, float):
        return math.isfinite(value)
    return not isinstance(value, int) or -(2**63) <= value < 2**63


@functools.cache
def _options(annotation: Any) -> tuple[Any, ...]:
    union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if union else (annotation,)


def _defaults(record: Any) -> dict[str, Any]:
    return {x.name: x.default for x in dataclasses.fields(record) if x.metadata.get("optional")}


@functools.cache
def _fields(record: type) -> dict[str, Any]:
    return typing.get_type_hints(record)
