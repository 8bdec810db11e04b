"""Encrypted inference and aggregation, spread over a Ray cluster."""

from importlib.util import find_spec

if find_spec("ray") is None:
    raise ModuleNotFoundError(
        "tenfold.cluster needs Ray. Run: pip install 'tenfold[ray]'", name="ray"
    )

from .cluster import Cluster
from .connection import ClusterError
from .server import ClusterServer
from .worker import WorkerStatus

__all__ = ["Cluster", "ClusterError", "ClusterServer", "WorkerStatus"]
