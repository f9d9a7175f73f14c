"""The commands that compare a model with data: `filter`, `fit` and `maximize`."""

from pathlib import Path
from typing import Any

import click
import numpy as np
from click.core import ParameterSource

from gillespie_dask.cli.data_options import data_argument, gaps_option
from gillespie_dask.cli.ensembles import (
    filter_keywords,
    fixed_input_options,
    input_options,
    start_options,
)
from gillespie_dask.cli.options import (
    count,
    execution_options,
    in_order,
    method_options,
    model_argument,
    number,
    number_or_date,
    pairs,
    store_argument,
)
from gillespie_dask.cli.reporting import reporting
from gillespie_dask.dates import Calendar, date_text
from gillespie_dask.engines.methods import METHODS
from gillespie_dask.inference.data.reading.data import Data
from gillespie_dask.inference.estimators.fits.fit import Fit
from gillespie_dask.inference.estimators.maxima.box import MOST_POINTS
from gillespie_dask.inference.estimators.maxima.maximize import Maximize
from gillespie_dask.inference.likelihoods.filters.filter import Filter
from gillespie_dask.inference.likelihoods.snapshots.snapshots import MAX_STATES, Snapshots
from gillespie_dask.model.model import Model
from gillespie_dask.projection.limits import STATIONARY
from gillespie_dask.stores.open import open_store

_filter_options = in_order(
    data_argument,
    store_argument,
    click.option(
        "--particles",
        metavar="N",
        default="1000",
        callback=count,
        help="How many paths each filter follows.  [default: 1000]",
    ),
    click.option(
        "--t-start", metavar="T", help="When the model's initial counts hold.  [default: 0]"
    ),
    click.option(
        "--blocks",
        multiple=True,
        metavar="AXIS",
        help="Resample each label of this axis on its own though they are coupled. Approximate.",
    ),
    gaps_option,
    method_options(["auto", *METHODS], default="auto"),
)

_snapshots_options = in_order(
    click.option(
        "--snapshots",
        is_flag=True,
        help="Each row of DATA is another individual. The master equation gives their likelihood, "
        "and --tolerance is the probability that it may lose.",
    ),
    click.option(
        "--stationary", is_flag=True, help="With --snapshots, begin in the stationary distribution."
    ),
    click.option(
        "--max-states",
        metavar="N",
        callback=count,
        help=f"With --snapshots, the most states to solve for.  [default: {MAX_STATES}]",
    ),
)
_ONLY_OF_FILTERS = {
    "particles",
    "blocks",
    "gaps",
    "method",
    "dt",
    "continuous",
    "max_interval_events",
    "start",
}


def _likelihood(model: Model, data: Data | str, options: dict[str, Any]) -> Filter | Snapshots:
    """Return the likelihood that the options define, and take those out."""
    is_stationary = options.pop("stationary")
    max_states = options.pop("max_states")
    if not options.pop("snapshots"):
        if is_stationary or max_states is not None:
            raise click.UsageError("--stationary and --max-states go only with --snapshots")
        return Filter(model, data, **filter_keywords(model, options, options["storage_options"]))
    context = click.get_current_context()
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") != ParameterSource.DEFAULT
        if option.name in _ONLY_OF_FILTERS and is_given:
            hint = "; for the stationary law, give --stationary" if option.name == "start" else ""
            raise click.UsageError(f"{option.opts[0]} does not go with --snapshots{hint}")
    keywords = filter_keywords(model, options, options["storage_options"])
    limits = {"tolerance": keywords["tolerance"], "max_states": max_states}
    return Snapshots(
        model,
        data,
        start=STATIONARY if is_stationary else None,
        **{name: keywords[name] for name in ("t_start", "parameters", "initial")},
        **{name: value for name, value in limits.items() if value is not None},
    )


@click.command("filter")
@model_argument
@_filter_options
@start_options
@click.option(
    "--replicates",
    metavar="N",
    callback=count,
    help="Independent filters.  [default: 1, or one for each of the --draws or the --posterior's]",
)
@input_options
@click.option(
    "--shard-size", type=click.IntRange(1), help="Filters in a shard.  [default: from a pilot]"
)
@execution_options
def filter_(model: Model, data: Data | str, store: str, **options: Any) -> None:
    """Estimate the likelihood of the table DATA under MODEL.

    The particle filters go into STORE. Exits with 3 if they cannot be trusted.
    """
    keywords = filter_keywords(model, options, options["storage_options"])
    keywords["replicates"] = options.pop("replicates")
    filters = Filter(model, data, **keywords)
    with reporting(store, options["storage_options"]):
        filters.run(store, **options)


