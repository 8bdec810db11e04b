"""Containers that hold a description in JSON, and other containers as their parts."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .. import _native
from ..errors import Error, FormatError
from .container import KINDS, Kind
from .stored import OPENERS

# By kind: what makes the object from its description and its parts.
BUNDLES: dict[Kind, Callable[[Any, list[bytes]], Any]] = {}


def store(path: str | None, kind: Kind, description: object, parts: Sequence[bytes]) -> bytes:
    return _native.store_bundle(path, kind, json.dumps(description), parts)


@contextmanager
def untrusted(kind: Kind) -> Iterator[None]:
    """Around code that follows a stored description, which may be anything that JSON can hold."""
    try:
        yield
    except Error:
        raise
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as e:
        raise FormatError(
            f"this data holds {kind.description}, but its description is malformed. Get it again "
            "from whoever wrote it."
        ) from e


def _open(bundle: _native.Bundle, source: bytes | str) -> Any:
    with untrusted(kind := KINDS[bundle.code]):
        return BUNDLES[kind](json.loads(bundle.description), bundle.parts)


OPENERS[_native.Bundle] = _open
