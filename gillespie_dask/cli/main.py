"""The `gillespie-dask` program."""

import gc
import io
import os
import sys
from typing import Any

import click

from gillespie_dask.cli.analysing import plot, summary
from gillespie_dask.cli.fitting import filter_, fit, maximize
from gillespie_dask.cli.forecasting import hubverse, score
from gillespie_dask.cli.inspecting import check, convert, replay, status, verify
from gillespie_dask.cli.reporting import doubts_in_plain_words
from gillespie_dask.cli.running import compare, resume, run
from gillespie_dask.cli.spelling import with_options
from gillespie_dask.errors import Error
from gillespie_dask.version import __version__


def _make_output_safe() -> None:
    """Write UTF-8 to a file or a pipe, and an escape for whatever a terminal cannot show."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


class _Program(click.Group):
    """The group of commands, which turns errors and Ctrl-C into short messages."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        _make_output_safe()
        return super().main(*arguments, **options)

    def invoke(self, context: click.Context) -> Any:
        try:
            with doubts_in_plain_words():
                return super().invoke(context)
        except Error as error:
            raise click.ClickException(with_options(str(error), self.commands.values())) from None
        except MemoryError:
            raise click.ClickException("out of memory; record less, or use fewer workers") from None
        except KeyboardInterrupt:
            click.echo(f"\nInterrupted.{context.meta.get('resume', '')}", err=True)
            sys.stdout.flush()
            # Do not wait for a thread that is compiling or uploading: a store survives any exit.
            os._exit(130)


@click.group(
    cls=_Program,
    commands=[
        run,
        filter_,
        fit,
        maximize,
        resume,
        status,
        verify,
        summary,
        plot,
        score,
        hubverse,
        replay,
        check,
        compare,
        convert,
    ],
)
@click.version_option(__version__)
def main() -> None:
    """Exact Gillespie ensembles on Dask, stored in Zarr.

    A command exits with 0 if it succeeds. It exits with 1 and one message after a fault, with 2
    after a wrong command line, and with 130 after Ctrl-C. It exits with 3 if the work is finished
    but cannot be trusted: a filter, a fit or a maximum that failed its checks, or an ensemble whose
    binomial steps were too long.
    """
    # Importing and compiling make many objects and little garbage.
    gc.set_threshold(50_000)
