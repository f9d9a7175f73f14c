"""The commands that analyse a store: `summary` and `plot`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from gillespie_dask.cli.kinds import BANDS, KINDS, SHARED_KINDS, analyse
from gillespie_dask.cli.options import in_order, number, pairs, store_argument, write_csv
from gillespie_dask.cli.spelling import with_options
from gillespie_dask.errors import InputError, suggest
from gillespie_dask.model.display import printable
from gillespie_dask.model.network.axes import element_name
from gillespie_dask.stores.open import open_store

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_FORMATS = (".png", ".svg", ".pdf")
_TIMES_SHOWN = 5
_ROWS_SHOWN = 60


def numbers(_: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    """Parse an option that lists numbers with commas, as a callback for click."""
    return None if text is None else [number(item, option.opts[0]) for item in text.split(",")]


_shared_options = in_order(
    store_argument,
    click.argument("names", nargs=-1),
    click.option(
        "--total",
        multiple=True,
        metavar="AXIS",
        help="Sum over this axis, over 'all' axes, or for firings over 'time'.",
    ),
    click.option(
        "--at", multiple=True, metavar="DIM=LABEL", callback=pairs, help="Pick a sweep point."
    ),
    click.option(
        "--time",
        metavar="T,...|T..T",
        help="Output times or their dates, or a span such as 30..90 or 30.. that has both ends. "
        "A distribution pools them, unless a plot has time as its --hue, --col or --row.",
    ),
    click.option("--bins", type=int, help="The number of bins in a distribution."),
    click.option(
        "--max-lag",
        type=float,
        help="An autocorrelation's longest lag, as a time.  [default: half the span]",
    ),
    click.option(
        "--along", metavar="DIM", help="The swept dim of a contrast, a sensitivity or a profile."
    ),
    click.option(
        "--baseline", metavar="LABEL", help="What a contrast compares with.  [default: the first]"
    ),
    click.option("--at-least", type=float, help="The level of a first passage from below."),
    click.option("--at-most", type=float, help="The level of a first passage from above."),
    click.option(
        "--recompute/--no-recompute",
        default=None,
        help="Whether a passage computes the paths again to be exact, or takes the lower bound "
        "that the output times give.  [default: recompute]",
    ),
    click.option("--confidence", type=float, help="The level of an interval.  [default: 0.95]"),
    click.option(
        "--part", type=int, help="For a fit to several likelihoods, which to show, counted from 0."
    ),
    click.option(
        "--draws", type=int, help="How many of a fit's draws to pool for its bands.  [default: 100]"
    ),
    click.option(
        "--filters",
        type=int,
        help="How many filters to pool for smoothed bands.  [default: enough]",
    ),
    click.option("--partial", is_flag=True, help="Use what an unfinished store has so far."),
    click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler to use."),
)


@click.command()
@_shared_options
@click.option(
    "--kind",
    type=click.Choice(["statistics", *SHARED_KINDS, *BANDS, "interval"]),
    default="statistics",
    help="What to compute.",
)
@click.option(
    "--quantiles",
    metavar="Q,...",
    callback=numbers,
    help="The levels of the quantiles, from 0 to 1.",
)
@click.option("--output", "-o", metavar="FILE", help="Write all rows as CSV; - is standard output.")
def summary(kind: str, output: str | None, scheduler: str | None, **options: Any) -> None:
    """Summarise NAMES in STORE; by default all that is recorded.

    For a filter it gives the likelihood, and for a fit the posterior. For either, --kind can ask
    for the "filtered", "predicted" or "smoothed" means and quantiles. For a maximum it gives the
    starts, or with --kind the "interval" of its profile.
    """
    from gillespie_dask.analysis.statistics.contrasts import SPREAD, UNPAIRED
    from gillespie_dask.analysis.statistics.pairing import UnpairedWarning
    from gillespie_dask.analysis.tables import as_table

    dataset = open_selected(options)
    names = options.pop("names")
    notes = []
    is_long = kind in KINDS and KINDS[kind].is_long
    has_row_for_each_time = is_long and not (KINDS[kind].pools_times or "time" in options["total"])
    if "ensemble" in dataset.attrs and has_row_for_each_time and not (output or options["time"]):
        count = dataset.sizes["time"]
        if count > _TIMES_SHOWN + 1:
            places = np.linspace(0, count - 1, _TIMES_SHOWN).round().astype(int)
            dataset = dataset.isel(time=places)
            notes.append(f"{_TIMES_SHOWN} of {count:,} times")
    method = "summary" if kind == "statistics" else kind.replace("-", "_")
    with _computing_on(scheduler), warnings.catch_warnings():
        warnings.simplefilter("ignore", UnpairedWarning)  # it is told above the table
        result = analyse(dataset, kind, method, names, options, {})
        is_unpaired = UNPAIRED in result.attrs
        table = as_table(result.drop_vars([*SPREAD, "quantile"]) if is_unpaired else result)
    for remark in _remarks(dataset, kind, names, result):
        click.echo(remark, err=output is not None)
    if output is not None:
        write_csv(table, output)
        return
    if len(table) > _ROWS_SHOWN and is_long:
        notes.append(f"the first {_ROWS_SHOWN} of {len(table):,} rows")
        table = table.head(_ROWS_SHOWN)
    click.echo(table_text(table))
    if notes and ("time" in table or len(table) == _ROWS_SHOWN):
        click.echo(f"Showing {' and '.join(notes)}; --output FILE writes all as CSV.")


@click.command()
@_shared_options
@click.option(
    "--kind",
    type=click.Choice(["fan", *SHARED_KINDS, *BANDS, "likelihood", "pairs", "searches", "profile"]),
    default="fan",
    help="What to draw.",
)
@click.option(
    "--forecast", metavar="STORE", help="An ensemble, to draw after a filter's or a fit's bands."
)
@click.option("--x", metavar="DIM", help="A swept dim or an axis to draw along.  [default: time]")
@click.option(
    "--xscale",
    type=click.Choice(["linear", "log"]),
    help="Of the horizontal axis.  [default: log if its values are spread by ratios]",
)
@click.option(
    "--yscale",
    type=click.Choice(["linear", "log"]),
    help="Of the vertical axis.  [default: linear]",
)
@click.option("--line", type=click.Choice(["median", "mean"]), help="Of a fan.  [default: median]")
@click.option("--bands", metavar="P,...", callback=numbers, help="Of a fan.  [default: 0.5,0.95]")
@click.option("--paths", type=int, help="Sample paths in a fan.  [default: 3 over time, else 0]")
@click.option(
    "--mean-field/--no-mean-field",
    default=None,
    help="Draw the mean field over a fan, solved with the ensemble's inputs.",
)
@click.option(
    "--hue", metavar="DIM", help="A swept dim, an axis, 'name' or 'time', to tell by colour."
)
@click.option("--col", metavar="DIM", help="The same, by columns of panels.")
@click.option("--row", metavar="DIM", help="The same, by rows of panels.")
@click.option(
    "--sharey/--no-sharey",
    default=None,
    help="Whether the panels have one scale.  [default: for one name, within a hundredfold]",
)
@click.option("--output", "-o", required=True, metavar="FILE", help="A PNG, SVG or PDF file.")
def plot(kind: str, output: str, scheduler: str | None, **options: Any) -> None:
    """Plot NAMES from STORE; by default a fan chart of the species.

    An ensemble's fan, contrast or passage lies along time, or with --x along a swept dim or an
    axis, as a dose response does.

    That of a filter or a fit has the data over an observation's "predicted" bands, and any other
    name's "smoothed" ones, unless --kind asks for one of those or for "filtered". A filter also has
    its "likelihood", and a fit its "pairs". A maximum has its "searches", and any "profile".
    """
    if Path(output).suffix.lower() not in _FORMATS:
        raise click.UsageError(f"--output must end in one of {', '.join(_FORMATS)}")
    if not Path(output).parent.is_dir():
        raise click.FileError(output, "its folder does not exist")
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    roles = {role: options.pop(role) for role in ("hue", "col", "row", "sharey", "yscale")}
    layout = {role: dim for role, dim in roles.items() if dim is not None}
    if layout and kind == "pairs":
        raise click.UsageError(f"--{min(layout)} does not go with --kind pairs")
    forecast = options["forecast"]
    if forecast is not None:
        options["forecast"] = open_store(forecast, storage_options=options["storage_options"])
    dataset = open_selected(options)
    names = options.pop("names")
    method = "plot" if kind == "fan" else f"plot_{kind.replace('-', '_')}"
    if kind in BANDS and "ensemble" not in dataset.attrs:
        method = "plot"
        options["kind"] = kind
    with _computing_on(scheduler):
        figure = analyse(dataset, kind, method, names, options, layout)
    try:
        figure.savefig(output, dpi=150)
    except OSError as error:
        raise click.FileError(output, error.strerror) from None
    finally:
        pyplot.close(figure)


def _remarks(
    dataset: "xr.Dataset", kind: str, names: tuple[str, ...], result: Any
) -> Iterator[str]:
    """Yield the lines that go above a summary's table, to say how it should be read."""
    from gillespie_dask.analysis.lookup.approximation import (
        FEW_ANCESTORS,
        is_between_outputs,
        method_note,
    )
    from gillespie_dask.analysis.passage.passage import BOUND
    from gillespie_dask.analysis.statistics.contrasts import UNPAIRED
    from gillespie_dask.inference.results.histories.coverage import coverage_lines

    outputs = (name.partition("(")[0] for name in names)  # `peak` of `peak(I)`
    is_timed = kind in ("extinction", "first-passage") or any(map(is_between_outputs, outputs))
    if note := method_note(dataset, between_outputs=is_timed):
        yield note
    if kind == "predicted":
        yield from coverage_lines(result)
    if FEW_ANCESTORS in result.attrs:
        yield result.attrs[FEW_ANCESTORS]
    if kind in ("contrast", "sensitivity"):
        interval = result["lower"].attrs["long_name"].removeprefix("lower end of ")
        yield f"lower, upper: {interval}"
        if UNPAIRED not in result.attrs:
            yield f"q...: the {result['quantiles'].attrs['long_name']}"
    if caveat := result.attrs.get(UNPAIRED) or result.attrs.get(BOUND):
        commands = getattr(click.get_current_context().find_root().command, "commands", {})
        yield f"{with_options(caveat, commands.values())}."


