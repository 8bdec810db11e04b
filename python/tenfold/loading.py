"""Opening what was stored."""

from __future__ import annotations

from typing import Any

from ._storage.stored import Source, restore
from .array import loading as _  # noqa: F401  It adds its openers.
from .array.array import EncryptedArray
from .array.context import BaseContext
from .errors import FormatError, KeyMismatchError
from .integers import loading as integers
from .search import Records, SearchContext
from .tables import Table, TableContext


def load(
    source: Source,
    context: BaseContext | SearchContext | TableContext | integers.Key | None = None,
    *,
    passphrase: str | bytes | None = None,
) -> Any:
    """Opens a model, spec, client, context, array, table, result or key from bytes or a path.

    It never unpickles. Arrays, tables and records compute with the keys of `context`. Without one
    they can only do what needs no key.
    For encrypted integers, `context` is their server key or client key.
    `passphrase` opens what was saved with one, and is ignored for all else.
    """
    if not isinstance(context, BaseContext | SearchContext | TableContext | integers.Key | None):
        raise FormatError(f"{type(context).__name__} is not a context. Give one, or none.")
    loaded = restore(source, passphrase)
    if context is None:
        return loaded
    if isinstance(loaded, integers.Stored) or isinstance(context, integers.Key):
        return integers.with_key(loaded, context)
    if isinstance(loaded, Records) and isinstance(context, SearchContext):
        return loaded._in(context)
    if isinstance(loaded, Table) and isinstance(context, TableContext):
        return loaded._in(context._schema, context._keys)
    if isinstance(loaded, EncryptedArray) and isinstance(context, BaseContext):
        return loaded._in(context)
    if isinstance(loaded, Records | Table | EncryptedArray):
        raise KeyMismatchError(
            f"this {type(loaded).__name__} was not encrypted by a {type(context).__name__}. Give "
            "the context that encrypted it, or its public()."
        )
    return loaded
