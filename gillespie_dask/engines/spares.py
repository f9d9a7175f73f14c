"""Holds the memory that an engine has laid out for one bank of a job, until the next needs it."""

import weakref
from collections import deque
from typing import Any

MOST_JOBS = 32  # that have spares at one time, however many filters a program keeps

_holders = deque[weakref.ref["Spares"]]()  # from the one that has had its spares longest


class Spares:
    """What the threads of one job have finished with. It is freed with the job, or sooner."""

    def __init__(self) -> None:
        self._idle: list[Any] = []
        self._is_listed = False

    def take(self) -> Any | None:
        """Return a spare that no other thread has, or None."""
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def put(self, spare: Any) -> None:
        """Keep a spare. If too many jobs have some, the earliest of them loses its own."""
        self._idle.append(spare)
        if self._is_listed:
            return
        self._is_listed = True
        _holders.append(weakref.ref(self))
        if len(_holders) > MOST_JOBS and (earliest := _holders.popleft()()):
            earliest._is_listed = False
            earliest._idle.clear()