@contextmanager
def _computing_on(scheduler: str | None) -> Iterator[None]:
    """Let Dask compute on the scheduler at this address, if there is one."""
    if scheduler is None:
        yield
        return
    import dask

    from gillespie_dask.scheduling.cluster import connect

    with connect(scheduler) as cluster, dask.config.set(scheduler=cluster.client):
        yield


def open_selected(options: dict[str, Any]) -> "xr.Dataset":
    """Open the store at the sweep point of any --at, and remove the options that this uses."""
    from gillespie_dask.analysis.lookup.selection import label_place

    dataset = open_store(
        options.pop("store"),
        partial=options.pop("partial"),
        storage_options=options.pop("storage_options"),
    )
    rows = dataset["end_time" if "ensemble" in dataset.attrs else "log_likelihood"]
    swept = rows.dims[:-1]
    for dim, wanted in options.pop("at").items():
        if dim not in swept:
            _refuse_axis(dataset, dim, wanted, options["names"])
            raise InputError(f"the store has no swept dim {dim!r}{suggest(dim, swept)}")
        dataset = dataset.isel({dim: label_place(dataset[dim], wanted)})
    return dataset


def _refuse_axis(dataset: "xr.Dataset", dim: str, label: str, names: tuple[str, ...]) -> None:
    """Refuse an axis of the model in --at, and name an element that has this label on it."""
    from gillespie_dask.analysis.lookup.names import Catalogue

    axes = Catalogue(dataset).axes
    for name in (*names, *axes.arrays):
        if dim in axes.arrays.get(name, ()):
            labels = [label if axis == dim else axes.labels[axis][0] for axis in axes.arrays[name]]
            raise InputError(
                f"--at picks a sweep point, and {dim!r} is an axis of the model; to pick along "
                f"it, name an element such as {element_name(name, labels)!r}"
            )


def table_text(table: "pd.DataFrame") -> str:
    """Return a table as it is printed."""
    labels = table.select_dtypes(exclude="number").columns
    table = table.assign(**{column: table[column].map(printable) for column in labels})
    return str(table.rename(columns=printable).to_string(index=False, float_format=_number_text))


def _number_text(value: float) -> str:
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"
