"""The commands that compare a model with data: `filter` and `fit`."""

from typing import Any

import click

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
    pairs,
    store_argument,
)
from gillespie_dask.cli.reporting import reporting
from gillespie_dask.engines.methods import METHODS
from gillespie_dask.inference.data.reading.data import Data
from gillespie_dask.inference.estimators.fits.fit import Fit
from gillespie_dask.inference.likelihoods.filters.filter import Filter
from gillespie_dask.model.model import Model

_filter_options = in_order(
    data_argument,
    store_argument,
    click.option(
        "--particles", metavar="N", default="1000", callback=count, help="[default: 1000]"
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
    start_options,
    gaps_option,
    method_options(["auto", *METHODS], default="auto"),
)


@click.command("filter")
@model_argument
@_filter_options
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
def filter_(model: Model, data: Data, store: str, **options: Any) -> None:
    """Filter the table DATA with MODEL into STORE, and show the log-likelihood.

    Exits with 3 if the filter cannot be trusted.
    """
    keywords = filter_keywords(model, options, options["storage_options"])
    keywords["replicates"] = options.pop("replicates")
    filters = Filter(model, data, **keywords)
    with reporting(store, options["storage_options"]):
        filters.run(store, **options)


@click.command()
@model_argument
@_filter_options
@click.option(
    "--prior",
    "priors",
    multiple=True,
    required=True,
    metavar="NAME=DISTRIBUTION",
    callback=pairs,
    help="A name to fit, as in beta='uniform(1, 4)'.",
)
@click.option(
    "--draws",
    "size",
    metavar="N",
    default="1000",
    callback=count,
    help="In each chain.  [default: 1000]",
)
@click.option("--chains", default=2, show_default=True, help="Independent runs, which must agree.")
@fixed_input_options
@execution_options
def fit(model: Model, data: Data, store: str, priors: dict[str, str], **options: Any) -> None:
    """Fit MODEL to the table DATA into STORE. Exits with 3 if the fit cannot be trusted."""
    if given_twice := priors.keys() & options["settings"].keys():
        raise click.UsageError(f"{min(given_twice)} is given by both --set and --prior")
    keywords = filter_keywords(model, options, options["storage_options"])
    filters = Filter(model, data, **keywords)
    estimator = Fit(filters, priors, draws=options.pop("size"), chains=options.pop("chains"))
    with reporting(store, options["storage_options"]):
        estimator.run(store, **options)
