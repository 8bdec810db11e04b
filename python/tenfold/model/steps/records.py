"""Frozen dataclasses to and from JSON. The core's reader is the one that checks it."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, TypeAlias

# A class, or a category.
Label: TypeAlias = bool | int | float | str


def optional(default: Any) -> Any:
    """A field that older specs lack. It is left out at its default, so older clients read on."""
    return dataclasses.field(default=default, metadata={"optional": True})


def fields_of(record: Any) -> dict[str, Any]:
    own = ((field, getattr(record, field.name)) for field in dataclasses.fields(record))
    kept = {x.name: item for x, item in own if not x.metadata.get("optional") or item != x.default}
    return {"kind": type(record).__name__, **kept}


def to_json(value: Any) -> str:
    def plain(item: Any) -> Any:
        # All else that JSON lacks is one of NumPy's scalars.
        return fields_of(item) if dataclasses.is_dataclass(item) else item.item()

    return json.dumps(value, separators=(",", ":"), default=plain)


def from_json(text: str, kinds: Mapping[str, type]) -> Any:
    """For text that the core has accepted. `kinds` has each dataclass by its name."""

    def built(value: Any) -> Any:
        if isinstance(value, dict):
            kind = kinds[value.pop("kind")]
            return kind(**{name: built(item) for name, item in value.items() if name != "version"})
        return tuple(map(built, value)) if isinstance(value, list) else value

    return built(json.loads(text))
