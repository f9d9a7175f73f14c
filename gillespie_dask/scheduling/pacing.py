"""Chooses how long tasks are, and how many a cluster has in flight as it changes.

One scheduler hands out every task, so a cluster of twice the threads gets tasks of twice the
length. None of this changes a number.
"""

import math
import sys

_HANDING_OUT_SECONDS = 0.002  # that the scheduler spends on a task, and so does the client
_SCHEDULERS_LOAD = 0.5  # the share of its time that this may take
_LEAST_TASK_SECONDS = 1.0
_MOST_SHARDS_PER_TASK = 256
_MOST_ANSWER_BYTES = 16 * 2**20
# An adaptive cluster grows only while each thread has over five seconds of work ahead of it.
_SECONDS_AHEAD = 8
_LEAST_TASKS_PER_THREAD = 3
_LEAST_IN_FLIGHT = 64


def shortest_useful_task(work_seconds: float, threads: int) -> float:
    """Return the seconds below which shorter tasks would make this much work end later.

    A little work ends soonest if handing out all its tasks takes as long as one of them does.
    """
    return min(_sustainable_task(threads), math.sqrt(work_seconds * _HANDING_OUT_SECONDS))


def _sustainable_task(threads: int) -> float:
    """Return the seconds of the shortest tasks with which one scheduler can feed these threads."""
    return threads * _HANDING_OUT_SECONDS / _SCHEDULERS_LOAD


class Pace:
    """What a run has learnt of its shards, and the tasks that follow for so many `threads`."""

    def __init__(self) -> None:
        self.threads = 1
        self._seconds_per_shard: float | None = None  # unknown until the first answer
        self._bytes_per_shard = 1.0

    def note(self, shards: int, seconds: float, answer_bytes: int) -> None:
        """Take note of a task that has ended."""
        latest = max(seconds / shards, 1e-6)
        earlier = self._seconds_per_shard or latest
        self._seconds_per_shard = earlier + (latest - earlier) / 4
        self._bytes_per_shard = answer_bytes / shards

    @property
    def task_seconds(self) -> float:
        """How long a task should last."""
        return max(_LEAST_TASK_SECONDS, _sustainable_task(self.threads))

    @property
    def shards_per_task(self) -> int:
        """How many quick shards should share a task."""
        if self._seconds_per_shard is None:
            return 1
        by_time = self.task_seconds / self._seconds_per_shard
        by_bytes = _MOST_ANSWER_BYTES / self._bytes_per_shard
        return max(1, int(min(by_time, by_bytes, _MOST_SHARDS_PER_TASK)))

    @property
    def tasks_per_shard(self) -> int:
        """Among how many tasks a long shard should be divided, if it can be."""
        if self._seconds_per_shard is None:
            return sys.maxsize
        return math.ceil(self._seconds_per_shard / self.task_seconds)

    @property
    def most_in_flight(self) -> int:
        """How many tasks may be submitted and not yet collected."""
        per_thread = max(_LEAST_TASKS_PER_THREAD, math.ceil(_SECONDS_AHEAD / self.task_seconds))
        if self._seconds_per_shard is None:
            per_thread = 1  # since these may turn out to be far too short
        return max(_LEAST_IN_FLIGHT, per_thread * self.threads)
