"""Mapping over a stream, with a bounded amount of it in flight."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def windowed(work: Callable[[Item], Result], items: Iterable[Item], size: int) -> Iterator[Result]:
    """Results in order, reading at most `size` items ahead. An error comes at its own place, after
    the results before it, even if it is one in reading the items."""
    pending: deque[Future[Result]] = deque()
    threads = ThreadPoolExecutor(size, "tenfold-cluster")

    def submitted() -> Iterator[Future[Result]]:
        try:
            for item in items:
                yield threads.submit(work, item)
        except Exception as error:
            failed: Future[Result] = Future()
            failed.set_exception(error)
            yield failed

    try:
        for future in submitted():
            pending.append(future)
            if len(pending) == size:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
