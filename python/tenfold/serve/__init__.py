"""A compiled model as an HTTP service, and its client. Both need `pip install 'tenfold[serve]'`."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ..errors import UnsupportedError
from .limits import Limits
from .refusals import ServiceError
from .tokens import add_user

if TYPE_CHECKING:
    from .client import RemoteClient
    from .rotation import Rotation, rotate_key
    from .service import Service

__all__ = [
    "Limits",
    "RemoteClient",
    "Rotation",
    "Service",
    "ServiceError",
    "add_user",
    "rotate_key",
]

# Imported on first use, so that a client needs httpx alone.
_MODULES = {
    "RemoteClient": ".client",
    "Rotation": ".rotation",
    "Service": ".service",
    "rotate_key": ".rotation",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(_MODULES[name], __name__), name)
    except ModuleNotFoundError as missing:
        raise UnsupportedError(
            f"{name} needs {missing.name}. Install it with pip install 'tenfold[serve]'."
        ) from None
