"""What a run shows while it works. All of it goes to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gillespie_dask.terminal import someone_is_watching

if TYPE_CHECKING:
    from rich.progress import Progress


def tell(message: str) -> None:
    """Print a message for the user on standard error."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(
    show: bool | None, total: int, done: int = 0, label: str = "replicates"
) -> Iterator[Callable[[int], None]]:
    """Show a bar, and yield a function that adds a number of finished paths to it.

    If `show` is None, the bar appears only in terminals and notebooks. `label` names the paths.
    """
    if not is_shown(show) or done >= total:
        yield lambda _: None
        return
    with _new_bar(is_transient=False) as bar:
        counter = bar.add_task(label, total=total, completed=done)
        yield lambda paths: bar.advance(counter, paths)


@contextmanager
def progress_in_rounds(show: bool | None) -> Iterator[Callable[[str, int, int], None]]:
    """Show work whose end is not known, and yield a function that says how far it has got.

    That function takes a label for what is counted, the number done and the number asked for. The
    bar is removed at the end. A log gets one line for each new label in its place.
    """
    if not is_shown(show):
        yield lambda *_: None
        return
    bar = _new_bar(is_transient=True)
    if bar.console.is_terminal or bar.console.is_jupyter:
        with bar:
            counter = bar.add_task("", total=0, visible=False)
            yield lambda label, done, total: bar.update(
                counter, description=label, completed=done, total=total, visible=True
            )
        return
    logged = None

    def log(label: str, _: int, total: int) -> None:
        nonlocal logged
        if label != logged:
            tell(f"{total:,} {label}")
            logged = label

    yield log


def is_shown(show: bool | None) -> bool:
    """Return whether progress is shown. With None, it is in terminals and notebooks."""
    return someone_is_watching() if show is None else show


def _new_bar(*, is_transient: bool) -> "Progress":
    """Return a bar. One that is transient does not know when its work will end."""
    from rich import progress
    from rich.console import Console

    columns = [
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,.0f} of {task.total:,.0f} {task.description}"),
        progress.TimeElapsedColumn(),
    ]
    if not is_transient:
        columns.append(progress.TimeRemainingColumn())
    console = Console(stderr=True)
    return progress.Progress(
        *columns, console=console, redirect_stdout=False, transient=is_transient
    )
