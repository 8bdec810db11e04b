"""Counting bootstraps."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class Cost:
    """`rounds` holds how many bootstraps could run side by side in each round."""

    rounds: list[int] = field(default_factory=list)

    @property
    def bootstraps(self) -> int:
        """In all rounds."""
        return sum(self.rounds)

    @property
    def depth(self) -> int:
        """The number of rounds."""
        return len(self.rounds)

    @property
    def ideal_threads(self) -> int:
        """With this many, each round takes the time of one bootstrap."""
        return max(self.rounds, default=0)

    @property
    def efficiency(self) -> float:
        """The share of the time that the ideal threads are busy."""
        return self.bootstraps / (self.depth * self.ideal_threads) if self.rounds else 1.0


_OPEN: ContextVar[tuple[Cost, ...]] = ContextVar("open counts", default=())


@contextmanager
def count() -> Iterator[Cost]:
    """Counts the work that this thread asks for inside the block. Counts may nest."""
    cost = Cost()
    token = _OPEN.set((*_OPEN.get(), cost))
    try:
        yield cost
    finally:
        _OPEN.reset(token)


def record(rounds: list[int]) -> None:
    for cost in _OPEN.get():
        cost.rounds += rounds