@click.command()
@model_argument
@_filter_options
@_snapshots_options
@click.option(
    "--prior",
    "priors",
    multiple=True,
    required=True,
    metavar="NAME=DISTRIBUTION",
    callback=pairs,
    help="A name to fit and its prior, as in beta='uniform(1, 4)'.",
)
@click.option(
    "--draws",
    "size",
    metavar="N",
    callback=count,
    help="How many draws each chain has.  [default: 500]",
)
@click.option(
    "--start",
    "earlier",
    metavar="STORE|FILE.nc",
    help="Update this posterior, whose data has since grown or been revised. DATA has it all.",
)
@click.option(
    "--states",
    "start",
    metavar="STORE",
    help="Go on from the states of an ensemble, filter or fit. DATA has only what comes later.",
)
@click.option(
    "--part",
    type=int,
    help="If --states is a fit to several likelihoods, which to use, counted from 0.",
)
@click.option("--chains", default=2, show_default=True, help="Independent runs, which must agree.")
@fixed_input_options
@execution_options
def fit(model: Model, data: Data | str, store: str, priors: dict[str, str], **options: Any) -> None:
    """Draw from the posterior of MODEL, given the table DATA.

    The draws go into STORE. Exits with 3 if the fit cannot be trusted.
    """
    if given_twice := priors.keys() & options["settings"].keys():
        raise click.UsageError(f"{min(given_twice)} is given by both --set and --prior")
    if options["snapshots"] and options["earlier"] == STATIONARY:
        raise click.UsageError(
            "--start takes a posterior; for the stationary law, give --stationary"
        )
    seed = options["seed"]
    likelihood = _likelihood(model, data, options)
    start = _posterior(options.pop("earlier"), options["storage_options"])
    size = {"draws": options.pop("size"), "chains": options.pop("chains")}
    estimator = Fit(likelihood, priors, start=start, seed=seed, **size)
    with reporting(store, options["storage_options"]):
        estimator.run(store, **options)


def _posterior(place: str | None, storage_options: dict[str, Any]) -> Any:
    """Return the posterior in a store or a netCDF file, or None if no place is given."""
    if place is None:
        return None
    if Path(place).is_file():
        import xarray as xr

        try:
            posterior = xr.load_dataset(place)
        except (OSError, ValueError):
            raise click.UsageError(f"--start: {place} is no netCDF file that can be read") from None
    else:
        posterior = open_store(place, storage_options=storage_options)
    if "fit" not in posterior.attrs:
        raise click.UsageError(
            f"--start needs a posterior, and {place} holds none; to go on from its states, give it "
            f"as --states"
        )
    return posterior


@click.command()
@model_argument
@_filter_options
@_snapshots_options
@start_options
@click.option(
    "--bounds",
    multiple=True,
    metavar="NAME=LOW..HIGH",
    callback=pairs,
    help="A name to maximise over, as in beta=1..4. The limits may be dates.",
)
@click.option(
    "--profile",
    multiple=True,
    metavar="NAME=A,B,...|LOW..HIGH/N",
    callback=pairs,
    help="Hold a name at each of these values, or at N that are evenly spaced.",
)
@click.option(
    "--starts",
    metavar="N",
    callback=count,
    help="How many independent searches there are.  [default: 10, or 3 at each value of a profile]",
)
@fixed_input_options
@execution_options
def maximize(model: Model, data: Data | str, store: str, **options: Any) -> None:
    """Maximise or profile the likelihood of DATA under MODEL.

    The searches go into STORE. Exits with 3 if they cannot be trusted.
    """
    calendar = model.network.calendar
    bounds = {
        name: _limits(text, f"--bounds {name}", calendar)
        for name, text in options.pop("bounds").items()
    }
    profile = {
        name: _profile_values(text, f"--profile {name}", calendar)
        for name, text in options.pop("profile").items()
    }
    if not (bounds or profile):
        raise click.UsageError("give --bounds for each name to maximise over, as in beta=1..4")
    if given_twice := (bounds | profile).keys() & options["settings"].keys():
        raise click.UsageError(
            f"{min(given_twice)} is given by both --set and --bounds or --profile"
        )
    seed = options["seed"]
    likelihood = _likelihood(model, data, options)
    starts = options.pop("starts")
    estimator = Maximize(likelihood, bounds, profile=profile, starts=starts, seed=seed)
    with reporting(store, options["storage_options"]):
        estimator.run(store, **options)


def _limits(text: str, what: str, calendar: Calendar | None) -> list[Any]:
    """Parse `LOW..HIGH`, of numbers or dates."""
    limits = text.split("..")
    if len(limits) != 2 or "..." in text:  # 1...5 could be 1 to 5, or 1 to 0.5
        raise click.UsageError(f"{what}: expected LOW..HIGH, such as 0.5..4, got {text!r}")
    return [number_or_date(limit, what, calendar) for limit in limits]


def _profile_values(text: str, what: str, calendar: Calendar | None) -> list[Any]:
    """Parse `A,B,...`, or `LOW..HIGH/N` for N values that are evenly spaced."""
    if ".." not in text:
        return [number_or_date(word, what, calendar) for word in text.split(",")]
    span, _, count_text = text.partition("/")
    size = number(count_text or "0", what)
    if not (isinstance(size, int) and 2 <= size <= MOST_POINTS):
        raise click.UsageError(
            f"{what}: a span needs its number of values, from 2 to {MOST_POINTS:,}, as in 1..4/10"
        )
    low, high = _limits(span, what, calendar)
    if calendar and (isinstance(low, str) or isinstance(high, str)):
        days = np.linspace(calendar.days(low), calendar.days(high), size)
        return list(date_text(calendar.dates(days)))
    return [float(f"{value:.12g}") for value in np.linspace(low, high, size)]
