"""Sharing what is bounded, so that a user who floods it only crowds out their own work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from typing import TypeAlias

from .refusals import refusal

# A user, and the identifier of their keys or job. Nothing is ever looked up without its user.
Name: TypeAlias = tuple[str, str]
# Everyone, on a server without tokens.
ANYONE = ""


def largest(shares: Counter[str], newcomer: str) -> str:
    """Whoever holds most. The newcomer loses a tie, so none is pushed below the newcomer."""
    return max(shares, key=lambda user: (shares[user], user == newcomer))


def victim(held: Collection[Name], newcomer: str) -> Name:
    """What to drop, of things in order of preference: the first of whoever holds most."""
    user = largest(Counter(name[0] for name in held), newcomer)
    return next(name for name in held if name[0] == user)


class Places:
    """A user may take another only while they hold fewer than are free: at most half of all."""

    def __init__(self, count: int, what: str) -> None:
        self._count, self._what = count, what
        self._held: Counter[str] = Counter()
        self.taken = 0

    def take(self, user: str, retry_after: int) -> Callable[[], None]:
        """Returns the function that gives the place back."""
        free = self._count - self.taken
        if not free:
            message = f"the server already has {self._count} {self._what}. Try again later."
            raise refusal("overloaded", message, retry_after)
        if user != ANYONE and (held := self._held[user]) >= free:
            message = f"you already have {held} {self._what}, which is your share. Wait for them."
            raise refusal("too_many", message, retry_after)
        self._change(user, 1)
        return lambda: self._change(user, -1)

    def _change(self, user: str, step: int) -> None:
        self._held[user] += step
        self.taken += step
