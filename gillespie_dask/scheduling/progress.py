"""What a run shows while it works. All of it goes to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gillespie_dask.terminal import someone_is_watching


def tell(message: str) -> None:
    """Print a message for the user on standard error."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(
    show: bool | None, total: int, done: int = 0, label: str | None = None
) -> Iterator[Callable[[int], None]]:
    """Show a bar, and yield a function that adds a number of finished paths to it.

    If `show` is None, the bar appears only in terminals and notebooks. A bar with a `label` of what
    it counts is one of many, and is removed when it is full. A log gets one line in its place.
    """
    if show is None:
        show = someone_is_watching()
    if not show or done >= total:
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,.0f} of {task.total:,.0f} {task.description}"),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    transient = label is not None
    if transient and not (console.is_terminal or console.is_jupyter):
        tell(f"{total:,} {label}")
        yield lambda _: None
        return
    with progress.Progress(
        *columns, console=console, redirect_stdout=False, transient=transient
    ) as bar:
        counter = bar.add_task(label or "replicates", total=total, completed=done)
        yield lambda paths: bar.advance(counter, paths)
