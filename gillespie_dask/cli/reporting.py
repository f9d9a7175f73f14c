"""What the commands that compute print at their end, and how they print warnings."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click

from gillespie_dask.cli.options import offer_resume
from gillespie_dask.errors import MissingFileError
from gillespie_dask.model.display import counted, printable
from gillespie_dask.runs.verdict import UntrustedFitWarning, are_only_inherited, complaint
from gillespie_dask.stores.open import open_store
from gillespie_dask.stores.status import status as status_of


class _Untrusted(click.ClickException):
    """The work is finished, but there are doubts about its results."""

    exit_code = 3  # 1 is a fault, and 2 a wrong command line


@contextmanager
def reporting(store: str, storage_options: dict[str, Any]) -> Iterator[None]:
    """Wrap the work on a store, and then print its status and any likelihood or posterior."""
    offer_resume(store, storage_options)
    try:
        finished_before = status_of(store, storage_options=storage_options).finished_paths
    except MissingFileError:
        finished_before = 0
    with warnings.catch_warnings(action="ignore", category=UntrustedFitWarning):
        yield
        status = status_of(store, storage_options=storage_options)
        computed = status.finished_paths - finished_before
        done = counted(computed, status.row)
        click.echo(f"Computed {done}." if computed else "Nothing left to compute.")
        if status.row == "replicate":
            if are_only_inherited(status.doubts):
                click.echo(status)
                return
            click.echo(replace(status, doubts=""))
            raise _Untrusted(printable(complaint({"doubts": status.doubts})))
        click.echo(replace(status, doubts=""))  # the results below have them
        results = open_store(store, partial=True, storage_options=storage_options)
    click.echo(results.gillespie)
    if message := complaint(results.attrs):
        raise _Untrusted(printable(message))


@contextmanager
def doubts_in_plain_words() -> Iterator[None]:
    """Print doubts as plain warnings, since Python's form would point to a line of our code."""

    def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if category is UntrustedFitWarning:
            click.echo(f"Warning: {printable(message)}", err=True)
        else:
            show_as_usual(message, category, *rest, **more)

    with warnings.catch_warnings(action="always", category=UntrustedFitWarning):
        show_as_usual = warnings.showwarning
        warnings.showwarning = show
        yield
