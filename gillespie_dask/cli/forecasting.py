"""The commands that take an ensemble's store for a forecast: `score` and `hubverse`."""

from typing import TYPE_CHECKING, Any

import click

from gillespie_dask.cli.analysing import numbers, open_selected, table_text
from gillespie_dask.cli.data_options import data_argument, gaps_option
from gillespie_dask.cli.options import csv_output_option, in_order, pairs, store_argument, write_csv
from gillespie_dask.inference.data.reading.data import Data

if TYPE_CHECKING:
    import xarray as xr

_forecast_options = in_order(
    store_argument,
    click.argument("name"),
    click.option(
        "--total", multiple=True, metavar="AXIS", help="Sum over this axis, or over 'all'."
    ),
    click.option(
        "--at", multiple=True, metavar="DIM=LABEL", callback=pairs, help="Pick a sweep point."
    ),
    click.option("--partial", is_flag=True, help="Use what an unfinished store has so far."),
)


@click.command()
@_forecast_options
@data_argument
@gaps_option
@click.option(
    "--bands",
    metavar="P,...",
    callback=numbers,
    help="The central bands whose coverage is reported.  [default: 0.5,0.95]",
)
@click.option("--output", "-o", metavar="FILE", help="Write all rows as CSV; - is standard output.")
def score(name: str, data: Data | str, output: str | None, **options: Any) -> None:
    """Score the forecast of NAME in STORE against DATA. Lower scores are better."""
    from gillespie_dask.analysis.tables import as_table

    scores = _open_forecast(options).gillespie.score(name, data, **_given(options))
    covered = {
        f"covered{100 * band:.12g}": scores["covered"].sel(band=band, drop=True)
        for band in scores["band"].to_numpy()
    }
    scores = scores[["crps", "wis", "median", "observed"]].assign(covered)
    table = as_table(scores).dropna(subset="crps")
    if output is not None:
        write_csv(table, output)
        return
    click.echo(table_text(table))
    means = scores.drop_vars(["median", "observed"]).mean("time")
    click.echo(f"\nMeans over time:\n{table_text(as_table(means))}")


def _locations(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    """Return one code, or the code of each label, or None."""
    if len(given) == 1 and "=" not in given[0]:
        return given[0]
    codes = pairs(context, option, given)
    if any("=" in code for code in codes.values()):
        raise click.BadParameter("repeat the option for each label")
    return codes or None


@click.command()
@_forecast_options
@click.option("--reference-date", required=True, metavar="DATE", help="The last day of week 0.")
@click.option("--target", required=True, help="The hub's name, such as 'wk inc flu hosp'.")
@click.option(
    "--location",
    multiple=True,
    metavar="[LABEL=]CODE",
    callback=_locations,
    help="The hub's code, or one for each label of an axis.",
)
@click.option(
    "--horizons",
    metavar="H,...",
    callback=numbers,
    help="The weeks from the reference date.  [default: all]",
)
@click.option(
    "--quantiles",
    metavar="Q,...",
    callback=numbers,
    help="The levels of the quantiles.  [default: the 23 that hubs ask for]",
)
@click.option(
    "--periods/--no-periods",
    default=None,
    help="Whether the model's data has a period.  [default: as in the fit, or by the output times]",
)
@csv_output_option
def hubverse(name: str, output: str, **options: Any) -> None:
    """Write the forecast of NAME in STORE as a hub's CSV file.

    The file has weekly quantiles, in the format of the hubverse.
    """
    write_csv(_open_forecast(options).gillespie.to_hubverse(name, **_given(options)), output)


def _open_forecast(options: dict[str, Any]) -> "xr.Dataset":
    """Open the store, and remove the options that this uses."""
    dataset = open_selected(options)
    if "ensemble" not in dataset.attrs:
        raise click.UsageError(
            "this store holds no forecast; make one with run, and give it this store as --start"
        )
    return dataset


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were given, as keywords."""
    total = [True if axis == "all" else axis for axis in options["total"]]
    return {key: value for key, value in options.items() if value is not None} | {"total": total}
