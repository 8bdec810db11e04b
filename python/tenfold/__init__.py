"""Homomorphic encryption for machine learning."""

from typing import TYPE_CHECKING

from . import _moved, federated, functions, integers, search, tables
from ._native import VERSION as __version__
from ._util.security import SecurityWarning
from ._util.settings import backend, get_num_threads, set_num_threads
from .array.array import EncryptedArray
from .array.exact import ExactContext
from .array.prepared import Prepared
from .array.products import avg_pool2d, conv2d
from .array.real import Context
from .compiler import compile
from .errors import (
    CancelledError,
    DepthError,
    Error,
    FormatError,
    IndexingError,
    KeyMismatchError,
    MissingKeyError,
    OutOfMemoryError,
    RangeError,
    SecurityError,
    ShapeError,
    UnsupportedError,
)
from .loading import load
from .model.inference import Client, Model, Server
from .model.spec import Spec
from .search import SearchContext
from .tables import TableContext

__all__ = [
    "CancelledError",
    "Client",
    "Context",
    "DepthError",
    "EncryptedArray",
    "Error",
    "ExactContext",
    "FormatError",
    "IndexingError",
    "KeyMismatchError",
    "MissingKeyError",
    "Model",
    "OutOfMemoryError",
    "Prepared",
    "RangeError",
    "SearchContext",
    "SecurityError",
    "SecurityWarning",
    "Server",
    "ShapeError",
    "Spec",
    "TableContext",
    "UnsupportedError",
    "__version__",
    "avg_pool2d",
    "backend",
    "compile",
    "conv2d",
    "federated",
    "functions",
    "get_num_threads",
    "integers",
    "load",
    "search",
    "set_num_threads",
    "tables",
]

# Type checkers would take this to mean that the package has every attribute.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return _moved.attribute(__name__, name)
