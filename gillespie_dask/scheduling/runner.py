"""A runner calls a task for each of some shards. `threads` and `cluster` have one each.

To a runner, a shard is any value that can be pickled and that tells the task what to do.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar, runtime_checkable

from gillespie_dask.typedefs import Checkpoint

# It takes a shard and its result, and may return further shards that the result has led to.
OnDone: TypeAlias = Callable[[Any, Any], Iterable[Any] | None]
ErrorT = TypeVar("ErrorT", bound=Exception)


class Task(Protocol):
    """What is done with one shard. It is sent to each worker once, and called for many shards."""

    verb: ClassVar[str]  # names it on the dashboard

    def probe(self) -> Checkpoint:
        """Return a small check to send ahead, which raises where the task cannot be done."""

    def __call__(self, shard: Any, checkpoint: Checkpoint, /) -> Any:
        """Do the work of a shard. Call `checkpoint` now and then: it raises to cancel."""


@runtime_checkable
class Divisible(Task, Protocol):
    """A task that several workers can share for one shard, so that the client gets one result."""

    def divide(self, shard: Any, most: int, /) -> Sequence[Any]:
        """Return at most so many shards, which together are this one."""

    def merge(self, results: Sequence[Any]) -> Any:
        """Return the result of a shard, given those of the shards that it was divided into."""


class Runner(Protocol):
    """A place where tasks run: the threads of this process, or a cluster."""

    in_process: ClassVar[bool]  # whether tasks share the caller's memory

    @property
    def threads(self) -> int:
        """The number of shards that can be computed at once. A cluster's may change in a run."""

    def run(self, task: Task, shards: Iterable[Any], on_done: OnDone) -> None:
        """Call `on_done` in this thread for each shard, and for each further one that it returns.

        The first failure cancels the rest.
        """


def without_history(error: ErrorT) -> ErrorT:
    """Return an error that a task can send back, less its traceback and the errors that led to it.

    Dask would pickle those too, and they may hold a whole prepared model, which cannot be pickled.
    """
    error.__cause__ = None
    error.__context__ = None
    return error.with_traceback(None)
