"""Opening what was stored."""

from __future__ import annotations

from typing import Any

from ._storage.stored import Source, restore
from .array import loading as _  # noqa: F401  It adds its openers.
from .array.array import EncryptedArray
from .array.context import BaseContext
from .errors import FormatError
from .integers import loading as integers
from .search import Records, SearchContext
from .search.context import with_keys


def load(
    source: Source,
    context: BaseContext | SearchContext | integers.Key | None = None,
    *,
    passphrase: str | bytes | None = None,
) -> Any:
    """Opens a model, spec, client, context, array or key from bytes or a path. It never unpickles.

    An array computes with the keys of `context`. Without one it can only do what needs no key.
    For encrypted integers, `context` is their server key or client key.
    `passphrase` opens what was saved with one, and is ignored for all else.
    """
    if context is not None and not isinstance(context, BaseContext | SearchContext | integers.Key):
        raise FormatError(f"{type(context).__name__} is not a context. Give one, or none.")
    loaded = restore(source, passphrase)
    if context is None:
        return loaded
    if isinstance(loaded, integers.Stored) or isinstance(context, integers.Key):
        return integers.with_key(loaded, context)
    if isinstance(loaded, Records) or isinstance(context, SearchContext):
        return with_keys(loaded, context)
    return loaded._in(context) if isinstance(loaded, EncryptedArray) else loaded
