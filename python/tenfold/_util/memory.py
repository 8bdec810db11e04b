"""Whether work will fit in memory, asked before anything large is made.

The core cannot recover from a failed allocation, and a control group ends the process at its limit.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from .. import _native
from ..errors import OutOfMemoryError

_PROC = Path("/proc")
# For the allocator's own steps, and tables that are made at first use.
SLACK = 24 << 20
# Asking takes as long as a small request's encryption, so for less than this it is left out.
_SMALL = 16 << 20


class _Limit(NamedTuple):
    total: float
    free: float


class _Controller(NamedTuple):
    """What one version of Linux's control groups calls its files and its figures."""

    limit: str
    usage: str
    # Counted in the usage, and given up before the group runs out.
    reclaimable: tuple[str, ...]


_V1 = _Controller(
    "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_V2 = _Controller(
    "memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")
)


def machine_memory() -> float:
    """The most bytes that this process could ever hold. Infinite where the system does not say."""
    return min(limit.total for limit in _limits())


def available_memory() -> float:
    """The bytes that this process can still get, under control groups and `ulimit -v` or `-d`."""
    return max(min(limit.free for limit in _limits()), 0)


def require(count: float, what: str, fix: str) -> None:
    """Raises `OutOfMemoryError` unless `count` more bytes can be had. `fix` is a sentence."""
    if count <= available_memory():
        return
    # Ciphertexts in a cycle of references look small to the collector, so it is in no hurry.
    gc.collect()
    _native.Server.release_memory()
    if count > (available := available_memory()):
        raise OutOfMemoryError(
            f"{what} needs {readable(count)} of memory, and this process can get "
            f"{readable(available)}. {fix}"
        )


def worth_asking(count: float) -> bool:
    """Under `ulimit -v` or `-d`, even a small allocation can fail, and the core would abort."""
    return count > _SMALL or mappings_are_limited()


def require_with_slack(count: float, what: str, fix: str) -> None:
    """As `require`, for work whose `count` leaves out the allocator's overhead."""
    require(count + SLACK, what, fix)


def mappings_are_limited() -> bool:
    """Under `ulimit -v` or `-d`, all that is mapped counts, whether or not it has been touched."""
    return any(_resource_limits())


def holds_files(folder: Path) -> bool:
    """Whether the folder's files lie in memory, as they do in /dev/shm and often in /tmp."""
    if not (mounts := _read(_PROC / "self/mountinfo")):
        return False
    device = folder.stat().st_dev
    line = rf"^\S+ \S+ {os.major(device)}:{os.minor(device)} .* - (tmpfs|ramfs) "
    return bool(re.search(line, mounts, re.MULTILINE))


def readable(count: float) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 1000 * 2**20 else f"{count / 2**20:.3g} MiB"


def _limits() -> Iterator[_Limit]:
    yield _machine()
    yield from _resource_limits()
    for folder, controller in _groups(_PROC, _read(_PROC / "self/cgroup")):
        yield _group(folder, controller)


def _read(path: Path) -> str:
    """Empty where this system has no such file."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _figure(text: str, name: str, default: float = 0) -> float:
    found = re.search(rf"^{name}:?\s+(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else default


def _machine() -> _Limit:
    total = math.inf
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if (pages := os.sysconf("SC_PHYS_PAGES")) > 0:
            total = pages * os.sysconf("SC_PAGE_SIZE")
    text = _read(_PROC / "meminfo")
    free = 1024 * (_figure(text, "MemAvailable", math.inf) + _figure(text, "SwapFree"))
    return _Limit(total, min(free, total))


def _resource_limits() -> Iterator[_Limit]:
    if sys.platform != "win32":
        import resource

        for kind, name in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield _Limit(limit, limit - 1024 * _figure(_read(_PROC / "self/status"), name))


def _group(folder: Path, controller: _Controller) -> _Limit:
    text = _read(folder / controller.limit).strip()
    if not text.isdecimal():
        return _Limit(math.inf, math.inf)
    figures = _read(folder / "memory.stat")
    # The first version also states the least limit of ancestors that a container cannot see.
    limit = min(int(text), _figure(figures, "hierarchical_memory_limit", math.inf))
    cache = sum(_figure(figures, name) for name in controller.reclaimable)
    return _Limit(limit, limit - max(int(_read(folder / controller.usage) or 0) - cache, 0))


@functools.lru_cache(1)
def _groups(proc: Path, membership: str) -> list[tuple[Path, _Controller]]:
    """The folders of this process's control group and of its ancestors, any of which may bind."""
    own = {}
    for controllers, name in re.findall(r"^\d+:([^:]*):(.*)", membership, re.MULTILINE):
        if not controllers or "memory" in controllers.split(","):
            own[_V1 if controllers else _V2] = PurePosixPath(name)
    found = []
    for root, place, controller in _mounts(proc):
        if (group := own.get(controller)) and group.is_relative_to(root):
            below = group.relative_to(root)
            found += [(place / step, controller) for step in (below, *below.parents)]
    # Only the first version's root has this file. It has no limit, and is slow to read.
    return [group for group in found if not os.path.lexists(group[0] / "release_agent")]


def _mounts(proc: Path) -> Iterator[tuple[str, Path, _Controller]]:
    """Which group each mount of a memory controller shows, and where."""
    lines = r"^\S+ \S+ \S+ (\S+) (\S+) .* - cgroup(2?) \S+ (\S+)$"
    for *paths, second, options in re.findall(lines, _read(proc / "self/mountinfo"), re.MULTILINE):
        # The kernel writes spaces and backslashes in octal.
        root, place = (re.sub(r"\\(\d{3})", lambda x: chr(int(x[1], 8)), path) for path in paths)
        if second or "memory" in options.split(","):
            yield root, Path(place), _V2 if second else _V1
