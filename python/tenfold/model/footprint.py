"""The memory and the disk that each step of inference takes, asked for before it begins."""

from __future__ import annotations

import contextlib
import math
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from .. import _native
from .._util import memory
from ..errors import UnsupportedError
from .spec import Spec

# For the allocator's own steps, and tables that are made at first use.
_SLACK = 24 << 20
# Asking takes as long as a small request's encryption, so for less than this it is left out.
_SMALL = 16 << 20
# A result is built in the core and then copied to Python.
_COPIES = 2
# The tables of the NTT take as much as this many polynomials.
_TABLES = 4
# What each run that is under way may take. The system counts it only once it is taken.
_PROMISED: list[int] = []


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
    if _worth_asking(count := 2 * size_of(source)):
        _require(count, "loading this data", "Give the process more memory.")


def check_client(spec: Spec) -> None:
    """The ring's tables, the secret and its negative, and as much again to compute with."""
    count = (_TABLES + 4) * _polynomial(spec)
    _require(count, "a client for this model", "Give the process more memory.")


def check_zeros(spec: Spec, groups: int) -> None:
    if _worth_asking(count := groups * _fresh_group(spec)):
        _require(count, "precomputing for so many samples", "Precompute for fewer.")


def check_keys(spec: Spec, path: str | None) -> None:
    """Each thread holds one key, and about as much again while it makes it."""
    limbs, special = len(spec.primes), max(len(spec.special_primes), 1)
    one = (math.ceil(limbs / special) + 4) * _polynomial(spec) * (4 if spec.bootstrapping else 1)
    # Unpacked and with their masks, all the keys together take under three times their bytes.
    working = min(2 * one * _native.num_threads(), 3 * spec.key_bytes + one)
    fix = "Stream them to a file, with evaluation_keys(path)."
    _check_output(spec.key_bytes, working, path, "the evaluation keys", "", fix)


def check_request(spec: Spec, samples: int, path: str | None) -> None:
    groups = math.ceil(samples / spec.batch)
    working = (_fresh_group(spec) + 2 * _polynomial(spec)) * min(_native.num_threads(), groups)
    fix = "Stream it to a file, with encrypt(x, path), or encrypt fewer samples at a time."
    what = f"a request for {samples} samples"
    _check_output(groups * spec.request_bytes, working, path, what, _batching(spec, groups), fix)


def check_server(model: _native.Model, spec: Spec) -> None:
    fix = "Free some memory, or compile the model with a smaller memory= or batch=."
    _require(sum(model.memory_parts) + _TABLES * _polynomial(spec), "a server for this model", fix)


def check_weights(model: _native.Model) -> None:
    if model.encrypted_weights:
        count = sum(weight_bytes for *_, weight_bytes, _ in model.steps)
        _require(count, "encrypting these weights", "Give the process more memory.")


@contextlib.contextmanager
def running(
    model: _native.Model, spec: Spec, request: bytes | str, path: str | None
) -> Iterator[int]:
    """Gives how many groups of samples a server has the memory to compute side by side."""
    shared, _, working = model.memory_parts
    # Framing makes this an upper bound, but a pipe has no size.
    groups, threads = size_of(request) // spec.request_bytes, _native.num_threads()
    at_once, reply = min(threads, groups or threads), groups * spec.reply_bytes
    held, others = _COPIES * reply if path is None else 0, sum(_PROMISED)
    if _worth_asking(others + shared + held + at_once * working):
        room = memory.available_memory() - _SLACK - others - shared - held
        at_once = int(max(min(room / max(working, 1), at_once), 1))
    _PROMISED.append(promise := held + at_once * working)
    try:
        fix = "Stream it to a file, with run(request, path)."
        others = max(sum(_PROMISED) - promise, 0)
        _check_output(
            reply, others + shared + working, path, "the reply", _batching(spec, groups), fix
        )
        yield at_once
    finally:
        _PROMISED.remove(promise)


def check_results(spec: Spec, samples: int) -> None:
    """The outputs, and the copies that the client's steps and a mask make."""
    count = 4 * 8 * samples * sum(math.prod(info.shape) for info in spec.outputs)
    if _worth_asking(count):
        _require(count, f"the results of {samples} samples", "Split the batch.")


def _polynomial(spec: Spec) -> int:
    return 8 * spec.ring_degree * (len(spec.primes) + len(spec.special_primes))


def _fresh_group(spec: Spec) -> int:
    return spec._native.request_ciphertexts * 2 * 8 * spec.ring_degree * len(spec.primes)


def _batching(spec: Spec, groups: int) -> str:
    if groups < 2 or spec.batch >= spec.ring_degree // 2:
        return ""
    return (
        f"At batch={spec.batch} these are {groups} groups, each with ciphertexts of its own. "
        "Compile with a larger batch=, so that more samples share them. "
    )


def _check_output(
    size: int, working: int, path: str | None, what: str, smaller: str, streamed: str
) -> None:
    """The last two say how to make it smaller, and how to stream it."""
    if path is not None:
        check_disk(size, path, what, smaller)
    held = _COPIES * size if path is None else 0
    if _worth_asking(held + working):
        _require(
            held + working,
            f"making {what}",
            smaller + streamed if held > working else "Free some memory, or do less at a time.",
        )


def check_disk(size: int, path: str, what: str, fix: str = "") -> None:
    # If the folder is absent, writing will say so.
    with contextlib.suppress(OSError):
        usage = shutil.disk_usage(Path(path).parent)
        # Some file systems report no size at all.
        if usage.total and size > usage.free:
            raise UnsupportedError(
                f"{what} would take {memory.readable(size)}, and the disk of {path} has "
                f"{memory.readable(usage.free)} free. {fix}Free some, or write to another."
            )


def _worth_asking(count: float) -> bool:
    """Under `ulimit -v` or `-d`, even a small allocation can fail, and the core would abort."""
    if count > _SMALL or sys.platform == "win32":
        return count > _SMALL
    import resource

    kinds = resource.RLIMIT_AS, resource.RLIMIT_DATA
    return any(resource.getrlimit(kind)[0] != resource.RLIM_INFINITY for kind in kinds)


def _require(count: float, what: str, fix: str) -> None:
    if count + _SLACK > memory.available_memory():
        _native.Server.release_memory()
        memory.require(count + _SLACK, what, fix)
