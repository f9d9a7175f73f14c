"""A runner calls a task for each of some shards. `threads` and `cluster` have one each."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Protocol, TypeAlias

from gillespie_dask.storage.grid import Shard
from gillespie_dask.typedefs import Checkpoint

OnDone: TypeAlias = Callable[[Shard, Any], None]


class Task(Protocol):
    """What is done with one shard. It is sent to each worker once, and called for many shards."""

    verb: ClassVar[str]  # names it on the dashboard

    def probe(self) -> Checkpoint:
        """Return a small check to send ahead, which raises where the task cannot be done."""

    def __call__(self, shard: Shard, checkpoint: Checkpoint) -> Any:
        """Do the work of a shard. Call `checkpoint` now and then: it raises to cancel."""


class Runner(Protocol):
    """A place where tasks run: the threads of this process, or a cluster."""

    in_process: ClassVar[bool]  # whether tasks share the caller's memory

    @property
    def threads(self) -> int:
        """The number of shards that can be computed at once."""

    def run(self, task: Task, shards: Iterable[Shard], on_done: OnDone) -> None:
        """Call `on_done` in this thread for each shard. The first failure cancels the rest."""
