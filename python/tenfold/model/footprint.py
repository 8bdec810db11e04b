"""The memory and the disk that each step of inference takes, asked for before it begins."""

from __future__ import annotations

import contextlib
import math
import shutil
from collections.abc import Iterator
from pathlib import Path

from .. import _native
from .._storage.stored import size_of
from .._util import memory
from ..errors import UnsupportedError
from .spec import Spec

# A result is built in the core and then copied to Python.
_COPIES = 2
# The tables of the NTT take as much as this many polynomials.
_TABLES = 4
# What each run that is under way may take. The system counts it only once it is taken.
_PROMISED: list[int] = []


def check_client(spec: Spec) -> None:
    """The ring's tables, the secret and its negative, and as much again to compute with."""
    count = (_TABLES + 4) * _polynomial(spec)
    memory.require_with_slack(count, "a client for this model", "Give the process more memory.")


def check_zeros(spec: Spec, groups: int) -> None:
    if memory.worth_asking(count := groups * _fresh_group(spec)):
        memory.require_with_slack(
            count, "precomputing for so many samples", "Precompute for fewer."
        )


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
    parts = model.memory_parts
    count = parts.shared + parts.keys + parts.working + _TABLES * _polynomial(spec)
    memory.require_with_slack(count, "a server for this model", fix)


def check_weights(model: _native.Model) -> None:
    if model.encrypted_weights:
        count = sum(step.weight_bytes for step in model.steps)
        memory.require_with_slack(
            count, "encrypting these weights", "Give the process more memory."
        )


@contextlib.contextmanager
def running(
    model: _native.Model, spec: Spec, request: bytes | str, path: str | None
) -> Iterator[int]:
    """Gives how many groups of samples a server has the memory to compute side by side."""
    parts = model.memory_parts
    shared, working = parts.shared, parts.working
    # Framing makes this an upper bound, but a pipe has no size.
    groups, threads = size_of(request) // spec.request_bytes, _native.num_threads()
    at_once, reply = min(threads, groups or threads), groups * spec.reply_bytes
    held, others = _COPIES * reply if path is None else 0, sum(_PROMISED)
    if memory.worth_asking(others + shared + held + at_once * working):
        room = memory.available_memory() - memory.SLACK - others - shared - held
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
    if memory.worth_asking(count):
        memory.require_with_slack(count, f"the results of {samples} samples", "Split the batch.")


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
    if memory.worth_asking(held + working):
        memory.require_with_slack(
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
