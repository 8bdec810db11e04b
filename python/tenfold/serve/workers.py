"""The threads that compute, which take users in turn."""

from __future__ import annotations

import threading
from collections import OrderedDict, deque
from collections.abc import Callable

from .. import _native
from .._util.settings import get_num_threads

Task = Callable[[], None]


class Workers:
    """They are daemons, so that a job that is slow to stop does not hold up an exit."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._turns: OrderedDict[str, deque[Task]] = OrderedDict()
        self._changed = threading.Condition()
        self._closed = False
        for number in range(count):
            threading.Thread(target=self._work, name=f"tenfold-job-{number}", daemon=True).start()

    def submit(self, user: str, task: Task) -> None:
        with self._changed:
            self._turns.setdefault(user, deque()).append(task)
            self._changed.notify()

    def withdraw(self, user: str, task: Task) -> bool:
        """Whether it had not begun, and now never will."""
        with self._changed:
            if task not in self._turns.get(user, ()):
                return False
            self._turns[user].remove(task)
            if not self._turns[user]:
                del self._turns[user]
            return True

    def _next(self) -> Task | None:
        with self._changed:
            self._changed.wait_for(lambda: self._turns or self._closed)
            if self._closed:
                return None
            user, tasks = self._turns.popitem(last=False)
            task = tasks.popleft()
            if tasks:
                self._turns[user] = tasks
            # With a job for every thread, spreading each over all of them only costs time.
            _native.work_alone(bool(self._turns) and self.count >= get_num_threads())
            return task

    def _work(self) -> None:
        while task := self._next():
            task()
            del task

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
