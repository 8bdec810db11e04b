"""The memory and the disk that each step of inference takes, asked for before it begins."""

from __future__ import annotations

import contextlib
import math
import shutil
from pathlib import Path

from . import _native, memory
from .errors import UnsupportedError
from .spec import Spec

# For the allocator's own steps, and tables that are made at first use.
_SLACK = 32 << 20
# Asking takes as long as a small request's encryption. Less than this is within the slack that
# the client or the server had when it was made.
_SMALL = 16 << 20
# A result is built in the core and then copied to Python.
_COPIES = 2


def size_of(source: bytes | str) -> int:
    """0 for a pipe, and for a file that cannot be read, which the reader will report."""
    if isinstance(source, bytes):
        return len(source)
    try:
        return Path(source).stat().st_size
    except OSError:
        return 0


def check_loading(source: bytes | str) -> None:
    """Residues are unpacked to whole words, and seeds to polynomials."""
    if (count := 2 * size_of(source)) > _SMALL:
        _require(count, "loading this data", "Give the process more memory.")


def check_client(spec: Spec) -> None:
    """The secret and its negative, and as much again to compute with."""
    _require(4 * _polynomial(spec), "a client for this model", "Give the process more memory.")


def check_keys(spec: Spec, path: str | None) -> None:
    """Each thread holds one key, and about as much again while it makes it."""
    limbs, special = len(spec.primes), max(len(spec.special_primes), 1)
    one = (math.ceil(limbs / special) + 4) * _polynomial(spec) * (4 if spec.bootstrapping else 1)
    working = 2 * one * min(_native.num_threads(), max(spec.key_count, 1))
    fix = "Stream them to a file, with evaluation_keys(path)."
    _check_output(spec.key_bytes, working, path, "the evaluation keys", fix)


def check_request(spec: Spec, samples: int, path: str | None) -> None:
    groups = math.ceil(samples / spec.batch)
    fresh = spec._native.request_ciphertexts * 2 * _polynomial(spec)
    working = fresh * min(_native.num_threads(), groups)
    fix = "Stream it to a file, with encrypt(x, path), or encrypt fewer samples at a time."
    what = f"a request for {samples} samples"
    _check_output(groups * spec.request_bytes, working, path, what, _batching(spec, groups) + fix)


def check_server(model: _native.Model) -> None:
    fix = "Free some memory, or compile the model with a smaller memory= or batch=."
    _require(sum(model.memory_parts), "a server for this model", fix)


def check_weights(model: _native.Model) -> None:
    if model.encrypted_weights:
        count = sum(weight_bytes for *_, weight_bytes, _ in model.steps)
        _require(count, "encrypting these weights", "Give the process more memory.")


def groups_at_once(model: _native.Model, spec: Spec, request: bytes | str, path: str | None) -> int:
    """How many groups of samples a server has the memory to compute side by side."""
    shared, _, working = model.memory_parts
    # Framing and spare slots make this an upper bound, but a pipe has no size.
    groups = size_of(request) // spec.request_bytes
    wanted = min(_native.num_threads(), groups or _native.num_threads())
    reply, fix = groups * spec.reply_bytes, "Stream it to a file, with run(request, path)."
    held = shared + (_COPIES * reply if path is None else 0)
    if held + wanted * working > _SMALL:
        room = memory.available_memory() - _SLACK - held
        wanted = int(max(min(room / working, wanted), 1))
    _check_output(reply, shared + working, path, "the reply", _batching(spec, groups) + fix)
    return wanted


def check_results(spec: Spec, samples: int) -> None:
    """The outputs, and the copies that the client's steps and a mask make."""
    count = 4 * 8 * samples * sum(math.prod(info.shape) for info in spec.outputs)
    if count > _SMALL:
        _require(count, f"the results of {samples} samples", "Split the batch.")


def _polynomial(spec: Spec) -> int:
    return 8 * spec.ring_degree * (len(spec.primes) + len(spec.special_primes))


def _batching(spec: Spec, groups: int) -> str:
    if groups < 2 or spec.batch >= spec.ring_degree // 2:
        return ""
    return (
        f"At batch={spec.batch} these are {groups} groups, each with ciphertexts of its own. "
        "Compile with a larger batch=, so that more samples share them. "
    )


def _check_output(size: int, working: int, path: str | None, what: str, fix: str) -> None:
    if path is not None:
        _check_disk(size, path, what)
    held = _COPIES * size if path is None else 0
    if held + working > _SMALL:
        _require(held + working, f"making {what}", fix if held > working else "Free some memory.")


def _check_disk(size: int, path: str, what: str) -> None:
    # If the folder is absent, writing will say so.
    with contextlib.suppress(OSError):
        usage = shutil.disk_usage(Path(path).parent)
        # Some file systems report no size at all.
        if usage.total and size > usage.free:
            raise UnsupportedError(
                f"{what} would take {memory.readable(size)}, and the disk of {path} has "
                f"{memory.readable(usage.free)} free. Free some, or write to another. With many "
                "samples, compiling with a larger batch= makes requests and replies far smaller."
            )


def _require(count: float, what: str, fix: str) -> None:
    if count + _SLACK > memory.available_memory():
        _native.Server.release_memory()
        memory.require(count + _SLACK, what, fix)
