"""Progress bars, on a terminal only, and only once work has gone on for a while."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .. import _native

_DELAY_SECONDS, _REFRESH_SECONDS = 1.0, 0.1
# A second bar would draw over the first.
_DRAWING = threading.Lock()


class Counts(NamedTuple):
    done: int
    planned: int


@contextmanager
def _bar(state: Callable[[], tuple[str, int, int]]) -> Iterator[None]:
    """`state` gives the text, the work done and the work in all. Another thread calls it."""
    if not (sys.stderr and sys.stderr.isatty() and _DRAWING.acquire(blocking=False)):
        yield
        return
    finished = threading.Event()
    thread = threading.Thread(target=_draw, args=(state, finished), daemon=True)
    try:
        # With no thread to be had, the work goes on without a bar.
        with suppress(RuntimeError):
            thread.start()
        yield
    finally:
        finished.set()
        if thread.is_alive():
            thread.join()
        _DRAWING.release()


def _draw(state: Callable[[], tuple[str, int, int]], finished: threading.Event) -> None:
    if finished.wait(_DELAY_SECONDS):
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("")
        while not finished.is_set():
            text, done, total = state()
            bar.update(task, description=text, completed=done, total=total or None)
            finished.wait(_REFRESH_SECONDS)


@contextmanager
def counted(text: str, read: Callable[[], Counts | _native.Progress]) -> Iterator[None]:
    """For work in the core, which keeps growing counts of what is done and what is planned."""
    before = read()

    def state() -> tuple[str, int, int]:
        now = read()
        return text, now.done - before.done, now.planned - before.planned

    with _bar(state):
        yield


@contextmanager
def stages(text: str, count: int) -> Iterator[Callable[[str], None]]:
    """Gives a function to call with the name of each stage, as it begins."""
    begun = ["starting"]
    with _bar(lambda: (f"{text}: {begun[-1]}", max(len(begun) - 2, 0), count)):
        yield begun.append
