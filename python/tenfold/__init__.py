"""Homomorphic encryption for machine learning."""

from . import federated, functions, integers
from ._native import VERSION as __version__
from .array.array import EncryptedArray
from .array.exact import ExactContext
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
from .inference import Client, Model, Server
from .loading import load
from .security import SecurityWarning
from .settings import backend, get_num_threads, set_num_threads
from .spec import Spec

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
    "RangeError",
    "SecurityError",
    "SecurityWarning",
    "Server",
    "ShapeError",
    "Spec",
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
    "set_num_threads",
]
