"""Joining a Ray cluster, or starting one that stays on this machine."""

from __future__ import annotations

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest import mock

import ray
from ray._private import node, ray_constants

from ..errors import Error, FormatError, UnsupportedError

# Ray would take 30% of memory. What does not fit here goes to disk.
_OBJECT_STORE_BYTES = 256 << 20
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")


class ClusterError(Error):
    """The cluster cannot be reached, has no worker left, or has been closed."""

    __module__ = "tenfold.cluster"


@contextmanager
def on_loopback() -> Iterator[dict[str, Any]]:
    """Nodes started inside, with the options it gives, listen on loopback and contact nothing else.

    Two of the switches are private to Ray. If a release drops one, this raises and nothing starts.
    """
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        mock.patch.dict(os.environ, settings),
        # The second setting, which Ray read on import. Without it, Ray replaces even 127.0.0.1 by
        # the address that a socket towards 8.8.8.8 gets, and listens on every interface.
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # With the dashboard and usage statistics both off, this process still asks three cloud
        # metadata services where it is. Nothing here needs it.
        mock.patch.object(node.Node, "start_api_server", return_value=None),
    ):
        yield {
            "include_dashboard": False,
            "object_store_memory": _OBJECT_STORE_BYTES,
            "num_gpus": 0,
            # A TPU that Ray finds is looked up in Google's metadata service.
            "resources": {"TPU": 0},
        }


def _start(cpus: int | None) -> None:
    with on_loopback() as options:
        # With no address, Ray would join whichever cluster was last started here.
        ray.init("local", num_cpus=cpus, logging_level=logging.WARNING, **options)


def _join(address: str, timeout: float) -> None:
    host, _, port = address.rpartition(":")
    if port.isdecimal() and "://" not in host:
        # Ray would go on trying for minutes.
        socket.create_connection((host.strip("[]"), int(port)), timeout).close()
    with on_loopback() if host in _LOOPBACK_HOSTS else nullcontext():
        ray.init(address, logging_level=logging.WARNING)


def connect(address: str | None, cpus: int | None, timeout: float) -> bool:
    """Whether it made the connection, which is then the caller's to end."""
    if address is not None and not (isinstance(address, str) and address not in ("", "local")):
        raise FormatError(f'the address is {address!r}. Give "host:port", "auto" or None.')
    if ray.is_initialized():
        if address not in (None, "auto", ray.get_runtime_context().gcs_address):
            raise UnsupportedError(
                f"this process is connected to another Ray than {address!r}. Give no address to "
                "use that one, or call ray.shutdown() first."
            )
        return False
    try:
        if address is None:
            _start(cpus)
        else:
            _join(address, timeout)
    except (OSError, OverflowError, ValueError, ray.exceptions.RayError) as error:
        what = "start Ray" if address is None else f"join Ray at {address!r}. Check the address"
        raise ClusterError(f"cannot {what}: {error}") from error
    return True
